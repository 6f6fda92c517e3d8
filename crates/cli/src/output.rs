//! Where a command's results and error messages go.

use anstream::{AutoStream, ColorChoice};
use anyhow::Context;
use kernelscope_export::file::write_whole;
use kernelscope_export::text::printable;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

/// Prints one line on standard error. The line can contain a user's text, so control characters are
/// made printable.
pub(crate) fn complain(message: &str) {
    drop(writeln!(io::stderr(), "kernelscope: {}", printable(message)));
}

/// Writes to standard output, in colour on a terminal. A closed pipe is not an error.
pub(crate) fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = io::BufWriter::new(anstream::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// The file that `-o` names. `-` means standard output, and gives `None`.
pub(crate) fn file(option: Option<&Path>) -> Option<&Path> {
    option.filter(|path| path.as_os_str() != "-")
}

/// Fails if a page would go to a terminal, and suggests the file `name`.
pub(crate) fn refuse_html_on_terminal(path: Option<&Path>, name: &str) -> anyhow::Result<()> {
    anyhow::ensure!(
        path.is_some() || !io::stdout().is_terminal(),
        "a terminal cannot show HTML; add -o {name}, and open that in a browser"
    );
    Ok(())
}

/// Writes text to the file at `path`, without colour, or else to standard output.
pub(crate) fn deliver(
    path: Option<&Path>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> anyhow::Result<()> {
    let Some(path) = path else { return print(write) };
    let plain = |out: &mut dyn Write| {
        let mut text = AutoStream::new(Vec::new(), ColorChoice::Never);
        write(&mut text)?;
        out.write_all(&text.into_inner())
    };
    write_whole(path, plain).with_context(|| format!("cannot write {}", path.display()))
}

/// Refuses an output that is one of the inputs, by any name, or any other trace.
pub(crate) fn protect(inputs: &[PathBuf], output: &Path) -> anyhow::Result<()> {
    if !output.is_file() {
        return Ok(());
    }
    let is_input = inputs
        .iter()
        .any(|input| input.is_file() && same_file::is_same_file(input, output).unwrap_or(false));
    anyhow::ensure!(
        !is_input,
        "{} is an input, and would be overwritten; choose another path for -o",
        output.display()
    );
    anyhow::ensure!(
        !holds_trace(output).unwrap_or(false),
        "{} is a trace, and would be overwritten; choose another path for -o",
        output.display()
    );
    Ok(())
}

/// Whether the file at `path` begins as a trace does.
pub(crate) fn holds_trace(path: &Path) -> io::Result<bool> {
    kernelscope_trace::Trace::is_at(path)
}
