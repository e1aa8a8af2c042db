//! A mixed kernel in two phases: a gated MLP.

use tilepipe::prelude::*;
use tilepipe::tile::expr::math::Silu;
use tilepipe::tile::stages::{KLoop, ToVector};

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
        let k_loop = KLoop::<B, f32>::new(pipe, [m, k, n]);
        let gates = ToVector::new(pipe, "gates", Buffers::double([m, n]), 1);
        let ups = ToVector::new(pipe, "ups", Buffers::double([m, n]), 1);
        let share = [m.div_ceil(pipe.sub_cores()), n];
        let hidden_queue = pipe.queue::<f32, VecOut>("hidden_queue", share);

        let blocks = hidden.blocks([m, n]);
        pipe.mixed_phase(blocks.count(), |core| {
            core.for_tiles(blocks, |core, block| {
                core.cube(|cube| {
                    let (x, cols) = (x.rows(block.rows()), block.cols());
                    gates.send(
                        cube,
                        k_loop.product(cube, x, gate.cols(cols), Start::zero()),
                    );
                    ups.send(cube, k_loop.product(cube, x, up.cols(cols), Start::zero()));
                });
                core.vector(|vector| {
                    let gate = gates.receive(vector, block.shape());
                    let up = ups.receive(vector, block.shape());
                    let mine = hidden.tile(block).rows(vector.share(block.rows().len()));
                    vector.store(&hidden_queue, mine, gate.apply(Silu) * &up);
                    vector.free((gate, up))
                });
            })
        })?;

        let blocks = out.blocks([m, n]);
        pipe.cube_phase(blocks.count(), |cube| {
            cube.for_tiles(blocks, |cube, block| {
                let (hidden, down) = (hidden.rows(block.rows()), down.cols(block.cols()));
                let sums = k_loop.product(cube, hidden, down, Start::zero());
                cube.copy(out.tile(block), &sums);
                cube.free(sums)
            })
        })
    }
}
