//! Building, caching and telling failures apart.

use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, process, thread};

use tilepipe_ascendc::toolchain::{Program, Sources, Toolchain, ToolchainError};

fn build(sources: &Sources) -> Result<Program, ToolchainError> {
    Toolchain::host_model()?.build(sources)
}

fn kernel(text: &str) -> Sources {
    Sources::new().file("kernel.asc", text)
}

fn printed(program: &Program) -> String {
    program.run::<&str>([]).unwrap().stdout()
}

fn diagnostics(text: &str) -> String {
    match build(&kernel(&format!(
        "#include \"kernel_operator.h\"\n{text}\nint main() {{}}"
    ))) {
        Err(ToolchainError::Compile { diagnostics, .. }) => diagnostics,
        other => panic!("{text} must not compile, and gave {other:?}"),
    }
}

fn empty_folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}-{}", process::id()));
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    folder
}

#[test]
fn a_missing_compiler_says_what_to_install() {
    let error = Toolchain::host_model_with("tilepipe-absent-compiler").unwrap_err();
    assert!(matches!(error, ToolchainError::NoCompiler { .. }));
    let message = error.to_string();
    assert!(message.contains("tilepipe-absent-compiler") && message.contains("install g++"));
}

#[test]
fn compile_errors_keep_their_file_and_line() {
    let text =
        "__global__ __vector__ void k() {}\nvoid f() { k<<<1,\n0, nullptr>>>(); missing(); }";
    assert!(diagnostics(text).contains("kernel.asc:4:"));
}

#[test]
fn what_the_vendor_compiler_rejects_does_not_compile() {
    let text = "using namespace AscendC;
        void a(int n) { DataCopyParams p{1, n, 0, 0}; }
        void b(LocalTensor<half> t) { Adds(t, t, 1.0f, 16); }
        void c(TQue<TPosition::VECIN, 0>& q) { q.HasIdleBuffer(); }
        #ifdef __DAV_C220_VEC__
        #endif";
    let diagnostics = diagnostics(text);
    for wanted in ["narrow", "Adds", "answers no queries", "poisoned"] {
        assert!(diagnostics.contains(wanted), "{wanted}: {diagnostics}");
    }
}

#[test]
fn other_failures_are_not_model_faults() {
    let text = "int main(int count, char**) { fputs(\"why\", stderr); if (count > 1) __builtin_trap(); return 1; }";
    let program = build(&kernel(text)).unwrap();
    for (arguments, code) in [(vec![], Some(1)), (vec!["crash"], None)] {
        match program.run(arguments) {
            Err(ToolchainError::Failed { status, stderr, .. }) => {
                assert_eq!((status.code(), &*stderr), (code, "why"))
            }
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn bad_projects_are_refused() {
    let headers_only = Sources::new().file("only.h", "");
    assert!(matches!(
        build(&headers_only),
        Err(ToolchainError::NoSources)
    ));
    let outside = Sources::new().file("../kernel.asc", "");
    assert!(matches!(
        build(&outside),
        Err(ToolchainError::SourceName { .. })
    ));
    let absent = Sources::from_folder(Path::new(env!("CARGO_TARGET_TMPDIR")).join("absent"));
    assert!(matches!(absent, Err(ToolchainError::Io { .. })));
}

#[test]
fn a_project_folder_builds_as_it_now_stands() {
    let folder = empty_folder("project");
    let write = |name: &str, text: &str| {
        fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
        fs::write(folder.join(name), text).unwrap();
    };
    write(
        "kernel.asc",
        "#include \"parts/value.h\"\n__global__ __cube__ void k() { printf(\"%d\", VALUE + MORE); }",
    );
    write(
        "main.cpp",
        "#include \"kernel.asc\"\nint main() { k<<<2, nullptr, nullptr>>>(); }",
    );
    write("build/CMakeCache.txt", "");
    write("build/probe.cpp", "not C++");
    let toolchain = Toolchain::host_model().unwrap().define("MORE", 2);
    for (value, expected) in [(1, "33"), (5, "77")] {
        write("parts/value.h", &format!("#define VALUE {value}"));
        let program = toolchain
            .build(&Sources::from_folder(&folder).unwrap())
            .unwrap();
        assert_eq!(printed(&program), expected);
    }
    fs::remove_dir_all(folder).unwrap();
}

#[test]
fn a_single_file_brings_only_what_it_includes() {
    let folder = empty_folder("file");
    fs::create_dir(folder.join("parts")).unwrap();
    for (name, text) in [
        (
            "demo.asc",
            "#include \"./parts/a.h\"\nint main() { printf(\"%d\", A); }",
        ),
        ("parts/a.h", "#include \"../b.h\"\n#define A (B + 1)"),
        ("b.h", "#include \"kernel_operator.h\"\n#define B 6"),
        ("other.asc", "not C++"),
    ] {
        fs::write(folder.join(name), text).unwrap();
    }
    let sources = Sources::from_file(folder.join("demo.asc")).unwrap();
    assert_eq!(printed(&build(&sources).unwrap()), "7");
    fs::remove_dir_all(folder).unwrap();
}

#[test]
fn threads_that_build_one_new_program_share_one_build() {
    let fresh = format!("{:?}", SystemTime::now());
    let sources = kernel(&format!("int main() {{ printf(\"%s\", \"{fresh}\"); }}"));
    let built_at = |program: Program| {
        assert_eq!(printed(&program), fresh);
        fs::metadata(program.path()).unwrap().modified().unwrap()
    };
    let times = thread::scope(|scope| {
        let builders = [(); 4].map(|()| scope.spawn(|| built_at(build(&sources).unwrap())));
        builders.map(|builder| builder.join().unwrap())
    });
    assert_eq!(times, [built_at(build(&sources).unwrap()); 4]);
}

#[test]
fn a_truncated_program_is_built_again() {
    let fresh = format!("truncated at {:?}", SystemTime::now());
    let sources = kernel(&format!("int main() {{ printf(\"%s\", \"{fresh}\"); }}"));
    let path = build(&sources).unwrap().path().to_owned();
    let file = fs::File::options().write(true).open(path).unwrap();
    file.set_len(5000).unwrap();
    drop(file);
    assert_eq!(printed(&build(&sources).unwrap()), fresh);
}

/// The compiler is a script whose output sums up all that it reads, so that any damage shows.
#[cfg(unix)]
#[test]
fn no_damaged_file_of_the_cache_reaches_a_program() {
    use std::os::unix::fs::PermissionsExt;

    let folder = empty_folder("damage");
    let script = r#"[ "$1" = --version ] && exec echo "a stand-in"
        for word; do
            case $word in
                *.o) sums="$sums $(cksum < "$word")";;
                /*/include) sums="$sums $(cksum < "$word/kernel_operator.h")";;
            esac
        done
        printf '#!/bin/sh\necho %s\n' "$sums" > "$word" && chmod +x "$word""#;
    fs::write(folder.join("compiler"), script).unwrap();
    let toolchain = Toolchain::host_model_with(&format!("sh {}/compiler", folder.display()));
    let toolchain = toolchain.unwrap().cache_folder(folder.join("cache"));
    let program = || toolchain.build(&kernel("")).unwrap();
    let (expected, path) = (printed(&program()), program().path().to_owned());
    let (object, model) = {
        let entries = path.parent().unwrap();
        let mut paths = fs::read_dir(entries)
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let object = paths.find(|path| path.extension() == Some("o".as_ref()));
        (object.unwrap(), entries.join("model"))
    };
    let damages: [fn(&Path); 5] = [
        |path| fs::write(path, "").unwrap(),
        |path| fs::write(path, fs::read(path).unwrap().to_ascii_uppercase()).unwrap(),
        |path| fs::remove_file(path).unwrap(),
        |path| {
            fs::remove_file(path)
                .and_then(|()| fs::create_dir(path))
                .unwrap()
        },
        |path| fs::set_permissions(path, fs::Permissions::from_mode(0o600)).unwrap(),
    ];
    let (header, runtime) = (
        model.join("include/kernel_operator.h"),
        model.join("runtime.o"),
    );
    // An entry is read only when those that were made from it are gone.
    let chains: [&[&Path]; 4] = [
        &[&path],
        &[&object, &path],
        &[&runtime, &path],
        &[&header, &object, &path],
    ];
    for (chain, damage) in chains
        .iter()
        .flat_map(|chain| damages.map(|damage| (chain, damage)))
    {
        damage(chain[0]);
        chain[1..]
            .iter()
            .for_each(|made| fs::remove_file(made).unwrap());
        assert_eq!(printed(&program()), expected, "{}", chain[0].display());
    }
    fs::remove_dir_all(folder).unwrap();
}
