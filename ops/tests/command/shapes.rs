//! `--shape` and `--dtype` in place of a file.

use safetensors::Dtype;
use tilepipe::f16;

use crate::support::{Case, Folder};

#[test]
fn shapes_give_the_same_kernel_as_a_file() {
    let halves = |case: Case, name| case.tensor(name, Dtype::F16, &[1, 2, 3, 16], &[f16::ONE; 96]);
    let case = (["q", "k", "v"]
        .into_iter()
        .fold(Case::of("attention"), halves))
    .tensor("mask", Dtype::BOOL, &[3, 3], &[true; 9])
    .tensor("kv_lens", Dtype::I32, &[1], &[3]);
    let folder = Folder::with(&case);
    let kernel = |source: &str| {
        (folder.tilepipe(&format!("emit {source} -o project"))).assert_status(0);
        folder.read("project/kernel.asc")
    };
    let shapes = "--op attention --shape q=1x2x3x16 --shape k=1x2x3x16 --shape V=1,2,3,16 \
                  --shape mask=3x3:bool --shape kv-lens=1";
    let from_file = kernel("case.safetensors");
    assert!(kernel(&format!("{shapes} --dtype f16")) == from_file);
    assert!(kernel(&format!("{shapes} --dtype Float16")) == from_file);
    assert!(kernel(shapes) != from_file);
    assert!(kernel(shapes) == kernel(&format!("{shapes} --dtype f32")));
}

#[test]
fn unusable_shapes_are_bad_input() {
    let folder = Folder::new();
    for (arguments, message) in [
        ("--shape a=2x3", "`b` is missing"),
        ("--shape a=2x3 --shape b=4", "do not broadcast"),
        ("--shape a=2x-3 --shape b=1", "\"-3\" is not a length"),
        ("--shape a=2 --shape c=2", "\"c\" is not an input of add"),
        (
            "--shape a=2 --shape b=2 --dtype f64",
            "the type must be f32",
        ),
        (
            "--shape a=2 --shape b=2 --dtype i32",
            "`a` is i32, but must be f32, f16 or bf16",
        ),
        (
            "--shape a=4294967296x4294967296 --shape b=1",
            "`a` cannot be allocated",
        ),
        (
            "--shape a=4294967296x1 --shape b=4294967296",
            "`out` cannot be allocated",
        ),
    ] {
        for verb in ["emit -o project", "profile --svg old"] {
            let arguments = format!("{verb} --op add {arguments}");
            folder.assert_harmless(message, || folder.tilepipe(&arguments));
        }
    }
}

#[test]
fn a_project_keeps_to_its_axis_at_every_length() {
    let folder = Folder::new();
    let on_project = "case.safetensors --backend ascendc --project project";
    let write = |axis, shape: &[usize]| {
        let case = Case::of("softmax")
            .set("axis", axis)
            .filled("x", shape, 3.0);
        folder.write("case.safetensors", case.bytes());
    };
    let emit = || folder.tilepipe("emit case.safetensors -o project");
    write("-1", &[2, 100]);
    emit().assert_status(0);
    write("-1", &[4, 1]);
    assert_eq!(folder.run(on_project).out(), [1.0; 4]);

    write("1", &[1, 40, 70]);
    emit().assert_status(0);
    write("1", &[5, 4, 9]);
    assert_eq!(folder.run(on_project).out(), [0.25; 180]);
    write("1", &[5, 4, 1]);
    folder.assert_refuses(on_project, "the project holds the kernel `softmax_columns`");
}
