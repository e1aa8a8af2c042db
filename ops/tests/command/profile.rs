//! `profile`: its outputs and its refusals.

use serde_json::Value;

use crate::support::{Case, Folder};

const ADD: &str = "profile --op add --shape a=64x1000 --shape b=64x1000 --dtype f16";

#[test]
fn the_table_names_the_limit_and_says_that_it_is_an_estimate() {
    let finished = Folder::with(&Case::attention()).tilepipe("profile case.safetensors");
    (finished
        .assert_status(0)
        .assert_says("attention: an estimated "))
    .assert_says(" limit")
    .assert_says("AIC fixpipe")
    .assert_says("L0C")
    .assert_says("not measured on an NPU");
}

#[test]
fn json_is_all_that_is_printed_beside_the_files() {
    let folder = Folder::new();
    let finished = folder.tilepipe(&format!("{ADD} --json --trace trace --svg picture"));
    let report: Value = serde_json::from_str(&finished.assert_status(0).stdout).unwrap();
    assert!(report["microseconds"].as_f64().unwrap() > 0.0);
    let trace: Value = serde_json::from_slice(&folder.read("trace")).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    assert!(events.iter().any(|event| event["name"] == "Add"));
    assert!(folder.read("picture").starts_with(b"<svg "));
}

#[test]
fn a_refusal_leaves_the_files_as_they_were() {
    let folder = Folder::new();
    let huge = "profile --op add --shape a=1000000x1000000 --shape b=1";
    for (command, message) in [
        (
            format!("{ADD} --trace old --svg absent/picture"),
            "does not exist",
        ),
        (format!("{ADD} --trace old --svg old"), "the same file"),
        (format!("{huge} --svg old"), "64 GiB"),
        ("profile --op add --shape a=3 --trace old".into(), "`b`"),
    ] {
        folder.assert_harmless(message, || folder.tilepipe(&command));
    }
}
