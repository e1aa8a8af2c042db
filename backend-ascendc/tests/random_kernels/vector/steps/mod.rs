//! What a vector kernel does between its loads and its stores.
//!
//! A new kind of step is a type that implements [`Step`], in a file of its own, and a line in the
//! list below. `gather.rs` is a short one to start from.

mod compute;
mod control;
mod gather;
mod integers;
mod lines;
mod mistake;
pub mod port;
mod reduce;
mod scalars;
mod stacks;
mod stash;

use std::fmt::Debug;

use tilepipe_tile::prelude::*;

use super::author::Author;
use super::task::At;
use super::window::Window;
use super::{Layout, TILES};

/// Each kind of step, and how often it is chosen.
macro_rules! every_step {
    ($apply:ident) => {
        $apply! {
            compute::Compute: 10,
            compute::Fetch: 2,
            compute::Triangle: 2,
            control::Branch: 2,
            control::Fold: 2,
            control::Prefetch: 2,
            control::Repeat: 2,
            gather::Gather: 4,
            integers::Integers: 6,
            lines::Lines: 8,
            mistake::Mistake: 16,
            port::Transfer: 12,
            reduce::Reduce: 4,
            reduce::SetAndReduce: 2,
            scalars::Scalar: 4,
            stacks::EachMatrix: 3,
            stacks::Load: 3,
            stash::Stash: 2,
        }
    };
}

/// A step, as part of a kernel for one backend.
pub type Action<'a, B> = Box<dyn Fn(Core<'_, B, Vector>, &At<'_, B>) + Sync + 'a>;

pub trait Step: Debug + Sized {
    /// `None` if no such step can stand here.
    fn random(author: &mut Author) -> Option<Self>;

    /// Declares the tiles that it has [reserved](Author::reserve), if any. What it does must give
    /// exactly the same numbers on every device.
    fn declare<'a, B: Backend + 'a>(&'a self, pipe: &Pipe<'_, B>, layout: &Layout)
    -> Action<'a, B>;
}

macro_rules! any_step {
    ($($file:ident::$step:ident: $weight:literal,)*) => {
        #[derive(Debug)]
        enum AnyStep {
            $($step($file::$step),)*
        }

        impl Step for AnyStep {
            fn random(author: &mut Author) -> Option<Self> {
                let mut ticket = author.random.i32(0..0 $(+ $weight)*);
                $(
                    ticket -= $weight;
                    if ticket < 0 {
                        return Step::random(author).map(Self::$step);
                    }
                )*
                None
            }

            fn declare<'a, B: Backend + 'a>(&'a self, pipe: &Pipe<'_, B>, layout: &Layout) -> Action<'a, B> {
                match self {
                    $(Self::$step(step) => step.declare(pipe, layout),)*
                }
            }
        }
    };
}

every_step!(any_step);

/// A step, and the window and the tiles that it works on.
#[derive(Debug)]
pub struct Placed(AnyStep, Window, [usize; 3]);

impl Placed {
    pub fn random(author: &mut Author) -> Self {
        let step = std::iter::repeat_with(|| AnyStep::random(author))
            .flatten()
            .next();
        let tiles = [(); 3].map(|()| author.random.usize(..TILES));
        Self(step.unwrap(), Window::random(author), tiles)
    }
}

/// All of `steps`, in order.
pub fn declare<'a, B: Backend + 'a>(
    steps: &'a [Placed],
    pipe: &Pipe<'_, B>,
    layout: &Layout,
) -> Action<'a, B> {
    let actions: Vec<_> = steps.iter().map(|it| it.0.declare(pipe, layout)).collect();
    Box::new(move |core, at| {
        for (&Placed(_, window, tiles), action) in steps.iter().zip(&actions) {
            let part = &window.within(core, at);
            action(core, &At { part, tiles, ..*at });
        }
    })
}

/// What the file of a step needs.
mod prelude {
    pub use tilepipe_tile::expr::Axis;
    pub use tilepipe_tile::prelude::*;

    pub use super::{Action, Step};
    pub use crate::vector::Layout;
    pub use crate::vector::author::Author;
    pub use crate::vector::task::{At, Count, Floats};
}
