//! A vector statement stands in a cube section.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(core: Core<B, Mixed>, scratch: Scratch<B, f32>) {
    #[cfg(trybuild)]
    {
        core.cube(|cube| {
            cube.set(&scratch, 0.0);
        });
    }
    #[cfg(not(trybuild))]
    {
        core.vector(|vector| {
            vector.set(&scratch, 0.0);
        });
    }
}

fn main() {}
