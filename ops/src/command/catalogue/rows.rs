//! The norms, RoPE, reductions, embedding, cast and the products.

use half::{bf16, f16};
use tilepipe_tile::expr::Reduction;
use tilepipe_tile::{DType, Float};

use super::{Entry, Outcome, Request, each_float};
use crate::Norm;

pub const ENTRIES: &[Entry] = &[
    Entry {
        name: "layer_norm",
        inputs: &["x", "weight", "bias", "residual"],
        indices: &[],
        options: &["axis", "eps", "sum"],
        build: each_float!(layer_norm),
    },
    Entry {
        name: "rms_norm",
        inputs: &["x", "weight", "residual"],
        indices: &[],
        options: &["axis", "eps", "sum"],
        build: each_float!(rms_norm),
    },
    Entry {
        name: "rope",
        inputs: &["x", "cos", "sin", "positions"],
        indices: &["positions"],
        options: &["interleaved", "rotary_dim"],
        build: each_float!(rope),
    },
    Entry {
        name: "swiglu",
        inputs: &["gate", "up"],
        indices: &[],
        options: &[],
        build: each_float!(swiglu),
    },
    Entry {
        name: "multiply",
        inputs: &["a", "b"],
        indices: &[],
        options: &[],
        build: each_float!(multiply),
    },
    Entry {
        name: "reduce",
        inputs: &["x"],
        indices: &[],
        options: &["axis", "kind"],
        build: each_float!(reduce),
    },
    Entry {
        name: "mean",
        inputs: &["x"],
        indices: &[],
        options: &["axis"],
        build: each_float!(mean),
    },
    Entry {
        name: "argmax",
        inputs: &["x"],
        indices: &[],
        options: &["axis"],
        build: each_float!(argmax),
    },
    Entry {
        name: "embedding",
        inputs: &["table", "indices"],
        indices: &["indices"],
        options: &[],
        build: each_float!(embedding),
    },
    Entry {
        name: "cast",
        inputs: &["x"],
        indices: &[],
        options: &["to"],
        build: each_float!(cast),
    },
];

fn layer_norm<T: Float>(request: &Request<'_>) -> Outcome {
    let op = crate::layer_norm(request.input::<T>("x")?, request.input("weight")?);
    match request.optional_input("bias")? {
        Some(bias) => norm(request, op.bias(bias)),
        None => norm(request, op),
    }
}

fn rms_norm<T: Float>(request: &Request<'_>) -> Outcome {
    let op = crate::rms_norm(request.input::<T>("x")?, request.input("weight")?);
    norm(request, op)
}

fn norm<'a, T: Float, D>(request: &'a Request<'_>, op: Norm<'a, T, D>) -> Outcome {
    let mut op = op.axis(axis(request)?);
    if let Some(residual) = request.optional_input("residual")? {
        op = op.residual(residual);
    }
    if let Some(eps) = request.option("eps")? {
        op = op.eps(eps);
    }
    match request.option("sum")? {
        Some(true) => request.submit(&op.with_sum()),
        _ => request.submit(&op),
    }
}

fn rope<T: Float>(request: &Request<'_>) -> Outcome {
    let [x, cos, sin] = ["x", "cos", "sin"].map(|name| request.input::<T>(name));
    let is_interleaved = request.option("interleaved")?.unwrap_or(false);
    let mut op = crate::rope(x?, cos?, sin?).interleaved(is_interleaved);
    if let Some(positions) = request.optional_input("positions")? {
        op = op.positions(positions);
    }
    if let Some(size) = request.option("rotary_dim")? {
        op = op.rotary_dim(size);
    }
    request.submit(&op)
}

fn swiglu<T: Float>(request: &Request<'_>) -> Outcome {
    request.submit(&crate::swiglu(
        request.input::<T>("gate")?,
        request.input("up")?,
    ))
}

fn multiply<T: Float>(request: &Request<'_>) -> Outcome {
    request.submit(&crate::multiply(
        request.input::<T>("a")?,
        request.input("b")?,
    ))
}

fn reduce<T: Float>(request: &Request<'_>) -> Outcome {
    let kinds = [
        ("sum", Reduction::Sum),
        ("max", Reduction::Max),
        ("min", Reduction::Min),
    ];
    let op = crate::reduce(request.input::<T>("x")?, request.choice("kind", &kinds)?);
    request.submit(&op.axis(axis(request)?))
}

fn mean<T: Float>(request: &Request<'_>) -> Outcome {
    request.submit(&crate::mean(request.input::<T>("x")?).axis(axis(request)?))
}

fn argmax<T: Float>(request: &Request<'_>) -> Outcome {
    request.submit(&crate::argmax(request.input::<T>("x")?).axis(axis(request)?))
}

fn embedding<T: Float>(request: &Request<'_>) -> Outcome {
    request.submit(&crate::embedding(
        request.input::<T>("table")?,
        request.input("indices")?,
    ))
}

fn cast<T: Float>(request: &Request<'_>) -> Outcome {
    let targets = [DType::F32, DType::F16, DType::Bf16].map(|dtype| (dtype.name(), dtype));
    let x = request.input::<T>("x")?;
    match request.choice("to", &targets)? {
        DType::F16 => request.submit(&crate::cast::<f16, _, _>(x)),
        DType::Bf16 => request.submit(&crate::cast::<bf16, _, _>(x)),
        _ => request.submit(&crate::cast::<f32, _, _>(x)),
    }
}

fn axis(request: &Request<'_>) -> Outcome<isize> {
    Ok(request.option("axis")?.unwrap_or(-1))
}
