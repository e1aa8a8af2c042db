//! Each operation against scalar arithmetic, on every instruction set.

use bytemuck::cast;

use crate::matrix::testing::Random;
use crate::simd::{Isa, MAX_WIDTH, Simd, Task};

const ROW: usize = MAX_WIDTH + 3;
type Bytes = [i8; 4 * ROW];

struct Check([Bytes; 2]);

impl Task for Check {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let [a, b] = &self.0;
        let (left, right) = (a.as_ptr().cast::<u8>(), b.as_ptr().cast::<u8>());
        let start = i32::MAX - 7;
        let expect = |sums: S::Int, count: usize, bias: i32| {
            for (lane, &sum) in simd.to_int_array(sums)[..S::WIDTH].iter().enumerate() {
                let term =
                    |at| i32::from(a[count * lane + at]) * (i32::from(b[at * ROW + lane]) + bias);
                assert_eq!(sum, (0..count).map(term).fold(start, i32::wrapping_add));
            }
        };
        // SAFETY: both arrays hold four rows of the widest register, and the CPU is asked for quads.
        unsafe {
            let pairs = simd.load_two_rows(right, ROW as isize);
            expect(
                simd.dot_i16(simd.load_i8_pairs(left), pairs, simd.splat_int(start)),
                2,
                0,
            );

            let quads = simd.load_four_rows(right, ROW as isize);
            for (lane, &quad) in simd.to_int_array(quads)[..S::WIDTH].iter().enumerate() {
                assert_eq!(
                    cast::<_, [i8; 4]>(quad),
                    [0, 1, 2, 3].map(|row| b[row * ROW + lane])
                );
            }
            if simd.has_quads() {
                let (left, right) = (simd.load_i8_quads(left), simd.bias_quads(quads));
                let sums = simd.dot_i8(left, right, simd.splat_int(start));
                expect(sums, 4, if S::BIASES_QUADS { 128 } else { 0 });
            }
        }
    }
}

#[test]
fn bytes_are_multiplied_exactly_and_sums_wrap() {
    let mut random = Random::new(9);
    for isa in Isa::available() {
        for [a, b] in [[-128, -128], [-128, 127], [127, -128], [127, 127]] {
            isa.dispatch(Check([[a; _], [b; _]]));
        }
        for _ in 0..50 {
            isa.dispatch(Check(
                [[0; _]; 2].map(|bytes: Bytes| bytes.map(|_| random.bits() as i8)),
            ));
        }
    }
}
