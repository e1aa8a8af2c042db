//! What a launch's shapes must meet.

use std::panic::Location;

use super::Pipe;
use crate::backend::Requirement;
use crate::error::ArgumentError;
use crate::expr::Comparison;
use crate::{Backend, Coordinates, Element, Global, Int, Name, Result, RuntimeBool, Site};

impl<B: Backend> Pipe<'_, B> {
    /// Refuses the launch unless `found` compares so with `wanted`. `what` names `found`.
    #[track_caller]
    pub fn require(
        &self,
        what: impl Into<Name>,
        found: Int<B>,
        comparison: Comparison,
        wanted: impl Into<Int<B>>,
    ) -> Result<()> {
        let (site, what, wanted) = (Location::caller(), what.into(), wanted.into().0);
        self.host.require(Requirement {
            site,
            what,
            axis: None,
            found: found.0,
            comparison,
            wanted,
        })
    }

    /// Refuses the launch unless `tensor` has this shape.
    #[track_caller]
    pub fn require_shape<T: Element, A>(
        &self,
        tensor: &Global<B, T, A>,
        shape: &(impl Coordinates<B> + ?Sized),
    ) -> Result<()> {
        let site = Location::caller();
        shape.with(|shape| self.require_extents(site, tensor.name(), tensor.extents(), shape))
    }

    /// Whether the elements along the axes of `input` from `first` on follow each other in memory,
    /// so that they can be [flattened](Global::flattened).
    pub fn is_contiguous<T: Element>(&self, input: &Global<B, T>, first: usize) -> RuntimeBool<B> {
        let of = |id| RuntimeBool(self.host.is_contiguous(id, first..input.extents().len()));
        input.plain_id().map_or(false.into(), of)
    }

    fn require_extents(
        &self,
        site: Site,
        name: &'static str,
        extents: &[Int<B>],
        shape: &[Int<B>],
    ) -> Result<()> {
        if extents.len() != shape.len() {
            let (found, expected) = (extents.len(), shape.len());
            return Err(ArgumentError::Rank {
                tensor: name.into(),
                found,
                expected,
            }
            .into());
        }
        extents
            .iter()
            .zip(shape)
            .enumerate()
            .try_for_each(|(axis, (found, wanted))| {
                self.host.require(Requirement {
                    site,
                    what: name.into(),
                    axis: Some(axis),
                    found: found.0,
                    comparison: Comparison::Equal,
                    wanted: wanted.0,
                })
            })
    }
}
