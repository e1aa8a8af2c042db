//! The tensors of a quantised matrix.

use crate::error::ArgumentError;
use crate::prelude::*;

/// How codes stand for weights: `weight = (code - zero) * scale`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CodeFormat {
    bits: usize,
    group: usize,
}

impl CodeFormat {
    /// A group is a multiple of this many weights.
    pub const SMALLEST_GROUP: usize = 32;
    /// The columns in each panel of a [packed](QuantizedInput) matrix.
    pub const PANEL_WIDTH: usize = 16;

    /// Codes of 4 or 8 `bits`, where each `group` neighbours along `K` share a scale and a zero point.
    pub fn new(bits: usize, group: usize) -> Result<Self> {
        let refuse = |option: &str, value: usize, allowed: &str| ArgumentError::Option {
            option: option.into(),
            value: value.to_string(),
            allowed: allowed.into(),
        };
        if !matches!(bits, 4 | 8) {
            return Err(refuse("bits", bits, "4 or 8").into());
        }
        if group == 0 || !group.is_multiple_of(Self::SMALLEST_GROUP) {
            return Err(refuse("the group size", group, "a positive multiple of 32").into());
        }
        Ok(Self { bits, group })
    }

    /// The bits of a code.
    pub fn bits(self) -> usize {
        self.bits
    }

    /// The weights that share a scale.
    pub fn group(self) -> usize {
        self.group
    }

    /// The zero point of a matrix that lists none: 8 or 128.
    pub fn middle(self) -> usize {
        1 << (self.bits - 1)
    }

    /// The codes in one element of `dtype`.
    pub fn codes_in(self, dtype: DType) -> usize {
        8 * dtype.size() / self.bits
    }
}

/// A `[K, N]` matrix of weights, held in the inputs `codes`, `scales` and, if it is given, `zeros`.
///
/// | Tensor | In rows | Packed |
/// |---|---|---|
/// | `codes` | `u8`, `[N, K·bits/8]` | `i32`, `[P · K·bits/32, 16]` |
/// | `scales`, of any float type, and `zeros`, of `u8` | `[N, K/group]` | `[P · K/group, 16]` |
///
/// Two 4-bit codes share a byte, the first in the low half. The packed form is the transpose of each
/// 16 rows, one such panel under another, with four bytes of codes as one little-endian word.
/// `P` is `⌈N / 16⌉`. A CPU is fastest with the packed form, and a chip with rows.
pub struct QuantizedInput<B: Backend> {
    pub(super) format: CodeFormat,
    pub(super) shape: [Int<B>; 2],
    pub(super) codes: Codes<B>,
    pub(super) scales: Scales<B>,
    pub(super) zeros: Option<Global<B, u8>>,
}

pub(super) enum Codes<B: Backend> {
    Rows(Global<B, u8>),
    Packed(Global<B, i32>),
}

/// Their type is no parameter, so that a kernel is compiled once for all three.
pub(super) enum Scales<B: Backend> {
    F32(Global<B, f32>),
    F16(Global<B, f16>),
    Bf16(Global<B, bf16>),
}

crate::always_copy!([B: Backend] QuantizedInput<B>);
crate::always_copy!([B: Backend] Codes<B>);
crate::always_copy!([B: Backend] Scales<B>);

/// Evaluates `$body` on whichever tensor `$scales` holds.
macro_rules! with_scales {
    ($scales:expr, $tensor:ident => $body:expr) => {
        match $scales {
            Scales::F32($tensor) => $body,
            Scales::F16($tensor) => $body,
            Scales::Bf16($tensor) => $body,
        }
    };
}
pub(super) use with_scales;

const PANEL: usize = CodeFormat::PANEL_WIDTH;

impl<B: Backend> QuantizedInput<B> {
    /// Declares the tensors, and refuses the launch unless they hold a matrix of `shape`, `[K, N]`.
    #[track_caller]
    pub fn declare(pipe: &Pipe<'_, B>, format: CodeFormat, shape: [Int<B>; 2]) -> Result<Self> {
        let input = Self {
            format,
            shape,
            codes: match pipe.dtype_of("codes") {
                Some(DType::I32) => Codes::Packed(pipe.input("codes")?),
                _ => Codes::Rows(pipe.input("codes")?),
            },
            scales: match pipe.dtype_of("scales") {
                Some(DType::F16) => Scales::F16(pipe.input("scales")?),
                Some(DType::Bf16) => Scales::Bf16(pipe.input("scales")?),
                _ => Scales::F32(pipe.input("scales")?),
            },
            zeros: pipe.optional_input("zeros")?,
        };
        let [inner, cols] = shape;
        let what = "what whole groups leave of the inner length";
        pipe.require(what, inner % format.group, Comparison::Equal, 0)?;
        let stored = |length: Int<B>| match input.codes {
            Codes::Rows(_) => [cols, length],
            Codes::Packed(_) => [cols.div_ceil(PANEL) * length, PANEL.into()],
        };
        let (codes, groups) = (stored(input.code_length()), stored(input.groups()));
        match &input.codes {
            Codes::Rows(bytes) => pipe.require_shape(bytes, &codes)?,
            Codes::Packed(words) => pipe.require_shape(words, &codes)?,
        }
        with_scales!(&input.scales, scales => pipe.require_shape(scales, &groups))?;
        (input.zeros).map_or(Ok(()), |zeros| pipe.require_shape(&zeros, &groups))?;
        Ok(input)
    }

    /// `[K, N]`.
    pub fn shape(&self) -> [Int<B>; 2] {
        self.shape
    }

    pub(super) fn is_packed(&self) -> bool {
        matches!(self.codes, Codes::Packed(_))
    }

    /// The weights in each element of `codes`.
    pub(super) fn per_element(&self) -> usize {
        (self.format).codes_in([DType::U8, DType::I32][usize::from(self.is_packed())])
    }

    /// The elements of `codes` that one column takes.
    pub(super) fn code_length(&self) -> Int<B> {
        self.shape[0] / self.per_element()
    }

    pub(super) fn groups(&self) -> Int<B> {
        self.shape[0] / self.format.group
    }

    /// The rows of `tensor` that hold `cols`, where each column has `length` elements.
    pub(super) fn rows_holding<T: Element>(
        &self,
        (tensor, length): (&Global<B, T>, Int<B>),
        cols: Span<B>,
    ) -> View<'static, B, T, Gm, Read> {
        if !self.is_packed() {
            return tensor.rows(cols);
        }
        let [first, end] = [cols.start() / PANEL, cols.end().div_ceil(PANEL)];
        tensor.rows(first * length..end * length)
    }

    /// The elements `along` each of `cols`, as a row for each. Packed `cols` lie within one panel.
    pub(super) fn part<T: Element>(
        &self,
        (tensor, length): (&Global<B, T>, Int<B>),
        cols: Span<B>,
        along: Span<B>,
    ) -> View<'static, B, T, Gm, Read> {
        if !self.is_packed() {
            return tensor.rows(cols).cols(along);
        }
        let panel = Span::new(cols.start() / PANEL * length, length);
        let within = Span::new(cols.start() % PANEL, cols.len());
        tensor
            .across([1, 0], [])
            .rows(within)
            .cols(panel.slice(along))
    }
}
