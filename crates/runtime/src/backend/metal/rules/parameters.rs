//! Fits Metal's three tables of arguments into the runtime's one.

use super::devices::SLOTS;
use crate::backend::{Parameter, Result, permanent};
use crate::numeric::Numeric;

/// A kernel's binding, as reflection gives it.
pub(crate) struct Reflected {
    pub(crate) name: String,
    pub(crate) index: usize,
    /// Absent if the runtime has nothing that can be bound here.
    pub(crate) parameter: Option<Parameter>,
    /// Whether the binding is in the kernel's list of parameters, and not declared elsewhere in the
    /// source.
    pub(crate) is_argument: bool,
}

/// The scalar or vector that an `MTLDataType` stands for.
pub(crate) fn numeric(data_type: usize) -> Option<Numeric> {
    // Each scalar's code is followed by the codes of its vectors of 2, 3 and 4.
    const SCALARS: [(usize, &str); 11] = [
        (3, "float"),
        (16, "half"),
        (29, "int"),
        (33, "uint"),
        (37, "short"),
        (41, "ushort"),
        (45, "char"),
        (49, "uchar"),
        (81, "long"),
        (85, "ulong"),
        (121, "bfloat"),
    ];
    SCALARS.iter().find_map(|&(first, name)| {
        let lanes = ["", "2", "3", "4"].get(data_type.checked_sub(first)?)?;
        Numeric::named(&format!("{name}{lanes}"))
    })
}

pub(crate) fn parameters(kernel: &str, all: &[Reflected]) -> Result<Vec<Parameter>> {
    let refuse = |text: String| Err(permanent("pipeline creation", text));
    let mut parameters = Vec::new();
    let (all, others): (Vec<_>, Vec<_>) = all.iter().partition(|it| it.is_argument);
    for (at, &&Reflected { ref name, index, parameter, .. }) in all.iter().enumerate() {
        let Some(parameter) = parameter else {
            return refuse(format!(
                "{name:?} of {kernel:?} cannot be bound; take buffers, single 2-D textures and \
                 threadgroup memory, and declare a sampler in the source"
            ));
        };
        if index >= SLOTS {
            return refuse(format!(
                "{name:?} of {kernel:?} has the index {index}; keep it below {SLOTS}"
            ));
        }
        if let Some(Reflected { name: other, .. }) = all[..at].iter().find(|it| it.index == index) {
            return refuse(format!(
                "{other:?} and {name:?} of {kernel:?} both have the index {index}; number buffers, \
                 textures and threadgroup memory in one sequence, as in [[buffer(0)]], [[texture(1)]]"
            ));
        }
        parameters.resize(parameters.len().max(index + 1), Parameter::Unused);
        parameters[index] = parameter;
    }
    // Such a binding may be set by the caller, or be internal to the compiler. So it is never
    // refused or required.
    for &Reflected { index, .. } in
        others.into_iter().filter(|it| it.parameter.is_some() && it.index < SLOTS)
    {
        parameters.resize(parameters.len().max(index + 1), Parameter::Unused);
        if parameters[index] == Parameter::Unused {
            parameters[index] = Parameter::Optional;
        }
    }
    Ok(parameters)
}

/// Metal gives out threadgroup memory in multiples of 16 bytes.
pub(crate) fn threadgroup_length(bytes: usize) -> usize {
    bytes.next_multiple_of(16)
}

/// Refuses threadgroup memory that exceeds the device's limit once it is rounded up.
pub(crate) fn check_threadgroup(lengths: impl Iterator<Item = usize>, most: usize) -> Result<()> {
    match lengths.map(threadgroup_length).sum::<usize>() {
        bytes if bytes <= most => Ok(()),
        bytes => Err(permanent(
            "submission",
            format!(
                "in Metal's multiples of 16, the threadgroup memory takes {bytes} bytes of {most}; use less"
            ),
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Parameter::*;

    fn fit(all: &[(&str, usize, Option<Parameter>)]) -> Result<Vec<Parameter>> {
        let all = all.iter().map(|&(name, index, parameter)| Reflected {
            name: name.into(),
            index,
            parameter,
            is_argument: !name.starts_with("global"),
        });
        parameters("k", &all.collect::<Vec<_>>())
    }

    #[test]
    fn indices_may_come_in_any_order_and_leave_gaps() {
        let found = fit(&[("tile", 3, Some(Threadgroup)), ("image", 1, Some(Texture))]);
        assert_eq!(found.unwrap(), [Unused, Texture, Unused, Threadgroup]);
        assert_eq!(fit(&[("last", 30, Some(Texture))]).unwrap().len(), SLOTS);
    }

    #[test]
    fn what_cannot_be_bound_is_refused_by_name() {
        let cases = [
            (
                &[("a", 0, Some(Threadgroup)), ("b", 0, Some(Texture))][..],
                r#""a" and "b" of "k" both"#,
            ),
            (&[("far", 31, Some(Texture))], r#""far" of "k" has the index 31"#),
            (&[("sampler", 0, None)], r#""sampler" of "k" cannot"#),
        ];
        for (all, words) in cases {
            assert!(fit(all).unwrap_err().text().starts_with(words), "{words}");
        }
    }

    #[test]
    fn a_binding_that_is_no_argument_is_never_refused() {
        let found = fit(&[
            ("global sampler", 1, None),
            ("global table", 0, Some(Texture)),
            ("global far", usize::MAX, Some(Texture)),
            ("global image", 2, Some(Texture)),
            ("tile", 0, Some(Threadgroup)),
        ]);
        assert_eq!(found.unwrap(), [Threadgroup, Unused, Optional]);
    }

    #[test]
    fn only_scalars_and_vectors_are_numbers() {
        let names = [1, 3, 6, 7, 19, 34, 53, 85].map(|it| numeric(it).map(|it| it.to_string()));
        let names = names.map(Option::unwrap_or_default);
        assert_eq!(names, ["", "float", "float4", "", "half4", "uint2", "", "ulong"]);
    }

    #[test]
    fn rounding_counts_against_the_limit() {
        assert!(check_threadgroup([16, 0, 9].into_iter(), 32).is_ok());
        assert!(check_threadgroup([17, 9].into_iter(), 32).is_err());
    }
}
