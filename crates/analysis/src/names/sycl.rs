//! Finds the user's own name in the C++ type that names a SYCL kernel.
//!
//! That type is a class, a lambda within the functions and lambdas around it, or either of those as
//! an argument of a library's template.

use super::{ANONYMOUS, Parts, is_in_word, is_specific, split_group, without_namespaces};

const MOST_WRAPPERS: usize = 4;

/// `None` for a name that is no qualified C++ name or template, and for the signature of a function that is no SYCL kernel.
pub(super) fn parts(name: &str) -> Option<Parts> {
    // DPC++ gives this prefix to a kernel that is written as a free function.
    let is_other_function = name.ends_with(')') && !name.contains("__sycl_kernel_");
    let is_cpp = name.contains("::") || name.contains('<');
    (is_cpp && !is_other_function)
        .then(|| unwrapped(&name.replace(ANONYMOUS, ""), MOST_WRAPPERS))
        .flatten()
        .map(|it| it.parts)
}

struct Type {
    parts: Parts,
    /// Whether it is in the namespace of SYCL or of the standard library.
    is_runtimes: bool,
}

/// The pieces between those `separator`s that no brackets enclose.
fn split_outside_brackets<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let (mut pieces, mut start, mut depth) = (Vec::new(), 0, 0u32);
    for (at, character) in text.char_indices() {
        match character {
            '<' | '(' | '{' => depth += 1,
            '>' | ')' | '}' => depth = depth.saturating_sub(1),
            _ if depth == 0 && at >= start && text[at..].starts_with(separator) => {
                pieces.push(text[start..at].trim());
                start = at + separator.len();
            }
            _ => {}
        }
    }
    pieces.push(text[start..].trim());
    pieces
}

/// A lambda's number among those of its scope, from 1. It is spelt `{lambda(int)#2}`, or by Clang `$_1`.
fn lambda_number(scope: &str) -> Option<u32> {
    match scope.strip_prefix("$_") {
        Some(from_zero) => from_zero.parse::<u32>().ok()?.checked_add(1),
        None => scope.strip_prefix("{lambda")?.strip_suffix('}')?.rsplit_once('#')?.1.parse().ok(),
    }
}

fn unwrapped(name: &str, wrappers_left: usize) -> Option<Type> {
    let scopes = split_outside_brackets(name, "::");
    let is_named =
        |scope: &&str| lambda_number(scope).is_none() && !scope.starts_with("operator()");
    let (around, own) = scopes.split_at(scopes.iter().rposition(is_named)?);
    let signature = split_group(own[0].trim_end_matches(" const"), ['(', ')']);
    let head = signature.map_or(own[0], |(head, _)| head);
    let (path, arguments) = split_group(head, ['<', '>']).unwrap_or((head, ""));
    // Only a function has a return type before its name.
    let word = if signature.is_some() { path.rsplit(' ').next()? } else { path };
    if word.is_empty() || !word.chars().all(is_in_word) {
        return None;
    }

    let is_namespace = |scope: &&str| scope.chars().all(is_in_word);
    let is_runtimes =
        matches!(around.first(), Some(&("sycl" | "std"))) && around.iter().all(is_namespace);
    if (is_runtimes || word.ends_with("_wrapper")) && signature.is_none() && wrappers_left > 0 {
        let arguments = split_outside_brackets(arguments, ",").into_iter();
        let mut types = arguments.filter_map(|argument| unwrapped(argument, wrappers_left - 1));
        if let Some(mut inner) = types.find(|it| !it.is_runtimes && is_specific(&it.parts.function))
        {
            inner.parts.wrappers.insert(0, word.into());
            return Some(inner);
        }
    }

    // A command group's lambda usually holds just one more, the kernel, whose number then says nothing.
    let mut numbers: Vec<_> = own.iter().filter_map(|scope| lambda_number(scope)).collect();
    while numbers.len() > 1 && numbers.last() == Some(&1) {
        numbers.pop();
    }
    let function = match numbers.is_empty() {
        true => word.into(),
        false => format!(
            "{word}::lambda{}",
            Vec::from_iter(numbers.iter().map(u32::to_string)).join(".")
        ),
    };
    let parts = Parts { function, arguments: without_namespaces(arguments), wrappers: Vec::new() };
    Some(Type { parts, is_runtimes })
}

#[cfg(test)]
mod tests {
    use super::parts;

    #[test]
    fn the_users_name_is_found() {
        for (whole, expected) in [
            ("main::$_1::operator()(sycl::_V1::handler&) const::{lambda()#3}", "main::lambda2.3"),
            ("sycl::_V1::event app::run(int)::{lambda()#1}::operator()() const::K<app::T>", "K"),
            (
                "sycl::_V1::detail::reduction::MainKrn<app::Dot, (sycl::_V1::detail::strategy)1>",
                "Dot",
            ),
            ("sycl::_V1::detail::__usmfill<float>", "__usmfill"),
            ("void __sycl_kernel_scale<float>(float*)", "__sycl_kernel_scale"),
        ] {
            assert_eq!(parts(whole).map(|it| it.function).as_deref(), Some(expected));
        }
    }

    #[test]
    fn other_text_is_left_whole() {
        for text in [
            "tick",
            "blur(3)",
            "upload::the whole mesh",
            "a < b",
            "::",
            ":::",
            "<>",
            "é::>",
            "::{lambda#1}",
        ] {
            assert!(parts(text).is_none(), "{text}");
        }
    }
}
