//! Native stacks, against glibc's `backtrace`, binutils' `addr2line`, and the lines that the workloads mark.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use kernelscope_testkit::toolkit;
use kernelscope_trace::{Cut, Frame, Kind, Owner, Unresolved, source_hash};

use super::recorded::{count, counts};
use crate::support::{Outcome, Scene, argv};

const SOURCES: &[(&str, &str)] = &[
    ("workload.h", include_str!("../../../../testkit/workloads/workload.h")),
    ("calls.c", include_str!("native/calls.c")),
    ("plugin.c", include_str!("native/plugin.c")),
    ("sites.cpp", include_str!("native/sites.cpp")),
    ("sites.cu", include_str!("native/sites.cu")),
    ("sites.rs", include_str!("native/sites.rs")),
];

const CALLS: &str = "cc -O2 -fomit-frame-pointer calls.c -o calls -pthread -lOpenCL -ldl";
const PLUGIN: &str = "cc -O2 -g -shared -fPIC plugin.c";

fn shell(scene: &Scene, script: &str) -> Outcome {
    scene.bare(&argv(&["sh", "-ec", script])).run().expect_status(0)
}

/// A scene with the sources, in which `script` has run.
fn built(scene: Scene, script: &str) -> Scene {
    SOURCES.iter().for_each(|(name, text)| fs::write(scene.path(name), text).unwrap());
    shell(&scene, script);
    scene
}

fn record(scene: &Scene, words: &[&str]) -> Outcome {
    scene.profiled(&argv(words)).run().expect_status(0)
}

/// How many launches have each description. The frames are innermost first.
fn launches(
    scene: &Scene,
    describe: impl Fn(&[&Frame], Option<Cut>) -> String,
) -> BTreeMap<String, u64> {
    count(scene, |call| {
        let stack =
            (call.kind == Kind::Kernel).then(|| call.stack.expect("a launch has a stack"))?;
        Some(describe(
            &Vec::from_iter(call.stacks.frames_of(stack).rev()),
            call.stacks.stack(stack).labels.cut,
        ))
    })
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}

fn function(frame: &Frame) -> &str {
    frame.function.as_deref().unwrap_or("?")
}

/// Each frame as `function file:line` if it has a line, and otherwise as its library.
fn recorded_stacks(scene: &Scene) -> BTreeMap<String, u64> {
    let describe = |frame: &&Frame| match frame.file.as_ref().zip(frame.line) {
        Some((file, line)) => format!("{} {}:{line}\n", function(frame), file_name(file)),
        None => format!("{}\n", file_name(frame.library.as_ref().unwrap())),
    };
    launches(scene, |frames, cut| {
        frames.iter().map(describe).chain(cut.map(|it| format!("{it:?}"))).collect()
    })
}

/// The same for the stacks that `calls` printed. `with_lines` is a build of the same code that has its lines.
fn true_stacks(scene: &Scene, printed: &str, with_lines: &str) -> BTreeMap<String, u64> {
    let own = BTreeSet::from_iter(
        printed.split_whitespace().filter_map(|it| it.strip_prefix("./calls+")),
    );
    let listing = shell(
        scene,
        &format!("addr2line -afise {with_lines} {}", Vec::from_iter(own.clone()).join(" ")),
    );
    let describe = |frame: &[&str]| match frame[1].split(' ').next().unwrap() {
        place if place.ends_with('?') => "calls\n".into(),
        place => format!("{} {place}\n", frame[0]),
    };
    let frames = |text: &str| {
        Vec::from_iter(text.lines().skip(1)).chunks(2).map(describe).collect::<String>()
    };
    let own =
        BTreeMap::from_iter(own.into_iter().zip(listing.stdout.split("0x").skip(1).map(frames)));
    let mut stacks = BTreeMap::new();
    for line in printed.lines() {
        let frames = line.split_whitespace().map(|frame| match frame.rsplit_once('+').unwrap() {
            ("./calls", address) => own[address].clone(),
            (library, _) => format!("{}\n", file_name(library)),
        });
        *stacks.entry(frames.collect()).or_default() += 1;
    }
    stacks
}

#[track_caller]
fn expect_true_stacks(scene: &Scene, scenario: &str, with_lines: &str) -> usize {
    let truth = true_stacks(scene, &record(scene, &["./calls", scenario]).stdout, with_lines);
    let recorded = recorded_stacks(scene);
    let first_missing = |from: &BTreeMap<String, u64>, all: &BTreeMap<String, u64>| {
        all.clone().into_iter().find(|(stack, count)| from.get(stack) != Some(count))
    };
    assert_eq!((first_missing(&recorded, &truth), first_missing(&truth, &recorded)), (None, None));
    truth.len()
}

#[test]
fn stacks_are_glibcs_through_inlining_threads_forks_signals_and_fibres() {
    let scene = built(Scene::null(), &format!("{CALLS} -g"));
    assert!(expect_true_stacks(&scene, "shapes", "calls") > 150);
}

#[test]
fn lines_are_found_wherever_the_build_put_them() {
    let scene = built(Scene::null(), &format!("{CALLS} -g -no-pie; cp calls whole"));
    let separate = "objcopy --only-keep-debug whole calls.debug; objcopy -S --add-gnu-debuglink=calls.debug whole calls";
    for script in [
        "objcopy --compress-debug-sections=zlib whole calls",
        separate,
        &format!(
            "objcopy -R .note.gnu.build-id whole; {separate}; mkdir .debug; mv calls.debug .debug"
        ),
        &format!("{CALLS} -gdwarf-4 -no-pie -gsplit-dwarf"),
        "dwp -e calls; rm *.dwo",
    ] {
        shell(&scene, script);
        assert!(expect_true_stacks(&scene, "few", "whole") > 10, "{script}");
    }
    shell(&scene, &format!("{CALLS} -g -flto -flto-partition=one"));
    assert!(expect_true_stacks(&scene, "few", "calls") > 10);
}

#[test]
fn a_stack_that_cannot_be_followed_is_cut_and_says_why() {
    let scene = built(Scene::null(), CALLS);
    record(&scene, &["./calls", "broken"]);
    let stacks = launches(&scene, |frames, cut| {
        let mut functions = Vec::from_iter(frames.iter().map(|it| function(it)));
        functions.dedup();
        format!("{} {} {cut:?}", frames.len(), functions.join(" "))
    });
    let expected = [
        ("512 silent_leaf recurse Some(TooDeep)", 2),
        ("2 silent_leaf without_tables Some(NoUnwindTables)", 2),
        ("1 silent_leaf Some(NoUnwindTables)", 2),
        ("2 silent_leaf with_return_address Some(Corrupt)", 12),
        ("2 silent_leaf with_frame_pointer Some(Corrupt)", 14),
    ];
    assert_eq!(stacks, counts(expected));
}

/// The frame of the library that called back into the program.
fn plugin_frames(scene: &Scene) -> BTreeMap<String, u64> {
    launches(scene, |frames, cut| {
        let Frame { library, line, unresolved, .. } = frames[1];
        let library = Path::new(library.as_ref().unwrap());
        assert_eq!(library.parent().unwrap(), scene.path("").canonicalize().unwrap());
        assert!(cut.is_none() && frames.iter().any(|it| function(it) == "main"), "{frames:?}");
        format!(
            "{} {} {line:?} {unresolved:?}",
            library.file_name().unwrap().display(),
            function(frames[1])
        )
    })
}

#[test]
fn a_library_at_an_unloaded_librarys_address_has_its_own_frames() {
    let plugins = format!("{PLUGIN} -DNAME=one -o one.so; {PLUGIN} -DNAME=two -o two.so");
    let scene = built(Scene::null(), &format!("{CALLS}; {plugins}"));
    let printed = record(
        &scene,
        &["./calls", "reload", "./one.so", "./two.so", "./one.so", "./two.so", "./two.so"],
    )
    .stdout;
    let addresses = Vec::from_iter(printed.lines());
    assert!(addresses[1] == addresses[2] && addresses[2] == addresses[3], "{printed}");
    assert_eq!(
        plugin_frames(&scene),
        counts([("one.so one Some(3) None", 2), ("two.so two Some(3) None", 3)])
    );
    record(&scene, &["./calls", "fork-while-launching", "./one.so", "./two.so"]);
}

#[test]
fn a_stripped_deleted_or_replaced_library_never_gives_another_functions_name() {
    let scene = built(Scene::null(), CALLS);
    let found = "it.so one Some(3) None";
    let [stripped, gone] =
        [Unresolved::Stripped, Unresolved::FileGone].map(|it| format!("it.so ? None Some({it:?})"));
    for build_id in ["sha1", "none"] {
        let plugin = format!("{PLUGIN} -Wl,--build-id={build_id}");
        shell(&scene, &format!("{plugin} -DNAME=one -o one.so; {plugin} -DNAME=two -o two.so"));
        // The launcher can read a deleted file for as long as the process runs.
        for (prepare, disturb, allowed) in [
            ("cp one.so it.so", "true", &[found][..]),
            ("strip one.so -o it.so", "true", &[&stripped]),
            ("cp one.so it.so", "rm it.so", &[found, &gone]),
            ("cp one.so it.so", "rm it.so; cp two.so it.so", &[found, &gone]),
        ] {
            shell(&scene, prepare);
            record(&scene, &["./calls", "disturb", "./it.so", disturb]);
            let frames = Vec::from_iter(plugin_frames(&scene).into_keys());
            assert!(frames.len() == 1 && allowed.contains(&&*frames[0]), "{disturb}: {frames:?}");
        }
    }
}

/// Each launch's site as the last part of its function's name, and its line.
fn sites(scene: &Scene, source: &str) -> BTreeMap<String, u64> {
    launches(scene, |frames, _| {
        let Some(site) = frames.iter().find(|it| it.owner == Owner::User) else {
            return "none".into();
        };
        if let Some(file) = &site.file {
            assert_eq!(
                (file_name(file), site.source_hash),
                (source, source_hash(&scene.path(source)))
            );
        }
        format!("{} {:?}", function(site).rsplit("::").next().unwrap(), site.line)
    })
}

/// The same for the lines that end with `// site: FUNCTION`.
fn marked_sites(scene: &Scene, source: &str) -> BTreeMap<String, u64> {
    let text = fs::read_to_string(scene.path(source)).unwrap();
    let site = |(line, text): (u32, &str)| {
        Some((format!("{} Some({line})", text.split_once("// site: ")?.1), 1))
    };
    (1..).zip(text.lines()).filter_map(site).collect()
}

fn functions(scene: &Scene) -> String {
    launches(scene, |frames, _| frames.iter().map(|it| format!("{}\n", function(it))).collect())
        .into_keys()
        .collect()
}

#[test]
fn a_cpp_site_is_outside_the_headers_that_were_inlined() {
    let scene = built(Scene::null(), "c++ -O2 -g sites.cpp -o sites -pthread -lOpenCL");
    record(&scene, &["./sites"]);
    assert_eq!(sites(&scene, "sites.cpp"), marked_sites(&scene, "sites.cpp"));
    let functions = functions(&scene);
    let expected =
        "cl::CommandQueue::enqueueNDRangeKernel\nmodel::Layer<int>::forward\nmodel::train\nmain\n";
    assert!(functions.contains(expected), "{functions}");

    let source = fs::File::options().append(true).open(scene.path("sites.cpp")).unwrap();
    source.set_modified(SystemTime::now() + Duration::from_secs(5)).unwrap();
    record(&scene, &["./sites"]);
    let hashes =
        launches(&scene, |frames, _| frames.iter().any(|it| it.source_hash.is_some()).to_string());
    assert_eq!(hashes, counts([("false", 2)]), "the source was edited after the build");

    shell(&scene, "strip -g sites");
    record(&scene, &["./sites"]);
    // Without lines, nothing shows the lambda that was inlined into `std::function`.
    assert_eq!(sites(&scene, "sites.cpp"), counts([("train None", 1), ("none", 1)]));
}

#[test]
fn a_rust_site_is_outside_the_standard_library() {
    let scene = built(Scene::null(), "rustc --edition 2024 -O -g sites.rs");
    record(&scene, &["./sites"]);
    assert_eq!(sites(&scene, "sites.rs"), marked_sites(&scene, "sites.rs"));
    let own = launches(&scene, |frames, _| {
        Vec::from_iter(frames.iter().filter(|it| it.owner == Owner::User).map(|it| function(it)))
            .join(", ")
    });
    let own = own.into_keys().collect::<String>();
    assert!(own.starts_with("<sites::Kernel as sites::Launch>::launch, sites::train::{"), "{own}");
    assert!(own.split(", ").all(|it| it.contains("sites::") && !it.contains("std::")), "{own}");
}

#[test]
#[ignore = "needs a GPU: run scripts/test-gpu"]
fn gpu_sites_are_the_lines_of_launches_and_not_nvccs_stubs() {
    let shared = format!("-cudart shared -Xlinker -rpath={}/lib64", toolkit().display());
    for flags in ["", "-O2", &shared] {
        let scene = built(Scene::gpu(), &format!("nvcc -arch=native -g {flags} sites.cu -o sites"));
        record(&scene, &["./sites"]);
        assert_eq!(sites(&scene, "sites.cu"), marked_sites(&scene, "sites.cu"), "{flags}");
        shell(&scene, "strip -g sites");
        record(&scene, &["./sites"]);
        assert_eq!(sites(&scene, "sites.cu"), counts([("cudaWork None", 5)]), "{flags}");
    }
}
