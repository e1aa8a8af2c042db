//! Transposes, argmax, sorts and cumulative sums, against plain references on all three devices.

use std::cmp::Ordering;
use std::marker::PhantomData;

use fastrand::Rng;
use tilepipe_cpu::Cpu;
use tilepipe_tile::expr::{Along, PerCol, PerRow};
use tilepipe_tile::ndarray::{Array2, ArrayView1, Axis};
use tilepipe_tile::prelude::*;

use crate::support::{all_give, assert_has, kernel, launch, whole_numbers};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Statement {
    Argmax,
    Argmin,
    TopK,
    BottomK,
    SortDescending,
    SortAscending,
}

/// Runs one statement on all of `x`. `k` is the length of the input `k`, so one build serves many.
struct Ranked<T, A>(Statement, [usize; 2], PhantomData<(T, A)>);

impl<T: Float, A: Along> Kernel for Ranked<T, A> {
    type Plan = ();

    fn name(&self) -> &str {
        "ranked"
    }

    fn plan(&self, _: &Chip, _: &Shapes) -> Result<()> {
        Ok(())
    }

    fn run<B: Backend>(&self, (): &(), pipe: &Pipe<'_, B>) -> Result<()> {
        let (Self(statement, tile, _), along) = (self, A::default());
        let (x, k) = (
            pipe.input::<T>("x")?,
            pipe.input::<f32>("k")?.matrix_shape()[1],
        );
        let (out, places) = (pipe.output::<f32>("out")?, pipe.output::<i32>("places")?);
        let is_search = matches!(statement, Statement::Argmax | Statement::Argmin);
        let kept = if is_search {
            [1, tile[A::AXIS as usize]]
        } else {
            *tile
        };
        let input = pipe.queue::<T, VecIn>("input", Buffers::single(*tile));
        let output = pipe.queue::<f32, VecOut>("output", Buffers::single(kept));
        let indices = pipe.queue::<i32, VecOut>("indices", Buffers::single(kept));
        let sorted = pipe.scratch::<T>("sorted", kept);
        pipe.vector_phase(1, |core| {
            let x = core.fetch(&input, x.matrix(0));
            core.store_with(&indices, places.matrix(0), |indices| {
                core.store_with(&output, out.matrix(0), |out| {
                    let results = (&sorted, indices);
                    let (sorted, _) = match statement {
                        Statement::Argmax => {
                            core.argmax(along, (out, indices), &x);
                            return;
                        }
                        Statement::Argmin => {
                            core.argmin(along, (out, indices), &x);
                            return;
                        }
                        Statement::TopK => core.top_k(along, k, results, &x),
                        Statement::BottomK => core.bottom_k(along, k, results, &x),
                        Statement::SortDescending => core.sort_descending(along, results, &x),
                        Statement::SortAscending => core.sort_ascending(along, results, &x),
                    };
                    core.set(out, sorted);
                })
            });
            core.free(x);
        })
    }
}

/// The outcome of `$run` on each instruction set of the fast device, the emulator and the host model.
macro_rules! on_every_device {
    (|$device:ident| $run:expr) => {{
        let mut outcomes = Vec::new();
        for isa in tilepipe_cpu::Isa::available() {
            let $device = &tilepipe_cpu::Cpu::new().with_isa(isa);
            outcomes.push((isa.name(), $run));
        }
        let $device = &tilepipe_cpu::Emulator::new();
        outcomes.push(("emulator", $run));
        let $device = &tilepipe_ascendc::AscendC::host_model();
        outcomes.push(("ascendc", $run));
        outcomes
    }};
}
pub(crate) use on_every_device;

/// The whole tile, an empty one each way, a single element, and some ragged ones.
fn shapes(random: &mut Rng, [rows, cols]: [usize; 2]) -> Vec<[usize; 2]> {
    let ragged = (0..4).map(|_| [random.usize(1..=rows), random.usize(1..=cols)]);
    let edges = [[rows, cols], [0, cols], [rows, 0], [1, 1]];
    ragged.chain(edges).collect()
}

/// Numbers with many ties and, in some arrays, every special value.
pub fn awkward<T: Float>(random: &mut Rng, shape: [usize; 2]) -> Array2<T> {
    let specials = [
        f32::NAN,
        -f32::NAN,
        f32::INFINITY,
        f32::NEG_INFINITY,
        0.0,
        -0.0,
    ];
    let (range, rarity) = (
        [1, 4, 1000][random.usize(..3)],
        [6, 60, 60_000][random.usize(..3)],
    );
    Array2::from_shape_simple_fn(shape, || {
        let plain = random.i32(-range..range) as f32 / 4.0;
        T::narrow(
            specials
                .get(random.usize(..rarity))
                .copied()
                .unwrap_or(plain),
        )
    })
}

/// Unlike `==`, the text of a NaN equals itself, and that of -0 differs from that of 0.
pub fn text<T: Element>(array: &Array2<T>) -> String {
    format!(
        "{:?}",
        Vec::from_iter(array.iter().map(|each| each.as_f64()))
    )
}

/// The first `k` values of a line with their indices, by a stable sort.
pub fn first_of<T: Float>(
    line: ArrayView1<'_, T>,
    statement: Statement,
    k: usize,
) -> Vec<(f32, i32)> {
    use Statement::*;
    let sign = if matches!(statement, Argmax | TopK | SortDescending) {
        1.0
    } else {
        -1.0
    };
    let mut pairs: Vec<_> = line.iter().map(|each| each.widen()).zip(0..).collect();
    pairs.sort_by(|&(a, _), &(b, _)| {
        let by_number = (sign * b)
            .partial_cmp(&(sign * a))
            .unwrap_or(Ordering::Equal);
        b.is_nan().cmp(&a.is_nan()).then(by_number)
    });
    let best = pairs.first().map(|&(value, index)| (value + 0.0, index));
    match statement {
        Argmax | Argmin => vec![best.unwrap_or((sign * f32::NEG_INFINITY, -1))],
        TopK | BottomK => pairs.into_iter().take(k).collect(),
        SortDescending | SortAscending => pairs,
    }
}

fn check_ranks<T: Float, A: Along>(statement: Statement, _along: A, tile: [usize; 2]) {
    let (kernel, across) = (
        Ranked::<T, A>(statement, tile, PhantomData),
        A::AXIS as usize,
    );
    let mut random = Rng::with_seed(tile[1] as u64);
    for shape in shapes(&mut random, tile) {
        let (x, length) = (awkward::<T>(&mut random, shape), shape[1 - across]);
        let k = [0, 1, 5, random.usize(..=length), length + 3][random.usize(..5)];
        let lines: Vec<_> = x
            .axis_iter(Axis(across))
            .map(|line| first_of(line, statement, k))
            .collect();
        let kept = first_of(vec![T::zero(); length].as_slice().into(), statement, k).len();
        let mut expected = Array2::from_shape_fn([lines.len(), kept], |(line, at)| lines[line][at]);
        if across == 1 || matches!(statement, Statement::Argmax | Statement::Argmin) {
            expected = expected.reversed_axes();
        }
        let length_k = Array2::<f32>::zeros([1, k]);
        let outcomes = on_every_device!(|device| {
            let mut out = Array2::<f32>::zeros(expected.dim());
            let mut places = Array2::<i32>::zeros(expected.dim());
            let arguments = Arguments::new()
                .input("x", x.view())
                .input("k", length_k.view());
            let arguments = arguments.output("out", out.view_mut());
            let outcome = device.launch(&kernel, arguments.output("places", places.view_mut()));
            outcome.map(|()| (out, places))
        });
        for (device, outcome) in outcomes {
            let case = format!("{statement:?} {k} of {shape:?} in {tile:?} on {device}");
            let (out, places) = outcome.unwrap_or_else(|error| panic!("{case}: {error}"));
            assert_eq!(places, expected.map(|pair| pair.1), "{case}");
            assert_eq!(text(&out), text(&expected.map(|pair| pair.0)), "{case}");
        }
    }
}

#[test]
fn argmax_and_argmin_find_the_first_extreme() {
    check_ranks::<f32, _>(Statement::Argmax, PerRow, [19, 150]);
    check_ranks::<bf16, _>(Statement::Argmin, PerRow, [3, 700]);
    check_ranks::<f16, _>(Statement::Argmax, PerCol, [37, 70]);
    check_ranks::<f16, _>(Statement::Argmin, PerCol, [5, 9]);
}

#[test]
fn rows_are_ranked_as_by_a_stable_sort() {
    check_ranks::<f32, _>(Statement::TopK, PerRow, [21, 30]);
    // Several bands of rows, and then one long row at a time.
    check_ranks::<bf16, _>(Statement::BottomK, PerRow, [25, 300]);
    check_ranks::<f32, _>(Statement::TopK, PerRow, [2, 2200]);
    check_ranks::<f32, _>(Statement::SortAscending, PerRow, [3, 161]);
}

#[test]
fn columns_are_ranked_as_by_a_stable_sort() {
    check_ranks::<f16, _>(Statement::TopK, PerCol, [140, 19]);
    check_ranks::<f32, _>(Statement::SortDescending, PerCol, [33, 40]);
}

/// Sums `x` in pieces of at most one tile, with a carry if it has several.
struct Summed<T, A>([usize; 2], bool, PhantomData<(T, A)>);

impl<T: Float, A: Along> Kernel for Summed<T, A> {
    type Plan = ();

    fn name(&self) -> &str {
        "summed"
    }

    fn plan(&self, _: &Chip, _: &Shapes) -> Result<()> {
        Ok(())
    }

    fn run<B: Backend>(&self, (): &(), pipe: &Pipe<'_, B>) -> Result<()> {
        let (&Self(tile, has_pieces, _), along) = (self, A::default());
        let (x, out) = (pipe.input::<T>("x")?, pipe.in_out::<f32>("out")?);
        let input = pipe.queue::<T, VecIn>("input", Buffers::single(tile));
        let output = pipe.queue::<f32, VecOut>("output", Buffers::single(tile));
        let carry = pipe.scratch::<f32>("carry", [1, tile[A::AXIS as usize]]);
        pipe.vector_phase(1, |core| {
            if !has_pieces {
                let x = core.fetch(&input, x.matrix(0));
                core.store(&output, out.matrix(0), core.cumsum(along, &x, &x));
                core.free(x);
                return;
            }
            core.set(&carry, 0.0);
            core.for_each(x.blocks(tile), |core, block| {
                let x = core.fetch(&input, x.tile(block));
                core.store_with(&output, out.tile(block), |sums| {
                    core.cumsum_from(along, &carry, sums, &x);
                });
                core.free(x)
            })
        })
    }
}

/// Quarters of small numbers, whose sums are exact in any order.
fn check_sums<T: Float, A: Along>(_along: A, tile: [usize; 2], pieces: usize) {
    let (kernel, mut most) = (Summed::<T, A>(tile, pieces > 1, PhantomData), tile);
    let (along, mut random) = (1 - A::AXIS as usize, Rng::with_seed(tile[1] as u64));
    most[along] *= pieces;
    for shape in shapes(&mut random, most) {
        let x = awkward::<T>(&mut random, shape);
        let mut expected = x.map(|each| each.as_f64() + 0.0);
        expected.accumulate_axis_inplace(Axis(along), |before, sum| *sum += before);
        let outcomes = on_every_device!(|device| {
            let mut out = Array2::<f32>::zeros(shape);
            let arguments = Arguments::new().input("x", x.view());
            device
                .launch(&kernel, arguments.output("out", out.view_mut()))
                .map(|()| out)
        });
        for (device, outcome) in outcomes {
            let case = format!("{shape:?} in {tile:?} on {device}");
            let out = outcome.unwrap_or_else(|error| panic!("{case}: {error}"));
            assert_eq!(text(&out), text(&expected.map(|&sum| sum as f32)), "{case}");
        }
    }
}

#[test]
fn sums_along_rows_carry_from_piece_to_piece() {
    check_sums::<f32, _>(PerRow, [11, 77], 1);
    check_sums::<f16, _>(PerRow, [1, 600], 3);
    // These two leave so little UB that the lowering cuts the rows, and the columns.
    check_sums::<f32, _>(PerRow, [300, 60], 1);
    check_sums::<f32, _>(PerRow, [9, 2400], 2);
}

#[test]
fn sums_down_columns_carry_from_piece_to_piece() {
    check_sums::<f32, _>(PerCol, [300, 21], 1);
    check_sums::<bf16, _>(PerCol, [7, 300], 3);
    check_sums::<f32, _>(PerCol, [9, 2400], 2);
}

#[test]
fn a_long_sum_keeps_its_small_terms() {
    let x = Array2::from_shape_fn([1, 4000], |(_, col)| if col == 0 { 1e6 } else { 0.001_f32 });
    let kernel = Summed::<f32, PerRow>([1, 1000], true, PhantomData);
    for (device, out) in on_every_device!(|device| launch(device, &kernel, &x, &x)) {
        let last = out.unwrap()[[0, 3999]];
        assert!((last - 1_000_004.0).abs() < 0.5, "{last} on {device}");
    }
}

macro_rules! check_transposes {
    ($element:ty, $tile:expr, $number:expr) => {{
        const TILE: [usize; 2] = $tile;
        let kernel = kernel!("transposed", None, $element, |pipe, x, out| {
            let input = pipe.queue::<$element, VecIn>("input", TILE);
            let output = pipe.queue::<$element, VecOut>("output", [TILE[1], TILE[0]]);
            pipe.vector_phase(1, |core| {
                let x = core.fetch(&input, x.matrix(0));
                core.store(&output, out.matrix(0), x.t());
                core.free(x);
            })
        });
        let mut random = Rng::with_seed(3);
        for shape in shapes(&mut random, TILE) {
            let x: Array2<$element> = $number(&mut random, shape);
            let blank = Array2::default([shape[1], shape[0]]);
            for (device, out) in on_every_device!(|device| launch(device, &kernel, &x, &blank)) {
                let case = format!("{shape:?} of {} on {device}", stringify!($element));
                let out = out.unwrap_or_else(|error| panic!("{case}: {error}"));
                assert_eq!(text(&out), text(&x.t().to_owned()), "{case}");
            }
        }
    }};
}

#[test]
fn tiles_of_every_size_of_element_are_transposed() {
    check_transposes!(f32, [37, 50], awkward);
    check_transposes!(bf16, [70, 33], awkward);
    check_transposes!(bool, [45, 70], |random: &mut Rng, shape| {
        Array2::from_shape_simple_fn(shape, || random.bool())
    });
    check_transposes!(i64, [19, 35], |random: &mut Rng, shape| {
        Array2::from_shape_simple_fn(shape, || random.i32(..).into())
    });
}

#[test]
fn a_transpose_is_an_operand_like_any_other_and_may_be_written_over() {
    let kernel = kernel!(|pipe, x, out| {
        let input = pipe.queue::<f32, VecIn>("input", [40, 40]);
        let output = pipe.queue::<f32, VecOut>("output", [40, 40]);
        let sums = pipe.scratch::<f32>("sums", [1, 40]);
        pipe.vector_phase(1, |core| {
            let x = core.fetch(&input, x.matrix(0));
            core.set(&x, x.t() * 2.0 - &x);
            let sums = core.row_sum(&sums, x.rows(3..14).t());
            core.store(&output, out.matrix(0), &x + sums.per_row());
            core.free(x);
        })
    });
    let x = whole_numbers(21, 21);
    let y = &x.t() * 2.0 - &x;
    let sums = y.slice_axis(Axis(0), (3..14).into()).sum_axis(Axis(0));
    all_give(&kernel, &x, &(y + sums.insert_axis(Axis(1))));
}

#[test]
fn a_sort_is_refused_if_it_would_write_over_its_source() {
    let kernel = kernel!(|pipe, x, _| {
        let input = pipe.queue::<f32, VecIn>("input", [2, 8]);
        let indices = pipe.scratch::<i32>("indices", [2, 8]);
        pipe.vector_phase(1, |core| {
            let x = core.fetch(&input, x.matrix(0).corner([2, 8]));
            core.sort_ascending(PerRow, (&x, &indices), &x);
            core.free(x);
        })
    });
    let x = whole_numbers(2, 8);
    for (_, outcome) in on_every_device!(|device| launch(device, &kernel, &x, &x)) {
        assert_has(
            &outcome.unwrap_err().to_string(),
            &["writes part of `input`"],
        );
    }
}

#[test]
fn a_search_is_refused_if_its_indices_could_be_inexact() {
    let kernel = kernel!(|pipe, _, _| {
        let x = pipe.scratch::<f32>("line", [1, (1 << 24) + 1]);
        let results = (
            &pipe.scratch("peak", [1, 1]),
            &pipe.scratch("index", [1, 1]),
        );
        pipe.vector_phase(1, |core| _ = core.argmax(PerRow, results, &x))
    });
    let x = whole_numbers(1, 1);
    let error = launch(&Cpu::new(), &kernel, &x, &x).unwrap_err();
    assert_has(&error.to_string(), &["`line`", "16777217", "16777216"]);
}
