//! Shares a limited length among a document's sections.

use kernelscope_analysis::units::counted;

/// The bytes by which a section's room shrinks between two tries.
const STEP_BYTES: usize = 25;

/// A list or a table, which loses its last items if it must. Every text ends with a newline.
pub(super) struct Section {
    pub(super) opening: String,
    pub(super) items: Vec<String>,
    pub(super) kind: Kind,
}

pub(super) enum Kind {
    /// It has only its opening.
    Heading,
    /// It always keeps its first item, and gets `shares` times the room of a table.
    List { noun: &'static str, shares: usize },
    /// Its first item is its heading. It is left out if no row fits.
    Table { fence: String },
}

impl Section {
    /// The section with the items that fit its part of `share_bytes`, and a note on the others.
    fn within(&self, share_bytes: usize) -> String {
        let (noun, bullet, shares, closing) = match &self.kind {
            Kind::Heading => return self.opening.clone(),
            _ if self.items.is_empty() => return String::new(),
            Kind::List { noun, shares } => (*noun, "- ", *shares, String::new()),
            Kind::Table { fence } => ("line", "", 1, format!("{fence}\n")),
        };
        let mut used = 0;
        let fitting = self.items.iter().take_while(|item| {
            used += item.len();
            used <= share_bytes.saturating_mul(shares)
        });
        let kept = match (fitting.count(), &self.kind) {
            (kept, Kind::Table { .. }) if kept < self.items.len().min(2) => return String::new(),
            (kept, _) => kept.max(1),
        };
        let note = match self.items.len() - kept {
            0 => String::new(),
            more => format!("{bullet}… {}\n", counted(more as u64, &format!("more {noun}"))),
        };
        [self.opening.clone(), self.items[..kept].concat(), note, closing].concat()
    }
}

/// The sections within `most_bytes`. If they do not fit whole, the longest give way first, and `notice` ends the text.
///
/// The caller keeps the lists' first items so short that those fit together.
pub(super) fn fitted(sections: &[Section], most_bytes: usize, notice: &str) -> String {
    let within = |share_bytes| String::from_iter(sections.iter().map(|it| it.within(share_bytes)));
    let whole = within(usize::MAX);
    if whole.len() <= most_bytes {
        return whole;
    }
    let mut tries = (0..most_bytes).step_by(STEP_BYTES).rev().map(|it| within(it) + notice);
    tries.find(|text| text.len() <= most_bytes).unwrap_or_else(|| within(0) + notice)
}
