//! Lists the process's shared objects, and patches the addresses that they import and export.

use crate::sys::pages::with_writable;
use libc::{Elf64_Phdr, Elf64_Sym, dl_phdr_info};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::atomic::{AtomicUsize, Ordering};

const DT_NEEDED: usize = 1;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_GNU_HASH: usize = 0x6fff_fef5;
/// `DT_JMPREL` and `DT_PLTRELSZ`: the address and the size of the PLT's relocations.
const PLT_RELOCATIONS: (usize, usize) = (23, 2);
/// `DT_RELA` and `DT_RELASZ`: the same for the other relocations.
const DATA_RELOCATIONS: (usize, usize) = (7, 8);
/// `SHN_UNDEF`: another object defines the symbol.
const UNDEFINED: u16 = 0;
const RTLD_DL_SYMENT: c_int = 1;

/// A loaded object, as the dynamic linker describes it. The object stays loaded during the borrow.
pub(crate) struct Object<'a> {
    pub(crate) path: &'a [u8],
    pub(crate) base: usize,
    /// How many objects the process has unloaded so far. After an unload, a base address can be reused.
    pub(crate) unloads: u64,
    /// How many objects the process has loaded so far.
    pub(crate) loads: u64,
    pub(crate) headers: &'a [Elf64_Phdr],
}

/// A word in which the dynamic linker stores the address of another object's symbol.
pub(crate) struct Import<'a> {
    pub(crate) name: &'a CStr,
    /// The word's address.
    pub(crate) word: usize,
    /// The word's present value.
    pub(crate) target: usize,
    /// Whether the word is a PLT slot that lazy binding has not filled yet.
    pub(crate) is_unbound: bool,
}

/// Visits each object. `visit` runs under the dynamic linker's lock, and must load nothing.
pub(crate) fn for_each(mut visit: impl FnMut(&Object<'_>)) {
    type Visit<'a> = &'a mut dyn FnMut(&Object<'_>);
    unsafe extern "C" fn each(info: *mut dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the dynamic linker describes an object, and `visit` is the one below.
        crate::sys::guard::contain(|| unsafe {
            let info = &*info;
            let path = (!info.dlpi_name.is_null()).then(|| CStr::from_ptr(info.dlpi_name));
            (*visit.cast::<Visit<'_>>())(&Object {
                path: path.unwrap_or_default().to_bytes(),
                base: info.dlpi_addr as usize,
                unloads: info.dlpi_subs,
                loads: info.dlpi_adds,
                headers: std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
            });
        });
        0
    }
    let mut visit: Visit<'_> = &mut visit;
    // SAFETY: `each` takes what is passed.
    unsafe { iterate(each, (&raw mut visit).cast()) };
}

/// A fork during `dl_iterate_phdr` would leave the dynamic linker's lock held in the child, whose next `dlopen` would hang.
///
/// # Safety
/// `each` must accept `data`.
unsafe fn iterate(
    each: unsafe extern "C" fn(*mut dl_phdr_info, usize, *mut c_void) -> c_int,
    data: *mut c_void,
) {
    // SAFETY: the caller guarantees this.
    crate::sys::fork::postponed(|| unsafe { libc::dl_iterate_phdr(Some(each), data) });
}

/// The path of a `sought` object, if one is among this thread's latest callers.
pub(crate) fn caller(sought: impl Fn(&Object<'_>) -> bool) -> Option<String> {
    let mut is_loaded = false;
    for_each(|object| is_loaded |= sought(object));
    if !is_loaded {
        return None;
    }
    let mut path = None;
    for_each_caller(|object| {
        if sought(object) {
            path = Some(String::from_utf8_lossy(object.path).into());
        }
    });
    path
}

/// [`for_each`], for the objects that are among this thread's latest callers.
pub(crate) fn for_each_caller(mut visit: impl FnMut(&Object<'_>)) {
    let mut callers = [std::ptr::null_mut(); 16];
    // SAFETY: the list has the room that is stated.
    unsafe { libc::backtrace(callers.as_mut_ptr(), callers.len() as c_int) };
    for_each(|object| {
        if callers.iter().any(|it| object.holds(it.addr())) {
            visit(object);
        }
    });
}

impl Object<'_> {
    pub(crate) fn file_name(&self) -> &[u8] {
        self.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    pub(crate) fn segments(&self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        let wanted = move |it: &&Elf64_Phdr| it.p_type == kind;
        self.headers.iter().filter(wanted).map(|it| {
            let start = self.base.wrapping_add(it.p_vaddr as usize);
            start..start + it.p_memsz as usize
        })
    }

    pub(crate) fn holds(&self, address: usize) -> bool {
        self.segments(libc::PT_LOAD).any(|segment| segment.contains(&address))
    }

    /// Whether the object's read-only segments contain this text.
    pub(crate) fn has_text(&self, text: &[u8]) -> bool {
        let is_constant = |it: &&Elf64_Phdr| {
            it.p_type == libc::PT_LOAD && it.p_flags & (libc::PF_R | libc::PF_W) == libc::PF_R
        };
        self.headers.iter().filter(is_constant).any(|it| {
            let start = with_exposed_provenance(self.base.wrapping_add(it.p_vaddr as usize));
            // SAFETY: the segment is mapped and readable.
            !unsafe { libc::memmem(start, it.p_filesz as usize, text.as_ptr().cast(), text.len()) }
                .is_null()
        })
    }

    /// The values of the dynamic section's entries with this tag.
    fn entries(&self, tag: usize) -> impl Iterator<Item = usize> {
        let addresses = self.segments(libc::PT_DYNAMIC).flat_map(|it| it.step_by(16));
        // SAFETY: the section is mapped, and is pairs of words.
        let pairs = addresses.map(|at| unsafe { *with_exposed_provenance::<[usize; 2]>(at) });
        pairs.take_while(|it| it[0] != 0).filter(move |it| it[0] == tag).map(|it| it[1])
    }

    /// The address of a table. The dynamic linker has already added the base address, unless the dynamic section is
    /// read-only.
    fn table(&self, tag: usize) -> Option<usize> {
        let address = self.entries(tag).next()?;
        [address, address.wrapping_add(self.base)].into_iter().find(|&it| self.holds(it))
    }

    /// The string at this offset of the dynamic section's strings, which are at `strings`.
    fn text(&self, strings: usize, offset: usize) -> &CStr {
        // SAFETY: the callers' offsets are the object's own.
        unsafe { CStr::from_ptr(with_exposed_provenance::<c_char>(strings + offset)) }
    }

    /// Whether the object is linked to a library whose file name `is_sought`.
    pub(crate) fn is_linked_to(&self, is_sought: fn(&[u8]) -> bool) -> bool {
        self.table(DT_STRTAB).is_some_and(|strings| {
            self.entries(DT_NEEDED).any(|name| is_sought(self.text(strings, name).to_bytes()))
        })
    }

    /// Visits the name and the addresses of each symbol that the object exports.
    pub(crate) fn exports(&self, mut visit: impl FnMut(&[u8], Range<usize>)) -> Option<()> {
        let (strings, symbols) = (self.table(DT_STRTAB)?, self.table(DT_SYMTAB)?);
        for index in 0..self.symbol_count()? {
            // SAFETY: the table has that many symbols.
            let symbol = unsafe { &*with_exposed_provenance::<Elf64_Sym>(symbols).add(index) };
            if symbol.st_shndx != UNDEFINED {
                let start = self.base.wrapping_add(symbol.st_value as usize);
                let name = self.text(strings, symbol.st_name as usize).to_bytes();
                visit(name, start..start.wrapping_add(symbol.st_size as usize));
            }
        }
        Some(())
    }

    /// Only a hash table says how long the symbol table is. In GNU's, an odd word ends each bucket's chain of symbols.
    fn symbol_count(&self) -> Option<usize> {
        // SAFETY: the table is mapped, and the indices are its own.
        let word =
            |table, index| unsafe { *with_exposed_provenance::<u32>(table).add(index) } as usize;
        let Some(table) = self.table(DT_GNU_HASH) else {
            return Some(word(self.table(DT_HASH)?, 1));
        };
        let (first_hashed, buckets) = (word(table, 1), 4 + 2 * word(table, 2));
        let chains = buckets + word(table, 0);
        let last_chain = (buckets..chains).map(|bucket| word(table, bucket)).max()?;
        let length = (last_chain.checked_sub(first_hashed)?..)
            .position(|at| word(table, chains + at) & 1 != 0)?;
        Some(last_chain + length + 1)
    }

    /// Visits each of the object's imports.
    pub(crate) fn imports(&self, visit: impl FnMut(Import<'_>)) -> Option<()> {
        self.bindings(|symbol| symbol.st_shndx == UNDEFINED, visit)
    }

    /// Visits the imports, and also the words through which the object uses its own exported symbols.
    pub(crate) fn references(&self, visit: impl FnMut(Import<'_>)) -> Option<()> {
        self.bindings(|_| true, visit)
    }

    fn bindings(
        &self,
        is_wanted: fn(&Elf64_Sym) -> bool,
        mut visit: impl FnMut(Import<'_>),
    ) -> Option<()> {
        let (strings, symbols) = (self.table(DT_STRTAB)?, self.table(DT_SYMTAB)?);
        for tags in [PLT_RELOCATIONS, DATA_RELOCATIONS] {
            let Some((table, size)) = self.table(tags.0).zip(self.entries(tags.1).next()) else {
                continue;
            };
            for at in (table..table + size).step_by(size_of::<[usize; 3]>()) {
                // SAFETY: the table is mapped.
                let [offset, info, addend] = unsafe { *with_exposed_provenance::<[usize; 3]>(at) };
                let word = self.base.wrapping_add(offset);
                // A pointer in a packed struct cannot be replaced atomically.
                if info >> 32 == 0 || addend != 0 || word % align_of::<usize>() != 0 {
                    continue;
                }
                // SAFETY: the upper half of `info` is an index into the symbol table.
                let symbol =
                    unsafe { &*with_exposed_provenance::<Elf64_Sym>(symbols).add(info >> 32) };
                if is_wanted(symbol) {
                    // SAFETY: the dynamic linker has written to this word.
                    let target = unsafe { with_exposed_provenance::<usize>(word).read_volatile() };
                    // Outside the PLT, a word that points into its own object is a variable that the program has set.
                    let is_unbound = tags == PLT_RELOCATIONS && self.holds(target);
                    let name = self.text(strings, symbol.st_name as usize);
                    visit(Import { name, word, target, is_unbound });
                }
            }
        }
        Some(())
    }
}

/// The address of the symbol value by which `dlsym` and the dynamic linker find `function`, and the value that makes
/// them find `other`.
pub(crate) fn export_of(function: usize, other: usize) -> Option<(usize, usize)> {
    // SAFETY: on success both outputs are filled.
    unsafe {
        let (mut object, mut symbol) = (std::mem::zeroed::<libc::Dl_info>(), std::ptr::null_mut());
        let address = with_exposed_provenance(function);
        let is_found = libc::dladdr1(address, &mut object, &mut symbol, RTLD_DL_SYMENT) != 0;
        let symbol = symbol.cast::<Elf64_Sym>().as_ref().filter(|_| is_found)?;
        let value = other.wrapping_sub(function).wrapping_add(symbol.st_value as usize);
        Some(((&raw const symbol.st_value).expose_provenance(), value))
    }
}

/// Stores a word that may be in a read-only page.
///
/// # Safety
/// A thread that reads the word must work correctly with either value.
pub(crate) unsafe fn store((address, value): (usize, usize)) -> std::io::Result<()> {
    with_writable(address..address + size_of::<usize>(), || {
        // SAFETY: the word is aligned and writable.
        unsafe { AtomicUsize::from_ptr(with_exposed_provenance_mut(address)) }
            .store(value, Ordering::Release);
    })
}
