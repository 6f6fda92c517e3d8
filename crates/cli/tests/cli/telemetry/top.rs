//! `top`, as tmux shows it.

use crate::support::{Scene, TRACE, argv, binary, unix, wait_until, workload};

/// A tmux server of the test's own, with one window.
pub(crate) struct Tmux<'a>(&'a Scene);

impl<'a> Tmux<'a> {
    /// Runs `top`, and then shows its status and whether the terminal's settings are as they were.
    pub(crate) fn top(scene: &'a Scene) -> Self {
        let script = format!(
            r#"was=$(stty -g); "$0" top {TRACE}; echo "status $?"; [ "$was" = "$(stty -g)" ] && echo restored; cat"#
        );
        let (this, binary) = (Self(scene), binary());
        let shell = ["sh", "-c", &script, binary.to_str().unwrap()];
        this.ask(&[&["new-session", "-d", "-x", "100", "-y", "20"][..], &shell].concat());
        this
    }

    fn ask(&self, words: &[&str]) -> String {
        let tmux = argv(&[&["tmux", "-u", "-f", "/dev/null", "-S", "tmux"], words].concat());
        self.0.bare(&tmux).set(|it| it.env("LC_ALL", "C.UTF-8")).run().expect_status(0).stdout
    }

    #[track_caller]
    fn await_screen(&self, what: &str, holds: impl Fn(&str) -> bool) -> String {
        let (mut screen, mut looks) = (String::new(), 0);
        wait_until(what, || {
            (screen, looks) = (self.ask(&["capture-pane", "-p"]), looks + 1);
            assert!(looks < 3000, "never {what}:\n{screen}");
            holds(&screen)
        });
        screen
    }

    #[track_caller]
    pub(crate) fn await_text(&self, text: &str) -> String {
        self.await_screen(text, |screen| screen.contains(text))
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        self.0.bare(&argv(&["tmux", "-S", "tmux", "kill-server"])).run();
    }
}

fn row<'a>(screen: &'a str, name: &str) -> Vec<&'a str> {
    let line = screen.lines().find(|line| line.starts_with(name)).unwrap_or_default();
    line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect()
}

#[test]
fn it_follows_a_recording_to_its_end() {
    let scene = Scene::null().with("NULLCL_KERNEL_NS", "2000").with("STEPPER_RANGE", "open");
    let mut running = scene.profiled(&workload("stepper")).start();
    running.step(1500);
    let tmux = Tmux::top(&scene);
    let screen = tmux.await_text("1,500");
    assert!(screen.starts_with("Program  stepper") && screen.contains("in use"), "{screen}");
    running.step(7);
    tmux.await_text("1,507");
    let idle = ["tick", "0", "0%", "-", "1,507", "3.01 ms", "2.00 µs"];
    tmux.await_screen("idle", |screen| row(screen, "tick") == idle);

    unix::signal(running.id(), libc::SIGSTOP);
    tmux.await_text("has not answered");
    unix::signal(running.id(), libc::SIGCONT);
    tmux.await_screen("answered", |screen| !screen.contains("has not answered"));
    running.finish().expect_status(0);
    let screen = tmux.await_text("restored");
    assert!(
        screen
            .starts_with("The recording has ended. Next: kernelscope report test.kscope\nstatus 0")
    );
    assert_eq!(scene.files(), [TRACE, "tmux"]);
}

cases! {
    real_kernels on pocl, gpu => ends_up_with_the_reports_total();
}

fn ends_up_with_the_reports_total(scene: &Scene) {
    let mut running = scene.profiled(&workload("stepper")).start();
    running.step(1500);
    let tmux = Tmux::top(scene);
    let screen = tmux.await_screen("all launches", |it| row(it, "tick").contains(&"1,500"));
    running.finish().expect_status(0);
    let (cells, report) = (row(&screen, "tick"), scene.kernelscope(&["report", TRACE]).run());
    let [count, total] = [cells[4], cells[5]];
    let reported = row(&report.stdout, "tick");
    assert!(reported.contains(&count) && reported.contains(&total), "{screen}{}", report.stdout);
}

#[test]
fn keys_sort_scroll_and_quit_and_names_stay_text() {
    let scene = Scene::null();
    let script = argv(&["sh", "-c", r#""$0" 40 1; "$@"; echo ended; cat"#]);
    let names = [workload("names"), argv(&["a\x1b[2J\nb", "核函数"])].concat();
    let running = scene.profiled(&[script, workload("catalogue"), names].concat()).start();
    wait_until("the programs have run", || running.stdout().contains("ended"));
    let tmux = Tmux::top(&scene);
    tmux.await_text("sort: busy");
    tmux.ask(&["send-keys", "s", "s", "s"]);
    let screen = tmux.await_text("sort: name");
    assert!(screen.contains(r"a\u{1b}[2J\nb") && !screen.contains("核函数"), "{screen}");
    tmux.ask(&["send-keys", "End"]);
    assert!(tmux.await_text("核函数").contains("On the device"));
    tmux.ask(&["resize-window", "-x", "44", "-y", "8", ";", "send-keys", "h"]);
    tmux.await_screen("narrow", |it| {
        row(it, "On the host") == ["On the host", "per s", "busy", "mean"]
    });
    tmux.ask(&["resize-window", "-x", "2", "-y", "2", ";", "send-keys", "h"]);
    tmux.ask(&["resize-window", "-x", "80", "-y", "24", ";", "send-keys", "q"]);
    assert_eq!(tmux.await_text("restored").trim(), "status 0\nrestored");
}

#[test]
fn it_says_when_the_launcher_is_killed_and_when_there_is_nothing_to_watch() {
    let scene = Scene::null();
    let mut running = scene.profiled(&workload("stepper")).start();
    running.step(5);
    scene.kernelscope(&["top", TRACE]).run().expect_complaint(2, "needs a terminal");
    let tmux = Tmux::top(&scene);
    tmux.await_text("tick");
    unix::signal(-running.id(), libc::SIGKILL);
    assert!(tmux.await_text("restored").contains("was cut short"));

    let again = Scene::null();
    again.record("clwork storm 1");
    let screen = Tmux::top(&again).await_text("restored");
    assert!(screen.contains("not being recorded") && screen.contains("status 2"), "{screen}");
}

#[test]
fn a_device_that_is_held_up_is_not_called_idle() {
    let scene = Scene::pocl();
    let running = scene.profiled(&workload("hangs user-event")).start();
    running.await_lines(1);
    let tmux = Tmux::top(&scene);
    let screen = tmux.await_text("nothing finished in");
    assert!(!screen.contains("% busy") && row(&screen, "tick")[2] == "-", "{screen}");
    let thread = format!("Thread   {} in clFinish on queue 1, called", running.stdout().trim());
    assert!(screen.contains(&thread), "{screen}");
    assert!(screen.contains("Oldest   tock on queue 1, enqueued"), "{screen}");
}

#[test]
fn it_can_be_suspended_and_ends_with_its_terminal() {
    let scene = Scene::null();
    let mut running = scene.profiled(&workload("stepper")).start();
    running.step(5);
    let tmux = Tmux(&scene);
    tmux.ask(&["new-session", "-d", "bash --norc"]);
    let top = format!("sh -c 'trap \"\" HUP; echo $$ >pid; exec {:?} top {TRACE}'", binary());
    tmux.ask(&["send-keys", &top, "Enter"]);
    tmux.await_text("On the device");
    tmux.ask(&["send-keys", "C-z"]);
    assert!(!tmux.await_text("Stopped").contains("On the device"));
    tmux.ask(&["send-keys", "fg", "Enter"]);
    tmux.await_text("On the device");
    tmux.ask(&["send-keys", "s"]);
    tmux.await_text("sort: total");

    let pid = std::fs::read_to_string(scene.path("pid")).unwrap();
    drop(tmux);
    wait_until("it has ended", || std::fs::read_link(format!("/proc/{}/exe", pid.trim())).is_err());
}
