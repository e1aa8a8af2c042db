//! Tiles that span several matrices: copies by index, and statements on each matrix.

use tilepipe_tile::expr::Max;

use super::prelude::*;
use crate::script::pick;

/// Fills the window with rows of many matrices.
#[derive(Clone, Copy, Debug)]
pub enum Load {
    Stacked,
    Indexed,
    Paged,
}

impl Step for Load {
    fn random(author: &mut Author) -> Option<Self> {
        Some(pick(
            &mut author.random,
            &[Self::Stacked, Self::Indexed, Self::Paged],
        ))
    }

    fn declare<'a, B: Backend + 'a>(&'a self, _: &Pipe<'_, B>, _: &Layout) -> Action<'a, B> {
        Box::new(move |core, at| {
            let (pages, order) = (at.state.pages, &at.state.order);
            let rows = match self {
                Self::Stacked => pages.stacked().unwrap().matrix(0),
                Self::Indexed => pages.indexed(order).unwrap().across([0, 2], [0.into()]),
                Self::Paged => pages.paged(order, 1).unwrap().matrix(0),
            };
            core.copy(at.tiles()[0], at.part.of(rows));
        })
    }
}

/// Treats the window as matrices of `height` rows.
#[derive(Debug)]
pub struct EachMatrix {
    height: usize,
    multiplies: bool,
}

impl Step for EachMatrix {
    fn random(author: &mut Author) -> Option<Self> {
        Some(Self {
            height: author.random.usize(1..5),
            multiplies: author.random.bool(),
        })
    }

    fn declare<'a, B: Backend + 'a>(&'a self, _: &Pipe<'_, B>, _: &Layout) -> Action<'a, B> {
        Box::new(move |core, at| {
            let [rows, cols] = at.part.shape();
            let count = rows / self.height;
            let [tile, other] =
                [at.tiles()[0], at.other_tile()].map(|it| it.corner((count * self.height, cols)));
            if self.multiplies {
                // Sums of products of small whole numbers are exact, with or without an FMA.
                core.set(other, select(other.gt(0.0), 3.0, -1.0));
                let inner = cols.min(self.height);
                let (left, right) = (
                    other.corner((count * self.height, inner)),
                    other.corner((count * inner, cols)),
                );
                core.multiply_matrices(count, tile, left, right);
            } else {
                let peaks = core.reduce_matrices(Max, count, other.corner((count, cols)), tile);
                core.set(tile, tile - peaks.per_matrix());
            }
        })
    }
}
