//! Loops that run at the machine's limits, for benchmarks to compare against.
#![allow(unsafe_code)]

use std::hint::black_box;

use tilepipe_tile::DType;

use crate::simd::{Isa, Simd, Task};

/// Independent chains: enough to fill two units of any usual latency, in sixteen registers.
const CHAINS: usize = 12;

/// Runs `rounds` of multiply-adds in registers, and returns how many operations that was.
pub fn multiply_adds(isa: Isa, rounds: usize) -> usize {
    struct MultiplyAdds(usize);
    impl Task for MultiplyAdds {
        type Output = usize;

        #[inline(always)]
        fn run<S: Simd>(self, simd: S) -> usize {
            let half = black_box(simd.splat(0.5));
            let mut chains = black_box([half; CHAINS]);
            for _ in 0..self.0 {
                for chain in &mut chains {
                    *chain = simd.mul_add(*chain, half, half);
                }
            }
            for chain in chains {
                black_box(simd.reduce_sum(chain));
            }
            2 * self.0 * CHAINS * S::WIDTH
        }
    }
    isa.dispatch(MultiplyAdds(rounds))
}

/// Like [`multiply_adds`], for the CPU's fastest exact products of bytes.
pub fn byte_dots(isa: Isa, rounds: usize) -> usize {
    struct ByteDots(usize);
    impl Task for ByteDots {
        type Output = usize;

        #[inline(always)]
        fn run<S: Simd>(self, simd: S) -> usize {
            let (ones, has_quads) = (black_box(simd.splat_int(1)), simd.has_quads());
            let mut chains = black_box([ones; CHAINS]);
            for _ in 0..self.0 {
                for chain in &mut chains {
                    *chain = match has_quads {
                        // SAFETY: the CPU has them.
                        true => unsafe { simd.dot_i8(ones, ones, *chain) },
                        false => simd.dot_i16(*chain, ones, *chain),
                    };
                }
            }
            black_box(chains);
            2 * self.0 * CHAINS * S::WIDTH * if has_quads { 4 } else { 2 }
        }
    }
    isa.dispatch(ByteDots(rounds))
}

/// Copies as much as both slices hold, with streaming stores.
pub fn stream_copy(isa: Isa, destination: &mut [f32], source: &[f32]) {
    struct StreamCopy<'a>(&'a mut [f32], &'a [f32]);
    impl Task for StreamCopy<'_> {
        type Output = ();

        #[inline(always)]
        fn run<S: Simd>(self, simd: S) {
            let Self(to, from) = self;
            let head = to.as_ptr().align_offset(64).min(to.len());
            let tail = to.len() - (to.len() - head) % S::WIDTH;
            for at in (head..tail).step_by(S::WIDTH) {
                let source = from.as_ptr().wrapping_add(at).cast::<u8>();
                simd.prefetch(source.wrapping_add(2048));
                // SAFETY: both slices hold a register from `at`, which is aligned in `to`.
                unsafe {
                    let value = simd.load_float(source, DType::F32);
                    simd.stream_float(to.as_mut_ptr().add(at).cast(), DType::F32, value);
                }
            }
            simd.fence();
            to[..head].copy_from_slice(&from[..head]);
            to[tail..].copy_from_slice(&from[tail..]);
        }
    }
    let length = destination.len().min(source.len());
    isa.dispatch(StreamCopy(&mut destination[..length], &source[..length]));
}

/// Reads `source` once, and returns its sum.
pub fn sum(isa: Isa, source: &[f32]) -> f32 {
    struct Sum<'a>(&'a [f32]);
    impl Task for Sum<'_> {
        type Output = f32;

        #[inline(always)]
        fn run<S: Simd>(self, simd: S) -> f32 {
            // Several streams at once keep more cache lines in flight than one does.
            let mut sums = [simd.splat(0.0); 4];
            let part = self.0.len() / (sums.len() * S::WIDTH) * S::WIDTH;
            for at in (0..part).step_by(S::WIDTH) {
                for (index, sum) in sums.iter_mut().enumerate() {
                    let pointer = self.0.as_ptr().wrapping_add(index * part + at).cast::<u8>();
                    simd.prefetch(pointer.wrapping_add(1024));
                    // SAFETY: each part is whole registers, and the parts lie within the slice.
                    *sum = simd.add(*sum, unsafe { simd.load_float(pointer, DType::F32) });
                }
            }
            let total = simd.add(simd.add(sums[0], sums[1]), simd.add(sums[2], sums[3]));
            simd.reduce_sum(total) + self.0[sums.len() * part..].iter().sum::<f32>()
        }
    }
    isa.dispatch(Sum(source))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_memory_loops_touch_every_element() {
        let source: Vec<f32> = (1..300).map(|value| value as f32).collect();
        for isa in Isa::available() {
            for length in [0, 1, 17, 64, 299] {
                let mut copy = vec![0.0; length];
                stream_copy(isa, &mut copy, &source);
                assert_eq!(copy, source[..length]);
                assert_eq!(sum(isa, &copy), (length * (length + 1) / 2) as f32);
            }
        }
    }
}
