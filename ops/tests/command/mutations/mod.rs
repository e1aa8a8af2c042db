//! The host model shows which barriers and flags of emitted softmax and attention are needed.
//!
//! A build for each deleted line would take minutes. So each line gets a switch that the
//! environment turns off, and only a few of each kind are deleted from the text as well.

mod source;

use std::collections::BTreeSet;
use std::process::Command;

use half::f16;
use safetensors::Dtype;
use source::{Kind, Mutant, SWITCHES, Source};

use crate::support::{Case, Finished, Folder, PROGRAM};

/// An emitted project, and inputs that take it along its paths.
struct Subject {
    folder: Folder,
    source: Source,
    inputs: usize,
}

impl Subject {
    /// The kernel is planned for the first case.
    fn new(cases: &[Case]) -> Self {
        let folder = Folder::new();
        for (input, case) in cases.iter().enumerate() {
            folder.write(&format!("{input}.safetensors"), case.bytes());
        }
        (folder.tilepipe("emit 0.safetensors -o project")).assert_status(0);
        let source = Source::new(String::from_utf8(folder.read("project/kernel.asc")).unwrap());
        let inputs = cases.len();
        Self {
            folder,
            source,
            inputs,
        }
    }

    fn install(&self, text: &str) {
        self.folder.write("project/kernel.asc", text);
    }

    fn run(&self, input: usize, switched_off: &[usize]) -> Finished {
        let line = format!("run {input}.safetensors -o out --backend ascendc --project project");
        let lines: String = switched_off
            .iter()
            .map(|line| format!("[{line}]"))
            .collect();
        let mut command = Command::new(PROGRAM);
        (self.folder).execute(command.args(line.split(' ')).env(SWITCHES, lines))
    }

    /// The mutants that no input stops, and the first input to stop each of the others.
    fn switch_off_each(&self) -> (Vec<Mutant>, Vec<(Mutant, usize)>) {
        self.install(&self.source.with_switches());
        let executed: Vec<BTreeSet<usize>> = (0..self.inputs)
            .map(|input| source::executed_lines(&self.run(input, &[]).assert_status(0).stderr))
            .collect();
        let (mut survivors, mut stopped) = (Vec::new(), Vec::new());
        for mutant in self.source.mutants() {
            let executes = |&input: &usize| {
                !executed[input].is_disjoint(&mutant.lines.iter().copied().collect())
            };
            let inputs: Vec<_> = (0..self.inputs).filter(executes).collect();
            let stops = |&&input: &&usize| is_stopped(&self.run(input, &mutant.lines), &mutant);
            match inputs.iter().find(stops) {
                Some(&input) => {
                    if input != inputs[0] {
                        println!("takes input {input}: {mutant}");
                    }
                    stopped.push((mutant, input));
                }
                None if inputs.is_empty() => println!("not executed: {mutant}"),
                None => survivors.push(mutant),
            }
        }
        (survivors, stopped)
    }

    /// Runs every mutation, and returns the survivors.
    fn survivors(&self) -> Vec<Mutant> {
        let (survivors, stopped) = self.switch_off_each();
        let mut kinds = BTreeSet::new();
        for (mutant, input) in stopped.iter().filter(|(it, _)| kinds.insert(it.kind)) {
            self.install(&self.source.without(&mutant.lines));
            assert!(is_stopped(&self.run(*input, &[]), mutant), "{mutant}");
        }
        let misrouted = self.source.with_loads_through_vecout();
        assert!(!stopped.is_empty() && !misrouted.is_empty());
        for (mutant, text) in &misrouted {
            self.install(text);
            assert!(is_stopped(&self.run(0, &[]), mutant), "{mutant}");
        }
        println!("{} are stopped", stopped.len() + misrouted.len());
        survivors.iter().for_each(|it| println!("survives: {it}"));
        survivors
    }
}

/// A run that fails must do so with status 1, and name two accesses and their lines. Without a
/// cross-core flag, the model may first meet a flag that nothing waits for, or an unwritten slot.
fn is_stopped(run: &Finished, mutant: &Mutant) -> bool {
    if run.status == Some(0) {
        return false;
    }
    let is_access = |line: &&str| line.contains("kernel.asc:") && line.contains(" on pipe ");
    let accesses = run.stderr.lines().filter(is_access).count();
    let is_cross_core = matches!(mutant.kind, Kind::CrossCoreWait | Kind::CrossCoreSetAndWait);
    let breaks = |rule| run.stderr.contains(rule);
    let is_met_earlier = is_cross_core && (breaks("rule 27:") || breaks("rule 16:"));
    assert!(
        run.status == Some(1) && (accesses == 2 || is_met_earlier),
        "{mutant}\n{}",
        run.stderr
    );
    true
}

fn with_halves(case: Case, name: &str, shape: &[usize]) -> Case {
    let value = |index| f16::from_f32((index % 17) as f32 / 8.0 - 1.0);
    let elements: Vec<_> = (0..shape.iter().product()).map(value).collect();
    case.tensor(name, Dtype::F16, shape, &elements)
}

fn assert_no_survivor(cases: &[Case]) {
    assert!(Subject::new(cases).survivors().is_empty());
}

/// Rows that fit a tile and rows that do not, with one task for each core and with several.
/// The first shape is large enough for a tile of many rows.
#[test]
fn softmax_of_rows() {
    let shapes = [[1200, 300], [40, 300], [40, 1100], [1200, 70], [1200, 520]];
    assert_no_survivor(&shapes.map(|shape| with_halves(Case::of("softmax"), "x", &shape)));
}

#[test]
fn softmax_of_columns() {
    let case = |shape: [usize; 3]| {
        Case::of("softmax")
            .set("axis", "1")
            .filled("x", &shape, 1.0)
    };
    assert_no_survivor(&[[2, 40, 70], [2, 700, 9], [50, 3, 9], [50, 300, 9]].map(case));
}

/// Several blocks of keys, several tasks for each core, and queries that see no key.
const ATTENTION_LENGTHS: [[usize; 3]; 3] = [[1, 130, 2100], [100, 40, 40], [25, 130, 1]];

/// The lowering cannot tell which of attention's branches follow one another, so it orders more than
/// these inputs need. That number must not grow.
fn assert_few_survivors(most: usize, cases: &[Case]) {
    assert!(Subject::new(cases).survivors().len() <= most);
}

#[test]
fn causal_f16_attention() {
    assert_few_survivors(
        10,
        &ATTENTION_LENGTHS.map(|[heads, queries, keys]| {
            let case = Case::of("attention").set("causal", "bottom-right");
            let case = with_halves(case, "q", &[1, heads, queries, 64]);
            let case = with_halves(case, "k", &[1, heads, keys, 64]);
            with_halves(case, "v", &[1, heads, keys, 64])
        }),
    );
}

/// Its heads take the cube more than one step.
#[test]
fn masked_f32_attention() {
    assert_few_survivors(
        7,
        &ATTENTION_LENGTHS.map(|[heads, queries, keys]| {
            (Case::of("attention").set("causal", "bottom-right"))
                .filled("q", &[1, heads, queries, 128], 0.5)
                .filled("k", &[1, heads, keys, 128], 0.25)
                .filled("v", &[1, heads, keys, 128], 2.0)
                .filled("mask", &[queries, keys], -1.0)
        }),
    );
}
