//! Reads the command line as people type it: in any letter case, and with a space before a unit.
//!
//! Paths, the names of kernels and ranges, and the program with its arguments stay as they are.

use crate::arguments::Arguments;
use crate::quantities;
use clap::{Arg, Command, CommandFactory, FromArgMatches};
use std::ffi::OsString;

/// Parses the words that [`normalized`] gave.
pub(crate) fn parse(words: &[OsString]) -> Result<Arguments, clap::Error> {
    let in_any_case = |option: Arg| {
        let takes_values = option.get_action().takes_values();
        option.ignore_case(takes_values)
    };
    let command = Arguments::command().mut_subcommands(|it| it.mut_args(in_any_case));
    Arguments::from_arg_matches(&command.try_get_matches_from(words)?)
}

/// The words with the command and its options in lower case, and each unit joined to its number.
pub(crate) fn normalized(mut words: Vec<OsString>) -> Vec<OsString> {
    let whole = Arguments::command();
    let Some(first) = words.get_mut(1) else { return words };
    let lower = first.to_ascii_lowercase();
    let command = whole.find_subcommand(&lower);
    if command.is_some() || ["help", "--help", "--version"].iter().any(|it| lower == *it) {
        *first = lower;
    }
    if let Some(command) = command {
        normalize_options(command, &mut words);
    }
    words
}

fn normalize_options(command: &Command, words: &mut Vec<OsString>) {
    let takes_program = command.get_arguments().any(Arg::is_trailing_var_arg_set);
    let mut at = 2;
    while let Some(word) = words.get(at).filter(|word| *word != "--") {
        let text = word.to_string_lossy().into_owned();
        if takes_program && !text.starts_with('-') {
            return;
        }
        let (name, attached) = text.split_once('=').map_or((&*text, None), |it| (it.0, Some(it.1)));
        let option = command.get_arguments().find(|option| is_named(option, name));
        if name.starts_with("--") && word.to_str().is_some() {
            let lower = name.to_ascii_lowercase();
            if option.is_some() || lower == "--help" {
                words[at] = text.replacen(name, &lower, 1).into();
            }
        }
        at += 1;
        let Some(option) = option.filter(|it| it.get_action().takes_values()) else { continue };
        let next = words.get(at).map(|it| it.to_string_lossy()).filter(|it| !it.starts_with('-'));
        let Some(value) = attached.or(next.as_deref()).map(String::from) else { continue };
        at += usize::from(attached.is_none());
        let may_be_program = takes_program && !words[at..].iter().any(|word| word == "--");
        let unit = words.get(at).and_then(|word| word.to_str());
        if unit.is_some_and(|unit| is_unit_of(option, &value, unit, may_be_program)) {
            let unit = words.remove(at);
            words[at - 1].push(unit);
        }
    }
}

fn is_named(option: &Arg, name: &str) -> bool {
    match name.strip_prefix("--") {
        Some(long) => option.get_long().is_some_and(|it| it.eq_ignore_ascii_case(long)),
        None => option.get_short().is_some_and(|short| name == format!("-{short}")),
    }
}

/// Whether `word`, which follows an option's `number`, is that number's unit.
fn is_unit_of(option: &Arg, number: &str, word: &str, may_be_program: bool) -> bool {
    let value_name = option.get_value_names().and_then(|names| Some(names.first()?.as_str()));
    let is_valid = |text: &str| match value_name {
        Some("SIZE") => quantities::size_bytes(text).is_ok(),
        Some("PERCENT") => quantities::threshold_percent(text).is_ok(),
        Some("TIME" | "WHEN") => quantities::time_ns(text).is_some(),
        _ => false,
    };
    let is_word = !word.is_empty() && word.chars().all(char::is_alphabetic);
    // In `run --max-size 50000 g`, the size is valid as it is, and `g` is the program.
    let is_unit = word == "%" || is_word && !(may_be_program && is_valid(number));
    is_unit && number.parse::<f64>().is_ok() && is_valid(&format!("{number}{word}"))
}
