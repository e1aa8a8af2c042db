//! Many short rows, which a statement runs as one, and broadcasts, which it reads where they lie.

use tilepipe_cpu::{Cpu, Isa};
use tilepipe_tile::expr::{PerCol, Sum};
use tilepipe_tile::ndarray::{Array2, ArrayView2, Axis, s};
use tilepipe_tile::prelude::*;

use crate::support::{kernel, sample};

const CAPACITY: [usize; 2] = [200, 50];

/// A kernel that fetches all of its input, and stores what `$body` puts in a tile of that shape.
macro_rules! filling {
    (|$core:ident, $x:ident, $out:ident, $row:pat_param| $body:expr) => {
        kernel!(|pipe, x, out| {
            let input = pipe.queue::<f32, VecIn>("input", CAPACITY);
            let output = pipe.queue::<f32, VecOut>("output", CAPACITY);
            let row = pipe.scratch::<f32>("row", [1, CAPACITY[0]]);
            pipe.vector_phase(1, |$core| {
                let ($x, $row) = ($core.fetch(&input, &x), &row);
                $core.store_with(&output, &out, |$out| _ = $body);
                $core.free($x)
            })
        })
    };
}

/// Runs on dense, padded and broadcast inputs, into dense and padded outputs. The samples are
/// sixteenths, so their sums are exact in any order.
#[track_caller]
fn agrees(kernel: &impl Kernel, reference: impl Fn(ArrayView2<'_, f32>) -> Array2<f32>) {
    for [rows, cols] in [[64, 1], [65, 2], [199, 3], [77, 8], [70, 15], [33, 41]] {
        let (dense, wide) = (sample([rows, cols]), sample([rows, cols + 3]));
        let (column, row) = (sample([rows, 1]), sample([1, cols]));
        let broadcasts = [&column, &row].map(|it| it.broadcast((rows, cols)).unwrap());
        let inputs = [dense.view(), wide.slice(s![.., ..cols])];
        for (x, padding) in inputs.into_iter().chain(broadcasts).zip([0, 2, 0, 1]) {
            for isa in Isa::available() {
                let mut whole = Array2::from_elem((rows, cols + padding), 7.0);
                let out = whole.slice_mut(s![.., ..cols]);
                let arguments = Arguments::new().input("x", x).output("out", out);
                Cpu::new().with_isa(isa).launch(kernel, arguments).unwrap();
                let (out, guards) = whole.view().split_at(Axis(1), cols);
                assert_eq!(out, reference(x), "{isa}, strides {:?}", x.strides());
                assert!(guards.iter().all(|&guard| guard == 7.0));
            }
        }
    }
}

#[test]
fn columns_are_reduced_while_they_are_stored_and_then_spread() {
    let kernel = filling!(|core, x, out, row| {
        let sums = core.set_and_reduce(out, Sum, PerCol, row, &x * 2.0);
        core.set(out, out - sums.per_col())
    });
    agrees(&kernel, |x| &x * 2.0 - x.sum_axis(Axis(0)) * 2.0);
}

#[test]
fn rows_are_reduced_and_spread() {
    let kernel = filling!(|core, x, out, row| {
        let least = core.row_min(row, &x);
        core.set(out, &x - least.per_row())
    });
    let least = |x: ArrayView2<'_, f32>| x.fold_axis(Axis(1), f32::MAX, |a, &b| a.min(b));
    agrees(&kernel, |x| &x - least(x).insert_axis(Axis(1)));
}

#[test]
fn an_element_still_knows_its_place() {
    let kernel = filling!(|core, x, out, _| {
        let place = (row_index() * 100 + col_index()).to_float();
        core.set(out, (&x + place).share(|sum| sum + sum))
    });
    agrees(&kernel, |x| {
        Array2::from_shape_fn(x.dim(), |(row, col)| {
            2.0 * (x[[row, col]] + (row * 100 + col) as f32)
        })
    });
}

#[test]
fn writing_part_of_a_fetched_tile_keeps_the_rest() {
    let kernel = filling!(|core, x, out, _| {
        core.set(x.row(1), 5.0);
        core.set(out, &x)
    });
    agrees(&kernel, |x| {
        let mut expected = x.to_owned();
        expected.row_mut(1).fill(5.0);
        expected
    });
}
