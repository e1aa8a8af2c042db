//! The `tilepipe` command, run as a user runs it.

mod bench;
mod check;
mod damaged;
mod emit;
mod formats;
mod limits;
mod mutations;
mod options;
mod profile;
mod run;
mod selftest;
mod shapes;
mod simulate;
mod support;
