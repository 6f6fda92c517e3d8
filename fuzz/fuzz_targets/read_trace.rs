//! Reads arbitrary bytes as a trace, and reports on them. docs/testing.md has the command.
#![no_main]

use kernelscope_export::table::{self, Length};
use kernelscope_trace::Trace;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(trace) = Trace::from_bytes(bytes.to_vec()) else { return };
    // A report passes over the samples of a device that no event names.
    for table in trace.counters().chain(trace.readings()) {
        let table = table.expect("memory can be read");
        assert!(table.rows().all(|row| row.values.len() == table.columns.len()));
    }
    let report = kernelscope_analysis::summarize(&mut [trace]).expect("memory can be read");
    let mut text = Vec::new();
    table::write(&mut text, &report, Length::Brief).expect("memory can be written");
    kernelscope_export::json::write(&mut text, &report).expect("memory can be written");
});
