//! MSL and metallibs, and the parameters that reflection finds in them.

use crate::support::kernels::{compile, dispatch_over};
use crate::support::*;
use kernelscope::runtime::ErrorClass::Permanent;
use kernelscope::runtime::*;

fn pipeline(rig: &Rig, text: &str) -> Result<Pipeline> {
    let text = format!("#include <metal_stdlib>\nusing namespace metal;\n{text}");
    compile(rig, Source::new().metal(text)).unwrap().pipeline("it")
}

#[test]
fn metal_is_the_default() {
    let runtime = Runtime::new().unwrap();
    assert_eq!(
        (runtime.device().backend, runtime.check_health().health),
        ("metal", Health::Healthy)
    );
}

#[test]
fn what_cannot_be_dispatched_has_no_pipeline() {
    let rig = Rig::plain(Backend::metal());
    let cases = [
        (
            "kernel void it(device float *x [[buffer(0)]], texture2d<float> y [[texture(0)]]) { x[0] = y.get_width(); }",
            "both have the index 0",
        ),
        (
            "kernel void it(device float *x [[buffer(0)]], texture2d<float> y [[texture(1)]], sampler how [[sampler(2)]]) {
                x[0] = y.sample(how, float2(0), level(0)).x;
            }",
            r#""how" of "it" cannot be bound"#,
        ),
        (
            "kernel void it(device float *x [[buffer(0)]], texture3d<float> y [[texture(1)]]) { x[0] = y.get_width(); }",
            r#""y" of "it" cannot be bound"#,
        ),
        (
            "constant uint n [[function_constant(0)]]; kernel void it(device uint *x [[buffer(0)]]) { x[0] = n; }",
            "function constants",
        ),
        ("vertex float4 it() { return float4(0); }", "is not a kernel"),
        ("kernel void other() {}", r#"only ["other"]"#),
    ];
    for (text, words) in cases {
        let error = assert_class(pipeline(&rig, text), Permanent);
        assert!(error.text().contains(words), "{error}");
    }
}

#[test]
fn a_buffer_and_a_constant_can_stand_for_each_other() {
    let rig = Rig::plain(Backend::metal());
    let (a, y, mut encoder) = (rig.buffer::<u32>(1).unwrap(), rig.blank(), rig.encoder());
    encoder.pipeline(&rig.kernels.affine).unwrap().bind(1, y.output()).unwrap();
    encoder
        .bytes(0, &each(|i| i).iter().flat_map(|it| it.to_ne_bytes()).collect::<Vec<_>>())
        .unwrap();
    encoder.bind(2, a.input()).unwrap().constant(3, 1_u16).unwrap();
    assert_invalid(encoder.dispatch([1; 3], [1; 3]), "a buffer or a constant of at least 4 bytes");
    encoder.constant(3, 1_u32).unwrap();
    dispatch_over(&mut encoder, LEN);
    rig.submit(a.fill(5));
    rig.submit(encoder.end());
    assert_eq!(rig.read(&y), each(|i| 5 * i + 1));
}

#[test]
fn a_skipped_index_needs_nothing_and_is_given_nothing() {
    let rig = Rig::plain(Backend::metal());
    let gapped =
        pipeline(&rig, "kernel void it(device uint *x [[buffer(2)]]) { x[0] = x[1]; }").unwrap();
    let (x, mut encoder) = (rig.ramp(Storage::Private), rig.encoder());
    encoder.pipeline(&gapped).unwrap();
    assert_fails!(encoder.dispatch([1; 3], [1; 3]), Error::MissingArgument { index: 2, .. });

    // Were they passed on, the first would be bound twice, and the second would be too much.
    let most = rig.device().limits.max_threadgroup_bytes;
    encoder.bind(0, x.output()).unwrap().threadgroup_memory(1, most).unwrap();
    encoder.bind(2, x.in_out()).unwrap().dispatch([1; 3], [1; 3]).unwrap();
    rig.run(encoder.end());
    assert_eq!(rig.read(&x)[1..], each(|i| i)[1..]);
}

#[test]
fn a_sampler_and_a_table_in_the_source_need_no_argument() {
    let rig = Rig::plain(Backend::metal());
    let text = "constexpr sampler nearest;
        constant uint table[] = {0, 1};
        kernel void it(device uint *x [[buffer(0)]], texture2d<float> y [[texture(1)]]) {
            x[0] = table[x[1]] * y.sample(nearest, float2(0), level(0)).x;
        }";
    let (x, y, mut encoder) =
        (rig.ramp(Storage::Private), rig.texture::<f32>(1, 1).unwrap(), rig.encoder());
    encoder.pipeline(&pipeline(&rig, text).unwrap()).unwrap();
    encoder
        .bind(0, x.in_out())
        .unwrap()
        .bind(1, y.input())
        .unwrap()
        .dispatch([1; 3], [1; 3])
        .unwrap();
    rig.run(encoder.end());
    assert_eq!(rig.read(&x), each(|i| i));
}

#[test]
fn threadgroup_memory_is_rounded_up_within_the_limit() {
    let rig = Rig::plain(Backend::metal());
    let text = "kernel void it(device uint *x [[buffer(0)]], threadgroup uint *a [[threadgroup(1)]],
                               threadgroup uint *b [[threadgroup(2)]]) { a[0] = x[0]; b[0] = 1; x[0] = a[x[0]] + b[x[0]]; }";
    let (tiled, x) = (pipeline(&rig, text).unwrap(), rig.ramp(Storage::Private));
    let run = |bytes| {
        let mut encoder = rig.encoder();
        encoder.pipeline(&tiled).unwrap().bind(0, x.in_out()).unwrap();
        encoder.threadgroup_memory(1, 4).unwrap().threadgroup_memory(2, bytes).unwrap();
        encoder.dispatch([1; 3], [1; 3]).unwrap();
        rig.try_run(encoder.end())
    };
    assert_eq!(run(20).unwrap().place, Place::Device);
    let error = assert_class(run(rig.device().limits.max_threadgroup_bytes - 4), Permanent);
    assert!(error.text().contains("multiples of 16"), "{error}");
}

#[test]
fn bytes_that_are_no_metallib_are_refused() {
    let rig = Rig::plain(Backend::metal());
    let error = assert_class(compile(&rig, Source::new().metallib([7; 4096])), Permanent);
    assert_eq!(error.call(), "newLibraryWithData");
    for nothing in [Source::new().metallib([]), Source::new().metal(""), Source::new().opencl("x")]
    {
        assert!(assert_class(compile(&rig, nothing), Permanent).text().contains("Source::metal"));
    }
}

#[cfg(metal_stand_in)]
fn metallib(text: &str) -> Vec<u8> {
    format!("MTLB{text}").into()
}

#[cfg(not(metal_stand_in))]
fn metallib(text: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("it.metal"), text).unwrap();
    let mut compiler = std::process::Command::new("xcrun");
    compiler.args(["-sdk", "macosx", "metal", "it.metal", "-o", "it.metallib"]);
    assert!(
        compiler.current_dir(&folder).status().unwrap().success(),
        "install Xcode's Metal toolchain"
    );
    std::fs::read(folder.path().join("it.metallib")).unwrap()
}

#[test]
#[cfg_attr(not(metal_stand_in), ignore = "needs Xcode's Metal toolchain")]
fn a_metallib_computes() {
    let rig = Rig::plain(Backend::metal());
    let library = compile(&rig, Source::new().metallib(metallib(kernels::METAL))).unwrap();
    let (x, mut encoder) = (rig.ramp(Storage::Private), rig.encoder());
    encoder.pipeline(&library.pipeline("push_digit").unwrap()).unwrap();
    encoder.bind(0, x.in_out()).unwrap().constant(1, 4_u32).unwrap();
    dispatch_over(&mut encoder, LEN);
    rig.submit(encoder.end());
    assert_eq!(rig.read(&x), each(|i| 10 * i + 4));
}
