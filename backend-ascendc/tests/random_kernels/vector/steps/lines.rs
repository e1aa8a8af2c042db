//! Transposes, searches, sorts and cumulative sums.

use tilepipe_tile::expr::Along;

use super::prelude::*;

#[derive(Debug)]
pub struct Lines(Work, Axis);

#[derive(Clone, Copy, Debug)]
enum Work {
    Transpose,
    Argmax,
    Argmin,
    /// The best `k`, where that is this number and a count.
    Rank {
        is_descending: bool,
        k: usize,
        more: Count,
    },
    Sum {
        has_carry: bool,
    },
}

impl Step for Lines {
    fn random(author: &mut Author) -> Option<Self> {
        let (flag, k, more) = (
            author.random.bool(),
            author.pick(&[0, 7, 999]),
            author.count(),
        );
        let rank = Work::Rank {
            is_descending: flag,
            k,
            more,
        };
        let (search, sum) = (
            if flag { Work::Argmax } else { Work::Argmin },
            Work::Sum { has_carry: flag },
        );
        let step = Self(
            author.pick(&[Work::Transpose, search, rank, sum]),
            author.axis(),
        );
        author
            .reserve::<i32>(step.indices(&author.layout))
            .map(|()| step)
    }

    fn declare<'a, B: Backend + 'a>(
        &'a self,
        pipe: &Pipe<'_, B>,
        layout: &Layout,
    ) -> Action<'a, B> {
        let indices = pipe.scratch::<i32>("indices", self.indices(layout));
        Box::new(move |core, at| match self.1 {
            Axis::Row => self.run(core, at, PerRow, &indices),
            Axis::Col => self.run(core, at, PerCol, &indices),
        })
    }
}

impl Lines {
    /// The capacity of its indices. For a sort, the most whose temporaries fit in every kernel.
    fn indices(&self, layout: &Layout) -> [usize; 2] {
        let [rows, cols] = layout.block;
        match self {
            Self(Work::Argmax | Work::Argmin, axis) => [1, layout.block[*axis as usize]],
            Self(Work::Rank { .. }, Axis::Row) => [rows, cols.min(200)],
            Self(Work::Rank { .. }, Axis::Col) => [rows.min(16), cols.min(16)],
            Self(Work::Transpose | Work::Sum { .. }, _) => [1, 1],
        }
    }

    fn run<B: Backend>(
        &self,
        core: Core<'_, B, Vector>,
        at: &At<'_, B>,
        along: impl Along,
        indices: &Scratch<B, i32>,
    ) {
        let ([to, a, b], line, [rows, cols]) = (at.tiles(), at.line(self.1), at.part.shape());
        match self.0 {
            Work::Transpose => {
                let square = [rows.min(cols).min(20); 2];
                core.set(to.corner(square), a.corner(square).t() - b.corner(square));
            }
            Work::Argmax | Work::Argmin => {
                let (line, indices) = match self.0 {
                    Work::Argmax => core.argmax(along, (line, indices), a),
                    _ => core.argmin(along, (line, indices), a),
                };
                core.set(line, line + indices.to_float());
            }
            Work::Rank {
                is_descending,
                k,
                more,
            } => {
                let ([height, width], k) = (indices.capacity(), at.count(core, more) + k);
                let mut shape = [rows.min(height), cols.min(width)];
                let (x, length) = (at.other_tile().corner(shape), 1 - self.1 as usize);
                shape[length] = k.max(0).min(shape[length]);
                let (to, indices) = match is_descending {
                    true => core.top_k(along, k, (to.corner(shape), indices), x),
                    false => core.bottom_k(along, k, (to.corner(shape), indices), x),
                };
                core.set(to, to + indices.to_float());
            }
            // Small whole numbers, whose sums are exact in any order.
            Work::Sum { has_carry } => {
                for tile in [a, line] {
                    core.set(tile, tile.to_int().max(-99).min(99).to_float());
                }
                match has_carry {
                    true => core.cumsum_from(along, line, to, a),
                    false => core.cumsum(along, to, a),
                };
            }
        }
    }
}
