//! The crate's top-level modules form no import cycle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

type Imports = BTreeMap<String, BTreeSet<String>>;

fn sources(path: PathBuf) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| sources(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

fn code(path: &Path) -> String {
    let text = std::fs::read_to_string(path).unwrap();
    text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The first name of each path that follows `root`: `a` and `c` for `root{a::{x, y}, c}`.
fn names_after<'a>(code: &'a str, root: &str) -> Vec<&'a str> {
    let mut names = Vec::new();
    for rest in code.split(root).skip(1) {
        names.extend(words(rest).next());
        let mut depth = 0;
        for (at, character) in rest.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match (depth, character) {
                (0, _) => break,
                (1, ',') if !rest[at + 1..].trim_start().starts_with('}') => {
                    names.extend(words(&rest[at..]).next());
                }
                _ => {}
            }
        }
    }
    names
}

/// For each top-level module, the other top-level modules that it names.
fn imports(folder: &Path) -> Imports {
    let root = code(&folder.join("lib.rs"));
    let files = sources(folder.into()).into_iter().filter(|path| *path != folder.join("lib.rs"));
    let mut named = Imports::new();
    for path in files {
        let (inside, code) = (path.strip_prefix(folder).unwrap(), code(&path));
        let module = inside.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        let depth = inside.iter().count() - usize::from(inside.ends_with("mod.rs"));
        let product = code.split("#[cfg(test)]").next().unwrap();
        let roots = ["crate::".into(), "super::".repeat(depth)];
        let names = roots.iter().flat_map(|root| names_after(product, root));
        named.entry(module.into()).or_default().extend(names.map(String::from));
    }
    // A name that lib.rs imports belongs to the module that it comes from.
    let owner = |name: &str| {
        let mut uses = root.split("use ").skip(1).filter_map(|rest| rest.split(';').next());
        let path = uses.find(|path| words(path).any(|word| word == name));
        named.contains_key(name).then_some(name).or_else(|| words(path?).next()).map(String::from)
    };
    let others = |(module, names): (&String, &BTreeSet<String>)| {
        let owners = names.iter().filter_map(|name| owner(name));
        (module.clone(), owners.filter(|owner| owner != module).collect())
    };
    named.iter().map(others).collect()
}

/// What is left after removing, again and again, the modules that cannot be on a cycle.
fn cycles(mut imports: Imports) -> Imports {
    loop {
        let before = imports.clone();
        imports.retain(|module, used| {
            used.retain(|other| before.contains_key(other));
            !used.is_empty() && before.values().any(|used| used.contains(module))
        });
        if imports == before {
            return imports;
        }
    }
}

#[test]
fn no_module_imports_a_module_that_imports_it() {
    let imports = imports(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    assert!(imports["base"].is_empty() && imports["passes"].contains("resolve"), "{imports:?}");
    assert_eq!(cycles(imports), Imports::new());
}

#[test]
fn a_cycle_is_found_through_groups_and_re_exports() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("b")).unwrap();
    for (name, text) in [
        ("lib.rs", "pub use a::{Thing, other};"),
        ("a.rs", "use crate::{leaf::{x, y}, b};"),
        ("b/inner.rs", "use super::super::c::z;"),
        ("c.rs", "fn f() -> crate::Thing {}"),
        ("leaf.rs", "// See crate::a."),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    assert_eq!(Vec::from_iter(cycles(imports(folder.path())).into_keys()), ["a", "b", "c"]);
}
