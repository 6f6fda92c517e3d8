//! Which of NVIDIA's metrics give each counter, and how they are shared among passes.

use super::host::{Chip, Host};
use crate::Unavailable;
use kernelscope_trace::Counter::{self, *};

/// What a metric's value is.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Unit {
    Count,
    /// A percentage of peak throughput over the sample's length.
    PercentOfPeak,
}

/// A counter, its unit, and the names that its metric has on different chips.
pub(super) type WantedCounter = (Counter, Unit, &'static [&'static str]);

/// Every pass includes the first two counters, which show whether a sample belongs to a single
/// kernel.
const IN_EVERY_PASS: usize = 2;

/// All the wanted counters, the most useful first. On an H100 they fit in one pass.
///
/// L1 hits would not fit in that pass. `l1tex__data_pipe_lsu_wavefronts`, which includes bank conflicts, fits only in place
/// of the bank reads that coalescing needs. Nor would L2 hits fit, except through a
/// metric that reads from -39% to 50% on that GPU.
pub(super) const WANTED: &[WantedCounter] = &[
    (ActiveNs, Unit::PercentOfPeak, &["sm__cycles_active"]),
    (SwitchCycles, Unit::Count, &["gpu__gr_cycles_active_cmd_ctxsw"]),
    (DramReadBytes, Unit::Count, &["dram__bytes_read", "dram__bytes_op_read"]),
    (DramWriteBytes, Unit::Count, &["dram__bytes_write", "dram__bytes_op_write"]),
    (DramBusyNs, Unit::PercentOfPeak, &["dram__bytes"]),
    (Instructions, Unit::Count, &["sm__inst_executed_realtime"]),
    (IssueBusyNs, Unit::PercentOfPeak, &["sm__inst_executed_realtime"]),
    (OccupiedNs, Unit::PercentOfPeak, &["tpc__warps_active_shader_cs_realtime"]),
    (L1Words, Unit::Count, &["l1tex__data_bank_reads"]),
    (L1BusyNs, Unit::PercentOfPeak, &["l1tex__data_bank_reads"]),
    (LocalReads, Unit::Count, &["sm__inst_executed_pipe_lsu_mem_shared_cmd_read"]),
    (L1ToL2Sectors, Unit::Count, &["lts__t_sectors_srcunit_tex"]),
    (L2BusyNs, Unit::PercentOfPeak, &["lts__t_sectors"]),
    (
        Fp64BusyNs,
        Unit::PercentOfPeak,
        &["sm__pipe_fp64_cycles_active_realtime", "sm__pipe_fp64_cycles_active"],
    ),
    (
        TensorBusyNs,
        Unit::PercentOfPeak,
        &["sm__pipe_tensor_cycles_active_realtime", "sm__pipe_tensor_cycles_active"],
    ),
    (
        LogicBusyNs,
        Unit::PercentOfPeak,
        &["sm__inst_executed_pipe_alu_realtime", "sm__inst_executed_pipe_aluheavy_realtime"],
    ),
    // On chips with heavy and light FMA pipes, only the heavy pipe multiplies integers.
    (
        MultiplyBusyNs,
        Unit::PercentOfPeak,
        &[
            "sm__inst_executed_pipe_fmaheavy_realtime",
            "sm__pipe_fmaheavy_cycles_active_realtime",
            "sm__inst_executed_pipe_fma_realtime",
        ],
    ),
    (SpecialBusyNs, Unit::PercentOfPeak, &["sm__inst_executed_pipe_xu_realtime"]),
    (L1RequestBusyNs, Unit::PercentOfPeak, &["sm__inst_executed_pipe_l1tex_realtime"]),
];

#[derive(Clone, Debug)]
pub(super) struct Column {
    pub(super) counter: Counter,
    pub(super) unit: Unit,
    metric: String,
}

/// Counters that the hardware can count at once. The first is [`ActiveNs`].
#[derive(Clone, Debug, Default)]
pub(super) struct Pass(pub(super) Vec<Column>);

impl Pass {
    pub(super) fn metrics(&self) -> Vec<&str> {
        self.0.iter().map(|column| column.metric.as_str()).collect()
    }

    pub(super) fn position(&self, counter: Counter) -> Option<usize> {
        self.0.iter().position(|column| column.counter == counter)
    }

    /// Adds the first of `choices` that fits, and returns whether one did.
    fn admit(&mut self, chip: &Chip, choices: &[Column]) -> bool {
        choices.iter().any(|column| {
            self.0.push(column.clone());
            let config = Host::new(chip, &self.metrics()).and_then(|host| host.config());
            let fits = matches!(config, Ok(Some(_)));
            self.0.truncate(self.0.len() - usize::from(!fits));
            fits
        })
    }
}

/// A chip's candidate metrics for a wanted counter. Metrics in a group, such as
/// `TPC.TriageCompute.`, pack better and come first.
fn choices(&(counter, unit, names): &WantedCounter, offered: &[String]) -> Vec<Column> {
    let suffix = match unit {
        Unit::Count => "sum",
        Unit::PercentOfPeak => "avg.pct_of_peak_sustained_elapsed",
    };
    let is_wanted = |it: &&String| names.iter().any(|&name| it.rsplit('.').next() == Some(name));
    let mut found: Vec<_> = offered.iter().filter(is_wanted).collect();
    found.sort_by_key(|name| (!name.contains('.'), names.iter().position(|it| name.ends_with(it))));
    found.iter().map(|name| Column { counter, unit, metric: format!("{name}.{suffix}") }).collect()
}

/// Distributes the wanted counters over as few passes as it can, and fills the later passes with
/// any other counters that fit. Counters that the chip lacks are left out.
pub(super) fn plan(
    chip: &Chip,
    wanted_counters: &[WantedCounter],
) -> Result<Vec<Pass>, Unavailable> {
    let (offered, mut blank) = (chip.metrics()?, Pass::default());
    let (always, rest) = wanted_counters.split_at(IN_EVERY_PASS);
    always.iter().for_each(|wish| _ = blank.admit(chip, &choices(wish, &offered)));
    if blank.position(ActiveNs).is_none() {
        return Err(Unavailable::Unsupported("this chip"));
    }
    let mut passes = vec![blank.clone()];
    let rest: Vec<_> = rest.iter().map(|wish| (wish.0, choices(wish, &offered))).collect();
    for (_, choices) in &rest {
        if !passes.iter_mut().any(|pass| pass.admit(chip, choices)) {
            let mut next = blank.clone();
            passes.extend(next.admit(chip, choices).then_some(next));
        }
    }
    for pass in &mut passes[1..] {
        for (counter, choices) in &rest {
            if pass.position(*counter).is_none() {
                pass.admit(chip, choices);
            }
        }
    }
    Ok(passes)
}

#[cfg(test)]
mod tests {
    use super::super::api::Cupti;
    use super::*;

    /// CUPTI knows every chip's metrics without a GPU.
    #[test]
    fn every_generation_gets_the_main_counters_and_an_h100_gets_all_at_once() {
        let cupti = Cupti::load(&kernelscope_testkit::nvidia("lib/libcupti.so.13")).unwrap();
        for name in [c"TU102", c"GA100", c"GA102", c"AD102", c"GH100", c"GB100", c"GB202"] {
            let passes =
                plan(&Chip { cupti, name: name.into(), availability: None }, WANTED).unwrap();
            let has = |counter| passes.iter().any(|pass| pass.position(counter).is_some());
            let lacks: Vec<_> = Counter::ALL.into_iter().filter(|&it| !has(it)).collect();
            let in_all = |it| passes.iter().all(|pass| pass.position(it).is_some());
            let in_turn: Vec<_> = Counter::ALL.into_iter().filter(|&it| !in_all(it)).collect();
            println!(
                "{name:?}: {} passes, without {lacks:?}, or at times {in_turn:?}",
                passes.len()
            );
            assert!(in_all(DramReadBytes) && in_all(DramWriteBytes));
            let may_lack = [SwitchCycles, DramBusyNs, Fp64BusyNs, TensorBusyNs, L1RequestBusyNs];
            assert!(lacks.iter().all(|it| may_lack.contains(it)));
            assert!(passes.iter().all(|pass| pass.position(ActiveNs) == Some(0)));
            assert!(![c"GH100", c"GB100"].contains(&name) || passes.len() == 1 && lacks.is_empty());
        }
    }
}
