//! A product whose sums go on to the vector cores, a band of rows at a time.

use tilepipe_tile::position::Carries;
use tilepipe_tile::prelude::*;
use tilepipe_tile::{Dequeued, Multiplies, QueueTile};

use super::factors::Factors;
use super::multiplier::Multiplier;
use super::schedule::Schedule;
use super::tiling::MatmulPlan;

pub(super) struct MixedProduct<B: Backend, L: Multiplies<R>, R> {
    multiplier: Multiplier<B, L, R>,
    handover: Handover<B, L::Sum>,
}

impl<B: Backend, L: Multiplies<R>, R: Element> MixedProduct<B, L, R>
where
    Co1: Carries<L::Sum, L::Sum>,
{
    pub fn declare(pipe: &Pipe<B>, plan: &MatmulPlan, factors: Factors<B, L, R>) -> Result<Self> {
        let [rows, _, cols] = plan.tiling.shape();
        Ok(Self {
            multiplier: Multiplier::declare(pipe, plan, factors)?,
            handover: Handover::declare(pipe, [rows, cols], plan.band_tile()),
        })
    }

    /// Runs the phase. `finish` gets each band of each of `blocks`, with its sums.
    pub fn run(
        &self,
        pipe: &Pipe<B>,
        blocks: Schedule<B>,
        finish: impl Fn(Core<B, Vector>, Block<B>, View<B, L::Sum, VecIn>) + Sync,
    ) -> Result<()> {
        pipe.mixed_phase(blocks.tasks(), |core| {
            blocks.run(core, |core, block| {
                core.cube(|cube| {
                    let sums = self.multiplier.sums(cube, block, None);
                    self.handover.send(cube, sums)
                });
                self.handover.receive(core, block, &finish)
            })
        })
    }
}

/// Carries a block's sums from the cube to its vector cores.
pub(super) struct Handover<B: Backend, S> {
    channel: Queue<B, S, CubeToVector>,
    landing: Queue<B, S, VecIn>,
}

impl<B: Backend, S: Element> Handover<B, S>
where
    Co1: Carries<S, S>,
{
    pub fn declare(pipe: &Pipe<B>, block: [usize; 2], band: impl Into<Buffers>) -> Self {
        Self {
            channel: pipe.queue("sums_channel", block),
            landing: pipe.queue("sums", band),
        }
    }

    pub fn send(&self, cube: Core<B, Cube>, sums: QueueTile<B, S, Co1, Dequeued>) {
        cube.send(&self.channel, sums.shape(), |tile| cube.copy(tile, &sums));
        cube.free(sums);
    }

    /// Gives `finish` each band of `block`, with its sums.
    pub fn receive(
        &self,
        core: Core<B, Mixed>,
        block: Block<B>,
        finish: &(impl Fn(Core<B, Vector>, Block<B>, View<B, S, VecIn>) + Sync),
    ) {
        core.vector(|vector| {
            let whole = vector.deque_next(&self.channel, block.shape());
            let bands = vector
                .share(block.rows().len())
                .tiles(self.landing.capacity()[0]);
            vector.for_each(bands, |vector, band| {
                let sums = vector.fetch(&self.landing, whole.rows(band));
                finish(
                    vector,
                    block.with_rows(block.rows().slice(band)),
                    sums.view(),
                );
                vector.free(sums)
            });
            vector.free(whole)
        })
    }
}
