//! Files as people save them. `numpy/generate.py` wrote those that are not made here.

use std::io::{Cursor, Read};

use safetensors::Dtype;
use tilepipe::{bf16, f16};

use crate::support::{Case, Folder};

/// The elements of the arrays that NumPy wrote.
fn values<T>(convert: fn(f32) -> T) -> Vec<T> {
    (0..24).map(|at| convert(at as f32 / 2.0 - 3.0)).collect()
}

/// The op that changes nothing.
const COPY: &str = "--op activation";

#[test]
fn npy_files_are_read_in_any_order_and_version() {
    let folder = Folder::with_numpy_files();
    let expected = Case::default().floats("out", &[2, 3, 4], &values(f32::from));
    for name in ["c_order", "fortran_order", "big_endian", "version_3"] {
        assert_eq!(
            folder.run(&format!("{COPY} --input x={name}.npy")),
            expected
        );
    }
    assert_eq!(folder.run(&format!("{COPY} c_order.npy")), expected);
}

#[test]
fn both_16_bit_types_are_read() {
    let (folder, shape) = (Folder::with_numpy_files(), [2, 3, 4]);
    let halves = Case::default().tensor("out", Dtype::F16, &shape, &values(f16::from_f32));
    assert_eq!(folder.run(&format!("{COPY} float16.npy")), halves);
    let halves = Case::default().tensor("out", Dtype::BF16, &shape, &values(bf16::from_f32));
    assert_eq!(folder.run(&format!("{COPY} bfloat16.npy")), halves);
}

#[test]
fn an_npz_file_is_a_whole_case() {
    let folder = Folder::with_numpy_files();
    let finished = folder
        .tilepipe("check attention.npz compressed.npz")
        .assert_status(0);
    assert_eq!(
        finished.stdout,
        "ok    attention.npz\nok    compressed.npz\n2 passed, 0 failed\n"
    );
    for option in ["causal=none", "scale=1", "window=1,-1"] {
        folder
            .tilepipe(&format!("check compressed.npz --set {option}"))
            .assert_status(1);
    }
}

#[test]
fn inputs_and_expected_values_can_come_from_files_of_their_own() {
    let folder = Folder::with_numpy_files();
    folder.write("case.safetensors", Case::addition().bytes());
    assert_eq!(
        folder.run("case.safetensors --input b=scalar.npy").out(),
        [3.5, 4.5]
    );
    let sum = folder.run("--op add --input a=c_order.npy --input b=fortran_order.npy");
    assert_eq!(sum.out(), values(|x| 2.0 * x));
    let check = "check --op activation --input x=c_order.npy --input expected.out=float64.npy";
    folder.tilepipe(check).assert_status(0);
    folder
        .tilepipe(&format!("{check} --set activation=relu"))
        .assert_status(1);
    let message = "case.safetensors: none of its 3 tensors is named \"x\"";
    folder.assert_refuses("--op softmax --input x=case.safetensors", message);
}

#[test]
fn npy_output_is_what_numpy_writes() {
    let folder = Folder::with_numpy_files();
    let copies = ["c_order", "float16", "scalar", "vector", "empty"].map(|name| (name, name));
    let converted = [("fortran_order", "c_order"), ("bfloat16", "c_order")];
    for (input, same) in copies.into_iter().chain(converted) {
        folder
            .tilepipe(&format!("run {COPY} {input}.npy -o out.npy"))
            .assert_status(0);
        assert_eq!(
            folder.read("out.npy"),
            folder.read(&format!("{same}.npy")),
            "{input}"
        );
    }
}

#[test]
fn npz_output_holds_every_output() {
    let folder = Folder::with(&Case::attention());
    for output in ["all.npz", "first.npy"] {
        folder
            .tilepipe(&format!("run case.safetensors -o {output}"))
            .assert_status(0);
    }
    let mut archive = zip::ZipArchive::new(Cursor::new(folder.read("all.npz"))).unwrap();
    assert_eq!(
        archive.file_names().collect::<Vec<_>>(),
        ["out.npy", "lse.npy"]
    );
    let mut out = Vec::new();
    archive
        .by_name("out.npy")
        .unwrap()
        .read_to_end(&mut out)
        .unwrap();
    assert_eq!(out, folder.read("first.npy"));
    assert_eq!(folder.run(&format!("{COPY} first.npy")).out(), [3.0, 3.0]);
}

#[test]
fn int64_indices_are_taken_while_they_fit() {
    let table = Case::of("embedding").floats("table", &[3, 1], &[10.0, 11.0, 12.0]);
    let with = |indices: [i64; 2]| {
        Folder::with(&table.clone().tensor("indices", Dtype::I64, &[2], &indices))
    };
    assert_eq!(with([2, 0]).run("case.safetensors").out(), [12.0, 10.0]);
    with([0, -1]).assert_refuses("case.safetensors", "`indices`[1] is -1");
    let message = "`indices`[1] is 4294967297, which does not fit i32";
    with([0, (1 << 32) + 1]).assert_refuses("case.safetensors", message);
}

#[test]
fn other_element_types_get_advice() {
    let folder = Folder::with_numpy_files();
    let doubles = Case::default().tensor("x", Dtype::F64, &[1], &[1.0f64]);
    folder.write("float64.safetensors", doubles.bytes());
    for (file, message) in [
        ("float64.npy", "`x.astype(numpy.float32)`"),
        ("float64.safetensors", "`x.float()` in PyTorch"),
        ("complex.npy", "holds \"<c8\"; convert it to f32"),
        ("records.npy", "holds records; convert it to f32"),
        ("objects.npy", "holds \"|O\"; convert it to f32"),
    ] {
        folder.assert_refuses(&format!("{COPY} {file}"), message);
    }
}
