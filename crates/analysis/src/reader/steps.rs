//! Finds windows. A step's edges depend on its gaps' causes, so a window of steps needs a report first.

use crate::By;
use crate::main_loop::MainLoop;
use crate::outputs::summary::summarize_loop;
use crate::window::{Error, FoundSteps, Request, StepChoice, Window};
use kernelscope_trace::Trace;

impl Window {
    /// Finds the window. It neither needs nor moves the traces' own reading positions.
    pub fn find(traces: &mut [Trace], request: &Request) -> Result<Self, Error> {
        Self::place(traces, request, find_steps)
    }
}

fn find_steps(traces: &mut [Trace], choice: StepChoice) -> Result<FoundSteps, Error> {
    let mut main_loop = MainLoop::find(traces)?.ok_or(Error::NoSteps)?;
    let judge = |main_loop: &MainLoop| {
        let report = summarize_loop(&mut traces.to_vec(), None, By::Name, Some(main_loop.clone()));
        report.map(|report| report.steps)
    };
    let steps = match choice {
        StepChoice::Steady => judge(&main_loop)?.ok_or(Error::NoSteps)?,
        StepChoice::Numbers(first, last) => {
            let chosen = judge(&main_loop.judging(first, last))?;
            match chosen.filter(|it| it.steady_count == last - first + 1) {
                Some(steps) => steps,
                None => {
                    let count = judge(&main_loop)?.ok_or(Error::NoSteps)?.count;
                    return Err(Error::NoStep {
                        number: if (1..=count).contains(&first) { last } else { first },
                        count,
                    });
                }
            }
        }
    };
    let numbers = [steps.first_steady, steps.last_steady()];
    (main_loop.judged, main_loop.judged_calls) =
        ((numbers[0], Some(numbers[1])), steps.edges[0].into());
    Ok(FoundSteps { main_loop, numbers, edges: steps.edges })
}
