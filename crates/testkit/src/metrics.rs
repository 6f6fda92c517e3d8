//! Reads figures from a page in Prometheus's text format.

/// The sum of the samples of `kernelscope_NAME` whose labels have all of `parts` in their text.
pub fn metric(page: &str, name: &str, parts: &[&str]) -> Option<f64> {
    let value = |line: &str| {
        let (labels, value) =
            line.strip_prefix("kernelscope_")?.strip_prefix(name)?.rsplit_once(' ')?;
        let fits = labels.is_empty() || labels.starts_with('{');
        (fits && parts.iter().all(|part| labels.contains(part))).then(|| value.parse().ok())?
    };
    page.lines().filter_map(value).reduce(|sum: f64, value| sum + value)
}
