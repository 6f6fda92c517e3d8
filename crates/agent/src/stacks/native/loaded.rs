//! Finds the object and the unwind rule of a code address, for all threads.

use super::bounds::is_readable;
use super::identity;
use super::processor::ends_with_call;
use crate::stacks::frame::ObjectFile;
use crate::sys::load_counts::LoadCounts;
use crate::sys::objects;
use kernelscope_record::stack::Cut;
use kernelscope_record::unwind::{Rule, Tables};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::ptr::with_exposed_provenance;
use std::sync::Arc;
use xxhash_rust::xxh64::xxh64;

/// About 1 MiB. A table that reaches this size starts again.
const MOST_PLACES: usize = 14 << 10;

struct Segment {
    addresses: Range<usize>,
    flags: u32,
}

/// An object that a stack has passed through.
pub(super) struct LoadedObject {
    pub(super) file: Arc<ObjectFile>,
    pub(super) base: usize,
    pub(super) is_agent: bool,
    pub(super) can_be_unloaded: bool,
    hash: u64,
    segments: Vec<Segment>,
    /// The address of `.eh_frame_hdr`.
    unwind_index: Option<usize>,
}

/// Where a thread resumes in a frame.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) enum Resume {
    AfterCall(usize),
    /// In the innermost frame, and in a frame that a signal interrupted.
    At(usize),
}

/// An instruction at which a frame can be.
pub(super) struct Place {
    pub(super) object: Arc<LoadedObject>,
    /// The address of one of the instruction's bytes.
    pub(super) loaded_at: usize,
    /// Identifies the object's file and the address in that file.
    pub(super) hash: u64,
    pub(super) rule: Option<Rule>,
}

/// Why a return address gives no frame.
pub(super) enum NoPlace {
    /// `makecontext` has put the address there, at the start of a fibre.
    StartOfFibre,
    Cut(Cut),
}

#[derive(Default)]
pub(super) struct LoadedCode {
    objects: Vec<Arc<LoadedObject>>,
    places: FxHashMap<Resume, Place>,
    /// How many objects the process had loaded and unloaded when `objects` was last checked.
    loads: u64,
    unloads: u64,
}

impl LoadedCode {
    /// Makes the tables true for the present, and returns how many objects the process has unloaded.
    pub(super) fn refresh(&mut self) -> u64 {
        if LoadCounts::now().unloads != self.unloads as u32 || self.loads == 0 {
            self.forget_unloaded();
        }
        if self.places.len() >= MOST_PLACES {
            self.places.clear();
        }
        self.unloads
    }

    /// New objects join the end of the dynamic linker's list. So only as many of the list's last objects as were
    /// loaded since the last check can have taken another object's addresses.
    fn forget_unloaded(&mut self) {
        let (mut bases, loads_before) = (Vec::new(), self.loads);
        objects::for_each(|object| {
            bases.push(object.base);
            (self.loads, self.unloads) = (object.loads, object.unloads);
        });
        bases.truncate(bases.len().saturating_sub((self.loads - loads_before) as usize));
        let is_gone = |it: &mut Arc<LoadedObject>| {
            it.can_be_unloaded && (it.base == 0 || !bases.contains(&it.base))
        };
        let gone = Vec::from_iter(self.objects.extract_if(.., is_gone));
        if !gone.is_empty() {
            self.places.retain(|_, place| !gone.iter().any(|it| Arc::ptr_eq(it, &place.object)));
        }
    }

    pub(super) fn place(&mut self, resume: Resume) -> Result<&Place, NoPlace> {
        let entry = match self.places.entry(resume) {
            Entry::Occupied(entry) => return Ok(entry.into_mut()),
            Entry::Vacant(entry) => entry,
        };
        let address = match resume {
            Resume::AfterCall(address) => address.wrapping_sub(1),
            Resume::At(address) => address,
        };
        let known = self.objects.iter().find(|it| it.segment(address).is_some()).cloned();
        let object = known.or_else(|| {
            LoadedObject::holding(address).map(Arc::new).inspect(|it| self.objects.push(it.clone()))
        });
        let object = object.ok_or_else(|| NoPlace::Cut(outside_objects(resume)))?;
        Ok(entry.insert(Place::new(object, resume, address)?))
    }
}

/// Tells generated code from a damaged return address.
fn outside_objects(resume: Resume) -> Cut {
    let Resume::AfterCall(address) = resume else { return Cut::NoUnwindTables };
    let start = address.wrapping_sub(8);
    // SAFETY: both ends of the bytes are readable.
    let code = || unsafe { with_exposed_provenance::<[u8; 8]>(start).read_volatile() };
    match is_readable(start) && is_readable(address) && ends_with_call(&code()) {
        true => Cut::NoUnwindTables,
        false => Cut::Corrupt,
    }
}

impl Place {
    fn new(object: Arc<LoadedObject>, resume: Resume, mut address: usize) -> Result<Self, NoPlace> {
        let corrupt = NoPlace::Cut(Cut::Corrupt);
        if object.segment(address).is_none_or(|it| it.flags & libc::PF_X == 0) {
            return Err(corrupt);
        }
        let tables = object.unwind_index.and_then(|it| Tables::new(it, |at| object.bytes_from(at)));
        let rule = tables.as_ref().and_then(|it| it.rule(address));
        if let Resume::AfterCall(after) = resume {
            let code = object.bytes_from(after.wrapping_sub(8)).and_then(<[u8]>::first_chunk);
            if matches!(rule, Some(Rule::Step(step)) if step.is_signal) {
                // A handler returns to the first instruction of this function.
                address = after;
            } else if code.is_some_and(|it| !ends_with_call(it)) {
                let is_start = tables.is_some_and(|it| it.starts_function(after));
                return Err(if is_start { NoPlace::StartOfFibre } else { corrupt });
            }
        }
        let hash = xxh64(&address.wrapping_sub(object.base).to_ne_bytes(), object.hash);
        Ok(Self { object, loaded_at: address, hash, rule })
    }
}

impl LoadedObject {
    fn holding(address: usize) -> Option<Self> {
        // SAFETY: this only reads the auxiliary vector.
        let linker = unsafe { libc::getauxval(libc::AT_BASE) } as usize;
        // Objects are listed in the order of their loading. The program comes first, and the dynamic linker is among the
        // libraries that the program is linked to.
        let (mut is_first, mut is_linked, mut found) = (true, false, None);
        objects::for_each(|object| {
            is_linked |= std::mem::take(&mut is_first) && object.path.is_empty() && linker != 0;
            if object.holds(address) {
                let loads = object.headers.iter().filter(|it| it.p_type == libc::PT_LOAD);
                let segments = loads.zip(object.segments(libc::PT_LOAD));
                let segments =
                    segments.map(|(it, addresses)| Segment { addresses, flags: it.p_flags });
                let is_agent = object.holds((&raw const super::CODE).addr());
                let file = ObjectFile {
                    path: String::new(),
                    build_id: identity::build_id(object),
                    inode: None,
                };
                let loaded = Self {
                    file: Arc::new(file),
                    base: object.base,
                    is_agent,
                    can_be_unloaded: !is_linked && !is_agent,
                    hash: 0,
                    segments: segments.collect(),
                    unwind_index: object.segments(libc::PT_GNU_EH_FRAME).next().map(|it| it.start),
                };
                found = Some((loaded, object.path.to_vec()));
            }
            is_linked &= object.base != linker;
        });
        // The path is found outside the dynamic linker's lock.
        let (mut loaded, name) = found?;
        let file = Arc::get_mut(&mut loaded.file)?;
        identity::locate(file, &name, loaded.segments.first()?.addresses.start);
        let build = file.build_id.as_deref().unwrap_or_default();
        loaded.hash = xxh64(file.path.as_bytes(), xxh64(build.as_bytes(), file.inode.unwrap_or(0)));
        Some(loaded)
    }

    fn segment(&self, address: usize) -> Option<&Segment> {
        self.segments.iter().find(|it| it.addresses.contains(&address))
    }

    /// The rest of the readable segment that holds `address`.
    fn bytes_from(&self, address: usize) -> Option<&[u8]> {
        let end = self.segment(address).filter(|it| it.flags & libc::PF_R != 0)?.addresses.end;
        // SAFETY: the object has a frame on this thread's stack, and so is loaded.
        Some(unsafe { std::slice::from_raw_parts(with_exposed_provenance(address), end - address) })
    }
}
