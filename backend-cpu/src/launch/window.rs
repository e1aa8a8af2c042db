//! A box of a tensor's elements, by their coordinates, whatever the tensor's strides.

use tilepipe_tile::MAX_RANK;

/// Every `step`-th number from `start` up to `end`. It is not empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Steps {
    pub start: usize,
    pub end: usize,
    pub step: usize,
}

impl Steps {
    /// `count` numbers, which is at least 1.
    #[inline]
    pub fn new(start: usize, count: usize, step: usize) -> Self {
        Self {
            start,
            end: start + (count - 1) * step + 1,
            step: if count > 1 { step } else { 1 },
        }
    }

    #[inline]
    pub fn single(start: usize) -> Self {
        Self::new(start, 1, 1)
    }

    #[inline]
    pub fn moved(self, offset: usize) -> Self {
        Self {
            start: self.start + offset,
            end: self.end + offset,
            ..self
        }
    }

    #[inline]
    pub fn count(self) -> usize {
        match self.step {
            1 => self.end - self.start,
            step => (self.end - self.start).div_ceil(step),
        }
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = usize> {
        (self.start..self.end).step_by(self.step)
    }
}

/// The coordinates along each axis. Beyond the tensor's axes they are 0.
pub type Window = [Steps; MAX_RANK];

/// A window, moved along `axis` by each of `shifts` in turn.
///
/// Unless the only shift is 0, the window has just the coordinate 0 on that axis.
#[derive(Clone, Copy)]
pub struct Windows<'a> {
    pub window: &'a Window,
    pub axis: usize,
    pub shifts: &'a [usize],
}

impl<'a> From<&'a Window> for Windows<'a> {
    #[inline]
    fn from(window: &'a Window) -> Self {
        Self {
            window,
            axis: 0,
            shifts: &[0],
        }
    }
}

/// All of a tensor, which is not empty.
pub fn whole(shape: &[usize]) -> Window {
    std::array::from_fn(|axis| Steps::new(0, shape.get(axis).copied().unwrap_or(1), 1))
}
