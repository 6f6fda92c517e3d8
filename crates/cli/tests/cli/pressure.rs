//! When storage or the launcher gives out, the program runs on and the loss is counted.

use std::fs::{self, File};
use std::io;

use kernelscope_record::control::{Control, Field};
use kernelscope_record::spool::{Access, Spool};

use crate::support::{
    Report, Running, Scene, TRACE, Truth, argv, binary, number, text, unix, wait_until, workload,
};

const PENDING_LIMIT: u64 = 262_144;
const MIB: u64 = 1 << 20;

/// Expects each of `launched` ticks to be in the report or among the dropped.
#[track_caller]
fn expect_accounted_for(report: &Report, launched: u64) {
    let counted: u64 = report.counts("tick").iter().sum();
    assert!(
        counted <= launched && counted + report.dropped() >= launched,
        "{launched} were launched: {report}"
    );
    // Besides ticks, the workloads make only one wait for each thousand, and a few calls to set up.
    assert!(
        counted + report.dropped() <= launched + launched / 100,
        "{launched} were launched: {report}"
    );
}

/// Expects the warning `id` to give `cause`, and no other.
#[track_caller]
fn expect_cause(report: &Report, id: &str, cause: &str) {
    let warning = report.list("warnings").iter().find(|warning| warning["id"] == id);
    let message = text(warning.unwrap_or_else(|| panic!("no {id} in {report}")), "message");
    assert!(message.contains(&format!("too low. {cause}")), "{message}");
}

/// Has `stepper` run a few kernels, and then millions more after `trouble`.
fn step_through(running: &mut Running, trouble: impl FnOnce(&Running)) -> u64 {
    running.step(1000);
    trouble(running);
    running.step(3_000_000);
    3_001_000
}

#[test]
fn a_stopped_launcher_does_not_stop_the_program() {
    let scene = Scene::null();
    let mut running = scene.profiled(&workload("stepper")).start();
    let launched =
        step_through(&mut running, |launcher| unix::signal(launcher.id(), libc::SIGSTOP));
    unix::signal(running.id(), libc::SIGCONT);
    running.finish().expect_status(0);
    expect_accounted_for(&scene.report(), launched);
    assert_eq!(scene.files(), [TRACE]);
}

#[test]
fn a_killed_launcher_does_not_stop_the_program() {
    let scene = Scene::null();
    let mut running = scene.profiled(&workload("stepper")).start();
    let launched =
        step_through(&mut running, |launcher| unix::signal(launcher.id(), libc::SIGKILL));
    running.finish().expect_status(128 + libc::SIGKILL);
    let report = scene.report();
    expect_accounted_for(&report, launched);
    assert!(!report.complete(), "{report}");
}

/// Records on a small file system in a private mount namespace, and copies the result out of it.
const ON_A_SMALL_DISK: &str = r#"
    mount -t tmpfs -o size=16m none disk || exit
    "$@"
    status=$?
    rm disk/filler && cp -r disk/. . && exit $status"#;

#[test]
fn a_full_disk_does_not_stop_the_program_with_unshare() {
    let scene = Scene::null();
    let unshare = argv(&["unshare", "--map-root-user", "--mount"]);
    fs::create_dir(scene.path("disk")).unwrap();
    let shell = argv(&["sh", "-c", ON_A_SMALL_DISK, "sh"]);
    let run = argv(&["run", "-o", &format!("disk/{TRACE}"), "--"]);
    let mut running = scene
        .bare(&[unshare, shell, vec![binary().into()], run, workload("stepper")].concat())
        .start();
    let launched = step_through(&mut running, |shell| {
        let mut filler = File::create(format!("/proc/{}/cwd/disk/filler", shell.id())).unwrap();
        let full = io::copy(&mut io::Read::take(io::repeat(0), 32 * MIB), &mut filler).unwrap_err();
        assert_eq!(full.kind(), io::ErrorKind::StorageFull);
    });
    running.finish().expect_status(0);

    let report = scene.report();
    expect_accounted_for(&report, launched);
    assert!(report.dropped() > 0 && report.counts("tick")[0] >= 1000, "{report}");
    expect_cause(&report, "dropped", "The disk was nearly full");
}

/// Runs `job` on a disk of `size`, with `options` for `run`, and copies the disk out. `$0` is `clwork`.
pub(crate) fn on_a_disk(scene: &Scene, size: &str, options: &[&str], job: &str) {
    let unshare = argv(&["unshare", "--map-root-user", "--mount"]);
    fs::create_dir(scene.path("disk")).unwrap();
    let script =
        format!(r#"mount -t tmpfs -o size={size} none disk && cd disk && "$@" && cp -r . .."#);
    let run = argv(&[&["run", "-o", TRACE], options, &["sh", "-ec", job]].concat());
    let shell = argv(&["sh", "-c", &script, "sh"]);
    let words = [unshare, shell, vec![binary().into()], run, workload("clwork")];
    scene.bare(&words.concat()).run().expect_status(0);
}

#[test]
fn short_programs_on_a_small_disk_keep_their_output_with_unshare() {
    let scene = Scene::null();
    on_a_disk(&scene, "64m", &[], r#"for i in $(seq 600); do "$0" storm 3 >out$i; done"#);
    assert!((1..=600).all(|run| scene.path(&format!("out{run}")).metadata().unwrap().len() > 0));
    scene.report().expect_timed("tick", 1800);
}

#[test]
fn regions_leave_a_reserve_with_unshare() {
    let scene = Scene::null();
    let job = r#"kill -STOP $PPID; trap "kill -CONT $PPID" EXIT
        "$0" storm 200000; head -c 7M /dev/zero >own"#;
    on_a_disk(&scene, "16m", &[], job);
    expect_accounted_for(&scene.report(), 200_000);
    expect_cause(&scene.report(), "dropped", "The disk was nearly full");
}

#[test]
fn the_trace_leaves_a_reserve_with_unshare() {
    for options in [&[][..], &["--max-size", "100MB", "--keep", "last"]] {
        // Slow enough to go on in a few regions, while the trace would grow to 3 MB.
        let scene = Scene::null().with("NULLCL_KERNEL_NS", "1000");
        on_a_disk(&scene, "2m", options, r#""$0" storm 1000000; head -c 450K /dev/zero >own"#);
        assert!(scene.path(TRACE).metadata().unwrap().len() > 100_000);
    }
}

#[test]
fn a_launcher_that_stays_stopped_is_named_as_the_cause() {
    let scene = Scene::null();
    let mut running = scene.profiled(&workload("stepper")).start();
    running.step(10);
    unix::signal(running.id(), libc::SIGSTOP);
    // A lower cap spares the test a gigabyte of regions.
    let control = Control::open(&Spool::beside(&scene.path(TRACE)), Access::Write).unwrap();
    control.set(Field::RegionCapBytes, MIB);
    running.step(100_000);
    unix::signal(running.id(), libc::SIGCONT);
    running.finish().expect_status(0);
    expect_accounted_for(&scene.report(), 100_010);
    expect_cause(&scene.report(), "dropped", "kernelscope did not keep up");
}

#[test]
fn a_disk_that_is_full_at_the_start_moves_the_trace_elsewhere_with_unshare() {
    let scene = Scene::null();
    let unshare = argv(&["unshare", "--map-root-user", "--mount"]);
    fs::create_dir(scene.path("disk")).unwrap();
    let fill = r#"mount -t tmpfs -o size=64k none disk && { cat /dev/zero >disk/filler; TMPDIR=$PWD "$@"; }"#;
    let run = [
        vec![binary().into()],
        argv(&["run", "-o", "disk/t.kscope"]),
        workload("clwork storm 100"),
    ];
    let outcome =
        scene.bare(&[unshare, argv(&["sh", "-c", fill, "sh"]), run.concat()].concat()).run();
    assert!(outcome.expect_status(0).stderr.contains("clwork.kscope instead"));
    scene.report_on(&["clwork.kscope"]).expect_timed("tick", 100);
}

#[test]
fn memory_stays_flat_while_the_launcher_is_stopped() {
    let scene = Scene::null();
    let mut running = scene
        .profiled(
            &argv(&["sh", "-c", "echo $$; exec \"$0\""])
                .into_iter()
                .chain(workload("stepper"))
                .collect::<Vec<_>>(),
        )
        .start();
    running.await_lines(1);
    let program = running.stdout().lines().next().unwrap().to_owned();
    let peak_mib = |pid: &str| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let line = status.lines().find(|line| line.starts_with("VmHWM:")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() >> 10
    };
    // The regions of these launches come to 380 MB.
    step_through(&mut running, |launcher| unix::signal(launcher.id(), libc::SIGSTOP));
    assert!(peak_mib(&program) < 32, "the program took {} MiB", peak_mib(&program));
    unix::signal(running.id(), libc::SIGCONT);
    wait_until("the launcher has caught up", || crate::regions::disk_bytes(&scene) < 16 * MIB);
    let launcher = peak_mib(&running.id().to_string());
    assert!(launcher < 64, "the launcher took {launcher} MiB");
    running.finish().expect_status(0);
    scene.report().expect_timed("tick", 3_001_000);
}

#[test]
fn a_trace_that_cannot_grow_does_not_stop_the_program() {
    let scene = Scene::null();
    let mut running = scene.profiled(&workload("stepper")).start();
    let launched =
        step_through(&mut running, |launcher| unix::limit_file_size_of(launcher.id(), 64 << 10));
    running.finish().expect_status(0);
    expect_accounted_for(&scene.report(), launched);
}

fn survives_its_own_limit(line: &str) {
    let scene = Scene::null();
    let bare = scene.bare(&workload(line)).run().expect_status(0);
    assert_eq!(scene.record(line).stdout, bare.stdout);
    assert_eq!(Truth::parse(&bare.stdout).saw("files_disturbed"), 0);
    scene.report().expect_timed("tick", 150_000);
}

#[test]
fn a_program_may_limit_its_file_size() {
    survives_its_own_limit("upheaval limit-file-size");
}

#[test]
fn a_program_may_limit_its_file_size_before_it_starts() {
    survives_its_own_limit("upheaval limit-file-size first");
}

#[test]
fn a_program_may_run_out_of_descriptors() {
    survives_its_own_limit("upheaval limit-descriptors");
}

#[test]
fn a_program_that_never_waits_keeps_few_events() {
    let scene = Scene::null();
    // Slow enough for the launcher to keep up on a busy machine.
    let scene = scene.with("NULLCL_KERNEL_NS", "2000");
    let truth = scene.record("flood 1000000").json();
    // The driver's events alone would take 80 MB.
    assert!(number(&truth, "heap_bytes") < 32 * MIB, "{truth}");
    scene.report().expect_timed("tick", 1_000_000);
}

#[test]
fn commands_past_the_pending_limit_are_counted_but_not_timed() {
    let scene = Scene::null().with("NULLCL_FAULT", "stalled").with("NULLCL_KERNEL_NS", "2000");
    scene.record("flood 300000");
    let report = scene.report();
    let row = report.row("kernel", "tick");
    let found = (number(row, "unfinished"), number(row, "untimed"));
    assert_eq!(found, (PENDING_LIMIT, 300_000 - PENDING_LIMIT), "{report}");
    expect_cause(&report, "untimed", "The queue had more unfinished commands");
}
