//! `kernelscope completions`: a script that has a shell complete commands, options and their values.

use clap::{Arg, ValueHint};
use clap_complete::Shell;

pub(crate) fn print(shell: Shell) -> anyhow::Result<()> {
    // What follows a program is that program's to complete.
    let hinted = |it: Arg| match it.is_trailing_var_arg_set() {
        true => it.value_hint(ValueHint::CommandWithArguments),
        false => it,
    };
    let mut command = super::public().mut_subcommands(|it| it.mut_args(hinted));
    // The generator panics when a write fails, so it gets memory and not the stream.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, super::NAME, &mut script);
    crate::output::print(|out| out.write_all(&script))
}
