//! `tilepipe check`.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use tilepipe_tile::AnyView;

use crate::call::{Arrays, OptionText, check, options};
use crate::command::arguments::{Backend, Check, ShapesAlone};
use crate::command::case::Case;
use crate::command::failure::{Failure, Outcome};
use crate::command::files::find_cases;
use crate::command::progress::Progress;
use crate::command::{names, print, print_aside};
use crate::compare::{Difference, Tolerance, Tolerances};
use crate::{AnyDevice, Cpu};

pub fn check(arguments: &Check) -> Outcome {
    let files = find_cases(&arguments.paths)?;
    // With no path, the one case is made of `--input` files.
    let cases: Vec<Option<&Path>> = match files.len() {
        0 => vec![None],
        _ => files.iter().map(|file| Some(file.as_path())).collect(),
    };
    let listing = Progress::during("checking", |progress| {
        check_all(&cases, arguments, progress)
    });
    let failed = listing.failures.len();
    let gravest = listing
        .failures
        .into_iter()
        .rev()
        .max_by_key(Failure::status);
    if let Some(failure) = gravest.as_ref().filter(|failure| failure.status() == 2) {
        print_aside(&format!("error: {failure}"));
    }
    print(&format!("{} passed, {failed} failed", cases.len() - failed))?;
    gravest.map_or(Ok(()), |failure| Err(failure.reported()))
}

/// Each thread takes the next case, so that no more are in memory than there are threads.
fn check_all(cases: &[Option<&Path>], arguments: &Check, progress: &Progress) -> Listing {
    progress.expect_steps(cases.len());
    let (next, listing) = (AtomicUsize::new(0), Mutex::new(Listing::default()));
    rayon::broadcast(|_| {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for number in numbers.take_while(|&number| number < cases.len()) {
            let name = cases[number].unwrap_or(Path::new("the inputs")).display();
            let verdict = check_case(cases[number], arguments)
                .map(|note| format!("{name}{note}"))
                .map_err(|failure| failure.about(&name));
            let mut listing = listing.lock().unwrap_or_else(PoisonError::into_inner);
            listing.add(number, verdict, progress);
        }
    });
    listing.into_inner().unwrap_or_else(PoisonError::into_inner)
}

/// Prints the verdicts in the order of the cases, whichever finishes first.
#[derive(Default)]
struct Listing {
    printed: usize,
    waiting: BTreeMap<usize, Outcome<String>>,
    failures: Vec<Failure>,
}

impl Listing {
    fn add(&mut self, number: usize, verdict: Outcome<String>, progress: &Progress) {
        progress.step();
        self.waiting.insert(number, verdict);
        while let Some(verdict) = self.waiting.remove(&self.printed) {
            let printed = progress.print(&match &verdict {
                Ok(case) => format!("ok    {case}"),
                Err(failure) => format!("FAIL  {failure}"),
            });
            self.failures.extend(verdict.and(printed).err());
            self.printed += 1;
        }
    }
}

/// Returns a note on what the case was compared with.
fn check_case(file: Option<&Path>, arguments: &Check) -> Outcome<&'static str> {
    let case = Case::load(file, &arguments.overrides, &ShapesAlone::default())?;
    let device = arguments.target.device()?;
    if case.expected.is_empty() {
        if arguments.target.backend == Backend::Cpu {
            // A case that the op refuses should say why first.
            case.op()?.run_on(&device)?;
            return Err(Failure::bad_input(
                "there is nothing to compare with: add an `expected.out` tensor, or give a \
                 --backend to compare with the CPU",
            ));
        }
        compare_with_cpu(&case, &device)?;
        return Ok(" (no expected values: compared with the CPU)");
    }
    let found = case.op()?.run_on(&device)?;
    let expected = case
        .expected
        .iter()
        .map(|(name, array)| (name.as_str(), array.view()));
    let strict = Tolerance::default().refusing_nan();
    judge(expected, &found, &tolerances(&case, &found, strict)?)?;
    Ok("")
}

pub(super) fn compare_with_cpu(case: &Case, device: &AnyDevice) -> Outcome {
    let op = case.op()?;
    let found = op.run_on(device)?;
    let expected = op.run_on(&AnyDevice::Cpu(Cpu::new()))?;
    let tolerances = tolerances(case, &found, Tolerance::default())?;
    judge(expected.iter(), &found, &tolerances)
}

/// An output's own `rtol` or `atol` replaces the case's, and those replace the parts of `default`.
fn tolerances(case: &Case, found: &Arrays, default: Tolerance) -> Outcome<Tolerances> {
    let usual = with_parts(default, &case.options)?;
    let outputs = Vec::from_iter(found.iter().map(|(name, _)| name));
    (case.tolerances.iter()).try_fold(Tolerances::from(usual), |all, (name, text)| {
        let output = outputs[names::find("an output of this op", name, &outputs)?];
        Ok(all.except(output, with_parts(usual, text)?))
    })
}

fn with_parts(mut tolerance: Tolerance, text: &OptionText) -> Outcome<Tolerance> {
    let parts = [
        ("rtol", Tolerance::relative as fn(_, _) -> _),
        ("atol", Tolerance::absolute),
    ];
    for (key, set) in parts {
        if let Some(value) = options::parse::<f64>(text, key)? {
            check::not_negative(key, value)?;
            tolerance = set(tolerance, value);
        }
    }
    Ok(tolerance)
}

fn judge<'a>(
    expected: impl Iterator<Item = (&'a str, AnyView<'a>)>,
    found: &Arrays,
    tolerances: &Tolerances,
) -> Outcome {
    let (outputs, views): (Vec<_>, Vec<_>) = found.iter().unzip();
    let mut mismatches = Vec::new();
    for (name, expected) in expected {
        let position = names::find("an output of this op", name, &outputs)?;
        let (found, tolerance) = (&views[position], tolerances.of(outputs[position]));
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
