//! Gathers from another tile.

use super::prelude::*;

#[derive(Debug)]
pub struct Gather {
    /// Whether the table's first row serves all.
    has_one_row: bool,
    indices: Indices,
}

#[derive(Clone, Copy, Debug)]
enum Indices {
    Mirrored,
    /// Numbers of a tile, which `min` and `max` are seen to keep in range.
    Clamped,
    /// Numbers of a tile, which are in range for a reason that the lowering cannot see.
    Selected,
    /// The same, and alike in every row.
    SelectedForColumns,
}

impl Step for Gather {
    fn random(author: &mut Author) -> Option<Self> {
        use Indices::*;
        Some(Self {
            has_one_row: author.random.bool(),
            indices: author.pick(&[Mirrored, Clamped, Selected, SelectedForColumns]),
        })
    }

    fn declare<'a, B: Backend + 'a>(&'a self, _: &Pipe<'_, B>, _: &Layout) -> Action<'a, B> {
        Box::new(|core, at| {
            let ([to, a, _], [rows, cols]) = (at.tiles(), at.part.shape());
            let rows = if self.has_one_row { rows.min(1) } else { rows };
            let (table, last) = (at.other_tile().rows(Span::new(0, rows)), (cols - 1).expr());
            let (each, line) = (a.to_int(), at.line(Axis::Col).per_col().to_int());
            match self.indices {
                Indices::Mirrored => core.set(to, table.gather(last - col_index())),
                Indices::Clamped => core.set(to, table.gather(each.max(0).min(last))),
                Indices::Selected => core.set(
                    to,
                    table.gather(select(each.ge(0) & each.le(last), each, 0)),
                ),
                Indices::SelectedForColumns => core.set(
                    to,
                    table.gather(select(line.ge(0) & line.le(last), line, last)),
                ),
            };
        })
    }
}
