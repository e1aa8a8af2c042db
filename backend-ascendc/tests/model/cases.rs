//! Runs every case of the programs in `programs/`, which `harness.h` describes.

use std::fs;
use std::path::Path;

use tilepipe_ascendc::toolchain::{Output, Program, Sources, Toolchain, ToolchainError};

/// One file of cases, built.
pub struct Suite {
    file: String,
    text: String,
    pub program: Program,
}

impl Suite {
    pub fn build(name: &str) -> Self {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/model/programs");
        let read = |file: &str| fs::read_to_string(folder.join(file)).unwrap();
        let file = format!("{name}.cpp");
        let text = read(&file);
        let sources = Sources::new()
            .file(&file, &text)
            .file("harness.h", read("harness.h"));
        let built = Toolchain::host_model().and_then(|toolchain| toolchain.build(&sources));
        let program = built.unwrap_or_else(|error| panic!("{error}"));
        let program = program.auto_sync(false).variable("TILEPIPE_MODEL_WARN", "");
        Self {
            file,
            text,
            program,
        }
    }

    /// The `file:line:` of each line that is marked `// reported` in the case starting at `first`.
    fn reported_sites(&self, first: usize) -> Vec<String> {
        (self.text.lines().zip(1..).skip(first))
            .take_while(|(line, _)| *line != "}" && !line.starts_with("FAULT("))
            .filter(|(line, _)| line.ends_with("// reported"))
            .map(|(_, number)| format!("{}:{number}:", self.file))
            .collect()
    }

    /// What is wrong with one case of the program's list, if anything.
    fn problem(&self, listed: &str) -> Option<String> {
        let [name, line, heading, message] = listed.split('\t').collect::<Vec<_>>()[..] else {
            return Some(format!("bad listing {listed:?}"));
        };
        if let Err(error) = self.program.run([name]) {
            return Some(format!("{name} must pass: {error}"));
        }
        if heading.is_empty() {
            return None;
        }
        let mut wanted = self.reported_sites(line.parse().unwrap());
        wanted.extend([format!("host model fault: {heading}"), message.to_owned()]);
        match self.program.run([name, "broken"]) {
            Err(ToolchainError::Fault { report, .. }) => {
                let missing = wanted.iter().find(|part| !report.contains(*part))?;
                Some(format!("{name}: {missing:?} is not in\n{report}"))
            }
            other => Some(format!("{name} must fault, and gave {other:?}")),
        }
    }

    fn listing(&self) -> String {
        self.program
            .run::<&str>([])
            .as_ref()
            .map(Output::stdout)
            .unwrap()
    }
}

fn check(name: &str) {
    let suite = Suite::build(name);
    let listing = suite.listing();
    assert!(!listing.is_empty(), "{name} has no cases");
    let problems: Vec<String> = listing
        .lines()
        .filter_map(|case| suite.problem(case))
        .collect();
    assert!(problems.is_empty(), "{}", problems.join("\n\n"));
}

macro_rules! suites {
    ($($name:ident),*) => {
        $(#[test]
        fn $name() {
            check(stringify!($name));
        })*
    };
}

suites!(
    copies,
    vector,
    lines,
    cube,
    kernels,
    operand_rules,
    ordering_rules,
    queue_rules,
    cross_core_rules
);

#[test]
fn every_rule_has_a_failing_program() {
    let suites = [
        "operand_rules",
        "ordering_rules",
        "queue_rules",
        "cross_core_rules",
    ];
    let listing = suites.map(|name| Suite::build(name).listing()).concat();
    // Rule 17 is only ever a warning.
    for rule in (1..=29).filter(|&rule| rule != 17) {
        assert!(listing.contains(&format!("\trule {rule}:")), "rule {rule}");
    }
}
