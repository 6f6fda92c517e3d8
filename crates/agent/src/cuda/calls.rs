//! Which of CUDA's calls are recorded, and as what. CUPTI names them, so a new one needs no new code.

use kernelscope_record::Kind;

/// With CUPTI's numbers.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) enum Domain {
    Runtime = 2,
    Driver = 1,
}

impl Domain {
    pub(super) const ALL: [Self; 2] = [Self::Runtime, Self::Driver];
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Role {
    /// It queues a command, unless its stream is being captured.
    Command,
    /// It queues a command for each of a graph's nodes.
    Graph,
    /// It is a call of this kind.
    Host(Kind),
}

/// The first of these words that a name has decides.
const ROLES: [(&[&str], Option<Role>); 10] = [
    (&["Node", "Get", "Occupancy", "Attribute"], None),
    // These neither take nor release memory.
    (&["RetainAllocation", "AddressFree"], None),
    (&["GraphLaunch"], Some(Role::Graph)),
    (&["Launch", "Memcpy", "Memset"], Some(Role::Command)),
    (&["Synchronize"], Some(Role::Host(Kind::Wait))),
    (&["Malloc", "Alloc", "MemCreate", "HostRegister"], Some(Role::Host(Kind::Allocate))),
    (&["Free", "MemRelease", "HostUnregister"], Some(Role::Host(Kind::Free))),
    (&["WaitEvent", "EventRecord", "StreamCreate"], Some(Role::Host(Kind::Queue))),
    (&["ModuleLoad", "LibraryLoad", "LinkComplete"], Some(Role::Host(Kind::Compile))),
    (&["Instantiate", "CtxCreate", "CtxRetain", "Prefetch"], Some(Role::Host(Kind::Other))),
];

/// A call's name as a program spells it, and its role.
pub(super) fn classify(name: &str) -> Option<(&str, Role)> {
    // CUPTI adds the version and the default stream's mode. What nvcc generates begins with `__`.
    let name = name.trim_start_matches('_').split('_').next()?;
    let role = ROLES.iter().find(|(words, _)| words.iter().any(|word| name.contains(word)))?.1?;
    Some((name, role))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_that_only_ask_or_describe_are_left_out() {
        for (name, expected) in [
            ("cudaLaunchKernel_ptsz_v7000", Some(("cudaLaunchKernel", Role::Command))),
            ("__cudaLaunchKernel_v13000", Some(("cudaLaunchKernel", Role::Command))),
            ("cuGraphLaunch", Some(("cuGraphLaunch", Role::Graph))),
            ("cuMemAlloc_v2", Some(("cuMemAlloc", Role::Host(Kind::Allocate)))),
            ("cudaFreeAsync_v11020", Some(("cudaFreeAsync", Role::Host(Kind::Free)))),
            ("cudaGraphAddMemcpyNode_v10000", None),
            ("cuMemGetAllocationGranularity", None),
            ("cuMemRetainAllocationHandle", None),
            ("cuMemAddressFree", None),
            ("cudaGetLastError_v3020", None),
            ("__cudaPushCallConfiguration_v9020", None),
        ] {
            assert_eq!(classify(name), expected, "{name}");
        }
    }
}
