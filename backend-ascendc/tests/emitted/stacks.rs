//! Tiles that span several matrices, and rows or pages picked by index, against plain loops.

use fastrand::Rng;
use tilepipe_ascendc::AscendC;
use tilepipe_cpu::{Cpu, Emulator};
use tilepipe_tile::expr::{Max, Sum};
use tilepipe_tile::ndarray::{Array, Array1, Array2, Array4, Axis, Dimension, IntoDimension, s};
use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::MatmulStage;

/// A kernel with no plan, whose `run` is this body.
macro_rules! kernel {
    (|$pipe:ident| $body:expr) => {{
        struct Test;

        impl Kernel for Test {
            type Plan = ();

            fn name(&self) -> &str {
                "stacks"
            }

            fn plan(&self, _: &Chip, _: &Shapes) -> Result<()> {
                Ok(())
            }

            fn run<B: Backend>(&self, (): &(), $pipe: &Pipe<'_, B>) -> Result<()> {
                $body
            }
        }
        Test
    }};
}

/// Runs `$body` with `$device` bound to each of the three devices.
macro_rules! on_each_device {
    (|$device:ident| $body:expr) => {{
        let $device = Cpu::new();
        $body;
        let $device = Emulator::new();
        $body;
        let $device = AscendC::host_model();
        $body;
    }};
}

/// Small whole numbers, whose sums and products are exact. The outer axes are dense, or have gaps,
/// are reversed or swapped.
fn random<D: Dimension>(rng: &mut Rng, shape: impl IntoDimension<Dim = D>) -> Array<f32, D> {
    let mut shape = shape.into_dimension();
    let (layout, outer) = (rng.usize(..5), shape.ndim() - 1);
    let (axis, other) = (rng.usize(..outer), rng.usize(..outer));
    match layout {
        0 => shape[axis] *= 2,
        1 => shape.slice_mut().swap(axis, other),
        _ => {}
    }
    let mut array = Array::from_shape_simple_fn(shape, || rng.i8(-9..=9).into());
    match layout {
        0 => array.slice_axis_inplace(Axis(axis), tilepipe_tile::ndarray::Slice::new(0, None, 2)),
        1 => array.swap_axes(axis, other),
        2 => array.invert_axis(Axis(axis)),
        _ => {}
    }
    array
}

#[test]
fn tiles_start_and_end_anywhere_in_a_stack() {
    let kernel = kernel!(|pipe| {
        let x = pipe.input::<f32>("x")?.stacked()?;
        let out = pipe.output::<f32>("out")?.stacked()?;
        pipe.require_shape(&x, out.extents())?;
        let input = pipe.queue::<f32, VecIn>("input", [23, 16]);
        let output = pipe.queue::<f32, VecOut>("output", [23, 16]);
        pipe.vector_phase(3, |core| {
            core.for_tiles(out.blocks([23, 16]), |core, block| {
                let x = core.fetch(&input, x.tile(block));
                core.store(&output, out.tile(block), &x * 2.0);
                core.free(x)
            })
        })
    });
    for seed in 0..24 {
        let rng = &mut Rng::with_seed(seed);
        let height = [1, 2, 3, 4, 9, 30][seed as usize % 6];
        let shape = [2, rng.usize(..=60 / height + 1), height, rng.usize(1..20)];
        let x = random(rng, shape);
        let initial = random(rng, shape);
        on_each_device!(|device| {
            let mut out = initial.clone();
            let arguments = Arguments::new().input("x", x.view());
            device
                .launch(&kernel, arguments.output("out", out.view_mut()))
                .unwrap();
            assert_eq!(out, &x * 2.0, "{seed} on {}", device.name());
        });
    }
}

#[test]
fn the_matrices_of_an_outer_axis_are_stacked() {
    let kernel = kernel!(|pipe| {
        let x = pipe.input::<f32>("x")?.stacked_along(0)?;
        let out = pipe.copy_out::<f32>("out", [7, 16])?;
        pipe.require_shape(&x, out.extents())?;
        let input = pipe.queue::<f32, VecIn>("input", [7, 16]);
        pipe.for_tiles(out.tiles(), |core, block| {
            let x = core.fetch(&input, x.tile(block));
            out.store(core, block, &x);
            core.free(x)
        })
    });
    for seed in 0..5 {
        let x = random(&mut Rng::with_seed(seed), [5, 2, 3, 9]);
        let by_head = x.view().permuted_axes([1, 0, 2, 3]);
        on_each_device!(|device| {
            let mut out = Array::<f32, _>::zeros([2, 15, 9]);
            let arguments = Arguments::new().input("x", x.view());
            device
                .launch(&kernel, arguments.output("out", out.view_mut()))
                .unwrap();
            assert!(out.iter().eq(&by_head), "{seed} on {}", device.name());
        });
    }
}

#[test]
fn each_matrix_of_a_tile_has_its_own_row_and_its_own_results() {
    let kernel = kernel!(|pipe| {
        let x = pipe.input::<f32>("x")?;
        let [count, height, width] = x.shape()?;
        let (x, y) = (
            x.stacked()?.matrix(0),
            pipe.input::<f32>("y")?.stacked()?.matrix(0),
        );
        let out = pipe.output::<f32>("out")?.stacked()?.matrix(0);
        let sums = pipe.output::<f32>("sums")?.matrix(0);
        let [x_queue, y_queue] = ["x", "y"].map(|name| pipe.queue::<f32, VecIn>(name, [20, 72]));
        let output = pipe.queue::<f32, VecOut>("output", [20, 72]);
        let peaks = pipe.scratch::<f32>("peaks", [20, 72]);
        pipe.vector_phase(2, |core| {
            core.for_tiles(
                count.tiles(Int::from(20) / height.max(1)),
                |core, matrices| {
                    let rows = Span::new(matrices.start() * height, matrices.len() * height);
                    let x = core.fetch(&x_queue, x.rows(rows));
                    let y = core.fetch(&y_queue, y.rows(matrices));
                    let peaks = core.reduce_matrices(Max, matrices.len(), &peaks, &x);
                    let flipped = x.gather(col_index() * -1 + (width - 1));
                    let value =
                        flipped - peaks.per_matrix() + y.per_matrix() * row_index().to_float();
                    core.store(&output, out.rows(rows), value);
                    core.store_with(&output, sums.rows(matrices), |sums| {
                        core.reduce_matrices(Sum, matrices.len(), sums, &x * y.per_matrix());
                    });
                    core.free(x);
                    core.free(y)
                },
            )
        })
    });
    for seed in 0..12 {
        let rng = &mut Rng::with_seed(seed);
        let height = [1, 2, 4, 7, 20, 0][seed as usize % 6];
        let (count, width) = (rng.usize(1..25), rng.usize(1..=72));
        let (x, y) = (
            random(rng, [count, height, width]),
            random(rng, [count, 1, width]),
        );
        let peaks = x.fold_axis(Axis(1), f32::MIN, |a, b| a.max(*b));
        let expected = Array::from_shape_fn(x.dim(), |(matrix, row, col)| {
            let row_in_tile = matrix % (20 / height) * height + row;
            x[[matrix, row, width - 1 - col]] - peaks[[matrix, col]]
                + y[[matrix, 0, col]] * row_in_tile as f32
        });
        on_each_device!(|device| {
            let (mut out, mut sums) = (
                Array::<f32, _>::zeros(x.dim()),
                Array2::from_elem([count, width], 0.5),
            );
            let arguments = Arguments::new().input("x", x.view()).input("y", y.view());
            let arguments = arguments
                .output("out", out.view_mut())
                .output("sums", sums.view_mut());
            device.launch(&kernel, arguments).unwrap();
            assert_eq!(out, expected, "{seed} on {}", device.name());
            assert_eq!(
                sums,
                (&x * &y).sum_axis(Axis(1)),
                "{seed} on {}",
                device.name()
            );
        });
    }
}

#[test]
fn small_matrices_are_multiplied_in_pairs() {
    let kernel = kernel!(|pipe| {
        let (a, b) = (pipe.input::<f32>("a")?, pipe.input::<f16>("b")?);
        let [count, rows, inner] = a.shape()?;
        let (a, b, out) = (
            a.stacked()?,
            b.stacked()?,
            pipe.output::<f32>("out")?.stacked()?,
        );
        let a_queue = pipe.queue::<f32, VecIn>("a", [15, 5]);
        let b_queue = pipe.queue::<f16, VecIn>("b", [15, 20]);
        let output = pipe.queue::<f32, VecOut>("output", [15, 20]);
        pipe.vector_phase(2, |core| {
            core.for_tiles(count.tiles(3), |core, pairs| {
                let of = |height| Span::new(pairs.start() * height, pairs.len() * height);
                let a = core.fetch(&a_queue, a.rows(of(rows)));
                let b = core.fetch(&b_queue, b.rows(of(inner)));
                core.store_with(&output, out.rows(of(rows)), |products| {
                    core.multiply_matrices(pairs.len(), products, &a, &b);
                });
                core.free((a, b))
            })
        })
    });
    for seed in 0..16 {
        let rng = &mut Rng::with_seed(seed);
        let [count, rows, inner, cols] = [1..9, 1..6, 0..6, 1..21].map(|range| rng.usize(range));
        let (a, b) = (
            random(rng, [count, rows, inner]),
            random(rng, [count, inner, cols]),
        );
        let expected = Array::from_shape_fn([count, rows, cols], |(pair, row, col)| {
            (0..inner)
                .map(|k| a[[pair, row, k]] * b[[pair, k, col]])
                .sum::<f32>()
        });
        let b = b.mapv(f16::from_f32);
        on_each_device!(|device| {
            let mut out = Array::from_elem(expected.dim(), 0.5_f32);
            let arguments = Arguments::new().input("a", a.view()).input("b", b.view());
            device
                .launch(&kernel, arguments.output("out", out.view_mut()))
                .unwrap();
            assert_eq!(out, expected, "{seed} on {}", device.name());
        });
    }
}

/// `out[to[n]] = table[from[n]]`, or `+=`.
struct MoveRows(Option<Atomic>);

impl Kernel for MoveRows {
    type Plan = ();

    fn name(&self) -> &str {
        "move_rows"
    }

    fn plan(&self, _: &Chip, _: &Shapes) -> Result<()> {
        Ok(())
    }

    fn run<B: Backend>(&self, (): &(), pipe: &Pipe<'_, B>) -> Result<()> {
        let rows = pipe
            .input::<f32>("table")?
            .indexed(&pipe.input::<i32>("from")?)?;
        let out = pipe
            .in_out::<f32>("out")?
            .indexed(&pipe.input::<i64>("to")?)?;
        pipe.require_shape(&rows, out.extents())?;
        let queue = pipe.queue::<f32, InPlace>("queue", [5, 24]);
        pipe.vector_phase(2, |core| {
            core.for_tiles(out.blocks([5, 24]), |core, block| {
                let store = |core: Core<'_, B, Vector>| {
                    core.store_with(&queue, out.tile(block), |tile| {
                        core.copy(tile, rows.tile(block))
                    })
                };
                match self.0 {
                    Some(mode) => core.atomically(mode, store),
                    None => store(core),
                }
            })
        })
    }
}

fn move_rows(
    device: &impl Device,
    mode: Option<Atomic>,
    (table, from): (&Array2<f32>, &[usize]),
    (initial, to): (&Array2<f32>, &[usize]),
) -> Result<Array2<f32>> {
    let from = Array1::from_iter(from.iter().map(|&index| index as i32));
    let to = Array1::from_iter(to.iter().map(|&index| index as i64));
    let mut out = initial.clone();
    let arguments = Arguments::new()
        .input("table", table.view())
        .input("from", from.view());
    let arguments = arguments
        .input("to", to.view())
        .output("out", out.view_mut());
    device.launch(&MoveRows(mode), arguments)?;
    Ok(out)
}

#[test]
fn rows_are_gathered_and_scattered() {
    for seed in 0..16 {
        let rng = &mut Rng::with_seed(seed);
        let (count, width) = (rng.usize(..30), rng.usize(1..40));
        let (table, initial) = (random(rng, [9, width]), random(rng, [30, width]));
        let from: Vec<_> = (0..count).map(|_| rng.usize(..9)).collect();
        let mode = (seed % 2 == 1).then_some(Atomic::Add);
        let mut to: Vec<_> = (0..30).map(|row| mode.map_or(row, |_| row / 6)).collect();
        rng.shuffle(&mut to);
        let mut expected = initial.clone();
        for (&from, &to) in from.iter().zip(&to) {
            let kept = &expected.row(to) * f32::from(mode.is_some());
            expected.row_mut(to).assign(&(kept + table.row(from)));
        }
        on_each_device!(|device| {
            let out = move_rows(&device, mode, (&table, &from), (&initial, &to[..count]));
            assert_eq!(out.unwrap(), expected, "{seed} on {}", device.name());
        });
    }
}

#[test]
fn every_device_refuses_an_index_that_is_outside_or_repeated() {
    let table = random(&mut Rng::with_seed(1), [12, 8]);
    let all: Vec<_> = (0..12).collect();
    let with = |place: usize, index: usize| {
        let mut indices = all.clone();
        indices[place] = index;
        indices
    };
    let cases = [
        (with(3, 12), all.clone(), "`table`"),
        (with(11, usize::MAX), all.clone(), "`table`"),
        (all.clone(), with(0, 12), "`out`"),
        (all.clone(), with(6, usize::MAX), "`out`"),
        // In one tile, in tiles of two cores, and in two tiles of one core.
        (all.clone(), with(1, 0), "race"),
        (all.clone(), with(6, 0), "race"),
        (all.clone(), with(11, 0), "race"),
        (all.clone(), with(11, 6), "race"),
    ];
    for (from, to, words) in cases {
        on_each_device!(|device| {
            let outcome = move_rows(&device, None, (&table, &from), (&table, &to));
            let error = outcome.expect_err(device.name()).to_string();
            let error = error.replace("nothing orders the two", "race");
            assert!(
                error.contains(words),
                "{from:?} {to:?} on {}: {error}",
                device.name()
            );
        });
    }
}

/// A cache `[P, page, 2, width]`, a table for two sequences, and their rows `[2, N·page, 2, width]`.
/// Entries for pages beyond `len` rows are -1.
fn pages(rng: &mut Rng, [page, len, width]: [usize; 3]) -> (Array4<f32>, Array2<i32>, Array4<f32>) {
    let used = len.div_ceil(page);
    let cache = random(rng, [2 * used + 1, page, 2, width]);
    let mut order: Vec<_> = (0..=2 * used as i32).collect();
    rng.shuffle(&mut order);
    let entry = |(sequence, number)| {
        if number < used {
            order[sequence * used + number]
        } else {
            -1
        }
    };
    let table = Array2::from_shape_fn([2, used + 1], entry);
    let rows = Array::from_shape_fn([2, len, 2, width], |(sequence, row, head, col)| {
        cache[[
            table[[sequence, row / page]] as usize,
            row % page,
            head,
            col,
        ]]
    });
    (cache, table, rows)
}

#[test]
fn pages_of_any_size_reach_the_cube_and_come_back() {
    // For each sequence, rows `3..len` of head 0 times those of head 1, to the pages of `out`.
    let kernel = kernel!(|pipe| {
        let table = pipe.input::<i32>("table")?;
        let cache = pipe.input::<f32>("cache")?.paged(&table, 1)?;
        let out = pipe.in_out::<f32>("out")?;
        let count = out.extents()[3];
        let (out, rows) = (out.paged(&table, 1)?, Span::new(3, count));
        let left = pipe.queue::<f32, A1>("left", [40, 24]);
        let right = pipe.queue::<f32, B1>("right", [40, 24]);
        let stage = MatmulStage::new(pipe, [40, 24, 40]);
        pipe.cube_phase(2, |core| {
            core.for_tiles(2, |core, sequence| {
                let head = |head: usize| cache.across([1, 3], [sequence, head.into()]).rows(rows);
                let (left, right) = (core.fetch(&left, head(0)), core.fetch(&right, head(1)));
                let product = stage.product(core, left.view(), right.t());
                core.copy(
                    out.across([1, 3], [sequence, 0.into()]).rows(rows),
                    &product,
                );
                core.free(product);
                core.free(left);
                core.free(right)
            })
        })
    });
    for (seed, (page, count)) in (0..).zip([(1, 5), (16, 17), (5, 40), (48, 1), (3, 33), (4, 16)]) {
        let rng = &mut Rng::with_seed(seed);
        let width = rng.usize(1..=24);
        let (cache, table, rows) = pages(rng, [page, 3 + count, width]);
        let initial = random(rng, [cache.shape()[0], page, 1, count]);
        let mut expected = initial.clone();
        for sequence in 0..2_usize {
            let [left, right] = [0, 1].map(|head: usize| rows.slice(s![sequence, 3.., head, ..]));
            for (row, values) in (3_usize..).zip(left.dot(&right.t()).rows()) {
                let number = table[[sequence, row / page]] as usize;
                expected
                    .slice_mut(s![number, row % page, 0, ..])
                    .assign(&values);
            }
        }
        on_each_device!(|device| {
            let mut out = initial.clone();
            let arguments = Arguments::new()
                .input("cache", cache.view())
                .input("table", table.view());
            device
                .launch(&kernel, arguments.output("out", out.view_mut()))
                .unwrap();
            assert_eq!(out, expected, "{seed} on {}", device.name());
        });
    }
}

#[test]
fn pages_reach_the_vector_side_with_heads_first_and_stepped_columns() {
    let kernel = kernel!(|pipe| {
        let cache = pipe
            .input::<f32>("cache")?
            .paged(&pipe.input::<i32>("table")?, 2)?;
        let out = pipe.output::<f32>("out")?;
        let queue = pipe.queue::<f32, InPlace>("queue", [7, 16]);
        pipe.vector_phase(2, |core| {
            core.for_tiles(out.row_blocks(7), |core, block| {
                let rows = cache
                    .matrix(block.matrix())
                    .rows(block.rows())
                    .step_by([1, 2]);
                core.store_with(&queue, out.tile(block), |tile| core.copy(tile, rows))
            })
        })
    });
    for (seed, page) in (0..).zip([1, 3, 7, 16]) {
        let rng = &mut Rng::with_seed(seed);
        let (len, width) = (rng.usize(1..30), rng.usize(1..=32));
        let (mut cache, table, rows) = pages(rng, [page, len, width]);
        cache.swap_axes(1, 2);
        let expected = rows.slice(s![1, .., .., ..;2]).permuted_axes([1, 0, 2]);
        on_each_device!(|device| {
            let mut out = Array::<f32, _>::zeros(expected.dim());
            let arguments = Arguments::new()
                .input("cache", cache.view())
                .input("table", table.row(1));
            device
                .launch(&kernel, arguments.output("out", out.view_mut()))
                .unwrap();
            assert_eq!(out, expected, "{seed} on {}", device.name());
        });
    }
}

#[test]
fn misuses_are_refused_in_plain_words() {
    #[track_caller]
    fn refused(kernel: impl Kernel, words: &str) {
        let x = Array::<f32, _>::zeros([2, 3, 8]);
        on_each_device!(|device| {
            let error = device
                .launch(&kernel, Arguments::new().input("x", x.view()))
                .unwrap_err();
            assert!(
                error.to_string().contains(words),
                "{}: {error}",
                device.name()
            );
        });
    }
    macro_rules! with_tile {
        (|$core:ident, $x:pat_param, $tile:ident| $body:expr) => {
            kernel!(|pipe| {
                let $x = pipe.input::<f32>("x")?.stacked()?;
                let [$tile, results] =
                    ["tile", "results"].map(|name| pipe.scratch::<f32>(name, [8, 8]));
                pipe.vector_phase(1, |$core| {
                    let ($tile, _) = ($core.set(&$tile, 0.0), $core.set(&results, 0.0));
                    let step: &dyn Fn(View<'_, B, f32, VecCalc>) = &$body;
                    step(results.view())
                })
            })
        };
    }
    let rows = "rows of a view";
    refused(
        with_tile!(|core, x, tile| |_| core.copy(tile.rows(0..3), x.matrix(0).step_by([2, 1]))),
        rows,
    );
    refused(
        with_tile!(|core, x, tile| |_| core.copy(tile.cols(0..6), x.across([1, 0], []))),
        rows,
    );
    refused(
        with_tile!(|core, _, tile| |other| _ = core.set(other, tile.rows(0..3).per_matrix())),
        "8 rows do not divide evenly among 3 matrices",
    );
    refused(
        with_tile!(
            |core, _, tile| |other| _ = core.set(other, tile.per_matrix() + tile.row(0).per_row())
        ),
        "two statements",
    );
}
