//! Which elements of a tensor have been written, for the emulator.

use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::{DType, Error, Result};

use super::window::Window;

/// One flag for each element, in row-major order. It grows as far as the writes reach.
#[derive(Default)]
pub struct Coverage(Vec<bool>);

impl Coverage {
    /// Makes room for a whole tensor's flags, so that marking cannot run out of memory.
    pub fn reserve(&mut self, name: &str, shape: &[usize]) -> Result<()> {
        let missing = shape.iter().product::<usize>() - self.0.len();
        self.0.try_reserve_exact(missing).map_err(|_| {
            Error::from(ArgumentError::Allocation {
                name: format!("the emulator's record of {name}"),
                shape: shape.to_vec(),
                dtype: DType::Bool,
            })
        })
    }

    pub fn mark(&mut self, window: &Window) {
        if self.0.len() <= window.last {
            self.0.resize(window.last + 1, false);
        }
        for row in rows(window) {
            self.0[row]
                .iter_mut()
                .step_by(window.pitches[1].max(1))
                .for_each(|flag| *flag = true);
        }
    }

    pub fn first_gap_in(&self, window: &Window) -> Option<usize> {
        let mut elements = rows(window).flat_map(|row| row.step_by(window.pitches[1].max(1)));
        elements.find(|&element| self.0.get(element) != Some(&true))
    }

    /// The first of `elements` that is unwritten, and how many are.
    pub fn gaps(&self, elements: usize) -> Option<(usize, usize)> {
        let count = elements - self.0.iter().filter(|&&flag| flag).count();
        (count > 0).then(|| {
            (
                self.0
                    .iter()
                    .position(|&flag| !flag)
                    .unwrap_or(self.0.len()),
                count,
            )
        })
    }
}

fn rows(window: &Window) -> impl Iterator<Item = std::ops::Range<usize>> {
    let Window {
        first,
        counts,
        pitches,
        ..
    } = *window;
    let starts = (0..counts[0]).map(move |row| first + row * pitches[0]);
    starts.map(move |start| start..start + (counts[1] - 1) * pitches[1] + 1)
}
