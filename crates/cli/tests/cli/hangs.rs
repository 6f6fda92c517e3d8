//! A report says why a program hangs or crashed, and blames nothing that merely finished unseen.

use libc::{SIGINT, SIGKILL, SIGSEGV, c_int};
use serde_json::{Value, json};

use crate::support::unix::{self, Terminal};
use crate::support::{Report, Running, Scene, TRACE, number, text, wait_until, workload};

cases! {
    user_event_then_interrupted on pocl => names_the_user_event(SIGINT);
    user_event_then_killed on pocl, pocl_toolkit => names_the_user_event(SIGKILL);
    endless_kernel on pocl => names_the_kernel_and_not_those_before_it();
    endless_kernel_on_another_queue on pocl => names_what_holds_the_device();
    through_queues_and_a_barrier on pocl => follows_the_chain();
    through_a_barrier_without_an_event on pocl => follows_the_old_barrier();
    long_queue on pocl => is_no_hang_while_commands_end();
    thousands_of_links on pocl => shortens_the_chain();
    never_flushed on null => polled("poll-unflushed", "unflushed", "never flushed");
    never_submitted on null => polled("poll-flushed", "not_started", "had not submitted the command");
    stuck_in_the_driver on null => blames_no_command();
    endless_build on null => names_the_build();
    many_threads on null => bounds_the_threads();
    many_processes on null => bounds_the_processes();
    killed_with_kernelscope on null => reads_the_regions();
    idle on null, pocl => is_no_hang("idle", "nothing_outstanding");
    idle_with_work_unseen on null, pocl => is_no_hang("idle-with-work", "unseen");

    crash_in_the_program on null, pocl => crashes("crash-idle", "crash_in_program", None);
    crash_with_work_unseen on null, pocl => crashes("crash-with-work", "crash_outside_calls", None);
    crash_in_a_call on null, pocl => crashes("crash-in-call", "crash_in_call", Some("clCreateKernel"));
    crash_in_a_build on pocl => crashes("crash-in-build", "crash_in_build", Some("clBuildProgram"));
    crash_in_a_wait on pocl => crashes_while_waiting();
    crash_of_a_child on null => names_the_child();
    exit_with_stuck_work on pocl => explains_work_left_behind();

    control_c_caught on pocl => summarises_while_stuck("catches", "caught\n");
    control_c_ignored on pocl => summarises_while_stuck("ignores", "");
    control_c_and_not_stuck on null => leaves_it_in_peace();

    contexts on pocl => records_contexts_and_no_short_flush();
    long_flushes on null => counts_long_flushes_as_the_drivers();
    last_thread_exits on null => leaves_no_thread();
}

/// A workload that has said that it is about to hang.
struct Hung {
    running: Running,
    pid: i32,
}

impl Hung {
    fn start(scene: &Scene, scenario: &str) -> Self {
        Self::of(scene.profiled(&workload(&format!("hangs {scenario}"))).start())
    }

    fn of(running: Running) -> Self {
        running.await_lines(1);
        Self { pid: running.stdout().lines().next().unwrap().parse().unwrap(), running }
    }

    /// Ends the program, and gives the summary's words.
    fn end(mut self, signal: c_int) -> String {
        unix::signal(self.pid, signal);
        words(&self.running.wait().expect_status(128 + signal).stderr)
    }
}

/// Text without its line breaks and padding.
pub(crate) fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub(crate) fn only(report: &Report) -> Value {
    assert_eq!(report.list("diagnoses").len(), 1, "{}", report.json["diagnoses"]);
    report.json["diagnoses"][0].clone()
}

/// The first diagnosis of the live trace, once `is_there` holds for it.
fn await_diagnosis(scene: &Scene, is_there: impl Fn(&Value) -> bool) -> Value {
    let mut diagnosis = Value::Null;
    wait_until("the hang shows", || {
        diagnosis = scene.report().json["diagnoses"][0].take();
        is_there(&diagnosis)
    });
    assert_eq!(diagnosis["live"], true, "{diagnosis}");
    diagnosis
}

fn is_waiting(diagnosis: &Value) -> bool {
    diagnosis["open_calls"][0].is_object()
}

pub(crate) fn suspects(diagnosis: &Value) -> Vec<&str> {
    diagnosis["suspects"].as_array().unwrap().iter().map(|it| text(it, "name")).collect()
}

/// The link, name and state of each step.
pub(crate) fn steps(chain: &Value) -> Value {
    let steps = chain["steps"].as_array().unwrap().iter();
    steps.map(|step| json!([step["via"], step["name"], step["state"]])).collect()
}

fn stalled(scene: &Scene) -> Scene {
    scene.with("NULLCL_FAULT", "stalled").with("NULLCL_FINISH_SECONDS", "600")
}

fn names_the_user_event(scene: &Scene, signal: c_int) {
    let hung = Hung::start(scene, "user-event");
    let pid = hung.pid;
    let live = await_diagnosis(scene, |it| it["unfinished_commands"] == 4 && is_waiting(it));
    let open_ns = |diagnosis: &Value| number(&diagnosis["open_calls"][0], "open_ns");
    await_diagnosis(scene, |it| open_ns(it) > open_ns(&live));
    assert!(number(&scene.report().json, "wall_ns") > open_ns(&live));
    let summary = hung.end(signal);
    assert!(summary.contains(&format!("user event that thread {pid} created")), "{summary}");
    assert!(summary.contains(&format!("Thread {pid} in clFinish on queue 1")), "{summary}");

    let report = scene.report();
    let ended = only(&report);
    assert_eq!(ended["live"], false);
    assert!(
        (open_ns(&live)..number(&report.json, "wall_ns")).contains(&open_ns(&ended)),
        "{ended}"
    );
    for diagnosis in [live, ended] {
        let call = &diagnosis["open_calls"][0];
        assert_eq!(json!([diagnosis["cause"], diagnosis["pid"]]), json!(["user_event", pid]));
        assert_eq!(json!([call["call"], call["thread"]]), json!(["clFinish", pid]));
        let root = json!(["wait_list", "clCreateUserEvent", "not_completed"]);
        assert_eq!(steps(&call["waits_for"]), json!([["queue", "tock", "queued"], root]));
        assert_eq!(steps(&diagnosis["oldest_command"]), json!([[null, "tock", "queued"], root]));
    }
}

fn names_the_kernel_and_not_those_before_it(scene: &Scene) {
    let hung = Hung::start(scene, "endless-kernel");
    await_diagnosis(scene, |it| it["cause"] == "running" && text(it, "message").contains("spin"));
    let summary = hung.end(SIGKILL);
    assert!(summary.contains("Kernel spin on queue 1 was still running"), "{summary}");
    let report = scene.report();
    report.expect_timed("tick", 101);
    let diagnosis = only(&report);
    assert_eq!(
        json!([diagnosis["cause"], diagnosis["unfinished_commands"]]),
        json!(["running", 4])
    );
    assert_eq!(steps(&diagnosis["oldest_command"]), json!([[null, "spin", "running"]]));
    assert_eq!(suspects(&diagnosis), ["spin"]);
}

fn names_what_holds_the_device(scene: &Scene) {
    let scene = scene.with("POCL_MAX_PTHREAD_COUNT", "1").with("POCL_CPU_MAX_CU_COUNT", "1");
    let hung = Hung::start(&scene, "device-held");
    let diagnosis = await_diagnosis(&scene, |it| it["cause"] == "not_started");
    assert!(text(&diagnosis, "message").starts_with("Kernel tock on queue 2"), "{diagnosis}");
    await_diagnosis(&scene, |it| {
        text(it, "message").contains("spin on queue 1 was running meanwhile")
    });
    let summary = hung.end(SIGKILL);
    assert_eq!(summary.matches("Oldest of 1 unfinished").count(), 2, "{summary}");
    let diagnosis = only(&scene.report());
    assert_eq!(suspects(&diagnosis), ["spin", "tock"]);
    let oldest = [0, 1].map(|at| &diagnosis["queues"][at]["oldest_command"]["steps"][0]["name"]);
    assert_eq!(oldest, ["spin", "tock"]);
}

fn follows_the_chain(scene: &Scene) {
    let hung = Hung::start(scene, "chain");
    let call = &await_diagnosis(scene, is_waiting)["open_calls"][0];
    assert_eq!(call["call"], "clEnqueueReadBuffer");
    let expected = json!([
        ["queue", "tock", "queued"],
        ["wait_list", "tick", "queued"],
        ["barrier", "clEnqueueBarrierWithWaitList", "queued"],
        ["wait_list", "clCreateUserEvent", "not_completed"],
    ]);
    assert_eq!(steps(&call["waits_for"]), expected);
    hung.end(SIGKILL);
}

fn follows_the_old_barrier(scene: &Scene) {
    let hung = Hung::start(scene, "old-barrier");
    let call = &await_diagnosis(scene, is_waiting)["open_calls"][0];
    let expected = json!([
        ["wait_list", "tock", "queued"],
        ["barrier", "clEnqueueBarrier", "not_followed"],
        ["queue", "tick", "queued"],
        ["wait_list", "clCreateUserEvent", "not_completed"],
    ]);
    assert_eq!(steps(&call["waits_for"]), expected);
    hung.end(SIGKILL);
}

fn is_no_hang_while_commands_end(scene: &Scene) {
    let hung = Hung::start(scene, "plodding");
    let diagnosis = await_diagnosis(scene, |it| it["cause"] == "progressing" && is_waiting(it));
    assert!(number(&diagnosis, "unfinished_commands") < 20_000, "{diagnosis}");
    hung.end(SIGKILL);
}

fn shortens_the_chain(scene: &Scene) {
    let hung = Hung::start(scene, "long-chain");
    let diagnosis = await_diagnosis(scene, is_waiting);
    let chain = &diagnosis["open_calls"][0]["waits_for"];
    assert_eq!(json!([chain["cause"], chain["steps_omitted"]]), json!(["user_event", 1995]));
    assert_eq!(chain["steps"][5]["state"], "not_completed", "{chain}");
    let summary = hung.end(SIGKILL);
    assert!(summary.contains("… 1,995 more commands → waits for a user event"), "{summary}");
}

fn polled(scene: &Scene, scenario: &str, cause: &str, phrase: &str) {
    let scene = stalled(scene);
    let hung = Hung::start(&scene, scenario);
    let diagnosis = await_diagnosis(&scene, |it| it["cause"] != "unseen");
    assert_eq!(json!([diagnosis["cause"], diagnosis["open_calls"]]), json!([cause, []]));
    assert!(text(&diagnosis, "message").contains(phrase), "{diagnosis}");
    assert_eq!(steps(&diagnosis["oldest_command"]), json!([[null, "tock", "queued"]]));
    hung.end(SIGINT);
}

fn blames_no_command(scene: &Scene) {
    let scene = scene.with("NULLCL_FINISH_SECONDS", "600");
    let hung = Hung::start(&scene, "finish");
    await_diagnosis(&scene, is_waiting);
    hung.end(SIGINT);
    let diagnosis = only(&scene.report());
    assert_eq!(
        json!([diagnosis["cause"], diagnosis["oldest_command"]]),
        json!(["in_driver", null])
    );
}

fn names_the_build(scene: &Scene) {
    let scene = scene.with("NULLCL_BUILD_NS", "600000000000");
    let hung = Hung::start(&scene, "endless-build");
    let build = format!("A build that thread {} began with clBuildProgram", hung.pid);
    let live = await_diagnosis(&scene, |it| it["cause"] == "building");
    assert_eq!(live["message"], format!("{build} has not ended."));
    let summary = hung.end(SIGINT);
    assert!(summary.contains(&format!("{build} had not ended.")), "{summary}");
    let ended = only(&scene.report());
    assert_eq!(
        json!([ended["cause"], ended["open_calls"][0]["call"], ended["oldest_command"]]),
        json!(["building", "clBuildProgram", null])
    );
}

fn bounds_the_threads(scene: &Scene) {
    let scene = stalled(scene);
    let hung = Hung::start(&scene, "many-threads");
    let diagnosis = await_diagnosis(&scene, |it| {
        let calls = it["open_calls"].as_array().unwrap();
        let is_explained = |call: &Value| call["waits_for"]["cause"] == "not_started";
        it["unfinished_commands"] == 102
            && it["open_calls_omitted"] == 68
            && calls.iter().all(is_explained)
    });
    for call in diagnosis["open_calls"].as_array().unwrap() {
        assert_eq!(call["waits_for"]["steps"][0]["thread"], call["thread"], "{call}");
    }
    let summary = hung.end(SIGKILL);
    assert_eq!(summary.matches(" in clFinish on queue").count(), 3, "{summary}");
    assert!(summary.contains("… 97 more open calls"), "{summary}");
}

fn bounds_the_processes(scene: &Scene) {
    let scene = stalled(scene);
    let mut hung = Hung::start(&scene, "many-processes");
    hung.running.await_lines(20);
    let (report, pids) = (scene.report(), hung.running.stdout());
    assert_eq!(
        (report.list("diagnoses").len(), number(&report.json, "diagnoses_omitted")),
        (16, 4)
    );
    for diagnosis in report.list("diagnoses") {
        assert!(pids.lines().any(|pid| pid.parse() == Ok(number(diagnosis, "pid"))), "{diagnosis}");
        assert_eq!(diagnosis["unfinished_commands"], 3);
    }
    unix::signal(-hung.running.id(), libc::SIGTERM);
    let summary = hung.running.wait().expect_status(128 + libc::SIGTERM).stderr;
    assert!(summary.contains("… 18 more processes"), "{summary}");
}

fn reads_the_regions(scene: &Scene) {
    let scene = stalled(scene);
    let mut hung = Hung::start(&scene, "finish");
    await_diagnosis(&scene, |it| it["cause"] == "not_started" && is_waiting(it));
    unix::signal(-hung.running.id(), SIGKILL);
    hung.running.wait().expect_status(128 + SIGKILL);
    let diagnosis = only(&scene.report());
    assert_eq!(json!([diagnosis["cause"], diagnosis["live"]]), json!(["not_started", false]));
}

fn is_no_hang(scene: &Scene, scenario: &str, cause: &str) {
    let hung = Hung::start(scene, scenario);
    assert_eq!(only(&scene.report())["cause"], cause);
    let summary = hung.end(SIGKILL);
    assert!(summary.contains("At end") && !summary.contains("Held up"), "{summary}");
    assert_eq!(only(&scene.report())["cause"], cause);
}

fn crashes(scene: &Scene, scenario: &str, cause: &str, call: Option<&str>) {
    let run = scene.profiled(&workload(&format!("hangs {scenario}"))).run();
    let summary = words(&run.expect_status(128 + SIGSEGV).stderr);
    let diagnosis = only(&scene.report());
    assert_eq!(
        json!([diagnosis["cause"], diagnosis["open_calls"][0]["call"]]),
        json!([cause, call])
    );
    assert!(summary.contains(&format!("Crash {}", text(&diagnosis, "message"))), "{summary}");
    assert!(
        diagnosis["oldest_command"].is_null() || diagnosis["oldest_command"]["cause"] == "unseen"
    );
}

fn crashes_while_waiting(scene: &Scene) {
    let hung = Hung::start(scene, "user-event");
    await_diagnosis(scene, is_waiting);
    hung.end(SIGSEGV);
    let diagnosis = only(&scene.report());
    let causes = json!([diagnosis["cause"], diagnosis["open_calls"][0]["waits_for"]["cause"]]);
    assert_eq!(causes, json!(["crash_in_wait", "user_event"]));
}

fn names_the_child(scene: &Scene) {
    let child = scene.record("hangs child-crashes").stdout;
    let diagnosis = only(&scene.report());
    assert_eq!(diagnosis["pid"].to_string(), child.trim());
    assert_eq!(diagnosis["open_calls"][0]["call"], "clCreateKernel");
}

fn explains_work_left_behind(scene: &Scene) {
    scene.record("clwork stuck");
    assert_eq!(only(&scene.report())["cause"], "user_event");
    let table = scene.kernelscope(&["report", TRACE]).run().expect_status(0).stdout;
    assert!(words(&table).contains("kernel scale on queue"), "{table}");
}

fn summarises_while_stuck(scene: &Scene, scenario: &str, answer: &str) {
    let (terminal, argv) = (Terminal::open(), workload(&format!("hangs {scenario}")));
    let hung = Hung::of(scene.profiled(&argv).set(|command| terminal.control(command)).start());
    await_diagnosis(scene, is_waiting);
    terminal.press("\x03");
    let advice = format!("kill -KILL {}", hung.pid);
    wait_until("the summary is printed", || hung.running.stderr().contains(&advice));
    let summary = words(&hung.running.stderr());
    assert!(summary.contains("Work is held up by a user event"), "{summary}");
    hung.running.await_lines(1 + answer.lines().count());
    assert_eq!(hung.running.stdout(), format!("{}\n{answer}", hung.pid));
    assert!(hung.end(SIGKILL).contains("Work was held up by a user event"));
}

fn leaves_it_in_peace(scene: &Scene) {
    let mut hung = Hung::start(scene, "carries-on");
    unix::signal(hung.running.id(), SIGINT);
    hung.running.await_lines(2);
    // Longer than `run` gives a program to act on the signal.
    std::thread::sleep(std::time::Duration::from_secs(2));
    assert_eq!(hung.running.stderr(), "");
    hung.running.finish().expect_status(0);
    assert!(scene.report().list("diagnoses").is_empty());
}

fn records_contexts_and_no_short_flush(scene: &Scene) {
    scene.record("hangs contexts");
    let report = scene.report();
    let mut total_ns = 0;
    for call in ["clCreateContext", "clCreateContextFromType", "clReleaseContext"] {
        let row = report.row("other", call);
        assert_eq!(json!([row["count"], row["timed"], row["on_device"]]), json!([1, 1, false]));
        total_ns += number(row, "total_ns");
    }
    assert!(number(&report.json["wall_time"], "driver_ns") >= total_ns, "{}", report.json);
    assert!(report.rows("other", "clFlush").iter().all(|row| number(row, "min_ns") >= 100_000));
}

fn counts_long_flushes_as_the_drivers(scene: &Scene) {
    let scene = scene.with("NULLCL_FLUSH_NS", "20000000");
    scene.record("hangs flushes");
    let report = scene.report();
    assert_eq!(report.row("other", "clFlush")["timed"], 3);
    assert!(number(&report.json["wall_time"], "driver_ns") >= 60_000_000, "{}", report.json);
}

fn leaves_no_thread(scene: &Scene) {
    let scene = scene.with("NULLCL_FAULT", "stalled").with("NULLCL_FINISH_SECONDS", "1");
    scene.record("hangs last-thread-exits");
    assert_eq!(only(&scene.report())["unfinished_commands"], 3);
}
