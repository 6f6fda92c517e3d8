//! The trace's name.

use super::system;
use anyhow::{Context, bail};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

/// MPI's come first: under `mpirun` in a Slurm job, Slurm's is the rank of MPI's daemon.
const RANK_VARIABLES: [&str; 6] = [
    "OMPI_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "MV2_COMM_WORLD_RANK",
    "PALS_RANKID",
    "SLURM_PROCID",
];

pub(super) fn rank() -> Option<u64> {
    RANK_VARIABLES.iter().find_map(|variable| std::env::var(variable).ok()?.parse().ok())
}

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
            format!("-o has %r, but there is no rank: none of {} is set", RANK_VARIABLES.join(", "))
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
    (1u64..).map(move |attempt| match attempt {
        1 => format!("{stem}.kscope").into(),
        _ => format!("{stem}-{attempt}.kscope").into(),
    })
}
