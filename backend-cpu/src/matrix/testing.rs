//! Seeded matrices in awkward layouts, surrounded by guard values.

use std::cell::Cell;

use half::{bf16, f16};
use tilepipe_tile::{DType, Element, with_element};

use super::Matrix;

pub const FLOATS: [DType; 3] = [DType::F32, DType::F16, DType::Bf16];

/// A NaN in every float type, so that reading a guard spoils the result.
const GUARD: u8 = 0xff;
const MARGIN: usize = 80;

/// A linear congruential generator.
pub struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    pub fn bits(&mut self) -> u32 {
        self.0 = self.0.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(11);
        (self.0 >> 32) as u32
    }

    /// Uniform between -1 and 1.
    pub fn float(&mut self) -> f32 {
        self.bits() as i32 as f32 / i32::MAX as f32
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.bits() as usize % choices.len()]
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Layout {
    Rows,
    PaddedRows,
    Columns,
    PaddedColumns,
    RowsUpwards,
    ColumnsLeftwards,
    Scattered,
    EveryOtherColumn,
    OneRow,
    OneColumn,
}

impl Layout {
    pub const WRITABLE: [Self; 8] = *Self::ALL.first_chunk().unwrap();
    pub const ALL: [Self; 10] = [
        Self::Rows,
        Self::PaddedRows,
        Self::Columns,
        Self::PaddedColumns,
        Self::RowsUpwards,
        Self::ColumnsLeftwards,
        Self::Scattered,
        Self::EveryOtherColumn,
        Self::OneRow,
        Self::OneColumn,
    ];

    fn strides(self, rows: isize, cols: isize) -> (isize, isize) {
        match self {
            Self::Rows => (cols, 1),
            Self::PaddedRows => (cols + 3, 1),
            Self::Columns => (1, rows),
            Self::PaddedColumns => (1, rows + 5),
            Self::RowsUpwards => (-cols - 1, 1),
            Self::ColumnsLeftwards => (1, -rows),
            Self::Scattered => (2 * cols + 1, -2),
            Self::EveryOtherColumn => (2 * cols, 2),
            Self::OneRow => (0, 1),
            Self::OneColumn => (1, 0),
        }
    }
}

pub struct Owned {
    pub matrix: Matrix,
    words: Vec<Cell<u64>>,
}

impl Owned {
    pub fn random(
        random: &mut Random,
        dtype: DType,
        rows: usize,
        cols: usize,
        layout: Layout,
    ) -> Self {
        let (row_stride, col_stride) = layout.strides(rows as isize, cols as isize);
        let spans = [row_stride * rows as isize, col_stride * cols as isize];
        let backwards: usize = spans.iter().map(|span| span.min(&0).unsigned_abs()).sum();
        let length = spans[0].unsigned_abs() + spans[1].unsigned_abs() + 2 * MARGIN;
        let words = vec![Cell::new(u64::from_ne_bytes([GUARD; 8])); length];
        let first = (MARGIN + backwards - random.bits() as usize % 16) * dtype.size();
        let matrix = Matrix {
            pointer: words.as_ptr().cast::<u8>().wrapping_add(first),
            dtype,
            rows,
            cols,
            row_stride,
            col_stride,
        };
        for pointer in addresses(matrix) {
            // SAFETY: every element lies in `words`, whose cells may be written.
            unsafe {
                match dtype {
                    DType::F32 => *pointer.cast() = random.float(),
                    DType::F16 => *pointer.cast() = f16::from_f32(random.float()),
                    DType::Bf16 => *pointer.cast() = bf16::from_f32(random.float()),
                    DType::I32 => *pointer.cast() = random.bits(),
                    DType::I8 | DType::U8 => *pointer = random.bits() as u8,
                    DType::I64 => *pointer.cast() = i64::from(random.bits() as i32) << 20,
                    DType::Bool => *pointer.cast() = random.float() > 0.0,
                }
            }
        }
        Self { matrix, words }
    }

    pub fn get(&self, row: usize, col: usize) -> f64 {
        assert!(row < self.matrix.rows && col < self.matrix.cols);
        let pointer = self.matrix.at(row, col);
        // SAFETY: the element lies in `words`.
        with_element!(self.matrix.dtype, T => unsafe { pointer.cast::<T>().read() }.as_f64())
    }

    /// The elements, row by row.
    pub fn to_vec(&self) -> Vec<f64> {
        let Matrix { rows, cols, .. } = self.matrix;
        let indices = 0..rows * cols;
        indices.map(|at| self.get(at / cols, at % cols)).collect()
    }

    /// Whether nothing but the elements has been written.
    pub fn guards_are_intact(self) -> bool {
        for pointer in addresses(self.matrix) {
            // SAFETY: every element lies in `words`, whose cells may be written.
            unsafe { pointer.write_bytes(GUARD, self.matrix.dtype.size()) };
        }
        let mut words = self.words.iter();
        words.all(|word| word.get().to_ne_bytes() == [GUARD; 8])
    }
}

fn addresses(matrix: Matrix) -> impl Iterator<Item = *mut u8> {
    let row = move |row| (0..matrix.cols).map(move |col| matrix.at(row, col).cast_mut());
    (0..matrix.rows).flat_map(row)
}
