//! What the ops on images share: the order of their axes, in a shape and in memory.

pub use tilepipe_tile::ImageLayout;

use super::prelude::*;
use crate::call::options::{Field, OptionText, choose, word_for};

const LAYOUTS: [(&str, ImageLayout); 2] =
    [("nchw", ImageLayout::Nchw), ("nhwc", ImageLayout::Nhwc)];

impl Field for ImageLayout {
    fn read(&mut self, key: &str, text: &OptionText) -> Result<()> {
        choose(self, text, key, &LAYOUTS)
    }

    fn write(&self, key: &'static str, text: &mut OptionText) {
        text.extend(Some(key).zip(word_for(self, &LAYOUTS)));
    }
}

/// Whether `x` is `[N, C, H, W]` in shape, but has its channels last in memory.
pub fn is_permuted(layout: ImageLayout, inputs: &Inputs<'_>) -> bool {
    let x = inputs["x"].view();
    let is_innermost = |axis: usize| x.shape()[axis] > 1 && x.strides()[axis] == 1;
    let has_pixels = x.shape()[2..] != [1, 1];
    layout == ImageLayout::Nchw && has_pixels && is_innermost(1) && !is_innermost(3)
}

/// Arranges the tensors so far, which have the output's shape, and adds `x`. Returns the kernel's
/// layout, and whether the height and width of the output are now one axis.
pub fn add_images(
    layout: ImageLayout,
    tensors: &mut Tensors<'_>,
    to: &impl Launcher,
) -> (ImageLayout, bool) {
    let (mut x, mut layout) = (tensors.inputs()["x"].view(), layout);
    // A stored project keeps the layout that it was emitted for, whatever the strides.
    let permutes = match to.stored_kernel() {
        Some(name) => layout == ImageLayout::Nchw && name.ends_with("_nhwc"),
        None => is_permuted(layout, tensors.inputs()),
    };
    if permutes {
        tensors.each(|images| images.move_axis(1, 3));
        x.move_axis(1, 3);
        layout = ImageLayout::Nhwc;
    }
    let height = layout.height_axis();
    let are_rows_joined = tensors.collapse(height..height + 2) == 1;
    tensors.push(x);
    (layout, are_rows_joined)
}
