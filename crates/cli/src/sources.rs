//! Reads the sites' lines from disk, for a terminal or for `--embed-source`.

use kernelscope_analysis::report::Report;
use kernelscope_trace::source_hash;
use std::collections::BTreeMap;

/// Gives each site the text of its line, if the file still has the hash that was recorded.
pub(crate) fn add(report: &mut Report) {
    let mut files = BTreeMap::<_, Vec<_>>::new();
    let by_line =
        report.sites.iter_mut().chain(report.steps.iter_mut().flat_map(|it| &mut it.sites));
    let idle = report
        .idle
        .iter_mut()
        .flat_map(|it| &mut it.causes)
        .filter_map(|it| Some((it.site.as_ref()?, &mut it.source)));
    for (site, source) in by_line.map(|it| (&it.site, &mut it.source)).chain(idle) {
        if let (Some(file), Some(hash), Some(line)) = (&site.file, site.source_hash, site.line) {
            files.entry((file, hash)).or_default().push((line, source));
        }
    }
    for ((file, hash), sites) in files {
        // The hash comes first, since it also rules out pipes and huge files.
        let bytes = (source_hash(file.as_ref()) == Some(hash)).then(|| std::fs::read(file).ok());
        let Some(bytes) = bytes.flatten() else { continue };
        let text = String::from_utf8_lossy(&bytes);
        let lines = Vec::from_iter(text.lines());
        for (line, source) in sites {
            let line = (line as usize).checked_sub(1).and_then(|index| lines.get(index));
            *source =
                line.map(|line| line.trim().replace('\t', " ")).filter(|line| !line.is_empty());
        }
    }
}
