//! A command that a session holds until it ends, and the records that it then becomes.

use super::work::{Ending, Part, Running};
use super::{Draft, State, checks};
use crate::{Metadata, log, metadata};
use kernelscope_trace::{DeviceTimes, Record, State as Stored, Status};

/// A command whose end has not been seen. Its event begins when the session received the command.
#[derive(Debug)]
pub(super) struct Pending {
    pub(super) draft: Draft,
    /// The command's name, for the log.
    pub(super) name: String,
    /// The parts of the command that the driver may time separately.
    pub(super) parts: Vec<Draft>,
    /// Whether the parts were timed, in which case recording the whole command would count its time
    /// twice.
    pub(super) is_split: bool,
    pub(super) running: Box<dyn Running>,
    /// Whether the driver had already taken the queued time when the session received the command.
    pub(super) had_queued_time: bool,
}

impl Pending {
    /// Stores a newly seen result in the events, with the device's raw times. Returns the metadata
    /// that was added to the events.
    pub(super) fn settle(&mut self, ending: &Ending, state: &State) -> Metadata {
        let now = state.now();
        let completion = self.running.completion(ending);
        let seen = completion.ended.map_or(now, |moment| state.host_time(moment).min(now));
        let had_queued_time = self.had_queued_time;
        let done = |draft: &Draft, times: &DeviceTimes| {
            let event = draft.event.with_host_end(seen);
            // If the queued time was taken after the session received the command, assuming the
            // opposite would shift the device's whole clock back by the length of that delay.
            let event = if had_queued_time { event } else { event.with_host_begin(seen) };
            event.with_status(Status::new(Stored::Done)).with_times(times).with_seen(seen)
        };
        let ended = |draft: &Draft, status| draft.event.with_host_end(now).with_status(status);
        self.draft.event = match ending {
            Ok(times) => done(&self.draft, times),
            Err(failure) => ended(&self.draft, Status::new(Stored::Failed).with_code(failure.code)),
        };
        for (index, draft) in self.parts.iter_mut().enumerate() {
            draft.event = match completion.parts.get(index) {
                Some(Part::Timed(times)) => done(draft, times),
                Some(Part::Invalid) => done(draft, &DeviceTimes::default()),
                Some(Part::Untimed) | None => ended(draft, Status::new(Stored::Untimed)),
            };
        }
        self.is_split = completion.is_split();
        self.log_faults(ending, state);

        let mut notes = Vec::new();
        if metadata::put(&mut notes, &completion.notes).is_ok() {
            let has_room = |draft: &&mut Draft| {
                draft.attributes.len() + notes.len() <= Record::MAX_ATTRIBUTE_BYTES
            };
            let drafts = self.parts.iter_mut().chain([&mut self.draft]).filter(has_room);
            drafts.for_each(|draft| draft.attributes.extend_from_slice(&notes));
        }
        completion.notes
    }

    fn log_faults(&self, ending: &Ending, state: &State) {
        if let Err(failure) = ending {
            return log::command_failed(Some(state.id()), &self.name, failure.code, &failure.name);
        }
        let commands = self.records().filter(|it| checks::needs_placing(it.event));
        for reason in commands.filter_map(|it| checks::span(it.event).err()) {
            log::command_distrusted(Some(state.id()), &self.name, reason);
        }
    }

    /// The records to store for this command.
    pub(super) fn records(&self) -> impl Iterator<Item = Record<'_>> {
        (!self.is_split).then_some(&self.draft).into_iter().chain(&self.parts).map(Draft::record)
    }

    /// The maximum number of events that the command can become.
    pub(super) fn weight(&self) -> usize {
        1 + self.parts.len()
    }
}
