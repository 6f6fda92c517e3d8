//! The paths of the source files that a text names only by their endings, as in `train.py:41`.

use kernelscope_analysis::report::Report;
use std::collections::BTreeMap;

/// Where `text` first names a line of the file `ending`.
fn first_mention(text: &str, ending: &str) -> Option<usize> {
    let (line_of, mut from) = (format!("{ending}:"), 0);
    loop {
        let at = from + text[from..].find(&line_of)?;
        if text[..at].ends_with([' ', '\n', '`']) {
            return Some(at);
        }
        from = at + line_of.len();
    }
}

/// The paths, in the order in which `text` names them.
pub(super) fn named_in<'a>(text: &str, report: &'a Report) -> Vec<&'a str> {
    let table = &report.stack_table;
    let of_stacks = table.stacks().filter_map(|(_, stack)| table.site(stack.site));
    let of_idle_time = report.idle.iter().flat_map(|it| &it.causes).flat_map(|it| &it.site);
    let paths = BTreeMap::from_iter(of_stacks.chain(of_idle_time).filter_map(|site| {
        let ending = &site.label[..site.label.rfind(&format!(":{}", site.line?))?];
        Some((ending, site.file.as_deref().filter(|path| *path != ending)?))
    }));
    let mentions =
        paths.into_iter().filter_map(|(ending, path)| Some((first_mention(text, ending)?, path)));
    BTreeMap::from_iter(mentions).into_values().collect()
}
