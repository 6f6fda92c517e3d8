//! Folded stacks: a line for each stack, with semicolons between its frames, and then a space and its weight.

use super::{NO_STACK, samples};
use crate::events::{Input, Stopped};
use crate::frames;
use crate::text::printable;
use kernelscope_analysis::sites::{Stack, StackTable};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::io::{BufWriter, Write};
use std::rc::Rc;
use std::sync::atomic::Ordering;

/// Text as one frame. The format has no escapes.
fn frame(text: &str) -> Rc<str> {
    let mut text = printable(text.trim()).replace(';', ":");
    // Readers take a last word that is a number for a second weight, and a line with `#` first for a comment.
    let is_number = |word: &str| word.chars().all(|it| it.is_ascii_digit() || it == '.');
    let last_space = text.char_indices().rfind(|it| it.1.is_whitespace());
    if let Some(space) = last_space.map(|(at, it)| at..at + it.len_utf8())
        && is_number(&text[space.end..])
    {
        text.replace_range(space, "_");
    }
    if text.is_empty() || text.starts_with('#') {
        text.insert(0, '_');
    }
    text.into()
}

/// A frame for the operator and the direction, which a stack's own frames may not show.
fn operator_frame(table: &StackTable, stack: &Stack) -> Option<Rc<str>> {
    let words =
        table.label(stack.operator).into_iter().chain(stack.is_backward.then_some("backward"));
    let words = Vec::from_iter(words).join(", ");
    (!words.is_empty()).then(|| frame(&format!("[{words}]")))
}

/// Writes the stacks in alphabetical order, each with its operation as the leaf.
pub fn write_folded(out: &mut dyn Write, input: Input<'_>) -> Result<(), Stopped> {
    let report = input.reader.report()?;
    let (table, mut texts) = (&report.stack_table, FxHashMap::default());
    let mut lines = BTreeMap::<Vec<Rc<str>>, u64>::new();
    for (operation, part) in samples(report) {
        let mut line = Vec::new();
        match part.stack.map(|number| table.stack(number)) {
            Some(stack) => {
                for &number in stack.frames.iter() {
                    let text = || frame(&frames::described(table.frame(number)));
                    line.push(Rc::clone(texts.entry(number).or_insert_with(text)));
                }
                line.extend(operator_frame(table, stack));
            }
            None => line.extend((!table.is_empty()).then(|| NO_STACK.into())),
        }
        line.push(frame(operation.shown_name()));
        let ns = lines.entry(line).or_default();
        *ns = ns.saturating_add(part.device_ns);
    }
    let mut out = BufWriter::new(out);
    for (line, ns) in lines {
        if input.cancel.load(Ordering::Relaxed) {
            return Err(Stopped::Cancelled);
        }
        writeln!(out, "{} {ns}", line.join(";"))?;
    }
    Ok(out.flush()?)
}
