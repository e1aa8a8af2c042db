//! A set of a tensor's elements, by their row-major numbers, whatever the tensor's strides.

/// `counts[0] × counts[1]` elements from `first`, `steps` apart along `axes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Window {
    /// First, so that windows sort by it.
    pub first: usize,
    pub last: usize,
    pub axes: [Option<u8>; 2],
    pub counts: [usize; 2],
    pub steps: [usize; 2],
    /// How far the element's number moves with each row and column.
    pub pitches: [usize; 2],
}

/// Coordinates along one axis.
#[derive(Clone, Copy)]
struct Progression {
    start: usize,
    count: usize,
    step: usize,
}

impl Window {
    /// The least window that starts at `first`.
    pub fn least_from(first: usize) -> Self {
        Self {
            first,
            last: 0,
            axes: [None; 2],
            counts: [0; 2],
            steps: [0; 2],
            pitches: [0; 2],
        }
    }

    /// The coordinates of an element that is in both windows of a tensor of `shape`.
    pub fn meets(&self, other: &Self, shape: &[usize]) -> Option<Vec<usize>> {
        if self.last < other.first || other.last < self.first {
            return None;
        }
        // The last axis comes first. Most windows do not meet, so that is found without allocating.
        let common = || {
            let (mut mine, mut theirs) = (self.first, other.first);
            shape.iter().enumerate().rev().map(move |(axis, &len)| {
                let common = self
                    .along(axis, mine % len)
                    .meets(other.along(axis, theirs % len));
                (mine, theirs) = (mine / len, theirs / len);
                common
            })
        };
        if !common().all(|coordinate| coordinate.is_some()) {
            return None;
        }
        let mut index: Vec<usize> = common().flatten().collect();
        index.reverse();
        Some(index)
    }

    fn along(&self, axis: usize, start: usize) -> Progression {
        match self.axes.iter().position(|&side| side == Some(axis as u8)) {
            Some(side) => Progression {
                start,
                count: self.counts[side],
                step: self.steps[side],
            },
            None => Progression {
                start,
                count: 1,
                step: 1,
            },
        }
    }
}

impl Progression {
    fn meets(self, other: Self) -> Option<usize> {
        let skipped = other.start.saturating_sub(self.start).div_ceil(self.step);
        let last = other.start + (other.count - 1) * other.step;
        let candidates = (skipped..self.count).map(|index| self.start + index * self.step);
        candidates
            .take_while(|&at| at <= last)
            .find(|at| (at - other.start).is_multiple_of(other.step))
    }
}

/// The coordinates of element number `element`.
pub fn coordinates(mut element: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (coordinate, &len) in index.iter_mut().zip(shape).rev() {
        (*coordinate, element) = (element % len, element / len);
    }
    index
}
