//! A profile in words and tables.

use std::fmt;

use tilepipe_lowering::Pipe;

use super::{PipeUsage, Profile, Unit, microseconds, place};
use crate::a2;

/// The utilisation from which something counts as the limit.
const SATURATED: f64 = 0.75;

const LINES_SHOWN: usize = 8;

impl Profile {
    /// One sentence on what limits the kernel.
    pub fn verdict(&self) -> String {
        let Some(pipe) = self.limiting_pipe() else {
            return "The launch has no work, so nothing limits it.".into();
        };
        let (unit, job) = (pipe.unit, pipe.unit.job());
        let share = pipe.most_busy_microseconds / self.microseconds;
        let busy = format!("busy {} of the time", percent(share));
        let starting = microseconds(a2::LAUNCH) / self.microseconds;
        if starting > share {
            let starting = percent(starting);
            format!(
                "Launching takes {starting} of the time, and the limiting pipe, {unit}, is {busy}."
            )
        } else if share >= SATURATED {
            format!(
                "{job} ({unit}) is the limit: it is {busy}{}.",
                self.reason(pipe)
            )
        } else if pipe.bubble_microseconds < 0.1 * pipe.busy_microseconds {
            let reason = self.reason(pipe);
            format!(
                "{job} ({unit}) is the limit: it is {busy}, idle only at the start and the end{reason}."
            )
        } else {
            let wait = pipe.waits_for.as_ref();
            let wait = wait.map(|cause| format!(", and otherwise waits mostly for {cause}"));
            let wait = wait.unwrap_or_default();
            format!(
                "The limiting pipe, {unit}, is only {busy}{wait}{}.",
                self.reason(pipe)
            )
        }
    }

    /// What lies behind the limiting pipe's time, if anything stands out.
    fn reason(&self, pipe: &PipeUsage) -> String {
        let reaches_gm = matches!(pipe.unit.pipe(), Pipe::Mte2 | Pipe::Mte3 | Pipe::Fixpipe);
        let (hbm, l2) = (self.traffic.hbm_utilisation, self.traffic.l2_utilisation);
        let conflicts = self.bank_conflict_microseconds / pipe.busy_microseconds;
        let evenness = pipe.busy_microseconds / pipe.most_busy_microseconds;
        if reaches_gm && hbm.max(l2) >= SATURATED {
            let memory = if hbm > l2 { "HBM" } else { "L2" };
            format!(
                ", with {memory} at {} of its bandwidth",
                percent(hbm.max(l2))
            )
        } else if evenness < SATURATED {
            format!(
                ", though the average core has only {} of that work",
                percent(evenness)
            )
        } else if pipe.unit == Unit::Vector && conflicts > 1.0 - SATURATED {
            format!(
                ", and bank conflicts make {} of its work",
                percent(conflicts)
            )
        } else {
            String::new()
        }
    }

    /// Such as `24 cube and 48 vector cores`.
    pub(super) fn cores(&self) -> String {
        let counts = [(self.cube_cores, "cube"), (self.vector_cores, "vector")];
        let present = counts.into_iter().filter(|&(count, _)| count > 0);
        let words: Vec<_> = present
            .map(|(count, kind)| format!("{count} {kind}"))
            .collect();
        match self.cube_cores + self.vector_cores {
            0 => "no core".into(),
            1 => format!("{} core", words[0]),
            _ => format!("{} cores", words.join(" and ")),
        }
    }

    fn write_pipes(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let heading =
            "pipe            busy µs  utilisation   bubbles  bubble µs  mostly waiting for";
        writeln!(formatter, "\n{heading}")?;
        self.pipes.iter().try_for_each(|pipe| {
            writeln!(
                formatter,
                "{:<12}{:>11.1}{:>13}{:>10.0}{:>11.1}  {}",
                pipe.unit,
                pipe.busy_microseconds,
                percent(pipe.utilisation),
                pipe.bubbles,
                pipe.bubble_microseconds,
                pipe.waits_for.as_deref().unwrap_or("-"),
            )
        })
    }

    fn write_memories(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            formatter,
            "\nmemory         peak KiB  planned KiB  capacity"
        )?;
        for usage in &self.memories {
            let [peak, planned, capacity] =
                [usage.peak_bytes, usage.planned_bytes, usage.capacity_bytes]
                    .map(|bytes| bytes as f64 / 1024.0);
            let memory = usage.memory;
            writeln!(
                formatter,
                "{memory:<12}{peak:>11.1}{planned:>13.1}{capacity:>10.1}"
            )?;
        }
        let traffic = &self.traffic;
        writeln!(
            formatter,
            "\ntraffic         read MB   written MB  utilisation"
        )?;
        let paths = [
            (
                "L2",
                traffic.loaded_bytes,
                traffic.stored_bytes,
                traffic.l2_utilisation,
            ),
            (
                "HBM",
                traffic.hbm_read_bytes,
                traffic.hbm_written_bytes,
                traffic.hbm_utilisation,
            ),
        ];
        paths
            .into_iter()
            .try_for_each(|(path, read, written, utilisation)| {
                let [read, written] = [read, written].map(|bytes| bytes as f64 / 1e6);
                let utilisation = percent(utilisation);
                writeln!(
                    formatter,
                    "{path:<12}{read:>11.2}{written:>13.2}{utilisation:>13}"
                )
            })
    }

    fn write_lines(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "\nlongest lines   busy µs")?;
        self.lines.iter().take(LINES_SHOWN).try_for_each(|line| {
            let names = line.instructions.iter().map(|(name, _)| name.as_str());
            let mut names: Vec<_> = names.take(5).collect();
            names.iter_mut().skip(4).for_each(|name| *name = "...");
            let (unit, time, place) = (line.unit, line.microseconds, place(line.site));
            writeln!(
                formatter,
                "{unit:<12}{time:>11.1}  {place}  {}",
                names.join(", ")
            )
        })
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kernel, time, cores) = (&self.kernel, self.microseconds, self.cores());
        writeln!(
            formatter,
            "{kernel}: an estimated {time:.1} µs on {cores} of an {}",
            self.chip
        )?;
        writeln!(formatter, "{}", self.verdict())?;
        if !self.pipes.is_empty() {
            self.write_pipes(formatter)?;
            self.write_memories(formatter)?;
            self.write_lines(formatter)?;
            writeln!(formatter)?;
        }
        let conflicts = self.bank_conflict_microseconds;
        if conflicts >= 0.05 {
            writeln!(
                formatter,
                "Bank conflicts in UB add {conflicts:.1} µs to the vector pipe."
            )?;
        }
        for tensor in &self.assumed {
            writeln!(
                formatter,
                "The values of `{tensor}` were not given, but assumed."
            )?;
        }
        write!(
            formatter,
            "These times come from a model, and were not measured on an NPU."
        )
    }
}

pub(super) fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}
