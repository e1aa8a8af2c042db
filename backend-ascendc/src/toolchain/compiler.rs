//! Finding a compiler and calling it.

use std::env;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};

use super::error::{AtPath, ToolchainError};

/// A compiler that is known to start.
#[derive(Clone, Debug, Hash)]
pub(super) struct Compiler {
    program: PathBuf,
    arguments: Vec<String>,
    /// Part of every cache key, so that an upgrade rebuilds.
    version: String,
}

impl Compiler {
    /// `CXX` if it is set, else the first usual name on the path.
    pub(super) fn system() -> Result<Self, ToolchainError> {
        let tried = match env::var("CXX") {
            Ok(command) if !command.trim().is_empty() => vec![command],
            _ => ["c++", "g++", "clang++"].map(String::from).to_vec(),
        };
        Self::first_of(&tried).ok_or(ToolchainError::NoCompiler { tried })
    }

    /// `bisheng` on the path, or in the CANN installation that the environment names.
    pub(super) fn bisheng() -> Result<Self, ToolchainError> {
        let mut tried = vec!["bisheng".to_owned()];
        tried.extend(env::var("ASCEND_HOME_PATH").map(|home| format!("{home}/bin/bisheng")));
        Self::first_of(&tried).ok_or(ToolchainError::NoCann { tried })
    }

    pub(super) fn first_of(commands: &[String]) -> Option<Self> {
        commands.iter().find_map(|command| Self::probe(command))
    }

    /// A command is a path, or words as in `ccache g++`.
    fn probe(command: &str) -> Option<Self> {
        let words: Vec<&str> = if Path::new(command).is_file() {
            vec![command]
        } else {
            command.split_whitespace().collect()
        };
        let (program, arguments) = words.split_first()?;
        let mut compiler = Self {
            // The compiler runs in another folder, where a relative path would mean something else.
            program: if program.contains('/') {
                path::absolute(program).ok()?
            } else {
                program.into()
            },
            arguments: arguments.iter().map(|&word| word.to_owned()).collect(),
            version: String::new(),
        };
        let output = compiler.command().arg("--version").output().ok()?;
        compiler.version = String::from_utf8_lossy(&output.stdout).into_owned();
        output.status.success().then_some(compiler)
    }

    pub(super) fn version(&self) -> &str {
        &self.version
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).stdin(Stdio::null());
        command
    }

    /// Runs the compiler in `folder`, and returns the path of the file that it makes there.
    pub(super) fn run(
        &self,
        folder: &Path,
        add_arguments: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Result<PathBuf, ToolchainError> {
        let made = folder.join(".made");
        let mut command = self.command();
        add_arguments(command.current_dir(folder))
            .arg("-o")
            .arg(&made);
        run_step(&mut command).map(|()| made)
    }
}

/// Runs one step of a build. If it fails, the error has all that it printed.
pub(super) fn run_step(command: &mut Command) -> Result<(), ToolchainError> {
    let output = command.output().at(command.get_program().as_ref())?;
    if output.status.success() {
        return Ok(());
    }
    let diagnostics =
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    Err(ToolchainError::Compile { diagnostics })
}
