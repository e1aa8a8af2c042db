//! Regions whose bounds have been checked.

use std::ops::Range;

use tilepipe_tile::Error;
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
    pub fn of(self, name: &str, axis: usize) -> Error {
        let Self {
            start, end, limit, ..
        } = self;
        AccessError::OutOfBounds {
            name: name.into(),
            axis,
            start,
            end,
            limit,
        }
        .into()
    }
}

impl Rectangle {
    /// Checks that `region` lies within its own limit and within `bounds`.
    #[inline(always)]
    pub fn check(region: &Region<i64>, bounds: [usize; 2]) -> Result<Self, Outside> {
        // The usual case has one branch: a negative number or an overflow sets the sign.
        let mut signs = 0;
        let ranges = [0, 1].map(|side| {
            let (start, len) = (region.start[side], region.shape[side]);
            let limit = region.limit[side].min(bounds[side].min(i64::MAX as usize) as i64);
            let end = start.wrapping_add(len);
            signs |= start | len | len.wrapping_sub(1) | end | limit | limit.wrapping_sub(end);
            start as usize..end as usize
        });
        if signs >= 0 {
            return Ok(Self(ranges));
        }
        Self::check_empty(region, bounds).map(|[rows, cols]| Self([0..rows, 0..cols]))
    }

    /// The shape of a `region` that is empty, or else where it leaves its bounds.
    #[cold]
    fn check_empty(region: &Region<i64>, bounds: [usize; 2]) -> Result<[usize; 2], Outside> {
        let is_empty = region.shape.contains(&0);
        let along = |side: usize| {
            let (start, len) = (region.start[side], region.shape[side]);
            let end = start.saturating_add(len);
            let limit = region.limit[side].min(i64::try_from(bounds[side]).unwrap_or(i64::MAX));
            match len {
                0.. if is_empty || start >= 0 && len <= limit.saturating_sub(start) => {
                    Ok(len as usize)
                }
                _ => Err(Outside {
                    side,
                    start,
                    end,
                    limit,
                }),
            }
        };
        Ok([along(0)?, along(1)?])
    }

    #[inline(always)]
    pub fn shape(&self) -> [usize; 2] {
        self.0.each_ref().map(|range| range.end - range.start)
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
