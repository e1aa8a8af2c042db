//! Matmul, convolution and max-pooling.

use ndarray::IxDyn;
use tilepipe_tile::{DType, Float, bf16, f16};

use super::{Entry, Outcome, Request, each_float};
use crate::command::failure::Failure;
use crate::{Conv2d, Matmul};

pub const ENTRIES: &[Entry] = &[
    Entry {
        name: "matmul",
        inputs: &["a", "b", "bias", "residual"],
        indices: &[],
        options: &["transpose_a", "transpose_b", "activation", "slope"],
        build: [matmul_f32, matmul::<f16>, matmul::<bf16>],
    },
    Entry {
        name: "matmul_split_k",
        inputs: &["a", "b"],
        indices: &[],
        options: &["transpose_a", "transpose_b", "parts"],
        build: each_float!(matmul_split_k),
    },
    Entry {
        name: "conv2d",
        inputs: &["x", "weight", "bias", "residual"],
        indices: &[],
        options: &[
            "stride",
            "dilation",
            "padding",
            "groups",
            "activation",
            "slope",
            "residual_first",
        ],
        build: each_float!(conv2d),
    },
    Entry {
        name: "max_pool2d",
        inputs: &["x"],
        indices: &[],
        options: &["size", "stride", "dilation", "padding"],
        build: each_float!(max_pool2d),
    },
];

fn flag(request: &Request<'_>, name: &str) -> Outcome<bool> {
    Ok(request.option(name)?.unwrap_or(false))
}

fn matmul_f32(request: &Request<'_>) -> Outcome {
    match request.dtype("b") {
        Some(DType::F16) => matmul_mixed::<f16>(request),
        Some(DType::Bf16) => matmul_mixed::<bf16>(request),
        _ => matmul::<f32>(request),
    }
}

fn matmul<T: Float>(request: &Request<'_>) -> Outcome {
    submit_matmul::<T, T>(
        request,
        crate::matmul(request.input::<T>("a")?, request.input("b")?),
    )
}

fn matmul_mixed<W: Float>(request: &Request<'_>) -> Outcome {
    submit_matmul::<f32, W>(
        request,
        crate::matmul_mixed(request.input("a")?, request.input::<W>("b")?),
    )
}

/// Submits `unpacked` with its options, or the same product on packed weights.
fn submit_matmul<'a, T: Float, W: Float>(
    request: &'a Request<'_>,
    unpacked: Matmul<'a, T, IxDyn>,
) -> Outcome {
    let transpose_b = flag(request, "transpose_b")?;
    // A batch of matrices is no weight, and has no packed form.
    if !request.is_prepacked() || request.input::<W>("b")?.rank() != 2 {
        return submit_product(request, unpacked.transpose_b(transpose_b));
    }
    let packed = crate::pack_matrix(request.input::<W>("b")?)
        .transposed(transpose_b)
        .run()?;
    submit_product(
        request,
        crate::matmul_packed(request.input::<T>("a")?, &packed),
    )
}

fn submit_product<'a, T: Float>(request: &'a Request<'_>, op: Matmul<'a, T, IxDyn>) -> Outcome {
    let mut op = op
        .transpose_a(flag(request, "transpose_a")?)
        .activation(request.activation()?);
    if let Some(bias) = request.optional_input("bias")? {
        op = op.bias(bias);
    }
    if let Some(residual) = request.optional_input("residual")? {
        op = op.residual(residual);
    }
    request.submit(&op)
}

fn matmul_split_k<T: Float>(request: &Request<'_>) -> Outcome {
    let parts = request.option("parts")?.unwrap_or(8);
    let op = crate::matmul_split_k(request.input::<T>("a")?, request.input("b")?, parts)
        .transpose_a(flag(request, "transpose_a")?)
        .transpose_b(flag(request, "transpose_b")?);
    request.submit(&op)
}

fn conv2d<T: Float>(request: &Request<'_>) -> Outcome {
    let weight = request.input::<T>("weight")?;
    if request.is_prepacked() {
        let packed = crate::pack_filters(weight).run()?;
        submit_convolution(request, crate::conv2d_packed(request.input("x")?, &packed))
    } else {
        submit_convolution(request, crate::conv2d(request.input("x")?, weight))
    }
}

fn submit_convolution<'a, T: Float>(request: &'a Request<'_>, op: Conv2d<'a, T>) -> Outcome {
    let mut op = op
        .stride(request.option("stride")?.unwrap_or([1; 2]))
        .dilation(request.option("dilation")?.unwrap_or([1; 2]))
        .padding(request.option("padding")?.unwrap_or([0; 4]))
        .groups(request.option("groups")?.unwrap_or(1))
        .activation(request.activation()?)
        .residual_first(flag(request, "residual_first")?);
    if let Some(bias) = request.optional_input("bias")? {
        op = op.bias(bias);
    }
    if let Some(residual) = request.optional_input("residual")? {
        op = op.residual(residual);
    }
    request.submit(&op)
}

fn max_pool2d<T: Float>(request: &Request<'_>) -> Outcome {
    let missing = || Failure::bad_input("max_pool2d needs the option `size`, such as size=2,2");
    let size = request.option("size")?.ok_or_else(missing)?;
    let op = crate::max_pool2d(request.input::<T>("x")?, size)
        .stride(request.option("stride")?.unwrap_or(size))
        .dilation(request.option("dilation")?.unwrap_or([1; 2]))
        .padding(request.option("padding")?.unwrap_or([0; 4]));
    request.submit(&op)
}
