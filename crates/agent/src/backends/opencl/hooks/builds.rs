//! Builds, compiles and links. If a build has a callback, the build may continue after its call returns.

use super::programs::{PROGRAMS, Program};
use crate::backends::opencl::call::{Call, ErrorDetails, c_text, slice, text, write_refusal};
use crate::backends::opencl::driver::{Driver, asking, query, query_list, query_text};
use crate::recorder::now_ns;
use crate::sys::guard::{contain, lock};
use kernelscope_record::attributes::{key, put_some};
use kernelscope_record::region::Slot;
use kernelscope_record::{Event, Flags, Kind, Record, State, Status};
use opencl_sys::*;
use std::collections::VecDeque;
use std::ffi::{c_char, c_void};
use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex};
use xxhash_rust::xxh64::xxh64;

type Callback = unsafe extern "C" fn(cl_program, *mut c_void);

/// The latest builds whose callbacks have run. The builds are kept for a driver that calls back once for each device.
pub(super) static NOTIFIED: Mutex<VecDeque<Arc<Build>>> = Mutex::new(VecDeque::new());
const NOTIFIED_KEPT: usize = 1024;

hooks! { |call, real|
    fn clBuildProgram(
        program: cl_program, device_count: cl_uint, optional_devices: *const cl_device_id,
        optional_options: *const c_char, notify: Option<Callback>, optional_data: *mut c_void,
    ) -> cl_int as Raw => {
        // SAFETY: OpenCL requires the options to be null or a C string.
        let job = unsafe { Job::new(Made::InPlace(program), optional_options, CL_BUILD_PROGRAM_FAILURE) };
        build(&call, job, (notify, optional_data), |notify, data| {
            // SAFETY: the arguments are the program's, except that `build` may pass its own callback and data.
            (unsafe { real(program, device_count, optional_devices, optional_options, notify, data) }, program)
        }).0
    }

    fn clCompileProgram(
        program: cl_program, device_count: cl_uint, optional_devices: *const cl_device_id,
        optional_options: *const c_char, header_count: cl_uint, optional_headers: *const cl_program,
        optional_names: *mut *const c_char, notify: Option<Callback>, optional_data: *mut c_void,
    ) -> cl_int as Raw => {
        // SAFETY: OpenCL requires the options to be null or a C string.
        let job = unsafe { Job::new(Made::InPlace(program), optional_options, CL_COMPILE_PROGRAM_FAILURE) };
        let (devices, options, headers, names) = (optional_devices, optional_options, optional_headers, optional_names);
        build(&call, job, (notify, optional_data), |notify, data| {
            // SAFETY: the arguments are the program's, except that `build` may pass its own callback and data.
            (unsafe { real(program, device_count, devices, options, header_count, headers, names, notify, data) }, program)
        }).0
    }

    fn clLinkProgram(
        context: cl_context, device_count: cl_uint, optional_devices: *const cl_device_id,
        optional_options: *const c_char, input_count: cl_uint, inputs: *const cl_program,
        notify: Option<Callback>, optional_data: *mut c_void, optional_status: *mut cl_int,
    ) -> cl_program as Raw => {
        // SAFETY: OpenCL requires `input_count` inputs, and the options to be null or a C string.
        let job = unsafe { Job::new(Made::Linked(slice(inputs, input_count)), optional_options, CL_LINK_PROGRAM_FAILURE) };
        let (devices, options) = (optional_devices, optional_options);
        build(&call, job, (notify, optional_data), |notify, data| {
            let mut own = CL_SUCCESS;
            let status = if optional_status.is_null() { &raw mut own } else { optional_status };
            // SAFETY: the arguments are the program's, except for the status pointer and `build`'s callback and data.
            let program = unsafe { real(context, device_count, devices, options, input_count, inputs, notify, data, status) };
            // SAFETY: the driver has written the status. A failed link can return a program too.
            (unsafe { *status }, program)
        }).1
    }
}

#[derive(Clone, Copy)]
enum Made<'a> {
    InPlace(cl_program),
    Linked(&'a [cl_program]),
}

struct Job<'a> {
    made: Made<'a>,
    options: *const c_char,
    /// The error code that this kind of build returns when compilation fails.
    failure: cl_int,
}

impl<'a> Job<'a> {
    /// # Safety
    /// `options` must be null, or a C string that outlives the result.
    unsafe fn new(made: Made<'a>, options: *const c_char, failure: cl_int) -> Self {
        Self { made, options, failure }
    }
}

/// The state that a build's call and its callback share. Whichever finishes second closes the record.
pub(super) struct Build {
    driver: &'static Driver,
    options: Option<String>,
    failure: cl_int,
    callback: Option<Callback>,
    data: *mut c_void,
    progress: Mutex<Progress>,
}

// SAFETY: `data` is only handed back to the program, on the thread that the driver chooses.
unsafe impl Send for Build {}
// SAFETY: as above.
unsafe impl Sync for Build {}

#[derive(Default)]
struct Progress {
    /// A linked program, until the call or the callback has learned its handle.
    unregistered: Option<Program>,
    /// The record, once the call has returned and the callback is still to come.
    returned: Option<Slot>,
    /// Whether the callback has run, with the build log if the build failed.
    notified: Option<Option<String>>,
    /// Whether the callback's reference has gone to [`NOTIFIED`].
    is_retired: bool,
}

/// What is known of the program that a build produces. A linked program is hashed by its inputs, since it has no
/// source.
fn describe(made: Made<'_>, options: Option<&str>) -> Program {
    match made {
        Made::InPlace(program) => {
            let with_options = |program: &mut Program| {
                program.options = options.map(Arc::from);
                program.clone()
            };
            PROGRAMS.with(program, with_options).unwrap_or_default()
        }
        Made::Linked(inputs) => {
            let inputs: Vec<Program> =
                inputs.iter().map(|&it| PROGRAMS.get(it).unwrap_or_default()).collect();
            let mix = |hash, input: &Program| Some(xxh64(&input.hash?.to_le_bytes(), hash));
            let all_options =
                inputs.iter().filter_map(|input| input.options.as_deref()).chain(options);
            let all_options: Vec<&str> =
                all_options.filter(|options| !options.is_empty()).collect();
            Program {
                hash: inputs.iter().try_fold(0, mix),
                options: Some(text(all_options.join(" ").as_bytes()).into()),
                device: inputs.first().and_then(|input| input.device),
            }
        }
    }
}

fn build(
    call: &Call<'_>,
    job: Job<'_>,
    (callback, data): (Option<Callback>, *mut c_void),
    real: impl FnOnce(Option<Callback>, *mut c_void) -> (cl_int, cl_program),
) -> (cl_int, cl_program) {
    let rebuilt =
        if let Made::InPlace(program) = job.made { program } else { std::ptr::null_mut() };
    let earlier = contain(|| PROGRAMS.get(rebuilt)).flatten();
    let begun = contain(|| {
        // SAFETY: `Job::new` requires null or a C string.
        let options = unsafe { c_text(job.options) };
        let program = describe(job.made, Some(options.as_deref().unwrap_or_default()));
        let mut attributes = Vec::new();
        put_some(&mut attributes, key::PROGRAM_HASH, program.hash);
        put_some(&mut attributes, key::OPTIONS, options.as_deref());
        let event = Event::new(Kind::Compile, Flags::NONE, call.name_with_stack(), 0)
            .with_device(program.device);
        let open =
            call.recorder.open(Record { event: &event, waits: &[], attributes: &attributes });
        let unregistered = matches!(job.made, Made::Linked(_)).then_some(program);
        let progress = Mutex::new(Progress { unregistered, ..Progress::default() });
        (
            Arc::new(Build {
                driver: call.driver,
                options,
                failure: job.failure,
                callback,
                data,
                progress,
            }),
            open,
        )
    });
    let Some((build, open)) = begun else { return real(callback, data) };
    // Only the callback drops its reference: after an error, a driver may or may not run the callback.
    let (code, program) = match callback {
        Some(_) => real(Some(notified), Arc::into_raw(Arc::clone(&build)).cast_mut().cast()),
        None => real(None, data),
    };
    let end_ns = now_ns();
    let slot = open.and_then(|open| open.returned(end_ns));
    contain(|| {
        build.register(program);
        if code != CL_SUCCESS {
            // Any kernels that can still be created come from the previous build.
            PROGRAMS.with(rebuilt, |program| *program = earlier.unwrap_or_default());
            let built = if code == build.failure { program } else { std::ptr::null_mut() };
            // SAFETY: a driver that got as far as a failed build has accepted the program.
            let log = unsafe { failure_log(call.driver, built) };
            let details = || ErrorDetails { subject: build.subject(), log };
            return call.refuse_open(slot, code, details);
        }
        let mut progress = lock(&build.progress);
        match (slot, progress.notified.take()) {
            (Some(slot), None) if callback.is_some() => {
                progress.returned.insert(slot).advance(State::Running, 1)
            }
            (Some(slot), log) => build.end(slot, end_ns, log.flatten()),
            (None, _) => {}
        }
    });
    contain(|| drop(build));
    (code, program)
}

unsafe extern "C" fn notified(program: cl_program, build: *mut c_void) {
    // SAFETY: a reference to the build was leaked for this, and the first call takes it over.
    let build = ManuallyDrop::new(unsafe { Arc::from_raw(build.cast_const().cast::<Build>()) });
    let (callback, data) = (build.callback, build.data);
    contain(|| {
        build.register(program);
        // SAFETY: the driver has just passed the program.
        let (end_ns, log) = (now_ns(), unsafe { failure_log(build.driver, program) });
        let mut progress = lock(&build.progress);
        match progress.returned.take() {
            Some(slot) => build.end(slot, end_ns, log),
            None => progress.notified = Some(log),
        }
        let is_first = !std::mem::replace(&mut progress.is_retired, true);
        drop(progress);
        if is_first {
            let mut builds = lock(&NOTIFIED);
            if builds.len() >= NOTIFIED_KEPT {
                builds.pop_front();
            }
            builds.push_back(ManuallyDrop::into_inner(build));
        }
    });
    if let Some(callback) = callback {
        // SAFETY: this is the call that the driver would have made.
        unsafe { callback(program, data) };
    }
}

impl Build {
    fn register(&self, handle: cl_program) {
        let unregistered = lock(&self.progress).unregistered.take_if(|_| !handle.is_null());
        if let Some(program) = unregistered {
            PROGRAMS.insert(handle, program);
        }
    }

    fn subject(&self) -> Option<String> {
        self.options.as_ref().filter(|it| !it.is_empty()).map(|it| format!("options=\"{it}\""))
    }

    fn end(&self, slot: Slot, end_ns: u64, failure_log: Option<String>) {
        let event = slot.event();
        slot.set_seen(end_ns);
        slot.close(Status::new(if failure_log.is_some() { State::Withdrawn } else { State::Done }));
        if let Some(log) = failure_log {
            let arguments = self.subject().unwrap_or_default();
            write_refusal(event.with_host_end(end_ns), self.failure, &arguments, Some(&log));
        }
    }
}

/// The logs of the devices for which the program failed to build, if there are any.
unsafe fn failure_log(driver: &Driver, program: cl_program) -> Option<String> {
    if program.is_null() {
        return None;
    }
    // SAFETY: the program is the driver's, and so are the devices that it lists.
    let mut logs: Vec<String> = unsafe {
        let failed = |&device: &cl_device_id| {
            query(asking!(driver, clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_STATUS)))
                == Some(CL_BUILD_ERROR)
        };
        let log = |device| {
            query_text(asking!(
                driver,
                clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG)
            ))
        };
        let devices = query_list(asking!(driver, clGetProgramInfo(program, CL_PROGRAM_DEVICES)))?;
        devices.into_iter().filter(failed).map(|device| log(device).unwrap_or_default()).collect()
    };
    logs.dedup();
    (!logs.is_empty()).then(|| text(logs.join("\n").trim_end().as_bytes()))
}
