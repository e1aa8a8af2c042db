//! Copies and products on the cube side.

use super::builder::Builder;
use super::recorded::{Product, Transfer};
use crate::Result;
use crate::error::ChipError;

/// A copy or a product on the cube side.
#[derive(Clone, Debug)]
pub enum CubeInstruction {}

pub(super) fn copy(_: &mut Builder<'_>, _: &Transfer) -> Result<()> {
    Err(ChipError::Unsupported("a copy on the cube side".into()).into())
}

pub(super) fn product(_: &mut Builder<'_>, _: &Product) -> Result<()> {
    Err(ChipError::Unsupported("a product".into()).into())
}
