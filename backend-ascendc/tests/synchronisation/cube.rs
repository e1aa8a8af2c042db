//! Every way through the cube's layouts, on lengths that fill no fractal.

use std::marker::PhantomData;

use tilepipe_ascendc::AscendC;
use tilepipe_tile::ndarray::{Array2, Array3, Axis, s};
use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::MatmulStage;

use crate::support::{assert_everywhere, integers, kernel, refusal};

const MOST: usize = 48;

/// `out[i] = relu?(bias? + a·b)` for the four ways in which `a` and `b` can be given transposed.
struct FourWays<T>(PhantomData<T>);

impl<T: Float> Kernel for FourWays<T> {
    type Plan = ();

    fn name(&self) -> &str {
        "four_ways"
    }

    fn plan(&self, _: &Chip, _: &Shapes) -> Result<()> {
        Ok(())
    }

    fn run<B: Backend>(&self, _: &(), pipe: &Pipe<'_, B>) -> Result<()> {
        let lefts = [pipe.input::<T>("a")?, pipe.input("a_transposed")?];
        let rights = [pipe.input::<T>("b")?, pipe.input("b_transposed")?];
        let (bias, out) = (pipe.input::<f32>("bias")?, pipe.output::<T>("out")?);
        let left_l1 = pipe.queue::<T, A1>("left_l1", [MOST; 2]);
        let right_l1 = pipe.queue::<T, B1>("right_l1", [MOST; 2]);
        let bias_l1 = pipe.queue::<f32, C1>("bias_l1", [1, MOST]);
        let table = pipe.queue::<f32, C2>("table", Buffers::single([1, MOST]));
        let left_l0 = pipe.queue::<T, A2>("left_l0", [MOST, 16]);
        let right_l0 = pipe.queue::<T, B2>("right_l0", [16, MOST]);
        let sums = pipe.queue::<f32, Co1>("sums", [MOST; 2]);
        pipe.cube_phase(1, |core| {
            let loaded = core.fetch(&bias_l1, bias.matrix(0));
            let bias = core.fetch(&table, &loaded);
            for way in 0..4 {
                let a = core.fetch(&left_l1, lefts[way / 2].matrix(0));
                let b = core.fetch(&right_l1, rights[way % 2].matrix(0));
                let (left, right) = (a.t_if(way / 2 == 1), b.t_if(way % 2 == 1));
                let sum = core.alloc(&sums, out.matrix_shape());
                let start = [Start::zero(), Start::bias(&bias)][usize::from(has_bias(way))];
                core.for_each(left.shape()[1].tiles(16), |core, slice| {
                    let left = core.fetch(&left_l0, left.cols(slice));
                    let right = core.fetch(&right_l0, right.rows(slice));
                    core.multiply(&sum, &left, &right, start.when(slice.start().equals(0)));
                    core.free(left);
                    core.free(right)
                });
                let sum = core.deque(core.enque(sum));
                match has_relu(way) {
                    true => core.copy_relu(out.matrix(way), &sum),
                    false => core.copy(out.matrix(way), &sum),
                }
                core.free(sum);
                core.free(a);
                core.free(b);
            }
            core.free(bias);
            core.free(loaded)
        })
    }
}

fn has_bias(way: usize) -> bool {
    way.is_multiple_of(3)
}

fn has_relu(way: usize) -> bool {
    way >= 2
}

fn check_four_ways<T: Float + PartialEq>(narrow: fn(f32) -> T) {
    let lengths = [
        [1, 1, 1],
        [1, 40, 33],
        [17, 7, 1],
        [33, 41, 9],
        [2, 24, 24],
        [16, 32, 16],
        [MOST; 3],
    ];
    for [m, k, n] in lengths {
        let (a, b, bias) = (integers([m, k]), integers([k, n]) + 1.0, integers([1, n]));
        let stored = [a.view(), a.t(), b.view(), b.t()]
            .map(|matrix| Array2::from_shape_fn(matrix.dim(), |index| narrow(matrix[index])));
        let mut out = Array3::from_elem([4, m, n], narrow(f32::NAN));
        let names = ["a", "a_transposed", "b", "b_transposed"];
        let arguments = (names.into_iter().zip(&stored))
            .fold(Arguments::new(), |all, (name, it)| {
                all.input(name, it.view())
            })
            .input("bias", bias.view())
            .output("out", out.view_mut());
        let launched = AscendC::host_model().launch(&FourWays::<T>(PhantomData), arguments);
        launched.unwrap_or_else(|error| panic!("{m} x {k} x {n}: {error}"));
        for (way, out) in out.axis_iter(Axis(0)).enumerate() {
            let sums = a.dot(&b) + &bias * f32::from(has_bias(way));
            let floor = if has_relu(way) { 0.0 } else { f32::MIN };
            let expected = sums.mapv(|sum| narrow(sum.max(floor)));
            assert!(out == expected, "{m} x {k} x {n}, way {way}");
        }
    }
}

#[test]
fn f32_products() {
    check_four_ways(|value| value);
}

#[test]
fn f16_products() {
    check_four_ways(f16::from_f32);
}

#[test]
fn bf16_products() {
    check_four_ways(bf16::from_f32);
}

/// `out = w·wᵀ`, where `w` is every `steps`-th row and column of `x`.
fn gram<B: Backend>(
    pipe: &Pipe<'_, B>,
    (x, out): (Global<B, f32>, Global<B, f32, ReadWrite>),
    steps: [usize; 2],
) -> Result<()> {
    let left = pipe.queue::<f32, A1>("left", [MOST; 2]);
    let right = pipe.queue::<f32, B1>("right", [MOST; 2]);
    let matmul = MatmulStage::<B, f32>::new(pipe, [MOST; 3]);
    let window = x.matrix(0).step_by(steps);
    let window = window.cols(Span::new(0, window.shape()[1].min(MOST)));
    pipe.cube_phase(1, |core| {
        let (left, right) = (core.fetch(&left, window), core.fetch(&right, window));
        let product = matmul.product(core, left.view(), right.t());
        core.copy(out.matrix(0), &product);
        core.free(left);
        core.free(right);
        core.free(product)
    })
}

#[test]
fn columns_that_are_not_adjacent_are_gathered() {
    let x = integers([33, 61]);
    let window = x.slice(s![..;2, ..;3]);
    let kernel = kernel!(|pipe, x, out| gram(pipe, (x, out), [2, 3]));
    assert_everywhere(&kernel, &x, &window.dot(&window.t()));
}

#[test]
fn rows_further_apart_than_a_copy_reaches_are_loaded_one_by_one() {
    let x = integers([3, 70_000]);
    let window = x.slice(s![.., ..MOST]);
    let kernel = kernel!(|pipe, x, out| gram(pipe, (x, out), [1, 1]));
    assert_everywhere(&kernel, &x, &window.dot(&window.t()));
}

#[test]
fn a_slice_of_l1_starts_on_a_fractal() {
    let kernel = kernel!(|pipe, x, _| {
        let l1 = pipe.scratch_at::<f32, A1>("l1", [32, 16]);
        let l0 = pipe.scratch_at::<f32, A2>("l0", [16, 16]);
        pipe.cube_phase(1, |core| {
            core.copy(&l1, x.matrix(0).corner([32, 16]));
            core.copy(&l0, l1.rows(8..24));
        })
    });
    refusal(&kernel, &["`l1` starts at row 8, not at a multiple of 16"]);
}

#[test]
fn a_product_takes_no_part_of_a_tile_in_l0() {
    let kernel = kernel!(|pipe, _, _| {
        let left = pipe.scratch_at::<f32, A2>("left", [16, 32]);
        let right = pipe.scratch_at::<f32, B2>("right", [16, 16]);
        let sum = pipe.scratch_at::<f32, Co1>("sum", [16, 16]);
        pipe.cube_phase(1, |core| {
            core.multiply(&sum, left.cols(16..32), &right, Start::zero())
        })
    });
    refusal(
        &kernel,
        &["`left` is 16 x 16 at [0, 16]", "slice the tile in L1"],
    );
}
