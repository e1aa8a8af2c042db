//! What leaves a loop, and which of its copies wait for each other.

use tilepipe_lowering::{Action, Program, Signal, Statement, walk};
use tilepipe_tile::prelude::*;

use crate::support::{lowered, on_tiles};

const TILE: [usize; 2] = [32, 64];

/// The vector instructions, with brackets around those in a loop.
fn outline(program: Result<Program>) -> String {
    fn words(statements: &[Statement]) -> Vec<String> {
        let of = |statement: &Statement| match statement {
            Statement::Work(work) => match &work.action {
                Action::Vector(call) => vec![call.name()],
                _ => Vec::new(),
            },
            Statement::Loop(repeated) => vec![format!("[{}]", words(&repeated.body).join(" "))],
            _ => statement
                .bodies()
                .into_iter()
                .flat_map(|it| words(it))
                .collect(),
        };
        statements.iter().flat_map(of).collect()
    }
    words(&program.unwrap().phases[0].vector).join(" ")
}

#[test]
fn an_index_vector_is_made_once_for_both_axes() {
    let program = on_tiles!(a: f32 = TILE; |core| core.for_each(Int::from(3), |core, step| {
        core.set(a, select(col_index().le(row_index() + step), a, 0.0));
    }));
    let expected = "CreateVecIndex CreateVecIndex [Adds Cast Brcb Compare Select]";
    assert_eq!(outline(program), expected);
    let program = on_tiles!(a: i32 = TILE; |core| core.for_each(Int::from(3), |core, _| {
        core.set(a, col_index() * row_index());
    }));
    assert_eq!(outline(program), "CreateVecIndex [Brcb Mul]");
}

#[test]
fn a_cast_leaves_the_loops_that_do_not_change_its_tile() {
    let program = on_tiles!(a: f32 = TILE, weight: f16 = [1, 64], bias: f16 = [1, 64]; |core| {
        core.for_each(Int::from(3), |core, _| {
            core.set(bias, 1.0);
            core.for_each(Int::from(5), |core, _| {
                core.set(a, a * weight.per_col() + bias.per_col());
            })
        })
    });
    assert_eq!(outline(program), "Cast [Duplicate Cast [Mul Add]]");
}

#[test]
fn nothing_is_hoisted_at_the_cost_of_an_overflow() {
    // The sort needs all but 6 KiB of what the tiles leave.
    let program = on_tiles!(
        a: f32 = [1, 4096], values: f32 = [1, 4096], places: i32 = [1, 4096], _rest: f32 = [1, 12800];
        |core| core.for_each(Int::from(3), |core, _| {
            core.set(a, a + col_index().to_float());
            core.top_k(tilepipe_tile::expr::PerRow, 8, (values, places), a);
        })
    );
    assert!(outline(program).starts_with("[CreateVecIndex Add "));
}

fn load_barriers(program: Result<Program>) -> usize {
    let (program, mut count) = (program.unwrap(), 0);
    for side in [&program.phases[0].cube, &program.phases[0].vector] {
        walk(side, &mut |statement| {
            let barrier = Signal::Barrier(tilepipe_lowering::Pipe::Mte2);
            count += usize::from(matches!(statement, Statement::Sync(it) if it.signal == barrier));
        });
    }
    count
}

#[test]
fn copies_into_one_tile_wait_only_if_they_overlap() {
    macro_rules! barriers {
        ($phase:ident, $position:ty, $along:ident, $step:literal) => {
            load_barriers(lowered!(f16, |pipe, x, _| {
                let queue = pipe.queue::<f16, $position>("tile", [128, 128]);
                pipe.$phase(1, |core| {
                    let tile = core.alloc(&queue, [128, 128]);
                    core.for_each(Int::from(4), |core, part| {
                        let span = Span::new(part * $step, 32);
                        let whole = x.matrix(0).corner([128, 128]);
                        core.copy(tile.$along(span), whole.$along(span))
                    });
                    core.free(core.deque(core.enque(tile)))
                })
            }))
        };
    }
    assert_eq!(barriers!(vector_phase, VecIn, rows, 32), 0);
    assert_eq!(barriers!(vector_phase, VecIn, cols, 32), 0);
    assert_eq!(barriers!(cube_phase, B1, rows, 32), 0);
    assert_eq!(barriers!(cube_phase, B1, cols, 32), 0);
    assert_eq!(barriers!(vector_phase, VecIn, rows, 16), 1);
    assert_eq!(barriers!(vector_phase, VecIn, cols, 16), 1);
    assert_eq!(barriers!(cube_phase, B1, rows, 16), 1);
    assert_eq!(barriers!(cube_phase, B1, cols, 16), 1);
}
