//! Kernels that do what the vendor's measured ones do.

use tilepipe_tile::position::{Carries, CopiesTo, QueuePosition};
use tilepipe_tile::prelude::*;
use tilepipe_tile::side::On;
use tilepipe_tile::stages::MatmulStage;
use tilepipe_tile::{Blocks, Dequeued, Multiplies, QueueTile, Settled};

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
    let products = Products::<B, f16>::declare(pipe, this.inner, this.lead)?;
    let out = pipe.output::<f16>("out")?;
    let regions = out.blocks(this.region);
    pipe.cube_phase(regions.count(), |cube| {
        for_tiles_of(cube, regions, |cube, tile @ [rows, cols]| {
            let sums = products.multiply(cube, 0.into(), tile);
            cube.copy(out.matrix(0).rows(rows).cols(cols), &sums);
            cube.free(sums)
        })
    })
});

/// The rows and columns of the vendor's products.
pub const TILE: [usize; 2] = [128, 256];

/// Shares out `regions`, and walks down and then across each in steps of [`TILE`].
pub fn for_tiles_of<B: Backend, S, R: Settled>(
    core: Core<B, S>,
    regions: Blocks<B>,
    body: impl Fn(Core<B, S>, [Span<B>; 2]) -> R + Sync,
) {
    core.for_tiles(regions, |core, region| {
        core.for_each(region.cols().tiles(TILE[1]), |core, cols| {
            core.for_each(region.rows().tiles(TILE[0]), |core, rows| {
                body(core, [rows, cols])
            })
        })
    })
}

/// Tiles of `a · bᵀ`.
pub struct Products<B: Backend, T> {
    factors: [Global<B, T>; 2],
    a_queue: Queue<B, T, A1>,
    b_queue: Queue<B, T, B1>,
    stage: MatmulStage<B, T>,
    inner: usize,
    lead: usize,
}

impl<B: Backend, T: Multiplies<T>> Products<B, T> {
    /// They load `inner` of the inner axis into L1 at a time, `lead` steps ahead.
    pub fn declare(pipe: &Pipe<B>, inner: usize, lead: usize) -> Result<Self> {
        Ok(Self {
            factors: [pipe.input("a")?, pipe.input("b")?],
            a_queue: pipe.queue("a_l1", Buffers::leading_by(lead, [TILE[0], inner])),
            b_queue: pipe.queue("b_l1", Buffers::leading_by(lead, [TILE[1], inner])),
            stage: MatmulStage::new(pipe, [TILE[0], inner, TILE[1]]),
            inner,
            lead,
        })
    }

    /// One tile, with this matrix of `b`.
    pub fn multiply(
        &self,
        cube: Core<B, Cube>,
        matrix: Int<B>,
        [rows, cols]: [Span<B>; 2],
    ) -> QueueTile<B, T::Sum, Co1, Dequeued> {
        let [a, b] = &self.factors;
        let sums = self.stage.accumulator(cube, [rows.len(), cols.len()]);
        cube.pipeline(
            a.matrix_shape()[1].tiles(self.inner),
            self.lead,
            |cube, step| {
                cube.prefetch(&self.b_queue, b.matrix(matrix).rows(cols).cols(step));
                cube.prefetch(&self.a_queue, a.matrix(0).rows(rows).cols(step));
            },
            |cube, step| {
                let a = cube.deque_next(&self.a_queue, [rows.len(), step.len()]);
                let b = cube.deque_next(&self.b_queue, [cols.len(), step.len()]);
                let start = Start::zero().when(step.start().equals(0));
                (self.stage).accumulate(cube, sums.view(), a.view(), b.t(), start);
                cube.free(a);
                cube.free(b)
            },
        );
        cube.deque(cube.enque(sums))
    }
}
