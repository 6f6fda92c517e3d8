//! The whole programs in the manual, built from their own `Cargo.toml` lines and run.

use crate::project::Projects;

const PAGES: [&str; 2] = ["library.md", "runtime.md"];

/// The first block of code in a language.
fn block<'a>(page: &'a str, language: &str) -> &'a str {
    let (_, rest) =
        page.split_once(&format!("```{language}\n")).expect("the page has such a block");
    rest.split_once("```").unwrap().0
}

/// Prints why there are no counters. Only this test builds the library without its `counters` feature.
const COUNTERS: &str = "
    use kernelscope::opencl::{default_device, hardware_counters};
    fn main() { println!(\"{}\", hardware_counters(&default_device().unwrap()).unwrap_err()); }";

#[test]
fn the_manuals_programs_build_and_run() {
    let mut projects = Projects::new();
    let pages = PAGES.map(|name| {
        std::fs::read_to_string(format!("{}/../../docs/{name}", env!("CARGO_MANIFEST_DIR")))
            .unwrap()
    });
    for (name, page) in PAGES.iter().zip(&pages) {
        let printed = projects.run(block(page, "toml"), block(page, "rust"), &[]);
        println!("{name}:\n{printed}");
    }
    let said = projects.run(block(&pages[0], "toml"), COUNTERS, &[]);
    assert!(said.contains("Cargo.toml") && said.contains(r#"features = ["counters"]"#), "{said}");

    let (_, reading) = pages[0].split_once("\n## Reading\n").unwrap();
    let trace = concat!(env!("CARGO_MANIFEST_DIR"), "/../cli/tests/stored/v1-pipeline.kscope");
    let printed = projects.run(block(&pages[0], "toml"), block(reading, "rust"), &[trace]);
    // That run launched `scale` five times, and spent more time on transfers than on kernels.
    assert!(printed.starts_with("transfer_bound: "), "{printed}");
    assert_eq!(printed.matches("\nkernel scale: ").count(), 3, "{printed}");
}
