//! A constant is held to the type that its kernel declares.

use crate::support::kernels::compile;
use crate::support::*;
use kernelscope::runtime::*;

/// What an encoder says to `value`, for a parameter that is declared as `declared`.
fn give<T: Pod>(rig: &Rig, library: &Library, declared: &str, value: T) -> Result<()> {
    let mut encoder = rig.encoder();
    encoder.pipeline(&library.pipeline(&format!("takes_{declared}")).unwrap())?;
    encoder.constant(0, value)?.dispatch([1; 3], [1; 3]).map(drop)
}

fn built_in_types_are_checked(rig: &Rig) {
    let mut texts = [String::new(), "#include <metal_stdlib>\nusing namespace metal;\n".into()];
    for it in ["float", "uint", "ulong", "float3", "float4", "uchar4", "uint2"] {
        texts[0] += &format!("kernel void takes_{it}({it} a) {{}}\n");
        texts[1] += &format!("kernel void takes_{it}(constant {it} &a [[buffer(0)]]) {{}}\n");
    }
    let [opencl, metal] = texts;
    let all = &compile(rig, Source::new().opencl(opencl).metal(metal)).unwrap();
    let refused = [
        (give(rig, all, "float", 3), "declared as float, but was given i32; pass f32"),
        (give(rig, all, "float", 3.0), "declared as float, but was given f64; pass f32"),
        (give(rig, all, "uint", 3.0_f32), "declared as uint, but was given f32; pass u32"),
        (give(rig, all, "uint", 3_u64), "declared as uint, but was given u64"),
        (give(rig, all, "ulong", 3.0), "declared as ulong, but was given f64"),
        (give(rig, all, "ulong", [1_u32; 2]), "declared as ulong, but was given [u32; 2]"),
        (give(rig, all, "uint2", [1_u16; 4]), "uint2, but was given [u16; 4]; pass [u32; 2]"),
        (give(rig, all, "float4", [1; 4]), "float4, but was given [i32; 4]; pass [f32; 4]"),
        (give(rig, all, "float4", [1.0; 2]), "float4, but was given [f64; 2]"),
        (give(rig, all, "float3", [1.0_f32; 3]), "float3, but was given [f32; 3]; pass [f32; 4]"),
    ];
    refused.into_iter().for_each(|(result, words)| assert_invalid(result, words));
    let taken = [
        give(rig, all, "float", 3.0_f32),
        give(rig, all, "float", 3.0_f32.to_ne_bytes()),
        give(rig, all, "uint", 3),
        give(rig, all, "ulong", 3_usize),
        give(rig, all, "float3", [1.0_f32; 4]),
        give(rig, all, "float4", [[1.0_f32; 2]; 2]),
        give(rig, all, "uchar4", 0xff00_00ff_u32),
    ];
    taken.into_iter().for_each(Result::unwrap);
}

#[test]
fn a_cpu_kernel_may_read_any_constant_as_bytes() {
    let rig = Rig::new();
    let source = Source::new().cpu("bytes", 1, |arguments| {
        assert_eq!(arguments.constant::<[u8; 4]>(0)?, 3.0_f32.to_ne_bytes());
        Ok(())
    });
    let mut encoder = rig.encoder();
    encoder.pipeline(&compile(&rig, source).unwrap().pipeline("bytes").unwrap()).unwrap();
    encoder.constant(0, 3.0_f32).unwrap().dispatch([1; 3], [1; 3]).unwrap();
    rig.try_run(encoder.end()).unwrap();
}

#[cfg(all(target_os = "linux", not(metal_stand_in)))]
#[test]
fn opencl_checks_built_in_types_and_takes_any_other() {
    use kernelscope_testkit::{Driver, isolated};
    isolated(Driver::Pocl, &[], || {
        let rig = &Rig::plain(Backend::opencl());
        built_in_types_are_checked(rig);
        let text = "typedef float real, ufloat, bfloat;
            typedef struct { float a; int b; } pair;
            kernel void takes_real(real a) {}
            kernel void takes_ufloat(ufloat a) {}
            kernel void takes_bfloat(bfloat a) {}
            kernel void takes_pair(pair a) {}
            kernel void takes_unsigned(unsigned int a) {}";
        let others = &compile(rig, Source::new().opencl(text)).unwrap();
        for alias in ["real", "ufloat", "bfloat"] {
            give(rig, others, alias, 3.0_f32).unwrap();
        }
        give(rig, others, "pair", [3_u32; 2]).unwrap();
        assert_invalid(give(rig, others, "unsigned", 3.0_f32), "declared as uint");
    });
}

#[cfg(all(feature = "metal", any(target_os = "macos", metal_stand_in)))]
#[test]
fn metal_checks_built_in_types() {
    built_in_types_are_checked(&Rig::plain(Backend::metal()));
}
