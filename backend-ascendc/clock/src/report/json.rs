//! A profile for programs.

use std::fmt::Display;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use tilepipe_tile::Site;

use super::Profile;

impl Profile {
    /// One JSON object, on one line, with the fields of this struct and the
    /// [`verdict`](Self::verdict). Later versions may add fields.
    pub fn to_json(&self) -> String {
        let mut object = json!(self);
        object["verdict"] = self.verdict().into();
        object["limiting_pipe"] = json!(self.limiting_pipe());
        round_floats(&mut object);
        object.to_string()
    }
}

fn round_floats(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(round_floats),
        Value::Object(fields) => fields.values_mut().for_each(round_floats),
        Value::Number(number) if number.is_f64() => *value = number.as_f64().map(rounded).into(),
        _ => {}
    }
}

pub(super) fn as_text<S: Serializer>(value: &impl Display, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(value)
}

pub(super) fn as_file_and_line<S: Serializer>(site: &Site, to: S) -> Result<S::Ok, S::Error> {
    json!({ "file": site.file(), "line": site.line() }).serialize(to)
}

pub(super) fn as_named_times<S: Serializer>(
    times: &[(String, f64)],
    to: S,
) -> Result<S::Ok, S::Error> {
    to.collect_seq((times.iter()).map(|(name, time)| json!({ "name": name, "microseconds": time })))
}

/// To four places, which for a time is less than a cycle.
pub(super) fn rounded(number: f64) -> f64 {
    (number * 1e4).round() / 1e4
}
