//! `tilepipe profile`.

use crate::command::arguments::Profile;
use crate::command::failure::{Failure, Outcome};

pub fn profile(_: &Profile) -> Outcome {
    Err(Failure::bad_input("profile is not built yet"))
}
