//! `selftest`.

use crate::support::{Folder, PROGRAM};

fn report(folder: &Folder) -> String {
    String::from_utf8(folder.read("report.md")).unwrap()
}

/// An op that is added to the table needs a line in `samples.txt`.
#[test]
fn every_op_passes_under_the_host_model() {
    let folder = Folder::new();
    let run = folder.tilepipe("selftest --mode host-model -o report.md");
    run.assert_status(0);
    let report = report(&folder);
    for (op, _) in tilepipe::OPS {
        assert!(report.contains(&format!("| ok | `--op {op} ")), "{report}");
    }
}

/// In place of CANN, a `cmake` that runs the sources under the host model. It spoils a sum of
/// floats, and refuses to build a product.
#[cfg(unix)]
#[test]
fn the_report_has_the_compiler_and_each_failure() {
    let folder = Folder::new();
    let here = folder.path("").display().to_string();
    let cmake = format!(
        r#"#!/bin/sh
        [ "$1" = --build ] && exit
        echo "$@" > "{here}/arguments"
        ! grep -q add_kernel CMakeLists.txt && echo "kernel.asc:1:1: error: no products" && exit 1
        sources=$(mktemp -d "{here}/sources.XXXXXX") && cp ./* "$sources"
        grep -q bfloat16_t kernel.asc || sed 's/ Add(/ Sub(/' kernel.asc > "$sources/kernel.asc"
        touch "$sources/cpu_debug_launch.h" && mkdir build
        printf '#!/bin/sh\nunset TILEPIPE_CACHE_DIR\nexec "{PROGRAM}" simulate -D ASCENDC_CPU_DEBUG "%s" -- "$@"\n' "$sources" > build/demo
        chmod +x build/demo"#
    );
    let selftest = |ops: &str| {
        let environment = r#"PATH="$PWD/bin:/usr/bin:/bin" TILEPIPE_CACHE_DIR=cache"#;
        folder.shell(&format!(
            "{environment} \"$0\" selftest {ops} --mode cpu -o report.md"
        ))
    };
    selftest("add").assert_status(2).assert_says("Install CANN");
    folder.write("bin/cmake", cmake);
    folder.write("bin/bisheng", "#!/bin/sh\necho a stand-in");
    folder.shell("chmod +x bin/*").assert_status(0);
    selftest("ad").assert_status(2).assert_says("add");
    selftest("add multiply").assert_status(1);
    let report = report(&folder);
    for words in [
        "1 passed, 2 failed",
        "    a stand-in",
        "| **failed** | `--op add --dtype f32",
        "| ok | `--op add --dtype bf16",
        "`out`",
        "error: no products",
    ] {
        assert!(report.contains(words), "{words} is not in {report}");
    }
    let arguments = String::from_utf8(folder.read("arguments")).unwrap();
    assert!(
        arguments.contains("-DCMAKE_ASC_RUN_MODE=cpu"),
        "{arguments}"
    );
}
