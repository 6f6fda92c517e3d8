//! The shell completions and the man page. Both are generated from [`Arguments`].

pub(crate) mod completions;
pub(crate) mod page;

use crate::arguments::Arguments;
use clap::{Command, CommandFactory};

const NAME: &str = "kernelscope";

/// The command line without its internal commands. The generators would list them although they are
/// hidden, and clap cannot remove a subcommand.
fn public() -> Command {
    let whole = Arguments::command();
    Command::new(NAME)
        .version(env!("CARGO_PKG_VERSION"))
        .about(whole.get_about().cloned().unwrap_or_default())
        .subcommand_required(true)
        .args(whole.get_arguments().cloned())
        .subcommands(whole.get_subcommands().filter(|it| !it.is_hide_set()).cloned())
}
