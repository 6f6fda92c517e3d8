//! The files that a recording keeps while the program runs, and what their tests share.

mod agent_file;
mod deletions;
mod file_limits;
mod room;
mod users;

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::sync::Arc;

use kernelscope_record::control::Control;
use kernelscope_record::region::{Arena, RegionReader};
use kernelscope_record::spool::{Access, Spool};
use kernelscope_testkit::Driver;

use crate::support::{Scene, argv, workload};

const REGIONS: &str = "test.kscope.regions";
const AS_NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups";
const AS_A_THIRD_USER: &str = "setpriv --reuid 65533 --regid 65533 --clear-groups";

/// A script in which `$0` is the workload.
fn script(text: &str, program: &str) -> Vec<OsString> {
    [argv(&["sh", "-ec", text]), workload(program)].concat()
}

/// The sizes of the regions that exist.
fn region_bytes(scene: &Scene) -> u64 {
    let in_arena = |path: std::path::PathBuf| {
        let arena = Arc::new(Arena::open(&path, Access::Read).unwrap());
        let offsets = arena.offsets().unwrap().into_iter();
        let regions = offsets.filter_map(|offset| RegionReader::in_arena(&arena, offset).ok());
        regions.map(|region| region.bytes() as u64).sum::<u64>()
    };
    Spool::at(scene.path(REGIONS)).arenas().map(in_arena).iter().sum()
}

/// The disk space that the folder of regions takes, apart from the trace's backup.
pub(crate) fn disk_bytes(scene: &Scene) -> u64 {
    let entries = fs::read_dir(scene.path(REGIONS)).unwrap();
    let entries = entries.map(Result::unwrap).filter(|entry| entry.file_name() != "backup");
    entries.map(|entry| 512 * entry.metadata().unwrap().blocks()).sum()
}

#[track_caller]
fn expect_all(scene: &Scene, trace: &str, ticks: u64) {
    let report = scene.report_on(&[trace]);
    report.expect_timed("tick", ticks);
    assert!(report.complete(), "{report}");
}

/// A scene with copies of the null driver and `programs` that any user can run.
fn open_scene(programs: &[&str]) -> Scene {
    let scene = Scene::null().with("OCL_ICD_VENDORS", "vendors/");
    fs::create_dir(scene.path("vendors")).unwrap();
    fs::write(scene.path("vendors/null.icd"), format!("{}\n", scene.path("null.so").display()))
        .unwrap();
    fs::copy(&Driver::Null.libraries()[0], scene.path("null.so")).unwrap();
    for program in programs {
        fs::copy(&workload(program)[0], scene.path(program)).unwrap();
    }
    for name in [&["", "vendors", "vendors/null.icd", "null.so"], programs].concat() {
        fs::set_permissions(scene.path(name), Permissions::from_mode(0o755)).unwrap();
    }
    scene
}

fn control_of(scene: &Scene) -> Control {
    Control::open(&Spool::at(scene.path(REGIONS)), Access::Read).unwrap()
}
