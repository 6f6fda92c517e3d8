//! Training steps under each contender. A shared host's speed changes by 10% within seconds, and one process's
//! memory layout by 1 or 2%. So several processes of each contender stay alive, and take turns of three steps.

use super::{BASELINE, FLOOR, Options, Started, median, python_under};
use kernelscope_testkit::script;
use serde_json::Value;
use std::io::Write;

const PROCESSES_EACH: usize = 4;
const TURNS: usize = 60;

fn take_turn(process: &mut Started) -> Value {
    writeln!(process.child.stdin.as_ref().unwrap()).unwrap();
    process.await_line(|line| serde_json::from_str(line).ok()).0
}

pub(super) fn compare(options: &Options, variant: &str) {
    let mut contenders = vec!["bare", FLOOR, "kernelscope"];
    contenders.extend(options.baseline.as_ref().map(|_| BASELINE));
    let start = |nth: usize| {
        Started::new(|folder| {
            let mut command = python_under(contenders[nth % contenders.len()], options, folder);
            command.arg(script("torch_training")).arg(variant);
            command
        })
    };
    let mut processes = Vec::from_iter((0..PROCESSES_EACH * contenders.len()).map(start));
    processes.iter().for_each(Started::await_ready);

    // For each contender, its turns. Those at one position were taken one after another.
    let mut turns = vec![Vec::new(); contenders.len()];
    for round in 0..TURNS {
        for group in processes.chunks_mut(contenders.len()) {
            for nth in (round..round + group.len()).map(|it| it % contenders.len()) {
                turns[nth].push(take_turn(&mut group[nth]));
            }
        }
    }
    processes.into_iter().for_each(|process| _ = process.measure(TURNS as u64));

    println!("{:18}   ns each    ratio  peak MiB  each process's ratio", "a step");
    let figure = |turn: &Value, key: &str| turn[key].as_f64().unwrap();
    for (name, own) in contenders.iter().zip(&turns) {
        let ns = |turn| figure(turn, "ns_per_step");
        let ratios = || own.iter().zip(&turns[0]).map(|(turn, bare)| ns(turn) / ns(bare));
        let each =
            (0..PROCESSES_EACH).map(|nth| median(ratios().skip(nth).step_by(PROCESSES_EACH)));
        println!(
            "{name:18} {:9.0} {:8.3} {:9.0}  {:.3?}",
            median(own.iter().map(ns)),
            median(ratios()),
            median(own.iter().rev().take(PROCESSES_EACH).map(|turn| figure(turn, "peak_mib"))),
            Vec::from_iter(each),
        );
    }
}
