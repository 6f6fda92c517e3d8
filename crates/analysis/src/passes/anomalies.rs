//! Counts the events that the report's warnings are about.

use super::{Block, Draft, Pass};
use crate::outcome::Outcome;
use crate::resolve::{ResolvedEvent, name_of};
use crate::rules::is_past_limit;
use crate::warnings::Anomalies;
use kernelscope_trace::attributes::{self, key};
use kernelscope_trace::{Api, Batch, Error, Kind, Record};

impl Pass for Anomalies {
    fn read(&mut self, block: &Block<'_>) {
        for (event, record) in block.unusual().filter(|(event, _)| event.is_in_window) {
            match event.outcome {
                Outcome::Timed(timing) if !event.is_only_counted => {
                    self.out_of_order += u64::from(timing.out_of_order);
                }
                Outcome::Refused => {}
                _ => note_untimed(self, event, record, block.batch),
            }
        }
    }

    fn finish(&mut self, draft: &mut Draft<'_>) -> Result<(), Error> {
        // The rows and the stalls add these two.
        std::mem::swap(&mut self.merged, &mut draft.anomalies.merged);
        std::mem::swap(&mut self.unaccounted_ns, &mut draft.anomalies.unaccounted_ns);
        std::mem::swap(&mut self.faulty_counters, &mut draft.anomalies.faulty_counters);
        std::mem::swap(self, &mut draft.anomalies);
        Ok(())
    }
}

fn note_untimed(
    anomalies: &mut Anomalies,
    event: &ResolvedEvent,
    record: &Record<'_>,
    batch: &Batch,
) {
    let (stored, status, count) = (record.event, record.event.status(), record.event.count());
    if is_past_limit(stored) {
        anomalies.past_size_limit = anomalies.past_size_limit.saturating_add(count);
    }
    // A barrier or a migration with nothing to do has no times.
    let has_times = event.is_command && !matches!(event.kind, Kind::Queue | Kind::Migrate);
    match event.outcome {
        Outcome::Failed if status.code() != 0 => {
            let device = stored.device().and_then(|id| batch.dictionary.device(id));
            let api = Api::named(&device.unwrap_or_default().api);
            anomalies.failures.insert((status.code(), api.error_name(status.code())));
        }
        Outcome::Untimed if attributes::get(record.attributes, key::EXTENSION).is_some() => {
            *anomalies.extensions.entry(name_of(batch, stored.call()).text).or_default() += count;
        }
        Outcome::Untimed if has_times && !event.is_only_counted => {
            *anomalies.untimed.entry(status.untimed_cause()).or_default() += count;
        }
        _ => {}
    }
}
