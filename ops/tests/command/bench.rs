//! `bench`: the form of its report. No test depends on a speed.

use serde_json::Value;

use crate::support::{Case, Folder};

fn report(case: &Case, options: &str) -> Value {
    let finished = Folder::with(case).tilepipe(&format!("bench case.safetensors {options}"));
    serde_json::from_str(finished.assert_status(0).last_line()).unwrap()
}

#[test]
fn the_last_line_is_json() {
    let report = report(&Case::attention(), "--repeat 5 --threads 3");
    assert_eq!(
        (&report["repeat"], &report["threads"]),
        (&5.into(), &3.into())
    );
    let [least, median] = ["min_ms", "median_ms"].map(|key| report[key].as_f64().unwrap());
    assert!(0.0 < least && least <= median, "{report}");
}

#[test]
fn prepacked_is_taken_with_or_without_weights_to_pack() {
    let product = |b: &[usize]| {
        Case::of("matmul")
            .filled("a", &[3, 5], 1.0)
            .filled("b", b, 1.0)
    };
    let convolution = Case::of("conv2d")
        .set("groups", "2")
        .filled("x", &[1, 4, 5, 5], 1.0);
    for case in [
        product(&[5, 7]),
        product(&[7, 5]).set("transpose_b", "true"),
        product(&[2, 5, 7]),
        convolution.filled("weight", &[6, 2, 3, 3], 1.0),
        Case::addition(),
    ] {
        assert_eq!(report(&case, "--prepacked --repeat 1")["repeat"], 1);
    }
}

#[test]
fn no_calls_cannot_be_timed() {
    let folder = Folder::with(&Case::addition());
    folder
        .tilepipe("bench case.safetensors --repeat 0")
        .assert_status(2);
}

/// Without `--repeat` it runs for a second, which is long enough for a status line.
#[test]
#[cfg(target_os = "linux")]
fn progress_is_shown_on_a_terminal_alone() {
    let folder = Folder::with(&Case::addition());
    assert_eq!(
        folder
            .tilepipe("bench case.safetensors")
            .assert_status(0)
            .stderr,
        ""
    );
    if folder.shell("command -v script").status != Some(0) {
        return eprintln!("skipped: a terminal takes `script`, from util-linux");
    }
    let on_terminal =
        folder.shell("TERM=xterm script -qec \"'$0' bench case.safetensors\" /dev/null");
    on_terminal
        .assert_status(0)
        .assert_says("timing: 1s")
        .assert_says("\r\x1b[2K{\"median_ms\"");
}
