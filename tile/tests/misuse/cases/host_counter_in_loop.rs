//! A Rust counter would advance once in emitted source.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(core: Core<B, Vector>, length: Int<B>) {
    #[cfg(trybuild)]
    {
        let mut steps = 0;
        core.for_each(length, |_, _| steps += 1);
    }
    #[cfg(not(trybuild))]
    {
        let [_steps] = core.fold(length, [0.into()], |_, _, [steps]| [steps + 1]);
    }
}

fn main() {}
