//! This process's rank in a parallel job.

use crate::process_stat::{Environment, Stat};
use std::env::var_os;

/// Each launcher's variables, with the rank first. Without other evidence, the launcher that
/// usually runs inside the others wins: under `srun torchrun` or `srun mpirun`, Slurm's rank is
/// that of the inner launcher's daemon.
const LAUNCHERS: &[&[&str]] = &[
    // torchrun, DeepSpeed and Accelerate
    &["RANK", "LOCAL_RANK"],
    &["HOROVOD_RANK"],
    &["OMPI_COMM_WORLD_RANK"],
    &["PMIX_RANK"],
    &["PMI_RANK"],
    &["MV2_COMM_WORLD_RANK"],
    &["PALS_RANKID"],
    &["FLUX_TASK_RANK"],
    &["SLURM_PROCID"],
    // Kubernetes operators set only this variable, for a whole pod.
    &["RANK"],
];

/// The variables that can hold a rank, as a list for a message.
pub fn variables() -> String {
    LAUNCHERS[..LAUNCHERS.len() - 1].iter().map(|it| it[0]).collect::<Vec<_>>().join(", ")
}

/// The rank that the innermost launcher gave. That launcher is the nearest ancestor whose own
/// values of the variables differ.
pub fn rank() -> Option<u64> {
    let set: Vec<&[&str]> = LAUNCHERS.iter().copied().filter(|it| rank_in(it).is_some()).collect();
    let first = *set.first()?;
    let parent = std::os::unix::process::parent_id();
    let ancestors = std::iter::successors(Some(parent), |&pid| Some(Stat::of(pid)?.parent));
    let innermost = ancestors.map_while(Environment::of).find_map(|ancestor| {
        let differs = |variable: &&str| ancestor.get(variable) != var_os(variable);
        set.iter().copied().find(|variables| variables.iter().any(differs))
    });
    rank_in(innermost.unwrap_or(first))
}

/// The rank in one launcher's variables, if all of them are set.
fn rank_in(variables: &[&str]) -> Option<u64> {
    let values: Vec<_> = variables.iter().map(var_os).collect::<Option<_>>()?;
    values.first()?.to_str()?.parse().ok()
}
