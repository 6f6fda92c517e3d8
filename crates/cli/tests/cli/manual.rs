//! Real shells complete, and `man` shows, the commands and options that `--help` has, and no others.

use std::collections::BTreeSet;
use std::fs;

use crate::docs::{commands, help, options};
use crate::support::{Scene, argv};

/// Each script takes a command line, and prints what the shell offers at its end.
const BASH: &[&str] = &["bash", "--norc", "-c", include_str!("manual/complete.bash"), "bash"];
const ZSH: &[&str] = &["zsh", "-f", "-c", include_str!("manual/complete.zsh"), "zsh"];
const FISH: &[&str] = &[
    "fish",
    "--no-config",
    "-c",
    "source _kernelscope; complete --do-complete $argv[1] | cut -f1",
];

cases! {
    bash on no_driver => completes(BASH);
    zsh on no_driver => completes(ZSH);
    fish on no_driver => completes(FISH);
}

fn save(scene: &Scene, file: &str, arguments: &[&str]) -> String {
    let run = scene.kernelscope(arguments).run().expect_status(0);
    assert_eq!(run.stderr, "");
    fs::write(scene.path(file), &run.stdout).unwrap();
    run.stdout
}

fn completes(scene: &Scene, shell: &[&str]) {
    save(scene, "_kernelscope", &["completions", shell[0]]);
    let offers = |line: &str| -> BTreeSet<String> {
        let job = scene.bare(&argv(&[shell, &[&format!("kernelscope {line}")]].concat()));
        let run = job.set(|it| it.env("HOME", scene.path(""))).run().expect_status(0);
        assert_eq!(run.stderr, "", "{line}");
        run.stdout.split_whitespace().map(String::from).collect()
    };
    let mut offered = offers("");
    offered.retain(|it| !it.starts_with('-') && it != "help");
    assert_eq!(offered, BTreeSet::from_iter(commands()));
    for command in commands() {
        let offered = Vec::from_iter(offers(&format!("{command} --"))).join(" ");
        assert_eq!(options(&offered), options(&help(&[&command, "--help"])), "{command}");
    }
    assert_eq!(Vec::from_iter(offers("export --format p")), ["parquet", "perfetto", "pprof"]);
    fs::write(scene.path("before.kscope"), "").unwrap();
    assert_eq!(Vec::from_iter(offers("diff --base bef")), ["before.kscope"]);
}

#[test]
fn every_shell_gets_a_script_and_an_unknown_one_gets_their_names() {
    let scene = Scene::no_driver();
    let refusal = scene.kernelscope(&["completions", "csh"]).run().expect_status(2);
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        assert!(refusal.stderr.contains(shell), "{refusal:?}");
        let script = save(&scene, shell, &["completions", shell]);
        assert!(commands().iter().all(|it| script.contains(it)), "{shell}");
    }
}

#[test]
fn the_page_has_every_command_option_and_status_and_troff_has_no_warning() {
    let scene = Scene::no_driver();
    save(&scene, "kernelscope.1", &["man"]);
    let job = scene.bare(&argv(&["man", "--warnings=w", "--local-file", "kernelscope.1"]));
    let job = job.set(|it| it.env("LC_ALL", "C").env("MANWIDTH", "80"));
    let shown = job.set(|it| it.env_remove("MAN_KEEP_FORMATTING")).run().expect_status(0);
    assert_eq!(shown.stderr, "");
    let page = shown.stdout;
    assert!(page.starts_with("KERNELSCOPE(1)") && page.contains("User Commands"), "{page}");

    let indent = |line: &str| line.len() - line.trim_start().len();
    let section = |name: &str| {
        let lines = page.lines().filter(|it| !it.is_empty()).skip_while(|it| *it != name);
        Vec::from_iter(lines.skip(1).take_while(|it| indent(it) > 0))
    };
    let lines = section("COMMANDS");
    let parts = Vec::from_iter(lines.chunk_by(|_, next| indent(next) > indent(lines[0])));
    assert_eq!(Vec::from_iter(parts.iter().map(|it| it[0].trim())), commands());
    let synopsis = section("SYNOPSIS").join("\n");
    assert_eq!(synopsis.matches("kernelscope ").count(), parts.len(), "{synopsis}");
    for part in parts {
        let command = part[0].trim();
        assert_eq!(options(&part.join(" ")), options(&help(&[command, "--help"])), "{command}");
    }
    let statuses = section("EXIT STATUS");
    let numbers = statuses.iter().filter_map(|it| it.split_whitespace().next()?.parse::<u8>().ok());
    assert_eq!(Vec::from_iter(numbers), [128, 125, 126, 127, 0, 1, 2]);
}

#[test]
fn a_full_output_is_an_error_and_no_panic() {
    for arguments in [&["man"][..], &["completions", "bash"]] {
        let full = fs::File::create("/dev/full").unwrap();
        let scene = Scene::no_driver();
        let job = scene.kernelscope(arguments).set(|it| it.stdout(full));
        job.run().expect_complaint(2, "standard output");
    }
}
