//! `kernelscope completions`: a script that has a shell complete commands, options and their values.

use clap::{Arg, ValueHint};
use clap_complete::Shell;

pub(crate) fn print(shell: Shell) -> anyhow::Result<()> {
    // The arguments after a program's name are completed by that program's own completions.
    let hinted = |it: Arg| match it.is_trailing_var_arg_set() {
        true => it.value_hint(ValueHint::CommandWithArguments),
        false => it,
    };
    let mut command = super::public().mut_subcommands(|it| it.mut_args(hinted));
    // The generator panics when a write fails, so it writes to memory and not to the stream.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, super::NAME, &mut script);
    crate::output::print(|out| out.write_all(&script))
}
