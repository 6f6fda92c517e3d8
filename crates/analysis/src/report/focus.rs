//! The events and the idle time that a finding is about, for a timeline to highlight. This is not in the JSON.

use super::IdleCause;

#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Focus {
    /// Positions in `operations`.
    pub rows: Vec<u32>,
    pub causes: Vec<IdleCause>,
    /// Whether those rows and causes count only at the finding's site.
    pub is_at_site: bool,
    /// Whether the finding is about the calls that were refused, which have no rows.
    pub has_refusals: bool,
    /// Whether the longest event is a better example than a typical one.
    pub is_of_longest: bool,
    /// The step that the finding's message gives as its example.
    pub step: Option<u64>,
}

impl Focus {
    pub(crate) fn on_rows(rows: impl IntoIterator<Item = u32>) -> Self {
        Self { rows: rows.into_iter().collect(), ..Self::default() }
    }

    pub(crate) fn on_idle(causes: &[IdleCause]) -> Self {
        Self::default().and_idle(causes)
    }

    pub(crate) fn and_idle(self, causes: &[IdleCause]) -> Self {
        Self { causes: causes.into(), ..self }
    }

    pub(crate) fn at_site(self) -> Self {
        Self { is_at_site: true, ..self }
    }

    pub(crate) fn longest(self) -> Self {
        Self { is_of_longest: true, ..self }
    }
}
