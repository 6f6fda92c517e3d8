//! Goes through the host's spans in the order of time. It gives each call its context, and writes ranges and host samples.

use crate::contexts::{Contexts, Scope};
use crate::error::Failure;
use crate::operators;
use crate::output::Output;
use crate::records::{Call, Span, SpanKind};
use crate::samples::Sampler;
use crate::sort::{Sorted, Sorter};
use crate::tables::Id;
use kernelscope_trace::{Activity, HostSample, ThreadState};
use rustc_hash::FxHashMap;
use std::io::Write;

/// Over all threads.
const MOST_OPEN_SPANS: usize = 200_000;

#[derive(Default)]
struct Thread {
    /// The Python calls and operators that have begun, outermost first.
    open: Vec<Span>,
    /// The scopes of the first of those. Most spans hold no call, so a scope is worked out only once it is needed.
    scopes: Vec<Scope>,
    /// What an annotation shows the thread to be doing, and until when. Annotations do not nest with Python calls.
    activity: Option<(Activity, u64)>,
}

impl Thread {
    /// Closes the spans that do not hold the time from `start_ns` to `end_ns`, and returns their number. Rounding can put a
    /// span's edge outside its parent, so the span's middle decides.
    #[inline]
    fn close_before(&mut self, start_ns: u64, end_ns: u64) -> usize {
        let holds = |span: &Span| span.end_ns >= start_ns + (end_ns - start_ns).div_ceil(2);
        let kept = self.open.iter().rposition(holds).map_or(0, |at| at + 1);
        self.scopes.truncate(kept);
        self.open.drain(kept..).len()
    }

    fn scope(&mut self, contexts: &mut Contexts) -> Result<Scope, Failure> {
        let mut scope = self.scopes.last().copied().unwrap_or_default();
        for span in &self.open[self.scopes.len()..] {
            scope = contexts.enter(scope, span)?;
            self.scopes.push(scope);
        }
        Ok(scope)
    }
}

struct Sweep<'a, W> {
    contexts: &'a mut Contexts,
    output: &'a mut Output<W>,
    sampler: Sampler,
    calls: Sorter<8>,
    threads: FxHashMap<u32, Thread>,
    open_spans: usize,
    /// The latest step, as in [`Call`], and its end. Other threads, such as autograd's, work for that step too.
    step: Option<(Id, u64)>,
}

/// Returns the calls, in the order of their correlation ids.
pub(crate) fn sweep<W: Write>(
    mut spans: Sorted<6>,
    end_ns: u64,
    sampler: Sampler,
    contexts: &mut Contexts,
    output: &mut Output<W>,
) -> Result<Sorted<8>, Failure> {
    let (calls, threads, open_spans, step) = Default::default();
    let mut sweep = Sweep { contexts, output, sampler, calls, threads, open_spans, step };
    while let Some(span) = spans.next::<Span>()? {
        sweep.sample_before(span.start_ns)?;
        sweep.add(span)?;
    }
    sweep.sample_before(end_ns)?;
    sweep.sampler.take().map_or(Ok(()), |samples| sweep.output.host_samples(&samples))?;
    Ok(sweep.calls.finish()?)
}

impl<W: Write> Sweep<'_, W> {
    fn add(&mut self, span: Span) -> Result<(), Failure> {
        let Span { start_ns, end_ns, name, .. } = span;
        let thread = self.threads.entry(span.thread).or_default();
        if span.kind == SpanKind::Annotation {
            let name = self.contexts.names.get(name);
            if let Some(number) = operators::step_in(name) {
                let next = self.step.map_or(Id::MIN, |it| it.0.saturating_add(1));
                self.step = Some((next.max(Id::MIN.saturating_add(number)), end_ns));
            }
            let outer = thread.activity.filter(|it| it.1 > start_ns);
            thread.activity = outer.or(operators::activity_in(name).map(|it| (it, end_ns)));
            return Ok(self.output.range(&span, self.contexts)?);
        }
        self.open_spans -= thread.close_before(start_ns, end_ns);
        if span.kind == SpanKind::Call {
            let Scope { context, inputs, .. } = thread.scope(self.contexts)?;
            let step = self.step.filter(|it| start_ns <= it.1).map(|it| it.0);
            let (correlation, thread) = (span.link.unwrap_or(0), span.thread);
            return Ok(self.calls.push(Call {
                correlation,
                start_ns,
                end_ns,
                thread,
                name,
                context,
                inputs,
                step,
            })?);
        }
        thread.open.push(span);
        self.open_spans += 1;
        if self.open_spans > MOST_OPEN_SPANS {
            return Err(Failure::Limit(format!(
                "more than {MOST_OPEN_SPANS} nested operators and Python calls"
            )));
        }
        if self.contexts.is_remembered(&span) {
            thread.scope(self.contexts)?;
        }
        Ok(())
    }

    #[inline]
    fn sample_before(&mut self, until_ns: u64) -> Result<(), Failure> {
        while self.sampler.next_ns < until_ns {
            let at_ns = self.sampler.next_ns;
            for position in 0..self.sampler.threads.len() {
                let thread = self.threads.entry(self.sampler.threads[position].thread).or_default();
                self.open_spans -= thread.close_before(at_ns, at_ns + 1);
                let scope = thread.scope(self.contexts)?;
                let sample = HostSample {
                    at_ns,
                    state: scope.state.unwrap_or(ThreadState::Unknown),
                    activity: thread
                        .activity
                        .filter(|it| it.1 > at_ns)
                        .map(|it| it.0)
                        .or(scope.activity),
                    stack: self.output.sampled_stack(scope.sampled_frames, self.contexts),
                };
                self.sampler.add(position, sample);
            }
            self.sampler
                .end_round()
                .map_or(Ok(()), |samples| self.output.host_samples(&samples))?;
        }
        Ok(())
    }
}
