//! Reductions of each row or column.

use tilepipe_tile::expr::{Along, Max, Min, PerCol, PerRow, Reduction, Sum};

use super::prelude::*;

#[derive(Debug)]
pub struct Reduce(Reduction, Axis);

impl Step for Reduce {
    fn random(author: &mut Author) -> Option<Self> {
        let reduction = author.pick(&[Reduction::Sum, Reduction::Max, Reduction::Min]);
        Some(Self(reduction, author.axis()))
    }

    fn declare<'a, B: Backend + 'a>(&'a self, _: &Pipe<'_, B>, _: &Layout) -> Action<'a, B> {
        Box::new(|core, at| match self.1 {
            Axis::Row => self.run(core, at, PerRow),
            Axis::Col => self.run(core, at, PerCol),
        })
    }
}

impl Reduce {
    fn run<B: Backend>(&self, core: Core<'_, B, Vector>, at: &At<'_, B>, along: impl Along) {
        let ([_, values, _], results) = (at.tiles(), at.line(self.1));
        let whole_numbers = values.to_int().max(-99).min(99).to_float();
        match self.0 {
            Reduction::Sum => core.reduce(Sum, along, results, whole_numbers),
            Reduction::Max => core.reduce(Max, along, results, values),
            _ => core.reduce(Min, along, results, values),
        };
    }
}

#[derive(Debug)]
pub struct SetAndReduce(Axis);

impl Step for SetAndReduce {
    fn random(author: &mut Author) -> Option<Self> {
        Some(Self(author.axis()))
    }

    fn declare<'a, B: Backend + 'a>(&'a self, _: &Pipe<'_, B>, _: &Layout) -> Action<'a, B> {
        Box::new(|core, at| {
            let ([to, a, _], [rows, cols]) = (at.tiles(), at.lines());
            match self.0 {
                Axis::Row => _ = core.set_and_reduce(to, Max, PerRow, rows, a - cols.per_col()),
                Axis::Col => _ = core.set_and_reduce(to, Min, PerCol, cols, a - rows.per_row()),
            }
        })
    }
}
