//! What a stack lacks, why, and what the user can do about it.

use kernelscope_trace::{Cut, Frame, Owner, Unresolved};

/// The one reason that most limits what a stack can tell.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Gap {
    /// The site is in the user's code, which has symbols but no line tables.
    NoDebugInfo,
    /// No frame is in the user's code.
    NoUserCode,
    /// The site is in the user's code, and has no function name.
    Unresolved(Unresolved),
    /// Frames are missing, and the user's line may be among them.
    CutBeforeSite(Cut),
    /// Frames are missing, but only callers of the site.
    CutAfterSite(Cut),
    /// Only Python frames were recorded, and the call had none.
    NotFromPython,
    /// One of several traces was recorded without stacks.
    NotRecorded,
    /// The call has no stack, or no frame outside the driver, for an unknown reason.
    Missing,
}

impl Gap {
    /// The gap of a stack whose site is this frame.
    pub(super) fn of(site: Option<&Frame>, cut: Option<Cut>) -> Option<Self> {
        let own = site.filter(|frame| frame.owner == Owner::User);
        match (own, cut) {
            // The user's native frames around such an interpreter are not the innermost.
            (_, Some(cut @ Cut::UnknownPython)) | (None, Some(cut)) => {
                Some(Self::CutBeforeSite(cut))
            }
            (Some(frame), _) if frame.line.is_none() && frame.library.is_some() => {
                Some(frame.unresolved.map_or(Self::NoDebugInfo, Self::Unresolved))
            }
            (Some(_), cut) => cut.map(Self::CutAfterSite),
            (None, None) => Some(site.map_or(Self::Missing, |_| Self::NoUserCode)),
        }
    }

    /// Whether the work lacks its line in the user's code, and not only some outer frames.
    pub fn hides_line(self) -> bool {
        !matches!(self, Self::CutAfterSite(_))
    }

    /// The cause of missing frames that has this name in the JSON.
    pub fn cut_named(name: &str) -> Option<Cut> {
        (1..).map_while(Cut::from_code).find(|&cut| Self::CutAfterSite(cut).words().0 == name)
    }

    /// The cause of a missing function that has this name in the JSON.
    pub fn unresolved_named(name: &str) -> Option<Unresolved> {
        [Unresolved::Stripped, Unresolved::FileGone]
            .into_iter()
            .find(|&it| Self::Unresolved(it).words().0 == name)
    }

    /// The cause's name in the JSON, and the cause with its remedy as the end of a sentence.
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::NoDebugInfo => {
                ("no_debug_info", "the code has no debug information. Build it with -g.")
            }
            Self::NoUserCode => {
                ("no_user_code", "the stack has only installed code, and no frame of yours.")
            }
            Self::Unresolved(Unresolved::Stripped) => {
                ("stripped", "the code has no symbols. Build it with -g, and do not strip it.")
            }
            Self::Unresolved(Unresolved::FileGone) => (
                "file_gone",
                "an executable or a library was deleted or replaced during the run. Keep the file until the run ends.",
            ),
            Self::CutBeforeSite(cut) | Self::CutAfterSite(cut) => match cut {
                Cut::NoUnwindTables => (
                    "no_unwind_tables",
                    "the stack passes through code without unwind tables. If that code is yours, build it with \
                     -fasynchronous-unwind-tables.",
                ),
                Cut::Corrupt => {
                    ("corrupt", "a frame points outside its thread's stack, or to no code.")
                }
                Cut::TooDeep => ("too_deep", "the stack has more frames than kernelscope keeps."),
                Cut::UnknownPython => (
                    "unknown_python",
                    "kernelscope cannot read the frames of this Python. Use CPython 3.9 to 3.14.",
                ),
                Cut::TooMany => {
                    ("too_many", "the process made more different stacks than kernelscope keeps.")
                }
            },
            Self::NotFromPython => {
                ("not_from_python", "no Python code made the call. Record with --stacks all.")
            }
            Self::NotRecorded => ("not_recorded", "a trace was recorded without stacks."),
            Self::Missing => ("missing", "the trace has no stack for the call."),
        }
    }
}
