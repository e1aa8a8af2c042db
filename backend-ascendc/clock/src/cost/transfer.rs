//! A copy between a core and GM, and the requests that it is cut into.

use tilepipe_tile::backend::TensorId;

use crate::a2::{Cycles, LINE, SECTOR};

/// Rows of bytes in a tensor, which is taken to start on a line.
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    pub tensor: TensorId,
    pub direction: Direction,
    /// Whether it passes L2 by.
    pub is_streamed: bool,
    pub start: i64,
    pub stride: i64,
    pub rows: i64,
    pub length: i64,
    /// The time that the on-chip end needs, however fast GM is.
    pub least: Cycles,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Load,
    Store,
    AtomicStore,
}

/// What a [`Transfer`] asks of the memory system.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Requests {
    pub count: f64,
    /// With what the requests are rounded up by.
    pub bytes: f64,
}

impl Transfer {
    /// The same bytes as one row, if there are no gaps between the rows.
    pub fn joined(self) -> Self {
        if self.stride != self.length {
            return self;
        }
        Self {
            rows: 1,
            length: self.rows * self.length,
            ..self
        }
    }

    /// Where each row starts. Offsets wrap, as the kernel's own do.
    pub fn row_starts(&self) -> impl Iterator<Item = i64> {
        (0..self.rows).map(|row| self.start.wrapping_add(row.wrapping_mul(self.stride)))
    }

    pub fn requests(&self) -> Requests {
        let are_alike = self.stride % LINE == 0;
        let (distinct, copies) = if are_alike {
            (1, self.rows)
        } else {
            (self.rows, 1)
        };
        let mut total = Requests::default();
        for start in self.row_starts().take(distinct as usize) {
            let (count, bytes) = requests_of_row(start.rem_euclid(LINE), self.length);
            total.count += (count * copies) as f64;
            total.bytes += (bytes * copies) as f64;
        }
        total
    }
}

/// A request is one, two or four sectors of one line. A row that does not start on a sector takes
/// whole lines, which is what the vendor's times for odd widths show.
fn requests_of_row(start: i64, length: i64) -> (i64, i64) {
    let end = start + length;
    let lines = (end + LINE - 1) / LINE;
    let rounded = |bytes: i64| (bytes.max(SECTOR) as u64).next_power_of_two() as i64;
    let bytes = match lines {
        _ if start % SECTOR != 0 => lines * LINE,
        1 => rounded(length),
        _ => rounded(LINE - start) + (lines - 2) * LINE + rounded(end - (lines - 1) * LINE),
    };
    (lines, bytes)
}

#[cfg(test)]
mod tests {
    use super::requests_of_row;

    #[test]
    fn rows_are_rounded_up_to_requests() {
        assert_eq!(requests_of_row(0, 4), (1, 128));
        assert_eq!(requests_of_row(128, 300), (1, 512));
        assert_eq!(requests_of_row(256, 1024), (3, 1024));
        assert_eq!(requests_of_row(2, 512), (2, 1024));
    }
}
