//! Builds the agent as an optimised shared library, for the binary to embed.
//!
//! Cargo has no stable way to hand one package's `cdylib` to another, and builds a build-dependency
//! unoptimised and for the host. So the agent is an ordinary dependency, which makes Cargo fetch all
//! it needs and tell where its source is, and a second Cargo builds it from there, offline.

use std::env::{var, var_os};
use std::error::Error;
use std::fs;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The absolute path of a library to embed instead. It spares a lint the build.
const PREBUILT: &str = "KERNELSCOPE_PREBUILT_AGENT";
/// The absolute path of a folder with an older glibc in `usr/lib64`, to link the binary and the agent against.
const SYSROOT: &str = "KERNELSCOPE_SYSROOT";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    if var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(());
    }
    println!("cargo::rerun-if-env-changed={SYSROOT}");
    for argument in sysroot_arguments()? {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    println!("cargo::rerun-if-env-changed={PREBUILT}");
    if let Ok(library) = var(PREBUILT) {
        return embed(library.as_ref());
    }
    let (agent, record) =
        (var("DEP_KERNELSCOPE_AGENT_SOURCE")?, var("DEP_KERNELSCOPE_AGENT_RECORD_SOURCE")?);
    for source in [&agent, &record] {
        println!("cargo::rerun-if-changed={source}/src");
        println!("cargo::rerun-if-changed={source}/Cargo.toml");
    }
    let folder = PathBuf::from(var("OUT_DIR")?).join("agent");
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("Cargo.toml"), manifest(&agent, &record))?;
    fs::write(folder.join("lib.rs"), "extern crate kernelscope_agent;\n")?;
    // Starting from this build's lock file gives the agent the same versions.
    let here = PathBuf::from(var("CARGO_MANIFEST_DIR")?);
    if let Some(lock) = here.ancestors().map(|it| it.join("Cargo.lock")).find(|it| it.is_file()) {
        fs::write(folder.join("Cargo.lock"), fs::read(lock)?)?;
    }
    embed(&build(&folder)?)
}

/// Only the last link decides which glibc is needed, so the dependencies of an ordinary build are reused.
fn sysroot_arguments() -> Result<Vec<String>, Box<dyn Error>> {
    let Ok(root) = var(SYSROOT) else { return Ok(Vec::new()) };
    let libraries = Path::new(&root).join("usr/lib64");
    if !libraries.is_absolute() || !libraries.join("libc.so").exists() {
        return Err(format!(
            "{SYSROOT} must be the absolute path of a folder with usr/lib64/libc.so"
        )
        .into());
    }
    Ok(vec![
        format!("--sysroot={root}"),
        // The compiler would find this machine's start files and libraries first.
        format!("-B{}", libraries.display()),
        // This machine's libgcc_s needs a later glibc. The user's machine has its own libgcc_s.
        "-Wl,--allow-shlib-undefined".into(),
        // A function that the older glibc lacks must fail the agent's link, not its loading.
        "-Wl,-z,defs".into(),
    ])
}

/// The library is hashed here, since `run` would otherwise read all of it at every start.
fn embed(library: &Path) -> Result<(), Box<dyn Error>> {
    let mut hasher = DefaultHasher::new();
    hasher.write(&fs::read(library)?);
    println!("cargo::rustc-env=KERNELSCOPE_AGENT={}", library.display());
    println!("cargo::rustc-env=KERNELSCOPE_AGENT_HASH={:016x}", hasher.finish());
    Ok(())
}

fn manifest(agent: &str, record: &str) -> String {
    let [agent, record] =
        [agent, record].map(|path| path.replace('\\', "\\\\").replace('"', "\\\""));
    format!(
        r#"
[package]
name = "kernelscope-injected"
edition = "2024"

[lib]
crate-type = ["cdylib"]
path = "lib.rs"

[dependencies]
kernelscope-agent.path = "{agent}"

# A packaged agent asks the registry for this.
[patch.crates-io]
kernelscope-record.path = "{record}"

[profile.agent]
inherits = "release"
opt-level = 3
lto = "fat"
codegen-units = 1
panic = "unwind"
strip = "debuginfo"

[workspace]
"#
    )
}

fn build(folder: &Path) -> Result<PathBuf, Box<dyn Error>> {
    let target = var("TARGET")?;
    let mut cargo = Command::new(var("CARGO")?);
    cargo.args(["rustc", "--offline", "--profile", "agent", "--target", &target]);
    cargo.arg("--manifest-path").arg(folder.join("Cargo.toml"));
    cargo.arg("--target-dir").arg(folder.join("target"));
    // Drivers keep pointers into the agent after a loader has closed it.
    cargo.args(["--", "-Clink-arg=-Wl,-z,nodelete"]);
    cargo.args(sysroot_arguments()?.iter().map(|argument| format!("-Clink-arg={argument}")));
    // Sharing the outer build's folder would deadlock on its lock, and clippy has seen this code.
    cargo.env("CARGO_BUILD_BUILD_DIR", folder.join("target")).env_remove("RUSTC_WORKSPACE_WRAPPER");
    if let Some(linker) = var_os("RUSTC_LINKER") {
        cargo.env(
            format!("CARGO_TARGET_{}_LINKER", target.to_uppercase().replace('-', "_")),
            linker,
        );
    }
    if !cargo.status()?.success() {
        return Err("the agent did not build; Cargo's messages are above".into());
    }
    Ok(folder.join("target").join(target).join("agent/libkernelscope_injected.so"))
}
