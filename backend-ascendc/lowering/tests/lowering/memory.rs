//! Temporaries count towards UB.

use tilepipe_tile::prelude::*;

use crate::support::{listing, lowered, on_tiles, refusal, temporary_bytes};

const UB: usize = 184 * 1024 - 256;

#[test]
fn statements_share_their_temporaries() {
    let one = on_tiles!(a: f16 = [16, 128]; |core| core.set(a, a.exp()));
    let two = on_tiles!(a: f16 = [16, 128]; |core| {
        core.set(a, a.exp());
        core.set(a, a.ln())
    });
    let bytes = [one, two].map(|program| temporary_bytes(&program.unwrap()));
    assert_eq!(bytes, [16 * 128 * 4; 2]);
}

#[test]
fn a_statement_is_cut_until_its_temporaries_fit() {
    let program = on_tiles!(a: f16 = [2, 45_000]; |core| core.set(a, a.exp() / (a + 1.0)));
    let program = program.unwrap();
    assert_eq!(listing(&program), "Cast Exp Adds Div Cast");
    assert!((1..=UB - 180_032).contains(&temporary_bytes(&program)));
}

#[test]
fn an_input_that_is_only_freed_afterwards_holds_temporaries() {
    macro_rules! narrowing {
        ($reads_again:literal) => {
            lowered!(f32, |pipe, x, _| {
                let input = pipe.queue::<f32, VecIn>("input", [4, 64]);
                let halves = pipe.scratch::<f16>("halves", [4, 64]);
                pipe.vector_phase(1, |core| {
                    let x = core.fetch(&input, x.matrix(0).corner([4, 64]));
                    core.set(&halves, (&x * 2.0).exp());
                    if $reads_again {
                        core.set(&halves, &x);
                    }
                    core.free(x)
                })
            })
        };
    }
    assert_eq!(temporary_bytes(&narrowing!(false).unwrap()), 0);
    assert_eq!(temporary_bytes(&narrowing!(true).unwrap()), 4 * 64 * 4);
}

#[test]
fn a_full_ub_leaves_no_room_for_a_reduction() {
    const REST: usize = UB - 8192 * 4 - 32;
    let in_place = on_tiles!(a: f32 = [1, 8192], _sum: f32 = [1, 1], _rest: bool = [1, REST]; |core| {
        core.set(a, a.exp())
    });
    assert_eq!(listing(&in_place.unwrap()), "Exp");
    let summed = on_tiles!(a: f32 = [1, 8192], sum: f32 = [1, 1], _rest: bool = [1, REST]; |core| {
        core.row_sum(sum, a)
    });
    let message = refusal(summed);
    let numbers = ["UB overflows by 256 bytes", "`temporaries`: 1 x 256 bytes"];
    assert!(
        numbers.iter().all(|words| message.contains(words)),
        "{message}"
    );
}
