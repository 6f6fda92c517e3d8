//! The live metrics of sessions.

use crate::gpu::on_pocl;
use crate::leaks::resident_kb;
use kernelscope::{Error, Kind, Operation, Session, Telemetry};
use kernelscope_testkit::{Driver, isolated, metric};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

fn decode(session: &Session, times: u64) {
    let record =
        |_| session.record(Operation::new(Kind::Other, "decode"), Duration::from_micros(3));
    (0..times).try_for_each(record).unwrap();
}

fn count(telemetry: &Telemetry, outcome: &str) -> Option<f64> {
    metric(&telemetry.prometheus_text(), "operations_total", &[&format!("outcome={outcome:?}")])
}

#[test]
fn tracked_commands_show_without_another_call_and_equal_the_profile() {
    on_pocl(|gpu| {
        let (telemetry, session) = (Telemetry::new().unwrap(), Session::begin("watched").unwrap());
        let track = |_| session.track(gpu.command(&gpu.launch(None))).unwrap();
        (0..3).for_each(track);
        telemetry.watch(&session).unwrap();
        (0..200).for_each(track);
        gpu.queue.finish().unwrap();
        assert_eq!(count(&telemetry, "timed"), Some(203.0));
        let gate = gpu.gate();
        session.track(gpu.command(&gpu.launch(Some(&gate)))).unwrap();
        assert_eq!(count(&telemetry, "unfinished"), Some(0.0));

        let profile = session.end_within(Duration::ZERO).unwrap();
        crate::gpu::open(&gate);
        let (page, row) = (telemetry.prometheus_text(), &profile.statistics().by_name[0]);
        assert_eq!(["timed", "unfinished"].map(|it| count(&telemetry, it)), [203.0, 1.0].map(Some));
        for name in ["operation_duration_seconds_sum", "device_busy_seconds_total"] {
            let ratio =
                1e9 * metric(&page, name, &[]).unwrap() / row.durations.unwrap().total_ns as f64;
            assert!((0.9..1.000_001).contains(&ratio), "{name}: {ratio}");
        }
        assert!(matches!(telemetry.watch(&session), Err(Error::Ended)));
    });
}

#[test]
fn every_event_of_many_threads_counts_once_however_its_session_ends() {
    let telemetry = Telemetry::new().unwrap();
    let work = |number: u64| {
        for _ in 0..20 {
            let session = match number % 2 {
                0 => telemetry.session("light").unwrap(),
                _ => Session::begin("kept").inspect(|it| telemetry.watch(it).unwrap()).unwrap(),
            };
            assert!(matches!(telemetry.watch(&session), Err(Error::InvalidArgument(_))));
            decode(&session, 500);
            telemetry.prometheus_text();
            decode(&session, 500);
            if number < 2 {
                assert_eq!(session.end().unwrap().statistics().event_count, 1000 * number);
            }
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|it| _ = scope.spawn(move || work(it))));
    assert_eq!(count(&telemetry, "timed"), Some(80_000.0));
}

#[test]
fn a_session_that_keeps_nothing_takes_flat_memory() {
    isolated(Driver::Absent, &[], || {
        let telemetry = Telemetry::new().unwrap();
        let session = telemetry.session("service").unwrap();
        let run = |rounds| {
            for _ in 0..rounds {
                decode(&session, 50_000);
                telemetry.prometheus_text();
            }
            resident_kb()
        };
        let (warm_kb, later_kb) = (run(10), run(70));
        assert!(later_kb < warm_kb + 8_000, "{warm_kb} kB grew to {later_kb} kB");
        assert_eq!(count(&telemetry, "timed"), Some(4e6));
    });
}

#[test]
fn the_server_lasts_as_long_as_any_clone() {
    let telemetry = Telemetry::new().unwrap();
    let (address, clone) = (telemetry.serve_prometheus("0").unwrap(), telemetry.clone());
    let session = telemetry.session("service").unwrap();
    drop(telemetry);
    decode(&session, 2);
    let (mut client, mut page) = (TcpStream::connect(address).unwrap(), String::new());
    client.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    client.read_to_string(&mut page).unwrap();
    assert_eq!(metric(&page, "operation_duration_seconds_sum", &[]), Some(6e-6));
    let taken = clone.serve_prometheus(&address.to_string());
    assert!(
        matches!(taken, Err(Error::Telemetry(why)) if why.to_string().contains("another port"))
    );
    drop(clone);
    decode(&session, 1);
    assert!(TcpStream::connect(address).is_err());
}

#[test]
fn closing_sends_the_last_figures_or_says_why_not() {
    isolated(Driver::Absent, &[("NO_PROXY", "*"), ("no_proxy", "*")], || {
        for (status, is_taken) in [("200 OK", true), ("403 Forbidden", false)] {
            let collector = TcpListener::bind("127.0.0.1:0").unwrap();
            let telemetry = Telemetry::new().unwrap();
            telemetry
                .send_otlp(Some(&format!("http://{}", collector.local_addr().unwrap())))
                .unwrap();
            decode(&telemetry.session("job").unwrap(), 1);
            let closing = std::thread::spawn(|| telemetry.close());
            let (mut client, mut request) = (collector.accept().unwrap().0, Vec::<u8>::new());
            while !request.windows(6).any(|it| it == b"decode") {
                let mut bytes = [0; 1 << 16];
                let length = client.read(&mut bytes).ok().filter(|&it| it != 0).unwrap();
                request.extend(&bytes[..length]);
            }
            write!(client, "HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n").unwrap();
            let why = closing.join().unwrap().err().map(|it| it.to_string());
            assert!(why.as_ref().map_or(is_taken, |it| it.contains(status)), "{why:?}");
        }
    });
}

#[test]
fn ranges_and_calls_leave_the_kernels_their_names() {
    let telemetry = Telemetry::new().unwrap();
    let session = telemetry.session("service").unwrap();
    for name in (0..300).map(|number| format!("request {number}")) {
        drop(session.range(&name).unwrap());
        session.record(Operation::new(Kind::Other, &name), Duration::ZERO).unwrap();
    }
    telemetry.prometheus_text();
    let mut launch = kernelscope::ProfiledEvent::new(Kind::Kernel, "tick", 0, 1000);
    launch.device = Some("GPU".into());
    session.record_event(&launch).unwrap();
    let page = telemetry.prometheus_text();
    let count = |part| metric(&page, "operations_total", &[part]);
    assert_eq!([r#"name="tick""#, r#"name="other""#].map(count), [1.0, 236.0 + 268.0].map(Some));
}
