//! Object files that are replaced or damaged.
#![cfg(target_os = "linux")]

use kernelscope_record::maps::file_stamp;
use kernelscope_symbols::{Frame, ObjectFile, Symbolizer, Unresolved};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, Stdio};

/// Builds a program that waits for its input to end, and gives the address of its function `name`.
fn build(program: &Path, name: &str, build_id: &str) -> u64 {
    let source = program.with_extension("c");
    let text = format!(
        "#include <stdio.h>\nint {name}(void) {{ return getchar(); }}\nint main() {{ {name}(); }}\n"
    );
    fs::write(&source, text).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-g", &format!("-Wl,--build-id={build_id}"), "-o"]).args([program, &source]);
    assert!(cc.status().unwrap().success());
    let symbols =
        String::from_utf8(Command::new("nm").arg(program).output().unwrap().stdout).unwrap();
    let address = symbols.lines().find_map(|line| line.strip_suffix(&format!(" T {name}")));
    u64::from_str_radix(address.unwrap(), 16).unwrap()
}

fn look_up(
    object: &ObjectFile,
    pid: Option<u32>,
    address: u64,
) -> (Option<String>, Option<u32>, Option<Unresolved>) {
    let Frame { function, line, unresolved, .. } =
        Symbolizer::default().native(object, pid, &[address]).remove(0).remove(0);
    (function, line, unresolved)
}

#[test]
fn a_rebuilt_program_is_read_through_its_process_or_not_at_all() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("program");
    let path = program.to_str().unwrap().to_owned();
    for [old_id, new_id] in [["0xaabbccdd", "0x11223344"], ["none", "none"]] {
        let address = build(&program, "old", old_id);
        let (build_id, metadata) =
            (old_id.strip_prefix("0x").map(String::from), program.metadata().unwrap());
        let object = |inode| ObjectFile {
            path: path.clone(),
            build_id: build_id.clone(),
            inode: Some(inode),
        };
        let mut process = Command::new(&program).stdin(Stdio::piped()).spawn().unwrap();
        assert_eq!(build(&program, "new", new_id), address);
        for inode in [file_stamp(&metadata), metadata.ino()] {
            assert_eq!(
                look_up(&object(inode), Some(process.id()), address),
                (Some("old".into()), Some(2), None)
            );
        }
        process.wait().unwrap();
        // This build can get the first one's inode.
        build(&program, "new", new_id);
        let gone = look_up(&object(file_stamp(&metadata)), Some(process.id()), address);
        assert_eq!(gone, (None, None, Some(Unresolved::FileGone)));
    }
}

#[test]
fn a_damaged_file_gives_a_frame_for_every_address() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("program");
    let address = build(&program, "work", "0xaabbccdd");
    let object = ObjectFile {
        path: program.to_str().unwrap().into(),
        build_id: Some("aabbccdd".into()),
        inode: None,
    };
    let (whole, mut random) = (fs::read(&program).unwrap(), fastrand::Rng::with_seed(1));
    let mut with_lines = 0;
    for round in 0..500 {
        let mut bytes = whole.clone();
        // The symbols, the debug information and the section headers are at the end.
        for _ in 0..8 {
            bytes[whole.len() - random.usize(1..5000)] = [0, 0xff, random.u8(..)][round % 3];
        }
        bytes.truncate(if round % 20 == 0 { random.usize(..whole.len()) } else { whole.len() });
        fs::write(&program, bytes).unwrap();
        let frames =
            Symbolizer::default().native(&object, None, &[address, 0, address + 4, 1 << 39]);
        assert!(frames.len() == 4 && frames.iter().all(|it| !it.is_empty()));
        with_lines += usize::from(frames[0][0].line.is_some());
    }
    assert!((25..475).contains(&with_lines), "{with_lines}");
}
