//! A queue is declared at VECCALC.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(pipe: &Pipe<B>) {
    #[cfg(trybuild)]
    {
        pipe.queue::<f32, VecCalc>("sums", [1, 8]);
    }
    #[cfg(not(trybuild))]
    {
        pipe.scratch::<f32>("sums", [1, 8]);
    }
}

fn main() {}
