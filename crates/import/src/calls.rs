//! What the API's calls and the device's copies are, by their names. The results match what the agent records.

use kernelscope_trace::Kind;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Role {
    /// The call launches one kernel.
    Launch,
    /// The call queues a graph, a memset or a copy, and may wait for it.
    Command { is_blocking: bool },
    /// The call's only record is its own.
    Host(Kind),
    /// A query or a setting, which counts as the host's work.
    Ignored,
}

/// The first row with a word in a call's name gives the call's role.
const ROLES: &[(&[&str], Role)] = &[
    (&["Node", "Get", "Occupancy", "Attribute", "Query", "Configur"], Role::Ignored),
    (&["LaunchHostFunc", "AddCallback"], Role::Host(Kind::Queue)),
    (&["GraphLaunch", "Memset"], Role::Command { is_blocking: false }),
    (&["Launch"], Role::Launch),
    (&["Synchronize"], Role::Host(Kind::Wait)),
    (&["EventRecord", "StreamWaitEvent", "StreamCreate"], Role::Host(Kind::Queue)),
    (&["Malloc", "Alloc", "HostRegister", "MemCreate"], Role::Host(Kind::Allocate)),
    (&["Free", "HostUnregister", "MemRelease"], Role::Host(Kind::Free)),
    (&["ModuleLoad", "LibraryLoad"], Role::Host(Kind::Compile)),
    (
        &["Instantiate", "GraphExecUpdate", "Prefetch", "MemMap", "MemUnmap"],
        Role::Host(Kind::Other),
    ),
];

impl Role {
    pub(crate) fn of(call: &str) -> Self {
        match ROLES.iter().find(|row| row.0.iter().any(|word| call.contains(word))) {
            Some(row) => row.1,
            None if call.contains("Memcpy") => {
                Self::Command { is_blocking: !call.contains("Async") }
            }
            None => Self::Ignored,
        }
    }
}

/// A call's name as a program spells it, without CUPTI's suffix for the version or the default stream.
pub(crate) fn call_name(name: &[u8]) -> &[u8] {
    let start = name.iter().take_while(|&&byte| byte == b'_').count();
    name[start..].split(|&byte| byte == b'_').next().unwrap_or(name)
}

/// The id of the API that has this call.
pub(crate) fn api_of(call: &[u8]) -> Option<&'static str> {
    let apis = [("cu", "cuda"), ("hip", "hip"), ("ur", "sycl"), ("pi", "sycl")];
    apis.into_iter().find(|api| call.starts_with(api.0.as_bytes())).map(|api| api.1)
}

/// A copy, from a name such as `Memcpy HtoD (Pageable -> Device)`.
#[derive(Debug, Eq, PartialEq)]
pub(crate) struct Copy {
    pub(crate) kind: Kind,
    /// The agent's name for such a copy, so that `diff` pairs the two.
    pub(crate) name: String,
    pub(crate) is_pageable: bool,
}

impl Copy {
    pub(crate) fn named(name: &str) -> Self {
        let (kind, direction) = match name.split(' ').nth(1).unwrap_or_default() {
            "HtoD" | "HtoA" | "H2D" => (Kind::HostToDevice, " HtoD"),
            "DtoH" | "AtoH" | "D2H" => (Kind::DeviceToHost, " DtoH"),
            "DtoD" | "AtoA" | "AtoD" | "DtoA" | "D2D" => (Kind::DeviceToDevice, " DtoD"),
            "PtoP" => (Kind::DeviceToDevice, " PtoP"),
            "HtoH" => (Kind::HostToHost, " HtoH"),
            _ => (Kind::Other, ""),
        };
        let has_host = matches!(kind, Kind::HostToDevice | Kind::DeviceToHost);
        let memories = [("Pageable", " pageable"), ("Pinned", " pinned")];
        let memory =
            memories.into_iter().find(|it| has_host && name.contains(it.0)).map_or("", |it| it.1);
        Self {
            kind,
            name: format!("memcpy{direction}{memory}"),
            is_pageable: memory == memories[0].1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_calls_name_gives_its_role() {
        for (call, role) in [
            ("cudaLaunchKernelExC", Role::Launch),
            ("hipExtModuleLaunchKernel", Role::Launch),
            ("cudaGraphLaunch", Role::Command { is_blocking: false }),
            ("cudaMemcpyAsync", Role::Command { is_blocking: false }),
            ("cudaMemcpy", Role::Command { is_blocking: true }),
            ("hipMemcpyWithStream", Role::Command { is_blocking: true }),
            ("cudaEventSynchronize", Role::Host(Kind::Wait)),
            ("cudaHostAlloc", Role::Host(Kind::Allocate)),
            ("cudaFreeHost", Role::Host(Kind::Free)),
            ("cudaGraphAddMemcpyNode", Role::Ignored),
            ("cudaStreamIsCapturing", Role::Ignored),
        ] {
            assert_eq!(Role::of(call), role, "{call}");
        }
        assert_eq!(call_name(b"__cudaLaunchKernel_ptsz"), b"cudaLaunchKernel");
    }
}
