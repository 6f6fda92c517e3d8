//! Builds and runs a user's program with only what its `Cargo.toml` lines give it.
//!
//! Cargo would compile every dependency again, which takes a minute. So Cargo only resolves the lines.
//! The crates whose interface depends on features are compiled with exactly the resolved ones, and the
//! rest are the libraries that were built for the tests.

use kernelscope_testkit::Driver;
use serde_json::Value;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};
use tempfile::TempDir;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");
const REBUILT: [&str; 3] = ["kernelscope", "kernelscope-profiler", "kernelscope-runtime"];

#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap().iter()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// The folder of the libraries that were built for the tests.
fn deps() -> PathBuf {
    env::current_exe().unwrap().parent().unwrap().into()
}

fn rustc() -> Command {
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.args(["-C", "strip=debuginfo", "-L"]).arg(format!("dependency={}", deps().display()));
    rustc
}

fn is_library(path: &Path, name: &str) -> bool {
    let file = path.file_name().unwrap().to_string_lossy();
    file.starts_with(&format!("lib{name}-")) && file.ends_with(".rlib")
}

/// Every library that the latest build of `kernelscope` links, which tells apart several builds of one crate.
fn linked_libraries(folder: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(deps()).unwrap().map(|entry| entry.unwrap().path());
    let builds = files.filter(|path| is_library(path, "kernelscope"));
    let latest = builds.max_by_key(|path| path.metadata().unwrap().modified().unwrap()).unwrap();
    fs::write(folder.join("empty.rs"), "extern crate kernelscope; fn main() {}").unwrap();
    let arguments = output(
        rustc()
            .args([
                "empty.rs",
                "--print=link-args",
                "-Clinker=true",
                "-Clinker-flavor=gcc",
                "--extern",
            ])
            .arg(format!("kernelscope={}", latest.display()))
            .current_dir(folder),
    );
    arguments.split('"').filter(|it| it.ends_with(".rlib")).map(PathBuf::from).collect()
}

/// `lines` as a whole manifest, in which `kernelscope` is this checkout.
fn manifest(lines: &str) -> String {
    let localise = |line: &str| {
        let source = ["path = \"", "git = \""].into_iter().find_map(|key| line.split_once(key));
        match source.filter(|_| line.starts_with("kernelscope ")) {
            Some((before, rest)) => {
                format!("{before}path = {CRATE:?}{}\n", rest.split_once('"').unwrap().1)
            }
            None => format!("{line}\n"),
        }
    };
    let package = "[package]\nname = \"program\"\nedition = \"2024\"\n";
    let package = if lines.contains("[package]") { "" } else { package };
    format!("[workspace]\n{package}{}", lines.lines().map(localise).collect::<String>())
}

pub(crate) struct Projects {
    folder: TempDir,
    linked: Vec<PathBuf>,
    /// What has been compiled, by the compiler's arguments.
    compiled: HashMap<Vec<String>, PathBuf>,
}

impl Projects {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { linked: linked_libraries(folder.path()), folder, compiled: HashMap::new() }
    }

    /// Builds `source`, runs it on PoCL, and gives what it printed.
    pub(crate) fn run(&mut self, lines: &str, source: &str, arguments: &[&str]) -> String {
        let project = tempfile::tempdir_in(&self.folder).unwrap();
        let project = project.path();
        fs::create_dir(project.join("src")).unwrap();
        fs::write(project.join("src/main.rs"), source).unwrap();
        fs::write(project.join("Cargo.toml"), manifest(lines)).unwrap();
        fs::copy(format!("{CRATE}/../../Cargo.lock"), project.join("Cargo.lock")).unwrap();
        let host = output(rustc().arg("--print=host-tuple"));
        let graph = output(
            Command::new(env!("CARGO"))
                .args([
                    "metadata",
                    "--offline",
                    "--format-version=1",
                    "--filter-platform",
                    host.trim(),
                ])
                .arg("--manifest-path")
                .arg(project.join("Cargo.toml")),
        );
        let graph: Value = serde_json::from_str(&graph).unwrap();
        let mut program = Command::new(self.build(&graph, &graph["resolve"]["root"]));
        Driver::Pocl.select(&mut program);
        output(program.args(arguments).current_dir(project))
    }

    /// The library or the program of a package in Cargo's `graph`.
    fn build(&mut self, graph: &Value, id: &Value) -> PathBuf {
        let package = list(&graph["packages"]).find(|it| it["id"] == *id).unwrap();
        let is_program = graph["resolve"]["root"] == *id;
        let is_main = |target: &&Value| ["lib", "rlib", "bin"].contains(&text(&target["kind"][0]));
        let target = list(&package["targets"]).find(is_main).unwrap();
        let name = text(&target["name"]).replace('-', "_");
        if !is_program && !REBUILT.contains(&text(&package["name"])) {
            return self.prebuilt(&name, text(&target["src_path"]));
        }
        let node = list(&graph["resolve"]["nodes"]).find(|it| it["id"] == *id).unwrap();
        let mut arguments = vec![
            text(&target["src_path"]).to_owned(),
            format!("--crate-name={name}"),
            format!("--crate-type={}", text(&target["crate_types"][0])),
            format!("--edition={}", text(&package["edition"])),
            if is_program { "-Dwarnings" } else { "--cap-lints=allow" }.into(),
        ];
        arguments.extend(list(&node["features"]).map(|feature| format!("--cfg=feature={feature}")));
        for dependency in list(&node["deps"]) {
            let library = self.build(graph, &dependency["pkg"]);
            arguments.push(format!("--extern={}={}", text(&dependency["name"]), library.display()));
        }
        let (folder, number) = (self.folder.path(), self.compiled.len());
        let compile = |arguments: &Vec<String>| {
            let file =
                folder.join(format!("lib{name}-{number}{}", if is_program { "" } else { ".rlib" }));
            let search = format!("dependency={}", folder.display());
            let mut rustc = rustc();
            rustc.args(arguments).args(["-L", &search, &format!("-Cmetadata={number}"), "-o"]);
            output(rustc.arg(&file).env("CARGO_PKG_VERSION", text(&package["version"])));
            file
        };
        self.compiled.entry(arguments).or_insert_with_key(compile).clone()
    }

    /// A library that was built for the tests. Its `source` tells two versions of one crate apart.
    fn prebuilt(&self, name: &str, source: &str) -> PathBuf {
        let has_source = |library: &&PathBuf| {
            let stem = library.file_stem().unwrap().to_string_lossy();
            let inputs = fs::read_to_string(deps().join(format!("{}.d", &stem["lib".len()..])));
            inputs.is_ok_and(|inputs| inputs.contains(source))
        };
        let found = self.linked.iter().filter(|it| is_library(it, name)).max_by_key(has_source);
        found
            .unwrap_or_else(|| {
                panic!("kernelscope does not link {name}, so this test cannot give it to a program")
            })
            .clone()
    }
}
