//! A Rust `if` tests a run-time condition.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(core: Core<B, Vector>, scratch: Scratch<B, f32>, length: Int<B>) {
    #[cfg(trybuild)]
    {
        if length.gt(0) {
            core.print("scratch", &scratch);
        }
    }
    #[cfg(not(trybuild))]
    {
        core.when(length.gt(0), |core| core.print("scratch", &scratch));
    }
}

fn main() {}
