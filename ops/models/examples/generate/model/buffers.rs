//! Memory for activations, which all layers and steps use again.

use tilepipe::ndarray::ArrayViewMut2;

/// The floats in a cache line. SIMD loops are fastest on rows that start on one.
const LINE: usize = 16;

#[derive(Default)]
pub struct Buffers(Vec<f32>);

impl Buffers {
    /// A matrix of each of these shapes. The same shapes give the same memory again.
    pub fn shaped<const N: usize>(
        &mut self,
        shapes: [(usize, usize); N],
    ) -> [ArrayViewMut2<'_, f32>; N] {
        let room = |(rows, cols): (usize, usize)| (rows * cols).next_multiple_of(LINE);
        let total = shapes.map(room).iter().sum::<usize>() + LINE;
        if self.0.len() < total {
            self.0 = vec![0.0; total];
        }
        let start = self.0.as_ptr().addr().wrapping_neg() / size_of::<f32>() % LINE;
        let mut rest = &mut self.0[start..];
        shapes.map(|shape| {
            let own = rest
                .split_off_mut(..room(shape))
                .expect("there is room for all");
            ArrayViewMut2::from_shape(shape, own).expect("there is room for each")
        })
    }

    /// The same for matrices that all have this many rows.
    pub fn rows<const N: usize>(
        &mut self,
        rows: usize,
        widths: [usize; N],
    ) -> [ArrayViewMut2<'_, f32>; N] {
        self.shaped(widths.map(|width| (rows, width)))
    }
}
