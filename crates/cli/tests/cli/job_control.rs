//! A job stops when its program does, and goes on with it.

use std::fs;

use crate::support::unix::{self, Terminal};
use crate::support::{Running, Scene, TRACE, argv, binary, wait_until};

/// An interactive shell on a terminal.
struct Shell {
    running: Running,
    terminal: Terminal,
    scene: Scene,
}

impl Shell {
    /// Starts a job whose program is `script`, which `interpreter` runs.
    fn with_job(interpreter: &str, script: &str, suffix: &str) -> Self {
        let (scene, terminal) = (Scene::null(), Terminal::open());
        fs::write(scene.path("program"), script).unwrap();
        let bash = scene.bare(&argv(&["bash", "--norc", "--noediting", "+o", "history", "-i"]));
        let running = bash.set(|it| terminal.control(it).env("KERNELSCOPE", binary())).start();
        terminal
            .press(&format!("\"$KERNELSCOPE\" run -o {TRACE} -- {interpreter} program {suffix}\n"));
        Self { running, terminal, scene }
    }

    /// Types `keys`, and expects all the lines so far that begin with `> `.
    #[track_caller]
    fn expect(&self, keys: &str, lines: &[&str]) {
        self.terminal.press(keys);
        let printed = || {
            let all = self.running.stdout();
            all.lines().filter_map(|it| it.strip_prefix("> ")).map(String::from).collect::<Vec<_>>()
        };
        wait_until("the lines are printed", || printed().len() >= lines.len());
        assert_eq!(printed(), lines, "{}", self.running.stderr());
    }

    fn exit(mut self) {
        self.terminal.press("exit\n");
        self.running.wait();
        assert!(self.scene.report().complete());
    }
}

const STATUS: &str = "echo \"> $?\"\n";

#[test]
fn a_program_that_stops_itself_gives_the_prompt_back() {
    use libc::{SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU};
    for signal in [SIGTSTP, SIGSTOP, SIGTTIN, SIGTTOU] {
        let shell =
            Shell::with_job("sh", &format!("kill -{signal} $$; echo '> resumed'; exit 7"), "");
        let stopped = (128 + signal).to_string();
        shell.expect(STATUS, &[&stopped]);
        shell.expect(&format!("fg; {STATUS}"), &[&stopped, "resumed", "7"]);
        shell.exit();
    }
}

const READS: &str = "echo '> started'; read line; echo \"> $line\"";

#[test]
fn control_z_stops_the_job_each_time() {
    let shell = Shell::with_job("sh", &format!("{READS}; read line"), "");
    shell.expect("", &["started"]);
    shell.terminal.press("\x1a");
    wait_until("the job has stopped", || shell.running.stderr().contains("Stopped"));
    shell.expect("fg\ntyped\n", &["started", "typed"]);
    shell.terminal.press("\x1a");
    wait_until("it has stopped again", || shell.running.stderr().matches("Stopped").count() == 2);
    shell.expect(&format!("fg\n\n{STATUS}"), &["started", "typed", "0"]);
    shell.exit();
}

#[test]
fn control_z_does_not_stop_a_program_that_ignores_it() {
    let shell = Shell::with_job("sh", &format!("trap '' TSTP; {READS}"), "");
    shell.expect("", &["started"]);
    shell.expect(&format!("\x1atyped\n{STATUS}"), &["started", "typed", "0"]);
    shell.exit();
}

#[test]
fn a_background_job_stops_when_it_reads_the_terminal() {
    let shell = Shell::with_job("sh", READS, "& wait %1");
    shell.expect(STATUS, &["started", &(128 + libc::SIGTTIN).to_string()]);
    shell.expect("fg\ntyped\n", &["started", "149", "typed"]);
    shell.exit();
}

#[test]
fn a_program_that_took_the_terminal_gets_it_back() {
    let shell = Shell::with_job("bash --norc -i", &format!("set -m; suspend -f; {READS}"), "");
    wait_until("the job has stopped", || shell.running.stderr().contains("Stopped"));
    shell.expect("fg\ntyped\n", &["started", "typed"]);
    shell.exit();
}

#[test]
fn run_goes_on_when_the_program_alone_is_continued_or_killed() {
    for (signal, status) in [(libc::SIGCONT, 7), (libc::SIGKILL, 137)] {
        let scene = Scene::null();
        let mut running =
            scene.profiled(&argv(&["sh", "-c", "echo $$; kill -STOP $$; exit 7"])).start();
        await_stop(&running);
        unix::signal(running.stdout().trim().parse().unwrap(), signal);
        running.wait().expect_status(status);
    }
}

#[test]
fn continuing_kernelscope_alone_continues_the_program() {
    let scene = Scene::null();
    let mut running = scene.profiled(&argv(&["sh", "-c", "kill -STOP $$; exit 7"])).start();
    await_stop(&running);
    unix::signal(running.id(), libc::SIGCONT);
    running.wait().expect_status(7);
}

fn await_stop(launcher: &Running) {
    let status = || fs::read_to_string(format!("/proc/{}/status", launcher.id())).unwrap();
    wait_until("kernelscope has stopped", || status().contains("(stopped)"));
}
