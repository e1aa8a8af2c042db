//! Bounds and shapes, which both devices check.

use tilepipe_cpu::Cpu;
use tilepipe_tile::error::{AccessError, ArgumentError, ErrorKind};
use tilepipe_tile::ndarray::{Array2, s};
use tilepipe_tile::prelude::*;

use crate::support::{both_refuse, fault, kernel, run, sample};

macro_rules! refused {
    ($($name:ident: $error:ident, $words:literal, |$core:ident, $x:ident, $scratch:ident| $body:expr;)*) => {$(
        #[test]
        fn $name() {
            let kernel = kernel!(|pipe, $x, _| {
                let $scratch = pipe.scratch::<f32>("scratch", [4, 64]);
                pipe.vector_phase(1, |$core| {
                    $core.copy($scratch.corner($x.matrix_shape()), $x.matrix(0));
                    $body;
                })
            });
            both_refuse(&kernel, |kind| matches!(kind, ErrorKind::Access(AccessError::$error { .. })), $words);
        }
    )*};
}

refused! {
    a_row_beyond_the_tensor: OutOfBounds, "4..5 is outside axis 0 of `x`, which ends at 4",
        |core, x, scratch| core.copy(scratch.row(0), x.matrix(0).row(x.matrix_shape()[0]));
    a_slice_beyond_its_parent_slice: OutOfBounds, "which ends at 2",
        |core, x, scratch| core.set(scratch.rows(0..2).row(x.matrix_shape()[0] - 1), 0.0);
    a_negative_start: OutOfBounds, "-1..0",
        |core, x, scratch| core.set(scratch.row(x.matrix_shape()[0] - 5), 0.0);
    too_many_coordinates: Coordinates, "`x` has 2 axes",
        |core, x, scratch| core.copy(&scratch, x.at([0.into()]));
    operands_of_different_shapes: ShapeMismatch, "[1, 64]",
        |core, x, scratch| core.set(scratch.rows(0..2), scratch.rows(Span::new(3, x.matrix_shape()[0] - 3)));
    a_shifted_copy_within_a_tile: Overlap, "`scratch`",
        |core, x, scratch| core.set(scratch.rows(0..3), scratch.rows(Span::new(x.matrix_shape()[0] - 3, 3)));
    a_gather_beyond_the_row: GatherIndex, "64 columns",
        |core, x, scratch| core.set(scratch.row(0), scratch.row(1).gather(col_index() + 1));
}

#[test]
fn a_tile_larger_than_its_buffers() {
    let kernel = kernel!(|pipe, x, _| {
        let queue = pipe.queue::<f32, VecIn>("input", [4, 32]);
        pipe.vector_phase(1, |core| core.free(core.fetch(&queue, x.matrix(0))))
    });
    let too_large =
        |kind: &ErrorKind| matches!(kind, ErrorKind::Access(AccessError::TooLarge { .. }));
    both_refuse(
        &kernel,
        too_large,
        "[4, 64] does not fit the buffers of `input`, which hold [4, 32]",
    );
}

#[test]
fn a_tile_that_is_filled_in_place_behaves_as_a_tile() {
    let kernel = kernel!(|pipe, x, out| {
        let output = pipe.queue::<f32, VecOut>("output", [4, 64]);
        let [saved, zeros] = ["saved", "zeros"].map(|name| pipe.scratch::<f32>(name, [4, 64]));
        pipe.vector_phase(1, |core| {
            core.copy(&saved, x.matrix(0));
            core.store_with(&output, out.matrix(0), |tile| {
                core.set(tile, &saved * 2.0);
                core.set(&saved, tile);
                core.copy(out.matrix(0), core.set(&zeros, 0.0));
                core.set(tile, tile + &saved);
            });
        })
    });
    let x = sample([4, 64]);
    assert_eq!(run(&Cpu::new(), &kernel, &x, [4, 64]).unwrap(), &x * 4.0);
}

#[test]
fn one_task_loop_inside_another() {
    let kernel = kernel!(|pipe, _, _| {
        pipe.vector_phase(2, |core| {
            core.for_tiles(2_usize, |core, _| core.for_tiles(2_usize, |_, _| ()))
        })
    });
    assert!(matches!(
        fault(&Cpu::new(), &kernel).kind(),
        ErrorKind::Misplaced(_)
    ));
}

#[test]
fn changing_a_fetched_tile_leaves_the_input_and_other_tiles_alone() {
    let kernel = kernel!(|pipe, x, out| {
        let input = pipe.queue::<f32, VecIn>("input", [4, 64]);
        let output = pipe.queue::<f32, VecOut>("output", [4, 64]);
        pipe.vector_phase(1, |core| {
            let kept = core.fetch(&input, x.matrix(0));
            core.set(kept.row(1), kept.row(1) + 1.0);
            core.for_each(3_usize, |core, _| {
                let other = core.fetch(&input, x.matrix(0));
                core.set(&other, 7.0);
                core.free(other)
            });
            core.store(&output, out.matrix(0), &kept);
            core.free(kept)
        })
    });
    let x = sample([4, 64]);
    let mut expected = x.clone();
    expected.row_mut(1).map_inplace(|value| *value += 1.0);
    assert_eq!(run(&Cpu::new(), &kernel, &x, [4, 64]).unwrap(), expected);
    assert_eq!(x, sample([4, 64]));
}

#[test]
fn stepped_windows_of_reversed_views_reach_only_their_elements() {
    let kernel = kernel!(|pipe, x, out| {
        let tile = pipe.scratch::<f32>("tile", [3, 7]);
        pipe.vector_phase(1, |core| {
            core.copy(&tile, x.matrix(0).rows(1..6).cols(2..21).step_by([2, 3]));
            core.copy(out.matrix(0).step_by([1, 2]), &tile);
        })
    });
    let (x, mut out) = (sample([6, 21]), Array2::<f32>::zeros([14, 3]));
    let reversed = x.slice(s![..;-1, ..;-1]);
    let arguments = Arguments::new()
        .input("x", reversed)
        .output("out", out.view_mut().reversed_axes());
    Cpu::new().launch(&kernel, arguments).unwrap();
    assert_eq!(
        out.t().slice(s![.., ..;2]),
        reversed.slice(s![1..6;2, 2..21;3])
    );
    assert!(out.slice(s![1..;2, ..]).iter().all(|&value| value == 0.0));
}

#[test]
fn wrong_arguments_are_named() {
    let kernel = kernel!(|pipe, _, _| pipe.vector_phase(0, |_| ()));
    let (x, integers, mut out) = (sample([1, 1]), Array2::<i32>::zeros([1, 1]), sample([1, 1]));
    let refusal = |arguments| match Cpu::new().launch(&kernel, arguments).unwrap_err().kind() {
        ErrorKind::Argument(error) => error.clone(),
        other => panic!("{other}"),
    };
    let given = || Arguments::new().input("x", x.view());
    assert!(matches!(refusal(given()), ArgumentError::Missing { tensor, .. } if tensor == "out"));
    assert!(matches!(
        refusal(given().input("out", x.view())),
        ArgumentError::ReadOnly { .. }
    ));
    assert!(matches!(
        refusal(given().input("x", x.view())),
        ArgumentError::Duplicate { .. }
    ));
    assert!(matches!(
        refusal(Arguments::new().input("x", integers.view())),
        ArgumentError::DType { .. }
    ));
    let misspelt = given()
        .output("out", out.view_mut())
        .input("biass", x.view());
    assert!(matches!(refusal(misspelt), ArgumentError::Unused { tensor } if tensor == "biass"));
}

#[test]
fn a_workspace_that_cannot_be_allocated_is_an_error() {
    let kernel = kernel!(|pipe, _, _| pipe
        .workspace::<f32>("huge", &[(1_i64 << 31).into(); 2])
        .map(drop));
    let error = run(&Cpu::new(), &kernel, &sample([1, 1]), [1, 1]).unwrap_err();
    assert!(
        matches!(
            error.kind(),
            ErrorKind::Argument(ArgumentError::Allocation { .. })
        ),
        "{error}"
    );
}
