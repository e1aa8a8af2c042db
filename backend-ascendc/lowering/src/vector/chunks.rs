//! How much of a statement is computed at a time, so that its temporaries fit.

use std::iter::successors;

use super::plane::{LANES, MOST_REPEATS, Plane};
use super::task::Task;
use super::virtual_code::{Domain, VirtualCode};
use tilepipe_tile::backend::Spread;

/// The pieces into which a statement is cut. Columns are cut only once a chunk is a single row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Chunks {
    /// The rows whose values per row are computed together. Those must start on a block, so a band
    /// may hold several chunks.
    pub(super) band: usize,
    pub(super) rows: usize,
    pub(super) cols: usize,
    /// Elements from row to row of a temporary.
    pub(super) pitch: usize,
}

impl Chunks {
    /// From the whole statement down to one repeat of one row.
    pub(super) fn proposals(task: &Task<'_>) -> impl Iterator<Item = Self> {
        let [height, width] = task.shape.map(|length| length.most.max(1));
        let unit = task.alignment(Some(Spread::PerRow));
        let by_rows = divisions(height, unit).map(move |rows| [rows, width]);
        let narrower = divisions(width, LANES).skip(1);
        let by_cols = narrower.take_while(|&cols| cols >= LANES);
        (by_rows.chain(by_cols.map(|cols| [1, cols]))).map(move |[rows, cols]| Self {
            band: rows.max(unit).min(height),
            rows,
            cols,
            pitch: pitch(task, rows, cols),
        })
    }

    /// These chunks with no more bands than `code` needs, or none if they are too tall for it.
    pub(super) fn suited_to(self, code: &VirtualCode) -> Option<Self> {
        let has_row_values = code.registers().any(|each| each.domain == Domain::Rows);
        let is_one_run = !code.reduces()
            && code.registers().all(|each| each.domain == Domain::Full)
            && code.views().all(|plane| self.is_dense(&plane))
            && code.written().all(|plane| plane.is_open);
        let band = if has_row_values { self.band } else { self.rows };
        (self.rows <= MOST_REPEATS || is_one_run).then_some(Self { band, ..self })
    }

    /// The elements of a temporary.
    pub(super) fn lanes(self) -> usize {
        // A kernel with tiles this large is refused anyway, and sums must not wrap before.
        self.rows.saturating_mul(self.pitch).min(u32::MAX as usize)
    }

    /// Whether a chunk of `plane` is laid out as a temporary is.
    pub(super) fn is_dense(self, plane: &Plane) -> bool {
        self.rows == 1 || plane.starts_row && plane.pitch == self.pitch
    }

    /// Whether a chunk of `plane` can be written as a temporary can.
    pub(super) fn can_fill(self, plane: &Plane) -> bool {
        self.rows == 1 || self.is_dense(plane) && plane.is_open
    }
}

/// Ever shorter pieces of `length`, down to 1, which divide it about evenly. Each is all of it, a
/// multiple of `unit`, or a power of two below that.
fn divisions(length: usize, unit: usize) -> impl Iterator<Item = usize> {
    let parts = successors(Some(2), move |&parts: &usize| {
        (parts < length).then(|| parts.saturating_add(parts.div_ceil(4)))
    });
    let pieces = parts.map(move |parts| match length.div_ceil(parts) {
        piece if piece > unit / 2 && length > unit => piece.next_multiple_of(unit),
        piece if length > unit => piece.next_power_of_two(),
        piece => piece,
    });
    let mut shortest = length;
    let shorter = pieces.filter(move |&piece| piece < std::mem::replace(&mut shortest, piece));
    [length].into_iter().chain(shorter)
}

/// That of the statement's own tiles if it wastes little, since one call can then cover all rows.
fn pitch(task: &Task<'_>, rows: usize, cols: usize) -> usize {
    let unit = task.alignment(None);
    if rows == 1 {
        return cols.next_multiple_of(LANES);
    }
    let least = cols.next_multiple_of(unit);
    let inputs = task.readings().filter(|each| each.spread == Spread::Full);
    let planes = (task.destination.into_iter()).chain(inputs.map(|each| each.plane));
    let mut pitches = planes.map(|plane| plane.pitch);
    (pitches.find(|pitch| pitch % unit == 0 && *pitch <= 2 * least)).unwrap_or(least)
}

#[cfg(test)]
mod tests {
    use super::divisions;

    #[test]
    fn divisions_shrink_to_one_and_keep_blocks_whole() {
        for (length, unit) in (1..600).flat_map(|length| [(length, 8), (length, 64)]) {
            let pieces: Vec<_> = divisions(length, unit).collect();
            assert_eq!([pieces[0], pieces[pieces.len() - 1]], [length, 1]);
            assert!(pieces.is_sorted_by(|a, b| a > b), "{pieces:?}");
            let is_aligned =
                |&piece: &usize| piece.is_multiple_of(unit) || unit.is_multiple_of(piece);
            assert!(length <= unit || pieces[1..].iter().all(is_aligned));
            assert!(length <= unit || pieces.contains(&unit), "{pieces:?}");
        }
    }
}
