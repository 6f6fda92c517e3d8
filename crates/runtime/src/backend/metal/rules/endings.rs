//! What Metal's errors and times mean.

use crate::{DriverError, ErrorClass};
use kernelscope_trace::DeviceTimes;

/// An `NSError`.
pub(crate) struct Complaint {
    pub(crate) domain: String,
    pub(crate) code: isize,
    pub(crate) text: String,
}

impl Complaint {
    fn into_error(self, class: ErrorClass, call: &'static str, name: Option<&str>) -> DriverError {
        let text = format!("{}\n{}", name.unwrap_or(&self.domain), self.text);
        DriverError::new(class, call, self.code.try_into().ok(), text.trim_end())
    }
}

/// The error of a command buffer that failed. `name_of` names the codes of its own domain.
pub(crate) fn failed(
    complaint: Option<Complaint>,
    was_waiting: bool,
    name_of: impl Fn(i64) -> Option<&'static str>,
) -> DriverError {
    const CALL: &str = "the command buffer";
    let Some(complaint) = complaint else {
        return DriverError::new(ErrorClass::Transient, CALL, None, "Metal gave no reason");
    };
    let code = (complaint.domain == "MTLCommandBufferErrorDomain").then_some(complaint.code as i64);
    let class = match code {
        // AccessRevoked, NotPermitted and DeviceRemoved.
        Some(4 | 7 | 11) => ErrorClass::DeviceLost,
        Some(8) => ErrorClass::OutOfMemory,
        // PageFault, InvalidResource, Memoryless and StackOverflow: a retry would fail the same
        // way.
        Some(3 | 9 | 10 | 12) => ErrorClass::Permanent,
        // Internal, which is also reported for a victim of another command's fault, Timeout, and
        // any new code.
        _ => ErrorClass::Transient,
    };
    let error = complaint.into_error(class, CALL, code.and_then(name_of));
    // Timeout. Apple revokes the GPU access of a process whose commands keep running too long.
    if code == Some(2) && !was_waiting { error.forbidding_retry() } else { error }
}

/// The error of a `call` that compiles.
pub(crate) fn not_compiled(call: &'static str, complaint: Complaint) -> DriverError {
    let code = (complaint.domain == "MTLLibraryErrorDomain").then_some(complaint.code);
    let name = match code {
        Some(1) => Some("MTLLibraryErrorUnsupported"),
        Some(2) => Some("MTLLibraryErrorInternal"),
        Some(3) => Some("MTLLibraryErrorCompileFailure"),
        _ => None,
    };
    // The compiler is a separate process, which can fail regardless of the source.
    let class = if code == Some(2) { ErrorClass::Transient } else { ErrorClass::Permanent };
    complaint.into_error(class, call, name)
}

/// The error of a `call` that gave nil, which comes with no reason.
pub(crate) fn not_made(call: &'static str, is_memory: bool, is_listed: bool) -> DriverError {
    let (class, text) = match (is_listed, is_memory) {
        (false, _) => (ErrorClass::DeviceLost, "the device has been removed"),
        (true, true) => (ErrorClass::OutOfMemory, "Metal has no room for it"),
        (true, false) => (ErrorClass::Transient, "Metal made none, and gave no reason"),
    };
    DriverError::new(class, call, None, text)
}

/// From `GPUStartTime` and `GPUEndTime`, which are seconds, or zero for a time that was not taken.
pub(crate) fn times(start_s: f64, end_s: f64) -> DeviceTimes {
    let [start, end] = [start_s, end_s].map(|seconds| {
        Some((seconds * 1e9).round())
            .filter(|ns| (1.0..u64::MAX as f64).contains(ns))
            .map(|ns| ns as u64)
    });
    DeviceTimes { start, end, ..DeviceTimes::default() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ErrorClass::*;

    fn complaint(domain: &str, code: isize) -> Complaint {
        Complaint { domain: domain.into(), code, text: "words".into() }
    }

    #[test]
    fn each_code_of_a_command_buffer_has_a_class() {
        let error = |domain, code| failed(Some(complaint(domain, code)), false, |_| Some("Name"));
        let classes = [
            (Transient, &[1, 2, 99][..]),
            (OutOfMemory, &[8]),
            (DeviceLost, &[4, 7, 11]),
            (Permanent, &[3, 9, 10, 12]),
        ];
        for (class, codes) in classes {
            for &code in codes {
                let it = error("MTLCommandBufferErrorDomain", code);
                assert_eq!(
                    (it.class(), it.code(), it.text()),
                    (class, Some(code as i32), "Name\nwords")
                );
            }
        }
        let foreign = error("Other", 11);
        assert_eq!((foreign.class(), foreign.text()), (Transient, "Other\nwords"));
        assert_eq!(failed(None, false, |_| None).class(), Transient);
    }

    #[test]
    fn a_time_out_is_retried_only_if_the_command_was_waiting() {
        let is_retried = |(code, was_waiting)| {
            let complaint = complaint("MTLCommandBufferErrorDomain", code);
            failed(Some(complaint), was_waiting, |_| None).is_worth_a_retry()
        };
        assert_eq!([(2, false), (2, true), (1, false)].map(is_retried), [false, true, true]);
    }

    #[test]
    fn only_the_compilers_own_failure_is_tried_again() {
        let cases = [("MTLLibraryErrorDomain", 2), ("MTLLibraryErrorDomain", 3), ("Other", 2)];
        let classes = cases.map(|it| not_compiled("call", complaint(it.0, it.1)).class());
        assert_eq!(classes, [Transient, Permanent, Permanent]);
    }

    #[test]
    fn nil_from_a_removed_device_is_its_loss() {
        let classes = [(true, true), (false, true), (true, false)]
            .map(|it| not_made("call", it.0, it.1).class());
        assert_eq!(classes, [OutOfMemory, Transient, DeviceLost]);
    }

    #[test]
    fn a_time_that_was_not_taken_is_absent() {
        let it = times(86_400.000_000_001, 86_400.25);
        assert_eq!(
            (it.start, it.end, it.queued),
            (Some(86_400_000_000_001), Some(86_400_250_000_000), None)
        );
        for nothing in [0.0, -1.0, f64::NAN, f64::INFINITY, 1e11] {
            assert_eq!((times(nothing, 1.0).start, times(1.0, nothing).end), (None, None));
        }
    }
}
