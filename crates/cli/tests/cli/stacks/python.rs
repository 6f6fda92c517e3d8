//! Python's frames and PyTorch's module paths, against `traceback` and `named_modules()` in each supported CPython.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;

use kernelscope_testkit::cpython;
use kernelscope_trace::{Batch, Cut, Frame, Kind, Language, NameId, Owner, StackLabels, Trace};
use serde_json::{Value, json};

use crate::support::{Scene, TRACE, argv, number, workload};

const MOST_FRAMES: usize = 512;
/// The size of the allocations that have no truth.
const UNCHECKED: u64 = 1;
const SYSTEM_PYTHON: &str = "/usr/bin/python3";

macro_rules! files {
    ($($place:literal = $name:literal),* $(,)?) => { [$(($place, include_str!(concat!("python/", $name)))),*] };
}

macro_rules! for_each_python {
    ($($name:ident: $version:literal,)+) => {
        $(mod $name {
            #[test]
            fn frames_equal_the_traceback() {
                super::frames_equal_the_traceback($version);
            }

            #[test]
            fn module_paths_equal_named_modules() {
                super::Recorded::of($version, &[], &["modules.py"]).check_truths(1800);
            }

            #[test]
            fn calls_during_shutdown_are_safe() {
                super::calls_during_shutdown_are_safe($version);
            }
        })+
    };
}

for_each_python! {
    v3_9: "3.9",
    v3_10: "3.10",
    v3_11: "3.11",
    v3_12: "3.12",
    v3_13: "3.13",
    v3_13t: "3.13t",
    v3_14: "3.14",
    v3_14t: "3.14t",
}

/// A scene whose folder has the workloads.
fn scene() -> Scene {
    // glibc overwrites freed memory, so that a read of a freed thread state would not go unnoticed.
    let tunables = "glibc.malloc.perturb=85:glibc.malloc.tcache_count=0";
    let scene = Scene::null().with("GLIBC_TUNABLES", tunables);
    for (place, text) in files![
        "daemon.c" = "daemon.c",
        "embed.c" = "embed.c",
        "frames.py" = "frames.py",
        "gpu.py" = "gpu.py",
        "loader_lock.py" = "loader_lock.py",
        "modules.py" = "modules.py",
        "refuse_reads.py" = "refuse_reads.py",
        "shutdown.py" = "shutdown.py",
        "torch/nn/modules/module.py" = "stand_in_module.py",
        "torch/utils/checkpoint.py" = "stand_in_checkpoint.py",
    ] {
        fs::create_dir_all(scene.path(place).parent().unwrap()).unwrap();
        fs::write(scene.path(place), text).unwrap();
    }
    scene
}

fn python(version: &str, arguments: &[&str]) -> Vec<OsString> {
    [vec![cpython(version).join("bin/python").into()], argv(arguments)].concat()
}

fn compile(scene: &Scene, arguments: &[&str]) {
    scene.bare(&argv(&[&["cc", "-O2", "-g"], arguments].concat())).run().expect_status(0);
}

struct Allocation {
    call: NameId,
    /// From the innermost outwards.
    frames: Vec<Frame>,
    labels: StackLabels,
}

impl Allocation {
    /// The Python frames, in the form of a truth.
    fn python_frames(&self) -> Vec<Value> {
        let frames = self.frames.iter().filter(|frame| frame.language == Language::Python);
        frames
            .map(|it| json!([it.file.as_deref().unwrap_or_default(), it.function, it.line]))
            .collect()
    }

    fn functions(&self, is_wanted: impl Fn(&Frame) -> bool) -> Vec<&str> {
        let frames = self.frames.iter().filter(|frame| is_wanted(frame));
        frames.map(|frame| frame.function.as_deref().unwrap_or("?")).collect()
    }
}

struct Recorded {
    /// By their size.
    allocations: BTreeMap<u64, Vec<Allocation>>,
    truths: Vec<Value>,
}

impl Recorded {
    fn of(version: &str, options: &[&str], arguments: &[&str]) -> Self {
        Self::run(&scene(), options, &python(version, arguments))
    }

    fn run(scene: &Scene, options: &[&str], program: &[OsString]) -> Self {
        let run = scene
            .profiled_with(&[&["-o", TRACE], options].concat(), program)
            .run()
            .expect_status(0);
        assert!(!run.stderr.contains("Traceback"), "{}", run.stderr);
        let truths = run.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let (mut trace, mut batch) = (Trace::open(scene.path(TRACE)).unwrap(), Batch::default());
        let (stacks, mut allocations) = (trace.stacks().clone(), BTreeMap::<_, Vec<_>>::new());
        while trace.read(&mut batch).unwrap() {
            for event in batch.events().iter().filter(|event| event.kind() == Some(Kind::Allocate))
            {
                let call = event.call().unwrap();
                let stack = batch
                    .dictionary
                    .stacks_of(call)
                    .stack
                    .and_then(|id| stacks.find(batch.process, id));
                let frames =
                    stack.iter().flat_map(|&it| stacks.frames_of(it).rev().cloned()).collect();
                let labels = stack.map(|it| stacks.stack(it).labels.clone()).unwrap_or_default();
                allocations.entry(event.detail().bytes().unwrap()).or_default().push(Allocation {
                    call,
                    frames,
                    labels,
                });
            }
        }
        Self { allocations, truths }
    }

    #[track_caller]
    fn allocation(&self, size: u64) -> &Allocation {
        let Some([only]) = self.allocations.get(&size).map(Vec::as_slice) else {
            panic!("not one allocation of {size} bytes")
        };
        only
    }

    fn check_truths(&self, at_least: usize) {
        assert!(self.truths.len() >= at_least, "only {} calls", self.truths.len());
        for truth in &self.truths {
            let (found, frames) =
                (self.allocation(number(truth, "size")), truth["frames"].as_array().unwrap());
            assert_eq!(found.python_frames(), frames[..frames.len().min(MOST_FRAMES)]);
            assert_eq!(found.labels.module.as_deref(), truth["module"].as_str(), "{truth}");
            if frames.len() > MOST_FRAMES {
                assert_eq!(found.labels.cut, Some(Cut::TooDeep));
            } else if frames.len() < 20 {
                assert_eq!(found.labels.cut, None, "{truth}");
            }
        }
    }
}

fn frames_equal_the_traceback(version: &str) {
    let recorded = Recorded::of(version, &[], &["frames.py"]);
    recorded.check_truths(300);

    let interpreter = cpython(version).join("bin/python").canonicalize().unwrap();
    for frame in recorded.allocations.values().flatten().flat_map(|it| &it.frames) {
        assert_ne!(frame.library.as_deref(), interpreter.to_str(), "{frame:?}");
    }

    // `callbacks` calls `qsort` through ctypes, which calls `compare`, which calls `callbacks`.
    let nested: Vec<_> =
        recorded.truths.iter().filter(|truth| truth["qsort_calls"].is_u64()).collect();
    assert_eq!(nested.len(), 3);
    for truth in nested {
        let frames = &recorded.allocation(number(truth, "size")).frames;
        let mut order: Vec<_> = frames.iter().map(|frame| frame.language).collect();
        let python_runs = order.chunk_by(|a, b| a == b).filter(|run| run[0] == Language::Python);
        let lengths: Vec<_> = python_runs.map(<[_]>::len).collect();
        assert_eq!(
            lengths,
            [vec![1], vec![2; number(truth, "qsort_calls") as usize]].concat(),
            "{frames:#?}"
        );
        order.dedup();
        assert_eq!(order.last(), Some(&Language::Native), "{frames:#?}");
    }

    let from_equal_code = &recorded.allocations[&UNCHECKED];
    assert_eq!(from_equal_code.len(), 1000);
    assert_eq!(from_equal_code.iter().map(|it| it.call.get()).collect::<BTreeSet<_>>().len(), 1);
}

fn calls_during_shutdown_are_safe(version: &str) {
    let scene = scene();
    compile(&scene, &["-shared", "-fPIC", "daemon.c", "-o", "daemon.so"]);
    let recorded = Recorded::run(&scene, &[], &python(version, &["shutdown.py", "./daemon.so"]));
    recorded.check_truths(1);
    let innermost = recorded.allocations[&UNCHECKED]
        .iter()
        .map(|it| it.functions(|frame| frame.language == Language::Python).first().copied());
    assert_eq!(innermost.collect::<BTreeSet<_>>(), [None, Some("daemon")].into());
}

#[test]
fn python_frames_alone_are_the_same() {
    let recorded = Recorded::of("3.12", &["--stacks", "python"], &["frames.py"]);
    recorded.check_truths(300);
    let mut frames = recorded.allocations.values().flatten().flat_map(|it| &it.frames);
    assert!(frames.all(|frame| frame.language == Language::Python));
}

#[test]
fn module_paths_need_no_process_vm_readv() {
    Recorded::of("3.12", &[], &["refuse_reads.py"]).check_truths(1800);
}

#[test]
fn an_embedded_python_is_merged_into_the_programs_frames() {
    let scene = scene();
    let setting = |names: &str| {
        let script = format!(
            "import sysconfig; print(*sysconfig.get_config_vars({names}), sep='/', end='')"
        );
        scene.bare(&argv(&[SYSTEM_PYTHON, "-c", &script])).run().expect_status(0).stdout
    };
    let [headers, archive, shared] =
        ["'INCLUDEPY'", "'LIBPL', 'LIBRARY'", "'LIBPL', 'LDLIBRARY'"].map(setting);
    let whole = format!("-Wl,--whole-archive,{archive},--no-whole-archive");
    let script = "import sys\ndef work():\n    sys.allocate(3)\nwork()";
    for (flags, opened) in [
        (vec!["-Wl,--no-as-needed", &shared], None),
        (vec!["-no-pie", "-rdynamic", &whole, "-lexpat", "-lz", "-lm"], None),
        (vec![], Some(shared.as_str())),
    ] {
        compile(
            &scene,
            &[&["embed.c", "-o", "embed", "-I", &headers, "-lOpenCL"], &flags[..]].concat(),
        );
        let recorded =
            Recorded::run(&scene, &[], &argv(&[&["./embed", script], opened.as_slice()].concat()));
        let functions = |size| {
            let is_users =
                |frame: &Frame| frame.language == Language::Python || frame.owner == Owner::User;
            let mut functions = recorded.allocation(size).functions(is_users);
            functions.retain(|&function| function != "_start");
            functions
        };
        assert_eq!(
            functions(3),
            ["allocate", "work", "<module>", "run_script", "main"],
            "{flags:?}"
        );
        assert_eq!([functions(2), functions(4)], [["main"]; 2], "{flags:?}");
        assert_eq!(recorded.allocation(3).python_frames()[0], json!(["<string>", "work", 3]));
    }
}

#[test]
fn an_unknown_python_gives_native_frames_and_says_so() {
    let cpython = "void Py_IsInitialized(void) {} char _PyRuntime[4096], PyCode_Type[4096];
        const char *Py_GetVersion(void) { return VERSION; }";
    for (library, source, version) in [
        ("libpython3.99.so", cpython, "3.99.0"),
        ("libpython3.8.so", cpython, "3.8.18"),
        // Its code objects do not have the size that they should.
        ("libpython3.12d.so", cpython, "3.12.0"),
        ("libpypy3.11-c.so", "void PyPy_IsInitialized(void) {}", ""),
    ] {
        let scene = Scene::null();
        fs::write(scene.path("python.c"), source).unwrap();
        compile(
            &scene,
            &["-shared", "-fPIC", "python.c", "-o", library, &format!("-DVERSION=\"{version}\"")],
        );
        let program =
            [argv(&["env", &format!("LD_PRELOAD=./{library}")]), workload("clwork storm 3")]
                .concat();
        let recorded = Recorded::run(&scene, &[], &program);
        let allocation = &recorded.allocations.values().next().unwrap()[0];
        assert_eq!(allocation.labels.cut, Some(Cut::UnknownPython), "{library}");
        assert!(
            allocation.functions(|frame| frame.owner == Owner::User).contains(&"main"),
            "{library}"
        );
    }
}

#[test]
fn a_call_with_the_gil_does_not_need_the_dynamic_linkers_lock() {
    assert_eq!(Recorded::of("3.12", &[], &["loader_lock.py"]).allocations[&UNCHECKED].len(), 11);
}

#[test]
fn a_script_that_was_edited_during_the_run_shows_no_source() {
    for (edit, is_shown) in
        [("", true), ("time.sleep(0.05); open(__file__, 'a').write('#')", false)]
    {
        let scene = scene();
        let script = format!("import time\n{edit}\nimport gpu\ngpu.allocate(*gpu.arguments(1))\n");
        fs::write(scene.path("edited.py"), script).unwrap();
        let recorded = Recorded::run(&scene, &[], &python("3.12", &["edited.py"]));
        let frames = &recorded.allocations[&UNCHECKED][0].frames;
        let site = frames.iter().find(|frame| frame.owner == Owner::User).unwrap();
        assert_eq!((site.line, site.source_hash.is_some()), (Some(4), is_shown));
    }
}
