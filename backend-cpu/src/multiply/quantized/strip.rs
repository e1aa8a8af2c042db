//! The inner loop: a few rows of A by a few registers of columns, along all of the inner axis.

use std::marker::PhantomData;
use std::ops::Range;

use tilepipe_tile::DType;
use tilepipe_tile::stages::CodeFormat;

use super::activations::entry_words;
use super::method::{Fixed, Method, with_method};
use super::{BLOCK, MOST_PANELS, PANEL};
use crate::matrix::Matrix;
use crate::simd::{Isa, Simd, Task, integers};

/// The bytes of one word for each column of a panel: a cache line.
const LINE: usize = 4 * PANEL;

/// The registers of columns in a sweep. One row needs more, to hide the latency of its sums.
pub fn vectors(rows: usize) -> usize {
    if rows == 1 { 4 } else { 2 }
}

/// Cuts `rows` into strips of the heights that are compiled.
pub fn strips(rows: usize) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let height = match rows - end {
            0 => return None,
            1 => 1,
            2 | 3 => 2,
            4 | 5 | 8 => 4,
            _ => 6,
        };
        end += height;
        Some(end - height..end)
    })
}

/// Dense rows of [`PANEL`] columns: one for each word of codes, and one for each group.
#[derive(Clone, Copy)]
pub struct Panel {
    pub codes: *const u8,
    pub scales: *const u8,
    pub zeros: Option<*const u8>,
}

impl Panel {
    pub const NONE: Self = Self {
        codes: std::ptr::null(),
        scales: std::ptr::null(),
        zeros: None,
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
        let panel_bytes = self.blocks * M::METHOD.bits() * LINE;
        let bytes = panel_bytes * self.sums.cols / PANEL;
        let next =
            (self.panels[0].codes).wrapping_add(panel_bytes * self.sums.cols.div_ceil(PANEL));
        // Packed panels follow one another. Each strip fetches its share of the next sweep's.
        let per_row = bytes / self.sums.rows;
        for rows in strips(self.sums.rows) {
            let strip = Strip::<M> {
                sweep: self,
                row: rows.start,
                ahead: next.wrapping_add(rows.start * per_row),
                ahead_step: (rows.len() * per_row).div_ceil(self.blocks * M::METHOD.bits()),
                method: PhantomData,
            };
            match rows.len() {
                _ if self.sums.rows == 1 => isa.dispatch(Shaped::<M, 1, 4>(strip)),
                1 => isa.dispatch(Shaped::<M, 1, 2>(strip)),
                2 => isa.dispatch(Shaped::<M, 2, 2>(strip)),
                4 => isa.dispatch(Shaped::<M, 4, 2>(strip)),
                _ => isa.dispatch(Shaped::<M, 6, 2>(strip)),
            }
        }
    }
}

/// Some rows of a sweep for which the terms of [`Sweep::run`] hold.
struct Strip<'a, M> {
    sweep: &'a Sweep<'a>,
    row: usize,
    /// What to prefetch, and how far that moves on with each word of codes.
    ahead: *const u8,
    ahead_step: usize,
    method: PhantomData<M>,
}

/// A strip of `R` rows and `V` registers.
struct Shaped<'a, M, const R: usize, const V: usize>(Strip<'a, M>);

impl<M: Fixed, const R: usize, const V: usize> Task for Shaped<'_, M, R, V> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        if const { S::MAY_HAVE_QUADS || !matches!(M::METHOD, Method::Quads8 | Method::Quads4) } {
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
            mut ahead,
            ahead_step,
            ..
        } = self.0;
        let (method, entry) = (M::METHOD, entry_words(M::METHOD));
        let (panels, scale_type) = (*sweep.panels, sweep.scale_type);
        let lane = if V * S::WIDTH < PANEL { sweep.lane } else { 0 };
        let mut entries = sweep.entries.wrapping_add(row * sweep.blocks * entry);
        let (mut line, per_group) = (4 * lane, sweep.format.group() / BLOCK);
        let (mut group, mut blocks_left) = (lane, per_group);
        let middle = sweep.format.middle() as f32 - method.offset::<S>();
        let mut totals = [[simd.splat(0.0); V]; R];
        // SAFETY: each load is within the entries of this strip, or within a panel's lines and groups.
        unsafe {
            for _ in 0..sweep.blocks {
                let mut sums = [[simd.splat_int(0); V]; R];
                for step in 0..method.bits() {
                    let mut words = [simd.splat_int(0); V];
                    for (vector, words) in words.iter_mut().enumerate() {
                        let (panel, col) = place::<S>(vector);
                        if col == 0 {
                            simd.prefetch_far(ahead.wrapping_add(panel * LINE));
                        }
                        *words = simd.load_i8_quads(panels[panel].codes.add(line + 4 * col));
                    }
                    Self::add_products(simd, &mut sums, entries.add(step * method.parts()), words);
                    (line, ahead) = (line + LINE, ahead.wrapping_add(ahead_step));
                }
                for vector in 0..V {
                    let (panel, col) = place::<S>(vector);
                    let scale = load_scales(simd, panels[panel].scales, group + col, scale_type);
                    let zero = match panels[panel].zeros {
                        None => simd.splat(middle),
                        Some(zeros) => {
                            let zeros =
                                integers::load(simd, zeros.add(group + col), DType::U8, S::WIDTH);
                            simd.sub(simd.int_to_float(zeros), simd.splat(method.offset::<S>()))
                        }
                    };
                    for row in 0..R {
                        let tail = entries.add(row * entry + method.words());
                        let sum = method.total(simd, sums[row][vector]);
                        let centred = simd.mul_add(zero, simd.splat(*tail), sum);
                        let scale = match method.rounds() {
                            true => simd.mul(scale, simd.splat(*tail.add(1))),
                            false => scale,
                        };
                        totals[row][vector] = simd.mul_add(centred, scale, totals[row][vector]);
                    }
                }
                entries = entries.add(R * entry);
                blocks_left -= 1;
                if blocks_left == 0 {
                    (group, blocks_left) = (group + PANEL, per_group);
                }
            }
            for (within, totals) in totals.iter().enumerate() {
                for (vector, &total) in totals.iter().enumerate() {
                    let to = sweep.sums.at(row + within, vector * S::WIDTH);
                    simd.store_float(to.cast_mut(), DType::F32, total);
                }
            }
        }
    }

    /// Adds the products of one word of each column. `a` is what meets it in the first row's entry.
    #[inline(always)]
    unsafe fn add_products<S: Simd>(
        simd: S,
        sums: &mut [[S::Int; V]; R],
        a: *const f32,
        words: [S::Int; V],
    ) {
        let method = M::METHOD;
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

/// A register from element `at` of the readable `scales`.
#[inline(always)]
unsafe fn load_scales<S: Simd>(simd: S, scales: *const u8, at: usize, dtype: DType) -> S::Float {
    // SAFETY: the caller's promise.
    unsafe {
        match dtype {
            DType::Bf16 => simd.load_float(scales.add(2 * at), DType::Bf16),
            DType::F16 => simd.load_float(scales.add(2 * at), DType::F16),
            _ => simd.load_float(scales.add(4 * at), DType::F32),
        }
    }
}
