//! Turning a failed run into a message that leads back to the Rust kernel.

use std::collections::BTreeSet;

use crate::toolchain::ToolchainError;
use crate::{Project, ProjectError};

/// The demo's exit status for tensors that it or the host function cannot take.
const REFUSED: i32 = 2;

pub(super) fn explain(error: ToolchainError, project: &Project) -> ProjectError {
    match error {
        ToolchainError::Fault { report, .. } => ProjectError::Fault {
            report: with_quoted_lines(report, project.kernel_source()),
        },
        ToolchainError::Failed { status, stderr, .. } if status.code() == Some(REFUSED) => {
            let reason = stderr.trim_end().to_owned();
            ProjectError::Refused { reason }
        }
        ToolchainError::Failed { .. } => ProjectError::Fault {
            report: error.to_string().trim_end().to_owned(),
        },
        other => other.into(),
    }
}

/// Appends the lines of `kernel.asc` that the report names, since a launch leaves no such file.
fn with_quoted_lines(mut report: String, source: &str) -> String {
    let number = |rest: &str| {
        rest.split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    };
    let named: BTreeSet<usize> = (report.split("kernel.asc:").skip(1))
        .filter_map(number)
        .collect();
    let lines: Vec<&str> = source.lines().collect();
    for number in named {
        let Some((_, earlier)) = lines.get(..number).and_then(<[_]>::split_last) else {
            continue;
        };
        // A comment that is too long for its line, such as the reason for a trap, stands above it.
        let is_comment = |line: &&&str| line.trim().starts_with("//");
        let comments = earlier.iter().rev().take_while(is_comment).count();
        let quoted = &lines[earlier.len() - comments..number];
        for (line, number) in quoted.iter().zip(number - comments..) {
            report += &format!("\n  {number:>4} | {}", line.trim());
        }
        let has_site = quoted.iter().any(|line| line.contains(".rs:"));
        if let Some(site) = rust_line(earlier).filter(|_| !has_site) {
            report += &format!("  (from {site})");
        }
    }
    report
}

/// The last Rust line that a comment gives within the function that `earlier` ends in.
fn rust_line<'a>(earlier: &[&'a str]) -> Option<&'a str> {
    let function = earlier.iter().rev();
    function
        .take_while(|line| !line.contains("__aicore__"))
        .filter_map(|line| line.split_once("//"))
        .find_map(|(_, comment)| comment.split(' ').find(|word| word.contains(".rs:")))
}
