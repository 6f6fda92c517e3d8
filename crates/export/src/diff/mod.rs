//! A comparison of two sets of runs.
