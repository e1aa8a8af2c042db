//! Element-wise statements.

use tilepipe_tile::expr::call;

use super::prelude::*;
use crate::vector::formula::{self, Formula, Operation};

#[derive(Debug)]
pub struct Compute(Operands, Vec<Operation>);

/// The arguments of a formula.
#[derive(Clone, Copy, Debug)]
enum Operands {
    TilesAndRows,
    TileColsAndScalar,
    RowsColsAndScalar,
    IndicesAndTile,
}

impl Step for Compute {
    fn random(author: &mut Author) -> Option<Self> {
        use Operands::*;
        let operands = [
            TilesAndRows,
            TileColsAndScalar,
            RowsColsAndScalar,
            IndicesAndTile,
        ];
        Some(Self(
            author.pick(&operands),
            formula::random(&mut author.random),
        ))
    }

    fn declare<'a, B: Backend + 'a>(&'a self, _: &Pipe<'_, B>, _: &Layout) -> Action<'a, B> {
        Box::new(|core, at| {
            let ([to, a, b], [rows, cols]) = (at.tiles(), at.lines());
            let (formula, scalar) = (Formula(&self.1), at.scalar().to_float());
            let (rows, cols) = (rows.per_row(), cols.per_col());
            let (row, col) = (row_index().to_float(), col_index().to_float());
            match self.0 {
                Operands::TilesAndRows => core.set(to, call(formula, (a, b, rows))),
                Operands::TileColsAndScalar => core.set(to, call(formula, (a, cols, scalar))),
                Operands::RowsColsAndScalar => core.set(to, call(formula, (scalar, rows, cols))),
                Operands::IndicesAndTile => core.set(to, call(formula, (row, a, col))),
            };
        })
    }
}

/// Computes from a tile of a queue, which is then free to be overwritten.
#[derive(Debug)]
pub struct Fetch(Vec<Operation>);

impl Step for Fetch {
    fn random(author: &mut Author) -> Option<Self> {
        (author.is_queue_idle).then(|| Self(formula::random(&mut author.random)))
    }

    fn declare<'a, B: Backend + 'a>(&'a self, _: &Pipe<'_, B>, _: &Layout) -> Action<'a, B> {
        Box::new(|core, at| {
            let ([to, a, _], rows) = (at.tiles(), at.line(Axis::Row));
            let x = core.fetch(&at.state.input, at.part.of(at.state.x.tile(at.part.block)));
            core.set(to, call(Formula(&self.0), (&x, a, rows.per_row())));
            core.free(x);
        })
    }
}

/// Hides what lies above a diagonal.
#[derive(Debug)]
pub struct Triangle;

impl Step for Triangle {
    fn random(_: &mut Author) -> Option<Self> {
        Some(Self)
    }

    fn declare<'a, B: Backend + 'a>(&'a self, _: &Pipe<'_, B>, _: &Layout) -> Action<'a, B> {
        Box::new(|core, at| {
            let [to, a, _] = at.tiles();
            core.set(
                to,
                select((col_index() - row_index()).le(at.scalar()), a, -3.0),
            );
        })
    }
}
