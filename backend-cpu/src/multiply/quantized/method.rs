//! The ways to multiply a word of codes by values of A.

use super::BLOCK;
use crate::multiply::{Words, bytes};
use crate::simd::{Isa, Simd};

/// A word of codes is cut into *parts*, each of which meets one word of A in one multiply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// A part is one code, as a float.
    Floats8,
    Floats4,
    /// A is rounded, and a part is four codes, for the CPU's dot product of bytes.
    Quads8,
    Quads4,
    /// Without that instruction, a part is two codes of 8 bits, each widened to 16.
    Pairs8,
    /// Or four codes of 4 bits, whose sums over a block fit 16 bits.
    Nibbles4,
}

/// A [`Method`] that is known at compile time.
pub trait Fixed {
    const METHOD: Method;
}

macro_rules! fixed {
    ($($name:ident)*) => {$(
        pub struct $name;

        impl Fixed for $name {
            const METHOD: Method = Method::$name;
        }
    )*};
}

fixed!(Floats8 Floats4 Quads8 Quads4 Pairs8 Nibbles4);

/// Evaluates `$body` with `$fixed` as the [`Fixed`] type of `$method`.
macro_rules! with_method {
    ($method:expr, $fixed:ident => $body:expr) => {
        with_method!($method, $fixed => $body; Floats8 Floats4 Quads8 Quads4 Pairs8 Nibbles4)
    };
    ($method:expr, $fixed:ident => $body:expr; $($name:ident)*) => {
        match $method {
            $(Method::$name => {
                type $fixed = super::method::$name;
                $body
            })*
        }
    };
}
pub(super) use with_method;

impl Method {
    pub fn best(isa: Isa, bits: usize, may_round: bool) -> Self {
        let choices = match may_round {
            false => [Self::Floats4, Self::Floats8],
            true if bytes::best_words(isa) == Words::I8Quads => [Self::Quads4, Self::Quads8],
            true => [Self::Nibbles4, Self::Pairs8],
        };
        choices[usize::from(bits == 8)]
    }

    /// The bits of a code, and so the words of codes in a block.
    #[inline(always)]
    pub const fn bits(self) -> usize {
        match self {
            Self::Floats8 | Self::Quads8 | Self::Pairs8 => 8,
            Self::Floats4 | Self::Quads4 | Self::Nibbles4 => 4,
        }
    }

    /// The values in a word of A.
    #[inline(always)]
    pub const fn values(self) -> usize {
        match self {
            Self::Floats8 | Self::Floats4 => 1,
            Self::Pairs8 => 2,
            Self::Quads8 | Self::Quads4 | Self::Nibbles4 => 4,
        }
    }

    #[inline(always)]
    pub const fn rounds(self) -> bool {
        self.values() > 1
    }

    /// The words that a block of A takes.
    #[inline(always)]
    pub const fn words(self) -> usize {
        BLOCK / self.values()
    }

    #[inline(always)]
    pub const fn parts(self) -> usize {
        self.words() / self.bits()
    }

    /// Which value of a block of A belongs at `place`. A part takes every `parts`-th code of a word.
    #[inline(always)]
    pub const fn source(self, place: usize) -> usize {
        let within = place % (self.parts() * self.values());
        place - within + within % self.values() * self.parts() + within / self.values()
    }

    /// How far up in its half of the word a code of `part` stays, when it becomes a float. That
    /// saves a shift, and A is scaled down to match.
    #[inline(always)]
    pub const fn shift(self, part: usize) -> usize {
        part * self.bits() % 16
    }

    /// What [`part`](Self::part) takes off each code.
    #[inline(always)]
    pub fn offset<S: Simd>(self) -> f32 {
        match self {
            Self::Quads8 if !S::BIASES_QUADS => 128.0,
            _ => 0.0,
        }
    }

    #[inline(always)]
    pub fn part<S: Simd>(self, simd: S, words: S::Int, part: usize) -> S::Int {
        let (shift, mask) = match self {
            Self::Quads8 if S::BIASES_QUADS => return words,
            Self::Quads8 => {
                return simd.xor_int(words, simd.splat_int(i32::from_ne_bytes([0x80; 4])));
            }
            Self::Pairs8 if part == 1 => return simd.high_bytes(words),
            Self::Pairs8 => (0, 0x00ff_00ff),
            Self::Quads4 | Self::Nibbles4 => (4 * part, 0x0f0f_0f0f),
            Self::Floats8 | Self::Floats4 => (
                part * self.bits() / 16 * 16,
                ((1 << self.bits()) - 1) << self.shift(part),
            ),
        };
        let shifted = simd.shift_right(words, simd.splat_int(shift as i32));
        let codes = simd.and_int(shifted, simd.splat_int(mask));
        match self.rounds() {
            true => codes,
            false => simd.to_bits(simd.int_to_float(codes)),
        }
    }

    /// Adds the products of a word of A and a part to `sum`, which starts as zero bits.
    ///
    /// # Safety
    ///
    /// The CPU has this method.
    #[inline(always)]
    pub unsafe fn dot<S: Simd>(self, simd: S, a: S::Int, part: S::Int, sum: S::Int) -> S::Int {
        match self {
            Self::Floats8 | Self::Floats4 => {
                let (a, part) = (simd.with_bits(a), simd.with_bits(part));
                simd.to_bits(simd.mul_add(a, part, simd.with_bits(sum)))
            }
            // SAFETY: the caller's promise.
            Self::Quads8 | Self::Quads4 => unsafe { simd.dot_i8(a, part, sum) },
            Self::Pairs8 => simd.dot_i16(a, part, sum),
            Self::Nibbles4 => simd.dot_nibbles(a, part, sum),
        }
    }

    /// The number that a block's `sum` stands for.
    #[inline(always)]
    pub fn total<S: Simd>(self, simd: S, sum: S::Int) -> S::Float {
        match self {
            Self::Floats8 | Self::Floats4 => simd.with_bits(sum),
            Self::Nibbles4 => {
                let ones = simd.splat_int(0x0001_0001);
                simd.int_to_float(simd.dot_i16(sum, ones, simd.splat_int(0)))
            }
            _ => simd.int_to_float(sum),
        }
    }
}
