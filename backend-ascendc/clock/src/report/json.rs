//! A profile for programs.

use serde_json::{Value, json};

use super::{LineUsage, MemoryUsage, PipeUsage, Profile};

impl Profile {
    /// One JSON object, on one line, with the fields of this struct and the
    /// [`verdict`](Self::verdict). Later versions may add fields.
    pub fn to_json(&self) -> String {
        let traffic = &self.traffic;
        json!({
            "kernel": self.kernel,
            "chip": self.chip,
            "kernel_type": self.kernel_type.to_string(),
            "cube_cores": self.cube_cores,
            "vector_cores": self.vector_cores,
            "microseconds": rounded(self.microseconds),
            "verdict": self.verdict(),
            "limiting_pipe": self.limiting_pipe().map(pipe),
            "pipes": Value::from_iter(self.pipes.iter().map(pipe)),
            "memories": Value::from_iter(self.memories.iter().map(memory)),
            "traffic": {
                "loaded_bytes": traffic.loaded_bytes,
                "stored_bytes": traffic.stored_bytes,
                "hbm_read_bytes": traffic.hbm_read_bytes,
                "hbm_written_bytes": traffic.hbm_written_bytes,
                "hbm_utilisation": rounded(traffic.hbm_utilisation),
                "l2_utilisation": rounded(traffic.l2_utilisation),
            },
            "lines": Value::from_iter(self.lines.iter().map(line)),
            "bank_conflict_microseconds": rounded(self.bank_conflict_microseconds),
            "assumed": self.assumed,
        })
        .to_string()
    }
}

fn pipe(usage: &PipeUsage) -> Value {
    json!({
        "unit": usage.unit.to_string(),
        "busy_microseconds": rounded(usage.busy_microseconds),
        "most_busy_microseconds": rounded(usage.most_busy_microseconds),
        "utilisation": rounded(usage.utilisation),
        "bubbles": rounded(usage.bubbles),
        "bubble_microseconds": rounded(usage.bubble_microseconds),
        "waits_for": usage.waits_for,
    })
}

fn memory(usage: &MemoryUsage) -> Value {
    json!({
        "memory": usage.memory.to_string(),
        "peak_bytes": usage.peak_bytes,
        "planned_bytes": usage.planned_bytes,
        "capacity_bytes": usage.capacity_bytes,
    })
}

fn line(usage: &LineUsage) -> Value {
    let instruction =
        |(name, time): &(String, f64)| json!({ "name": name, "microseconds": rounded(*time) });
    json!({
        "file": usage.site.file(),
        "line": usage.site.line(),
        "unit": usage.unit.to_string(),
        "microseconds": rounded(usage.microseconds),
        "instructions": Value::from_iter(usage.instructions.iter().map(instruction)),
    })
}

/// To four places, which for a time is less than a cycle.
pub(super) fn rounded(number: f64) -> f64 {
    (number * 1e4).round() / 1e4
}
