//! Regions whose bounds have been checked.

use std::ops::Range;

use tilepipe_tile::Result;
use tilepipe_tile::backend::Region;
use tilepipe_tile::error::AccessError;

/// Rows and columns. If either range is empty, both start at 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rectangle(pub [Range<usize>; 2]);

/// A range along one side that is not within `0..limit`.
pub struct Outside {
    pub side: usize,
    pub start: i64,
    pub end: i64,
    pub limit: i64,
}

impl Outside {
    #[cold]
    pub fn of<T>(self, name: &str, axis: usize) -> Result<T> {
        let Self {
            start, end, limit, ..
        } = self;
        Err(AccessError::OutOfBounds {
            name: name.into(),
            axis,
            start,
            end,
            limit,
        }
        .into())
    }
}

impl Rectangle {
    /// Checks that `region` lies within its own limit and within `bounds`.
    #[inline(always)]
    pub fn check(region: &Region<i64>, bounds: [usize; 2]) -> Result<Self, Outside> {
        let is_empty = region.shape.contains(&0);
        let along = |side: usize| {
            let (start, len) = (region.start[side], region.shape[side]);
            let end = start.saturating_add(len);
            let limit = region.limit[side].min(i64::try_from(bounds[side]).unwrap_or(i64::MAX));
            match len {
                0.. if is_empty => Ok(0..len as usize),
                0.. if start >= 0 && end <= limit => Ok(start as usize..end as usize),
                _ => Err(Outside {
                    side,
                    start,
                    end,
                    limit,
                }),
            }
        };
        Ok(Self([along(0)?, along(1)?]))
    }

    #[inline(always)]
    pub fn shape(&self) -> [usize; 2] {
        [self.0[0].len(), self.0[1].len()]
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.shape().contains(&0)
    }

    #[inline(always)]
    pub fn overlaps(&self, other: &Self) -> bool {
        self.0
            .iter()
            .zip(&other.0)
            .all(|(a, b)| a.start.max(b.start) < a.end.min(b.end))
    }
}
