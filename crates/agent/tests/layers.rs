//! The agent's layers, as docs/architecture.md gives them.

use std::fs::{read_dir, read_to_string};
use std::path::{Path, PathBuf};

/// Each may use only those before it.
const LAYERS: [&str; 7] =
    ["sys", "recorder", "stacks", "backend", "inflight", "correlate", "backends"];

fn files(path: &Path) -> Vec<PathBuf> {
    match read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.with_extension("rs")],
    }
}

#[test]
fn a_layer_uses_no_later_layer_and_only_backends_use_an_api() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for (position, layer) in LAYERS.iter().enumerate() {
        let mut forbidden =
            Vec::from_iter(LAYERS[position + 1..].iter().map(|it| format!("crate::{it}")));
        if *layer != "backends" {
            forbidden.extend(["opencl_sys", "CUPTI_", "CUpti", "cupti::"].map(String::from));
        }
        for file in files(&source.join(layer)) {
            let text = read_to_string(&file).unwrap();
            for line in text.lines().filter(|line| !line.trim_start().starts_with("//")) {
                assert!(
                    !forbidden.iter().any(|it| line.contains(it)),
                    "{}: {line}",
                    file.display()
                );
            }
        }
    }
}
