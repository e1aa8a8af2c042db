//! A cross-core reduction by atomic stores, on all three devices.

use std::marker::PhantomData;

use tilepipe_tile::ndarray::{Array2, s};
use tilepipe_tile::prelude::*;

use crate::support::on_each_device;

const MODES: [Atomic; 3] = [Atomic::Add, Atomic::Max, Atomic::Min];

/// Combines all rows of `x` into one row of `totals` for each mode, then copies `x` plainly.
struct ColumnTotals<T>(PhantomData<fn() -> T>);

impl<T: Element> Kernel for ColumnTotals<T> {
    type Plan = ();

    fn name(&self) -> &str {
        "column_totals"
    }

    fn plan(&self, _: &Chip, _: &Shapes) -> Result<()> {
        Ok(())
    }

    fn run<B: Backend>(&self, (): &(), pipe: &Pipe<'_, B>) -> Result<()> {
        let (x, totals) = (pipe.input::<T>("x")?, pipe.in_out::<T>("totals")?);
        let copy = pipe.in_out::<T>("copy")?;
        let input = pipe.queue::<T, VecIn>("input", [1, 64]);
        let output = pipe.queue::<T, VecOut>("output", [1, 64]);
        let rows = x.matrix_shape()[0];
        pipe.vector_phase(rows, |core| {
            core.for_tiles(rows, |core, index| {
                let row = core.fetch(&input, x.matrix(0).row(index));
                for (total, mode) in MODES.into_iter().enumerate() {
                    core.atomically(mode, |core| {
                        core.store(&output, totals.matrix(0).row(total), &row);
                    });
                }
                core.store(&output, copy.matrix(0).row(index), &row);
                core.free(row)
            })
        })
    }
}

/// The values are small integers, so that sums are exact in any order and any type.
fn check<T: Element + PartialEq>(convert: fn(i32) -> T) {
    let x = Array2::from_shape_fn((60, 21), |(row, col)| {
        ((row * 7 + col * col) % 9) as i32 - 4
    });
    let start = Array2::from_shape_fn((3, 21), |(_, col)| col as i32 - 10);
    let expected = Array2::from_shape_fn((3, 21), |(mode, col)| {
        let combine = [|a, b| a + b, i32::max, i32::min][mode];
        convert(
            x.slice(s![.., col])
                .fold(start[[mode, col]], |a, &b| combine(a, b)),
        )
    });
    let x = x.mapv(convert);
    on_each_device!(|device| {
        let (mut totals, mut copy) = (start.mapv(convert), x.mapv(|_| convert(100)));
        let arguments = Arguments::new()
            .input("x", x.view())
            .output("totals", totals.view_mut())
            .output("copy", copy.view_mut());
        device
            .launch(&ColumnTotals::<T>(PhantomData), arguments)
            .unwrap();
        assert_eq!(totals, expected, "{}", device.name());
        assert_eq!(copy, x, "the mode was left on, on {}", device.name());
    });
}

#[test]
fn in_f32() {
    check(|value| value as f32);
}

#[test]
fn in_f16() {
    check(|value| f16::from_f32(value as f32));
}

#[test]
fn in_bf16() {
    check(|value| bf16::from_f32(value as f32));
}

#[test]
fn in_i32() {
    check(|value| value);
}
