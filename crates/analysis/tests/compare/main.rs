//! Compares sets of made-up runs, whose truth is known.

mod pairing;
mod rates;
mod reference;
mod support;
mod verdicts;
mod warnings;
