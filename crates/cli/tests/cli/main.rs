//! Drives the `kernelscope` binary against real drivers, and holds its reports against each program's own truth.
#![cfg(target_os = "linux")]

#[macro_use]
mod support;

mod checkers;
mod churn;
mod counters;
mod coverage;
mod crashes;
mod cuda;
mod damage;
mod deep_waits;
mod devices;
mod diff;
mod docs;
mod driver_activity;
mod events;
mod exactness;
mod export;
mod extensions;
mod findings;
mod gzip;
mod hangs;
mod html;
mod invisibility;
mod launch;
mod loaders;
mod long_calls;
mod manual;
mod memory_section;
mod names;
mod nvtx;
mod outside;
mod parquet;
mod perfetto;
mod pressure;
mod processes;
mod ranges;
mod refusals;
mod reuse;
mod rotation;
mod samplers;
mod sampling;
mod scale;
mod signals;
mod size_limit;
mod spelling;
mod splits;
mod stored;
mod streams;
mod summary;
mod sync;
mod telemetry;
mod timestamps;
mod traces;
mod windows;
