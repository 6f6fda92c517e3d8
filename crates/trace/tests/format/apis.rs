//! The table of APIs: what an older trace is given, and that no other module of a reader names an API.

use kernelscope_trace::api::table::{APIS, NEUTRAL};
use kernelscope_trace::attributes::{key, put};
use kernelscope_trace::*;
use std::path::{Path, PathBuf};

/// A device as a release that stated no abilities defined it.
fn older(api: &str, more: impl FnOnce(&mut Vec<u8>)) -> Abilities {
    let (id, mut attributes) = (DeviceId::new(1).unwrap(), Vec::new());
    put(&mut attributes, key::NAME, "GPU");
    put(&mut attributes, key::API, api);
    more(&mut attributes);
    let mut dictionary = Dictionary::default();
    dictionary.define(Definition::Device(id), &attributes);
    dictionary.device(id).unwrap().abilities()
}

fn role(call: &str, stated: Option<&str>) -> Option<CallRole> {
    let (id, mut attributes) = (NameId::new(1).unwrap(), Vec::new());
    put(&mut attributes, key::NAME, call);
    attributes::put_some(&mut attributes, key::ROLE, stated);
    let mut dictionary = Dictionary::default();
    dictionary.define(Definition::Name(id), &attributes);
    dictionary.name(id).unwrap().role
}

#[test]
fn a_device_that_states_no_abilities_gets_those_of_its_api() {
    let opencl = Abilities { event_cost_ns: Some(8500), ..Abilities::default() };
    assert_eq!(older("opencl", |it| put(it, key::VENDOR, "PoCL")), opencl);
    assert_eq!(
        older("opencl", |it| put(it, key::VENDOR, "NVIDIA Corporation")),
        Abilities { stale_times: true, ..opencl }
    );
    let cuda = Abilities { clock: TimeBase::Host, always_timed: true, ..Abilities::default() };
    assert_eq!(older("cuda", |it| put(it, key::STREAMS, true)), cuda);
    assert_eq!(
        older("cuda", |it| put(it, key::VENDOR, "NVIDIA Corporation")),
        Abilities { ends_only: true, ..cuda }
    );
    for api in ["metal", "cpu", "", "of a later release"] {
        assert_eq!(older(api, |_| ()), Abilities::default(), "{api}");
    }
}

#[test]
fn what_a_trace_states_wins_over_the_table() {
    let all = Abilities {
        clock: TimeBase::Host,
        event_cost_ns: Some(7),
        always_timed: true,
        ends_only: true,
        stale_times: true,
    };
    for stated in [all, Abilities::default()] {
        for api in ["opencl", "cuda", "of a later release"] {
            assert_eq!(older(api, |it| stated.put(it)), stated, "{api}");
        }
    }
    assert_eq!(role("vkCmdPipelineBarrier", Some("barrier")), Some(CallRole::Barrier));
    assert_eq!(role("clLinkProgram", Some("of a later release")), None);
}

#[test]
fn a_call_that_states_no_role_gets_the_tables() {
    assert_eq!(role("clEnqueueWaitForEvents", None), Some(CallRole::Barrier));
    assert_eq!(role("clLinkProgram", None), Some(CallRole::Link));
    assert_eq!(role("clEnqueueSVMMemcpyARM", None), Some(CallRole::Copy));
    assert_eq!(role("clEnqueueMarkerWithWaitList", None), None);
}

#[test]
fn a_writer_states_what_its_caller_left_to_the_table() {
    let (device, name) = (DeviceId::new(1).unwrap(), NameId::new(1).unwrap());
    let mut dictionary = Dictionary::default();
    dictionary.define_device(device, &Device { api: "opencl".into(), ..Device::default() });
    dictionary.define_name(name, &Name { text: "clLinkProgram".into(), ..Name::default() });
    let stated = dictionary.device(device).unwrap().stated_abilities;
    assert_eq!(stated.unwrap().event_cost_ns, Some(8500));
    let role = attributes::text(dictionary.get(Definition::Name(name)).unwrap(), key::ROLE);
    assert_eq!(role.as_deref(), Some("link"));
}

#[test]
fn each_api_has_its_own_words_and_a_mixture_has_neutral_ones() {
    let words = |ids| Api::named(ids).fill("{queue}, {work_item}, {work_group}, {local_memory}");
    assert_eq!(words("cuda"), "stream, thread, block, shared memory");
    assert_eq!(words("opencl"), "queue, work-item, work-group, local memory");
    assert_eq!(words("metal"), "queue, thread, threadgroup, threadgroup memory");
    assert_eq!(words("cpu+metal"), words("metal"));
    for ids in ["cuda+opencl", "", "cpu"] {
        assert_eq!(Api::named(ids).id, NEUTRAL.id, "{ids}");
    }
}

/// APIs and their tools that have no row, and how the names of their calls begin.
const OTHER_APIS: [&str; 6] = ["vulkan", "pytorch", "cupti", "nvtx", "nccl", "rocm"];
const OTHER_PREFIXES: [&str; 1] = ["vk"];

/// The first word of a line of code that names an API, or one of its calls or constants.
/// A comment may name one, to give a driver's quirk as the reason for the code.
fn api_word(line: &str) -> Option<&str> {
    let code = line.trim_start();
    let is_comment = ["//", "/*", "* ", "*/"].iter().any(|it| code.starts_with(it));
    let code = if is_comment { "" } else { code.split(" // ").next()? };
    let prefixes = || APIS.iter().filter_map(|api| api.call_prefix).chain(OTHER_PREFIXES);
    let is_call = |word: &str, prefix: &str| {
        word.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(char::is_uppercase))
            || word.starts_with(&format!("{}_", prefix.to_uppercase()))
            || word == prefix && code.contains(&format!("\"{prefix}\""))
    };
    code.split(|it: char| !it.is_alphanumeric() && it != '_').find(|word| {
        let mut ids = APIS.iter().map(|api| api.id).chain(OTHER_APIS);
        ids.any(|id| word.to_lowercase().contains(id)) || prefixes().any(|it| is_call(word, it))
    })
}

fn sources(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = entries.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    files.filter(|path| !path.parent().unwrap().ends_with("html/vendor")).collect()
}

fn mentions(file: &Path) -> Vec<String> {
    let text = std::fs::read_to_string(file).unwrap();
    let lines = (1..).zip(text.lines());
    lines
        .filter_map(|(at, it)| Some(format!("{}:{at}: {}", file.display(), api_word(it)?)))
        .collect()
}

#[test]
fn only_the_table_names_an_api() {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let files = ["trace", "analysis", "export"].map(|it| sources(&crates.join(it).join("src")));
    let (table, others): (Vec<_>, Vec<_>) =
        files.concat().into_iter().partition(|path| path.ends_with("trace/src/api/table.rs"));
    assert!(others.iter().any(|path| path.ends_with("page/timeline/strips.js")));
    assert!(mentions(&table[0]).len() > 20, "the check misses what the table names");
    let found = Vec::from_iter(others.iter().flat_map(|path| mentions(path)));
    assert!(found.is_empty(), "move these into trace/src/api/table.rs:\n{}", found.join("\n"));
}

#[test]
fn the_check_finds_each_way_to_name_an_api() {
    for (line, word) in [
        (r#"let exact = device.api == "cuda";"#, Some("cuda")),
        ("if report.has_cuda() {", Some("has_cuda")),
        (r#"const LINK: &str = "clLinkProgram";"#, Some("clLinkProgram")),
        (r#"call.starts_with("cu")"#, Some("cu")),
        (r#"-5 => "CL_OUT_OF_RESOURCES","#, Some("CL_OUT_OF_RESOURCES")),
        ("Loss::CuptiBuffers => 1,", Some("CuptiBuffers")),
        (r#"note(`Call vkQueueSubmit`); // Why"#, Some("vkQueueSubmit")),
        (r#"const api = "Metal";"#, Some("Metal")),
        ("let current = clock.close(); // As CUDA does.", None),
        ("/// OpenCL's clFlush.", None),
    ] {
        assert_eq!(api_word(line), word, "{line}");
    }
}
