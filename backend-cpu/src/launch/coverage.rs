//! Which elements of a tensor have been written, for the emulator.

use std::collections::TryReserveError;
use std::ops::ControlFlow::Continue;

use super::shadow::Shadow;
use super::window::Windows;

/// Its one plane is 1 where an element has been written.
pub struct Coverage(Shadow);

impl Coverage {
    /// For a tensor that is not empty.
    pub fn new(shape: &[usize]) -> Self {
        let mut shadow = Shadow::new(shape);
        shadow.add_plane();
        Self(shadow)
    }

    pub fn mark(&mut self, windows: Windows<'_>) -> Result<(), TryReserveError> {
        let mut all = self.0.cover(windows)?;
        all.try_for_each(|lines| self.0.fill(0, &lines, 1))
    }

    /// The coordinates of the first unwritten element of `windows`.
    pub fn first_gap(
        &mut self,
        windows: Windows<'_>,
    ) -> Result<Option<Vec<usize>>, TryReserveError> {
        let mut all = self.0.cover(windows)?;
        let gap = all.find_map(|lines| self.0.find(0, &lines, |value| value == 0));
        Ok(gap.map(|(index, _)| index))
    }

    pub fn written_count(&self) -> usize {
        let Shadow { grid, planes } = &self.0;
        let size = |cell| -> usize { grid.elements(cell).iter().map(|it| it.count()).product() };
        let mut count = 0;
        let _ = planes[0].visit::<()>(grid.all_cells(), &mut |cells, value| {
            if value != 0 {
                count += cells.iter().map(size).sum::<usize>();
            }
            Continue(())
        });
        count
    }
}
