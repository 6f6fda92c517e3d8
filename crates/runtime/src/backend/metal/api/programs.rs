//! Creates libraries and pipelines, and reflects their kernels' parameters.

use super::objects::{Gpu, Held, complaint};
use crate::Source;
use crate::backend::metal::rules::endings::not_compiled;
use crate::backend::metal::rules::parameters::{Reflected, numeric, parameters};
use crate::backend::{Compiled, Object, Parameter, Result, Signature, own, permanent};
use crate::source::MetalSource;
use dispatch2::DispatchData;
use objc2::rc::Retained;
use objc2::runtime::{NSObjectProtocol, ProtocolObject};
use objc2::{Message, sel};
use objc2_foundation::NSString;
use objc2_metal::{
    MTLBinding, MTLBindingAccess, MTLBindingType, MTLBufferBinding, MTLComputePipelineState,
    MTLDevice, MTLFunction, MTLFunctionType, MTLLibrary, MTLPipelineOption, MTLTextureBinding,
    MTLTextureType,
};
use std::sync::Arc;

type Library = Held<dyn MTLLibrary>;

pub(super) struct Pipeline {
    pub(super) state: Held<dyn MTLComputePipelineState>,
    pub(super) max_threads: usize,
    /// The threadgroup memory that the kernel declares itself.
    pub(super) threadgroup_bytes: usize,
}

/// The backend's own kernels. They are compiled as the device opens, since a submission must not wait.
pub(super) struct Transfers {
    pub(super) copy: Pipeline,
    pub(super) fill: Pipeline,
}

impl Transfers {
    pub(super) fn new(gpu: &Gpu) -> Result<Self> {
        let library = from_text(gpu, include_str!("transfers.metal"))?;
        let make = |name| build(gpu, &library, name).map(|it| it.0);
        Ok(Self { copy: make("kernelscope_copy")?, fill: make("kernelscope_fill")? })
    }
}

fn from_text(gpu: &Gpu, text: &str) -> Result<Library> {
    let library = gpu.newLibraryWithSource_options_error(&NSString::from_str(text), None);
    library.map(Held::from).map_err(|it| not_compiled("newLibraryWithSource", complaint(&it)))
}

pub(super) fn compile(gpu: &Gpu, source: &Source) -> Result<Compiled> {
    let (library, bytes) = match &source.metal {
        Some(MetalSource::Text(text)) if !text.is_empty() => {
            (from_text(gpu, text)?, text.as_bytes())
        }
        Some(MetalSource::Library(bytes)) if !bytes.is_empty() => {
            let library = gpu.newLibraryWithData_error(&DispatchData::from_bytes(bytes));
            (
                library.map_err(|it| not_compiled("newLibraryWithData", complaint(&it)))?.into(),
                &bytes[..],
            )
        }
        _ => {
            let text = "the source has no MSL; add it with Source::metal, or a library with Source::metallib";
            return Err(permanent("compilation", text));
        }
    };
    let source = Some((bytes.len() as u64, xxhash_rust::xxh64::xxh64(bytes, 0)));
    Ok(Compiled { library: Arc::new(library), source, options: None })
}

/// Metal aborts the process if a compute pipeline is created from a function that is not a kernel.
fn kernel(library: &Library, name: &str) -> Result<Retained<ProtocolObject<dyn MTLFunction>>> {
    let text = match library.newFunctionWithName(&NSString::from_str(name)) {
        None => {
            let names: Vec<_> =
                library.functionNames().to_vec().iter().map(|it| it.to_string()).collect();
            format!("the library has no function {name:?}, only {names:?}")
        }
        Some(it) if it.functionType() != MTLFunctionType::Kernel => {
            format!("{name:?} is not a kernel")
        }
        Some(it) if it.functionConstantsDictionary().count() != 0 => {
            format!("{name:?} has function constants, which cannot be set; use macros or arguments")
        }
        Some(function) => return Ok(function),
    };
    Err(permanent("newFunctionWithName", text))
}

fn reflect(binding: &ProtocolObject<dyn MTLBinding>) -> Reflected {
    let parameter = match binding.r#type() {
        MTLBindingType::Buffer => {
            // SAFETY: a binding of this type conforms to this protocol.
            let it: Retained<ProtocolObject<dyn MTLBufferBinding>> =
                unsafe { Retained::cast_unchecked(binding.retain()) };
            let is_written = it.access() != MTLBindingAccess::ReadOnly;
            let element = numeric(it.bufferDataType().0);
            Some(Parameter::Data { least_bytes: it.bufferDataSize(), is_written, element })
        }
        MTLBindingType::Texture => {
            // SAFETY: as above.
            let it: Retained<ProtocolObject<dyn MTLTextureBinding>> =
                unsafe { Retained::cast_unchecked(binding.retain()) };
            (it.textureType() == MTLTextureType::Type2D && it.arrayLength() <= 1)
                .then_some(Parameter::Texture)
        }
        MTLBindingType::ThreadgroupMemory => Some(Parameter::Threadgroup),
        _ => None,
    };
    let (name, is_argument) = (binding.name().to_string(), binding.isArgument());
    Reflected { name, index: binding.index(), parameter, is_argument }
}

fn build(gpu: &Gpu, library: &Library, name: &str) -> Result<(Pipeline, Vec<Reflected>)> {
    const CALL: &str = "newComputePipelineState";
    let (function, mut reflection) = (kernel(library, name)?, None);
    let options = MTLPipelineOption::BindingInfo | MTLPipelineOption::BufferTypeInfo;
    // SAFETY: the function is a kernel of this device's.
    let state = unsafe {
        gpu.newComputePipelineStateWithFunction_options_reflection_error(
            &function,
            options,
            Some(&mut reflection),
        )
    };
    let state = state.map_err(|it| not_compiled(CALL, complaint(&it)))?;
    let Some(reflection) = reflection.filter(|it| it.respondsToSelector(sel!(bindings))) else {
        return Err(permanent(
            CALL,
            "Metal did not describe the kernel's parameters; use macOS 13 or later",
        ));
    };
    let pipeline = Pipeline {
        max_threads: state.maxTotalThreadsPerThreadgroup(),
        threadgroup_bytes: state.staticThreadgroupMemoryLength(),
        state: state.into(),
    };
    Ok((pipeline, reflection.bindings().to_vec().iter().map(|it| reflect(it)).collect()))
}

pub(super) fn pipeline(gpu: &Gpu, library: &Object, name: &str) -> Result<(Object, Signature)> {
    let (pipeline, reflected) = build(gpu, own(&**library)?, name)?;
    // This query was added in macOS 26.
    let can_ask = pipeline.state.respondsToSelector(sel!(requiredThreadsPerThreadgroup));
    let required = can_ask.then(|| pipeline.state.requiredThreadsPerThreadgroup());
    let signature = Signature {
        parameters: parameters(name, &reflected)?,
        max_threads: pipeline.max_threads,
        required_threadgroup: required
            .map(|it| [it.width, it.height, it.depth])
            .filter(|it| *it != [0; 3]),
        threadgroup_bytes: pipeline.threadgroup_bytes,
    };
    Ok((Arc::new(pipeline), signature))
}
