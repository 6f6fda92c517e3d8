//! `kernelscope man`: one manual page, with a part for each command.

use crate::{FAILED, RUN_FAILED};
use clap::Command;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};
use std::io::{self, Write};

const DESCRIPTION: &str = "\
kernelscope records the GPU work of unmodified OpenCL and CUDA programs in a trace, which survives \
a crash. It summarises, exports and compares traces, and says what to fix. \
Every command also takes -h and --help.";

const ENVIRONMENT: [(&str, &str); 4] = [
    ("KERNELSCOPE_CUPTI", "The CUPTI library to use, in place of the one that would be found."),
    ("NO_COLOR", "Turns colour off, which otherwise appears on a terminal."),
    (
        "XDG_STATE_HOME",
        "Where run keeps the library that it injects. The default is ~/.local/state, and /var/lib for root.",
    ),
    (
        "XDG_CACHE_HOME",
        "Where run keeps that library if neither that place nor /var/tmp can be used.",
    ),
];

pub(crate) fn print() -> anyhow::Result<()> {
    let page = page()?;
    crate::output::print(|out| out.write_all(page.as_bytes()))
}

fn page() -> io::Result<String> {
    let mut whole = super::public()
        .disable_help_subcommand(true)
        .mut_subcommands(|it| it.disable_help_flag(true));
    whole.build();
    // The writer omits an empty argument, which would shift the later arguments.
    let man = Man::new(whole.clone()).title("KERNELSCOPE").date("\"\"").manual("User Commands");

    let mut page = Roff::new().render();
    page += &part(|out| man.render_title(out))?;
    // Turn off hyphenation and justification, which would break up options.
    page += ".nh\n.ad l\n";
    page += &part(|out| man.render_name_section(out))?;
    page += ".SH SYNOPSIS\n";
    for command in whole.get_subcommands() {
        page += &usage(command)?;
        page += ".br\n";
    }
    page += &text(Roff::new().control("SH", ["DESCRIPTION"]).text([roman(DESCRIPTION)]))?;
    page += &part(|out| man.render_options_section(out))?;
    page += ".SH COMMANDS\n";
    for command in whole.get_subcommands() {
        page += &describe(command)?;
    }
    page += &exit_statuses()?;
    page += ".SH ENVIRONMENT\n";
    page += &list(&ENVIRONMENT)?;
    Ok(page)
}

fn usage(command: &Command) -> io::Result<String> {
    let name = format!("{} {}", super::NAME, command.get_name());
    let usage = command.clone().render_usage().to_string();
    let arguments = usage.split_once(&name).map_or("", |(_, arguments)| arguments);
    text(Roff::new().text([bold(&name), roman(arguments)]))
}

fn describe(command: &Command) -> io::Result<String> {
    let man = Man::new(command.clone());
    let heading = text(Roff::new().control("SS", [command.get_name()]))?;
    let body = part(|out| {
        man.render_description_section(out)?;
        man.render_options_section(out)
    })?;
    // These headings would be sections only on a separate page for the command.
    let lines = body.split_inclusive('\n').filter(|line| !line.starts_with(".SH "));
    Ok(heading + &String::from_iter(lines))
}

fn exit_statuses() -> io::Result<String> {
    let of_run = [
        ("128 + N", "The program was ended by signal N."),
        (&RUN_FAILED.to_string(), "kernelscope failed before it started the program."),
        ("126", "The program cannot be run."),
        ("127", "The program was not found."),
    ];
    let of_others =
        [("0", "Success."), ("1", "diff found a regression."), (&FAILED.to_string(), "An error.")];
    let run = [bold("run"), roman(" ends with the program's status, or else with:")];
    Ok([
        text(Roff::new().control("SH", ["EXIT STATUS"]).text(run))?,
        list(&of_run)?,
        text(Roff::new().control("PP", []).text([roman("The other commands end with:")]))?,
        list(&of_others)?,
    ]
    .concat())
}

fn list(entries: &[(&str, &str)]) -> io::Result<String> {
    let mut list = Roff::new();
    for &(term, meaning) in entries {
        list.control("TP", []).text([bold(term)]).text([roman(meaning)]);
    }
    text(&list)
}

fn text(roff: &Roff) -> io::Result<String> {
    part(|out| roff.to_writer(out))
}

/// What `render` writes, without the preamble that the writer begins every piece with.
fn part(render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<String> {
    let mut bytes = Vec::new();
    render(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).replace(&Roff::new().render(), ""))
}
