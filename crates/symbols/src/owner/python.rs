//! Decides whose code a Python frame is in.

use super::{InstalledPaths, file_name, starts_with_any};
use crate::{Frame, Language, Owner};
use std::path::Path;

/// What `python -c` calls its program, and `exec` any text.
const STRING: &str = "<string>";
/// What interpreters and notebooks call the code that the user types.
const TYPED: &[&str] = &[
    STRING,
    "<stdin",
    "<console",
    "<input",
    "<python-input-",
    "<ipython-input-",
    "<cell",
    "<command-",
    "<timed ",
];

pub(crate) fn of_file(file: &str, installed: &mut InstalledPaths) -> Owner {
    let is_users = match file.starts_with('<') {
        true => starts_with_any(file, TYPED),
        false => !installed.contains(file) && !is_console_script(file),
    };
    if is_users { Owner::User } else { Owner::Installed }
}

/// Whether an installer wrote the file to start a package's command, such as `torchrun`.
fn is_console_script(file: &str) -> bool {
    let path = Path::new(file);
    let Some(folder) = path.parent().filter(|it| it.ends_with("bin")) else { return false };
    let is_launcher = || {
        let text = path.metadata().ok().filter(|it| it.is_file() && it.len() < 2048);
        let text = text.and_then(|_| std::fs::read_to_string(path).ok()).unwrap_or_default();
        text.contains("sys.argv[0] = ") && text.contains("sys.exit(")
    };
    (!file_name(file).ends_with(".py") && folder.with_file_name("pyvenv.cfg").exists())
        || is_launcher()
}

/// Text that other code passed to `exec` is generated, as a dataclass's `__init__` is. So is the `-c` program with which
/// `multiprocessing` starts a worker.
pub(crate) fn disown_generated_strings(frames: &mut [Frame]) {
    let python = || frames.iter().filter(|it| it.language == Language::Python);
    let is_string =
        |frame: &Frame| frame.language == Language::Python && frame.file.as_deref() == Some(STRING);
    let is_worker = python()
        .nth(1)
        .and_then(|it| it.file.as_ref())
        .is_some_and(|it| it.contains("/multiprocessing/"));
    let is_generated = match python().next() {
        Some(outermost) if is_string(outermost) => is_worker,
        _ => python().any(|it| it.owner == Owner::User && !is_string(it)),
    };
    // TorchInductor's launchers run on autograd's thread too, where no frame is the user's.
    let mut is_called_by_inductor = false;
    for frame in frames.iter_mut().filter(|it| it.language == Language::Python) {
        if is_string(frame) && (is_generated || is_called_by_inductor) {
            frame.owner = Owner::Installed;
        }
        is_called_by_inductor =
            frame.file.as_ref().is_some_and(|it| it.contains("/torch/_inductor/"));
    }
}
