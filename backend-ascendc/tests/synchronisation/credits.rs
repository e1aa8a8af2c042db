//! A channel has no credit flag where the answers on another channel say as much.

use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::{MatmulStage, ToCube};

use crate::support::{assert_everywhere, integers, kernel, lowered, outline};

const TILE: [usize; 2] = [16, 16];

#[derive(Clone, Copy)]
enum Answer {
    /// The vector side's answer is computed from what it received.
    Computed,
    /// It answers while its load from the slot may still be running.
    Hasty,
}

/// For each 16 rows `x`, the cube sends `x·x`; the vector side answers; the cube stores `answer·x`.
fn round_trip<B: Backend>(
    pipe: &Pipe<'_, B>,
    (x, out): (Global<B, f32>, Global<B, f32, ReadWrite>),
    lead: usize,
    answer: Answer,
) -> Result<()> {
    let left = pipe.queue::<f32, A1>("left", TILE);
    let right = pipe.queue::<f32, B1>("right", TILE);
    let matmul = MatmulStage::<B, f32>::new(pipe, [16; 3]);
    let channel = pipe.queue::<f32, CubeToVector>("channel", Buffers::leading_by(lead, TILE));
    let landing = pipe.queue::<f32, VecIn>("landing", TILE);
    let answers = ToCube::<B, f32>::new(pipe, "answers", Buffers::leading_by(lead, TILE), 2);
    let rows = |index| Span::new(index * 16, 16);
    let source = |index| x.matrix(0).rows(rows(index)).cols(0..16);
    let ask = |core: Core<'_, B, Mixed>, index| {
        core.cube(|cube| {
            let left = cube.fetch(&left, source(index));
            let right = cube.fetch(&right, source(index));
            let square = matmul.product(cube, left.view(), right.view());
            cube.send(&channel, TILE, |slot| cube.copy(slot, &square));
            cube.free(square);
            cube.free(left);
            cube.free(right)
        });
        core.vector(|vector| {
            let slot = vector.deque_next(&channel, TILE);
            let mine = slot.rows(vector.share(16));
            let shape = mine.shape();
            vector.prefetch(&landing, mine);
            vector.free(slot);
            if let Answer::Hasty = answer {
                answers.send(vector, TILE, |tile| _ = vector.set(tile, 1.0));
            }
            let square = vector.deque_next(&landing, shape);
            if let Answer::Computed = answer {
                answers.send(vector, TILE, |tile| _ = vector.set(tile, &square + 1.0));
            }
            vector.free(square)
        })
    };
    let finish = |core: Core<'_, B, Mixed>, index| {
        core.cube(|cube| {
            let (left, right) = (
                answers.receive(cube, TILE),
                cube.fetch(&right, source(index)),
            );
            let product = matmul.product(cube, left.view(), right.view());
            cube.copy(out.matrix(0).rows(rows(index)).cols(0..16), &product);
            cube.free(product);
            cube.free(left);
            cube.free(right)
        })
    };
    pipe.mixed_phase(1, |core| {
        core.pipeline(x.matrix_shape()[0] / 16, lead, ask, finish)
    })
}

/// Checks the results, and whether the first channel and the second have their credit flags.
#[track_caller]
fn check(kernel: &impl Kernel, answer: Answer, credits: [bool; 2]) {
    let program = lowered(kernel);
    let [cube, vector] = [&program.phases[0].cube, &program.phases[0].vector].map(|it| outline(it));
    let found = [cube.contains("WAIT_1"), vector.contains("WAIT_3")];
    assert_eq!(found, credits, "{cube}\n{vector}");
    for tiles in [1, 2, 20] {
        let x = integers([16 * tiles, 16]);
        let mut expected = x.clone();
        for mut tile in expected.exact_chunks_mut(TILE) {
            let weight = f32::from(matches!(answer, Answer::Computed));
            let product = (tile.dot(&tile) * weight + 1.0).dot(&tile);
            tile.assign(&product);
        }
        assert_everywhere(kernel, &x, &expected);
    }
}

#[test]
fn a_round_trip_in_step_needs_no_credits() {
    let kernel = kernel!(|pipe, x, out| round_trip(pipe, (x, out), 0, Answer::Computed));
    check(&kernel, Answer::Computed, [false, false]);
}

#[test]
fn a_round_trip_with_a_slot_for_each_step_of_its_lead_needs_none_either() {
    let kernel = kernel!(|pipe, x, out| round_trip(pipe, (x, out), 2, Answer::Computed));
    check(&kernel, Answer::Computed, [false, false]);
}

#[test]
fn an_answer_that_does_not_wait_for_the_load_frees_no_slot() {
    let kernel = kernel!(|pipe, x, out| round_trip(pipe, (x, out), 0, Answer::Hasty));
    check(&kernel, Answer::Hasty, [true, false]);
}
