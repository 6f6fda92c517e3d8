//! Counts the launches whose variants or names were merged at a cap, for a warning.

use crate::units::counted;

#[derive(Debug, Default)]
pub(crate) struct Merged {
    /// Launches that have their kernel's name, but not its variant.
    pub(crate) variants: u64,
    /// Launches in the row of other kernels.
    pub(crate) names: u64,
}

impl Merged {
    pub(crate) fn warning(&self) -> Option<String> {
        let launches = |count| (count != 0).then(|| counted(count, "launch"));
        let effects = [
            launches(self.names).map(|it| format!("the row (other kernels) holds {it}")),
            launches(self.variants)
                .map(|it| format!("variants and first launches are not told apart in {it}")),
        ];
        let effects: Vec<_> = effects.into_iter().flatten().collect();
        (!effects.is_empty()).then(|| {
            format!(
                "The program has more distinct kernels than kernelscope keeps apart, so {}. Counts and times include every launch.",
                effects.join(", and ")
            )
        })
    }
}
