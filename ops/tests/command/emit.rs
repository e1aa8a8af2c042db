//! `emit`, and `run --project` on what it wrote.

use std::fs;
use std::process::Command;

use crate::support::{Case, Folder, PROGRAM};

const ON_PROJECT: &str = "case.safetensors --backend ascendc --project project";

fn leaky(shape: &[usize], slope: &str) -> Case {
    let case = Case::of("activation").filled("x", shape, -2.0);
    case.set("activation", "leaky-relu").set("slope", slope)
}

/// A folder with `case` and its project.
fn emitted(case: &Case) -> Folder {
    let folder = Folder::with(case);
    folder
        .tilepipe("emit case.safetensors -o project")
        .assert_status(0);
    folder
}

fn edit_kernel(folder: &Folder, old: &str, new: &str) {
    let source = String::from_utf8(folder.read("project/kernel.asc")).unwrap();
    assert!(source.contains(old), "{source}");
    folder.write("project/kernel.asc", source.replace(old, new));
}

#[test]
fn a_project_from_shapes_alone_serves_other_lengths() {
    let folder = Folder::with(&leaky(&[3, 1000], "0.5"));
    let options = "--set activation=leaky_relu --set slope=.50";
    let emit = format!("emit --op activation --shape x=8x64 {options} -o project");
    folder.tilepipe(&emit).assert_status(0);
    assert_eq!(folder.run(ON_PROJECT).out(), [-1.0; 3000]);
}

#[test]
fn a_project_refuses_a_case_that_it_would_get_wrong() {
    let folder = emitted(&leaky(&[4], "0.5"));
    folder.assert_refuses(
        &format!("{ON_PROJECT} --set slope=0.25"),
        "`slope` is 0.25 here, but the project was emitted with 0.5",
    );
    folder.write("case.safetensors", Case::addition().bytes());
    folder.assert_refuses(
        ON_PROJECT,
        "the op is add here, but the project was emitted for activation",
    );
    folder.assert_refuses(
        "case.safetensors --backend ascendc --project .",
        "is not a tilepipe project",
    );
}

#[test]
fn the_host_function_refuses_another_head_size() {
    let with_head = |size| {
        let input = |case: Case, name| case.filled(name, &[1, 1, 3, size], 1.0);
        ["q", "k", "v"]
            .into_iter()
            .fold(Case::of("attention"), input)
    };
    let folder = emitted(&with_head(16));
    folder.write("case.safetensors", with_head(24).bytes());
    folder.assert_refuses(ON_PROJECT, "axis 3 of `k` is 24, but must be equal to 16");
}

#[test]
fn an_edited_kernel_runs_or_fails_with_status_1() {
    let folder = emitted(&Case::addition());
    let run = || folder.tilepipe(&format!("run {ON_PROJECT} -o result"));
    edit_kernel(&folder, " Add(", " Mul(");
    assert_eq!(folder.run(ON_PROJECT).out(), [10.0, 40.0]);
    edit_kernel(&folder, "TPosition::VECIN", "TPosition::VECOUT");
    run()
        .assert_status(1)
        .assert_says("kernel.asc:")
        .assert_says("binary.rs:");
    edit_kernel(&folder, " Mul(", " Mull(");
    run().assert_status(1).assert_says("Mull");
}

#[test]
fn a_failed_emit_leaves_the_old_project() {
    let folder = emitted(&Case::addition());
    let before = folder.read("project/kernel.asc");
    let mismatched = "emit --op add --shape a=2x3 --shape b=2x4 -o project";
    folder.tilepipe(mismatched).assert_status(2);
    assert_eq!(folder.read("project/kernel.asc"), before);
    folder.assert_harmless("old", || folder.tilepipe("emit case.safetensors -o old"));
}

#[test]
fn an_edited_project_is_replaced_only_by_force() {
    let folder = emitted(&Case::addition());
    let original = folder.read("project/kernel.asc");
    let emit = |flags| folder.tilepipe(&format!("emit case.safetensors -o project{flags}"));
    emit(" --cube-cores 20").assert_status(0);
    edit_kernel(&folder, " Add(", " Mul(");
    let edited = folder.read("project/kernel.asc");
    emit("")
        .assert_status(2)
        .assert_says("kernel.asc has been edited")
        .assert_says("--force");
    assert_eq!(folder.read("project/kernel.asc"), edited);
    emit(" --force").assert_status(0);
    assert_eq!(folder.read("project/kernel.asc"), original);
}

/// Makes the manifest say what one of format 1 would: no checksums, and only these notes.
fn reduce_to_format_1(folder: &Folder, notes: serde_json::Value) {
    let mut manifest: serde_json::Value =
        serde_json::from_slice(&folder.read("project/tilepipe.json")).unwrap();
    manifest.as_object_mut().unwrap().remove("origin").unwrap();
    (manifest["format"], manifest["metadata"]) = (1.into(), notes);
    folder.write("project/tilepipe.json", manifest.to_string());
}

#[test]
fn the_library_refuses_other_options_than_any_project_records() {
    use tilepipe::{AscendC, Causal, Project, attention, ndarray::Array4};

    let (folder, q) = (Folder::new(), Array4::<f32>::ones([1, 1, 3, 16]));
    let plain = || attention(&q, &q, &q);
    tilepipe::emit(&plain())
        .unwrap()
        .write(folder.path("project"))
        .unwrap();
    let device =
        || AscendC::host_model().with_project(Project::open(folder.path("project")).unwrap());
    for is_format_1 in [false, true] {
        if is_format_1 {
            reduce_to_format_1(
                &folder,
                serde_json::json!({"op": "attention", "window": "(-1, -1)"}),
            );
        }
        assert_eq!(plain().run_on(&device()).unwrap(), q);
        let error = plain()
            .causal(Causal::TopLeft)
            .run_on(&device())
            .unwrap_err();
        let words = "`causal` is top-left here, but the project was emitted with none";
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn a_project_takes_another_eps_unless_that_was_compiled_into_it() {
    let case = Case::of("rms_norm")
        .filled("x", &[1, 4], 2.0)
        .filled("weight", &[4], 4.0);
    let folder = emitted(&case.set("eps", "0"));
    assert_eq!(folder.run(ON_PROJECT).out(), [4.0; 4]);
    assert_eq!(
        folder.run(&format!("{ON_PROJECT} --set eps=12")).out(),
        [2.0; 4]
    );
    reduce_to_format_1(&folder, serde_json::json!({"op": "rms_norm", "eps": "0.0"}));
    assert_eq!(
        folder.run(&format!("{ON_PROJECT} --set axis=1")).out(),
        [4.0; 4]
    );
    let words = "`eps` is 12 here, but the project was emitted with 0";
    folder.assert_refuses(&format!("{ON_PROJECT} --set eps=12"), words);
}

#[test]
fn a_missing_compiler_is_named_with_its_cure() {
    let folder = Folder::with(&Case::addition());
    let without_compiler = |arguments: &str| {
        let mut command = Command::new(PROGRAM);
        folder.execute(
            command
                .args(arguments.split(' '))
                .env("CXX", folder.path("absent")),
        )
    };
    folder.assert_harmless("install g++", || {
        without_compiler("run case.safetensors --backend ascendc -o old")
    });
    without_compiler("emit case.safetensors -o project").assert_status(0);
}

/// In place of CANN, a script that makes a program which runs the sources under the host model.
#[cfg(unix)]
#[test]
fn the_npu_route_hands_the_project_to_bisheng_and_guards_the_outputs() {
    let folder = emitted(&Case::addition());
    let here = folder.path("").display().to_string();
    let script = format!(
        r#"#!/bin/sh
        [ "$1" = --version ] && exec echo "a stand-in"
        echo "$@" > "{here}/arguments"
        sources=$(mktemp -d "{here}/sources.XXXXXX") && cp ./* "$sources"
        for output; do :; done
        printf '#!/bin/sh\nunset TILEPIPE_CACHE_DIR\nexec "{PROGRAM}" simulate "%s" -- "$@"\n' "$sources" > "$output"
        chmod +x "$output""#
    );
    let on_npu = |arguments: &str| {
        let environment = "PATH=/usr/bin:/bin ASCEND_HOME_PATH=cann TILEPIPE_CACHE_DIR=cache";
        folder.shell(&format!("{environment} \"$0\" {arguments} --backend npu"))
    };
    folder.assert_harmless("Install CANN", || on_npu("run case.safetensors -o old"));
    folder.write("cann/bin/bisheng", script);
    folder.shell("chmod +x cann/bin/bisheng").assert_status(0);
    on_npu("check case.safetensors").assert_status(0);
    let arguments = String::from_utf8(folder.read("arguments")).unwrap();
    assert!(
        arguments.starts_with("--npu-arch=dav-2201") && arguments.contains("host.asc main.cpp"),
        "{arguments}"
    );

    edit_kernel(&folder, "float*>(out)", "float*>(out) + 1");
    let overrun = on_npu("run case.safetensors --project project -o result");
    overrun
        .assert_status(1)
        .assert_says("the kernel wrote outside `out`");
}

/// The stored folder is what the first release wrote. It must never be refreshed.
#[test]
fn a_project_of_format_1_still_runs() {
    let case = Case::of("add")
        .filled("a", &[37, 129], 2.0)
        .filled("b", &[129], 3.0);
    let folder = Folder::with(&case);
    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/command/format-1");
    for entry in fs::read_dir(stored).unwrap().map(Result::unwrap) {
        let name = format!("project/{}", entry.file_name().display());
        folder.write(&name, fs::read(entry.path()).unwrap());
    }
    assert_eq!(folder.run(ON_PROJECT).out(), [5.0; 37 * 129]);
}

#[test]
fn a_smaller_chip_gets_fewer_blocks() {
    let folder = Folder::with(&Case::addition());
    folder
        .tilepipe("emit case.safetensors --cube-cores 20 -o project")
        .assert_status(0);
    let host = String::from_utf8(folder.read("project/host.asc")).unwrap();
    assert!(host.contains("cube_cores = 20;"), "{host}");
    assert_eq!(folder.run(ON_PROJECT).out(), [11.0, 22.0]);
    folder.assert_refuses(
        "case.safetensors --backend ascendc --cube-cores 0",
        "1..=24",
    );
}

#[test]
fn a_name_reaches_the_symbols_and_the_pytorch_op() {
    let folder = Folder::with(&Case::addition());
    let emit = |name| folder.tilepipe(&format!("emit case.safetensors --name {name} -o project"));
    emit("Sum").assert_status(2).assert_says("snake case");
    emit("my_sum").assert_status(0);
    for (file, words) in [
        ("kernel.asc", "void my_sum_kernel("),
        ("launch.h", "LaunchMySum("),
        ("CMakeLists.txt", "add_library(my_sum_kernel"),
        (
            "torch_schema.cxx",
            "my_sum(Tensor a, Tensor b, Tensor(a2!) out) -> ()",
        ),
    ] {
        let text = String::from_utf8(folder.read(&format!("project/{file}"))).unwrap();
        assert!(text.contains(words), "{text}");
    }
    assert_eq!(folder.run(ON_PROJECT).out(), [11.0, 22.0]);
}
