//! Samples one GPU for any length of time: decodes as it goes, rotates passes, and recovers from an
//! overflow.

use super::find;
use super::hardware::Hardware;
use super::host::Chip;
use super::image::ROOM;
use super::plan::{Pass, WANTED, WantedCounter, plan};
use super::shift::Shift;
use super::table::Table;
use crate::{Clock, Gpu, INTERVALS, Unavailable};
use kernelscope_trace::Measurement;
use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// How long a pass lasts, where there are several. Switching passes leaves about 0.3 s unsampled.
const TURN: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// Falling behind again this soon shows that the interval is too short, and that the cause was not
/// a brief stall.
const SOON: Duration = Duration::from_secs(10);
/// Beyond this interval, the total cost of decoding a busy GPU's samples hardly falls any further.
const LONG_ENOUGH: Duration = Duration::from_millis(2);

const BEHIND: &str = "Some hardware counters were lost, because samples came faster than they could be \
    decoded; the interval was lengthened if that went on. Use a longer one, or leave a processor free.";
const UNSOUND: &str = "Some hardware counters were left out, because most of CUPTI's samples had impossible \
    times or values. Use a CUPTI that matches the driver's CUDA version.";

/// Marks a GPU as being sampled by this process. CUPTI would give a second sampler in the same
/// process an uninformative error.
#[derive(Debug)]
struct Claim(u128);

static CLAIMED: Mutex<BTreeSet<u128>> = Mutex::new(BTreeSet::new());

impl Claim {
    fn of(gpu: &Gpu) -> Result<Self, Unavailable> {
        let is_free = CLAIMED.lock().unwrap_or_else(PoisonError::into_inner).insert(gpu.uuid);
        is_free.then(|| Self(gpu.uuid)).ok_or(Unavailable::InUse)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        CLAIMED.lock().unwrap_or_else(PoisonError::into_inner).remove(&self.0);
    }
}

#[derive(Debug)]
pub(crate) struct Stream {
    gpu: Gpu,
    chip: Chip,
    passes: Vec<Pass>,
    interval: Duration,
    /// The limit to which the interval is lengthened when decoding falls behind.
    longest_interval: Duration,
    shift: Shift,
    turns: usize,
    /// When decoding last fell behind.
    behind_at: Option<Instant>,
    was_unsound: bool,
    current: Option<(Hardware, Table, Instant)>,
    /// Declared last, so that it is dropped after the hardware sampler.
    _claim: Claim,
}

impl Stream {
    pub(crate) fn start(gpu: &Gpu, interval: Duration, clock: &Clock) -> Result<Self, Unavailable> {
        Self::of(WANTED, gpu, interval, clock)
    }

    fn of(
        wanted_counters: &[WantedCounter],
        gpu: &Gpu,
        interval: Duration,
        clock: &Clock,
    ) -> Result<Self, Unavailable> {
        let _claim = Claim::of(gpu)?;
        let chip = Chip::of(find::cupti(gpu.cuda_major)?, gpu.index)?;
        let passes = plan(&chip, wanted_counters)?;
        let (turns, behind_at, was_unsound, current) = Default::default();
        let mut this = Self {
            gpu: gpu.clone(),
            chip,
            passes,
            interval,
            longest_interval: (2 * interval).clamp(LONG_ENOUGH, *INTERVALS.end()),
            shift: Shift::to(clock),
            turns,
            behind_at,
            was_unsound,
            current,
            _claim,
        };
        this.next_turn().map(|()| this)
    }

    /// Sets up a new hardware sampler. A sampler that has run cannot switch to another pass, or
    /// continue after an overflow.
    fn next_turn(&mut self) -> Result<(), Unavailable> {
        self.current = None;
        let pass = &self.passes[self.turns % self.passes.len()];
        self.turns += 1;
        let hardware =
            Hardware::start((&self.chip, self.gpu.index), &pass.metrics(), self.interval)?;
        let (device, interval_ns) = (self.gpu.identity(), self.interval.as_nanos() as u64);
        let table = Table::new(&device, interval_ns, pass, &self.passes, self.shift.ns);
        self.current = Some((hardware, table, Instant::now()));
        Ok(())
    }

    /// How often to call [`advance`](Self::advance).
    pub(crate) fn period(&self) -> Duration {
        (self.interval * ROOM / 4).min(LONGEST_PAUSE)
    }

    /// Sends the new samples to `sink`. With `is_last`, also stops sampling.
    pub(crate) fn advance(
        &mut self,
        is_last: bool,
        clock: &Clock,
        sink: &dyn Fn(Measurement),
    ) -> Result<(), Unavailable> {
        let Some((hardware, table, began)) = &mut self.current else { return Ok(()) };
        let ends = is_last || self.passes.len() > 1 && began.elapsed() >= TURN;
        if ends {
            // The sample that is under way is lost unless it ends by itself.
            std::thread::sleep(2 * self.interval);
            hardware.stop();
        }
        let (mut samples, is_whole) = hardware.read()?;
        let is_behind = !is_whole;
        if ends || is_behind {
            samples.extend(hardware.rest()?);
        }
        if !self.shift.holds(clock) {
            return Err(Unavailable::ClockSet);
        }
        samples.iter().for_each(|sample| table.add(sample));
        table.take().map(Measurement::Counters).into_iter().for_each(sink);
        if table.is_unsound() && !std::mem::replace(&mut self.was_unsound, true) {
            sink(Measurement::Missing(UNSOUND.into()));
        }
        match is_behind.then(|| self.behind_at.replace(Instant::now())) {
            Some(None) => sink(Measurement::Missing(BEHIND.into())),
            Some(Some(last)) if last.elapsed() < SOON => {
                self.interval = (2 * self.interval).min(self.longest_interval);
            }
            _ => {}
        }
        if !is_last && (ends || is_behind) { self.next_turn() } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::super::plan::Unit;
    use super::*;
    use kernelscope_trace::Counter;
    use std::sync::Arc;

    #[test]
    fn a_gpu_has_one_sampler_in_a_process() {
        let [first, second] = [1, 2].map(|uuid| Gpu { index: 0, uuid, cuda_major: 13 });
        let claim = Claim::of(&first).unwrap();
        for _ in 0..2 {
            assert_eq!(Claim::of(&first).unwrap_err(), Unavailable::InUse);
        }
        Claim::of(&second).unwrap();
        drop(claim);
        Claim::of(&first).unwrap();
    }

    #[test]
    #[ignore = "needs an NVIDIA GPU"]
    fn gpu_passes_take_turns() {
        // No chip counts L1's lookups together with its banks.
        let lookups: WantedCounter =
            (Counter::L1ToL2Sectors, Unit::Count, &["l1tex__t_sectors_lookup_hit"]);
        let banks = *WANTED.iter().find(|wish| wish.0 == Counter::L1Words).unwrap();
        let (began, tables) = (Instant::now(), Mutex::new(Vec::new()));
        let clock: Clock = Arc::new(move || began.elapsed().as_nanos() as u64);
        let (wanted_counters, gpu) =
            ([WANTED[0], WANTED[1], banks, lookups], &Gpu::all().unwrap()[0]);
        let mut stream =
            Stream::of(&wanted_counters, gpu, crate::DEFAULT_INTERVAL, &clock).unwrap();
        while stream.turns < 4 {
            std::thread::sleep(stream.period());
            stream.advance(false, &clock, &|it| tables.lock().unwrap().push(it)).unwrap();
        }
        let mut turns = Vec::<(String, u64)>::new();
        for table in tables.into_inner().unwrap() {
            let Measurement::Counters(table) = table else { panic!("{table:?}") };
            let name = &table.other_columns[0];
            turns.extend(turns.last().is_none_or(|it| it.0 != *name).then(|| (name.clone(), 0)));
            turns.last_mut().unwrap().1 +=
                table.rows().map(|it| it.to_ns - it.from_ns).sum::<u64>();
        }
        println!("{turns:?} in {:?}", began.elapsed());
        assert!(turns.iter().map(|it| &it.0).eq([
            "l1_to_l2_sectors",
            "l1_words",
            "l1_to_l2_sectors"
        ]));
        assert!(turns.iter().all(|it| it.1 > 950_000_000));
    }
}
