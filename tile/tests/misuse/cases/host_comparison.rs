//! A Rust comparison is made of run-time integers.
#![allow(unused, unexpected_cfgs)]

use tilepipe_tile::prelude::*;

fn kernel<B: Backend>(length: Int<B>, index: Int<B>) {
    #[cfg(trybuild)]
    {
        let _ = if index < length { index } else { length };
    }
    #[cfg(not(trybuild))]
    {
        let _ = index.lt(length).select(index, length);
    }
}

fn main() {}
