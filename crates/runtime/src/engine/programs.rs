//! Libraries and pipelines, which are kept with what is needed to rebuild them.

use super::handle::Tracked;
use super::{Core, Deferred, Handle, Shared};
use crate::backend::{Device, Object, Parameter};
use crate::work::Kernel;
use crate::{DriverError, ResourceKind, Result, Source};
use kernelscope_trace::Name;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::time::Instant;

pub(super) struct LibraryEntry {
    pub(super) tracked: Tracked,
    pub(super) object: Option<Object>,
    source: Arc<Source>,
    /// The program hash and options that distinguish the library's kernels from others of the same
    /// name in a trace.
    variant: Name,
}

pub(super) struct PipelineEntry {
    pub(super) tracked: Tracked,
    pub(super) object: Option<Object>,
    /// The id of the pipeline's library.
    pub(super) library: u64,
}

/// Libraries and pipelines on a new device, by their ids.
pub(super) type Rebuilt = FxHashMap<u64, Object>;

impl Core {
    pub(super) fn release_library(&mut self, key: usize) {
        // The library's CPU closures may own anything, even the runtime.
        self.deferred.push(Deferred::Drop(Box::new(self.libraries.remove(key))));
    }

    pub(super) fn install_programs(&mut self, mut rebuilt: Rebuilt) {
        self.libraries
            .iter_mut()
            .for_each(|(_, it)| it.object = rebuilt.remove(&it.tracked.resource.id));
        self.pipelines
            .iter_mut()
            .for_each(|(_, it)| it.object = rebuilt.remove(&it.tracked.resource.id));
    }
}

impl Shared {
    fn timed_compile(
        &self,
        device: &dyn Device,
        source: &Source,
    ) -> Result<crate::backend::Compiled, DriverError> {
        let began = Instant::now();
        let (compiled, ended) = (device.compile(source), Instant::now());
        let recorder = &mut self.lock().recorder;
        compiled
            .inspect(|_| recorder.compilation((began, ended)))
            .inspect_err(|error| recorder.refusal(error))
    }

    pub(crate) fn compile(self: &Arc<Self>, source: Source) -> Result<Handle> {
        let source = Arc::new(source);
        self.recovering("compile", |opening| {
            let compiled = self.timed_compile(&*opening.device, &source)?;
            let (bytes, program_hash) = compiled.source.unzip();
            let variant = Name { program_hash, options: compiled.options, ..Name::default() };
            Ok(self.track(
                &mut *self.lock_for(opening)?,
                (ResourceKind::Library, None, bytes),
                |core, tracked| {
                    core.libraries.insert(LibraryEntry {
                        tracked,
                        object: Some(compiled.library),
                        source: source.clone(),
                        variant,
                    })
                },
            ))
        })
    }

    pub(crate) fn pipeline(self: &Arc<Self>, library: &Arc<Handle>, name: &str) -> Result<Kernel> {
        self.recovering(name, |opening| {
            let object = self.lock_for(opening)?.libraries[library.key].object.clone();
            let made = opening.device.pipeline(&object.ok_or(super::calls::Miss::Outdated)?, name);
            let mut core = self.lock_for(opening)?;
            let (object, signature) = made.inspect_err(|error| core.recorder.refusal(error))?;
            let entry = &core.libraries[library.key];
            let on_host = entry.source.cpu.get(name).cloned();
            let variant = Name { text: name.into(), ..entry.variant.clone() };
            let label = core.recorder.kernel_label(variant);
            let handle = self.track(
                &mut core,
                (ResourceKind::Pipeline, Some(name), None),
                |core, tracked| {
                    core.pipelines.insert(PipelineEntry {
                        tracked,
                        object: Some(object),
                        library: library.id,
                    })
                },
            );
            Ok(Kernel {
                handle,
                name: name.into(),
                label,
                has_unused_parameters: signature.parameters.contains(&Parameter::Unused),
                signature,
                on_host,
                _library: library.clone(),
            })
        })
    }

    /// Builds every library and pipeline on `device`. None can be added meanwhile, because no other
    /// device is open.
    pub(super) fn rebuild_programs(&self, device: &dyn Device) -> Result<Rebuilt, DriverError> {
        let core = self.lock();
        let libraries: Vec<_> = core
            .libraries
            .iter()
            .map(|(_, it)| (it.tracked.resource.id, it.source.clone()))
            .collect();
        let pipelines: Vec<_> = core
            .pipelines
            .iter()
            .map(|(_, it)| (it.tracked.resource.clone(), it.library))
            .collect();
        drop(core);
        let mut rebuilt = Rebuilt::default();
        for (id, source) in libraries {
            rebuilt.insert(id, self.timed_compile(device, &source)?.library);
        }
        for (pipeline, library) in pipelines {
            if let Some(library) = rebuilt.get(&library) {
                rebuilt.insert(pipeline.id, device.pipeline(library, &pipeline.name)?.0);
            }
        }
        Ok(rebuilt)
    }
}
