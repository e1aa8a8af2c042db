//! `check`: its verdicts and exit statuses.

use crate::support::{Case, Folder};

fn wrong_addition() -> Case {
    Case::addition().floats("expected.out", &[2], &[11.5, 24.0])
}

#[test]
fn folders_are_searched_and_listed_in_order() {
    let folder = Folder::new();
    let names: Vec<_> = (0..12)
        .map(|at| format!("cases/{}/{at:02}.safetensors", at / 4))
        .collect();
    for (at, name) in names.iter().enumerate() {
        // The first takes longest, so other threads finish later ones before it.
        let length = if at == 0 { 300_000 } else { 1 };
        let case = Case::of("activation").filled("x", &[length], 1.0);
        folder.write(name, case.filled("expected.out", &[length], 1.0).bytes());
    }
    folder.write("cases/README.md", "not a case");
    folder.write("cases/._00.safetensors", "not a case");
    let finished = folder.tilepipe("check cases --threads 3").assert_status(0);
    let listing: String = names.iter().map(|name| format!("ok    {name}\n")).collect();
    assert_eq!(
        finished.stdout.replace('\\', "/"),
        listing + "12 passed, 0 failed\n"
    );
    assert_eq!(finished.stderr, "");
}

#[test]
fn a_mismatch_gives_status_1_with_the_count_and_the_values() {
    let folder = Folder::with(&Case::addition());
    folder.write("wrong.safetensors", wrong_addition().bytes());
    let finished = (folder.tilepipe("check wrong.safetensors case.safetensors"))
        .assert_status(1)
        .assert_says("FAIL  wrong.safetensors: `out`: 2 of 2 elements differ")
        .assert_says("first at [0]: found 11.0, expected 11.5")
        .assert_says("worst at [1]: found 22.0, expected 24.0");
    assert_eq!(finished.last_line(), "1 passed, 1 failed");
}

#[test]
fn the_tolerance_is_the_files_unless_it_is_set() {
    let folder = Folder::with(&wrong_addition().set("rtol", "0.05").set("atol", "0.9"));
    for (options, status) in [
        ("", 0),
        ("--set atol=0.7", 1),
        ("--set rtol=0.04", 1),
        ("--set rtol=0 --set atol=2", 0),
        ("--set atol=nan", 2),
        ("--set rtol=-1", 2),
    ] {
        (folder.tilepipe(&format!("check case.safetensors {options}"))).assert_status(status);
    }
}

#[test]
fn infinities_must_match_and_nan_never_passes() {
    let infinity = f32::INFINITY;
    for (found, expected, status) in [
        (infinity, infinity, 0),
        (infinity, -infinity, 1),
        (f32::MAX, infinity, 1),
        (f32::NAN, f32::NAN, 1),
        (f32::NAN, 0.0, 1),
    ] {
        let case = Case::of("activation").set("rtol", "1").set("atol", "1");
        let case = case
            .filled("x", &[1], found)
            .filled("expected.out", &[1], expected);
        Folder::with(&case)
            .tilepipe("check .")
            .assert_status(status);
    }
}

#[test]
fn shapes_and_every_expected_output_are_compared() {
    for (case, status, message) in [
        (
            Case::addition().floats("expected.out", &[1, 2], &[11.0, 22.0]),
            1,
            "`out` has shape [2], expected [1, 2]",
        ),
        (
            Case::attention().filled("expected.lse", &[1, 1, 2], 0.0),
            1,
            "`lse`: 2 of 2 elements differ",
        ),
        (
            Case::addition().filled("expected.oot", &[2], 0.0),
            2,
            "the nearest is `out`",
        ),
    ] {
        Folder::with(&case)
            .tilepipe("check .")
            .assert_status(status)
            .assert_says(message);
    }
}

#[test]
fn without_expected_values_the_cpu_is_the_reference() {
    Folder::with(&Case::attention())
        .tilepipe("check case.safetensors --backend emulator")
        .assert_status(0)
        .assert_says("(no expected values: compared with the CPU)\n1 passed, 0 failed");
}

#[test]
fn the_cpu_is_no_reference_for_itself() {
    Folder::with(&Case::attention())
        .tilepipe("check case.safetensors")
        .assert_status(2)
        .assert_says("there is nothing to compare with")
        .assert_says("0 passed, 1 failed");
}

#[test]
fn an_unusable_file_gives_status_2_and_the_rest_are_still_checked() {
    let folder = Folder::with(&Case::addition());
    folder.write("a.safetensors", wrong_addition().bytes());
    folder.write("b.safetensors", "");
    let finished = folder.tilepipe("check .").assert_status(2);
    assert_eq!(finished.last_line(), "1 passed, 2 failed");
    assert!(
        finished
            .stderr
            .ends_with("b.safetensors: the file is empty\n")
    );
}

#[test]
fn checking_nothing_is_not_a_success() {
    let folder = Folder::new();
    folder
        .tilepipe("check .")
        .assert_status(2)
        .assert_says("there is no .safetensors");
    folder
        .tilepipe("check absent")
        .assert_status(2)
        .assert_says("absent: ");
    folder.tilepipe("check").assert_status(2);
}

#[test]
#[cfg(unix)]
fn a_link_back_to_the_folder_is_followed_once() {
    let finished = Folder::with(&Case::addition()).shell("ln -s . again; $0 check .");
    assert_eq!(finished.assert_status(0).last_line(), "1 passed, 0 failed");
}

#[test]
fn an_output_may_have_its_own_tolerance() {
    let case = Case::addition().floats("expected.out", &[2], &[11.5, 22.0]);
    let folder = Folder::with(&case.set("atol", "0").set("atol.out", "0.5"));
    folder.tilepipe("check .").assert_status(0);
    folder
        .tilepipe("check . --set ATOL.out=0.25")
        .assert_status(1);
    let unknown = folder.tilepipe("check . --set rtol.lse=1");
    unknown
        .assert_status(2)
        .assert_says("\"lse\" is not an output");
}
