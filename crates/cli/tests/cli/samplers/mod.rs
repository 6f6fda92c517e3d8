//! `--counters` against stand-ins for NVIDIA's libraries: whatever becomes of the sampler, the program is
//! timed as usual, a warning names the cause and the remedy, and no figure is made up.

mod machine;

mod availability;
mod failures;
mod figures;
mod options;
mod sensors;
