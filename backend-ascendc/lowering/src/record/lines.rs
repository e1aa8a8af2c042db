//! Recording sorts and cumulative sums.

use super::{Recorder, Symbol};
use crate::Statement;
use crate::recorded::{Lines, Work};
use tilepipe_tile::Result;
use tilepipe_tile::backend::{LineOperation, LineStatement};

impl Recorder {
    pub(super) fn record_lines(&self, statement: &LineStatement<Symbol>) -> Result<()> {
        let site = statement.site;
        let source = self.operand(site, &statement.source)?;
        let mut written = [None; 3];
        for (position, operand) in statement.written().into_iter().enumerate() {
            let Some((operand, shape)) = operand else {
                continue;
            };
            let view = self.result(site, &operand, self.values(shape)?)?;
            let may_replace = position == 0 && statement.operation == LineOperation::CumulativeSum;
            self.keep_apart(site, [source, view], may_replace)?;
            for other in written.into_iter().flatten() {
                self.keep_apart(site, [other, view], false)?;
            }
            written[position] = Some(view);
        }
        let [results, indices, carry] = written;
        self.push(Statement::Work(Work::Lines(Box::new(Lines {
            site,
            operation: statement.operation,
            axis: statement.axis,
            source,
            results: results.expect("every statement has results"),
            indices,
            carry,
        }))));
        Ok(())
    }
}
