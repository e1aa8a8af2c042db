//! What the kernels that turn each row or column into one value share.

use tilepipe_tile::expr::{Along, Axis, Comparison};
use tilepipe_tile::prelude::*;

/// The input `x`, read in pieces, and the output `out`, which has one `U` for each line of `x`. A
/// line is a row or a column, as `A` says.
pub(super) struct Lines<B: Backend, T, U, A> {
    pub along: A,
    x: Global<B, T>,
    out: Global<B, U, Write>,
    x_queue: Queue<B, T, VecIn>,
    out_queue: Queue<B, U, VecOut>,
}

/// The tile of `x` for [`Lines::declare`].
pub(super) fn plan<T: Float>(axis: Axis, chip: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
    let [rows, cols] = shapes.get("x")?.matrix();
    // Two buffers, with a little for the results.
    let bytes = 2 * size_of::<T>() + 1;
    Ok(match axis {
        Axis::Row if chip.is_cpu() => chip.elementwise_tile(cols, bytes),
        Axis::Row => chip.row_tile(cols, bytes),
        // Tall tiles are few, so that a column's sum keeps its accuracy.
        Axis::Col if chip.is_cpu() => [rows.clamp(1, 256), cols.clamp(1, 512)],
        Axis::Col => chip.row_tile(128, bytes),
    })
}

impl<B: Backend, T: Float, U: Element, A: Along> Lines<B, T, U, A> {
    /// The axis of a shape that counts lines.
    const ACROSS: usize = A::AXIS as usize;
    /// The axis of a shape that runs along a line.
    const ALONG: usize = 1 - Self::ACROSS;

    pub fn declare(pipe: &Pipe<'_, B>, along: A, tile: [usize; 2]) -> Result<Self> {
        let x = pipe.input("x")?.streamed(true);
        let out = pipe.output("out")?;
        let mut shape = x.extents()[..x.extents().len().saturating_sub(2)].to_vec();
        shape.extend([1.into(), x.matrix_shape()[Self::ACROSS]]);
        pipe.require_shape(&out, &shape)?;
        Ok(Self {
            along,
            x,
            out,
            x_queue: pipe.queue("x_queue", tile),
            out_queue: pipe.queue("out_queue", [1, tile[Self::ACROSS]]),
        })
    }

    /// The length of a line, for a kernel that uses it or an index below it as an `i32`.
    pub fn length_as_i32(&self, pipe: &Pipe<'_, B>) -> Result<Int<B>> {
        let (length, most) = (self.x.matrix_shape()[Self::ALONG], i32::MAX);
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
        pipe.scratch(name, self.out_queue.capacity())
    }

    /// Runs the phase, with `body` on each block of `out`.
    pub fn for_blocks(
        &self,
        pipe: &Pipe<'_, B>,
        body: impl Fn(Core<'_, B, Vector>, Block<B>) + Sync,
    ) -> Result<()> {
        let blocks = self.out.blocks(self.out_queue.capacity());
        let cores = pipe.cores_for(blocks.count(), self.x.element_count());
        pipe.vector_phase(cores, |core| core.for_tiles(blocks, &body))
    }

    /// Runs `body` on each piece of the lines of `block`, with the piece's place along them.
    pub fn for_pieces(
        &self,
        core: Core<'_, B, Vector>,
        block: Block<B>,
        body: impl Fn(Core<'_, B, Vector>, Span<B>, View<'_, B, T, VecIn>) + Sync,
    ) {
        let (matrix, lines) = (self.x.matrix(block.matrix()), block.cols());
        let pieces = matrix.shape()[Self::ALONG].tiles(self.x_queue.capacity()[Self::ALONG]);
        core.for_each(pieces, |core, span| {
            let piece = match A::AXIS {
                Axis::Row => matrix.rows(lines).cols(span),
                Axis::Col => matrix.rows(span).cols(lines),
            };
            let x = core.fetch(&self.x_queue, piece);
            body(core, span, x.view());
            core.free(x)
        });
    }

    pub fn store(
        &self,
        core: Core<'_, B, Vector>,
        block: Block<B>,
        results: impl IntoExpr<B, Value = U::Value>,
    ) {
        core.store(&self.out_queue, self.out.tile(block), results);
    }
}
