//! The sentences that say why events were dropped or commands were not timed, and what to do.

use crate::units::counted;
use kernelscope_trace::{Loss, UntimedCause, api};

const UNKNOWN: &str = "The trace does not say why.";

pub(super) fn of_loss(cause: Loss) -> &'static str {
    match cause {
        Loss::DiskFull => {
            "The disk was nearly full, and kernelscope left the remaining space to the program. Free some space, or \
             record to another disk with -o."
        }
        Loss::Quota => {
            "The disk quota was used up. Free some space, or record to another disk with -o."
        }
        Loss::LauncherBehind => {
            "kernelscope did not keep up with the program, and the .regions folder reached its limit of 1 GiB. \
             Keep kernelscope running, and leave a CPU core free for kernelscope."
        }
        Loss::TraceUnwritable => {
            "Writing the trace failed, and the .regions folder reached its limit of 1 GiB. Record to another \
             place with -o."
        }
        Loss::OpenRecords => {
            "Thousands of unfinished commands or ranges held the .regions folder at its limit of 1 GiB. Wait \
             for commands, and end ranges, sooner."
        }
        Loss::LiveThreads => {
            "More threads and processes were recording at once than the .regions folder has room for. Run \
             fewer threads and processes at a time."
        }
        Loss::FileSizeLimit => {
            "The limit on file sizes was too low. Raise the limit with `ulimit -f`."
        }
        Loss::Descriptors => {
            "The program had no free file descriptor. Raise the limit with `ulimit -n`."
        }
        Loss::Memory => {
            "The program could not map more memory. Check `ulimit -v` and the setting vm.max_map_count."
        }
        Loss::Unreachable => {
            "A process could not open the .regions folder, and kernelscope did not answer its request for a file."
        }
        Loss::FileSystem => {
            "The file system gave an error in the .regions folder. Record to another disk with -o."
        }
        Loss::SignalHandler => {
            "A signal handler made GPU calls, or forked, while its thread was recording another call."
        }
        cause => api::explain_loss(cause).unwrap_or(UNKNOWN),
    }
}

pub(super) fn of_untimed(cause: UntimedCause) -> &'static str {
    match cause {
        UntimedCause::QueueNotProfiled => "The driver would not turn profiling on for the queue.",
        UntimedCause::PendingLimit => {
            "The queue had more unfinished commands than kernelscope tracks. Wait for the device more often."
        }
        UntimedCause::Cancelled => "The thread was cancelled in the call.",
        cause => api::explain_untimed(cause).unwrap_or(UNKNOWN),
    }
}

/// Says why `total` of `noun` were lost, given the count of each known cause. The largest count comes first.
pub(super) fn explain(
    known: impl Iterator<Item = (&'static str, u64)>,
    total: u64,
    noun: &str,
) -> String {
    let mut causes: Vec<_> = known.collect();
    let unexplained = causes.iter().fold(total, |left, &(_, count)| left.saturating_sub(count));
    causes.extend((unexplained != 0).then_some((UNKNOWN, unexplained)));
    causes.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    if let [(sentence, _)] = causes[..] {
        return sentence.into();
    }
    let each =
        causes.iter().map(|&(sentence, count)| format!("For {}: {sentence}", counted(count, noun)));
    each.collect::<Vec<_>>().join(" ")
}
