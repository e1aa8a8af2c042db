//! Scalars that are given at launch, read from GM or taken out of a tile.

use super::prelude::*;

/// Scales a tile by a run-time float, or shifts it, as another such float decides.
#[derive(Debug)]
pub struct Scalar([Source; 2]);

#[derive(Clone, Copy, Debug)]
enum Source {
    Launch(&'static str, f32),
    Tensor,
    /// The number of a tile to read.
    Tile(usize),
}

impl Step for Scalar {
    fn random(author: &mut Author) -> Option<Self> {
        Some(Self([(); 2].map(|()| {
            let name = format!("given_{}", author.random.u32(..)).leak();
            let given = Source::Launch(name, author.pick(&[-1.5, 0.0, 0.1, 3.0]));
            author.pick(&[given, Source::Tensor, Source::Tile(0), Source::Tile(1)])
        })))
    }

    fn declare<'a, B: Backend + 'a>(&'a self, pipe: &Pipe<'_, B>, _: &Layout) -> Action<'a, B> {
        let sources = self.0.map(|source| match source {
            Source::Launch(name, value) => (source, pipe.scalar(name, value).unwrap()),
            _ => (source, 0.0.into()),
        });
        Box::new(move |core, at| {
            let (tiles @ [to, a, _], x) = (at.tiles(), &at.state.x);
            let turn = at.task + at.step;
            let [rows, cols] = at.part.shape();
            core.when(rows.gt(0) & cols.gt(0), |core| {
                let [choice, value] = sources.map(|(source, given)| match source {
                    Source::Launch(..) => given,
                    Source::Tensor => core.read(x, x.matrix_shape().map(|length| turn % length)),
                    Source::Tile(tile) => core.get(tiles[tile], [turn % rows, turn * 5 % cols]),
                });
                core.branch(
                    choice.gt(0.0),
                    |core| _ = core.set(to, a * value),
                    |core| _ = core.set(to, a - value),
                );
            });
        })
    }
}
