//! Describes work that has no device event.

use crate::session::Subject;
use crate::{Kind, ProfiledEvent, Value};

/// Work that the host times, such as a compilation or an allocation.
///
/// ```
/// use kernelscope::{Kind, Operation, Session};
/// use std::time::Duration;
///
/// let session = Session::begin("start-up")?;
/// session.record(Operation::new(Kind::Compile, "filters.cl"), Duration::from_millis(120))?;
/// let arena = Operation::new(Kind::Allocate, "arena").bytes(1 << 20).with("pool", "scratch");
/// session.record(arena, Duration::from_micros(8))?;
/// assert_eq!(session.end()?.statistics().event_count, 2);
/// # Ok::<(), kernelscope::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "give it to Session::record or Session::scope"]
pub struct Operation<'a> {
    pub(crate) kind: Kind,
    pub(crate) name: &'a str,
    /// `None` while only the kind and the name are set, so that the usual case allocates nothing.
    pub(crate) subject: Option<Box<Subject>>,
}

impl<'a> Operation<'a> {
    /// An operation of this kind and name.
    #[inline]
    pub fn new(kind: Kind, name: &'a str) -> Self {
        Self { kind, name, subject: None }
    }

    /// Sets the number of bytes that the operation works on.
    pub fn bytes(self, bytes: u64) -> Self {
        self.change(|subject| subject.event.bytes = Some(bytes))
    }

    /// Adds one item of metadata.
    pub fn with(self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.change(|subject| _ = subject.event.metadata.insert(key.into(), value.into()))
    }

    pub(crate) fn change(self, change: impl FnOnce(&mut Subject)) -> Self {
        let (kind, name) = (self.kind, self.name);
        let mut subject = self.into_subject();
        change(&mut subject);
        Self { kind, name, subject: Some(subject) }
    }

    pub(crate) fn into_subject(self) -> Box<Subject> {
        self.subject.unwrap_or_else(|| {
            let event = ProfiledEvent::unfinished(self.kind, self.name.into());
            Box::new(Subject::new(ProfiledEvent { on_device: false, ..event }))
        })
    }
}
