//! Chooses an output's format, by `--format` or else by the extension of the file's name.

use crate::output;
use anyhow::{Context, bail};
use clap::ValueEnum;
use std::path::Path;

/// A format as `--format` spells it, the commands that write it, and its extensions.
const FORMATS: [(&str, &str, &[&str]); 9] = [
    ("html", "`report` or `diff`", &["html", "htm"]),
    ("json", "`report`, `export` or `diff`", &["json"]),
    ("markdown", "`report` or `diff`", &["md", "markdown"]),
    ("csv", "`export`", &["csv"]),
    ("perfetto", "`export`", &["pftrace", "perfetto", "perfetto-trace"]),
    ("parquet", "`export`", &["parquet", "pq"]),
    ("folded", "`export`", &["folded", "collapsed"]),
    ("pprof", "`export`", &["pprof", "pb.gz"]),
    ("kscope", "`export`", &["kscope"]),
];
/// Extensions that suit any text.
const PLAIN: [&str; 4] = ["txt", "text", "log", "out"];
/// Extensions of formats that no command writes.
const FOREIGN: [&str; 15] = [
    "gz", "bz2", "xz", "zst", "zip", "pdf", "png", "svg", "tsv", "xls", "xlsx", "xml", "yaml",
    "yml", "jsonl",
];

/// What the name of a file says of its contents.
enum Named {
    Nothing,
    Format {
        name: &'static str,
        commands: &'static str,
    },
    Foreign,
    /// An unknown extension, like that of a name from `mktemp`.
    Unknown,
}

fn named(path: &Path) -> Named {
    if path.extension().is_none() {
        return Named::Nothing;
    }
    let name = path.to_string_lossy().to_ascii_lowercase();
    let is_among = |known: &[&str]| known.iter().any(|it| name.ends_with(&format!(".{it}")));
    match FORMATS.iter().find(|format| is_among(format.2)) {
        Some(&(name, commands, _)) => Named::Format { name, commands },
        None if is_among(&PLAIN) => Named::Nothing,
        None if is_among(&FOREIGN) => Named::Foreign,
        None => Named::Unknown,
    }
}

fn name_of(format: &impl ValueEnum) -> String {
    format.to_possible_value().map(|it| it.get_name().into()).unwrap_or_default()
}

/// The format to write to `path`, which is `None` for standard output. `usual` is the command's
/// default, if it has one.
pub(crate) fn choose<F: ValueEnum>(
    option: Option<F>,
    path: Option<&Path>,
    usual: Option<F>,
) -> anyhow::Result<F> {
    let (named, file) =
        (path.map_or(Named::Nothing, named), path.unwrap_or("-".as_ref()).display());
    let choices = Vec::from_iter(F::value_variants().iter().map(name_of)).join("|");
    let unknown = || format!("cannot tell the format from -o {file}; add --format {choices}");
    match (option, named) {
        (Some(format), named) => {
            let asked = name_of(&format);
            if matches!(named, Named::Foreign)
                || matches!(named, Named::Format { name, .. } if name != asked)
            {
                output::complain(&format!(
                    "warning: the name {file} suggests another format; writing {asked}, as --format says"
                ));
            }
            Ok(format)
        }
        (None, Named::Format { name, commands }) => F::from_str(name, false).ok().with_context(|| {
            format!(
                "-o {file} asks for {name}, which this command does not write; use {commands}, or \
                 add --format {choices}"
            )
        }),
        (None, Named::Foreign) => bail!(
            "-o {file} asks for a format that kernelscope does not write; choose another extension, \
             or add --format {choices}"
        ),
        (None, Named::Nothing) => usual.with_context(unknown),
        (None, Named::Unknown) => {
            let format = usual.with_context(unknown)?;
            output::complain(&format!("warning: {}. Writing plain text", unknown()));
            Ok(format)
        }
    }
}

/// Warns if a trace is about to be recorded under the name of another format. The trace can be renamed afterwards.
#[cfg(target_os = "linux")]
pub(crate) fn warn_unless_named_as_trace(path: &Path) {
    let remedy = match named(path) {
        Named::Format { name: "kscope", .. } => return,
        Named::Format { name, commands } => format!("; make {name} from the trace with {commands}"),
        Named::Foreign => String::new(),
        Named::Nothing | Named::Unknown => return,
    };
    output::complain(&format!(
        "warning: the name {} suggests another format, but `run` writes a trace{remedy}",
        path.display()
    ));
}
