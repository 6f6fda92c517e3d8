//! Short names for C++ kernels, whose whole names run to hundreds of characters.

mod sycl;

use crate::report::Operation;
use kernelscope_trace::{CallRole, Kind, Name};
use rustc_hash::{FxHashMap, FxHashSet};

/// Template arguments are shown whole if the name is then no longer than this.
const MAX_COLUMNS: usize = 32;
/// The rounds in which kernels of one short name each get a word that tells them apart.
const ROUNDS: usize = 8;
const ANONYMOUS: &str = "(anonymous namespace)::";
/// Words that say little of what a kernel does: the language's, and those of common wrappers.
const GENERIC_WORDS: &str = "bool char const double false float int lambda long operator short signed true unsigned \
    void array tuple Half BFloat16 __half __nv_bfloat16 AUnaryFunctor BUnaryFunctor BinaryFunctor ReduceOp \
    TensorIterator TensorIteratorBase TensorListMetadata TensorListScalarListMetadata func_wrapper_t \
    gpu_kernel_impl gpu_kernel_impl_nocast";

/// A function's own name, and its template arguments without namespaces.
#[derive(Default)]
struct Parts {
    function: String,
    arguments: String,
    /// The templates that a SYCL kernel's own name was found inside, the outermost first.
    wrappers: Vec<String>,
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn words(text: &str) -> Vec<&str> {
    text.split(|it| !is_in_word(it)).filter(|word| !word.is_empty()).collect()
}

fn is_specific(word: &str) -> bool {
    !word.starts_with(|it: char| it.is_ascii_digit())
        && GENERIC_WORDS.split_whitespace().all(|generic| generic != word)
        // Nearly every kernel of dpnp's has one of these.
        && !word.ends_with("Indexer")
}

/// The text before the bracketed group that it ends with, and the inside of that group.
fn split_group(text: &str, [open, close]: [char; 2]) -> Option<(&str, &str)> {
    let (inside, mut depth) = (text.strip_suffix(close)?, 1);
    let start = inside.rfind(|character| {
        depth += i32::from(character == close) - i32::from(character == open);
        depth == 0
    })?;
    Some((&inside[..start], &inside[start + 1..]))
}

fn without_namespaces(text: &str) -> String {
    let pieces: Vec<_> = text.split("::").collect();
    let (last, scopes) = pieces.split_last().unwrap_or((&"", &[]));
    let scopes = scopes.iter().map(|scope| scope.trim_end_matches(is_in_word));
    scopes.chain([*last]).collect::<String>().replace(" >", ">").trim().into()
}

impl Parts {
    /// `None` for a name that is no C++ signature.
    fn of(name: &str) -> Option<Self> {
        let name = name.replace(ANONYMOUS, "");
        let (head, _) = split_group(&name, ['(', ')'])?;
        let (path, arguments) = split_group(head, ['<', '>']).unwrap_or((head, ""));
        let function = path.rsplit(|it| !is_in_word(it)).next().filter(|it| !it.is_empty())?;
        let arguments = without_namespaces(arguments);
        Some(Self { function: function.into(), arguments, wrappers: Vec::new() })
    }

    /// `None` for a name that is shown whole.
    fn of_kernel(name: &str, is_signature: bool) -> Option<Self> {
        match is_signature {
            true => Self::of(name),
            false => (name.len() > MAX_COLUMNS).then(|| sycl::parts(name)).flatten(),
        }
    }

    /// What stands for the arguments.
    fn hint(&self) -> &str {
        match self.function.len() + self.arguments.len() + 2 <= MAX_COLUMNS {
            true => &self.arguments,
            false => {
                words(&self.arguments).into_iter().find(|it| is_specific(it)).unwrap_or_default()
            }
        }
    }

    fn with(&self, hints: &[&str]) -> String {
        let hints: Vec<_> = hints.iter().copied().filter(|it| !it.is_empty()).collect();
        match hints.is_empty() {
            true => self.function.clone(),
            false => format!("{}<{}>", self.function, hints.join(", ")),
        }
    }
}

/// Whether a kernel's name is a function's signature, as the APIs that report registers give it, or
/// may be a SYCL type. `None` for the name of a call or a range.
fn is_signature(name: &Name) -> Option<bool> {
    (name.registers.is_some() || name.program_hash.is_some()).then_some(name.registers.is_some())
}

/// The short name of a kernel that is written in C++.
pub(crate) fn short(name: &Name) -> Option<String> {
    short_kernel(&name.text, is_signature(name)?)
}

/// The short form of a kernel's signature, or else of a SYCL kernel's type.
pub(crate) fn short_kernel(text: &str, is_signature: bool) -> Option<String> {
    Parts::of_kernel(text, is_signature).map(|parts| parts.with(&[parts.hint()]))
}

/// Whether a user can mean this by `wanted`: its whole name, its short one, or its function's.
pub(crate) fn is_known_as(name: &Name, wanted: &str) -> bool {
    let parts =
        || if is_signature(name)? { Parts::of(&name.text) } else { sycl::parts(&name.text) };
    name.text == wanted
        || parts().is_some_and(|it| it.function == wanted || it.with(&[it.hint()]) == wanted)
}

/// Each list's word at the first position where the lists differ.
fn first_difference<'a>(lists: &[Vec<&'a str>]) -> Option<Vec<Option<&'a str>>> {
    let differs = |&at: &usize| lists.iter().any(|it| it.get(at) != lists[0].get(at));
    let at = (0..=lists.first()?.len()).find(differs)?;
    Some(lists.iter().map(|words| words.get(at).copied()).collect())
}

/// A word for each kernel that tells it from some of the others: one of its template arguments, or
/// else a wrapper, or else any word of its whole name, such as a namespace.
fn tell_apart<'a>(kernels: &[(&'a str, &'a Parts)]) -> Option<Vec<Option<&'a str>>> {
    let by = |list: fn(&'a str, &'a Parts) -> Vec<&'a str>| {
        first_difference(&Vec::from_iter(kernels.iter().map(|&(name, parts)| list(name, parts))))
    };
    by(|_, parts| words(&parts.arguments))
        .or_else(|| by(|_, parts| parts.wrappers.iter().map(String::as_str).collect()))
        .or_else(|| by(|name, _| words(name)))
}

/// Gives each C++ kernel a short name, with what tells it from others that would have the same, and
/// each copy between pointers its direction.
pub(crate) fn shorten(operations: &mut [Operation]) {
    let parts = |row: &Operation| {
        // Only a finished launch has the registers that `launch` needs.
        let may_be_signature = row.launch.is_some() || row.unfinished == row.count;
        may_be_signature
            .then(|| Parts::of(&row.name))
            .flatten()
            .or_else(|| Parts::of_kernel(&row.name, false))
    };
    let kernels = || operations.iter().filter(|row| row.kind == Kind::Kernel);
    let cpp: FxHashMap<_, _> =
        kernels().filter_map(|row| Some((row.name.clone(), parts(row)?))).collect();
    // A short name must also differ from a name that is shown whole.
    let taken: FxHashSet<_> = cpp.values().map(|it| it.with(&[it.hint()])).collect();
    let whole: FxHashMap<_, _> = kernels()
        .filter(|row| taken.contains(&row.name) && !cpp.contains_key(&row.name))
        .map(|row| (row.name.clone(), Parts { function: row.name.clone(), ..Parts::default() }))
        .collect();
    let all = || cpp.iter().chain(&whole).map(|(name, parts)| (name.as_str(), parts));
    let mut hints: FxHashMap<_, _> =
        all().map(|(name, parts)| (name, vec![parts.hint()])).collect();
    for _ in 0..ROUNDS {
        let mut alike = FxHashMap::<_, Vec<_>>::default();
        for (name, parts) in all() {
            alike.entry(parts.with(&hints[name])).or_default().push((name, parts));
        }
        alike.retain(|_, kernels| kernels.len() > 1);
        if alike.is_empty() {
            break;
        }
        for kernels in alike.into_values() {
            for (&(name, _), word) in kernels.iter().zip(tell_apart(&kernels).unwrap_or_default()) {
                hints.entry(name).or_default().extend(word);
            }
        }
    }
    for row in operations.iter_mut().filter(|row| row.kind == Kind::Kernel) {
        row.short_name = cpp.get(&row.name).map(|parts| parts.with(&hints[row.name.as_str()]));
    }
    for row in operations.iter_mut().filter(|row| row.role == Some(CallRole::Copy)) {
        row.short_name = row.kind.is_transfer().then(|| with_direction(&row.name, row.kind));
    }
}

/// The rows of a call that copies in any direction would look alike without their directions.
fn with_direction(call: &str, kind: Kind) -> String {
    let direction = match kind {
        Kind::HostToDevice => "HtoD",
        Kind::DeviceToHost => "DtoH",
        Kind::DeviceToDevice => "DtoD",
        _ => "HtoH",
    };
    format!("{call} {direction}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn short_of(text: &str) -> Option<String> {
        short(&Name { text: text.into(), registers: Some(16), ..Name::default() })
    }

    #[test]
    fn a_short_name_keeps_what_says_most() {
        for (whole, expected) in [
            ("add(float*, int)", "add"),
            ("void shapes::reverse<float, 128>(float*)", "reverse<float, 128>"),
            ("void (anonymous namespace)::scan<a::b<c::d> >(void (*)(int))", "scan<b<d>>"),
            (
                "void at::native::vectorized_elementwise_kernel<4, at::native::AUnaryFunctor<float, \
                 float, float, at::native::binary_internal::MulFunctor<float> >, std::array<char*, 2ul> >(int)",
                "vectorized_elementwise_kernel<MulFunctor>",
            ),
        ] {
            assert_eq!(short_of(whole).as_deref(), Some(expected));
        }
    }

    #[test]
    fn other_names_have_none() {
        for text in ["", "tick", ")", "()", "<>()", "f)", "é>(é)"] {
            assert_eq!(short_of(text), None, "{text}");
        }
        assert_eq!(short(&Name { text: "blur(3)".into(), ..Name::default() }), None);
    }
}
