//! Guessing which inputs the next launches will read, for idle helpers to prefetch.
//!
//! A model reads the same weights in the same order for every token, and they are too many to stay
//! in cache. Memory would stand idle during the small ops between two products.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;

use tilepipe_tile::AnyView;

use crate::Isa;
use crate::pool::CACHE_LINE;
use crate::simd::{Simd, Task};

/// Smaller inputs are not worth remembering.
const LEAST_BYTES: usize = 32 << 10;
/// The inputs that a thread remembers before it starts afresh.
const MOST_INPUTS: usize = 4096;
/// How many inputs ahead a forecast reaches.
const DEPTH: usize = 4;
/// A helper looks for new work after each piece.
const PIECE: usize = 1024;

/// The addresses of inputs that are due and have left the caches. They are only ever prefetched,
/// so they may dangle.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Forecast([Range<usize>; DEPTH]);

#[derive(Default)]
struct History {
    /// By address.
    inputs: HashMap<usize, Input>,
    latest: usize,
    /// The bytes of all inputs so far.
    clock: u64,
}

#[derive(Default)]
struct Input {
    bytes: usize,
    /// The address of the input that came after it last time.
    successor: usize,
    read_at: u64,
    /// Whether more than a cache's worth was read between its last two uses.
    was_evicted: bool,
}

thread_local!(static HISTORY: RefCell<History> = RefCell::default());

impl Forecast {
    /// Notes that this thread now launches a kernel on `inputs`.
    pub fn after(inputs: impl Iterator<Item = Range<usize>>) -> Self {
        let mut inputs = inputs.filter(|it| it.len() >= LEAST_BYTES).peekable();
        if inputs.peek().is_none() {
            return Self::default();
        }
        let forecast = HISTORY.try_with(|history| {
            let history = &mut *history.borrow_mut();
            inputs.for_each(|input| history.note(input, crate::caches::near_bytes()));
            history.forecast()
        });
        forecast.unwrap_or_default()
    }

    /// Prefetches for helper number `thread` of `threads`, until it `is_needed`.
    pub fn prefetch(&self, place: [usize; 2], is_needed: impl Fn() -> bool) {
        let Ok(isa) = Isa::detect() else { return };
        let _ = self
            .pieces(place)
            .try_for_each(|start| (!is_needed()).then(|| isa.dispatch(Piece(start))));
    }

    /// Threads take equal shares of a tensor, in order. The caller has no time to fetch its own, so
    /// the helpers take turns at that.
    fn pieces(&self, [thread, threads]: [usize; 2]) -> impl Iterator<Item = usize> {
        let pieces = self.0.iter().flat_map(move |input| {
            let share = input.len() / threads;
            (0..share / PIECE).flat_map(move |piece| {
                let callers = input.start + piece * PIECE;
                let is_my_turn = piece % (threads - 1) == thread - 1;
                [callers + thread * share, callers]
                    .into_iter()
                    .take(1 + usize::from(is_my_turn))
            })
        });
        // What goes beyond the helper's own cache stays in the shared one.
        pieces.take(4 * crate::caches::second_level_bytes() / PIECE)
    }
}

/// The memory of `view` if that is one run, and else none.
pub fn addresses(view: &AnyView<'_>) -> Range<usize> {
    let (mut elements, mut reach) = (1_usize, 1_usize);
    for (&len, &stride) in view.shape().iter().zip(view.strides()) {
        elements = elements.saturating_mul(len);
        reach = reach.saturating_add(len.saturating_sub(1).saturating_mul(stride as usize));
    }
    let (start, dense) = (
        view.as_ptr().addr(),
        if reach == elements { elements } else { 0 },
    );
    start..start.saturating_add(dense.saturating_mul(view.dtype().size()))
}

impl History {
    fn note(&mut self, addresses: Range<usize>, cache_bytes: usize) {
        if self.inputs.len() >= MOST_INPUTS {
            self.inputs.clear();
        }
        if let Some(latest) = self.inputs.get_mut(&self.latest) {
            latest.successor = addresses.start;
        }
        let input = self.inputs.entry(addresses.start).or_default();
        input.was_evicted = input.bytes > 0 && self.clock - input.read_at > cache_bytes as u64;
        self.clock += addresses.len() as u64;
        (input.bytes, input.read_at) = (addresses.len(), self.clock);
        self.latest = addresses.start;
    }

    fn forecast(&self) -> Forecast {
        let mut input = self.inputs.get(&self.latest);
        Forecast(std::array::from_fn(|_| {
            let start = input.map_or(0, |it| it.successor);
            input = self.inputs.get(&start);
            (input.filter(|it| it.was_evicted)).map_or(0..0, |it| start..start + it.bytes)
        }))
    }
}

struct Piece(usize);

impl Task for Piece {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        for line in 0..PIECE / CACHE_LINE {
            simd.prefetch_far(std::ptr::without_provenance(self.0 + line * CACHE_LINE));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn weights(layer: usize) -> Range<usize> {
        1000 * (layer + 1)..1000 * (layer + 1) + 100
    }

    fn after_two_tokens(cache_bytes: usize) -> Forecast {
        let mut history = History::default();
        for layer in (0..6).cycle().take(2 * 6 + 4) {
            history.note(weights(layer), cache_bytes);
        }
        history.forecast()
    }

    #[test]
    fn weights_are_foreseen_in_their_order_unless_they_stay_in_cache() {
        assert_eq!(after_two_tokens(499), Forecast([4, 5, 0, 1].map(weights)));
        assert_eq!(after_two_tokens(500), Forecast::default());
    }

    #[test]
    fn the_helpers_fetch_each_piece_once() {
        let forecast = Forecast([PIECE..13 * PIECE, 0..0, 0..0, 0..0]);
        let mut all = Vec::from_iter((1..3).flat_map(|thread| forecast.pieces([thread, 3])));
        all.sort_unstable();
        assert_eq!(all, Vec::from_iter((1..13).map(|piece| piece * PIECE)));
    }
}
