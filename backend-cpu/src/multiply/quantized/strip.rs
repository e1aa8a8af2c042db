//! The inner loop: a few rows of A by a few registers of columns, along all of the inner axis.

use std::marker::PhantomData;
use std::ops::Range;

use tilepipe_tile::DType;
use tilepipe_tile::stages::CodeFormat;

use super::activations::entry_words;
use super::method::{Fixed, Method, with_method};
use super::{BLOCK, MOST_PANELS, PANEL};
use crate::matrix::Matrix;
use crate::simd::{Isa, Simd, Task};

/// The bytes of one word for each column of a panel: a cache line.
const LINE: usize = 4 * PANEL;

/// The registers of columns in a sweep. One row needs more, to hide the latency of its sums.
pub fn vectors(rows: usize) -> usize {
    if rows == 1 { 4 } else { 2 }
}

/// The rows of the tallest strip, whose sums take half of the registers.
struct Tallest;

impl Task for Tallest {
    type Output = usize;

    #[inline(always)]
    fn run<S: Simd>(self, _: S) -> usize {
        S::REGISTERS / 4
    }
}

/// Cuts `rows` into strips whose heights are powers of two.
pub fn strips(isa: Isa, rows: usize) -> impl Iterator<Item = Range<usize>> {
    let (tallest, mut end) = (isa.dispatch(Tallest).min(8), 0);
    std::iter::from_fn(move || {
        let height = 1 << (rows - end).min(tallest).checked_ilog2()?;
        end += height;
        Some(end - height..end)
    })
}

/// Dense rows of [`PANEL`] columns: one for each word of codes, and one for each group.
#[derive(Clone, Copy)]
pub struct Panel {
    pub codes: *const u8,
    pub scales: *const u8,
    /// Null in all panels, or in none.
    pub zeros: *const u8,
}

impl Panel {
    pub const NONE: Self = Self {
        codes: std::ptr::null(),
        scales: std::ptr::null(),
        zeros: std::ptr::null(),
    };
}

/// All rows of A by [`vectors`] registers of columns.
pub struct Sweep<'a> {
    pub sums: Matrix,
    pub entries: *const f32,
    pub blocks: usize,
    pub panels: &'a [Panel; MOST_PANELS],
    /// The first column within the first panel. It is 0 unless the sweep is narrower than that.
    pub lane: usize,
    /// Where the next sweep's codes start. It is only prefetched.
    pub next: *const u8,
    pub format: CodeFormat,
    pub scale_type: DType,
}

impl Sweep<'_> {
    /// # Safety
    ///
    /// `isa` has `method`, for which the entries were made. They and the panels are readable for
    /// `blocks`, and the sums are writable.
    pub unsafe fn run(&self, isa: Isa, method: Method) {
        with_method!(method, M => self.run_strips::<M>(isa))
    }

    fn run_strips<M: Fixed>(&self, isa: Isa) {
        let steps = self.blocks * M::METHOD.bits();
        // Each strip fetches its share of the next sweep's codes.
        let per_row = steps * 4 * self.sums.cols / self.sums.rows;
        for rows in strips(isa, self.sums.rows) {
            let strip = Strip::<M> {
                sweep: self,
                row: rows.start,
                cursor: Cursor {
                    line: 4 * self.lane,
                    ahead: self.next.wrapping_add(rows.start * per_row),
                    ahead_step: (rows.len() * per_row).div_ceil(steps),
                },
                method: PhantomData,
            };
            match rows.len() {
                _ if self.sums.rows == 1 => isa.dispatch(Shaped::<M, 1, 4>(strip)),
                1 => isa.dispatch(Shaped::<M, 1, 2>(strip)),
                2 => isa.dispatch(Shaped::<M, 2, 2>(strip)),
                4 => isa.dispatch(Shaped::<M, 4, 2>(strip)),
                _ => isa.dispatch(Shaped::<M, 8, 2>(strip)),
            }
        }
    }
}

/// Some rows of a sweep for which the terms of [`Sweep::run`] hold.
struct Strip<'a, M> {
    sweep: &'a Sweep<'a>,
    row: usize,
    cursor: Cursor,
    method: PhantomData<M>,
}

struct Cursor {
    /// The bytes from the start of a panel's codes to the next word.
    line: usize,
    /// What to prefetch, and how far that moves on with each word.
    ahead: *const u8,
    ahead_step: usize,
}

/// A strip of `R` rows and `V` registers.
struct Shaped<'a, M, const R: usize, const V: usize>(Strip<'a, M>);

impl<M: Fixed, const R: usize, const V: usize> Task for Shaped<'_, M, R, V> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let is_used = const {
            let needs_quads = matches!(M::METHOD, Method::Quads8 | Method::Quads4);
            4 * R <= S::REGISTERS && (S::MAY_HAVE_QUADS || !needs_quads)
        };
        if is_used {
            // SAFETY: the terms of a `Strip`.
            unsafe { self.multiply(simd) }
        }
    }
}

impl<M: Fixed, const R: usize, const V: usize> Shaped<'_, M, R, V> {
    #[inline(always)]
    unsafe fn multiply<S: Simd>(self, simd: S) {
        let Strip {
            sweep,
            row,
            mut cursor,
            ..
        } = self.0;
        let (method, entry) = (M::METHOD, entry_words(M::METHOD));
        let (panels, scale_type) = (*sweep.panels, sweep.scale_type);
        let has_zeros = !panels[0].zeros.is_null();
        let mut entries = sweep.entries.wrapping_add(row * sweep.blocks * entry);
        let per_group = sweep.format.group() / BLOCK;
        let (mut group, mut blocks_left) = (sweep.lane, per_group);
        let middle = sweep.format.middle() as f32 - method.offset::<S>();
        let (totals, pitch) = (sweep.sums.at(row, 0).cast_mut(), sweep.sums.row_bytes());
        // With a constant here the steps would be unrolled and reordered, and overflow the registers.
        let steps = sweep.format.bits();
        // SAFETY: each load is within the entries of this strip, or within a panel's lines and groups.
        // The totals are this strip's rows of the sums. They stay in memory, to spare registers.
        unsafe {
            let total = |row: usize, vector| {
                totals
                    .offset(row as isize * pitch)
                    .add(4 * vector * S::WIDTH)
            };
            for row in 0..R {
                for vector in 0..V {
                    simd.store_float(total(row, vector), DType::F32, simd.splat(0.0));
                }
            }
            for _ in 0..sweep.blocks {
                let mut sums = [[simd.splat_int(0); V]; R];
                // The first step stands apart, since it has nothing to add to.
                Self::step(simd, &mut sums, entries, &panels, &mut cursor);
                for step in 1..steps {
                    let a = entries.add(step * method.parts());
                    Self::step(simd, &mut sums, a, &panels, &mut cursor);
                }
                let scales: [_; V] = match scale_type {
                    DType::Bf16 => load_scales(simd, &panels, group, DType::Bf16),
                    DType::F16 => load_scales(simd, &panels, group, DType::F16),
                    _ => load_scales(simd, &panels, group, DType::F32),
                };
                let zeros: [_; V] = match has_zeros {
                    true => load_zeros(simd, &panels, group, method.offset::<S>()),
                    false => [simd.splat(middle); V],
                };
                for (row, sums) in sums.iter().enumerate() {
                    let [negated_sum, step] =
                        *entries.add(row * entry + method.words()).cast::<[f32; 2]>();
                    for vector in 0..V {
                        let sum = method.total(simd, sums[vector]);
                        let centred = simd.mul_add(zeros[vector], simd.splat(negated_sum), sum);
                        let scale = match method.rounds() {
                            true => simd.mul(scales[vector], simd.splat(step)),
                            false => scales[vector],
                        };
                        let before = simd.load_float(total(row, vector), DType::F32);
                        simd.store_float(
                            total(row, vector),
                            DType::F32,
                            simd.mul_add(centred, scale, before),
                        );
                    }
                }
                entries = entries.add(R * entry);
                blocks_left -= 1;
                if blocks_left == 0 {
                    (group, blocks_left) = (group + PANEL, per_group);
                }
            }
        }
    }

    /// Adds the products of the next word of each column. `a` is what meets it in the first entry.
    #[inline(always)]
    unsafe fn step<S: Simd>(
        simd: S,
        sums: &mut [[S::Int; V]; R],
        a: *const f32,
        panels: &[Panel; MOST_PANELS],
        cursor: &mut Cursor,
    ) {
        let (method, mut words) = (M::METHOD, [simd.splat_int(0); V]);
        for (vector, words) in words.iter_mut().enumerate() {
            let (panel, col) = place::<S>(vector);
            // A single row reads as fast as the hardware prefetches, and that evicts less.
            if col == 0 && V < 4 {
                simd.prefetch_far(cursor.ahead.wrapping_add(panel * LINE));
            }
            // SAFETY: the caller vouches for this line.
            *words = unsafe { simd.load_i8_quads(panels[panel].codes.add(cursor.line + 4 * col)) };
        }
        cursor.line += LINE;
        cursor.ahead = cursor.ahead.wrapping_add(cursor.ahead_step);
        for part in 0..method.parts() {
            let mut codes = words;
            for codes in &mut codes {
                *codes = method.part(simd, *codes, part);
            }
            for (row, sums) in sums.iter_mut().enumerate() {
                // SAFETY: each row has an entry, and the CPU has the method.
                unsafe {
                    let a = simd.splat_int(*a.add(row * entry_words(method) + part).cast());
                    for vector in 0..V {
                        sums[vector] = method.dot(simd, a, codes[vector], sums[vector]);
                    }
                }
            }
        }
    }
}

/// The panel of a sweep's register, and its first column there.
#[inline(always)]
fn place<S: Simd>(vector: usize) -> (usize, usize) {
    (vector * S::WIDTH / PANEL, vector * S::WIDTH % PANEL)
}

/// A sweep's scales, from element `at` of each panel's, which are readable.
#[inline(always)]
unsafe fn load_scales<S: Simd, const V: usize>(
    simd: S,
    panels: &[Panel; MOST_PANELS],
    at: usize,
    dtype: DType,
) -> [S::Float; V] {
    let mut scales = [simd.splat(0.0); V];
    for (vector, scales) in scales.iter_mut().enumerate() {
        let (panel, col) = place::<S>(vector);
        // SAFETY: the caller's promise.
        *scales =
            unsafe { simd.load_float(panels[panel].scales.add((at + col) * dtype.size()), dtype) };
    }
    scales
}

/// The same for its zero points, less `offset`.
#[inline(always)]
unsafe fn load_zeros<S: Simd, const V: usize>(
    simd: S,
    panels: &[Panel; MOST_PANELS],
    at: usize,
    offset: f32,
) -> [S::Float; V] {
    let mut zeros = [simd.splat(0.0); V];
    for (vector, zeros) in zeros.iter_mut().enumerate() {
        let (panel, col) = place::<S>(vector);
        // SAFETY: the caller's promise.
        let bytes = unsafe { simd.load_bytes(panels[panel].zeros.add(at + col), false) };
        *zeros = simd.sub(simd.int_to_float(bytes), simd.splat(offset));
    }
    zeros
}
