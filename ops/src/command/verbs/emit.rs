//! `tilepipe emit`.

use crate::command::arguments::Emit;
use crate::command::failure::{Failure, Outcome};

pub fn emit(_: &Emit) -> Outcome {
    Err(Failure::bad_input("emit is not built yet"))
}
