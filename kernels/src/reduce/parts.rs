//! Long lines, shared among cores: one phase reduces their parts, and the next joins the results.

use tilepipe_tile::expr::{Along, Axis};
use tilepipe_tile::prelude::*;
use tilepipe_tile::{Blocks, Dequeued, QueueTile};

/// The parts that each line is cut into.
pub(crate) struct Parts<B: Backend> {
    /// The matrices, the parts of a line, and the lines of a matrix.
    pub shape: [Int<B>; 3],
    /// The most parts, and the most lines of a block.
    pub capacity: [usize; 2],
}

impl<B: Backend> Parts<B> {
    /// Runs a phase on lines of `length`, with `body` on each part of each block of results: its
    /// number and its span. `elements` is the work, as [`Pipe::cores_for`] counts it.
    pub fn phase(
        &self,
        pipe: &Pipe<'_, B>,
        length: Int<B>,
        elements: Int<B>,
        body: impl Fn(Core<'_, B, Vector>, Block<B>, Int<B>, Span<B>) + Sync,
    ) -> Result<()> {
        let [matrices, count, lines] = self.shape;
        let tasks = Blocks::new(matrices, [count, lines], [1, self.capacity[1]]);
        pipe.vector_phase(pipe.cores_for(tasks.count(), elements), |core| {
            core.for_tiles(tasks, |core, task| {
                let part = task.rows().start();
                body(core, task, part, Span::new(0, length).piece(part, count));
            })
        })
    }
}

/// `span` of the lines whose results are `block`, which has a column for each line.
pub(crate) fn part_of<B: Backend, A: Along>(block: Block<B>, span: Span<B>) -> Block<B> {
    match A::AXIS {
        Axis::Row => Block::new(block.matrix(), block.cols(), span),
        Axis::Col => block.with_rows(span),
    }
}

/// One `V` for each part of each line, on its way from one phase to the next.
pub(crate) struct PartialResults<B: Backend, V> {
    workspace: Global<B, V, ReadWrite>,
    outgoing: Queue<B, V, VecOut>,
    incoming: Queue<B, V, VecIn>,
}

impl<B: Backend, V: Element> PartialResults<B, V> {
    pub fn declare(
        pipe: &Pipe<'_, B>,
        parts: &Parts<B>,
        [name, outgoing, incoming]: [&'static str; 3],
    ) -> Result<Self> {
        Ok(Self {
            workspace: pipe.workspace(name, &parts.shape)?,
            outgoing: pipe.queue(outgoing, Buffers::single([1, parts.capacity[1]])),
            incoming: pipe.queue(incoming, Buffers::single(parts.capacity)),
        })
    }

    pub fn save(
        &self,
        core: Core<'_, B, Vector>,
        block: Block<B>,
        part: Int<B>,
        results: &Scratch<B, V>,
    ) {
        let (row, results) = (self.of(block).row(part), results.corner(block.shape()));
        core.store(&self.outgoing, row, results);
    }

    /// The results for the lines of `block`, with a row for each part.
    pub fn fetch(
        &self,
        core: Core<'_, B, Vector>,
        block: Block<B>,
    ) -> QueueTile<B, V, VecIn, Dequeued> {
        core.fetch(&self.incoming, self.of(block))
    }

    fn of(&self, block: Block<B>) -> View<'static, B, V, Gm, ReadWrite> {
        self.workspace.matrix(block.matrix()).cols(block.cols())
    }
}
