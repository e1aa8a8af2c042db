//! The names that PyTorch and ONNX give to options. None may be passed over, since the result would
//! then be that of another op: each is translated, found to hold already, or refused.

use tilepipe_tile::DType;

use self::Rule::{Axes, Given, Harmless, Length, Means, Only, Special, Type};
use super::case::Case;
use super::failure::{Failure, Outcome};
use super::names::is_same;
use crate::call::options::{OptionValue, UNBOUNDED, items, parse};

#[derive(Clone, Copy)]
pub enum Rule {
    /// Another name for this option of ours.
    Means(&'static str),
    /// Has a translation of its own in [`special`].
    Special,
    /// We compute what this value asks for, and no other.
    Only(&'static str),
    /// No value changes the result.
    Harmless,
    /// Repeats the lengths of an input's axes: so many, from this one on.
    Axes(&'static str, usize, usize),
    /// Repeats the length of some axis of an input.
    Length(&'static str),
    /// Says whether an input is given.
    Given(&'static str),
    /// Repeats the element type of the first input.
    Type,
}

const REDUCTIONS: &str = "reduce mean argmax";
const PRODUCTS: &str = "matmul matmul_split_k";
const NORMS: &str = "layer_norm rms_norm";
const WINDOWS: &str = "conv2d max_pool2d";
const ACTIVATED: &str = "activation gated matmul conv2d";

/// The ops, the names, and what they mean there.
const ALIASES: &[(&str, &str, Rule)] = &[
    ("softmax log_softmax", "dim dims axes", Special),
    ("softmax log_softmax", "dtype", Type),
    (REDUCTIONS, "dim dims axes", Special),
    (REDUCTIONS, "keepdim keepdims", Only("false")),
    (REDUCTIONS, "noop_with_empty_axes", Only("false")),
    ("reduce mean", "dtype", Type),
    ("reduce", "reduction reduce", Means("kind")),
    ("mean", "reduction reduce", Only("mean")),
    ("argmax", "select_last_index", Only("false")),
    (NORMS, "epsilon", Means("eps")),
    (NORMS, "normalized_shape", Axes("weight", 0, usize::MAX)),
    (NORMS, "elementwise_affine", Only("true")),
    (NORMS, "stash_type", Only("1")),
    ("layer_norm matmul conv2d", "bias", Given("bias")),
    ("fold_batch_norm", "epsilon", Means("eps")),
    ("fold_batch_norm", "num_features", Length("weight")),
    ("fold_batch_norm", "training training_mode", Only("false")),
    (
        "fold_batch_norm",
        "affine track_running_stats",
        Only("true"),
    ),
    ("fold_batch_norm", "momentum", Harmless),
    ("attention", "is_causal", Special),
    ("attention", "attn_mask", Given("mask")),
    ("attention", "dropout_p dropout", Only("0")),
    ("attention", "enable_gqa", Harmless),
    ("attention", "q_num_heads num_heads", Axes("q", 1, 1)),
    ("attention", "kv_num_heads", Axes("k", 1, 1)),
    ("attention", "qk_matmul_output_mode", Only("0")),
    ("attention", "softmax_precision", Only("1")),
    ("rope", "rotary_embedding_dim", Special),
    ("rope", "num_heads", Axes("x", 1, 1)),
    (PRODUCTS, "transA", Means("transpose_a")),
    (PRODUCTS, "transB", Means("transpose_b")),
    (PRODUCTS, "alpha beta", Only("1")),
    (PRODUCTS, "in_features out_features", Length("b")),
    (PRODUCTS, "transposed", Only("false")),
    ("matmul", "out_dtype", Type),
    ("matmul_split_k", "out_dtype", Only("float32")),
    (WINDOWS, "strides", Means("stride")),
    (WINDOWS, "dilations", Means("dilation")),
    (WINDOWS, "pads", Means("padding")),
    (WINDOWS, "auto_pad", Special),
    ("conv2d", "group", Means("groups")),
    ("conv2d", "kernel_size kernel_shape", Axes("weight", 2, 2)),
    ("conv2d", "in_channels", Length("x")),
    ("conv2d", "out_channels", Axes("weight", 0, 1)),
    ("conv2d", "padding_mode", Only("zeros")),
    ("conv2d", "transposed output_padding", Only("0")),
    ("max_pool2d", "kernel_size kernel_shape", Means("size")),
    ("max_pool2d", "ceil_mode return_indices", Only("false")),
    ("max_pool2d", "storage_order", Harmless),
    ("activation gated", "alpha", Means("slope")),
    (ACTIVATED, "negative_slope", Means("slope")),
    (ACTIVATED, "approximate", Special),
    (ACTIVATED, "min max min_val max_val threshold", Special),
    ("activation gated", "beta", Special),
    (ACTIVATED, "inplace", Harmless),
    ("add subtract", "alpha", Only("1")),
    ("add subtract multiply divide", "other", Means("b_scalar")),
    ("divide", "rounding_mode", Only("none")),
    ("embedding", "axis dim", Only("0")),
    ("embedding", "max_norm", Only("none")),
    ("embedding", "num_embeddings", Axes("table", 0, 1)),
    ("embedding", "embedding_dim", Axes("table", 1, 1)),
    ("embedding", "padding_idx norm_type sparse", Harmless),
    ("embedding", "scale_grad_by_freq", Harmless),
    ("cast", "dtype", Special),
    ("cast", "saturate round_mode non_blocking copy", Harmless),
];

/// The name as the table spells it and its rule, if `key` is one of those of `op`.
pub fn find(op: &str, key: &str) -> Option<(&'static str, Rule)> {
    let of_op = |(ops, ..): &&(&str, _, _)| ops.split(' ').any(|name| name == op);
    ALIASES.iter().filter(of_op).find_map(|&(_, names, rule)| {
        Some((names.split(' ').find(|name| is_same(key, name))?, rule))
    })
}

/// What to do about `name = value`.
pub enum Effect {
    None,
    /// Set our option, which the file must not have set to something else.
    Set(&'static str, String),
    /// Replace our option, whose value this one refines.
    Refine(&'static str, String),
}

pub fn translate(case: &Case, (name, rule): (&str, Rule), value: &str) -> Outcome<Effect> {
    let shape = |input| {
        case.inputs
            .get(input)
            .map_or(&[][..], |input| input.shape())
    };
    let holds = |is_met: bool, needed: String| match is_met {
        true => Ok(Effect::None),
        false => Err(refusal(case, name, value, &needed)),
    };
    match rule {
        Means(key) => Ok(Effect::Set(key, value.into())),
        Special => special(case, name, value),
        Harmless => Ok(Effect::None),
        Only(only) => holds(is_value(value, only), format!("has only {name}={only}")),
        Axes(input, first, count) => {
            let lengths = Vec::from_iter(shape(input).iter().skip(first).take(count).copied());
            let given = Vec::from_iter(items(value).map(usize::parse));
            let is_met = [1, lengths.len()].contains(&given.len())
                && (lengths.iter().zip(given.iter().cycle()))
                    .all(|(&own, &given)| given == Some(own));
            holds(is_met, format!("finds {lengths:?} in `{input}`"))
        }
        Length(input) => holds(
            usize::parse(value).is_some_and(|length| shape(input).contains(&length)),
            format!("finds {:?} in `{input}`", shape(input)),
        ),
        Given(input) => {
            let is_given = !is_value(value, "false") && !is_value(value, "none");
            let needed = format!("uses `{input}` exactly if a tensor has that name");
            holds(is_given == case.inputs.get(input).is_some(), needed)
        }
        Type => holds(
            is_value(value, "none") || DType::parse(value) == case.first_dtype(),
            "keeps the element type of its input".into(),
        ),
    }
}

fn special(case: &Case, name: &str, value: &str) -> Outcome<Effect> {
    let is = |word| is_value(value, word);
    let has = |key, word| (case.options.get(key)).is_some_and(|text| is_same(text, word));
    let set = |key, text: &str| Ok(Effect::Set(key, text.into()));
    let refuse = |reason| Err(refusal(case, name, value, reason));
    match name {
        // There, no axis at all stands for every axis.
        "dim" | "dims" | "axes" => match Vec::from_iter(items(value))[..] {
            [axis] if isize::parse(axis).is_some() => set("axis", axis),
            _ => refuse("works along exactly one axis"),
        },
        "is_causal" if is("false") => set("causal", "none"),
        // With lengths, ONNX aligns the mask with the last key.
        "is_causal" if is("true") && case.inputs.get("kv_lens").is_none() => {
            set("causal", "top-left")
        }
        "is_causal" => refuse("needs causal=top-left or causal=bottom-right"),
        // ONNX's 0 is the whole head.
        "rotary_embedding_dim" => match case.inputs.get("x").and_then(|x| x.shape().last()) {
            Some(size) if is("0") => set("rotary_dim", &size.to_string()),
            _ => set("rotary_dim", value),
        },
        "auto_pad" if is("notset") => Ok(Effect::None),
        "auto_pad" if is("valid") => set("padding", "0"),
        "auto_pad" => refuse("needs padding=top,left,bottom,right"),
        "approximate" if is("tanh") && has("activation", "gelu") => {
            Ok(Effect::Refine("activation", "gelu-tanh".into()))
        }
        "approximate" if is("tanh") && has("activation", "gelu-tanh") => Ok(Effect::None),
        "approximate" if is("none") && !has("activation", "gelu-tanh") => Ok(Effect::None),
        "approximate" => refuse("has activation=gelu and activation=gelu-tanh"),
        "beta" if has("activation", "softplus") => translate(case, (name, Only("1")), value),
        "threshold" if has("activation", "softplus") => translate(case, (name, Only("20")), value),
        "min" | "min_val" | "max" | "max_val" if has("activation", "clamp") && !is("none") => {
            let mut bounds = parse(&case.options, "clamp")?
                .unwrap_or(UNBOUNDED)
                .map(|bound| bound.text());
            bounds[usize::from(name.starts_with("max"))] = value.into();
            Ok(Effect::Refine("clamp", bounds.join(",")))
        }
        "beta" | "threshold" | "min" | "min_val" | "max" | "max_val" => Ok(Effect::None),
        // Beside `to`, it may only be a note on the input.
        "dtype" if case.options.contains_key("to") && DType::parse(value) == case.first_dtype() => {
            Ok(Effect::None)
        }
        _ => set("to", value),
    }
}

/// Whether `value`, or each of its items, says `wanted` in any spelling.
fn is_value(value: &str, wanted: &str) -> bool {
    let number = |text: &str| f64::parse(text).or(bool::parse(text).map(f64::from));
    items(value).all(|item| match (number(wanted), DType::parse(wanted)) {
        (Some(wanted), _) => number(item) == Some(wanted),
        (_, Some(wanted)) => DType::parse(item) == Some(wanted),
        _ => is_same(item, wanted),
    })
}

fn refusal(case: &Case, name: &str, value: &str, reason: &str) -> Failure {
    Failure::bad_input(format!(
        "{name} is {value:?}, but {} {reason}",
        case.op_name
    ))
}
