//! The samples of whole devices that stand beside a timeline's events.

use super::Timeline;
use kernelscope_trace::{Error, SampleReader, Trace};

/// One sample of a device's counters or readings, on a timeline's clock.
#[derive(Clone, Copy, Debug)]
pub struct Point<'a> {
    /// The device's name in the report.
    pub device: &'a str,
    /// When the sample begins.
    pub from_ns: i64,
    /// When the sample ends. A reading begins and ends at the same time.
    pub to_ns: i64,
    /// The names of the values.
    pub names: &'a [String],
    /// The values.
    pub values: &'a [u64],
}

impl Timeline {
    /// Gives `visit` the samples of the devices that were used, trace by trace and within the window.
    ///
    /// `sort` is [`Trace::counters`] or [`Trace::readings`].
    pub fn for_each_point<E: From<Error>>(
        &self,
        traces: &[Trace],
        sort: fn(&Trace) -> SampleReader,
        mut visit: impl FnMut(Point<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        for (trace, source) in traces.iter().zip(&self.sources) {
            for table in sort(trace) {
                let (table, host) = (table?, source.host.as_deref().unwrap_or_default());
                let Some(device) = self.resolver.devices.find(host, &table.device) else {
                    continue;
                };
                for row in table.rows() {
                    let [from_ns, to_ns] = [row.from_ns, row.to_ns].map(|ns| source.place_host(ns));
                    let is_recorded = to_ns >= source.start_ns && from_ns <= source.end_ns;
                    let is_within = self.window.as_ref().is_none_or(|it| {
                        let [from, to] =
                            [from_ns, to_ns.saturating_add(1)].map(|ns| it.on_wall_clock(ns));
                        it.time.clip(from, to).next().is_some()
                    });
                    if is_recorded && is_within {
                        let (device, names) = (&self.labels[device], &table.columns);
                        visit(Point { device, from_ns, to_ns, names, values: row.values })?;
                    }
                }
            }
        }
        Ok(())
    }
}
