//! A statement may write the very elements that it reads, but may not overlap them in another way.

use super::Recorder;
use super::bounds::name_of;
use crate::recorded::{Assignment, Input, View};
use crate::{Scalars, Value};
use tilepipe_tile::backend::Spread;
use tilepipe_tile::error::AccessError;
use tilepipe_tile::expr::Comparison::{Equal, LessOrEqual};
use tilepipe_tile::{Result, Site};

impl Recorder {
    /// Refuses a statement that is known to break the rule, and checks one that may.
    pub(super) fn check_overlap(&self, assignment: &Assignment) -> Result<()> {
        let results = assignment.reduced.map(|(view, ..)| view);
        let check = |a: Option<View>, b: Option<View>, may_be_same| match a.zip(b) {
            // A transpose is taken before anything is written.
            Some((a, b)) if !a.is_transposed => {
                self.keep_apart(assignment.site, [a, b], may_be_same)
            }
            _ => Ok(()),
        };
        check(assignment.destination, results, false)?;
        for input in &assignment.inputs {
            let is_full = matches!(input, Input::Tile(_, Spread::Full));
            check(input.view(), assignment.destination, is_full)?;
            check(input.view(), results, false)?;
        }
        Ok(())
    }

    pub(super) fn keep_apart(&self, site: Site, views: [View; 2], may_be_same: bool) -> Result<()> {
        if views[0].base != views[1].base {
            return Ok(());
        }
        let is_legal = self.with_scalars(|scalars| {
            let are_apart = are_apart(scalars, views);
            if !may_be_same {
                return are_apart;
            }
            let [a, b] = views.map(|view| view.region.start);
            let [rows, cols] = [0, 1].map(|axis| scalars.compare(a[axis], Equal, b[axis]));
            let are_same = scalars.and(rows, cols);
            scalars.or(are_same, are_apart)
        });
        let name = self.with_program(|program| name_of(program, &views[0]));
        let fault = AccessError::Overlap { name };
        if self.is_violated(is_legal) {
            return Err(fault.into());
        }
        let side = self.running().side;
        self.check(site, side, is_legal, || fault.to_string());
        Ok(())
    }
}

/// Whether one view is empty, or ends before the other starts.
fn are_apart(scalars: &mut Scalars, [a, b]: [View; 2]) -> Value {
    let mut are_apart = scalars.constant(0);
    for (own, other) in [(a.region, b.region), (b.region, a.region)] {
        for axis in 0..2 {
            let end = scalars.add(own.start[axis], own.shape[axis]);
            let ends_before = scalars.compare(end, LessOrEqual, other.start[axis]);
            let is_empty = scalars.compare(own.shape[axis], Equal, 0);
            let either = scalars.or(ends_before, is_empty);
            are_apart = scalars.or(are_apart, either);
        }
    }
    are_apart
}
