use tilepipe::error::ArgumentError;
use tilepipe::ndarray::Array2;
use tilepipe::{
    Quantization, embedding_packed, f16, matmul_packed, matmul_quantized, pack_codes, pack_matrix,
    quantize,
};

use crate::support::{Unreachable, refusal};

#[track_caller]
fn assert_says<R>(result: tilepipe::Result<R>, words: &str) {
    let error = refusal(result);
    assert!(error.to_string().contains(words), "{error}");
}

#[test]
fn codes_scales_and_zero_points_must_agree() {
    let (a, codes, device) = (
        Array2::<f32>::ones((2, 64)),
        Array2::<u8>::ones((3, 32)),
        &Unreachable::new(),
    );
    let scales = [(3, 2), (2, 2), (3, 3), (3, 4), (3, 0)].map(Array2::<f32>::ones);
    let product = matmul_quantized(&a, &codes, &scales[0], 4);
    let (high, wide) = (Array2::from_elem((3, 2), 16u8), Array2::<u8>::ones((3, 3)));
    for (op, words) in [
        (matmul_quantized(&a, &codes, &scales[0], 3), "4 or 8"),
        (matmul_quantized(&a, &codes, &scales[1], 4), "`scales`"),
        (
            matmul_quantized(&a, &codes, &scales[2], 4),
            "number of scales",
        ),
        (
            matmul_quantized(&a, &codes, &scales[3], 4),
            "multiple of 32",
        ),
        (
            matmul_quantized(&a, &codes, &scales[4], 4),
            "number of scales",
        ),
        (product.clone().zeros(&wide), "`zeros`"),
        (product.clone().bias(&[1.0; 2]), "`bias`"),
        (product.clone().residual(&a), "`residual`"),
    ] {
        assert_says(op.run_on(device), words);
    }
    let out_of_range = |error| matches!(error, ArgumentError::OutOfRange { value: 16, .. });
    assert!(out_of_range(refusal(product.zeros(&high).run_on(device))));
    assert!(out_of_range(refusal(
        pack_codes(&codes, &scales[0], 4).zeros(&high).run()
    )));

    let packed = pack_codes(&codes, &scales[0], 4).run().unwrap();
    let error = refusal(matmul_packed(&[1.0f32; 32], &packed).run_on(device));
    assert!(
        matches!(error, ArgumentError::InnerLength { .. }),
        "{error}"
    );
    assert_says(
        matmul_packed(&[f16::ONE; 64], &packed)
            .to::<f32>()
            .run_on(device),
        "quantised",
    );
    assert_says(
        embedding_packed::<f32, _, _>(&packed, &[3]).run_on(device),
        "`indices`",
    );
}

#[test]
fn a_group_must_divide_the_row() {
    let (x, device) = (Array2::<f32>::ones((96, 96)), &Unreachable::new());
    assert_says(quantize(&x).group(64).run_on(device), "`group`");
    for (group, words) in [
        (64, "`group`"),
        (48, "multiple of 32"),
        (0, "multiple of 32"),
    ] {
        assert_says(
            pack_matrix(&x)
                .quantized(Quantization::int8().group(group))
                .run_on(device),
            words,
        );
    }
}
