//! A vector-only phase asks for the cube.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(pipe: &Pipe<B>) {
    #[cfg(trybuild)]
    {
        let _ = pipe.vector_phase(1, |core| core.cube(|_| ()));
    }
    #[cfg(not(trybuild))]
    {
        let _ = pipe.mixed_phase(1, |core| core.cube(|_| ()));
    }
}

fn main() {}
