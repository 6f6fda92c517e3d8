//! `--prometheus` as an HTTP server, with clients that behave and clients that do not.

use std::io::Write;
use std::net::{TcpListener, TcpStream};

use super::Served;
use super::samples::exchange;
use crate::support::{Scene, argv, workload};

#[test]
fn a_bare_port_is_on_the_loopback_interface_and_not_the_programs() {
    let program = argv(&["sh", "-c", "ls -l /proc/$$/fd; echo listed; cat"]);
    let scene = Scene::null();
    let served = Served::start(&scene, &["--no-trace"], &program);
    assert!(served.address.starts_with("127.0.0.1:"), "{}", served.address);
    crate::support::wait_until("it has listed", || served.running.stdout().contains("listed"));
    assert!(!served.running.stdout().contains("socket"), "{}", served.running.stdout());
}

#[test]
fn each_request_gets_its_status() {
    let scene = Scene::null();
    let served = Served::start(&scene, &["--no-trace"], &argv(&["cat"]));
    for (request, status, has_metrics) in [
        ("GET /metrics?x=1 HTTP/1.1\r\nHost: a\r\n\r\n", "200", true),
        ("HEAD /metrics HTTP/1.1\r\n\r\n", "200", false),
        ("GET / HTTP/1.1\r\n\r\n", "404", false),
        ("DELETE /metrics HTTP/1.1\r\n\r\n", "405", false),
        ("\u{16}\u{3}\u{1}hello", "400", false),
    ] {
        let answer = exchange(&served.address, request).unwrap();
        assert!(answer.starts_with(&format!("HTTP/1.1 {status} ")), "{answer}");
        assert_eq!(answer.contains("kernelscope_dropped_events_total 0"), has_metrics, "{answer}");
    }
}

#[test]
fn silent_and_slow_clients_hold_nothing_up() {
    let script = argv(&["sh", "-c", r#""$0" 250 1; echo ended; exec "$1""#]);
    let program = [script, workload("catalogue"), workload("stepper")].concat();
    let scene = Scene::null();
    let mut served = Served::start(&scene, &["--no-trace"], &program);
    served.scrape_when(|it| it.kernels() == 250);
    served.running.await_lines(2);
    // Some say nothing, some say half, and some never read their answer.
    let sayings = ["", "GET /metr", "GET /metrics HTTP/1.1\r\n\r\n"].into_iter().cycle().take(100);
    let connect = |saying: &str| {
        let mut stream = TcpStream::connect(&served.address).unwrap();
        stream.write_all(saying.as_bytes()).map(|()| stream).unwrap()
    };
    let _clients: Vec<_> = sayings.map(connect).collect();
    served.running.step(1000);
    served.scrape_when(|it| it.kernels() == 1250);
    let threads = std::fs::read_dir(format!("/proc/{}/task", served.running.id())).unwrap();
    assert!(threads.count() <= 67);
    served.running.finish().expect_status(0);
}

#[test]
fn an_address_that_is_wrong_or_taken_is_refused_before_anything_runs() {
    let (scene, taken) = (Scene::null(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = taken.local_addr().unwrap().port().to_string();
    for (address, hint) in
        [(&*port, "another port"), ("70000", "such as"), (":9464", "such as"), ("host", "such as")]
    {
        let job = scene.profiled_with(&["--prometheus", address], &argv(&["touch", "ran"]));
        job.run().expect_complaint(125, hint);
    }
    assert_eq!(scene.files(), [""; 0]);
}
