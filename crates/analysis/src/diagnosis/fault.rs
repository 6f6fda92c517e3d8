//! A fatal error of a device, and the commands that could have caused it.

use super::outstanding::{Item, Outstanding};
use super::suspects;
use super::verdict::subject;
use crate::resolve::name_of;
use kernelscope_trace::attributes::{self, key};
use kernelscope_trace::{Batch, DeviceId, Flags, Kind, Record};

/// The first call that returned such an error.
#[derive(Debug)]
pub(super) struct Fault {
    /// A noun phrase, such as "a device-side assert".
    what: String,
    /// Whether only a kernel can raise the error.
    in_kernel: bool,
    call: String,
    thread: u32,
    device: Option<DeviceId>,
    /// When the call returned.
    pub(super) reported_ns: u64,
}

impl Fault {
    /// The fault that a refusal reports, if any.
    pub(super) fn of(batch: &Batch, Record { event, attributes, .. }: Record<'_>) -> Option<Self> {
        Some(Self {
            what: attributes::text(attributes, key::FAULT)?,
            in_kernel: attributes::is_set(attributes, key::IN_KERNEL),
            call: name_of(batch, event.call()).text,
            thread: event.thread(),
            device: event.device(),
            reported_ns: event.host_last_ns(),
        })
    }

    /// Whether an item is a command that the fault cut short. Such a command stays open for ever.
    pub(super) fn has_ended(&self, item: &Item) -> bool {
        item.flags.has(Flags::COMMAND)
            && item.begin_ns <= self.reported_ns
            && self.device.zip(item.device).map_or(item.on_streams, |(own, its)| own == its)
    }

    /// Whether a command that the fault cut short could have caused the fault. A graph launch is `Other`.
    pub(super) fn suspects(&self, item: &Item) -> bool {
        item.is_unfinished_work()
            && (!self.in_kernel || matches!(item.kind, Kind::Kernel | Kind::Other))
    }

    pub(super) fn message(
        &self,
        work: &Outstanding,
        suspects: &[&Item],
        is_synced: bool,
    ) -> String {
        let Self { what, call, thread, .. } = self;
        let (who, noun) =
            if self.in_kernel { ("A kernel", "launch") } else { ("The device", "command") };
        let culprits = suspects::sentence(work, suspects, noun, is_synced).unwrap_or_else(|| {
            format!("No recorded {noun} was unfinished, so the cause is not known.")
        });
        let first = self.first_unfinished(suspects).map(|first| {
            format!(
                " {} was the first {noun} that had not finished when the device stopped.",
                subject(work, first)
            )
        });
        let first = first.unwrap_or_default();
        format!("{who} hit {what}. {call} reported the error to thread {thread}.{first} {culprits}")
    }

    /// Of several suspects on one stream, the first, if the device's own timestamps were read after the fault.
    /// The order is no proof: a kernel can be launched to overlap the one before.
    fn first_unfinished<'a>(&self, suspects: &[&'a Item]) -> Option<&'a Item> {
        let (first, rest) = suspects.split_first()?;
        // A check is stored in whole milliseconds, rounded down.
        let is_checked = first.checked_ns()? + 1_000_000 >= self.reported_ns;
        (is_checked && !rest.is_empty() && rest.iter().all(|it| it.queue == first.queue))
            .then_some(first)
    }
}
