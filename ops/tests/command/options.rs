//! Ops and options: their defaults, spellings and overrides.

use crate::support::{Case, Folder};

fn out(case: &Case, options: &str) -> Vec<f32> {
    Folder::with(case)
        .run(&format!("case.safetensors {options}"))
        .out()
}

fn ramp(case: Case, name: &str, shape: &[usize]) -> Case {
    let count: usize = shape.iter().product();
    let values: Vec<_> = (0..count)
        .map(|at| (at as f32 * 1.7).cos() / 50.0)
        .collect();
    case.floats(name, shape, &values)
}

/// An absent option must act as its default does, and another value must make a difference.
#[track_caller]
fn assert_defaults(op: &str, inputs: &[(&str, &[usize])], options: &[(&str, &str, &str)]) {
    let case = (inputs.iter()).fold(Case::of(op), |case, (name, shape)| ramp(case, name, shape));
    let plain = out(&case, "");
    for (key, default, other) in options {
        assert_eq!(
            out(&case, &format!("--set {key}={default}")),
            plain,
            "{op} {key}"
        );
        assert_ne!(
            out(&case, &format!("--set {key}={other}")),
            plain,
            "{op} {key}"
        );
    }
}

#[test]
fn absent_options_take_their_defaults() {
    let (square, heads): (&[usize], &[usize]) = (&[4, 4], &[1, 2, 4, 4]);
    let (axis, eps) = (("axis", "-1", "0"), ("eps", "1e-5", "1e-6"));
    let activation = ("activation", "none", "relu");
    assert_defaults("softmax", &[("x", square)], &[axis]);
    assert_defaults("activation", &[("x", square)], &[activation]);
    assert_defaults("reduce", &[("x", square)], &[axis, ("kind", "sum", "max")]);
    assert_defaults("layer_norm", &[("x", square), ("weight", &[4])], &[eps]);
    assert_defaults("rms_norm", &[("x", square), ("weight", &[4])], &[eps]);
    assert_defaults(
        "attention",
        &[("q", heads), ("k", heads), ("v", heads)],
        &[
            ("causal", "none", "top-left"),
            ("scale", "0.5", "9"),
            ("window", "-1,-1", "0,1"),
        ],
    );
    assert_defaults(
        "matmul",
        &[("a", square), ("b", square)],
        &[
            activation,
            ("transpose_a", "false", "true"),
            ("transpose_b", "false", "true"),
        ],
    );
    assert_defaults(
        "conv2d",
        &[("x", heads), ("weight", &[2, 2, 2, 2])],
        &[
            ("stride", "1,1", "2,1"),
            ("dilation", "1", "2"),
            ("padding", "0,0,0,0", "1"),
        ],
    );
    assert_defaults(
        "rope",
        &[("x", heads), ("cos", &[4, 2]), ("sin", &[4, 2])],
        &[("interleaved", "false", "true")],
    );
    let leaky = Case::of("activation").set("activation", "leaky-relu");
    assert_eq!(out(&leaky.filled("x", &[1], -1.0), ""), [-0.01]);
}

#[test]
fn a_number_may_stand_for_an_operand() {
    let case = Case::of("divide").filled("b", &[2], 4.0);
    assert_eq!(out(&case, "--set a_scalar=1"), [0.25; 2]);
    Folder::with(&case).assert_refuses("case.safetensors --set b_scalar=1", "`a` is missing");
}

#[test]
fn an_input_may_be_read_from_the_output() {
    assert_eq!(out(&Case::addition(), "--in-place b"), [11.0, 22.0]);
    Folder::with(&Case::attention())
        .assert_refuses("case.safetensors --in-place q", "`q` is in place");
}

#[test]
fn the_command_line_overrides_the_file() {
    let case = Case::of("softmax").filled("x", &[1, 4], -2.0);
    assert_eq!(out(&case, ""), [0.25; 4]);
    assert_eq!(
        out(&case.clone().set("axis", "1"), "--set axis=0"),
        [1.0; 4]
    );
    assert_eq!(
        out(&case.clone().set("axis", "junk"), "--set axis=0"),
        [1.0; 4]
    );
    assert_eq!(out(&case, "--op reduce"), [-8.0]);
    assert_eq!(
        out(&case, "--op reduce --set kind=min --set axis=0"),
        [-2.0; 4]
    );
    assert_eq!(out(&case.set("axis", "0"), "--op activation"), [-2.0; 4]);
}

#[test]
fn letter_case_and_separators_do_not_matter() {
    for value in ["top-left", "TOP_LEFT", "TopLeft", " Top_left "] {
        let case = Case::attention()
            .set("op", "Attention")
            .set("Causal", value);
        assert_eq!(out(&case, ""), [2.0, 3.0]);
    }
    for window in ["0,0", "(0, 0)", "[0,0]", "0"] {
        let case = Case::attention().set("window", window).set("scale", "None");
        assert_eq!(out(&case, ""), [2.0, 4.0]);
    }
    let product = Case::of("MatMul")
        .filled("a", &[1, 2], 1.0)
        .filled("b", &[1, 2], 3.0);
    assert_eq!(out(&product, "--set Transpose-B=True"), [6.0]);
}

#[test]
fn metadata_from_other_tools_is_passed_over() {
    let warnings = |case: Case| {
        Folder::with(&case)
            .tilepipe("check .")
            .assert_status(0)
            .stderr
    };
    let case = Case::addition().set("format", "pt");
    assert_eq!(warnings(case.clone()), "");
    let warning = warnings(case.set("producer", "a tool").set("axis", "0"));
    assert!(
        warning.ends_with("add ignores the metadata [\"axis\", \"producer\"]\n"),
        "{warning}"
    );
}

#[test]
fn a_misspelt_name_is_refused_with_the_nearest() {
    for (key, value, nearest) in [
        ("op", "atention", "attention"),
        ("op", "layernrom", "layer_norm"),
        ("casual", "top-left", "causal"),
        ("use_causal", "true", "causal"),
        ("sliding_window", "4", "window"),
        ("soft_cpa", "30", "softcap"),
        ("causal", "botom-right", "bottom-right"),
    ] {
        let message = format!("the nearest is `{nearest}`");
        Folder::with(&Case::attention().set(key, value))
            .assert_refuses("case.safetensors", &message);
        let arguments = format!("case.safetensors --set {key}={value}");
        Folder::with(&Case::attention()).assert_refuses(&arguments, &message);
    }
    let message = "\"axsi\" is not an option of softmax; the nearest is `axis`";
    Folder::with_numpy_files().assert_refuses("misspelt.npz", message);
}

#[test]
fn a_value_of_the_wrong_form_is_refused() {
    let folder = Folder::with(&Case::attention());
    for (option, message) in [
        ("scale=half", "scale is \"half\", but must be a number"),
        ("scale=inf", "scale is inf, but must be finite"),
        ("window=1,2,3", "must be 2 values separated by commas"),
        ("window=-2,0", "or -1 for an open side"),
        ("causal=true", "top-left, where query i sees keys 0 to i"),
        (
            "causal=1",
            "or bottom-right, where the last query sees every key",
        ),
        ("axis=0", "\"axis\" is not an option of attention"),
    ] {
        folder.assert_refuses(&format!("case.safetensors --set {option}"), message);
    }
}

#[test]
fn a_file_must_name_its_op_and_set_each_option_once() {
    let unnamed = Case::default().filled("x", &[1], 0.0);
    Folder::with(&unnamed).assert_refuses("case.safetensors", "give --op with one of activation");
    let twice = Case::attention().set("scale", "1").set("Scale", "2");
    Folder::with(&twice).assert_refuses("case.safetensors", "the file sets `scale` twice");
}

fn case_of(op: &str) -> Case {
    let (square, image): (&[usize], &[usize]) = (&[4, 4], &[1, 2, 4, 4]);
    let inputs: &[(&str, &[usize])] = match op {
        "matmul" | "add" => &[("a", square), ("b", square)],
        "layer_norm" => &[("x", square), ("weight", &[4])],
        "attention" => &[("q", image), ("k", image), ("v", image)],
        "conv2d" => &[("x", image), ("weight", &[2, 2, 2, 2])],
        _ => &[("x", image)],
    };
    (inputs.iter()).fold(Case::of(op), |case, (name, shape)| ramp(case, name, shape))
}

/// A case whose metadata are `key=value` pairs, separated by spaces.
fn with_metadata(op: &str, pairs: &str) -> Case {
    let pairs = pairs.split(' ').filter_map(|pair| pair.split_once('='));
    pairs.fold(case_of(op), |case, (key, value)| case.set(key, value))
}

#[test]
fn the_names_of_pytorch_and_onnx_are_honoured() {
    for (op, theirs, ours) in [
        ("softmax", "dim=1 dtype=torch.float32", "axis=1"),
        ("softmax", "dim=1 axis=1", "axis=1"),
        (
            "reduce",
            "axes=[2] reduction=max keepdims=0",
            "axis=2 kind=max",
        ),
        (
            "matmul",
            "transB=1 alpha=1.0 bias=False",
            "transpose_b=true",
        ),
        ("layer_norm", "epsilon=0.5 normalized_shape=(4,)", "eps=0.5"),
        (
            "attention",
            "is_causal=True dropout_p=0.0",
            "causal=top-left",
        ),
        ("attention", "causal=false", ""),
        (
            "activation",
            "activation=clamp min=0 max=0.01",
            "activation=clamp clamp=0,0.01",
        ),
        (
            "conv2d",
            "pads=1,0,0,2 strides=2,1 kernel_size=2",
            "padding=1,0,0,2 stride=2,1",
        ),
        (
            "conv2d",
            "padding=(1,2) padding_mode=zeros",
            "padding=1,2,1,2",
        ),
        ("max_pool2d", "kernel_size=2 ceil_mode=0", "size=2 stride=2"),
        ("max_pool2d", "kernel_shape=2,2", "size=2 stride=1"),
        (
            "activation",
            "activation=leaky-relu alpha=0.5",
            "activation=leaky-relu slope=0.5",
        ),
        (
            "activation",
            "activation=gelu approximate=tanh",
            "activation=gelu-tanh",
        ),
    ] {
        let [found, expected] = [theirs, ours].map(|pairs| out(&with_metadata(op, pairs), ""));
        assert_eq!(found, expected, "{op} {theirs}");
    }
    let case = with_metadata("softmax", "axis=0");
    assert_eq!(out(&case, "--set dim=2"), out(&case, "--set axis=2"));
}

#[test]
fn the_names_of_pytorch_and_onnx_are_refused_where_the_result_would_differ() {
    for (op, theirs, message) in [
        ("reduce", "keepdims=1", "reduce has only keepdims=false"),
        ("reduce", "dim=None", "works along exactly one axis"),
        ("mean", "axes=0,1", "works along exactly one axis"),
        ("reduce", "reduction=prod", "one of sum, max, min"),
        ("softmax", "dim=0 axis=1", "`dim` disagrees with its `axis`"),
        ("softmax", "dtype=float16", "keeps the element type"),
        ("matmul", "alpha=0.5", "matmul has only alpha=1"),
        ("matmul", "bias=True", "if a tensor has that name"),
        (
            "activation",
            "activation=softplus beta=2",
            "has only beta=1",
        ),
        ("activation", "clamp=0,6", "given with activation=clamp"),
        ("add", "alpha=2", "add has only alpha=1"),
        ("attention", "dropout_p=0.1", "has only dropout_p=0"),
        (
            "layer_norm",
            "normalized_shape=4,4",
            "finds [4] in `weight`",
        ),
        ("conv2d", "auto_pad=SAME_UPPER", "needs padding="),
        ("conv2d", "padding_mode=reflect", "only padding_mode=zeros"),
        ("conv2d", "kernel_size=2,3", "finds [2, 2] in `weight`"),
        ("max_pool2d", "size=2 ceil_mode=1", "only ceil_mode=false"),
    ] {
        Folder::with(&with_metadata(op, theirs)).assert_refuses("case.safetensors", message);
    }
}
