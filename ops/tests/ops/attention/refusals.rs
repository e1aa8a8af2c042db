//! Arguments that attention refuses, whatever the device.

use tilepipe::error::ArgumentError;
use tilepipe::ndarray::{Array2, Array3, Array4};
use tilepipe::{Attention, attention, f16};

use crate::support::{Unreachable, refusal};

fn refused(op: Attention<'_, f32>) -> ArgumentError {
    refusal(op.run_on(&Unreachable::new()))
}

fn zeros(shape: [usize; 4]) -> Array4<f32> {
    Array4::zeros(shape)
}

#[test]
fn mismatched_shapes() {
    let (q, k) = (zeros([2, 4, 3, 8]), zeros([2, 2, 5, 8]));
    for (k, v, message) in [
        (
            [2, 2, 5, 7],
            [2, 2, 5, 8],
            "`k` has shape [2, 2, 5, 7], but needs [2, 2, 5, 8]",
        ),
        (
            [1, 2, 5, 8],
            [1, 2, 5, 8],
            "`k` has shape [1, 2, 5, 8], but needs [2, 2, 5, 8]",
        ),
        (
            [2, 2, 5, 8],
            [2, 2, 6, 9],
            "`v` has shape [2, 2, 6, 9], but needs [2, 2, 5, 9]",
        ),
    ] {
        assert_eq!(
            refused(attention(&q, &zeros(k), &zeros(v))).to_string(),
            message
        );
    }
    let error = refused(attention(&Array3::zeros((4, 3, 8)), &k, &k));
    assert_eq!(error.to_string(), "`q` has 3 axes, but needs 4");
}

#[test]
fn head_counts_that_do_not_divide() {
    for key_heads in [0, 3, 8] {
        let (q, k) = (zeros([1, 4, 3, 8]), zeros([1, key_heads, 5, 8]));
        let error = refused(attention(&q, &k, &k));
        assert!(
            matches!(error, ArgumentError::NotMultiple { found: 4, divisor, .. } if divisor == key_heads)
        );
    }
}

#[test]
fn lengths_out_of_range() {
    let x = zeros([2, 1, 5, 8]);
    for value in [-1, 6, i32::MAX, i32::MIN] {
        let message = format!("`kv_lens`[1] is {value}, but must be at least 0 and below 6");
        assert_eq!(
            refused(attention(&x, &x, &x).kv_lens(&[5, value])).to_string(),
            message
        );
    }
    let error = refused(attention(&x, &x, &x).kv_lens(&[5]));
    assert_eq!(error.to_string(), "`kv_lens` has shape [1], but needs [2]");
}

#[test]
fn sequences_longer_than_a_position_can_count() {
    let (short, long) = (zeros([1, 1, 1, 0]), zeros([1, 1, 1 << 31, 0]));
    for (q, k, what) in [(&short, &long, "keys"), (&long, &short, "queries")] {
        let message = format!("the number of {what} is 2147483648, but must be at most 2147483647");
        assert_eq!(refused(attention(q, k, k)).to_string(), message);
    }
}

#[test]
fn masks_of_another_shape_or_type() {
    let x = zeros([2, 1, 5, 8]);
    let error = refused(attention(&x, &x, &x).mask(&Array2::from_elem((2, 5), true)));
    let message = "the shape of `mask` is [2, 5], but must be one that broadcasts to [2, 1, 5, 5]: \
         give a tokenizer's mask as bool [2, 1, 1, 5], or its lengths as `kv_lens`";
    assert_eq!(error.to_string(), message);
    let error = refused(attention(&x, &x, &x).mask(&[f16::ZERO; 5]));
    assert_eq!(
        error.to_string(),
        "the element type of `mask` is f16, but must be bool or f32"
    );
}

#[test]
fn options_that_are_not_numbers() {
    let x = zeros([1, 1, 5, 8]);
    let op = || attention(&x, &x, &x);
    for op in [
        op().scale(f32::NAN),
        op().softcap(0.0),
        op().softcap(f32::INFINITY),
    ] {
        assert!(matches!(refused(op), ArgumentError::Option { .. }));
    }
}
