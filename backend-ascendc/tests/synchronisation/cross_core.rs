//! Flags between the cube and its vector cores, and between phases.

use tilepipe_tile::ndarray::Array2;
use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::{MatmulStage, ToVector};

use crate::support::{assert_everywhere, integers, kernel, lowered, outline, refusal};

const TILE: [usize; 2] = [16, 16];

/// `out = x·xᵀ + 1` for each 16 rows of `x`, with the cube `slots - 1` tiles ahead.
fn squares<B: Backend>(
    pipe: &Pipe<'_, B>,
    (x, out): (Global<B, f32>, Global<B, f32, ReadWrite>),
    slots: usize,
) -> Result<()> {
    let (left, right) = (
        pipe.queue::<f32, A1>("left", TILE),
        pipe.queue::<f32, B1>("right", TILE),
    );
    let matmul = MatmulStage::<B, f32>::new(pipe, [16; 3]);
    let products = ToVector::new(pipe, "products", Buffers::leading_by(slots - 1, TILE), 2);
    let output = pipe.queue::<f32, VecOut>("output", TILE);
    let rows = |index| Span::new(index * 16, 16);
    pipe.mixed_phase(1, |core| {
        core.pipeline(
            x.matrix_shape()[0] / 16,
            slots - 1,
            |core, index| {
                core.cube(|cube| {
                    let source = x.matrix(0).rows(rows(index)).cols(0..16);
                    let (left, right) = (cube.fetch(&left, source), cube.fetch(&right, source));
                    products.send(cube, matmul.product(cube, left.view(), right.t()));
                    cube.free(left);
                    cube.free(right)
                })
            },
            |core, index| {
                core.vector(|vector| {
                    let share = products.receive(vector, TILE);
                    let mine = out.matrix(0).rows(rows(index).slice(vector.share(16)));
                    vector.store(&output, mine.cols(0..16), &share + 1.0);
                    vector.free(share)
                })
            },
        )
    })
}

#[test]
fn a_channel_grants_every_slot_first_and_takes_each_back() {
    let program = lowered(&kernel!(|pipe, x, out| squares(pipe, (x, out), 2)));
    let (cube, vector) = (&program.phases[0].cube, &program.phases[0].vector);
    let ending = "WAIT_1 store SET_0_FIX | ] WAIT_1 WAIT_1";
    assert!(outline(cube).ends_with(ending), "{}", outline(cube));
    assert_eq!(
        outline(vector),
        "SET_1_MTE2 SET_1_MTE2 for[ | WAIT_0 load SET_1_MTE2 compute store]"
    );
}

#[test]
fn flags_balance_for_any_number_of_tiles() {
    let kernel = kernel!(|pipe, x, out| squares(pipe, (x, out), 3));
    for tiles in [0, 1, 2, 3, 20] {
        let x = integers([16 * tiles, 16]);
        let product = |(row, col): (usize, usize)| x.row(row).dot(&x.row(row / 16 * 16 + col));
        let expected = Array2::from_shape_fn(x.dim(), product) + 1.0;
        assert_everywhere(&kernel, &x, &expected);
    }
}

#[test]
fn a_counter_holds_fifteen_slots() {
    let kernel = kernel!(|pipe, x, out| squares(pipe, (x, out), 16));
    refusal(&kernel, &["has 16 buffers; a flag counts to 15"]);
}

#[test]
fn cube_cores_meet_between_phases_without_vector_cores() {
    let kernel = kernel!(|pipe, x, out| {
        let between = pipe.workspace::<f32>("between", &[2.into(), 16.into(), 16.into()])?;
        let left = pipe.scratch_at::<f32, A1>("left", TILE);
        let right = pipe.scratch_at::<f32, B1>("right", TILE);
        let matmul = MatmulStage::<B, f32>::new(pipe, [16; 3]);
        let square = |core: Core<'_, B, Cube>| matmul.product(core, left.view(), right.view());
        let mine = |core: Core<'_, B, Cube>| Span::new(core.block_index() * 16, 16);
        pipe.cube_phase(2, |core| {
            core.copy(&left, x.matrix(0).rows(mine(core)).cols(0..16));
            core.copy(&right, x.matrix(0).rows(mine(core)).cols(0..16));
            let product = square(core);
            core.copy(between.matrix(core.block_index()), &product);
            core.free(product)
        })?;
        pipe.cube_phase(2, |core| {
            core.copy(&left, between.matrix(0));
            core.copy(&right, between.matrix(1));
            let product = square(core);
            core.copy(out.matrix(0).rows(mine(core)).cols(0..16), &product);
            core.free(product)
        })
    });
    let first = outline(&lowered(&kernel).phases[0].cube);
    assert!(first.ends_with("BARRIER_ALL SET_10_FIX WAIT_10"), "{first}");

    let x = integers([32, 16]);
    let (top, bottom) = x.view().split_at(tilepipe_tile::ndarray::Axis(0), 16);
    let product = top.dot(&top).dot(&bottom.dot(&bottom));
    let expected = Array2::from_shape_fn([32, 16], |(row, col)| product[[row % 16, col]]);
    assert_everywhere(&kernel, &x, &expected);
}
