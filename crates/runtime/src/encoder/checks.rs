//! Refuses the dispatches that a driver would reject or crash on.

use crate::backend::{Layout, Parameter, Shape, Signature};
use crate::error::require;
use crate::work::{Argument, Kernel};
use crate::{Error, Limits, Result};
use std::sync::Arc;

pub(super) fn check_offset(layout: &Layout, limits: &Limits, offset: usize) -> Result<()> {
    let (bytes, alignment) = (layout.bytes, limits.offset_alignment);
    require!(layout.shape == Shape::Buffer, "a texture cannot be bound at an offset");
    require!(offset < bytes, "the offset of {offset} bytes is beyond the buffer's {bytes}");
    require!(
        offset.is_multiple_of(alignment),
        "the offset of {offset} bytes is not a multiple of the device's {alignment}"
    );
    Ok(())
}

#[inline]
pub(super) fn check_shape(
    kernel: &Kernel,
    limits: &Limits,
    grid: [usize; 3],
    group: [usize; 3],
) -> Result<()> {
    let (name, most) = (&kernel.name, kernel.signature.max_threads);
    for axis in 0..3 {
        require!(
            (1..=limits.max_threadgroup[axis]).contains(&group[axis]),
            "the threadgroup {group:?} must be from [1, 1, 1] to the device's {:?}",
            limits.max_threadgroup
        );
        require!(
            (1..=u32::MAX as usize).contains(&grid[axis].saturating_mul(group[axis])),
            "the grid {grid:?} of {group:?} must have 1 to 2^32 - 1 threads along each axis"
        );
    }
    let threads = group[0].saturating_mul(group[1]).saturating_mul(group[2]);
    require!(
        threads <= most,
        "the threadgroup {group:?} has more than the {most} threads of {name:?}"
    );
    if let Some(required) = kernel.signature.required_threadgroup {
        require!(
            group == required,
            "{name:?} requires the threadgroup {required:?}, not {group:?}"
        );
    }
    Ok(())
}

#[cold]
fn misfit(kernel: &str, index: usize, parameter: &Parameter, argument: &Argument) -> Error {
    let complaint = match (argument, parameter.constant_type()) {
        (Argument::Unset, _) => return Error::MissingArgument { kernel: kernel.into(), index },
        (Argument::Constant(bytes, given), Some(declared)) => {
            let given = given.map_or_else(|| format!("{} bytes", bytes.len()), |it| it.in_rust());
            let best = declared.best_given();
            let advice = format!("is declared as {declared}, but was given {given}; pass {best}");
            let has_size = bytes.len() == declared.bytes();
            if has_size { advice } else { format!("{advice}. The argument must be {parameter}") }
        }
        _ => format!("must be {parameter}"),
    };
    Error::InvalidArgument(format!("argument {index} of {kernel:?} {complaint}"))
}

/// Whether the arguments are the usual ones, which need no closer check: for each parameter, a
/// buffer that is bound once, or a constant of exactly the declared type.
#[inline]
fn are_plain(parameters: &[Parameter], arguments: &[Argument]) -> bool {
    let is_plain = |(index, (argument, parameter)): (usize, (&Argument, &Parameter))| match argument
    {
        Argument::Memory { memory, .. } => {
            let is_same = |other: &Argument| matches!(other, Argument::Memory { memory: it, .. } if Arc::ptr_eq(it, memory));
            matches!(parameter, Parameter::Buffer | Parameter::Any)
                && matches!(memory.layout.shape, Shape::Buffer)
                && !arguments[..index].iter().any(is_same)
        }
        Argument::Constant(_, Some(given)) => match parameter {
            Parameter::Constant(Some(declared)) => declared == given && !declared.is_padded(),
            other => matches!(other, Parameter::Any),
        },
        _ => false,
    };
    arguments.len() == parameters.len()
        && arguments.iter().zip(parameters).enumerate().all(is_plain)
}

#[inline]
pub(super) fn check_arguments(
    kernel: &Kernel,
    limits: &Limits,
    arguments: &[Argument],
) -> Result<()> {
    let Signature { parameters, threadgroup_bytes, .. } = &kernel.signature;
    if *threadgroup_bytes <= limits.max_threadgroup_bytes && are_plain(parameters, arguments) {
        return Ok(());
    }
    check_each_argument(kernel, limits, arguments)
}

#[inline(never)]
fn check_each_argument(kernel: &Kernel, limits: &Limits, arguments: &[Argument]) -> Result<()> {
    let (name, mut threadgroup_bytes) = (&kernel.name, kernel.signature.threadgroup_bytes);
    let parameters = &kernel.signature.parameters;
    for (index, parameter) in parameters.iter().enumerate().filter(|it| !is_unused(it)) {
        let argument = arguments.get(index).unwrap_or(&Argument::Unset);
        if !parameter.accepts(argument) {
            return Err(misfit(name, index, parameter, argument));
        }
        match argument {
            Argument::Threadgroup(bytes) => threadgroup_bytes += bytes,
            Argument::Memory { memory, access, .. } => {
                let clashes = |other: &Argument| {
                    matches!(other, Argument::Memory { memory: it, access: theirs, .. }
                        if Arc::ptr_eq(it, memory) && (access.writes || theirs.writes))
                };
                require!(
                    !arguments[..index]
                        .iter()
                        .zip(parameters)
                        .any(|it| clashes(it.0) && !is_unused(&it)),
                    "argument {index} of {name:?} is bound twice, and written; bind it once, as in_out"
                );
            }
            _ => {}
        }
    }
    let most = limits.max_threadgroup_bytes;
    require!(
        threadgroup_bytes <= most,
        "{name:?} would take {threadgroup_bytes} bytes of threadgroup memory, of the device's {most}"
    );
    Ok(())
}

#[inline]
pub(super) fn is_unused<T>((_, parameter): &(T, &Parameter)) -> bool {
    matches!(parameter, Parameter::Unused)
}
