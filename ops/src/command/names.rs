//! Names as people type them: in any letter case, with `_` or `-`, and sometimes misspelt.

use super::failure::{Failure, Outcome};
pub(super) use crate::call::options::is_same;
use crate::call::options::normal_name as normal;

/// The valid name that needs the fewest edits, and how many.
fn nearest<'a>(given: &str, valid: &[&'a str]) -> Option<(usize, &'a str)> {
    // Long text is nobody's slip of the finger, and the distance costs its length.
    let given: String = normal(given).chars().take(64).collect();
    let distance = |&name| (strsim::damerau_levenshtein(&given, &normal(name)), name);
    valid.iter().map(distance).min_by_key(|&(edits, _)| edits)
}

/// Whether `given` is a valid name, or so close to one that it was surely meant to be that.
pub fn is_near(given: &str, valid: &[&str]) -> bool {
    let slips = |name: &str| usize::from(name.len() > 2) + usize::from(name.len() > 6);
    nearest(given, valid).is_some_and(|(edits, name)| edits <= slips(name))
}

/// Whether a word of `given` starts with a valid name, as `is_causal` and `epsilon` do.
pub fn mentions(given: &str, valid: &[&str]) -> bool {
    let starts = |word: &str| {
        let is_start = |name: &&str| name.len() > 2 && word.starts_with(&normal(name));
        valid.iter().any(is_start)
    };
    given.to_lowercase().split(['_', '-', ' ']).any(starts)
}

/// The one of `valid` that `given` most likely meant.
pub fn suggest<'a>(given: &str, valid: &[&'a str]) -> &'a str {
    let mentioned = valid.iter().copied().find(|name| mentions(given, &[name]));
    let nearest = nearest(given, valid).map_or("", |(_, name)| name);
    (mentioned.filter(|_| !is_near(given, valid))).unwrap_or(nearest)
}

/// The position of `given` in `valid`. `what` says what kind of name it is.
pub fn find(what: &str, given: &str, valid: &[&str]) -> Outcome<usize> {
    let position = valid.iter().position(|name| is_same(given, name));
    position.ok_or_else(|| {
        let (nearest, valid) = (suggest(given, valid), valid.join(", "));
        Failure::bad_input(format!(
            "{given:?} is not {what}; the nearest is `{nearest}` (valid: {valid})"
        ))
    })
}
