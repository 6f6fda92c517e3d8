//! The trace's name.

use super::system;
use anyhow::{Context, bail};
use kernelscope_record::rank::{self, rank};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

/// Fills in the placeholders of `-o`.
pub(super) fn expand(pattern: &OsStr) -> anyhow::Result<PathBuf> {
    anyhow::ensure!(pattern != "-", "a trace cannot go to standard output; give -o a file");
    let (mut bytes, mut path) = (pattern.as_bytes().iter().copied(), Vec::new());
    while let Some(byte) = bytes.next() {
        if byte != b'%' {
            path.push(byte);
            continue;
        }
        let no_rank = || {
            format!(
                "-o has %r, but there is no rank: none of {} is set. Have the job's launcher start kernelscope, \
                 as in `torchrun --no-python kernelscope run ...`",
                rank::variables()
            )
        };
        path.extend(String::into_bytes(match bytes.next() {
            Some(b'h') => system::host_name().replace('/', "_"),
            Some(b'p') => std::process::id().to_string(),
            Some(b'r') => rank().with_context(no_rank)?.to_string(),
            Some(b'%') => "%".into(),
            _ => bail!(
                "-o {} has an unknown placeholder; use %h, %p, %r, or %% for %",
                pattern.display()
            ),
        }));
    }
    Ok(OsString::from_vec(path).into())
}

/// Names for a program's trace, in the order of preference.
pub(super) fn defaults(program: &str) -> impl Iterator<Item = PathBuf> {
    let plain = |character: char| {
        if character.is_alphanumeric() || "-_.+".contains(character) { character } else { '_' }
    };
    let stem: String = program.trim_start_matches(['-', '.']).chars().take(48).map(plain).collect();
    let stem = if stem.is_empty() { "trace".into() } else { stem };
    let stem = rank().map_or(stem.clone(), |rank| format!("{stem}-rank{rank}"));
    numbered(format!("{stem}.kscope").into())
}

/// `path`, and then `path` with `-2`, `-3` and so on before its extension.
pub(super) fn numbered(path: PathBuf) -> impl Iterator<Item = PathBuf> {
    std::iter::once(path.clone()).chain((2u64..).map(move |number| {
        let mut name = path.file_stem().unwrap_or_default().to_owned();
        name.push(format!("-{number}"));
        name.extend(path.extension().into_iter().flat_map(|it| [".".as_ref(), it]));
        path.with_file_name(name)
    }))
}
