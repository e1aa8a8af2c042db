//! Plain loops. Quads gain nothing here, and are there so that any CPU can test VNNI's bias.

use std::array::from_fn;

use bytemuck::{Pod, cast};

use super::{ByteDots, read_rows};
use crate::simd::portable::Portable;

type Int = [i32; 4];

#[inline]
fn dot<A, B, const N: usize>(a: Int, b: Int, sum: Int) -> Int
where
    A: Into<i32> + Copy,
    B: Into<i32> + Copy,
    [[A; N]; 4]: Pod,
    [[B; N]; 4]: Pod,
{
    let (a, b): ([[A; N]; 4], [[B; N]; 4]) = (cast(a), cast(b));
    let products = |lane: usize| (0..N).map(move |at| a[lane][at].into() * b[lane][at].into());
    from_fn(|lane| products(lane).fold(sum[lane], i32::wrapping_add))
}

impl ByteDots for Portable {
    const MAY_HAVE_QUADS: bool = cfg!(test);

    fn has_quads(self) -> bool {
        false
    }

    #[inline]
    fn dot_i16(self, a: Int, b: Int, sum: Int) -> Int {
        dot::<i16, i16, 2>(a, b, sum)
    }

    unsafe fn dot_i8(self, a: Int, b: Int, sum: Int) -> Int {
        dot::<i8, u8, 4>(a, b, sum)
    }

    #[inline]
    fn dot_nibbles(self, a: Int, b: Int, sums: Int) -> Int {
        let (a, b, sums): ([i8; 16], [i8; 16], [i16; 8]) = (cast(a), cast(b), cast(sums));
        let product = |at: usize| i16::from(a[at]) * i16::from(b[at]);
        cast::<[i16; 8], _>(from_fn(|at| {
            sums[at] + product(2 * at) + product(2 * at + 1)
        }))
    }

    fn bias_quads(self, quads: Int) -> Int {
        quads.map(|quad| quad ^ i32::from_ne_bytes([0x80; 4]))
    }

    #[inline]
    unsafe fn load_i8_pairs(self, pointer: *const u8) -> Int {
        // SAFETY: the caller vouches for 8 bytes.
        cast(unsafe { pointer.cast::<[i8; 8]>().read() }.map(i16::from))
    }

    #[inline]
    unsafe fn load_two_rows(self, pointer: *const u8, row_bytes: isize) -> Int {
        // SAFETY: the caller vouches for 4 bytes of each row.
        let rows: [[i8; 4]; 2] = unsafe { read_rows(pointer, row_bytes) };
        from_fn(|lane| cast(rows.map(|row| i16::from(row[lane]))))
    }

    unsafe fn load_four_rows(self, pointer: *const u8, row_bytes: isize) -> Int {
        // SAFETY: the caller vouches for 4 bytes of each row.
        let rows: [[i8; 4]; 4] = unsafe { read_rows(pointer, row_bytes) };
        from_fn(|lane| cast(rows.map(|row| row[lane])))
    }
}
