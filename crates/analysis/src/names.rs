//! Short names for C++ kernels, whose whole names run to hundreds of characters.

use crate::report::Operation;
use kernelscope_trace::{Kind, Name};
use rustc_hash::FxHashMap;

/// Template arguments are shown whole if the name is then no longer than this.
const ROOM: usize = 32;
/// The rounds in which kernels of one short name each get a word that tells them apart.
const ROUNDS: usize = 3;
const ANONYMOUS: &str = "(anonymous namespace)::";
/// Words that say little of what a kernel does: the language's, and those of common wrappers.
const BLAND: &str = "bool char const double false float int lambda long operator short signed true unsigned \
    void array tuple Half BFloat16 __half __nv_bfloat16 AUnaryFunctor BUnaryFunctor BinaryFunctor ReduceOp \
    TensorIterator TensorIteratorBase TensorListMetadata TensorListScalarListMetadata func_wrapper_t \
    gpu_kernel_impl gpu_kernel_impl_nocast";

/// A function's own name, and its template arguments without namespaces.
struct Parts {
    function: String,
    arguments: String,
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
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
        Some(Self { function: function.into(), arguments: without_namespaces(arguments) })
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        self.arguments.split(|it| !is_in_word(it)).filter(|word| !word.is_empty())
    }

    /// What stands for the arguments.
    fn hint(&self) -> &str {
        let is_telling = |word: &&str| {
            !word.starts_with(|it: char| it.is_ascii_digit())
                && BLAND.split_whitespace().all(|bland| bland != *word)
        };
        match self.function.len() + self.arguments.len() + 2 <= ROOM {
            true => &self.arguments,
            false => self.words().find(is_telling).unwrap_or_default(),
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

/// The short name of a CUDA kernel that is written in C++.
pub(crate) fn short(name: &Name) -> Option<String> {
    name.registers.and_then(|_| short_signature(&name.text))
}

/// The short form of a C++ signature.
pub(crate) fn short_signature(text: &str) -> Option<String> {
    Parts::of(text).map(|parts| parts.with(&[parts.hint()]))
}

/// Whether a user can mean this by `wanted`: its whole name, its short one, or its function's.
pub(crate) fn is_known_as(name: &Name, wanted: &str) -> bool {
    let parts = || name.registers.and_then(|_| Parts::of(&name.text));
    name.text == wanted
        || parts().is_some_and(|it| it.function == wanted || it.with(&[it.hint()]) == wanted)
}

/// Gives each C++ kernel a short name, with what tells it from others that would have the same.
pub(crate) fn shorten(operations: &mut [Operation]) {
    // Only a finished launch has the registers that `launch` needs.
    let can_be_cuda = |row: &Operation| {
        row.launch.is_some() || row.kind == Kind::Kernel && row.unfinished == row.count
    };
    let kernels = operations.iter().filter(|row| can_be_cuda(row));
    let all: FxHashMap<_, _> =
        kernels.filter_map(|row| Some((row.name.clone(), Parts::of(&row.name)?))).collect();
    let mut hints: FxHashMap<_, _> = all.iter().map(|(name, it)| (name, vec![it.hint()])).collect();
    for _ in 0..ROUNDS {
        let mut alike = FxHashMap::<_, Vec<_>>::default();
        for (name, hints) in &hints {
            alike.entry(all[*name].with(hints)).or_default().push(*name);
        }
        for names in alike.into_values().filter(|names| names.len() > 1) {
            let words: Vec<Vec<_>> = names.iter().map(|it| all[*it].words().collect()).collect();
            let differs = |&at: &usize| words.iter().any(|it| it.get(at) != words[0].get(at));
            let Some(at) = (0..=words[0].len()).find(differs) else { continue };
            for (name, words) in names.into_iter().zip(&words) {
                hints.entry(name).or_default().extend(words.get(at));
            }
        }
    }
    for row in operations.iter_mut().filter(|row| can_be_cuda(row)) {
        row.short_name = all.get(&row.name).map(|parts| parts.with(&hints[&row.name]));
    }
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
