//! Unwinds the native stacks of another process, from copies of their innermost bytes.

mod objects;
mod perf;

pub(crate) use perf::{PerfEvent, PerfEvents};

use crate::history::Taken;
use crate::stacks::{self, Kept, Stacks};
use crate::system::{Bytes, Memory};
use kernelscope_record::unwind::{ADDRESS_MASK, Address, Base, Rule, Saved};
use kernelscope_symbols::{Activity, Frame, Owner, Symbolizer};
use objects::{Objects, Place};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

/// How much of a stack is copied.
const STACK_BYTES: usize = 16 << 10;
const MOST_FRAMES: usize = 128;

/// A stack's frames, innermost first.
#[derive(Clone, Eq, Hash, PartialEq)]
pub(crate) struct Addresses {
    places: Rc<[Place]>,
    /// Whether the walk reached the thread's first function.
    is_whole: bool,
}

pub(crate) struct Unwinder {
    memory: Memory,
    objects: Objects,
}

impl Unwinder {
    pub(crate) fn new(memory: Memory) -> Self {
        Self { memory, objects: Objects::new(memory.0) }
    }

    /// The stack of a blocked thread. Linux does not give its frame pointer.
    pub(crate) fn of_blocked(&mut self, [pc, sp]: [usize; 2]) -> Option<Addresses> {
        let mut stack = vec![0; STACK_BYTES];
        let length = self.memory.read(sp, &mut stack).ok()?;
        stack.truncate(length);
        Some(self.unwind([pc, sp], None, &Bytes(stack)))
    }

    /// Follows the unwind tables, and stops where they need what is not known.
    fn unwind(
        &mut self,
        [mut pc, start]: [usize; 2],
        mut fp: Option<usize>,
        stack: &Bytes,
    ) -> Addresses {
        let (mut places, mut sp) = (Vec::new(), start);
        let mut step = || {
            let (place, rule) = self.objects.at(pc)?;
            places.push(place);
            let Rule::Step(step) = rule? else { return Some(true) };
            let read = |address: usize| stack.word(address.checked_sub(start)?);
            let locate = |Address { base, offset }, cfa: Option<usize>| {
                let base = match base {
                    Base::StackPointer => Some(sp),
                    Base::FramePointer => fp,
                    Base::Cfa => cfa,
                };
                base?.checked_add_signed(offset as isize)
            };
            let cfa = locate(step.cfa, None)
                .and_then(|it| if step.is_cfa_stored { read(it) } else { Some(it) })?;
            let returned = read(locate(step.return_address, Some(cfa))?)? & ADDRESS_MASK;
            fp = match step.frame_pointer {
                Saved::Unchanged => fp,
                Saved::At(address) => locate(address, Some(cfa)).and_then(read),
                Saved::Unknown => None,
            };
            // A return address is after its call.
            (pc, sp) = (returned.checked_sub(usize::from(!step.is_signal))?, cfa);
            Some(false)
        };
        let is_whole = (0..MOST_FRAMES).map_while(|_| step()).any(|is_outermost| is_outermost);
        Addresses { places: places.into(), is_whole }
    }

    /// Gives the samples that have addresses their stacks and activities.
    pub(crate) fn look_up(
        &mut self,
        taken: &mut [&mut Taken],
        stacks: &mut Stacks,
        symbolizer: &mut Symbolizer,
    ) {
        let mut by_object = BTreeMap::<usize, BTreeSet<u64>>::new();
        for place in taken.iter().flat_map(|it| &it.addresses).flat_map(|it| it.places.iter()) {
            by_object.entry(place.object).or_default().insert(place.address);
        }
        let mut symbols = FxHashMap::default();
        for (object, addresses) in by_object {
            let addresses = Vec::from_iter(addresses);
            let frames =
                symbolizer.native(self.objects.file(object), Some(self.memory.0), &addresses);
            symbols
                .extend(addresses.into_iter().map(|address| Place { object, address }).zip(frames));
        }
        let mut known = FxHashMap::default();
        for Taken { sample, addresses, .. } in taken.iter_mut().map(|it| &mut **it) {
            let Some(addresses) = addresses.take() else { continue };
            (sample.stack, sample.activity) =
                *known.entry(addresses).or_insert_with_key(|addresses| {
                    let mut frames = Vec::from_iter(
                        addresses.places.iter().rev().flat_map(|it| &symbols[it]).cloned(),
                    );
                    symbolizer.finish(&mut frames);
                    let is_user = Vec::from_iter(frames.iter().map(|it| it.owner == Owner::User));
                    let activity =
                        Activity::of_stack(frames.iter().map(Activity::of_frame), &is_user);
                    // The user's frames may be among those that the walk did not reach.
                    let kept = stacks::shorten(&is_user, addresses.is_whole).into_iter().map(
                        |Kept { position, has_line }| {
                            let frame = frames[position].clone();
                            if has_line {
                                frame
                            } else {
                                Frame { line: None, address: None, ..frame }
                            }
                        },
                    );
                    let kept = Vec::from_iter(kept);
                    (stacks.intern(&kept, || kept.clone()), activity)
                });
        }
    }
}
