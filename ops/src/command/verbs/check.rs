//! `tilepipe check`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use tilepipe_tile::AnyView;

use crate::call::NamedOutputs;
use crate::command::arguments::{Backend, Check, ShapesAlone};
use crate::command::case::Case;
use crate::command::failure::{Failure, Outcome};
use crate::command::files::has_extension;
use crate::command::progress::Progress;
use crate::command::request::Purpose;
use crate::command::{names, print};
use crate::compare::{Difference, Tolerance};

pub fn check(arguments: &Check) -> Outcome {
    let files = find_files(&arguments.paths)?;
    // With no path, the one case is made of `--input` files.
    let cases: Vec<Option<&Path>> = match files.len() {
        0 => vec![None],
        _ => files.iter().map(|file| Some(file.as_path())).collect(),
    };
    let failures = Progress::during("checking", |progress| {
        check_all(&cases, arguments, progress)
    });
    print(&format!(
        "{} passed, {} failed",
        cases.len() - failures.len(),
        failures.len()
    ))?;
    let gravest = failures.into_iter().max_by_key(Failure::status);
    gravest.map_or(Ok(()), |failure| Err(failure.reported()))
}

/// Each thread takes the next case, so that no more are in memory than there are threads.
fn check_all(cases: &[Option<&Path>], arguments: &Check, progress: &Progress) -> Vec<Failure> {
    progress.expect_steps(cases.len());
    let next = AtomicUsize::new(0);
    let failures = rayon::broadcast(|_| {
        let mut failures = Vec::new();
        while let Some(&file) = cases.get(next.fetch_add(1, Ordering::Relaxed)) {
            let name = file.unwrap_or(Path::new("the inputs")).display();
            let outcome = check_case(file, arguments);
            let printed = progress.print(&match &outcome {
                Ok(note) => format!("ok    {name}{note}"),
                Err(failure) => format!("FAIL  {name}: {failure}"),
            });
            failures.extend(outcome.and(printed).err());
            progress.step();
        }
        failures
    });
    failures.into_iter().flatten().collect()
}

/// Returns a note on what the case was compared with.
fn check_case(file: Option<&Path>, arguments: &Check) -> Outcome<&'static str> {
    let case = Case::load(file, &arguments.overrides, &ShapesAlone::default())?;
    let tolerance = tolerance(&case)?;
    let compute = |backend: Backend| case.with_op(Purpose::Results, |op| backend.compute(op));
    let found = compute(arguments.target.backend)?;
    if case.expected.is_empty() {
        judge(compute(Backend::Cpu)?.iter(), &found, tolerance)?;
        return Ok(" (no expected values: compared with the CPU)");
    }
    let expected = case
        .expected
        .iter()
        .map(|(name, array)| (name.as_str(), array.view()));
    judge(expected, &found, tolerance.refusing_nan())?;
    Ok("")
}

fn tolerance(case: &Case) -> Outcome<Tolerance> {
    let mut tolerance = Tolerance::default();
    let parts = [
        ("rtol", Tolerance::relative as fn(_, _) -> _),
        ("atol", Tolerance::absolute),
    ];
    for (key, set) in parts {
        if let Some(value) = case.options.get::<f64>(key)? {
            let is_allowed = value.is_finite() && value >= 0.0;
            crate::call::check::option(key, value, is_allowed, "finite and not negative")?;
            tolerance = set(tolerance, value);
        }
    }
    Ok(tolerance)
}

fn judge<'a>(
    expected: impl Iterator<Item = (&'a str, AnyView<'a>)>,
    found: &NamedOutputs,
    tolerance: Tolerance,
) -> Outcome {
    let (outputs, views): (Vec<_>, Vec<_>) = found.iter().unzip();
    let mut mismatches = Vec::new();
    for (name, expected) in expected {
        let found = &views[names::find("an output of this op", name, &outputs)?];
        if found.shape() != expected.shape() {
            let (found, expected) = (found.shape(), expected.shape());
            mismatches.push(format!(
                "`{name}` has shape {found:?}, expected {expected:?}"
            ));
            continue;
        }
        let difference = Difference::of(name, &expected, found, tolerance);
        if !difference.is_within_tolerance() {
            mismatches.push(difference.to_string());
        }
    }
    match mismatches.len() {
        0 => Ok(()),
        _ => Err(Failure::fault(mismatches.join("; "))),
    }
}

fn find_files(paths: &[PathBuf]) -> Outcome<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        let (before, about) = (files.len(), |failure: Failure| {
            failure.about(path.display())
        });
        if path.is_dir() {
            search(path, &mut BTreeSet::new(), &mut files).map_err(about)?;
        } else {
            files.push(path.clone());
        }
        if files.len() == before {
            return Err(about(Failure::bad_input(
                "there is no .safetensors or .npz file in it",
            )));
        }
    }
    Ok(files)
}

/// `seen` keeps links from leading in circles.
fn search(folder: &Path, seen: &mut BTreeSet<PathBuf>, files: &mut Vec<PathBuf>) -> Outcome {
    if !seen.insert(folder.canonicalize()?) {
        return Ok(());
    }
    let entries = folder.read_dir()?.map(|entry| Ok(entry?.path()));
    for path in entries.collect::<Outcome<BTreeSet<_>>>()? {
        // Among hidden files are the `._name` companions that macOS leaves in archives.
        if path
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
        {
            continue;
        }
        if path.is_dir() {
            search(&path, seen, files)?;
        } else if has_extension(&path, "safetensors") || has_extension(&path, "npz") {
            files.push(path);
        }
    }
    Ok(())
}
