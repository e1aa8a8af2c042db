//! `run`: what it writes, and where.

use safetensors::Dtype;
use tilepipe::f16;

use crate::support::{Case, Folder};

#[test]
fn every_backend_writes_the_result() {
    let folder = Folder::with(&Case::addition());
    for options in [
        "",
        "--backend cpu --threads 1",
        "--backend Emulator",
        "--backend ascendc",
    ] {
        let outputs = folder.run(&format!("case.safetensors {options}"));
        assert_eq!(outputs, Case::default().floats("out", &[2], &[11.0, 22.0]));
    }
}

#[test]
fn attention_keeps_its_element_type_and_adds_lse() {
    let halves = |case: Case, name| case.tensor(name, Dtype::F16, &[1, 1, 1, 4], &[f16::ONE; 4]);
    let case = ["q", "k", "v"]
        .into_iter()
        .fold(Case::of("attention"), halves);
    let outputs = Folder::with(&case).run("case.safetensors");
    let lse = ("lse", Dtype::F32, &[1, 1, 1][..]);
    assert_eq!(outputs.layout(), [lse, ("out", Dtype::F16, &[1, 1, 1, 4])]);
    assert_eq!(outputs.elements::<f16>("out"), [f16::ONE; 4]);
    assert!((outputs.elements::<f32>("lse")[0] - 2.0).abs() < 1e-6);
}

#[test]
fn empty_inputs_give_an_empty_output() {
    let folder = Folder::with(&Case::of("softmax").filled("x", &[0, 64], 0.0));
    for backend in ["cpu", "emulator", "ascendc"] {
        let outputs = folder.run(&format!("case.safetensors --backend {backend}"));
        assert_eq!(outputs, Case::default().filled("out", &[0, 64], 0.0));
    }
}

#[test]
fn tensors_that_do_not_suit_the_op_are_refused() {
    for (case, message) in [
        (
            Case::addition().filled("b", &[3], 0.0),
            "case.safetensors: `a` of shape [2] and `b` of shape [3] do not broadcast",
        ),
        (
            Case::addition().tensor("b", Dtype::F16, &[1], &[f16::ONE]),
            "`b` holds f16, but f32 is needed",
        ),
        (
            Case::addition().tensor("a", Dtype::I32, &[1], &[1]),
            "the element type of `a` is i32, but must be f32, f16 or bf16",
        ),
        (Case::of("add").filled("a", &[1], 0.0), "`b` is missing"),
        (
            Case::attention().filled("msak", &[2], 0.0),
            "\"msak\" is not an input of attention; the nearest is `mask`",
        ),
        (
            Case::attention().tensor("kv_lens", Dtype::I32, &[1], &[3]),
            "`kv_lens`[0] is 3, but must be at least 0 and below 3",
        ),
    ] {
        Folder::with(&case).assert_refuses("case.safetensors", message);
    }
}

#[test]
fn a_wrong_command_line_is_bad_input() {
    let folder = Folder::with(&Case::addition());
    for (arguments, message) in [
        ("", "give FILE or --input NAME=PATH"),
        ("absent.npz", "absent.npz: "),
        ("case.safetensors --backend emulater", "'emulator'"),
        ("case.safetensors --threads 0", "--threads"),
        ("case.safetensors --set axis", "there is no `=`"),
        (
            "case.safetensors --project .",
            "--project needs --backend ascendc",
        ),
    ] {
        folder.assert_refuses(arguments, message);
    }
}

#[test]
fn an_output_that_cannot_be_written_is_bad_input() {
    let folder = Folder::with(&Case::addition());
    for (output, message) in [
        (".", "this is a folder"),
        ("absent/out", "its folder does not exist"),
    ] {
        let finished = folder.tilepipe(&format!("run case.safetensors -o {output}"));
        finished.assert_status(2).assert_says(message);
    }
}

#[test]
#[cfg(unix)]
fn a_replaced_output_keeps_its_link_and_permissions() {
    use std::os::unix::fs::PermissionsExt;

    let folder = Folder::with(&Case::addition());
    let script =
        "echo old > real; chmod 640 real; ln -s real link; $0 run case.safetensors -o link";
    folder.shell(script).assert_status(0);
    assert!(folder.path("link").is_symlink());
    assert_eq!(Case::parse(&folder.read("real")).out(), [11.0, 22.0]);
    let permissions = folder.path("real").metadata().unwrap().permissions();
    assert_eq!(permissions.mode() & 0o777, 0o640);
}

#[test]
#[cfg(unix)]
fn a_write_that_fails_halfway_leaves_the_old_output() {
    let folder = Folder::with(&Case::of("softmax").filled("x", &[100, 100], 0.0));
    let script = "trap '' XFSZ; ulimit -f 8; $0 run case.safetensors -o old";
    folder.assert_harmless("old: File too large", || folder.shell(script));
}

#[test]
#[cfg(unix)]
fn an_input_is_replaced_only_by_force() {
    let (case, x) = (Case::addition(), Case::default().filled("x", &[2], 5.0));
    let folder = Folder::with(&case);
    folder.write("x", x.bytes());
    let links = "ln -s case.safetensors soft; ln case.safetensors hard";
    folder.shell(links).assert_status(0);
    for arguments in [
        "run case.safetensors -o case.safetensors",
        "run case.safetensors -o ./soft",
        "run soft -o hard",
        "run case.safetensors --input a=x -o x",
        "profile case.safetensors --trace case.safetensors",
        "profile case.safetensors --input a=x --svg x",
    ] {
        let finished = folder.tilepipe(arguments).assert_status(2);
        finished.assert_says("this is the input");
    }
    let kept = |name| Case::parse(&folder.read(name));
    assert_eq!(kept("case.safetensors").layout(), case.layout());
    assert_eq!(kept("x"), x);

    (folder.tilepipe("run case.safetensors --input a=x -o x --force")).assert_status(0);
    assert_eq!(kept("x").out(), [15.0, 25.0]);
}

#[test]
fn a_projects_source_is_no_output() {
    let folder = Folder::with(&Case::addition());
    (folder.tilepipe("emit case.safetensors -o add")).assert_status(0);
    folder.write("add/parts/mine.hpp", "// A header of the user's.");
    for name in ["kernel.asc", "tilepipe.json", "parts/mine.hpp"] {
        let run = format!("run case.safetensors --backend ascendc --project add -o add/{name}");
        (folder.tilepipe(&run).assert_status(2)).assert_says("this is the input");
    }
}

#[test]
#[cfg(unix)]
fn a_read_only_output_is_replaced_only_by_force() {
    let folder = Folder::with(&Case::addition());
    let script = "chmod 444 old; $0 run case.safetensors -o old";
    folder.assert_harmless("old: this file is read-only", || folder.shell(script));
    (folder.tilepipe("run case.safetensors -o old --force")).assert_status(0);
    assert_eq!(Case::parse(&folder.read("old")).out(), [11.0, 22.0]);
}

#[test]
#[cfg(unix)]
fn a_redirected_stream_is_written_through() {
    let folder = Folder::with(&Case::addition());
    folder.run("case.safetensors");
    let expected = [b"before\n", &folder.read("result")[..], b"after\n"].concat();
    let run = "$0 run case.safetensors -o";
    for script in [
        format!("echo before > log; {run} /dev/stdout >> log; echo after >> log"),
        format!("echo before > log; {run} /dev/stderr 2>> log; echo after >> log"),
        format!("echo before > log; {run} /dev/fd/3 3>> log; echo after >> log"),
        format!("(echo before; {run} /dev/stdout; echo after) > log"),
        format!("(echo before; {run} /dev/stdout; echo after) | cat > log"),
    ] {
        folder.shell(&script).assert_status(0);
        assert_eq!(folder.read("log"), expected, "{script}");
    }
}

#[test]
#[cfg(unix)]
fn a_link_to_a_file_yet_to_be_made_stays_a_link() {
    let folder = Folder::with(&Case::addition());
    (folder.shell("ln -s real link; $0 run case.safetensors -o link")).assert_status(0);
    assert!(folder.path("link").is_symlink());
    assert_eq!(Case::parse(&folder.read("real")).out(), [11.0, 22.0]);
}

#[test]
fn codes_are_read_as_bytes() {
    let case = Case::of("matmul_int8")
        .tensor("a", Dtype::I8, &[1, 2], &[-128i8, 127])
        .tensor("b", Dtype::I8, &[2, 1], &[-128i8, 1])
        .filled("a_scale", &[1], 2.0)
        .filled("b_scale", &[1], 1.0);
    assert_eq!(Folder::with(&case).run("case.safetensors").out(), [33022.0]);
}
