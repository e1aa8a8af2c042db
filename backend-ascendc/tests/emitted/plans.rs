//! Plans that size themselves, and the stages that kernels are built from.

use tilepipe_ascendc::AscendC;
use tilepipe_cpu::profile::{Workload, estimate};
use tilepipe_cpu::{Cpu, Emulator};
use tilepipe_tile::expr::{Along, Axis, Max, Min, PerCol, PerRow, Sum};
use tilepipe_tile::ndarray::{self, Array2};
use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::{KLoop, Lines, Transposed};

use crate::support::{all_give, kernel, launch, whole_numbers};

/// `out = 2 x`, with 16 bytes for each element in its queues, and 4 in a scratch tile.
struct Double(Fit<'static>);

impl Kernel for Double {
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        "double"
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<[usize; 2]> {
        self.0.plan(self, chip, shapes)
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<B>) -> Result<()> {
        let out = pipe.copy_out::<f32>("out", tile)?;
        let x = pipe.copy_in::<f32>("x", out.extents(), tile)?;
        let copy = pipe.scratch::<f32>("copy", tile);
        let blocks = match self.0 {
            Fit::Rows(_) => x.whole_rows(pipe)?,
            _ => x.tiles(),
        };
        pipe.elementwise(blocks, x, |core, block, x| {
            out.store(core, block, core.set(&copy, x) + x);
        })
    }
}

fn shapes(shape: &[usize]) -> Shapes {
    let shapes = Shapes::new().input("x", DType::F32, shape);
    shapes.output("out", DType::F32, shape)
}

fn tile(fit: Fit<'static>, shape: &[usize]) -> [usize; 2] {
    Double(fit).plan(&Chip::atlas_a2(), &shapes(shape)).unwrap()
}

#[test]
fn a_tile_is_the_largest_that_fits() {
    let rows = Chip::atlas_a2().vector_budget() / (20 * 256);
    for fit in [
        Fit::Elements("x"),
        Fit::Rows("x"),
        Fit::Lines("x", Axis::Row),
    ] {
        assert_eq!(tile(fit, &[48 * 100 * rows, 256]), [rows, 256]);
    }
    // One whole row may take room from the temporaries.
    assert_eq!(tile(Fit::Lines("x", Axis::Row), &[999, 8192]), [1, 8192]);
    assert_eq!(
        tile(Fit::Lines("x", Axis::Row), &[999, 7 * 7168]),
        [1, 7168]
    );
}

#[test]
fn small_tensors_are_spread_over_the_cores() {
    for (fit, shape, cores) in [
        (Fit::Rows("x"), &[64, 256][..], 32),
        (Fit::Rows("x"), &[3, 48, 512], 48),
        (Fit::Elements("x"), &[1, 48 * 1024], 48),
        (Fit::Lines("x", Axis::Col), &[8, 48 * 128], 48),
    ] {
        let shapes = shapes(shape);
        let profile = estimate(&Double(fit), &Chip::atlas_a2(), &Workload::from(&shapes)).unwrap();
        assert_eq!(profile.vector_cores, cores, "{fit:?} of {shape:?}");
    }
}

#[test]
fn any_shape_is_planned_and_fits() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..40 {
        let mut length = |bits| random.usize(..1 << random.clone().u32(..bits));
        let shape = [length(4), length(20), length(20)];
        for fit in [
            Fit::Elements("x"),
            Fit::Lines("x", Axis::Row),
            Fit::Lines("x", Axis::Col),
        ] {
            let project = tilepipe_ascendc::emit(&Double(fit), &shapes(&shape));
            project.unwrap_or_else(|error| panic!("{fit:?} of {shape:?}: {error}"));
        }
    }
}

#[test]
fn whole_rows_are_refused_only_if_one_overflows() {
    let (kernel, x) = (Double(Fit::Rows("x")), whole_numbers(2, 9000));
    all_give(&kernel, &x, &(&x * 2.0));
    let x = whole_numbers(1, 100_000);
    assert_eq!(launch(&Cpu::new(), &kernel, &x, &x).unwrap(), &x * 2.0);
    let message = launch(&Emulator::new(), &kernel, &x, &x)
        .unwrap_err()
        .to_string();
    assert!(
        message.contains("UB") && message.contains("copy"),
        "{message}"
    );
}

/// `out = x + sum + 2 max + 4 min`, over each line.
struct Statistics<A>(A);

impl<A: Along> Kernel for Statistics<A> {
    type Plan = ();

    fn name(&self) -> &str {
        "statistics"
    }

    fn plan(&self, _: &Chip, _: &Shapes) -> Result<()> {
        Ok(())
    }

    fn run<B: Backend>(&self, (): &(), pipe: &Pipe<B>) -> Result<()> {
        let (along, tile) = (self.0, [8, 8]);
        let out = pipe.copy_out::<f32>("out", tile)?;
        let x = pipe.copy_in::<f32>("x", out.extents(), tile)?;
        let lines = Lines::new(pipe, along, x, tile);
        let [sum, max, min] = ["sum", "max", "min"].map(|name| lines.scratch(pipe, name));
        pipe.vector_phase(2, |core| {
            lines.for_bands(core, lines.bands(&x), (), |core, band| {
                let sum = band.reduce(core, Sum, &sum, |x, total| total.include(x));
                let max = band.reduce(core, Max, &max, |x, total| total.include(x));
                let min = band.reduce(core, Min, &min, |x, total| total.include(x));
                let all = core.set(sum, sum + max * 2.0 + min * 4.0).spread(along);
                band.for_pieces(core, |core, piece, x, ()| out.store(core, piece, x + all));
            });
        })
    }
}

#[test]
fn lines_give_one_result_whole_or_in_pieces() {
    for (rows, cols) in [(19, 7), (5, 21)] {
        let x = whole_numbers(rows, cols);
        let expected = |axis| -> Array2<f32> {
            let of_line = x.map_axis(ndarray::Axis(axis), |line| {
                let pick = |choose| {
                    line.iter()
                        .copied()
                        .reduce::<fn(f32, f32) -> f32>(choose)
                        .unwrap()
                };
                line.sum() + 2.0 * pick(f32::max) + 4.0 * pick(f32::min)
            });
            &x + &of_line.insert_axis(ndarray::Axis(axis))
        };
        all_give(&Statistics(PerRow), &x, &expected(1));
        all_give(&Statistics(PerCol), &x, &expected(0));
    }
}

#[test]
fn a_matrix_is_a_tile_and_tiles_are_freed_together() {
    let kernel = kernel!(|pipe, x, out| {
        let input = pipe.queue::<f32, VecIn>("input", Buffers::new(3, [4, 8]));
        let output = pipe.queue::<f32, VecOut>("output", [4, 8]);
        let (old, new) = out.split();
        pipe.vector_phase(1, |core| {
            let (all, first) = (core.fetch(&input, &x), core.fetch(&input, x.row(0)));
            let old = core.fetch(&input, &old);
            core.store(&output, &new, &all + first.per_col() + &old);
            core.free((all, [first], Some(old)))
        })
    });
    let x = whole_numbers(3, 5);
    all_give(&kernel, &x, &(&x + &x.row(0)));

    let stack = ndarray::Array3::<f32>::zeros((2, 3, 5));
    let refusal = |launch: &dyn Fn(Arguments<'_>) -> Result<()>| {
        let (mut out, arguments) = (x.clone(), Arguments::new().input("x", stack.view()));
        let message = launch(arguments.output("out", out.view_mut()))
            .unwrap_err()
            .to_string();
        assert!(
            message.contains("`x`") && message.contains("3 axes"),
            "{message}"
        );
    };
    refusal(&|arguments| Cpu::new().launch(&kernel, arguments));
    refusal(&|arguments| AscendC::host_model().launch(&kernel, arguments));
}

#[test]
fn the_k_loop_multiplies_in_steps() {
    let kernel = kernel!(|pipe, x, out| {
        let transposed = Transposed {
            left: false,
            right: true,
        };
        let k_loop = KLoop::<B, f32>::with_transposed(pipe, [16, 16, 16], transposed);
        let blocks = out.blocks([16, 16]);
        pipe.cube_phase(blocks.count(), |cube| {
            cube.for_tiles(blocks, |cube, block| {
                let (left, right) = (x.rows(block.rows()), x.rows(block.cols()));
                let sums = k_loop.product(cube, left, right, Start::zero());
                cube.copy(out.tile(block), &sums);
                cube.free(sums)
            })
        })
    });
    let x = whole_numbers(19, 41);
    all_give(&kernel, &x, &x.dot(&x.t()));
}

#[test]
fn constants_mix_with_run_time_integers() {
    let kernel = kernel!(|pipe, x, out| {
        let output = pipe.queue::<f32, VecOut>("output", [1, 1]);
        let [_, n] = x.matrix_shape();
        let value = (2 * n).max(0) + (1 - n) * (100 / n) + (3 + n) * (9 % n);
        pipe.require_shape(&x, &(1, n))?;
        let first = out.element((n - 7, 0));
        pipe.vector_phase(1, |core| core.store(&output, first, value.to_float()))
    });
    all_give(&kernel, &whole_numbers(1, 7), &ndarray::array![[-50.0]]);
}
