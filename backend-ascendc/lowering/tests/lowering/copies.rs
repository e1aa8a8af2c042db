//! Copies between GM and UB.

use tilepipe_lowering::{Action, Evaluator, Statement};
use tilepipe_tile::backend::TensorId;
use tilepipe_tile::prelude::*;

use crate::support::{instructions, listing, lowered, on_tiles, refusal, shapes, statements};

#[test]
fn offsets_have_64_bits() {
    let program = lowered!(f32, |pipe, x, _| {
        let tile = pipe.scratch::<f32>("tile", [1, 8]);
        pipe.vector_phase(1, |core| core.copy(&tile, x.matrix(0).row(4).cols(8..16)))
    });
    let (program, shapes) = (program.unwrap(), shapes(DType::F32, [5, 16]));
    let Action::Load(load) = instructions(&program)[0].action else {
        panic!("{}", listing(&program));
    };
    let mut evaluator = Evaluator::new(&program.scalars, &shapes);
    evaluator.set_strides(TensorId(0), &[1 << 30, 1]);
    assert_eq!(evaluator.get(load.global.offset), (1 << 32) + 8);
}

#[test]
fn a_copy_has_at_most_4095_rows() {
    let program = lowered!(f32, |pipe, x, _| {
        let tile = pipe.scratch::<f32>("tile", [5000, 8]);
        pipe.vector_phase(1, |core| core.copy(&tile, x.matrix(0).corner([5000, 8])))
    });
    let program = program.unwrap();
    let Action::Load(load) = instructions(&program)[0].action else {
        panic!("{}", listing(&program));
    };
    assert_eq!(program.scalars.interval(load.rows).high, 4095);
}

#[test]
fn a_ragged_load_keeps_what_follows_it_in_its_block() {
    macro_rules! loading {
        ($stored:literal) => {
            lowered!(f32, |pipe, x, out| {
                let tile = pipe.scratch::<f32>("tile", [4, 64]);
                pipe.vector_phase(1, |core| {
                    core.copy(tile.cols(0..13), x.matrix(0).corner([4, 13]));
                    core.copy(out.matrix(0).corner([4, $stored]), tile.cols(0..$stored));
                })
            })
        };
    }
    assert_eq!(listing(&loading!(13).unwrap()), "Load Store");
    assert_eq!(listing(&loading!(16).unwrap()), "Load Load Copy Store");
}

#[test]
fn columns_that_lie_apart_go_through_blocks() {
    let program = lowered!(f16, |pipe, x, out| {
        let tile = pipe.scratch::<f16>("tile", [2, 16]);
        pipe.vector_phase(1, |core| {
            core.copy(&tile, x.matrix(0).corner([2, 48]).step_by([1, 3]));
            core.copy(out.matrix(0).corner([2, 32]).step_by([1, 2]), &tile);
        })
    });
    let expected = "CreateVecIndex Muls Load Gather CopyElements Brcb Store";
    assert_eq!(listing(&program.unwrap()), expected);
}

#[test]
fn loads_into_different_rows_do_not_wait_for_each_other() {
    let program = lowered!(f32, |pipe, x, _| {
        let tile = pipe.scratch::<f32>("tile", [4, 64]);
        pipe.vector_phase(1, |core| {
            core.for_each(4_usize, |core, row| {
                core.copy(tile.row(row), x.matrix(0).row(row * 7).cols(0..64));
            })
        })
    });
    let program = program.unwrap();
    let is_barrier = |statement: &&Statement| matches!(statement, Statement::Sync(_));
    assert_eq!(listing(&program), "Load");
    assert!(!statements(&program).iter().any(is_barrier));
}

#[test]
fn a_view_off_a_block_boundary_is_refused_with_its_offset() {
    let message = refusal(on_tiles!(a: f32 = [4, 64]; |core| core.set(a.cols(1..9), 0.0)));
    assert!(message.contains("`a` starts at byte 4"), "{message}");
}
