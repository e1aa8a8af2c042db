//! Add, activation and softmax.

use tilepipe_tile::Float;

use super::{Entry, Outcome, Request, each_float};

pub const ENTRIES: &[Entry] = &[
    Entry {
        name: "add",
        inputs: &["a", "b"],
        indices: &[],
        options: &[],
        build: each_float!(add),
    },
    Entry {
        name: "activation",
        inputs: &["x"],
        indices: &[],
        options: &["activation", "slope"],
        build: each_float!(activation),
    },
    Entry {
        name: "softmax",
        inputs: &["x"],
        indices: &[],
        options: &["axis"],
        build: each_float!(softmax),
    },
];

fn add<T: Float>(request: &Request<'_>) -> Outcome {
    request.submit(&crate::add(request.input::<T>("a")?, request.input("b")?))
}

fn activation<T: Float>(request: &Request<'_>) -> Outcome {
    request.submit(&crate::activation(
        request.input::<T>("x")?,
        request.activation()?,
    ))
}

fn softmax<T: Float>(request: &Request<'_>) -> Outcome {
    let axis = request.option("axis")?.unwrap_or(-1);
    request.submit(&crate::softmax(request.input::<T>("x")?).axis(axis))
}
