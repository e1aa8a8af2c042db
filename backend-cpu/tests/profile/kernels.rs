//! Kernels that do what the vendor's measured ones do.

use tilepipe_tile::position::{Carries, CopiesTo, QueuePosition};
use tilepipe_tile::prelude::*;
use tilepipe_tile::side::On;
use tilepipe_tile::stages::MatmulStage;

/// Defines a kernel that has no plan.
macro_rules! kernel {
    ($kernel:ty, |$this:ident, $pipe:ident| $body:block) => {
        impl Kernel for $kernel {
            type Plan = ();

            fn name(&self) -> &str {
                stringify!($kernel)
            }

            fn plan(&self, _: &Chip, _: &Shapes) -> Result<()> {
                Ok(())
            }

            fn run<B: Backend>(&self, _: &(), $pipe: &Pipe<B>) -> Result<()> {
                let $this = self;
                $body
            }
        }
    };
}
pub(crate) use kernel;

/// `out = a + b` in `f16`.
#[derive(Clone, Copy, Debug)]
pub struct Add {
    pub cores: usize,
    pub tile: usize,
    pub buffers: usize,
    pub is_streamed: bool,
}

impl Add {
    pub fn new(cores: usize, tile: usize, buffers: usize) -> Self {
        Self {
            cores,
            tile,
            buffers,
            is_streamed: false,
        }
    }

    pub fn streamed(self) -> Self {
        Self {
            is_streamed: true,
            ..self
        }
    }

    pub fn shapes(elements: usize) -> Shapes {
        Shapes::new()
            .input("a", DType::F16, &[1, elements])
            .input("b", DType::F16, &[1, elements])
            .output("out", DType::F16, &[1, elements])
    }
}

kernel!(Add, |this, pipe| {
    let a = pipe.input::<f16>("a")?.streamed(this.is_streamed);
    let b = pipe.input::<f16>("b")?.streamed(this.is_streamed);
    let out = pipe.output::<f16>("out")?;
    let buffers = Buffers::new(this.buffers, [1, this.tile]);
    let a_queue = pipe.queue::<f16, VecIn>("a_queue", buffers);
    let b_queue = pipe.queue::<f16, VecIn>("b_queue", buffers);
    let out_queue = pipe.queue::<f16, VecOut>("out_queue", buffers);
    pipe.vector_phase(this.cores, |core| {
        core.for_tiles(out.blocks([1, this.tile]), |core, block| {
            let a = core.fetch(&a_queue, a.tile(block));
            let b = core.fetch(&b_queue, b.tile(block));
            core.store(&out_queue, out.tile(block), &a + &b);
            core.free(a);
            core.free(b)
        })
    })
});

/// Only loads `x`: each core its own rows, `rounds` times over for each of `slices` of the columns.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub memory: Memory,
    pub tile: [usize; 2],
    pub slices: usize,
    pub rounds: usize,
    /// Whether every core loads all rows instead.
    pub is_shared: bool,
}

impl Load {
    pub fn new(memory: Memory, tile: [usize; 2]) -> Self {
        Self {
            memory,
            tile,
            slices: 1,
            rounds: 1,
            is_shared: false,
        }
    }

    pub fn four_times(self, slices: usize) -> Self {
        Self {
            slices,
            rounds: 4,
            ..self
        }
    }

    fn walk<B: Backend, S, P: QueuePosition>(
        &self,
        core: Core<B, S>,
        cores: usize,
        x: &Global<B, f16>,
        queue: &Queue<B, f16, P>,
    ) where
        Gm: CopiesTo<P> + Carries<f16, f16>,
        S: On<P::Producer> + On<P::Consumer> + On<<Gm as CopiesTo<P>>::Side>,
    {
        let [rows, cols] = x.matrix_shape();
        core.for_tiles(rows.tiles(rows.div_ceil(cores)), |core, mine| {
            let mine = if self.is_shared {
                Span::new(0, rows)
            } else {
                mine
            };
            core.for_each(cols.tiles(cols.div_ceil(self.slices)), |core, slice| {
                core.for_each(Int::from(self.rounds), |core, _| {
                    core.for_each(mine.tiles(self.tile[0]), |core, rows| {
                        core.for_each(slice.tiles(self.tile[1]), |core, cols| {
                            core.free(core.fetch(queue, x.matrix(0).rows(rows).cols(cols)))
                        })
                    })
                })
            })
        })
    }
}

kernel!(Load, |this, pipe| {
    let x = pipe.input::<f16>("x")?;
    // The vendor's loads wait for nothing, and as many buffers as fit come closest to that.
    let fitting = pipe.chip().capacity(this.memory) / (2 * this.tile[0] * this.tile[1]);
    let buffers = Buffers::new(fitting.min(8), this.tile);
    if this.memory == Memory::Ub {
        let queue = pipe.queue::<f16, VecIn>("queue", buffers);
        pipe.vector_phase(48, |core| this.walk(core, 48, &x, &queue))
    } else {
        let queue = pipe.queue::<f16, A1>("queue", buffers);
        pipe.cube_phase(24, |core| this.walk(core, 24, &x, &queue))
    }
});

/// `out = a · bᵀ` in `f16`. Each core takes one `region` of `out` in tiles of 128 × 256, and loads
/// `inner` of the inner axis into L1 at a time, `lead` steps ahead.
#[derive(Clone, Copy, Debug)]
pub struct Matmul {
    pub region: [usize; 2],
    pub inner: usize,
    pub lead: usize,
}

impl Matmul {
    pub fn shapes(length: usize) -> Shapes {
        Shapes::new()
            .input("a", DType::F16, &[length; 2])
            .input("b", DType::F16, &[length; 2])
            .output("out", DType::F16, &[length; 2])
    }
}

kernel!(Matmul, |this, pipe| {
    let (a, b) = (pipe.input::<f16>("a")?, pipe.input::<f16>("b")?);
    let out = pipe.output::<f16>("out")?;
    let a_queue = pipe.queue::<f16, A1>("a_l1", Buffers::leading_by(this.lead, [128, this.inner]));
    let b_queue = pipe.queue::<f16, B1>("b_l1", Buffers::leading_by(this.lead, [256, this.inner]));
    let stage = MatmulStage::new(pipe, [128, this.inner, 256]);
    let regions = out.blocks(this.region);
    let multiply = |cube: Core<B, Cube>, rows: Span<B>, cols: Span<B>| {
        let sums = stage.accumulator(cube, [rows.len(), cols.len()]);
        cube.pipeline(
            a.matrix_shape()[1].tiles(this.inner),
            this.lead,
            |cube, step| {
                cube.prefetch(&b_queue, b.matrix(0).rows(cols).cols(step));
                cube.prefetch(&a_queue, a.matrix(0).rows(rows).cols(step));
            },
            |cube, step| {
                let a = cube.deque_next(&a_queue, [rows.len(), step.len()]);
                let b = cube.deque_next(&b_queue, [cols.len(), step.len()]);
                let start = Start::zero().when(step.start().equals(0));
                stage.accumulate(cube, sums.view(), a.view(), b.t(), start);
                cube.free(a);
                cube.free(b)
            },
        );
        let sums = cube.deque(cube.enque(sums));
        cube.copy(out.matrix(0).rows(rows).cols(cols), &sums);
        cube.free(sums)
    };
    pipe.cube_phase(regions.count(), |cube| {
        cube.for_tiles(regions, |cube, region| {
            cube.for_each(region.cols().tiles(256), |cube, cols| {
                cube.for_each(region.rows().tiles(128), |cube, rows| {
                    multiply(cube, rows, cols)
                })
            })
        })
    })
});
