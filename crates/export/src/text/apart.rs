//! Shortens the names of one table so that different names never look the same.

use super::{cut, leading, printable, shortened};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};
use unicode_width::UnicodeWidthStr;

/// The fewest columns of a name's start that are kept beside the words that tell it apart.
const LEAST_HEAD: usize = 4;
/// Past this many words, a name gets a tag.
const MOST_WORDS: usize = 8;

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
        for part in parts.into_values() {
            part.iter().for_each(|it| found.entry(it.0).or_default().extend(it.1.get(at)));
            pending.extend((found[part[0].0].len() < MOST_WORDS).then_some(part));
        }
    }
    found
}

/// The start of a name and then `words`, which are parts of that name. The words are cut as far as they must be.
fn with_words(name: &str, words: &[&str], columns: usize) -> Option<String> {
    let offset = |word: &str| word.as_ptr().addr() - name.as_ptr().addr();
    let words = Vec::from_iter(words.iter().copied().filter(|word| offset(word) != 0));
    let start = printable(&name[..offset(words.first()?)]);
    [usize::MAX, 7, 5, 3].into_iter().find_map(|most_letters| {
        // In `tilesize128x64`, the numbers say enough.
        let brief = |word: &&str| match word.find(|it: char| it.is_ascii_digit()) {
            Some(at) if word.len() - at > 2 && at > 2 => word[at..].to_owned(),
            Some(_) => word.to_string(),
            None => word.chars().take(most_letters).collect(),
        };
        let brief = Vec::from_iter(words.iter().map(brief)).join("…");
        let tail = format!("{brief}{}", if name.ends_with(&brief) { "" } else { "…" });
        let room = columns
            .checked_sub(tail.width().max(tail.chars().count()))
            .filter(|&it| it > LEAST_HEAD)?;
        let head = String::from_iter(leading(start.chars(), room - 1));
        Some(format!("{head}{}{tail}", if head == start { "" } else { "…" }))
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
    let clashing = alike(&forms).concat();
    if clashing.is_empty() {
        return forms;
    }
    // A new form must keep what told its name from the table's other names too.
    let words = differences(&Vec::from_iter(names.keys().copied()));
    for name in clashing.into_iter().filter(|name| cuts[name] != *name) {
        forms.extend(with_words(name, &words[name], columns).map(|form| (name, form)));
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
        let names = [
            name("128x64", 3),
            name("256x64", 3),
            name("256x64", 4),
            name("64x64", 3).replace("fprop", "wgrad"),
        ];
        assert_eq!(
            fitted_apart(&names.each_ref().map(String::as_str), 27),
            [
                "sm90_xmma_fprop…128x64…",
                "sm90_x…fprop…256x64…stage3…",
                "sm90_x…fprop…256x64…stage4…",
                "sm90_xmma_wgrad_im…5x_cudnn"
            ]
        );
    }

    #[test]
    fn a_word_that_several_names_share_is_found_in_each() {
        let name = |first, second| format!("{0}_{first}_{0}_{second}_{0}", "x".repeat(30));
        let names = [name("aa", "cc"), name("aa", "dd"), name("bb", "cc"), name("bb", "dd")];
        assert_eq!(
            fitted_apart(&names.each_ref().map(String::as_str), 12),
            ["xxxxx…aa…cc…", "xxxxx…aa…dd…", "xxxxx…bb…cc…", "xxxxx…bb…dd…"]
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
