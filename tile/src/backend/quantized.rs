//! Products whose right operand is integer codes with scales.

use super::{Operand, RawView};
use crate::Site;
use crate::stages::CodeFormat;

/// `accumulator = left · weights`, for some columns of a
/// [`QuantizedInput`](crate::stages::QuantizedInput).
#[derive(Clone, Copy, Debug)]
pub struct QuantizedProduct<I> {
    /// The kernel's line.
    pub site: Site,
    /// `m × n` sums, in L0C.
    pub accumulator: Operand<I>,
    /// `m × k` floats, in L1.
    pub left: Operand<I>,
    /// What the codes mean.
    pub format: CodeFormat,
    /// In GM: `n` rows of bytes, or the whole panels of words that hold the `n` columns.
    pub codes: RawView<I>,
    /// In GM, laid out as the codes are.
    pub scales: RawView<I>,
    /// Likewise.
    pub zeros: Option<RawView<I>>,
    /// The columns of the first panel that come before the product's.
    pub skipped: I,
    /// Whether `left` may be rounded to 8 bits.
    pub may_round: bool,
}
