//! The cube's part of a product: the sums of one block of the output.

use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::KLoop;
use tilepipe_tile::{Dequeued, Multiplies, QueueTile};

use super::factors::Factors;
use super::tiling::{MatmulPlan, Stagger};

type Sums<B, S> = QueueTile<B, S, Co1, Dequeued>;

pub(super) struct Multiplier<B: Backend, L: Multiplies<R>, R> {
    factors: Factors<B, L, R>,
    method: Method<B, L, R>,
}

enum Method<B: Backend, L: Multiplies<R>, R> {
    /// In steps along the inner axis.
    Steps(KLoop<B, L, R>, Option<Stagger<B>>),
    Panels(PanelLoop<B, L, R>),
}

impl<B: Backend, L: Multiplies<R>, R: Element> Multiplier<B, L, R> {
    pub fn declare(pipe: &Pipe<B>, plan: &MatmulPlan, factors: Factors<B, L, R>) -> Result<Self> {
        let method = match plan.spanned_panel {
            Some(width) => Method::Panels(PanelLoop::declare(pipe, plan, width, &factors)?),
            None => Method::Steps(
                factors.k_loop(pipe, plan.tiling),
                plan.stagger(pipe, factors.shape(), factors.groups),
            ),
        };
        Ok(Self { factors, method })
    }

    /// The sums of `block`, which start from `bias`. The caller frees them.
    pub fn sums(
        &self,
        cube: Core<B, Cube>,
        block: Block<B>,
        bias: Option<View<B, L::Sum, C2>>,
    ) -> Sums<B, L::Sum> {
        match &self.method {
            Method::Steps(k_loop, stagger) => {
                let (a, b) = self
                    .factors
                    .operands(block, Span::new(0, self.factors.inner()));
                let start = bias.map_or(Start::zero(), Start::bias);
                let first_step = stagger.map(|stagger| stagger.first_step(block));
                k_loop.product_from(cube, a, b, start, first_step)
            }
            Method::Panels(panels) => panels.sums(cube, &self.factors, block, bias),
        }
    }
}

/// Multiplies a few rows by several whole panels. A CPU takes about as long to set up a task as
/// to read a panel, so here the panels share one.
struct PanelLoop<B: Backend, L: Multiplies<R>, R> {
    /// The panels, one under another.
    panels: Global<B, R>,
    width: usize,
    left: (Queue<B, L, A1>, Queue<B, L, A2>),
    right: (Queue<B, R, B1>, Queue<B, R, B2>),
    sums: Queue<B, L::Sum, Co1>,
}

impl<B: Backend, L: Multiplies<R>, R: Element> PanelLoop<B, L, R> {
    fn declare(
        pipe: &Pipe<B>,
        plan: &MatmulPlan,
        width: usize,
        factors: &Factors<B, L, R>,
    ) -> Result<Self> {
        let [rows, inner, cols] = plan.tiling.shape();
        let (left, right) = ([rows, inner], [cols / width * inner, width]);
        Ok(Self {
            panels: factors.b.stacked()?,
            width,
            left: (pipe.queue("a_l1", left), pipe.queue("left_l0", left)),
            right: (pipe.queue("b_l1", right), pipe.queue("right_l0", right)),
            sums: pipe.queue("accumulator", [rows, cols]),
        })
    }

    fn sums(
        &self,
        cube: Core<B, Cube>,
        factors: &Factors<B, L, R>,
        block: Block<B>,
        bias: Option<View<B, L::Sum, C2>>,
    ) -> Sums<B, L::Sum> {
        let (inner, cols) = (factors.inner(), factors.packed_cols(block));
        let panels = Span::between(cols.start() / self.width, cols.end().div_ceil(self.width));
        let stacked = Span::new(panels.start() * inner, panels.len() * inner);
        let a = cube.fetch(&self.left.0, factors.left(block, Span::new(0, inner)));
        let b = cube.fetch(&self.right.0, self.panels.rows(stacked));
        let (left, right) = (cube.fetch(&self.left.1, &a), cube.fetch(&self.right.1, &b));
        let sums = cube.alloc(&self.sums, block.shape());
        cube.for_each(panels.len(), |cube, index| {
            let first = (panels.start() + index) * self.width;
            let part = Span::between(
                first.max(cols.start()),
                (first + self.width).min(cols.end()),
            );
            let from = |origin: Int<B>| Span::new(part.start() - origin, part.len());
            let panel = right
                .rows(Span::new(index * inner, inner))
                .cols(from(first));
            let start = bias.map_or(Start::zero(), |bias| {
                Start::bias(bias.cols(from(cols.start())))
            });
            cube.multiply(sums.cols(from(cols.start())), &left, panel, start)
        });
        cube.free((a, b, left, right));
        cube.deque(cube.enque(sums))
    }
}
