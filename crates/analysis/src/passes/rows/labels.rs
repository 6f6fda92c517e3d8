//! Says in a few words what tells each row of a split report from the others of its name.

use super::By;
use crate::report::{Launch, Operation, Report, Variant};
use rustc_hash::{FxHashMap, FxHashSet};
use std::hash::Hash;

/// The digits of a program's hash that are shown, unless more are needed to tell two apart.
const HASH_DIGITS: usize = 6;
/// Options whose value may be the next word.
const WITH_VALUE: [&str; 3] = ["-D", "-U", "-I"];

/// What a label by variant is made from.
pub(crate) struct Row<'a> {
    pub(crate) name: &'a str,
    pub(crate) variant: Option<&'a Variant>,
    pub(crate) launch: Option<Launch>,
    pub(crate) remainder: bool,
}

/// The report must have its ranks.
pub(crate) fn add(report: &mut Report, by: By) {
    if by == By::Rank {
        let ranks = FxHashMap::from_iter(
            report.ranks.iter().filter_map(|it| Some((it.process.as_ref()?, it.rank?))),
        );
        for row in &mut report.operations {
            row.rank = row.process.as_ref().and_then(|it| ranks.get(it).copied()).or(row.rank);
        }
    }
    let labels = match by {
        By::Name => return,
        By::Variant => of_variants(&Vec::from_iter(report.operations.iter().map(|it| Row {
            name: &it.name,
            variant: it.variant.as_ref(),
            launch: it.launch,
            remainder: it.remainder,
        }))),
        _ => of_places(report, by),
    };
    for (operation, label) in report.operations.iter_mut().zip(labels) {
        operation.label = Some(label).filter(|label| !label.is_empty());
    }
}

impl By {
    /// Says why no row of a report was split, if the traces lack what this split needs.
    pub fn lack_in(self, report: &Report) -> Option<&'static str> {
        let is_split = |row: &Operation| {
            row.site.is_some()
                || row.rank.is_some()
                || row.operator.is_some()
                || row.module.is_some()
        };
        let lack = match self {
            Self::Name | Self::Variant | Self::Queue | Self::Process | Self::Thread => return None,
            Self::Rank => "no process has a rank",
            _ if report.stacks.is_none() => "no stacks were recorded",
            Self::Site => "no call has a site",
            Self::Operator => "no call was made within a framework's operator",
            Self::Module => "no call was made within a framework's module",
        };
        (!report.operations.is_empty() && !report.operations.iter().any(is_split)).then_some(lack)
    }
}

fn distinct<T: Eq + Hash>(items: impl Iterator<Item = T>) -> usize {
    items.collect::<FxHashSet<_>>().len()
}

fn of_places(report @ Report { operations, .. }: &Report, by: By) -> Vec<String> {
    let processes = || operations.iter().filter_map(|it| it.process.as_ref());
    let names_process = by == By::Process || distinct(processes()) > 1;
    let names_trace = distinct(processes().map(|it| it.recording)) > 1;
    let mut of_rank = FxHashMap::<u64, FxHashSet<_>>::default();
    operations
        .iter()
        .filter_map(|it| it.rank.zip(it.process.as_ref()))
        .for_each(|(rank, it)| _ = of_rank.entry(rank).or_default().insert(it));
    let label = |row: &Operation| {
        let is_named_by_rank =
            row.rank.is_some_and(|rank| of_rank.get(&rank).is_some_and(|it| it.len() == 1));
        let process = row.process.as_ref().filter(|_| names_process && !is_named_by_rank);
        let parts = [
            row.rank.map(|rank| format!("rank {rank}")),
            row.queue.map(|queue| format!("{} {queue}", report.words(row.device.as_deref()).queue)),
            row.thread.map(|thread| format!("thread {thread}")),
            row.site.as_ref().map(|site| site.label.clone()),
            row.operator.clone().or_else(|| row.module.clone()),
            process.map(|it| format!("pid {}", it.pid)),
            process.filter(|_| by == By::Process).map(|it| it.name.clone()),
            process.filter(|_| names_trace).map(|it| format!("trace {}", it.recording + 1)),
            row.remainder.then(|| "the rest".into()),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    };
    operations.iter().map(label).collect()
}

pub(crate) fn of_variants(operations: &[Row]) -> Vec<String> {
    let mut names = FxHashMap::<&str, Vec<&Row>>::default();
    for row in operations.iter().filter(|it| it.variant.is_some()) {
        names.entry(row.name).or_default().push(row);
    }
    let differences: FxHashMap<_, _> =
        names.iter().map(|(&name, rows)| (name, Differences::among(rows))).collect();
    let launches = names.iter().map(|(&name, rows)| {
        let all = || rows.iter().filter(|row| !row.remainder).filter_map(|row| row.launch);
        (name, [0, 1, 2, 3].map(|at| distinct(all().map(|it| launch_facts(it)[at].take())) > 1))
    });
    let launches: FxHashMap<_, _> = launches.collect();
    let label = |row: &Row| match row.variant {
        Some(variant) => match row.launch.filter(|_| !row.remainder) {
            Some(launch) => of_launch(launch, launches[row.name]),
            None => differences[row.name].label(variant, row.remainder),
        },
        None if row.remainder => "variant not recorded".into(),
        None => String::new(),
    };
    operations.iter().map(label).collect()
}

fn launch_facts(launch: Launch) -> [Option<String>; 4] {
    let size = |what: &str, size: [u64; 3]| {
        let dimensions = size.iter().rposition(|&it| it > 1).map_or(1, |axis| axis + 1);
        let along: Vec<_> = size[..dimensions].iter().map(u64::to_string).collect();
        format!("{what} {}", along.join("×"))
    };
    [
        launch.grid.map(|it| size("grid", it)),
        launch.block.map(|it| size("block", it)),
        launch.registers.map(|it| format!("{it} registers")),
        launch.shared_memory_bytes.map(|it| format!("{it} B shared")),
    ]
}

fn of_launch(launch: Launch, differs: [bool; 4]) -> String {
    let facts = launch_facts(launch).into_iter().zip(differs);
    facts.filter_map(|(fact, differs)| fact.filter(|_| differs)).collect::<Vec<_>>().join(", ")
}

/// Build options one by one, each with its value: `-DTILE=16` and `-D TILE=16` both give the latter.
fn options(variant: &Variant) -> Vec<String> {
    let mut quoted = false;
    let ends_word = |character: char| {
        quoted ^= character == '"';
        !quoted && character.is_whitespace()
    };
    let text = variant.build_options.as_deref().unwrap_or_default();
    let (mut words, mut options) = (text.split(ends_word).filter(|it| !it.is_empty()), Vec::new());
    while let Some(word) = words.next() {
        options.push(match WITH_VALUE.iter().find_map(|it| Some((it, word.strip_prefix(it)?))) {
            Some((flag, "")) => format!("{flag} {}", words.next().unwrap_or_default()),
            Some((flag, value)) => format!("{flag} {value}"),
            None => word.into(),
        });
    }
    options
}

/// What the variants of one name differ in.
struct Differences {
    /// How much of the program's hash to show.
    hash_digits: Option<usize>,
    /// The options that all of them have, if any has others.
    shared_options: Option<FxHashSet<String>>,
    /// Whether some differ only in the order or the spelling of their options.
    needs_whole_options: bool,
    global: bool,
    local: bool,
}

impl Differences {
    fn among(rows: &[&Row]) -> Self {
        let all = || rows.iter().filter_map(|row| row.variant);
        let sized = || rows.iter().filter(|row| !row.remainder).flat_map(|row| row.variant);
        let hashes = |digits| distinct(all().map(|it| Some(&it.program_hash.as_ref()?[..digits])));
        let programs = hashes(16);
        let spellings = distinct(all().map(|it| &it.build_options));
        let sets = all().map(|it| options(it).into_iter().collect::<FxHashSet<_>>());
        let shared = sets.reduce(|shared, set| &shared & &set).unwrap_or_default();
        let own =
            |it| options(it).into_iter().filter(|it| !shared.contains(it)).collect::<Vec<_>>();
        Self {
            hash_digits: (HASH_DIGITS..=16).find(|&it| programs > 1 && hashes(it) == programs),
            needs_whole_options: distinct(all().map(own)) < spellings,
            global: distinct(sized().map(|it| &it.global_size)) > 1,
            local: distinct(sized().map(|it| &it.local_size)) > 1,
            shared_options: (spellings > 1).then_some(shared),
        }
    }

    fn label(&self, variant: &Variant, is_remainder: bool) -> String {
        let program = self.hash_digits.map(|digits| match &variant.program_hash {
            Some(hash) => format!("program {}", &hash[..digits]),
            None => "program unknown".into(),
        });
        let options = self.shared_options.as_ref().map(|shared| {
            let own: Vec<_> =
                options(variant).into_iter().filter(|it| !shared.contains(it)).collect();
            match &variant.build_options {
                None => "no options".into(),
                Some(whole) if self.needs_whole_options => format!("options '{whole}'"),
                Some(_) if own.is_empty() => "no further options".into(),
                Some(_) => own.join(" "),
            }
        });
        let size = |what: &str, size: &Option<Vec<u64>>, if_none: &str| {
            let along = size.as_ref().map(|it| it.iter().map(u64::to_string).collect::<Vec<_>>());
            format!("{what} {}", along.map_or(if_none.into(), |along| along.join("×")))
        };
        let unset = if variant.global_size.is_some() { "auto" } else { "unknown" };
        let sizes = match is_remainder {
            true => [Some("other sizes".into()), None],
            false => [
                self.global.then(|| size("global", &variant.global_size, "unknown")),
                self.local.then(|| size("local", &variant.local_size, unset)),
            ],
        };
        [program, options].into_iter().chain(sizes).flatten().collect::<Vec<_>>().join(", ")
    }
}
