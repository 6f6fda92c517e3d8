//! Training steps under each contender. A shared host's speed changes by 10% within seconds, and one process's
//! memory layout by 2 or 3%. So several processes of each contender stay alive, and take turns of three steps.

use super::{BASELINE, FLOOR, NO_STACKS, Options, Started, median, python_under};
use kernelscope_testkit::script;
use serde_json::Value;
use std::io::Write;

const PROCESSES_EACH: usize = 4;
const TURNS: usize = 40;
/// The other profilers, with the script's names for them. They take `--peer-rounds` turns.
const PEERS: [(&str, &str); 2] = [("Proton, Python", "proton"), ("with_stack", "stacks")];

fn take_turn(process: &mut Started) -> Value {
    writeln!(process.child.stdin.as_ref().unwrap()).unwrap();
    process.await_line(|line| serde_json::from_str(line).ok()).0
}

pub(super) fn compare(options: &Options, variant: &str) {
    let mut contenders = vec!["bare", FLOOR, NO_STACKS, "kernelscope"];
    contenders.extend(options.baseline.as_ref().map(|_| BASELINE));
    contenders.extend(PEERS.map(|it| it.0).into_iter().filter(|_| options.peer_rounds > 0));
    let peer = |nth: usize| PEERS.iter().find(|it| it.0 == contenders[nth]).map(|it| it.1);
    let start = |nth: usize| {
        Started::new(|folder| {
            let mut command = python_under(contenders[nth % contenders.len()], options, folder);
            command.arg(script("torch_training")).arg(variant).args(peer(nth % contenders.len()));
            command
        })
    };
    let mut processes = Vec::from_iter((0..PROCESSES_EACH * contenders.len()).map(start));
    processes.iter().for_each(Started::await_ready);

    // For each contender, its turns. Those at one position were taken one after another.
    let mut turns = vec![Vec::new(); contenders.len()];
    for round in 0..TURNS {
        for group in processes.chunks_mut(contenders.len()) {
            let order = (round..round + group.len()).map(|it| it % contenders.len());
            for nth in order.filter(|&nth| peer(nth).is_none() || round < options.peer_rounds) {
                turns[nth].push(take_turn(&mut group[nth]));
            }
        }
    }
    let bytes = Vec::from_iter(processes.into_iter().map(|it| it.measure(TURNS as u64).bytes));

    println!("{:18}   ns each    ratio  peak MiB  trace MB  each process's ratio", "a step");
    let figure = |turn: &Value, key: &str| turn[key].as_f64().unwrap();
    for ((name, own), bytes) in contenders.iter().zip(&turns).zip(bytes) {
        let ns = |turn| figure(turn, "ns_per_step");
        let ratios = || own.iter().zip(&turns[0]).map(|(turn, bare)| ns(turn) / ns(bare));
        let each =
            (0..PROCESSES_EACH).map(|nth| median(ratios().skip(nth).step_by(PROCESSES_EACH)));
        println!(
            "{name:18} {:9.0} {:8.3} {:9.0} {:>9}  {:.3?}",
            median(own.iter().map(ns)),
            median(ratios()),
            median(own.iter().rev().take(PROCESSES_EACH).map(|turn| figure(turn, "peak_mib"))),
            if bytes > 0.0 { format!("{:.2}", bytes / 1e6) } else { String::new() },
            Vec::from_iter(each),
        );
    }
}
