//! Masks, the reciprocal, a custom instruction and printing, on all three devices.

use std::process::Command;

use tilepipe_tile::expr::Instruction;
use tilepipe_tile::ndarray::{Array2, array};
use tilepipe_tile::prelude::*;

use crate::support::{all_give, kernel, sample, source};

const TILE: [usize; 2] = [4, 128];

/// A kernel that stores `$value` for each `$tile` of its input.
macro_rules! elementwise {
    (|$pipe:ident| $declared:pat = $declaration:expr, |$core:ident, $tile:ident| $value:expr) => {
        kernel!(|$pipe, x, out| {
            let input = $pipe.queue::<f32, VecIn>("input", TILE);
            let output = $pipe.queue::<f32, VecOut>("output", TILE);
            let $declared = $declaration;
            $pipe.vector_phase(out.blocks(TILE).count(), |core| {
                core.for_tiles(out.blocks(TILE), |$core, block| {
                    let $tile = $core.fetch(&input, x.tile(block));
                    $core.store(&output, out.tile(block), $value);
                    $core.free($tile)
                })
            })
        })
    };
}

#[test]
fn a_stored_mask_picks_the_lanes_that_take_a_reciprocal() {
    let masked = elementwise!(
        |pipe| mask = pipe.scratch::<bool>("mask", TILE),
        |core, x| {
            let mask = core.set(&mask, x.gt(0.0) & !col_index().equals(3));
            select(mask, x.recip(), &x)
        }
    );
    let x = sample([9, 100]);
    let expected = Array2::from_shape_fn(x.dim(), |(row, col)| match x[[row, col]] {
        value if value > 0.0 && col != 3 => value.recip(),
        value => value,
    });
    all_give(&masked, &x, &expected);
}

/// `max(a, 0) * b`
#[derive(Clone, Copy)]
struct ReluTimes;

impl Function<2> for ReluTimes {
    #[inline(always)]
    fn apply<L: Lanes>(&self, [a, b]: [Lane<L>; 2]) -> Lane<L> {
        a.max(0.0) * b
    }

    fn instruction(&self) -> Option<Instruction> {
        Some(Instruction::new("ReluTimes").defined_as(
            "__aicore__ inline void ReluTimes(const AscendC::LocalTensor<float>& out,
    const AscendC::LocalTensor<float>& a, const AscendC::LocalTensor<float>& b, int32_t count)
{
    AscendC::Relu(out, a, count);
    AscendC::PipeBarrier<PIPE_V>();
    AscendC::Mul(out, out, b, count);
}",
        ))
    }
}

#[test]
fn a_custom_instruction_inside_an_expression() {
    let custom = elementwise!(|pipe| () = (), |core, x| {
        tilepipe_tile::expr::call(ReluTimes, (&x - 1.0, &x + 2.0)) + &x
    });
    let x = sample([9, 100]);
    all_give(&custom, &x, &x.mapv(|x| (x - 1.0).max(0.0) * (x + 2.0) + x));
    assert_eq!(source(&custom).matches("ReluTimes(").count(), 2);
}

#[test]
#[ignore = "run by `printing_shows_the_label_and_values`, which reads its output"]
fn print_on_each_device() {
    let printing = elementwise!(|pipe| () = (), |core, x| {
        core.print("100% \"loaded\"", &x);
        &x
    });
    let x = array![[1.5, -2.25, 3.125], [4.5, 5.75, 6.375]];
    all_give(&printing, &x, &x);
}

#[test]
fn printing_shows_the_label_and_values() {
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["print_on_each_device", "--ignored", "--nocapture"])
        .output()
        .unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{text}");
    for words in ["100% \"loaded\"", "-2.25", "6.375"] {
        assert_eq!(text.matches(words).count(), 3, "{words}: {text}");
    }
}
