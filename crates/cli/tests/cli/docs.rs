//! The command reference has the options that the binary has, and no others.

use std::collections::BTreeSet;

use crate::support::Scene;

const REFERENCE: &str = include_str!("../../../../docs/cli.md");

pub(crate) fn options(text: &str) -> BTreeSet<String> {
    let words = text.split(|character: char| !character.is_ascii_lowercase() && character != '-');
    let long = words.filter(|word| {
        word.strip_prefix("--").is_some_and(|name| name.starts_with(char::is_alphabetic))
    });
    // The reference spells `--output` as `-o`.
    long.filter(|word| !["--help", "--output"].contains(word)).map(String::from).collect()
}

pub(crate) fn help(words: &[&str]) -> String {
    Scene::null().kernelscope(words).run().expect_status(0).stdout
}

/// Those that `--help` lists, other than `help`.
pub(crate) fn commands() -> Vec<String> {
    let overview = help(&["--help"]);
    let listed = overview
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.split_whitespace().next());
    names.filter(|it| *it != "help").map(String::from).collect()
}

#[test]
fn each_command_has_a_section_with_its_options() {
    let commands = commands();
    assert_eq!(commands.len(), REFERENCE.matches("\n## ").count());
    for command in &commands {
        let section =
            REFERENCE.split("\n## ").find(|section| section.starts_with(&format!("`{command}`")));
        assert_eq!(
            options(section.expect(command)),
            options(&help(&[command, "--help"])),
            "{command}"
        );
    }
}
