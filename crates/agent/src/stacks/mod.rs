//! Takes the call stack of each recorded call.
#![allow(dead_code)]

mod frame;
