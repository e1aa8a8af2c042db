//! A mixed kernel in two phases: a gated MLP.

use tilepipe::prelude::*;
use tilepipe::tile::expr::math::Silu;
use tilepipe::tile::stages::{MatmulStage, ToVector};
use tilepipe::tile::{Dequeued, QueueTile, Readable};

/// `out = (silu(x · gate) * (x · up)) · down`
///
/// `x` and `out` are `[tokens, width]`, `gate` and `up` are `[width, inner]`, and `down` is
/// `[inner, width]`.
pub struct GatedMlp;

impl Kernel for GatedMlp {
    type Plan = [usize; 3];

    fn name(&self) -> &str {
        "gated_mlp"
    }

    fn plan(&self, chip: &Chip, _: &Shapes) -> Result<[usize; 3]> {
        Ok(if chip.is_cpu() {
            [256, 512, 128]
        } else {
            [128, 128, 128]
        })
    }

    fn run<B: Backend>(&self, &[m, k, n]: &[usize; 3], pipe: &Pipe<B>) -> Result<()> {
        let (x, out) = (pipe.input::<f32>("x")?, pipe.output::<f32>("out")?);
        let (gate, up, down) = (pipe.input("gate")?, pipe.input("up")?, pipe.input("down")?);
        let ([tokens, width], [_, inner]) = (x.shape()?, gate.shape()?);
        pipe.require_shape(&gate, &[width, inner])?;
        pipe.require_shape(&up, &[width, inner])?;
        pipe.require_shape(&down, &[inner, width])?;
        pipe.require_shape(&out, &[tokens, width])?;
        pipe.require(
            "the smaller of the two widths",
            width.min(inner),
            Comparison::Greater,
            0,
        )?;
        let hidden = pipe.workspace::<f32>("hidden", &[tokens, inner])?;
        let products = Products {
            left: pipe.queue("left", [m, k]),
            right: pipe.queue("right", [k, n]),
            stage: MatmulStage::new(pipe, [m, k, n]),
        };
        let gates = ToVector::new(pipe, "gates", Buffers::double([m, n]), 1);
        let ups = ToVector::new(pipe, "ups", Buffers::double([m, n]), 1);
        let share = [m.div_ceil(pipe.sub_cores()), n];
        let hidden_queue = pipe.queue::<f32, VecOut>("hidden_queue", share);

        let blocks = hidden.blocks([m, n]);
        pipe.mixed_phase(blocks.count(), |core| {
            core.for_tiles(blocks, |core, block| {
                core.cube(|cube| {
                    gates.send(cube, products.block(cube, &x, &gate, block));
                    ups.send(cube, products.block(cube, &x, &up, block));
                });
                core.vector(|vector| {
                    let gate = gates.receive(vector, block.shape());
                    let up = ups.receive(vector, block.shape());
                    let mine = hidden.tile(block).rows(vector.share(block.rows().len()));
                    vector.store(&hidden_queue, mine, gate.apply(Silu) * &up);
                    vector.free(gate);
                    vector.free(up)
                });
            })
        })?;

        let blocks = out.blocks([m, n]);
        pipe.cube_phase(blocks.count(), |cube| {
            cube.for_tiles(blocks, |cube, block| {
                let sums = products.block(cube, &hidden, &down, block);
                cube.copy(out.tile(block), &sums);
                cube.free(sums)
            })
        })
    }
}

/// The cube's buffers, which all three products share.
struct Products<B: Backend> {
    left: Queue<B, f32, A1>,
    right: Queue<B, f32, B1>,
    stage: MatmulStage<B, f32>,
}

impl<B: Backend> Products<B> {
    /// One block of `left · right`. The caller frees it.
    fn block(
        &self,
        cube: Core<B, Cube>,
        left: &Global<B, f32, impl Readable>,
        right: &Global<B, f32>,
        block: Block<B>,
    ) -> QueueTile<B, f32, Co1, Dequeued> {
        let sums = self.stage.accumulator(cube, block.shape());
        let steps = right.matrix_shape()[0].tiles(self.right.capacity()[0]);
        cube.for_each(steps, |cube, step| {
            let left = cube.fetch(&self.left, left.matrix(0).rows(block.rows()).cols(step));
            let right = cube.fetch(&self.right, right.matrix(0).rows(step).cols(block.cols()));
            let start = Start::zero().when(step.start().equals(0));
            self.stage
                .accumulate(cube, sums.view(), left.view(), right.view(), start);
            cube.free(left);
            cube.free(right)
        });
        cube.deque(cube.enque(sums))
    }
}
