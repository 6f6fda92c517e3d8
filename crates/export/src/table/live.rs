//! Running totals as lines of text, for a screen that is redrawn and for a run that kept no trace.

use super::diagnosis::on_queue;
use super::grid::{Grid, widest};
use super::{ABSENT, BOLD, COLUMNS, Terminal, YELLOW, labelled, tilde, write_warnings};
use crate::text::{fitted_apart, listed, padded, shortened, wrapped};
use kernelscope_analysis::gb_per_s;
use kernelscope_analysis::live::{
    Backlog, Bucket, DeviceTotals, OTHER, Series, Snapshot, Unfinished,
};
use kernelscope_analysis::units::{bytes, count, counted, duration, percent, significant};
use kernelscope_trace::Kind;
use std::cmp::Reverse;
use std::io::{self, Write};
use unicode_width::UnicodeWidthStr;

const NARROWEST_NAME: usize = 16;
const BAR: usize = 20;
/// A device that has had a command for this long, and has finished none, may or may not be busy.
const LONG_NS: u64 = 1_000_000_000;
/// The rows of commands and of calls in a summary.
const MOST_ROWS: [usize; 2] = [15, 5];

/// What puts the rows in order.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[allow(missing_docs, reason = "each is the column or the figure of that name")]
pub enum Order {
    RecentTime,
    TotalTime,
    Count,
    Name,
}

/// Totals, and what they are compared with for the recent figures.
#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
    /// The totals.
    pub now: &'a Snapshot,
    /// The totals of `span_ns` earlier, or none to cover the whole run.
    pub earlier: Option<&'a Snapshot>,
    /// The time that the recent figures cover.
    pub span_ns: u64,
}

/// A series, with what it has gained recently.
struct Row<'a> {
    series: &'a Series,
    count: u64,
    bytes: u64,
    durations: Bucket,
}

impl<'a> View<'a> {
    fn rows(&self, on_device: bool, order: Order) -> Vec<Row<'a>> {
        let nothing = Series::default();
        let row = |(at, series): (usize, &'a Series)| {
            let before = self.earlier.and_then(|it| it.series.get(at)).unwrap_or(&nothing);
            Row {
                series,
                count: series.count().saturating_sub(before.count()),
                bytes: series.bytes.unwrap_or(0).saturating_sub(before.bytes.unwrap_or(0)),
                durations: series.durations().since(before.durations()),
            }
        };
        let all =
            self.now.series.iter().enumerate().filter(|it| it.1.is_device_command() == on_device);
        let mut rows: Vec<_> = all.map(row).collect();
        rows.sort_by_cached_key(|Row { series, durations, .. }| {
            let weight = match order {
                Order::RecentTime => (durations.total_ns, series.durations().total_ns),
                Order::TotalTime => (series.durations().total_ns, 0),
                Order::Count => (series.count().into(), 0),
                Order::Name => (0, 0),
            };
            (Reverse(weight), &series.name)
        });
        rows
    }

    /// The busy time that a device has gained recently, unless it has none at all.
    fn busy_ns(&self, device: usize) -> Option<u64> {
        let before = self.earlier.and_then(|it| it.devices.get(device)?.busy_ns).unwrap_or(0);
        Some(self.now.devices.get(device)?.busy_ns?.saturating_sub(before))
    }

    /// What a device is held up by. A command counts only when it ends, so its use is then not known.
    fn hold_up(&self, device: usize) -> Option<&'a Backlog> {
        let backlog = self.now.devices.get(device)?.backlog.as_ref();
        backlog.filter(|it| it.oldest_ns >= LONG_NS && self.busy_ns(device).unwrap_or(0) == 0)
    }

    /// The cells of a row under their headings, the ones that a narrow screen can spare last.
    fn cells(&self, row: &Row<'_>) -> [(&'static str, String); 8] {
        let (Row { series, durations, .. }, span_ns) = (row, self.span_ns.max(1) as f64);
        let about = tilde(series.on_device && self.now.estimated);
        let time =
            |ns: Option<f64>| ns.map_or(ABSENT.into(), |it| about.to_owned() + &duration(it));
        let busy = format!("{about}{}", percent(durations.total_ns as f64 / span_ns));
        let is_held_up =
            series.on_device && series.device.is_some_and(|it| self.hold_up(it).is_some());
        let knows_busy = series.timed != 0 && !is_held_up && durations.mean_ns() <= Some(span_ns);
        let per_s = match row.count as f64 * 1e9 / span_ns {
            rate if rate >= 99.5 || row.count == 0 => count(rate.round() as u64),
            rate => significant(rate),
        };
        // The bytes are of all its commands, and so need the time of all.
        let kind = Kind::ALL.iter().find(|it| it.name() == series.kind);
        let kind = kind.filter(|_| series.timed == series.count() && series.bytes.is_some());
        let speed = kind.and_then(|&it| gb_per_s(it, row.bytes, durations.total_ns as u64));
        let total = (series.timed != 0).then(|| series.durations().total_ns as f64);
        let errors = series.failed + series.refused;
        [
            ("per s", per_s),
            ("busy", if knows_busy { busy } else { ABSENT.into() }),
            ("mean", time(durations.mean_ns())),
            ("count", count(series.count())),
            ("total", time(total)),
            ("errors", if errors == 0 { String::new() } else { count(errors) }),
            ("max", time(series.max_ns.map(|ns| ns as f64))),
            ("GB/s", speed.map(significant).unwrap_or_default()),
        ]
    }

    fn name(&self, series: &Series) -> String {
        let device = series.device.filter(|_| self.now.devices.len() > 1);
        let kind = (series.name == OTHER).then(|| format!("({})", series.kind));
        let parts = [device.map(|it| format!("#{it}")), Some(series.name.clone()), kind];
        Vec::from_iter(parts.into_iter().flatten()).join(" ")
    }

    /// A heading and a line for each of at most `most` operations, on the device or on the host.
    pub fn table(&self, on_device: bool, order: Order, most: usize, columns: usize) -> Vec<String> {
        let mut rows = self.rows(on_device, order);
        let hidden = rows.split_off(most.min(rows.len())).len() as u64;
        let cells: Vec<_> = rows.iter().map(|row| self.cells(row)).collect();
        let Some(headings) = cells.first().map(|it| it.each_ref().map(|cell| cell.0)) else {
            return Vec::new();
        };
        let mut left = columns.saturating_sub(NARROWEST_NAME);
        let widths: [usize; 8] = std::array::from_fn(|at| {
            let widest = widest(0, cells.iter().map(|row| &row[at].1));
            // A least width keeps the columns from jumping as the figures change.
            let width = if widest == 0 { 0 } else { widest.max(7) + 2 };
            left.checked_sub(width).map_or(0, |rest| std::mem::replace(&mut left, rest) - rest)
        });
        let grid = Grid { name: columns.saturating_sub(widths.iter().sum()), cells: widths };
        let title = shortened(if on_device { "On the device" } else { "On the host" }, grid.name);
        let mut lines = vec![String::new(), grid.heading(&title, &headings)];
        let names = Vec::from_iter(rows.iter().map(|row| self.name(row.series)));
        let names = fitted_apart(&Vec::from_iter(names.iter().map(String::as_str)), grid.name);
        lines.extend(
            names.iter().zip(cells).map(|(name, cells)| grid.line(name, &cells.map(|cell| cell.1))),
        );
        lines.extend((hidden != 0).then(|| format!("… {}", counted(hidden, "more operation"))));
        lines
    }

    /// How busy a device is, with a bar if there is room, and its memory in use.
    fn state(&self, at: usize, has_bar: bool) -> String {
        let busy = self.busy_ns(at).map(|ns| {
            // A command counts when it ends, so a long one can be more than the span.
            let share = (ns as f64 / self.span_ns.max(1) as f64).min(1.0);
            let filled = (share * BAR as f64).round() as usize;
            let bar = format!("{}{} ", "█".repeat(filled), "░".repeat(BAR - filled));
            let bar = if has_bar { &bar } else { "" };
            format!("{bar}{}{} busy", tilde(self.now.estimated), percent(share))
        });
        let held_up = self.hold_up(at).map(|Backlog { commands, oldest, oldest_ns }| {
            let more = (*commands > 1).then(|| format!(" and {} more", count(commands - 1)));
            let (age, name) = (duration(*oldest_ns as f64), shortened(oldest, 24));
            format!("nothing finished in {age}: {name}{}", more.unwrap_or_default())
        });
        let memory =
            self.now.devices[at].memory_bytes.filter(|&it| it != 0 || self.earlier.is_some());
        let memory = memory.map(|it| format!("{} in use", bytes(it)));
        listed([held_up.or(busy), memory])
    }

    /// Two lines for a device, or one for each of several.
    pub fn devices(&self, columns: usize) -> Vec<String> {
        let room = columns.saturating_sub(9);
        // Cut short, a figure could read as another. So the parts that do not fit go whole.
        let state = |at: usize, room: usize| {
            let mut state = self.state(at, room >= 2 * BAR + 8);
            while state.width() > room {
                state.truncate(state.rfind([',', ':']).unwrap_or(0));
            }
            state
        };
        let heading = |text: String| format!("{BOLD}Device{BOLD:#}   {text}");
        if let [only] = &self.now.devices[..] {
            let state = Some(state(0, room)).filter(|it| !it.is_empty());
            let name = heading(shortened(&only.label.name, room));
            return [name].into_iter().chain(state.map(|it| format!("{:9}{it}", ""))).collect();
        }
        let line = |(at, device): (usize, &DeviceTotals)| {
            let name = shortened(&format!("#{at} {}", device.label.name), room / 3);
            let state = state(at, (room - room / 3).saturating_sub(1));
            heading(format!("{} {state}", padded(&name, room / 3)))
        };
        self.now.devices.iter().enumerate().map(line).collect()
    }

    /// For a program that is held up, each thread's open call and each queue's oldest unfinished
    /// command, in at most `most` lines of each sort.
    pub fn outstanding(&self, most: usize, columns: usize) -> Vec<String> {
        let Snapshot { open_calls, oldest_commands, devices, .. } = self.now;
        let is_held_up = open_calls.iter().any(|it| it.age_ns >= LONG_NS)
            || (0..devices.len()).any(|at| self.hold_up(at).is_some());
        if !is_held_up {
            return Vec::new();
        }
        let mut pids = open_calls.iter().chain(oldest_commands).map(|it| it.pid);
        let has_several = pids.next().is_some_and(|first| pids.any(|pid| pid != first));
        let section = |label: &str, list: &[Unfinished], noun, words: fn(&Unfinished) -> String| {
            let shown = if list.len() > most { most.saturating_sub(1) } else { most };
            let texts = list.iter().take(shown).map(|it| match it.pid.filter(|_| has_several) {
                Some(pid) => format!("{}, in process {pid}", words(it)),
                None => words(it),
            });
            let more = (list.len() > most)
                .then(|| format!("… {}", counted((list.len() - shown) as u64, noun)));
            let line = |text: String| {
                format!("{BOLD}{label}{BOLD:#}   {}", shortened(&text, columns.saturating_sub(9)))
            };
            texts.chain(more).take(most).map(line).collect::<Vec<_>>()
        };
        let mut lines = section("Thread", open_calls, "more open call", |it| {
            let (queue, age) = (on_queue(it.queue, it.stream), duration(it.age_ns as f64));
            format!("{} in {}{queue}, called {age} ago", it.thread, it.name)
        });
        lines.extend(section("Oldest", oldest_commands, "more command", |it| {
            let (queue, age) = (on_queue(it.queue, it.stream), duration(it.age_ns as f64));
            format!("{}{queue}, enqueued {age} ago", shortened(&it.name, 40))
        }));
        lines
    }

    /// What went wrong, and what the figures leave out.
    pub fn warnings(&self) -> Vec<String> {
        let Snapshot { series, dropped, failure, .. } = self.now;
        let sum = |of: fn(&Series) -> u64| series.iter().map(of).fold(0, u64::saturating_add);
        let unfinished = series.iter().filter(|it| it.unfinished != 0).take(5);
        let unfinished = Vec::from_iter(unfinished.map(|it| shortened(&it.name, 40))).join(", ");
        let unfinished = format!("unfinished when the process ended, among them {unfinished}");
        let losses = [
            (*dropped, "event", "dropped, so counts and totals are too low"),
            (
                sum(|it| it.refused),
                "call",
                "refused by the driver; a trace has the codes and arguments",
            ),
            (sum(|it| it.failed), "operation", "ended in an error"),
            (sum(|it| it.invalid), "command", "had impossible timestamps, so no time is shown"),
            (sum(|it| it.unfinished), "operation", &unfinished),
        ];
        let losses = losses.into_iter().filter(|it| it.0 != 0);
        let losses = losses.map(|(number, noun, how)| format!("{} {how}.", counted(number, noun)));
        let failure = failure.iter().map(|why| {
            format!("Part of the program was not recorded: {}.", why.trim_end_matches('.'))
        });
        failure.chain(losses).collect()
    }
}

/// A warning as lines of at most `columns`.
pub fn warning(text: &str, columns: usize) -> Vec<String> {
    wrapped(text, columns).iter().map(|line| format!("{YELLOW}{line}{YELLOW:#}")).collect()
}

/// Writes the summary of a run that has ended, after a line that says `program`.
pub fn write(out: &mut dyn Write, program: &str, view: View<'_>) -> io::Result<()> {
    labelled(out, BOLD, "Program", program)?;
    let tables = [true, false].into_iter().zip(MOST_ROWS);
    let tables = tables.flat_map(|(on, most)| view.table(on, Order::TotalTime, most, COLUMNS));
    view.devices(COLUMNS).into_iter().chain(tables).try_for_each(|it| writeln!(out, "{it}"))?;
    let mut warnings = view.warnings();
    if view.now.series.is_empty() && view.now.failure.is_none() && view.now.dropped == 0 {
        warnings
            .push("No GPU work was seen; `kernelscope devices` shows what can be recorded.".into());
    }
    write_warnings(&mut Terminal(out), &warnings)
}
