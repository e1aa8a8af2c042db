//! Statements on windows: checks one, and finds its operands' memory.
#![allow(unsafe_code)]

use tilepipe_tile::backend::{WindowOperation, WindowStatement};
use tilepipe_tile::error::{ArgumentError, ErrorKind};
use tilepipe_tile::expr::Comparison;
use tilepipe_tile::{DType, ImageLayout, Result};

use super::CpuCore;
use super::tiles::{Owner, Part, Storage, Tiles};
use super::vector::refuse_overlap;
use crate::matrix::Matrix;
use crate::windows::{Axis, Image, Reduce, Unfold};

impl CpuCore {
    pub(super) fn run_windows(&self, statement: &WindowStatement<i64>) -> Result<()> {
        let (axes, layout) = (axes_of(statement)?, statement.layout);
        let (tiles, isa) = (&mut *self.tiles.borrow_mut(), self.context().isa);
        tiles.retired.clear();
        let [of_image, of_results, of_weights] = statement.shapes();
        let source = self.shaped(tiles, &statement.image, of_image)?;
        let results = self.shaped(tiles, &statement.results, of_results)?;
        refuse_overlap(&source, Some(&results))?;
        let by_channel = |tile: Matrix| layout.order([tile, tile.transposed()])[0];
        let image = Image {
            matrix: by_channel(self.readable_image(tiles, &source, statement)?),
            layout,
            axes,
            pitch: statement.pitch as usize,
        };
        let weights = match statement.operation {
            WindowOperation::Max => None,
            WindowOperation::WeightedSum(weights) => {
                let weights = self.shaped(tiles, &weights, of_weights)?;
                refuse_overlap(&weights, Some(&results))?;
                Some(self.widened(tiles, &weights)?)
            }
            _ if results.rectangle.is_empty()
                || self.share_image(tiles, &image, &source, &results) =>
            {
                return Ok(());
            }
            operation => {
                let unfold = Unfold {
                    image,
                    patches: by_channel(self.writable(tiles, &results, false)?),
                    is_by_channel: matches!(operation, WindowOperation::UnfoldByChannel),
                };
                // SAFETY: the shapes and overlaps are checked, and the language sees to the types.
                unsafe { unfold.compute(isa) };
                return Ok(());
            }
        };
        if results.rectangle.is_empty() {
            return Ok(());
        }
        let keeps = statement.restart == 0;
        if keeps {
            self.readable(tiles, &results)?;
        }
        let reduce = Reduce {
            image,
            weights,
            results: by_channel(self.writable(tiles, &results, keeps)?),
            keeps,
        };
        let room = tiles.pool.acquire(DType::F32, reduce.room(isa));
        let room = room.ok_or_else(|| ArgumentError::Allocation {
            name: source.info.name.to_string(),
            shape: vec![reduce.room(isa)],
            dtype: DType::F32,
        })?;
        // SAFETY: as above, and the room is no one else's.
        unsafe { reduce.compute(isa, room.pointer().cast()) };
        Ok(())
    }

    /// Only the rows of an image need to have been written, and not the gaps between them.
    fn readable_image(
        &self,
        tiles: &mut Tiles,
        image: &Part<'_>,
        statement: &WindowStatement<i64>,
    ) -> Result<Matrix> {
        if self.context().is_faithful && !image.rectangle.is_empty() {
            let side = usize::from(statement.layout == ImageLayout::Nchw);
            let [height, width] = statement.axes.map(|axis| axis.inputs as usize);
            for row in 0..height {
                let mut rectangle = image.rectangle.clone();
                let start = rectangle.0[side].start + row * statement.pitch as usize;
                rectangle.0[side] = start..start + width;
                let (slot, part) = (
                    &tiles.slots[image.slot],
                    Part {
                        rectangle,
                        ..*image
                    },
                );
                match row {
                    0 => self.check_read(slot, &part)?,
                    _ => Self::check_written(slot, &part)?,
                }
            }
        }
        self.elements(tiles, image)
    }

    /// Makes `patches` a view of the image if each window is just its own pixel, and says whether.
    fn share_image(
        &self,
        tiles: &mut Tiles,
        image: &Image,
        source: &Part<'_>,
        patches: &Part<'_>,
    ) -> bool {
        let is_in_tensor = |it: &Storage| matches!(it.owner, Owner::Tensor { .. });
        let [from, to] = [source, patches].map(|part| &tiles.slots[part.slot].storage);
        let can_share = !self.context().is_faithful
            && image.axes.into_iter().all(Axis::is_identity)
            && source.is_whole()
            && patches.is_whole()
            && source.whole == patches.whole
            && !from.iter().chain(to).any(is_in_tensor);
        if can_share {
            tiles.slots[patches.slot].storage = from.clone();
        }
        can_share
    }
}

fn axes_of(statement: &WindowStatement<i64>) -> Result<[Axis; 2]> {
    if let Some((what, found)) = statement.lengths().into_iter().find(|&(_, it)| it < 0) {
        return Err(ArgumentError::Requirement {
            what: what.into(),
            found,
            comparison: Comparison::GreaterOrEqual,
            wanted: 0,
        }
        .into());
    }
    let [down, across] = statement.axes;
    let taps = down.taps.checked_mul(across.taps);
    let products = [
        (down.inputs.checked_add(1)).and_then(|rows| rows.checked_mul(statement.pitch)),
        down.positions.checked_mul(across.positions),
        taps.and_then(|taps| taps.checked_mul(statement.channels())),
    ];
    match statement.axes.map(Axis::new) {
        [Some(down), Some(across)] if !products.contains(&None) => Ok([down, across]),
        _ => Err(ErrorKind::Misplaced("the windows reach beyond what 64 bits can count").into()),
    }
}
