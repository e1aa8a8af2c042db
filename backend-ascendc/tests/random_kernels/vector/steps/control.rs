//! Loops and branches.

use super::prelude::*;
use super::{Placed, declare};

#[derive(Debug)]
pub struct Branch(Count, [Vec<Placed>; 2]);

impl Step for Branch {
    fn random(author: &mut Author) -> Option<Self> {
        Some(Self(
            author.count(),
            [author.nested_steps()?, author.nested_steps()?],
        ))
    }

    fn declare<'a, B: Backend + 'a>(
        &'a self,
        pipe: &Pipe<'_, B>,
        layout: &Layout,
    ) -> Action<'a, B> {
        let [then, otherwise] = self.1.each_ref().map(|steps| declare(steps, pipe, layout));
        Box::new(move |core, at| {
            let condition = at.count(core, self.0).gt(0);
            core.branch(condition, |core| then(core, at), |core| otherwise(core, at));
        })
    }
}

#[derive(Debug)]
pub struct Repeat(Count, Vec<Placed>);

impl Step for Repeat {
    fn random(author: &mut Author) -> Option<Self> {
        Some(Self(author.count(), author.nested_steps()?))
    }

    fn declare<'a, B: Backend + 'a>(
        &'a self,
        pipe: &Pipe<'_, B>,
        layout: &Layout,
    ) -> Action<'a, B> {
        let body = declare(&self.1, pipe, layout);
        Box::new(move |core, at| {
            core.for_each(at.count(core, self.0), |core, step| {
                body(core, &At { step, ..*at })
            });
        })
    }
}

/// Counts up in a `fold`, and gives the steps the total.
#[derive(Debug)]
pub struct Fold(Count, Vec<Placed>);

impl Step for Fold {
    fn random(author: &mut Author) -> Option<Self> {
        Some(Self(author.count(), author.nested_steps()?))
    }

    fn declare<'a, B: Backend + 'a>(
        &'a self,
        pipe: &Pipe<'_, B>,
        layout: &Layout,
    ) -> Action<'a, B> {
        let body = declare(&self.1, pipe, layout);
        Box::new(move |core, at| {
            let (count, initial) = (at.count(core, self.0), [at.step, 1.into()]);
            let [step, _] = core.fold(count, initial, |_, step, [a, b]| [b, a + step]);
            body(core, &At { step, ..*at });
        })
    }
}

/// Adds the window of `x` to a tile, with `lead` loads in flight while the steps run.
#[derive(Debug)]
pub struct Prefetch {
    count: Count,
    lead: usize,
    steps: Vec<Placed>,
}

impl Step for Prefetch {
    fn random(author: &mut Author) -> Option<Self> {
        let was_idle = std::mem::replace(&mut author.is_queue_idle, false);
        let steps = was_idle.then(|| author.nested_steps());
        author.is_queue_idle = was_idle;
        Some(Self {
            count: author.count(),
            lead: author.random.usize(..author.layout.buffers),
            steps: steps??,
        })
    }

    fn declare<'a, B: Backend + 'a>(
        &'a self,
        pipe: &Pipe<'_, B>,
        layout: &Layout,
    ) -> Action<'a, B> {
        let body = declare(&self.steps, pipe, layout);
        Box::new(move |core, at| {
            let ([to, ..], input) = (at.tiles(), &at.state.input);
            core.pipeline(
                at.count(core, self.count),
                self.lead,
                |core, _| core.prefetch(input, at.part.of(at.state.x.tile(at.part.block))),
                |core, step| {
                    let x = core.deque_next(input, at.part.shape());
                    body(core, &At { step, ..*at });
                    core.set(to, to + &x);
                    core.free(x)
                },
            );
        })
    }
}
