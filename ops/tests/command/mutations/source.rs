//! The lines of an emitted kernel that synchronise, and the text without them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// The environment variable that lists the lines to skip, each in square brackets.
pub const SWITCHES: &str = "SWITCHED_OFF";

const EXECUTED: &str = "executed line ";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Barrier,
    Wait,
    SetAndWait,
    CrossCoreWait,
    CrossCoreSetAndWait,
    LoadThroughVecOut,
}

/// How each kind of line starts. `SyncPipes` is a set and its wait.
const SINGLE_LINES: [(&str, Kind); 5] = [
    ("PipeBarrier<", Kind::Barrier),
    ("SyncAll<", Kind::Barrier),
    ("WaitFlag<", Kind::Wait),
    ("SyncPipes<", Kind::SetAndWait),
    ("CrossCoreWaitFlag(", Kind::CrossCoreWait),
];

pub struct Mutant {
    pub kind: Kind,
    /// Counted from 1.
    pub lines: Vec<usize>,
    context: String,
}

impl fmt::Display for Mutant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, lines, context) = (self.kind, &self.lines, &self.context);
        write!(formatter, "{kind:?} at {lines:?}: {context}")
    }
}

pub struct Source(String);

impl Source {
    pub fn new(text: String) -> Self {
        Self(text)
    }

    fn lines(&self) -> impl Iterator<Item = (usize, &str)> {
        (1..).zip(self.0.lines().map(str::trim))
    }

    fn mutant(&self, kind: Kind, lines: Vec<usize>) -> Mutant {
        let context: Vec<_> = self
            .lines()
            .skip(lines[0] - 1)
            .take(2)
            .map(|it| it.1)
            .collect();
        let context = context.join(" ");
        Mutant {
            kind,
            lines,
            context,
        }
    }

    /// Each barrier and wait alone, and all the sets and waits of each cross-core flag together.
    pub fn mutants(&self) -> Vec<Mutant> {
        let (mut mutants, mut flags) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (number, line) in self.lines() {
            let single = SINGLE_LINES
                .iter()
                .find(|(start, _)| line.starts_with(start));
            mutants.extend(single.map(|&(_, kind)| self.mutant(kind, vec![number])));
            if line.starts_with("CrossCore") {
                let id = line.split(['(', ')']).nth(1);
                flags.entry(id).or_default().push(number);
            }
        }
        let pairs = flags.into_values();
        mutants.extend(pairs.map(|lines| self.mutant(Kind::CrossCoreSetAndWait, lines)));
        mutants
    }

    /// The text with these lines passed through `change`. No line moves.
    fn edited(&self, lines: &[usize], change: impl Fn(&str) -> String) -> String {
        let edit = |(number, line): (usize, &str)| match lines.contains(&number) {
            true => change(line) + "\n",
            false => format!("{line}\n"),
        };
        self.lines().map(edit).collect()
    }

    pub fn without(&self, lines: &[usize]) -> String {
        self.edited(lines, |_| String::new())
    }

    /// Each line of a mutant runs unless [`SWITCHES`] lists it, and says so the first time.
    pub fn with_switches(&self) -> String {
        let lines: Vec<_> = self.mutants().into_iter().flat_map(|it| it.lines).collect();
        let text = self.edited(&lines, |line| {
            format!("if (IsOn<__LINE__>()) {{ {}", line.replacen(';', "; }", 1))
        });
        format!(
            r#"template <int LINE> bool IsOn(); {text}
            #include <stdlib.h>
            #include <string.h>
            template <int LINE> bool IsOn() {{
                static char name[16];
                if (!*name) fprintf(stderr, "{EXECUTED}%d\n", LINE), sprintf(name, "[%d]", LINE);
                return !strstr(getenv("{SWITCHES}"), name);
            }}"#
        )
    }

    /// For each queue that loads into UB, the text in which that is a VECOUT queue.
    pub fn with_loads_through_vecout(&self) -> Vec<(Mutant, String)> {
        let queues = (self.lines()).filter(|(_, line)| line.starts_with("TQue<TPosition::VECIN"));
        let misroute = |(number, _)| {
            let text = self.edited(&[number], |line| line.replace("VECIN", "VECOUT"));
            (self.mutant(Kind::LoadThroughVecOut, vec![number]), text)
        };
        queues.map(misroute).collect()
    }
}

/// The lines with a switch that a run reached.
pub fn executed_lines(stderr: &str) -> BTreeSet<usize> {
    let numbers = stderr
        .lines()
        .filter_map(|line| line.strip_prefix(EXECUTED));
    numbers.map(|number| number.parse().unwrap()).collect()
}
