//! `C = A · W`, where W is 8-bit or 4-bit codes with a scale for each group along the inner axis.
//!
//! A lane holds one column of W, and a 32-bit word holds four or eight of its codes. For each block
//! of 32 values of a row of A, a strip sums the products with the codes as they are stored. It then
//! takes off the zero point times the block's sum, and scales what is left. So the weights never
//! exist as floats, and a row's result depends on no other row.

mod activations;
mod method;
mod strip;
#[cfg(test)]
mod tests;

use tilepipe_tile::DType;
use tilepipe_tile::stages::CodeFormat;

use self::activations::Activations;
use self::method::Method;
use self::strip::{Panel, Sweep};
use super::Workspace;
use crate::matrix::{Matrix, copy};
use crate::simd::Isa;

/// The values of a row of A that share a scale and a sum.
const BLOCK: usize = CodeFormat::SMALLEST_GROUP;
const PANEL: usize = CodeFormat::PANEL_WIDTH;
/// The most panels that a sweep reads.
const MOST_PANELS: usize = 4;

/// The floats A.
#[derive(Clone, Copy)]
pub struct Left {
    pub matrix: Matrix,
    /// Whether it stays as it is until [`Workspace::forget`].
    pub is_constant: bool,
    pub may_round: bool,
}

/// The parts of the tensors of a `QuantizedInput` that hold W.
#[derive(Clone, Copy)]
pub struct Weights {
    pub format: CodeFormat,
    pub codes: Matrix,
    pub scales: Matrix,
    pub zeros: Option<Matrix>,
    /// The columns of the first panel that come before W's.
    pub skipped: usize,
}

impl Weights {
    fn is_packed(&self) -> bool {
        self.codes.dtype == DType::I32
    }

    /// Whether the tensors have the types and shapes for a W of `inner × cols`.
    pub fn cover(&self, [inner, cols]: [usize; 2]) -> bool {
        let holds = |matrix: Matrix, length: usize| {
            let panels = self.skipped.saturating_add(cols).div_ceil(PANEL);
            match self.is_packed() {
                true => [matrix.rows, matrix.cols] == [panels.saturating_mul(length), PANEL],
                false => [matrix.rows, matrix.cols, self.skipped] == [cols, length, 0],
            }
        };
        let groups = inner / self.format.group();
        (inner > 0 && inner.is_multiple_of(self.format.group()))
            && (self.is_packed() || self.codes.dtype == DType::U8)
            && holds(self.codes, inner / self.format.codes_in(self.codes.dtype))
            && (self.scales.dtype.is_float() && holds(self.scales, groups))
            && (self.zeros).is_none_or(|it| it.dtype == DType::U8 && holds(it, groups))
    }

    /// Where the codes of the panel that holds column `col` start. Nothing is checked.
    #[inline(always)]
    fn codes_from(&self, col: usize, inner: usize) -> *const u8 {
        let words = inner / BLOCK * self.format.bits();
        (self.codes).at(
            col / PANEL * if self.is_packed() { words } else { PANEL },
            0,
        )
    }

    /// Panel number `index`: where it lies if it is packed already, else a copy in `room`.
    ///
    /// # Safety
    ///
    /// The tensors are readable, and [cover](Self::cover) that panel and this `inner` length.
    #[inline(always)]
    unsafe fn panel(&self, isa: Isa, index: usize, inner: usize, room: &mut PanelRoom) -> Panel {
        let (words, groups) = (
            inner / BLOCK * self.format.bits(),
            inner / self.format.group(),
        );
        let part = |matrix: Matrix, length: usize| match self.is_packed() {
            true => matrix.block(index * length..(index + 1) * length, 0..PANEL),
            false => {
                let rows = index * PANEL..matrix.rows.min((index + 1) * PANEL);
                matrix.block(rows, 0..matrix.cols).transposed()
            }
        };
        // SAFETY: each part lies within its tensor.
        unsafe {
            let mut codes = part(self.codes, words);
            if !self.is_packed() {
                let bytes = codes.transposed();
                let words = (bytes.words())
                    .or_else(|| dense(isa, bytes, bytes.cols, &mut room.bytes).words());
                codes = words.expect("dense rows are whole words").transposed();
            }
            let packed = |part, room| dense(isa, part, PANEL, room).pointer;
            Panel {
                codes: packed(codes, &mut room.codes),
                scales: packed(part(self.scales, groups), &mut room.scales),
                zeros: (self.zeros).map_or(std::ptr::null(), |zeros| {
                    packed(part(zeros, groups), &mut room.zeros)
                }),
            }
        }
    }
}

/// The readable `matrix` with rows of `pitch` readable elements, one after another: itself, or a
/// copy in `room`.
#[inline(always)]
unsafe fn dense(isa: Isa, matrix: Matrix, pitch: usize, room: &mut Vec<u32>) -> Matrix {
    if (matrix.cols, matrix.row_stride, matrix.col_stride) == (pitch, pitch as isize, 1) {
        return matrix;
    }
    let Matrix {
        dtype, rows, cols, ..
    } = matrix;
    room.resize(room.len().max((rows * pitch * dtype.size()).div_ceil(4)), 0);
    let held = Matrix::row_major(room.as_mut_ptr().cast(), dtype, rows, cols, pitch);
    // SAFETY: the room is large enough, and the caller vouches for `matrix`.
    unsafe { copy(isa, held, matrix) };
    held
}

#[derive(Default)]
struct PanelRoom {
    bytes: Vec<u32>,
    codes: Vec<u32>,
    scales: Vec<u32>,
    zeros: Vec<u32>,
}

/// One thread's memory for these products.
#[derive(Default)]
pub(super) struct Room {
    activations: Activations,
    panels: [PanelRoom; MOST_PANELS],
    /// The sums of a sweep that has columns outside C.
    edge: Vec<f32>,
}

impl Room {
    pub fn forget(&mut self) {
        self.activations.forget();
    }
}

/// Sets `c` to `a · w`.
///
/// # Safety
///
/// `a` is readable floats. `w` is readable, and [covers](Weights::cover) the columns of `a` by those
/// of `c`. `c` has the rows of `a`, of contiguous, writable `f32` that overlap nothing else.
pub unsafe fn multiply(isa: Isa, workspace: &mut Workspace, c: Matrix, a: Left, w: Weights) {
    let method = Method::best(isa, w.format.bits(), a.may_round);
    // SAFETY: the caller's promise, and `isa` has its best method.
    unsafe { multiply_by(isa, method, &mut workspace.quantized, c, a, w) }
}

/// # Safety
///
/// The terms of [`multiply`] hold, and `isa` has `method`, which is for the bits of `w`.
unsafe fn multiply_by(isa: Isa, method: Method, room: &mut Room, c: Matrix, a: Left, w: Weights) {
    if c.rows == 0 || c.cols == 0 {
        return;
    }
    let (inner, width) = (a.matrix.cols, strip::vectors(c.rows) * isa.width());
    let wanted = w.skipped..w.skipped + c.cols;
    // SAFETY: the caller vouches for `a`.
    let entries = unsafe { room.activations.prepare(isa, method, a) };
    let mut panels = [Panel::NONE; MOST_PANELS];
    let step = width.min(PANEL);
    let start = wanted.start / step * step;
    for first in (start..wanted.end).step_by(width) {
        let kept = first.max(wanted.start)..(first + width).min(wanted.end);
        if first == start || first.is_multiple_of(PANEL) {
            for slot in 0..width.div_ceil(PANEL) {
                let index = first / PANEL + slot;
                panels[slot] = match index * PANEL < wanted.end {
                    // SAFETY: the panel holds some of W.
                    true => unsafe { w.panel(isa, index, inner, &mut room.panels[slot]) },
                    false => panels[0],
                };
            }
        }
        let target = c.block(0..c.rows, kept.start - w.skipped..kept.end - w.skipped);
        let sums = if kept.len() == width {
            target
        } else {
            room.edge.resize(c.rows * width, 0.0);
            Matrix::row_major(
                room.edge.as_mut_ptr().cast(),
                DType::F32,
                c.rows,
                width,
                width,
            )
        };
        let sweep = Sweep {
            sums,
            entries,
            blocks: inner / BLOCK,
            panels: &panels,
            lane: first % PANEL,
            // The last sweep asks for its own codes, since those beyond are another thread's.
            next: w.codes_from(
                if kept.end < wanted.end {
                    kept.end
                } else {
                    first
                },
                inner,
            ),
            format: w.format,
            scale_type: w.scales.dtype,
        };
        // SAFETY: the panels hold `width` columns from `lane`, and the sums have as many.
        unsafe {
            sweep.run(isa, method);
            if sums != target {
                copy(
                    isa,
                    target,
                    sums.block(0..c.rows, kept.start - first..kept.end - first),
                );
            }
        }
    }
}
