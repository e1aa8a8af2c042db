//! Kernels that do what the vendor's measured mixed ones do: a product on the cube, then GELU on the
//! vector cores.

use tilepipe_tile::KernelType;
use tilepipe_tile::prelude::*;

use crate::kernels::{Products, TILE, for_tiles_of, kernel};

/// A product of `i8` in 8 groups of rows, with a scale for each row and column, into `f16`.
#[derive(Clone, Copy, Debug)]
pub struct ScaledGroups {
    /// For each cube core.
    pub vector_cores: usize,
    /// The tiles that the cube may be ahead.
    pub slots: usize,
}

impl ScaledGroups {
    /// The rows that a vector core takes at a time.
    const ROWS: usize = 24;

    pub fn shapes() -> Shapes {
        Shapes::new()
            .input("a", DType::I8, &[8192, 1024])
            .input("b", DType::I8, &[8, 8192, 1024])
            .input("row_scale", DType::F32, &[1, 8192])
            .input("col_scale", DType::F32, &[8, 8192])
            .output("out", DType::F16, &[8192, 8192])
    }
}

impl Kernel for ScaledGroups {
    type Plan = ();

    fn name(&self) -> &str {
        "ScaledGroups"
    }

    fn kernel_type(&self) -> Option<KernelType> {
        (self.vector_cores == 1).then_some(KernelType::MixAic1To1)
    }

    fn plan(&self, _: &Chip, _: &Shapes) -> Result<()> {
        Ok(())
    }

    fn run<B: Backend>(&self, _: &(), pipe: &Pipe<B>) -> Result<()> {
        let products = Products::<B, i8>::declare(pipe, 512, 1)?;
        let row_scale = pipe.input::<f32>("row_scale")?;
        let col_scale = pipe.input::<f32>("col_scale")?;
        let out = pipe.output::<f16>("out")?;
        let piece = [Self::ROWS, TILE[1]];
        let channel = pipe.queue::<i32, CubeToVector>("sums", Buffers::new(self.slots, TILE));
        let sum_queue = pipe.queue::<i32, VecIn>("sum_queue", piece);
        let row_queue = pipe.queue::<f32, VecIn>("row_queue", [1, Self::ROWS]);
        let col_queue = pipe.queue::<f32, VecIn>("col_queue", [1, TILE[1]]);
        let out_queue = pipe.queue::<f16, VecOut>("out_queue", piece);
        let spread = pipe.scratch::<f32>("spread", piece);
        let finish = |core: Core<B, Vector>, group: Int<B>, [rows, cols]: [Span<B>; 2]| {
            let sums = core.deque_next(&channel, [rows.len(), cols.len()]);
            let col_scale = core.fetch(&col_queue, col_scale.matrix(0).row(group).cols(cols));
            core.for_each(core.share(rows.len()).tiles(Self::ROWS), |core, part| {
                let rows = Span::new(rows.start() + part.start(), part.len());
                let sums = core.fetch(&sum_queue, sums.rows(part));
                let row_scale = core.fetch(&row_queue, row_scale.matrix(0).row(0).cols(rows));
                // The vendor's kernel spreads the rows' scales over a tile first.
                let spread = core.set(spread.corner(sums.shape()), row_scale.per_row());
                let x = sums.expr().to_float() * col_scale.per_col() * spread;
                let gelu = x / ((x * -1.702).exp() + 1.0);
                core.store(&out_queue, out.matrix(0).rows(rows).cols(cols), gelu);
                core.free(row_scale);
                core.free(sums)
            });
            core.free(col_scale);
            core.free(sums)
        };
        let regions = out.blocks([128, 1024]);
        pipe.mixed_phase(regions.count(), |core| {
            for_tiles_of(core, regions, |core, tile| {
                let group = tile[0].start() / 1024;
                core.cube(|cube| {
                    let sums = products.multiply(cube, group, tile);
                    cube.send(&channel, sums.shape(), |slot| cube.copy(slot, &sums));
                    cube.free(sums)
                });
                core.vector(|core| finish(core, group, tile))
            })
        })
    }
}

/// The tanh form of GELU of a product of `f16`, into `f32`.
#[derive(Clone, Copy, Debug)]
pub struct MatmulGelu;

impl MatmulGelu {
    pub fn shapes() -> Shapes {
        Shapes::new()
            .input("a", DType::F16, &[8192; 2])
            .input("b", DType::F16, &[8192; 2])
            .output("out", DType::F32, &[8192; 2])
    }
}

kernel!(MatmulGelu, |_this, pipe| {
    let products = Products::<B, f16>::declare(pipe, 256, 1)?;
    let out = pipe.output::<f32>("out")?;
    let sums = tilepipe_tile::stages::ToVector::new(pipe, "sums", Buffers::new(2, TILE), 1);
    let out_queue = pipe.queue::<f32, VecOut>("out_queue", Buffers::single([64, TILE[1]]));
    let regions = out.blocks([2048, 1536]);
    pipe.mixed_phase(regions.count(), |core| {
        for_tiles_of(core, regions, |core, tile @ [rows, cols]| {
            core.cube(|cube| sums.send(cube, products.multiply(cube, 0.into(), tile)));
            core.vector(|core| {
                let tile = sums.receive(core, [rows.len(), cols.len()]);
                let (x, mine) = (tile.expr(), core.share(rows.len()));
                let gelu = x / (((x * x * x * 0.044715 + x) * -1.595769).exp() + 1.0);
                let rows = Span::new(rows.start() + mine.start(), mine.len());
                core.store(&out_queue, out.matrix(0).rows(rows).cols(cols), gelu);
                core.free(tile)
            })
        })
    })
});
