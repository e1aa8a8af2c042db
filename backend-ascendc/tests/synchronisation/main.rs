//! The cube's layouts, the memory plan and synchronisation, with the host model as the judge.

mod credits;
mod cross_core;
mod cube;
mod flags;
mod memory;
mod random;
mod support;
