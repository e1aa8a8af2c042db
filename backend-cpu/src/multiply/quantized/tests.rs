//! Every method on every instruction set that has it, against `f64`.

use super::*;
use crate::matrix::testing::Random;
use crate::multiply::{Words, bytes};

fn matrix<T>(elements: &[T], dtype: DType, cols: usize) -> Matrix {
    Matrix::row_major(
        elements.as_ptr().cast(),
        dtype,
        elements.len() / cols,
        cols,
        cols,
    )
}

/// Whole numbers with a 127 in each block round to themselves, so every method must be exact.
fn check(
    random: &mut Random,
    isa: Isa,
    method: Method,
    [rows, inner, cols]: [usize; 3],
    group: usize,
) {
    let (bits, groups, is_extreme) = (
        method.bits(),
        inner / group,
        random.pick(&[false, false, true]),
    );
    let mut byte = |extreme| {
        if is_extreme {
            extreme
        } else {
            random.bits() as u8
        }
    };
    let value = |at: usize, byte: u8| {
        if at % BLOCK == 5 {
            -127.0
        } else {
            f32::from((byte as i8).max(-127))
        }
    };
    let a: Vec<_> = (0..rows * inner).map(|at| value(at, byte(0x81))).collect();
    let codes: Vec<_> = (0..cols * inner * bits / 8).map(|_| byte(0xff)).collect();
    let zeros: Vec<_> = (0..cols * groups).map(|_| byte(0) >> (8 - bits)).collect();
    let scales: Vec<_> = (0..cols * groups).map(|_| random.float()).collect();
    let has_zeros = random.pick(&[false, true]);
    let weights = Weights {
        format: CodeFormat::new(bits, group).unwrap(),
        codes: matrix(&codes, DType::U8, inner * bits / 8),
        scales: matrix(&scales, DType::F32, groups),
        zeros: has_zeros.then(|| matrix(&zeros, DType::U8, groups)),
        skipped: 0,
    };
    assert!(weights.cover([inner, cols]) && !weights.cover([inner, cols + 1]));
    let left = Left {
        matrix: matrix(&a, DType::F32, inner),
        is_constant: false,
        may_round: true,
    };
    let mut sums = vec![f32::NAN; rows * cols];
    let c = Matrix::row_major(sums.as_mut_ptr().cast(), DType::F32, rows, cols, cols);
    // SAFETY: separate allocations of matching shapes, and the caller has checked the method.
    unsafe { multiply_by(isa, method, &mut Room::default(), c, left, weights) };
    for (at, &found) in sums.iter().enumerate() {
        let (row, col) = (at / cols, at % cols);
        let terms = (0..inner).map(|k| {
            let (bit, group) = ((col * inner + k) * bits, col * groups + k / group);
            let code = (u32::from(codes[bit / 8]) >> (bit % 8)) % (1 << bits);
            let zero = if has_zeros {
                zeros[group]
            } else {
                1 << (bits - 1)
            };
            (f64::from(code) - f64::from(zero))
                * f64::from(scales[group])
                * f64::from(a[row * inner + k])
        });
        let (expected, size) =
            terms.fold((0.0, 0.0), |(sum, size), it| (sum + it, size + it.abs()));
        let error = (f64::from(found) - expected).abs();
        assert!(
            error <= 1e-6 * size,
            "{isa} {method:?} [{row}, {col}]: {found}, not {expected}"
        );
    }
}

#[test]
fn every_method_matches_the_reference() {
    use Method::*;
    let random = &mut Random::new(9);
    let shapes = [
        ([2, 32, 3], 32),
        ([1, 576, 141], 32),
        ([5, 384, 70], 128),
        ([3, 256, 31], 32),
        ([159, 192, 42], 64),
        ([2, 4096, 17], 128),
    ];
    for isa in Isa::available() {
        let has_quads = isa.name() == "portable" || bytes::best_words(isa) == Words::I8Quads;
        let quads = [Quads8, Quads4].into_iter().filter(|_| has_quads);
        for method in quads.chain([Floats8, Floats4, Pairs8, Nibbles4]) {
            for (shape, group) in shapes {
                check(random, isa, method, shape, group);
            }
        }
    }
}
