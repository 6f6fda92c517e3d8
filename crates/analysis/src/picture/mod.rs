//! What there is to draw of a run.
