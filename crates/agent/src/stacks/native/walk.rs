//! Follows a stack from frame to frame, and notes what the result depends on.

use super::bounds::{Bounds, ThreadStack};
use super::loaded::{LoadedCode, NoPlace, Place, Resume};
use super::processor::Registers;
use crate::stacks::frame::MOST_FRAMES;
use kernelscope_record::stack::Cut;
use kernelscope_record::unwind::{ADDRESS_MASK, Address, Base, Rule, Saved, Step};
use xxhash_rust::xxh64::xxh64;

#[derive(Clone, Copy, Debug)]
pub(super) enum Source {
    /// The word at this address.
    Stack(usize),
    /// The innermost frame's frame pointer.
    FramePointer,
    /// How many objects the process has unloaded.
    Unloads,
}

/// A value that a walk used.
#[derive(Clone, Copy, Debug)]
pub(super) struct Input {
    pub(super) source: Source,
    pub(super) value: u64,
}

/// The frame pointer is read only when a rule needs it. Optimised code keeps any value in that register, and a memo
/// that compared those values would seldom match.
#[derive(Clone, Copy)]
enum FramePointer {
    InRegister(usize),
    SavedAt(usize),
    Read(usize),
    Unknown,
}

pub(super) struct Walk {
    /// In the order of their use. A walk from the same instruction and stack pointer that finds the same values has the
    /// same result.
    pub(super) inputs: Vec<Input>,
    pub(super) fingerprint: u64,
    pub(super) cut: Option<Cut>,
    bounds: Bounds,
    sp: usize,
    fp: FramePointer,
}

impl Walk {
    /// Gives `visit` each frame with its stack pointer, from the innermost one outside the agent.
    pub(super) fn run(
        at: Registers,
        stack: &mut ThreadStack,
        code: &mut LoadedCode,
        mut visit: impl FnMut(&Place, usize),
    ) -> Self {
        let mut walk = Self {
            inputs: Vec::with_capacity(64),
            fingerprint: 0,
            cut: None,
            bounds: stack.bounds(at.sp),
            sp: at.sp,
            fp: FramePointer::InRegister(at.fp),
        };
        walk.cut = walk.follow(at.pc, code, &mut visit).err();
        walk.mix(walk.cut.map_or(0, |cut| cut as u64));
        walk
    }

    fn mix(&mut self, value: u64) {
        self.fingerprint = xxh64(&value.to_ne_bytes(), self.fingerprint);
    }

    fn follow(
        &mut self,
        pc: usize,
        code: &mut LoadedCode,
        visit: &mut dyn FnMut(&Place, usize),
    ) -> Result<(), Cut> {
        let mut unloads = Some(code.refresh());
        let (mut resume, mut frames) = (Resume::At(pc), 0);
        loop {
            let place = code.place(resume);
            if place.as_ref().map_or(true, |it| it.object.can_be_unloaded) {
                self.inputs
                    .extend(unloads.take().map(|value| Input { source: Source::Unloads, value }));
            }
            let place = match place {
                Ok(place) => place,
                Err(NoPlace::StartOfFibre) => return Ok(()),
                Err(NoPlace::Cut(cut)) => return Err(cut),
            };
            if frames == MOST_FRAMES {
                return Err(Cut::TooDeep);
            }
            if frames > 0 || !place.object.is_agent {
                frames += 1;
                self.mix(place.hash);
                visit(place, self.sp);
            }
            let Rule::Step(step) = place.rule.ok_or(Cut::NoUnwindTables)? else { return Ok(()) };
            resume = match self.step(step)? {
                // Some libraries of fibres mark the outermost frame this way.
                0 => return Ok(()),
                address if step.is_signal => Resume::At(address),
                address => Resume::AfterCall(address),
            };
        }
    }

    /// Moves to the caller's frame, and returns the address at which the caller resumes.
    fn step(&mut self, step: Step) -> Result<usize, Cut> {
        let mut cfa = self.address(step.cfa, 0)?;
        if step.is_cfa_stored {
            cfa = self.read(cfa)?;
        }
        if !step.is_signal && !self.bounds.return_to_own_stack(cfa) && cfa <= self.sp {
            return Err(Cut::Corrupt);
        }
        let slot = self.address(step.return_address, cfa)?;
        let return_address = self.read(slot)? & ADDRESS_MASK;
        self.fp = match step.frame_pointer {
            Saved::Unchanged => self.fp,
            Saved::At(address) => FramePointer::SavedAt(self.address(address, cfa)?),
            Saved::Unknown => FramePointer::Unknown,
        };
        if step.is_signal {
            // The handler's stack may be out of bounds from here on.
            self.frame_pointer()?;
            self.bounds.leave_signal_handler(cfa);
        }
        self.sp = cfa;
        Ok(return_address)
    }

    fn address(&mut self, Address { base, offset }: Address, cfa: usize) -> Result<usize, Cut> {
        let base = match base {
            Base::StackPointer => self.sp,
            Base::FramePointer => self.frame_pointer()?,
            Base::Cfa => cfa,
        };
        Ok(base.wrapping_add_signed(offset as isize))
    }

    fn frame_pointer(&mut self) -> Result<usize, Cut> {
        let value = match self.fp {
            FramePointer::InRegister(value) => {
                self.inputs.push(Input { source: Source::FramePointer, value: value as u64 });
                value
            }
            FramePointer::SavedAt(address) => self.read(address)?,
            FramePointer::Read(value) => value,
            FramePointer::Unknown => return Err(Cut::NoUnwindTables),
        };
        self.fp = FramePointer::Read(value);
        Ok(value)
    }

    fn read(&mut self, address: usize) -> Result<usize, Cut> {
        let value = self.bounds.read(address).ok_or(Cut::Corrupt)?;
        self.inputs.push(Input { source: Source::Stack(address), value: value as u64 });
        Ok(value)
    }
}
