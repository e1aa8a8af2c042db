//! The images between layers: channels-last, in memory that is used again and again.

use tilepipe::call::Operator;
use tilepipe::ndarray::{Array4, ArrayView4};
use tilepipe::{Call, Cpu, Op};

use crate::Result;

/// A pixel's channels are read fastest if they start on a cache line.
const CACHE_LINE: usize = 64;

/// `[N, H, W, C]`, in a buffer that grows to the largest shape that it has held.
#[derive(Default)]
pub struct Features {
    buffer: Vec<f32>,
    start: usize,
    shape: [usize; 4],
}

impl Features {
    /// Becomes the result of `op`.
    pub fn compute(&mut self, op: Call<'_, impl Operator, Array4<f32>>) -> Result<()> {
        self.shape = op.output_shapes()?.of("out")?;
        let len = self.shape.iter().product();
        self.buffer
            .resize(self.buffer.len().max(len + CACHE_LINE), 0.0);
        self.start = self.buffer.as_ptr().align_offset(CACHE_LINE);
        Ok(op.run_into(&Cpu::new(), &mut self.buffer[self.start..][..len])?)
    }

    pub fn view(&self) -> ArrayView4<'_, f32> {
        ArrayView4::from_shape(self.shape, &self.buffer[self.start..]).expect("the buffer holds it")
    }
}
