//! The Perfetto export.
