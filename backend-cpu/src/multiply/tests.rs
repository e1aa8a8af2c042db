//! Products against f64, on every instruction set.

use half::bf16;

use super::*;
use crate::matrix::testing::{FLOATS, Layout, Owned, Random};

/// Multiplies random matrices of one shape in the given layout of B, and checks every element.
fn check(random: &mut Random, [rows, depth, cols]: [usize; 3], b_layout: Layout) {
    let mixed = (random.pick(&FLOATS), random.pick(&FLOATS));
    let types = random.pick(&[mixed, mixed, (DType::Bf16, DType::Bf16)]);
    check_types(random, [rows, depth, cols], b_layout, types);
}

fn check_types(
    random: &mut Random,
    [rows, depth, cols]: [usize; 3],
    b_layout: Layout,
    (a_type, b_type): (DType, DType),
) {
    let a_layout = random.pick(&Layout::ALL);
    let a = Owned::random(random, a_type, rows, depth, a_layout);
    let b = Owned::random(random, b_type, depth, cols, b_layout);
    let bias = Owned::random(random, DType::F32, rows, cols, Layout::OneRow);
    let (left, right) = (a.to_vec(), b.to_vec());
    let terms = |at: usize| {
        let (row, column) = (
            &left[at / cols * depth..][..depth],
            right.iter().skip(at % cols),
        );
        row.iter().zip(column.step_by(cols)).map(|(a, b)| a * b)
    };
    let exact: Vec<(f64, f64)> = (0..rows * cols)
        .map(|at| (terms(at).sum(), terms(at).map(f64::abs).sum()))
        .collect();

    for isa in Isa::available() {
        let c = Owned::random(random, DType::F32, rows, cols, Layout::PaddedRows);
        let (start, before) = match random.bits() % 3 {
            0 => (Start::Zero, vec![0.0; rows * cols]),
            1 => (Start::Keep, c.to_vec()),
            _ => (Start::Bias(bias.matrix.pointer.cast()), bias.to_vec()),
        };
        let product = Product {
            pointer: c.matrix.pointer.cast_mut().cast(),
            pitch: c.matrix.row_stride as usize,
        };
        let workspace = &mut Workspace::default();
        // SAFETY: separate allocations of matching shapes.
        unsafe { multiply(isa, workspace, product, a.matrix, b.matrix, start) };

        let case = format!(
            "{isa} {rows}x{depth}x{cols} {a_type} {a_layout:?}, {b_type} {b_layout:?}, {start:?}"
        );
        for (at, actual) in c.to_vec().into_iter().enumerate() {
            let (sum, magnitude) = exact[at];
            let error = (actual - before[at] - sum).abs();
            assert!(error <= 2e-6 * (1.0 + magnitude), "{case}: {error} at {at}");
        }
        assert!(c.guards_are_intact(), "{case}");
    }
}

#[test]
fn small_ragged_products_match() {
    let mut random = Random::new(2);
    for layout in Layout::ALL.into_iter().cycle().take(1200) {
        let rows = random.pick(&[0, 1, 2, 3, 4, 5, 6, 7, 8, 11, 13, 17, 50]);
        let depth = random.pick(&[0, 1, 3, 4, 9, 16, 33, 64, 131]);
        let cols = random.pick(&[0, 1, 4, 7, 16, 24, 33, 48, 63, 64, 80, 128, 133]);
        check(&mut random, [rows, depth, cols], layout);
    }
}

#[test]
fn products_of_several_cache_blocks_match() {
    let mut random = Random::new(3);
    let shapes = [
        [19, 1100, 300],
        [1, 4200, 70],
        [9, 4200, 13],
        [3, 70, 5000],
        [20, 40, 4000],
    ];
    for shape in shapes {
        for layout in [Layout::Rows, Layout::PaddedColumns] {
            check(&mut random, shape, layout);
        }
        for layout in [Layout::Rows, Layout::Columns] {
            check_types(&mut random, shape, layout, (DType::Bf16, DType::Bf16));
        }
    }
}

#[test]
fn a_b_that_repeats_one_row_is_summed_over_all_its_chunks() {
    let mut random = Random::new(7);
    for rows in [1, 2, 4, 13] {
        check_types(
            &mut random,
            [rows, 600, 64],
            Layout::OneRow,
            (DType::F32, DType::F32),
        );
    }
}

/// The last element of a product of `bf16` ones, with `a` and `b` as one of its terms.
fn with_term(isa: Isa, [rows, depth]: [usize; 2], in_columns: bool, [a, b]: [f32; 2]) -> f32 {
    const COLS: usize = 70;
    let (mut left, mut right) = (vec![bf16::ONE; rows * depth], vec![bf16::ONE; depth * COLS]);
    (left[rows * depth - 1], right[depth * COLS - 1]) = (bf16::from_f32(a), bf16::from_f32(b));
    let matrix = |values: &[bf16], rows, cols| {
        Matrix::row_major(values.as_ptr().cast(), DType::Bf16, rows, cols, cols)
    };
    let b = match in_columns {
        true => matrix(&right, COLS, depth).transposed(),
        false => matrix(&right, depth, COLS),
    };
    let mut c = vec![0.0; rows * COLS];
    let product = Product {
        pointer: c.as_mut_ptr(),
        pitch: COLS,
    };
    let (workspace, a) = (&mut Workspace::default(), matrix(&left, rows, depth));
    // SAFETY: separate allocations of matching shapes.
    unsafe { multiply(isa, workspace, product, a, b, Start::Zero) };
    let mut untouched = c
        .chunks(COLS)
        .take(rows - 1)
        .flat_map(|row| &row[..COLS - 1]);
    assert!(untouched.all(|&sum| sum == depth as f32));
    c[rows * COLS - 1]
}

#[test]
fn bf16_products_keep_nans_and_infinities_to_their_own_sums() {
    const INFINITY: f32 = f32::INFINITY;
    for isa in Isa::available() {
        for shape in [[2, 64], [2, 65], [20, 64], [20, 7]] {
            for in_columns in [false, true] {
                let sum = |term| with_term(isa, shape, in_columns, term);
                assert_eq!(sum([INFINITY, -2.0]), -INFINITY);
                assert_eq!(sum([1e30, 1e30]), INFINITY);
                assert!(sum([0.0, INFINITY]).is_nan());
                assert!(sum([1.0, f32::NAN]).is_nan());
            }
        }
    }
}

#[test]
fn a_subnormal_bf16_counts_as_zero_only_in_pairs() {
    let term = [f32::MIN_POSITIVE / 2.0, 1.0 / f32::MIN_POSITIVE];
    for isa in Isa::available() {
        let expected = if isa.has_pairs() { 63.0 } else { 63.5 };
        assert_eq!(with_term(isa, [20, 64], false, term), expected, "{isa}");
    }
}

/// Multiplies `a` by `b` in every form of words that each instruction set has, and checks every sum.
fn check_bytes(random: &mut Random, a: &Owned, b: &Owned) {
    let (rows, depth, cols) = (a.matrix.rows, a.matrix.cols, b.matrix.cols);
    let (left, right) = (a.to_vec(), b.to_vec());
    let term = |at: usize, k: usize| left[at / cols * depth + k] * right[k * cols + at % cols];
    let sum = |at| (0..depth).map(|k| term(at, k)).sum::<f64>() as i32;
    let exact: Vec<i32> = (0..rows * cols).map(sum).collect();
    let bias = Owned::random(random, DType::I32, rows, cols, Layout::OneRow);
    let has_quads = |isa: Isa| isa.name() == "portable" || bytes::best_words(isa) == Words::I8Quads;
    let forms = Isa::available()
        .into_iter()
        .flat_map(|isa| [(isa, Words::I8Pairs), (isa, Words::I8Quads)]);
    for (isa, words) in forms.filter(|&(isa, words)| words == Words::I8Pairs || has_quads(isa)) {
        let sums = Owned::random(random, DType::I32, rows, cols, Layout::PaddedRows);
        let (start, before) = match random.bits() % 3 {
            0 => (Start::Zero, vec![0.0; rows * cols]),
            1 => (Start::Keep, sums.to_vec()),
            _ => (Start::Bias(bias.matrix.pointer.cast()), bias.to_vec()),
        };
        let c = Product {
            pointer: sums.matrix.pointer.cast_mut().cast(),
            pitch: sums.matrix.row_stride as usize,
        };
        let (a, b) = (a.matrix, b.matrix);
        let problem = Problem {
            c,
            a,
            b,
            start,
            words,
        };
        // SAFETY: separate allocations of matching shapes, and words that the set has.
        unsafe { bytes::multiply(isa, &mut Workspace::default(), problem) };
        let expected = before
            .iter()
            .zip(&exact)
            .map(|(&before, &sum)| f64::from(sum.wrapping_add(before as i32)));
        let case = format!("{isa} {words:?} {start:?} {a:?} by {b:?}");
        assert!(expected.eq(sums.to_vec()), "{case}");
        assert!(sums.guards_are_intact(), "{case}");
    }
}

#[test]
fn ragged_byte_products_are_exact() {
    let mut random = Random::new(7);
    let usual = [Layout::Rows, Layout::Columns];
    for layout in Layout::ALL.into_iter().chain(usual).cycle().take(500) {
        let rows = random.pick(&[1, 1, 2, 3, 4, 5, 6, 7, 13, 19, 26]);
        let depth = random.pick(&[1, 2, 3, 4, 9, 16, 34, 64, 131, 200]);
        let cols = random.pick(&[1, 4, 7, 16, 24, 33, 48, 63, 64, 80, 128, 133]);
        let other = random.pick(&Layout::ALL);
        let a_layout = random.pick(&[Layout::Rows, other]);
        let a = Owned::random(&mut random, DType::I8, rows, depth, a_layout);
        let b = Owned::random(&mut random, DType::I8, depth, cols, layout);
        check_bytes(&mut random, &a, &b);
    }
}

#[test]
fn byte_products_of_several_cache_blocks_are_exact() {
    let mut random = Random::new(8);
    for [rows, depth, cols] in [
        [19, 2101, 70],
        [1, 4203, 128],
        [3, 4200, 70],
        [19, 1024, 300],
        [1, 70, 4160],
    ] {
        for layout in [Layout::Rows, Layout::PaddedColumns] {
            let a = Owned::random(&mut random, DType::I8, rows, depth, Layout::Rows);
            let b = Owned::random(&mut random, DType::I8, depth, cols, layout);
            check_bytes(&mut random, &a, &b);
        }
    }
}

#[test]
fn extreme_bytes_do_not_saturate() {
    let mut random = Random::new(9);
    // The longest inner length at which every sum fits, and one for each other method.
    for [rows, depth, cols] in [[1, 131_071, 1], [2, 300, 64], [19, 300, 20]] {
        for (values, layout) in [([-128, -128], Layout::Columns), ([-128, 127], Layout::Rows)] {
            let a = Owned::random(&mut random, DType::I8, rows, depth, Layout::Rows);
            let b = Owned::random(&mut random, DType::I8, depth, cols, layout);
            for (matrix, value) in [a.matrix, b.matrix].into_iter().zip::<[i8; 2]>(values) {
                // SAFETY: the matrix is one run of writable memory.
                unsafe {
                    matrix
                        .pointer
                        .cast_mut()
                        .write_bytes(value as u8, matrix.rows * matrix.cols)
                };
            }
            check_bytes(&mut random, &a, &b);
        }
    }
}
