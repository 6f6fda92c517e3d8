//! Shortens the names of one table so that different names never look the same.

use super::{cut, leading, printable, shortened};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};
use unicode_width::UnicodeWidthStr;

/// The fewest columns of a name's start that are kept beside the words that tell it apart.
const LEAST_HEAD: usize = 4;
/// Past this many words, a name gets a tag.
const MOST_WORDS: usize = 4;

fn groups<K: Eq + Hash, T>(items: impl Iterator<Item = (K, T)>) -> impl Iterator<Item = Vec<T>> {
    let mut groups = FxHashMap::<K, Vec<T>>::default();
    items.for_each(|(key, item)| groups.entry(key).or_default().push(item));
    groups.into_values()
}

/// For each of several names, the words at which the name parts from the others, in order.
fn differences<'a>(names: &[&'a str]) -> FxHashMap<&'a str, Vec<&'a str>> {
    let words =
        |name: &'a str| Vec::from_iter(name.split(|it: char| !it.is_alphanumeric() && it != '.'));
    let mut found: FxHashMap<_, Vec<_>> = names.iter().map(|&name| (name, Vec::new())).collect();
    let mut pending = vec![Vec::from_iter(names.iter().map(|&name| (name, words(name))))];
    while let Some(group) = pending.pop() {
        let first = &group[0].1;
        let differs = |&at: &usize| group.iter().any(|it| it.1.get(at) != first.get(at));
        let Some(at) = (0..=first.len()).find(differs) else { continue };
        let mut parts = BTreeMap::<_, Vec<_>>::new();
        group.into_iter().for_each(|it| parts.entry(it.1.get(at).copied()).or_default().push(it));
        for (word, part) in parts {
            part.iter().for_each(|it| found.entry(it.0).or_default().extend(word));
            pending.extend((found[part[0].0].len() < MOST_WORDS).then_some(part));
        }
    }
    found
}

/// The start of a name and then `words`, if those fit.
fn with_words(name: &str, words: &[&str], columns: usize) -> Option<String> {
    // In `tilesize128x64`, the numbers say enough.
    let numbers =
        |word: &&str| word.find(|it: char| it.is_ascii_digit()).map(|at| word[at..].to_owned());
    let brief = words
        .iter()
        .map(|word| numbers(word).filter(|it| it.len() > 2).unwrap_or(word.to_string()));
    [words.join("…"), Vec::from_iter(brief).join("…")].into_iter().find_map(|words| {
        let tail = format!("…{words}{}", if name.ends_with(&words) { "" } else { "…" });
        let head = columns
            .checked_sub(tail.width().max(tail.chars().count()))
            .filter(|&it| it >= LEAST_HEAD)?;
        Some(String::from_iter(leading(name.chars(), head)) + &tail)
    })
}

/// The name with a few digits of its hash, for when no words fit.
fn with_tag(name: &str, columns: usize, digits: usize) -> String {
    let hash = format!("{:016x}", rustc_hash::FxBuildHasher.hash_one(name));
    format!("{}#{}", shortened(name, columns.saturating_sub(digits + 1).max(1)), &hash[..digits])
}

/// New forms for the names that [`cut`] would make alike. Each name says whether it is a kernel's short name.
pub(crate) fn told_apart<'a>(
    names: impl Iterator<Item = (&'a str, bool)>,
    columns: usize,
) -> FxHashMap<&'a str, String> {
    let names: FxHashMap<&str, bool> = names.collect();
    let cuts: FxHashMap<_, _> =
        names.iter().map(|(&name, &is_short)| (name, cut(name, is_short, columns))).collect();
    let alike = |forms: &FxHashMap<&'a str, String>| {
        let shown = cuts.iter().map(|(&name, cut)| (forms.get(name).unwrap_or(cut).clone(), name));
        Vec::from_iter(groups(shown).filter(|group| group.len() > 1))
    };
    let mut forms = FxHashMap::default();
    for group in alike(&forms) {
        for (name, words) in differences(&group) {
            let form = with_words(&printable(name), &words, columns);
            forms.extend(form.filter(|_| cuts[name] != name).map(|form| (name, form)));
        }
    }
    for digits in [3, 6, 16] {
        let clashing: FxHashSet<_> = alike(&forms).into_iter().flatten().collect();
        forms.extend(clashing.into_iter().map(|name| (name, with_tag(name, columns, digits))));
    }
    forms
}

/// Each name within `columns`.
pub(crate) fn fitted_apart(names: &[&str], columns: usize) -> Vec<String> {
    let forms = told_apart(names.iter().map(|&name| (name, false)), columns);
    names
        .iter()
        .map(|name| forms.get(name).cloned().unwrap_or_else(|| shortened(name, columns)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_keep_the_words_in_which_they_differ() {
        let name = |tile, stage| {
            format!("sm90_xmma_fprop_implicit_gemm_tilesize{tile}_stage{stage}_kernel__5x_cudnn")
        };
        let names = [name("128x64", 3), name("256x64", 3), name("256x64", 4), "scale".into()];
        assert_eq!(
            fitted_apart(&names.each_ref().map(String::as_str), 30),
            [
                "sm90_xmma_fpro…tilesize128x64…",
                "sm90_xm…tilesize256x64…stage3…",
                "sm90_xm…tilesize256x64…stage4…",
                "scale"
            ]
        );
    }

    #[test]
    fn any_different_names_differ_and_fit() {
        let middles =
            ["", "_", "__", "-", "\n", "界", "a_b", "a_c", &"7".repeat(90), &"7".repeat(91)];
        let names = middles.map(|middle| format!("{0}{middle}{0}", "kernel_".repeat(9)));
        for columns in 8..70 {
            let fitted = fitted_apart(&names.each_ref().map(String::as_str), columns);
            assert_eq!(FxHashSet::from_iter(&fitted).len(), names.len(), "{fitted:?}");
            assert!(
                fitted.iter().all(|it| it.width() <= columns && !it.contains('\n')),
                "{fitted:?}"
            );
        }
    }
}
