//! A profile in the Trace Event Format, which Perfetto reads.

use serde_json::{Value, json};

use super::json::rounded;
use super::unit::pipe_name;
use super::{Lane, Profile, microseconds, place};
use crate::a2::Cycles;

/// The process that holds the counters. Each core is a later one, and each of its pipes a thread.
const ALL_CORES: usize = 1;

impl Profile {
    /// A trace to open in [Perfetto](https://ui.perfetto.dev), of at most about 10 MB.
    ///
    /// It has each pipe's utilisation over the whole launch, and each core's instructions from the
    /// start: 10,000 for the cores of block 0, and some hundreds for the others.
    pub fn to_trace(&self) -> String {
        let mut events = String::new();
        let mut add = |event: Value| {
            events += if events.is_empty() { "\n" } else { ",\n" };
            events += &event.to_string();
        };
        add(naming(
            "process_name",
            [ALL_CORES, 0],
            &format!("{}: all cores", self.kernel),
        ));
        self.counters().for_each(&mut add);
        let cores = self
            .detail
            .lanes
            .chunk_by(|a, b| a.core_index == b.core_index);
        let mut threads = 1000..;
        for (lanes, process) in cores.zip(ALL_CORES + 1..) {
            add(naming(
                "process_name",
                [process, 0],
                &lanes[0].core_index.name(self),
            ));
            for (lane, thread) in lanes.iter().zip(&mut threads) {
                add(naming(
                    "thread_name",
                    [process, thread],
                    pipe_name(lane.unit.pipe()),
                ));
                self.slices(lane, [process, thread]).for_each(&mut add);
            }
            if let Some(cut) = lanes[0].cut {
                add(json!({
                    "ph": "i", "s": "p", "pid": process, "tid": 0, "ts": time(cut),
                    "name": "later instructions are left out",
                }));
            }
        }
        format!("{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[{events}\n]}}\n")
    }

    fn counters(&self) -> impl Iterator<Item = Value> {
        self.pipes.iter().flat_map(|pipe| {
            let shares = pipe.history.iter().chain([&0.0]).enumerate();
            shares.map(|(index, share)| {
                let start = time(index as f64 * self.detail.stretch);
                json!({
                    "ph": "C", "pid": ALL_CORES, "ts": start.min(rounded(self.microseconds)),
                    "name": pipe.unit.to_string(), "args": { "% busy": rounded(share * 100.0) },
                })
            })
        })
    }

    fn slices(&self, lane: &Lane, [process, thread]: [usize; 2]) -> impl Iterator<Item = Value> {
        let is_kept = |start| lane.cut.is_none_or(|cut| start < cut);
        let spans = lane.spans.iter().filter(move |span| is_kept(span.start));
        spans.map(move |span| {
            let label = &self.detail.labels[span.label as usize];
            let start = time(span.start);
            json!({
                "ph": "X", "pid": process, "tid": thread,
                "ts": start, "dur": rounded(time(span.end) - start),
                "name": label.name, "args": { "line": label.site.map(place) },
            })
        })
    }
}

fn naming(what: &str, [process, thread]: [usize; 2], name: &str) -> Value {
    json!({ "ph": "M", "pid": process, "tid": thread, "name": what, "args": { "name": name } })
}

/// In whole nanoseconds, as Perfetto keeps them, so that rounding makes no neighbours overlap.
fn time(cycles: Cycles) -> f64 {
    (microseconds(cycles) * 1e3).round() / 1e3
}
