//! Running the command in a folder of its own.

mod case;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

pub use case::Case;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_tilepipe");

const OLD_OUTPUT: &[u8] = b"an earlier result";

/// A temporary folder, which is the command's working directory.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A folder that holds `case` as `case.safetensors`.
    pub fn with(case: &Case) -> Self {
        let folder = Self::new();
        folder.write("case.safetensors", case.bytes());
        folder
    }

    /// A folder that holds the files that NumPy wrote.
    pub fn with_numpy_files() -> Self {
        let (folder, root) = (Self::new(), env!("CARGO_MANIFEST_DIR"));
        for entry in fs::read_dir(format!("{root}/tests/command/numpy")).unwrap() {
            let entry = entry.unwrap();
            fs::copy(entry.path(), folder.0.path().join(entry.file_name())).unwrap();
        }
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn entries(&self) -> usize {
        fs::read_dir(self.0.path()).unwrap().count()
    }

    /// Runs the command with these arguments, separated by spaces.
    pub fn tilepipe(&self, arguments: &str) -> Finished {
        self.execute(Command::new(PROGRAM).args(arguments.split_whitespace()))
    }

    /// Runs a shell script in which `$0` is the command.
    #[cfg(unix)]
    pub fn shell(&self, script: &str) -> Finished {
        self.execute(Command::new("sh").args(["-c", script, PROGRAM]))
    }

    pub fn execute(&self, command: &mut Command) -> Finished {
        let output = command.current_dir(self.0.path()).output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Finished {
            command: format!("{command:?}"),
            status: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// The outputs of a `run` that must succeed.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> Case {
        (self.tilepipe(&format!("run {arguments} -o result"))).assert_status(0);
        Case::parse(&self.read("result"))
    }

    /// Asserts that `run` gives status 2 and says `message`, and leaves its output as it was.
    #[track_caller]
    pub fn assert_refuses(&self, arguments: &str, message: &str) {
        self.assert_harmless(message, || {
            self.tilepipe(&format!("run {arguments} -o old"))
        });
    }

    /// The same for any `attempt` to write the file `old`.
    #[track_caller]
    pub fn assert_harmless(&self, message: &str, attempt: impl FnOnce() -> Finished) {
        self.write("old", OLD_OUTPUT);
        let entries = self.entries();
        attempt().assert_status(2).assert_says(message);
        assert_eq!(self.read("old"), OLD_OUTPUT);
        assert_eq!(self.entries(), entries, "a file was left behind");
    }
}

#[derive(Debug)]
pub struct Finished {
    command: String,
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn assert_status(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{self:#?}");
        self
    }

    /// Asserts that either stream holds `text`.
    #[track_caller]
    pub fn assert_says(self, text: &str) -> Self {
        let (command, said) = (&self.command, format!("{}{}", self.stdout, self.stderr));
        assert!(
            said.contains(text),
            "{command} said\n{said}\nand not\n{text}"
        );
        self
    }

    pub fn last_line(&self) -> &str {
        self.stdout.lines().last().unwrap_or_default()
    }
}
