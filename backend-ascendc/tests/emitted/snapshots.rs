//! The kernels in `snapshots/` are what is emitted today.
//!
//! To refresh them: `REFRESH_SNAPSHOTS=1 cargo test -p tilepipe-ascendc --test emitted snapshots`.

use std::path::Path;
use std::{env, fs};

use tilepipe_ascendc::{Project, emit};
use tilepipe_kernels::{Add, Attention, Causal};
use tilepipe_tile::{DType, Shapes, f16};

use crate::support::sum_shapes;

fn add() -> Project {
    emit(&Add::<f16>::new(), &sum_shapes(DType::F16, &[8192, 8192])).unwrap()
}

fn attention() -> Project {
    let shape = [1, 16, 4096, 128];
    let inputs = ["q", "k", "v"]
        .into_iter()
        .fold(Shapes::new(), |shapes, name| {
            shapes.input(name, DType::F16, &shape)
        });
    let shapes = inputs
        .output("out", DType::F16, &shape)
        .output("lse", DType::F32, &shape[..3]);
    emit(
        &Attention::<f16>::new().causal(Causal::BottomRight),
        &shapes,
    )
    .unwrap()
}

/// So that a comment added to a Rust file does not make every snapshot stale.
fn without_line_numbers(line: &str) -> &str {
    line.split(".rs:").next().unwrap_or(line)
}

fn assert_current(name: &str, project: &Project, most_lines: usize) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("snapshots")
        .join(name);
    for file in ["kernel.asc", "host.asc"] {
        let (path, text) = (folder.join(file), project.file(file).unwrap());
        if env::var_os("REFRESH_SNAPSHOTS").is_some() {
            fs::create_dir_all(&folder).unwrap();
            fs::write(&path, text).unwrap();
        }
        let stored = fs::read_to_string(&path).unwrap();
        let is_current = stored
            .lines()
            .map(without_line_numbers)
            .eq(text.lines().map(without_line_numbers));
        assert!(
            is_current,
            "{} is stale: run this test with REFRESH_SNAPSHOTS=1",
            path.display()
        );
        assert_eq!(text.lines().find(|line| line.len() > 120), None);
    }
    let lines = project.kernel_source().lines().count();
    assert!(lines <= most_lines, "{name} has {lines} lines");
}

#[test]
fn add_is_current_and_short() {
    assert_current("add", &add(), 100);
}

#[test]
fn attention_is_current_and_short() {
    assert_current("attention", &attention(), 1100);
}

#[test]
fn the_text_is_deterministic() {
    assert_eq!(attention(), attention());
}
