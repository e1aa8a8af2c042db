//! What the kernels that turn each row or column into one value share.

use tilepipe_tile::expr::{Along, Comparison};
use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::{Band, CopyIn, CopyOut, Lines};

use super::parts::{Parts, part_of};
use super::plan::ReducePlan;

/// The input `x`, read in pieces, and the output `out`, which has one `U` for each line of `x`. A
/// line is a row or a column, as `A` says.
pub(super) struct ReduceLoops<B: Backend, T, U, A> {
    pub along: A,
    /// Absent if each line is one core's.
    pub parts: Option<Parts<B>>,
    pub x: CopyIn<B, T>,
    lines: Lines<B, CopyIn<B, T>, A>,
    pub out: CopyOut<B, U>,
}

impl<B: Backend, T: Float, U: Element, A: Along> ReduceLoops<B, T, U, A> {
    /// The axis of a shape that counts lines.
    const ACROSS: usize = A::AXIS as usize;
    /// The axis of a shape that runs along a line.
    const ALONG: usize = 1 - Self::ACROSS;

    pub fn declare(pipe: &Pipe<'_, B>, along: A, plan: &ReducePlan) -> Result<Self> {
        let tile = plan.tile;
        let tensor = pipe.input("x")?.streamed(true);
        let queue = pipe.queue("x", tile);
        let x = CopyIn { tensor, queue };
        let lines = Lines::new(pipe, along, x, tile);
        let out = pipe.copy_out("out", [1, tile[Self::ACROSS]])?;
        let mut shape = x.extents()[..x.extents().len().saturating_sub(2)].to_vec();
        shape.extend([1.into(), x.matrix_shape()[Self::ACROSS]]);
        pipe.require_shape(&out, &shape)?;
        let parts = plan.split.map(|tasks| {
            let width = tile[Self::ACROSS];
            let worthwhile =
                x.matrix_shape()[Self::ALONG].div_ceil(plan.least_pieces * tile[Self::ALONG]);
            let wanted = Int::from(tasks) / out.tiles().count().max(1);
            let count = pipe.named("parts", wanted.min(worthwhile).max(1));
            Parts {
                shape: [x.matrix_count(), count, x.matrix_shape()[Self::ACROSS]],
                capacity: [tasks, width],
            }
        });
        Ok(Self {
            along,
            parts,
            x,
            out,
            lines,
        })
    }

    /// All the places along a line.
    pub fn whole(&self) -> Span<B> {
        Span::new(0, self.x.matrix_shape()[Self::ALONG])
    }

    /// The length of a line, for a kernel that uses it or an index below it as an `i32`.
    pub fn length_as_i32(&self, pipe: &Pipe<'_, B>) -> Result<Int<B>> {
        let (length, most) = (self.whole().len(), i32::MAX);
        pipe.require(
            "the length of the axis",
            length,
            Comparison::LessOrEqual,
            most,
        )?;
        Ok(length)
    }

    /// Declares one `V` for each line of a block.
    pub fn scratch<V: Element>(&self, pipe: &Pipe<'_, B>, name: &'static str) -> Scratch<B, V> {
        self.lines.scratch(pipe, name)
    }

    /// Runs the last phase, with `body` on each block of `out`.
    pub fn for_blocks(
        &self,
        pipe: &Pipe<'_, B>,
        body: impl Fn(Core<'_, B, Vector>, Block<B>) + Sync,
    ) -> Result<()> {
        let blocks = self.out.tiles();
        let elements = match &self.parts {
            Some(parts) => self.out.element_count() * parts.shape[1],
            None => self.x.element_count(),
        };
        let cores = pipe.cores_for(blocks.count(), elements);
        pipe.vector_phase(cores, |core| core.for_tiles(blocks, &body))
    }

    /// Runs the first of two phases, with `body` on each part of each block: its number and span.
    pub fn for_parts(
        &self,
        pipe: &Pipe<'_, B>,
        parts: &Parts<B>,
        body: impl Fn(Core<'_, B, Vector>, Block<B>, Int<B>, Span<B>) + Sync,
    ) -> Result<()> {
        parts.phase(pipe, self.whole().len(), self.x.element_count(), body)
    }

    /// `span` of the lines whose results are `block` of `out`.
    pub fn band(&self, block: Block<B>, span: Span<B>) -> Band<'_, B, CopyIn<B, T>, A> {
        self.lines.band(part_of::<B, A>(block, span), ())
    }
}
