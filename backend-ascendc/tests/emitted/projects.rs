//! Writing a project, and opening it again.

use std::fs;
use std::path::Path;

use tilepipe_ascendc::{AscendC, Project, ProjectError, emit};
use tilepipe_kernels::Add;
use tilepipe_tile::DType;

use crate::support::{assert_has, of_pair, sum_shapes, whole_numbers};

fn addition() -> Project {
    emit(&Add::<f32>::new(), &sum_shapes(DType::F32, &[4, 64])).unwrap()
}

fn listing(folder: impl AsRef<Path>) -> Vec<(String, Option<String>)> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let read = |entry: fs::DirEntry| {
        (
            entry.file_name().into_string().unwrap(),
            fs::read_to_string(entry.path()).ok(),
        )
    };
    let mut files: Vec<_> = entries.map(read).collect();
    files.sort();
    files
}

#[test]
fn a_project_comes_back_as_it_was_written() {
    let (project, folder) = (
        addition().with_metadata("note", "\"一\"\n"),
        tempfile::tempdir().unwrap(),
    );
    let nested = folder.path().join("a b/c");
    project.write(&nested).unwrap();
    assert_eq!(Project::open(&nested).unwrap(), project);
    let names: Vec<_> = listing(&nested).into_iter().map(|(name, _)| name).collect();
    let expected = "CMakeLists.txt README.md boxed.cpp demo.job host.asc host.h kernel.asc launch.h \
                    main.cpp tilepipe.json torch_host_model.h torch_op.cxx torch_op.py torch_schema.cxx";
    assert_eq!(names.join(" "), expected);
}

#[test]
fn edits_on_disk_are_what_runs() {
    let (project, folder) = (addition(), tempfile::tempdir().unwrap());
    project.write(&folder).unwrap();
    let edited = project.kernel_source().replace(" Add(", " Mul(");
    fs::write(folder.path().join("kernel.asc"), edited).unwrap();
    let (project, x) = (Project::open(&folder).unwrap(), whole_numbers(3, 50));
    let out = of_pair(&x, |arguments| {
        AscendC::host_model().run(&project, arguments)
    });
    assert_eq!(out.unwrap(), &x * &x);
}

#[test]
fn writing_replaces_a_project_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    addition().with_kernel_source("old").write(&folder).unwrap();
    fs::write(folder.path().join("notes.txt"), "mine").unwrap();
    addition().write(&folder).unwrap();
    assert_eq!(Project::open(&folder).unwrap(), addition());
    assert_eq!(
        fs::read_to_string(folder.path().join("notes.txt")).unwrap(),
        "mine"
    );

    let foreign = tempfile::tempdir().unwrap();
    fs::write(foreign.path().join("README.md"), "mine").unwrap();
    let error = addition().write(&foreign).unwrap_err();
    assert!(matches!(error, ProjectError::Occupied { .. }), "{error}");
    assert_eq!(
        listing(&foreign),
        [("README.md".into(), Some("mine".into()))]
    );
}

#[test]
fn no_edited_file_is_replaced_unless_that_is_asked_for() {
    let other = emit(&Add::<f32>::new(), &sum_shapes(DType::F32, &[2, 3, 500])).unwrap();
    for name in [
        "kernel.asc",
        "host.asc",
        "main.cpp",
        "CMakeLists.txt",
        "README.md",
        "torch_op.py",
    ] {
        let folder = tempfile::tempdir().unwrap();
        other.write(&folder).unwrap();
        addition().write(&folder).unwrap();
        let edited = format!("{}// mine\n", addition().file(name).unwrap());
        fs::write(folder.path().join(name), edited).unwrap();
        // Writing it back loses nothing, and does not make the edit any less of one.
        Project::open(&folder).unwrap().write(&folder).unwrap();
        let before = listing(&folder);
        for project in [&addition(), &other] {
            let error = project.write(&folder).unwrap_err();
            assert_has(&error.to_string(), &[name, "has been edited", "overwrite"]);
            assert_eq!(listing(&folder), before);
        }
        other.overwrite(&folder).unwrap();
        assert_eq!(Project::open(&folder).unwrap(), other);
    }
}

#[test]
fn a_file_that_is_not_known_to_be_emitted_is_kept() {
    let refusal = |prepare: &dyn Fn(&Path)| {
        let folder = tempfile::tempdir().unwrap();
        addition()
            .with_kernel_source("mine")
            .write(&folder)
            .unwrap();
        prepare(folder.path());
        let before = listing(&folder);
        let error = addition().write(&folder).unwrap_err();
        assert_eq!(listing(&folder), before);
        error.to_string()
    };
    let no_project = refusal(&|folder| fs::remove_file(folder.join("tilepipe.json")).unwrap());
    assert_has(
        &no_project,
        &["kernel.asc", "not part of a tilepipe project"],
    );
    let damaged = refusal(&|folder| fs::write(folder.join("tilepipe.json"), "{").unwrap());
    assert_has(
        &damaged,
        &["tilepipe.json", "not part of a tilepipe project"],
    );
    let format_1 = r#"{"format": 1, "kernel": "add", "cube_cores": 24, "tensors": []}"#;
    let format_1 = refusal(&|folder| fs::write(folder.join("tilepipe.json"), format_1).unwrap());
    assert_has(&format_1, &["kernel.asc", "may have been edited"]);
    let read_only = refusal(&|folder| {
        let mut permissions = folder.join("kernel.asc").metadata().unwrap().permissions();
        permissions.set_readonly(true);
        fs::set_permissions(folder.join("kernel.asc"), permissions).unwrap();
    });
    assert_has(&read_only, &["kernel.asc", "is read-only"]);
}

#[test]
fn a_write_that_fails_half_way_is_undone() {
    let folder = tempfile::tempdir().unwrap();
    addition().with_kernel_source("old").write(&folder).unwrap();
    let blocked = folder.path().join("main.cpp");
    fs::remove_file(&blocked).unwrap();
    fs::create_dir(&blocked).unwrap();
    let before = listing(&folder);
    addition().overwrite(&folder).unwrap_err();
    assert_eq!(listing(&folder), before);
}

#[test]
fn what_is_no_project_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let refusal = || Project::open(&folder).unwrap_err().to_string();
    assert_has(&refusal(), &["is not a tilepipe project", "tilepipe.json"]);
    addition().write(&folder).unwrap();
    let path = folder.path().join("tilepipe.json");
    let manifest = fs::read_to_string(&path).unwrap();
    let damages = [
        (
            manifest.replace("\"format\": 2", "\"format\": 3"),
            "its format is 3",
        ),
        (
            manifest.replace("f32", "f8"),
            "`dtype` is missing or invalid",
        ),
        (manifest[..40].to_owned(), "EOF"),
    ];
    for (text, words) in damages {
        fs::write(&path, text).unwrap();
        assert_has(&refusal(), &[words]);
    }
    fs::write(
        &path,
        manifest.replace("\"format\"", "\"later\": [], \"format\""),
    )
    .unwrap();
    assert_eq!(Project::open(&folder).unwrap(), addition());
    fs::remove_file(folder.path().join("kernel.asc")).unwrap();
    assert_has(&refusal(), &["it has no kernel.asc"]);
}
