//! Shares a whole number out, so that the parts add up exactly.

/// Whole parts of `total` in the proportions of `weights`, which add up to `total`. `None` if no weight is positive.
pub(crate) fn apportion(total: u64, weights: &[f64]) -> Option<Vec<u64>> {
    let all = Some(weights.iter().sum::<f64>()).filter(|&all| all > 0.0)?;
    let (mut weight_so_far, mut given) = (0.0, 0);
    let part = |weight: &f64| {
        weight_so_far += weight;
        let due = ((total as f64 * (weight_so_far / all)).round() as u64).clamp(given, total);
        due - std::mem::replace(&mut given, due)
    };
    Some(weights.iter().map(part).collect())
}
