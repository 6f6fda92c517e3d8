//! Iterates over a reader's events.

use super::Reader;
use crate::{Error, ProfiledEvent, Result};
use kernelscope_analysis::reader as analysis;
use std::collections::BTreeMap;

/// The iterator of [`Reader::events`] and [`Profile::events`](crate::Profile::events).
///
/// An item is an error only if a trace's file cannot be read. The iterator then ends.
#[derive(Debug)]
pub struct Events {
    /// `None` once the iterator has ended.
    reader: Option<Reader>,
    /// Opened by the first call of `next`, which can report a failure.
    cursor: Option<Cursor>,
}

#[derive(Debug)]
struct Cursor {
    events: analysis::Events,
    device_ids_by_name: BTreeMap<String, String>,
}

impl Events {
    pub(super) fn new(reader: Reader) -> Self {
        Self { reader: Some(reader), cursor: None }
    }

    fn read_next(&mut self) -> Result<Option<ProfiledEvent>, kernelscope_trace::Error> {
        let Some(reader) = &self.reader else { return Ok(None) };
        let cursor = match &mut self.cursor {
            Some(cursor) => cursor,
            unopened => {
                let events = reader.inner.events()?;
                unopened.insert(Cursor { device_ids_by_name: events.timeline.device_ids(), events })
            }
        };
        let entry = cursor.events.next_event()?;
        Ok(entry.map(|entry| ProfiledEvent::of(&entry, &cursor.device_ids_by_name)))
    }
}

impl Iterator for Events {
    type Item = Result<ProfiledEvent>;

    fn next(&mut self) -> Option<Self::Item> {
        let event = self.read_next().map_err(Error::unreadable).transpose();
        if !matches!(event, Some(Ok(_))) {
            (self.reader, self.cursor) = (None, None);
        }
        event
    }
}

impl std::iter::FusedIterator for Events {}
