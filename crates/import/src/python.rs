//! What the names of the profiler's Python events mean, and whose code each is in.
//!
//! The profiler removes the folders of `sys.path` from a file's path. So `torch/nn/functional.py` and `models/gpt.py` differ
//! only in their first names, and an installed package has to be known by its name.

use kernelscope_symbols::Symbolizer;
use kernelscope_trace::{Activity, Frame, Language, Owner, ThreadState};

const STANDARD_LIBRARY: &str = "\
    _collections_abc _compression _weakrefset abc argparse ast asyncio base64 bdb bisect cProfile codecs collections \
    concurrent contextlib copy copyreg csv ctypes dataclasses datetime dis encodings enum fnmatch functools genericpath \
    glob gzip hashlib heapq hmac http importlib inspect io json linecache logging multiprocessing operator os pathlib pdb \
    pickle posixpath queue random re runpy selectors shutil signal socket ssl subprocess tarfile tempfile textwrap \
    threading tokenize traceback types typing unittest urllib uuid warnings weakref zipfile";

const PACKAGES: &str = "\
    IPython PIL _pytest absl accelerate apex bitsandbytes click colossalai composer cupy cv2 datasets debugpy decorator \
    deepspeed diffusers einops fairscale fairseq fbgemm_gpu fire flash_attn flashinfer functorch hydra ignite ipykernel \
    ipykernel_launcher kornia liger_kernel lightning lightning_fabric lightning_utilities megatron mmcv mmengine monai \
    nemo numba numpy nvidia omegaconf pandas peft pluggy pytest pytorch_lightning ray safetensors scipy \
    sentence_transformers sglang sklearn sympy tensorboard tensordict timm tokenizers torch torch_geometric torchao \
    torchaudio torchdata torchmetrics torchrec torchvision tornado tqdm traitlets transformer_engine transformers triton \
    trl typer typing_extensions vllm wandb webdataset xformers";

/// Stands for the folder that the profiler has removed from an installed file's path.
const REMOVED_FOLDER: &str = ".../";

/// What a Python event is.
#[derive(Clone, Debug, Eq, PartialEq)]
pub(crate) enum Python {
    Frame {
        frame: Frame,
        activity: Option<Activity>,
        starts_backward: bool,
    },
    /// A call of an `nn.Module`.
    Module,
    /// A built-in function, or the garbage collector, that shows what its thread is doing.
    State(ThreadState),
    Other,
}

/// A built-in function's name without its object's address, or `None` if the function shows nothing. Other names stay.
#[inline]
pub(crate) fn kept_name(name: &[u8]) -> Option<&[u8]> {
    match name.strip_prefix(b"<built-in ") {
        None => Some(name),
        Some(b"function sleep>") => Some(b"sleep"),
        Some(rest) => rest.starts_with(b"method acquire of _thread.").then_some(b"acquire"),
    }
}

/// The class and the instance's number in a module's event, such as `Linear_3`.
pub(crate) fn module_name(name: &str) -> Option<&str> {
    name.strip_prefix("nn.Module: ")
}

impl Python {
    /// `name` is one that [`kept_name`] gave.
    pub(crate) fn named(name: &str, symbolizer: &mut Symbolizer) -> Self {
        match name {
            "sleep" => Self::State(ThreadState::Sleeping),
            "acquire" => Self::State(ThreadState::Locked),
            "Python GC" => Self::State(ThreadState::Collecting),
            _ if module_name(name).is_some() => Self::Module,
            _ => Self::frame(name, symbolizer).unwrap_or(Self::Other),
        }
    }

    /// Reads a name such as `train.py(41): step`.
    fn frame(name: &str, symbolizer: &mut Symbolizer) -> Option<Self> {
        let (place, function) = name.rsplit_once("): ")?;
        let (file, line) = place.rsplit_once('(')?;
        let first_name = file.split('/').next().map(|it| it.strip_suffix(".py").unwrap_or(it));
        let is_in = |names: &str| names.split(' ').any(|it| Some(it) == first_name);
        let (path, owner) = match is_in(PACKAGES) || is_in(STANDARD_LIBRARY) {
            true => (format!("{REMOVED_FOLDER}{file}"), Owner::Installed),
            false => (file.into(), symbolizer.python_owner(file)),
        };
        let whole_path = if path == file { file.into() } else { format!("/site-packages/{file}") };
        Some(Self::Frame {
            activity: Activity::of_python(&whole_path, function),
            starts_backward: path.ends_with("/torch/autograd/__init__.py")
                && matches!(function, "backward" | "grad"),
            frame: Frame {
                language: Language::Python,
                owner,
                function: Some(function.into()),
                file: Some(path),
                line: line.parse().ok().filter(|&line| line != 0),
                ..Frame::default()
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_files_are_told_from_installed_ones() {
        for (name, owner) in [
            ("train.py(41): step", Owner::User),
            ("models/torch/gpt (2).py(7): forward", Owner::User),
            ("/home/me/train.py(1): <module>", Owner::User),
            ("/tmp/ipykernel_7/12.py(3): <module>", Owner::User),
            ("torch/nn/modules/linear.py(130): forward", Owner::Installed),
            ("contextlib.py(78): inner", Owner::Installed),
            ("<frozen os>(709): __getitem__", Owner::Installed),
            ("/opt/env/lib/python3.7/site-packages/unlisted/a.py(1): f", Owner::Installed),
            ("/tmp/torchinductor_me/ab/cab.py(9): call", Owner::Installed),
        ] {
            let Python::Frame { frame, .. } = Python::named(name, &mut Symbolizer::default())
            else {
                panic!("{name} is no frame");
            };
            assert_eq!(frame.owner, owner, "{name}");
        }
    }
}
