//! Attention.

use tilepipe_kernels::Causal;
use tilepipe_tile::Float;

use super::{Entry, Outcome, Request, each_float};
use crate::call::{check, with_element};

pub const ENTRIES: &[Entry] = &[Entry {
    name: "attention",
    inputs: &["q", "k", "v", "mask", "kv_lens"],
    indices: &["kv_lens"],
    options: &["causal", "scale", "softcap", "window"],
    build: each_float!(attention),
}];

fn attention<T: Float>(request: &Request<'_>) -> Outcome {
    let alignments = [
        ("none", Causal::None),
        ("top-left", Causal::TopLeft),
        ("bottom-right", Causal::BottomRight),
    ];
    let [q, k, v] = ["q", "k", "v"].map(|name| request.input::<T>(name));
    let mut op = crate::attention(q?, k?, v?).causal(request.choice("causal", &alignments)?);
    op = match request.dtype("mask") {
        Some(dtype) => with_element!(dtype, M => op.mask(request.input::<M>("mask")?)),
        None => op,
    };
    if let Some(lengths) = request.optional_input("kv_lens")? {
        op = op.kv_lens(lengths);
    }
    if let Some(scale) = request.option("scale")? {
        op = op.scale(scale);
    }
    if let Some(cap) = request.option("softcap")? {
        op = op.softcap(cap);
    }
    if let Some([left, right]) = request.option::<[isize; 2]>("window")? {
        let allowed = "two distances, or -1 for an open side";
        check::option(
            "window",
            format!("{left},{right}"),
            left.min(right) >= -1,
            allowed,
        )?;
        op = op.window(usize::try_from(left).ok(), usize::try_from(right).ok());
    }
    if request.is_timing() {
        request.submit(&op)
    } else {
        request.submit(&op.with_lse())
    }
}
