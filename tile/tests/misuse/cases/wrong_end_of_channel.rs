//! The cube deques what it sends to the vector cores.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(core: Core<B, Mixed>, channel: Queue<B, f32, CubeToVector>) {
    #[cfg(trybuild)]
    {
        core.cube(|cube| drop(cube.deque_next(&channel, [16, 16])));
    }
    #[cfg(not(trybuild))]
    {
        core.vector(|vector| vector.free(vector.deque_next(&channel, [16, 16])));
    }
}

fn main() {}
