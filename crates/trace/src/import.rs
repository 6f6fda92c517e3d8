//! What a trace that was converted from another profiler's file says about that file.

use kernelscope_record::attributes::{is_set, put, put_some, text, unsigned};

/// The origin of a converted trace. Such a trace covers some part of a program's run, and seldom its start or its end.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Import {
    /// The profiler that wrote the file, as a sentence names it.
    pub source: String,
    /// Whether the file ends early.
    pub is_cut_short: bool,
    /// The file's calls and commands that could not be read.
    pub lost_events: u64,
    /// The profiler's numbers for the first and the last step, if commands have [`Flags::BEGINS_STEP`](crate::Flags::BEGINS_STEP).
    pub steps: Option<(u64, u64)>,
    /// What else the file lacks, as sentences for the user. None holds a line break.
    pub notes: Vec<String>,
}

impl Import {
    /// Whether calls or commands may be missing anywhere in the trace.
    pub fn is_partial(&self) -> bool {
        self.is_cut_short || self.lost_events != 0
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        put(out, "import", self.source.as_str());
        put_some(out, "import.cut_short", self.is_cut_short.then_some(true));
        put_some(out, "import.lost", Some(self.lost_events).filter(|&it| it != 0));
        put_some(out, "import.first_step", self.steps.map(|it| it.0));
        put_some(out, "import.last_step", self.steps.map(|it| it.1));
        put(out, "import.notes", self.notes.join("\n").as_str());
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        Some(Self {
            source: text(bytes, "import")?,
            is_cut_short: is_set(bytes, "import.cut_short"),
            lost_events: unsigned(bytes, "import.lost").unwrap_or(0),
            steps: unsigned(bytes, "import.first_step").zip(unsigned(bytes, "import.last_step")),
            notes: text(bytes, "import.notes")
                .unwrap_or_default()
                .lines()
                .map(String::from)
                .collect(),
        })
    }
}
