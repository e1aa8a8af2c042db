//! Why the command stops, and with which exit status.

use std::fmt::{self, Display};

use tilepipe_ascendc::ProjectError;
use tilepipe_tile::Error;
use tilepipe_tile::error::ErrorKind;

pub type Outcome<T = ()> = Result<T, Failure>;

#[derive(Debug)]
pub struct Failure {
    message: String,
    is_bad_input: bool,
    is_reported: bool,
}

impl Failure {
    /// The files or options are unusable.
    pub fn bad_input(message: impl Display) -> Self {
        Self {
            message: message.to_string(),
            is_bad_input: true,
            is_reported: false,
        }
    }

    /// A mismatch, or a fault in a kernel.
    pub fn fault(message: impl Display) -> Self {
        Self {
            is_bad_input: false,
            ..Self::bad_input(message)
        }
    }

    /// Says what the failure is about, such as a file.
    pub fn about(self, subject: impl Display) -> Self {
        let message = format!("{subject}: {}", self.message);
        Self { message, ..self }
    }

    /// Marks it as printed already, so that only its status is left to give.
    pub fn reported(self) -> Self {
        Self {
            is_reported: true,
            ..self
        }
    }

    pub fn is_reported(&self) -> bool {
        self.is_reported
    }

    pub fn status(&self) -> u8 {
        if self.is_bad_input { 2 } else { 1 }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::Argument(_) => Self::bad_input(error),
            _ if ProjectError::of(&error).is_some_and(|cause| !cause.is_fault()) => {
                Self::bad_input(error)
            }
            _ => Self::fault(error),
        }
    }
}

impl From<ProjectError> for Failure {
    fn from(error: ProjectError) -> Self {
        Error::from(error).into()
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::bad_input(error)
    }
}

impl Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}
