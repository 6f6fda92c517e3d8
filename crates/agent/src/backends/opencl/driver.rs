//! A hooked driver's own functions, and the queries that the agent makes through them.

use opencl_sys::cl_icd::cl_icd_dispatch;
use opencl_sys::{CL_SUCCESS, cl_int};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::OnceLock;

pub(super) const MAX_DRIVERS: usize = 16;
pub(super) const ENTRIES: usize = size_of::<cl_icd_dispatch>() / size_of::<usize>();
const _: () = assert!(ENTRIES < crate::recorder::FIRST_INTERNED_NAME as usize);

pub(super) struct Driver {
    /// The address of the table that the driver's handles point to.
    table: usize,
    pub(super) index: usize,
    /// The table as it was before it was hooked. Entries that the driver lacks are `None`.
    pub(super) real: cl_icd_dispatch,
}

// SAFETY: the table holds only addresses of functions, and never changes.
unsafe impl Send for Driver {}
// SAFETY: as above.
unsafe impl Sync for Driver {}

static DRIVERS: [OnceLock<Driver>; MAX_DRIVERS] = [const { OnceLock::new() }; MAX_DRIVERS];

fn all() -> impl Iterator<Item = &'static Driver> {
    DRIVERS.iter().map_while(OnceLock::get)
}

impl Driver {
    /// Adds a driver. Calls must not overlap.
    pub(super) fn add(table: usize, functions: [usize; ENTRIES]) -> Option<&'static Self> {
        let index = all().count();
        // SAFETY: every field is a nullable pointer.
        let real = unsafe { std::mem::transmute::<[usize; ENTRIES], cl_icd_dispatch>(functions) };
        Some(DRIVERS.get(index)?.get_or_init(|| Self { table, index, real }))
    }

    #[inline]
    pub(super) fn with_table(table: usize) -> Option<&'static Self> {
        all().find(|driver| driver.table == table)
    }

    /// The driver with this index. Hooks are put in place only after their driver is added.
    pub(super) fn at(index: usize) -> &'static Self {
        DRIVERS[index].wait()
    }

    /// The driver of a handle through which a hook was reached.
    ///
    /// # Safety
    /// `handle` must be null or point to an OpenCL object.
    #[inline(always)]
    pub(super) unsafe fn of<H>(handle: *mut H) -> &'static Self {
        // SAFETY: an object begins with a pointer to its table.
        let table = unsafe { handle.cast::<*const cl_icd_dispatch>().as_ref() };
        match table {
            Some(&table) => {
                // SAFETY: as above.
                Self::with_table(table.addr()).unwrap_or_else(|| unsafe { Self::of_copy(table) })
            }
            None => Self::at(0),
        }
    }

    /// The driver of a table that is a copy of a hooked table. An entry whose hook differs for each driver identifies
    /// the driver.
    #[cold]
    unsafe fn of_copy(table: *const cl_icd_dispatch) -> &'static Self {
        // SAFETY: every table has a second entry.
        let mark = unsafe { table.cast::<usize>().add(1).read() };
        let marks =
            |driver: &Self| [driver.entries()[1], super::hooks::platform_info_hook(driver.index)];
        all().find(|driver| marks(driver).contains(&mark)).unwrap_or_else(|| Self::at(0))
    }

    pub(super) fn entries(&self) -> &[usize; ENTRIES] {
        // SAFETY: the table is that many pointers.
        unsafe { &*std::ptr::from_ref(&self.real).cast() }
    }
}

/// Calls one of a driver's own functions. Returns `CL_INVALID_OPERATION` if the driver lacks the function.
macro_rules! invoke {
    ($driver:expr, $function:ident($($argument:expr),*)) => {
        match $driver.real.$function {
            Some(function) => function($($argument),*),
            None => opencl_sys::CL_INVALID_OPERATION,
        }
    };
}

/// Turns a `clGet*Info` function and its leading arguments into what the `query` functions take.
macro_rules! asking {
    ($driver:expr, $function:ident($($argument:expr),*)) => {
        |room, to, size| $crate::backends::opencl::driver::invoke!($driver, $function($($argument,)* room, to, size))
    };
}
pub(super) use {asking, invoke};

/// Queries a value of fixed size. The value starts as zero, because some drivers succeed without writing it.
#[inline]
pub(super) fn query<T: Default>(
    ask: impl Fn(usize, *mut c_void, *mut usize) -> cl_int,
) -> Option<T> {
    let mut value = T::default();
    (ask(size_of::<T>(), (&raw mut value).cast(), null_mut()) == CL_SUCCESS).then_some(value)
}

pub(super) fn query_list<T: Clone + Default>(
    ask: impl Fn(usize, *mut c_void, *mut usize) -> cl_int,
) -> Option<Vec<T>> {
    let mut bytes = 0;
    if ask(0, null_mut(), &mut bytes) != CL_SUCCESS {
        return None;
    }
    let mut list = vec![T::default(); bytes / size_of::<T>()];
    let room = size_of_val(list.as_slice());
    (room == 0 || ask(room, list.as_mut_ptr().cast(), null_mut()) == CL_SUCCESS).then_some(list)
}

pub(super) fn query_text(ask: impl Fn(usize, *mut c_void, *mut usize) -> cl_int) -> Option<String> {
    let bytes = query_list::<u8>(ask)?;
    Some(super::call::text(bytes.split(|&byte| byte == 0).next()?))
}
