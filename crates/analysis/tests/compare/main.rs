//! Compares sets of made-up runs, whose truth is known.

mod fewer_launches;
mod pairing;
mod ranges;
mod rates;
mod reference;
mod soundness;
mod support;
mod verdicts;
mod warnings;
