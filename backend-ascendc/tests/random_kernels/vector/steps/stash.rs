//! State that a core keeps in a workspace.

use super::prelude::*;

/// Copies a tile to another by way of the core's own part of a workspace, which all its tasks use,
/// and of a scratch tile of this step's.
#[derive(Debug)]
pub struct Stash;

impl Step for Stash {
    fn random(author: &mut Author) -> Option<Self> {
        author.reserve::<f32>(author.layout.block).map(|()| Self)
    }

    fn declare<'a, B: Backend + 'a>(
        &'a self,
        pipe: &Pipe<'_, B>,
        layout: &Layout,
    ) -> Action<'a, B> {
        let landing = pipe.scratch::<f32>("landing", layout.block);
        Box::new(move |core, at| {
            let own = at.part.of(at.state.stash.matrix(core.block_index()));
            let ([to, a, _], landing) = (at.tiles(), landing.corner(at.part.shape()));
            core.copy(own, a);
            core.copy(landing, own);
            core.set(to, landing + 1.0);
        })
    }
}
