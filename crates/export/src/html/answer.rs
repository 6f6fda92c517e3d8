//! The page's answer: the summary's own sentences, the figures by line, the causes of idle time, and the ranks.
//!
//! A site goes by its label, which no other site of the run has.

use crate::table::outline::{Detail, Outline, Statement};
use crate::table::steps::describe;
use crate::text::shortened;
use kernelscope_analysis::html_timeline::GapCause;
use kernelscope_analysis::report::{
    IdleCause, IdlePart, Report, SiteWork, Utilisation, Work, collective_words,
};
use kernelscope_analysis::sites::Site;
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

/// The most rows of a table by line. The other rows are added up.
const MOST_LINES: usize = 300;
const MOST_RANKS: usize = 1024;
const MOST_COLLECTIVES: usize = 64;
const MOST_USES: usize = 100;
/// The most causes that the timeline names.
pub(super) const MOST_CAUSES: usize = 2048;
/// Each pool keeps its largest parts. Of the pools' other parts, only the largest are kept.
const LARGEST_POOLED: usize = 3;
const MOST_OTHER_POOLED: usize = 4096;
const SITE_COLUMNS: usize = 160;

pub(super) fn label(site: &Site) -> String {
    shortened(&site.label, SITE_COLUMNS)
}

fn sentences(statement: &Statement) -> Vec<&str> {
    let details = statement.details.iter().map(|it| match it {
        Detail::Sentence { text, .. } | Detail::Verbatim(text) => text.as_str(),
    });
    [statement.text.as_str()].into_iter().chain(details).collect()
}

pub(super) fn json(report: &Report) -> io::Result<Value> {
    let outline = Outline::of(report)?;
    let run = outline
        .run
        .statements
        .iter()
        .map(|it| json!({"label": it.label, "sentences": sentences(it)}));
    let findings =
        report.findings.iter().zip(&outline.findings.statements).map(|(finding, said)| {
            json!({
                "id": finding.id,
                "text": said.text,
                "remedy": finding.remedy,
                "site": finding.site.as_ref().map(label),
                "of_steps": finding.saving_per_step_ns.is_some(),
                "causes": finding.focus.causes,
                "at_site": finding.focus.is_at_site,
                "refusals": finding.focus.has_refusals,
                "of_longest": finding.focus.is_of_longest,
                "step": finding.focus.step,
            })
        });
    let slow = report
        .steps
        .iter()
        .flat_map(|it| &it.slow)
        .map(|it| json!({"step": it.step, "text": describe(it)}));
    let whole = report.stacks.as_ref().map(|it| lines(&report.sites, it.without_site));
    let steps = report.steps.as_ref().filter(|_| whole.is_some());
    let stack_notes = report.stacks.iter().flat_map(|it| &it.gaps).filter(|it| it.hides_line);
    Ok(json!({
        "run": Value::from_iter(run),
        "findings": Value::from_iter(findings),
        "slow": Value::from_iter(slow),
        "lines": {"whole": whole, "step": steps.map(|it| lines(&it.sites, it.without_site))},
        "stack_notes": Value::from_iter(stack_notes.map(|it| it.message)),
        "idle": report.idle.as_ref().map(|it| idle(&it.causes)),
        "sources": sources(report),
        "utilisation": report.utilisation.as_ref().map(utilisation),
        "ranks": ranks(report),
        "collectives": collectives(report),
    }))
}

/// A row for each site, or for each of its directions.
fn lines(sites: &[SiteWork], without_site: Work) -> Value {
    let mut sites =
        Vec::from_iter(sites.iter().filter(|it| it.all.has_commands() || it.all.waits != 0));
    sites.sort_by_key(|it| Reverse(it.all.device_ns.max(it.all.wait_ns)));
    let mut rest = Work::default();
    sites.split_off(sites.len().min(MOST_LINES)).iter().for_each(|it| rest.add(&it.all));
    let rows = sites.into_iter().flat_map(|it| {
        let function = it.site.function.as_deref().filter(|_| it.site.described() != it.site.label);
        it.by_direction().into_iter().map(move |(direction, work)| {
            let function = function.map(|it| shortened(it, SITE_COLUMNS));
            json!({"site": label(&it.site), "function": function, "direction": direction, "work": work})
        })
    });
    let others = [("(other lines)", rest), ("(no site)", without_site)];
    let others = others.into_iter().filter(|it| it.1.has_commands() || it.1.waits != 0);
    rows.chain(others.map(|(name, work)| json!({"name": name, "work": work}))).collect()
}

fn cause(cause: IdleCause, site: Option<&Site>) -> Value {
    json!({"kind": "idle", "cause": cause, "name": cause.words(), "site": site.map(label)})
}

/// The largest causes of the whole run, and those of the steady steps.
fn idle(causes: &[IdlePart]) -> Value {
    let mut steady_ns = Vec::from_iter(causes.iter().filter_map(|it| it.steady_ns));
    steady_ns.sort_unstable_by_key(|&ns| Reverse(ns));
    let least_ns = steady_ns.get(MOST_LINES).copied().unwrap_or(0);
    let shown = causes
        .iter()
        .enumerate()
        .filter(|(rank, it)| *rank < MOST_LINES || it.steady_ns > Some(least_ns));
    let rows = shown.map(|(_, it)| {
        let mut row = cause(it.cause, it.site.as_ref());
        (row["ns"], row["steady_ns"]) = (it.ns.into(), it.steady_ns.into());
        row
    });
    rows.collect()
}

/// What the timeline's marks of idle time show.
pub(super) fn gap_causes(causes: &[GapCause], report: &Report) -> Value {
    let table = &report.stack_table;
    let causes = causes.iter().take(MOST_CAUSES);
    let others = causes.clone().flat_map(|it| it.pooled.iter().skip(LARGEST_POOLED));
    let mut others_ns = Vec::from_iter(others.map(|part| part.2));
    others_ns.sort_unstable_by_key(|&ns| Reverse(ns));
    let least_ns = others_ns.get(MOST_OTHER_POOLED).copied().unwrap_or(0);
    let causes = causes.map(|it| {
        let all_ns: f64 = it.pooled.iter().map(|part| part.2 as f64).sum();
        let parts = it.pooled.iter().enumerate();
        let parts =
            parts.filter(|(at, part)| part.2 > if *at < LARGEST_POOLED { 0 } else { least_ns });
        let parts = parts
            .map(|(_, &(own, site, ns))| json!([cause(own, table.site(site)), ns as f64 / all_ns]));
        let mut shown = cause(it.cause, table.site(it.site));
        shown["pooled"] = (!it.pooled.is_empty()).then(|| Value::from_iter(parts)).into();
        shown
    });
    causes.collect()
}

/// The text of each site's line, which the report has only with `--embed-source`.
fn sources(report: &Report) -> Value {
    let by_line = report.sites.iter().map(|it| (Some(&it.site), &it.source));
    let idle =
        report.idle.iter().flat_map(|it| &it.causes).map(|it| (it.site.as_ref(), &it.source));
    let known = by_line.take(MOST_LINES).chain(idle.take(MOST_LINES));
    let sources = known.filter_map(|(site, source)| {
        Some((label(site?), shortened(source.as_ref()?, SITE_COLUMNS)))
    });
    json!(Vec::from_iter(BTreeMap::from_iter(sources)))
}

fn utilisation(all: &Utilisation) -> Value {
    let sites = all.sites.iter().take(MOST_USES).map(|it| {
        json!({"name": label(&it.site), "direction": all.direction(it), "figures": it.figures})
    });
    let modules = all.modules.iter().take(MOST_USES);
    let modules = modules
        .map(|it| json!({"name": shortened(&it.module, SITE_COLUMNS), "figures": it.figures}));
    json!({
        "steps": all.steps,
        "sites": {"rows": Value::from_iter(sites), "count": all.sites.len()},
        "modules": {"rows": Value::from_iter(modules), "count": all.modules.len()},
    })
}

/// With very many ranks, the latest.
fn ranks(report: &Report) -> Value {
    let mut ranks = Vec::from_iter(&report.ranks);
    if ranks.len() > MOST_RANKS {
        ranks.sort_by_key(|it| Reverse((it.steady_late_ns, it.late_ns)));
    }
    let rows = ranks.into_iter().take(MOST_RANKS).map(|it| {
        let mut row = json!(it);
        row["name"] = it.described().into();
        row
    });
    json!({"rows": Value::from_iter(rows), "count": report.ranks.len()})
}

fn collectives(report: &Report) -> Value {
    let rows = report.collectives.iter().take(MOST_COLLECTIVES).map(|it| {
        let mut row = json!(it);
        row["name"] = collective_words(it.operation).into();
        row
    });
    json!({"rows": Value::from_iter(rows), "count": report.collectives.len()})
}
