//! Kernels that must not compile, with the compiler's messages pinned.
//!
//! Each file in `cases` holds a misuse under `cfg(trybuild)` and its correct twin beside it. The
//! twins are compiled as modules of this test. `TRYBUILD=overwrite` pins new messages.

mod cases;

use std::fs;

#[test]
fn each_misuse_is_refused_in_the_pinned_words() {
    let (tests, twins) = (trybuild::TestCases::new(), include_str!("cases/mod.rs"));
    for entry in fs::read_dir("tests/misuse/cases").unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        if name != "mod" && path.extension().is_some_and(|extension| extension == "rs") {
            assert!(
                twins.contains(&format!("mod {name};")),
                "the twin of {name} is not compiled"
            );
            tests.compile_fail(&path);
        }
    }
}
