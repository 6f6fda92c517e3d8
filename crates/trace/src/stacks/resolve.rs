//! Gives the stacks that a process defined in its regions their symbols.

use super::{StackChunks, StackLabels, Stacks};
use crate::format::chunk::HEADER_BYTES;
use crate::{Definition, Dictionary};
use kernelscope_record::attributes::{Value, get, key, text, unsigned};
use kernelscope_record::stack::RawFrame;
use kernelscope_record::{CodeId, ProcessId, StackId};
use kernelscope_symbols::{Frame, ObjectFile, Owner, Symbolizer, torch};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, UNIX_EPOCH};

/// A stack's definition in a region.
struct RawStack {
    frames: Vec<RawFrame>,
    labels: StackLabels,
    /// For a backward call, the stack of its forward call.
    forward: Option<StackId>,
}

impl RawStack {
    fn find(id: StackId, dictionary: &Dictionary) -> Option<Self> {
        let bytes = dictionary.get(Definition::Stack(id))?;
        let id_at = |key| StackId::new(unsigned(bytes, key)?.try_into().ok()?);
        let framed = id_at(key::FRAMES_OF)
            .map_or(Some(bytes), |id| dictionary.get(Definition::Stack(id)))?;
        let Value::List(frames) = get(framed, key::FRAMES)? else { return None };
        Some(Self {
            frames: frames.iter().copied().filter_map(RawFrame::load).collect(),
            labels: StackLabels {
                cut: StackLabels::decode(framed).cut,
                ..StackLabels::decode(bytes)
            },
            forward: id_at(key::FORWARD),
        })
    }

    /// A stack, its forward call's stack, and so on. A forward call is itself part of a backward pass in a second
    /// derivative, and where a checkpoint is recomputed.
    fn with_forwards(id: StackId, dictionary: &Dictionary) -> Vec<Self> {
        const MOST_STACKS: usize = 16;
        let forward = |stack: &Self| Self::find(stack.forward?, dictionary);
        std::iter::successors(Self::find(id, dictionary), forward).take(MOST_STACKS).collect()
    }
}

impl Stacks {
    /// Adds the stacks that processes have defined in their regions, and that the launcher has not stored.
    pub(crate) fn add_missing(
        &mut self,
        dictionaries: &[(ProcessId, Dictionary)],
        start_unix_ns: u64,
    ) {
        let mut resolver = StackResolver::new(start_unix_ns);
        for &(process, ref dictionary) in dictionaries {
            let is_missing = |&id: &StackId| self.find(Some(process), id).is_none();
            let missing = BTreeSet::from_iter(dictionary.called_stacks().filter(is_missing));
            for chunk in resolver.chunks(process, dictionary, missing) {
                self.add_chunk(Some(process), &chunk[HEADER_BYTES..]);
            }
        }
    }
}

/// Makes chunks of stacks, for any number of processes.
#[derive(Debug)]
pub(crate) struct StackResolver(Symbolizer);

impl StackResolver {
    /// A resolver for the recording that started at this time.
    pub(crate) fn new(start_unix_ns: u64) -> Self {
        Self(Symbolizer::since(UNIX_EPOCH + Duration::from_nanos(start_unix_ns)))
    }

    /// The chunks that define `ids`, of a process whose regions define `dictionary`.
    pub(crate) fn chunks(
        &mut self,
        process: ProcessId,
        dictionary: &Dictionary,
        ids: impl IntoIterator<Item = StackId>,
    ) -> Vec<Vec<u8>> {
        let chains = ids.into_iter().map(|id| (id, RawStack::with_forwards(id, dictionary)));
        let chains = Vec::from_iter(chains.filter(|(_, chain)| !chain.is_empty()));
        if chains.is_empty() {
            return Vec::new();
        }
        let all = chains.iter().flat_map(|(_, chain)| chain);
        let symbols = self.look_up(dictionary, all.flat_map(|stack| &stack.frames));
        let mut chunks = StackChunks::new(Some(process));
        for (id, chain) in chains {
            let calls = chain.iter().rev().map(|stack| {
                let frames = self.expand(&stack.frames, &symbols);
                let operator = stack.labels.operator.clone().or_else(|| torch::operator(&frames));
                torch::Call { frames, operator, module: stack.labels.module.clone() }
            });
            let torch::Call { frames, operator, module } =
                calls.reduce(torch::join_backward).unwrap_or_default();
            chunks.push(id, &frames, &StackLabels { operator, module, ..chain[0].labels });
        }
        chunks.take()
    }

    /// Looks all addresses of an object file up together, which takes one pass over its symbols.
    fn look_up<'a>(
        &mut self,
        dictionary: &Dictionary,
        frames: impl Iterator<Item = &'a RawFrame>,
    ) -> FxHashMap<RawFrame, Vec<Frame>> {
        let mut by_code = BTreeMap::<CodeId, BTreeSet<u64>>::new();
        frames.for_each(|frame| _ = by_code.entry(frame.code).or_default().insert(frame.position));
        let mut symbols = FxHashMap::default();
        for (code, positions) in by_code {
            let positions = Vec::from_iter(positions);
            let found = self.frames_in(code, dictionary, &positions).unwrap_or_default();
            symbols.extend(
                positions.into_iter().map(|position| RawFrame { code, position }).zip(found),
            );
        }
        symbols
    }

    fn frames_in(
        &mut self,
        code: CodeId,
        dictionary: &Dictionary,
        positions: &[u64],
    ) -> Option<Vec<Vec<Frame>>> {
        let bytes = dictionary.get(Definition::Code(code))?;
        if let Some(path) = text(bytes, key::LIBRARY) {
            let (build_id, inode) = (text(bytes, key::BUILD_ID), unsigned(bytes, key::INODE));
            let pid = dictionary.process().map(|process| process.pid);
            return Some(self.0.native(&ObjectFile { path, build_id, inode }, pid, positions));
        }
        let (file, function) = (text(bytes, key::FILE)?, text(bytes, key::FUNCTION)?);
        let lines = positions.iter().map(|&line| u32::try_from(line).ok().filter(|&it| it != 0));
        Some(lines.map(|line| vec![self.0.python(&file, &function, line)]).collect())
    }

    /// A stack's frames, up to its call into the driver.
    fn expand(
        &mut self,
        raw: &[RawFrame],
        symbols: &FxHashMap<RawFrame, Vec<Frame>>,
    ) -> Vec<Frame> {
        let mut frames: Vec<_> =
            raw.iter().filter_map(|frame| symbols.get(frame)).flatten().cloned().collect();
        self.0.finish(&mut frames);
        frames.truncate(
            frames.iter().rposition(|it| it.owner != Owner::Driver).map_or(0, |at| at + 1),
        );
        frames
    }
}
