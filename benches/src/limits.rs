//! The least time that the machine's arithmetic or memory allows, on all threads of the pool.

use std::hint::black_box;

use rayon::prelude::*;
use tilepipe_cpu::{Isa, limits};

use crate::timing::Run;

/// About a millisecond, so that waking the threads does not count.
const ROUNDS: usize = 500_000;
const PAGE: usize = 4096;

/// What bounds an op.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    /// This many floating-point operations.
    Arithmetic(usize),
    /// This many operations on bytes.
    ByteDots(usize),
    /// Reading this many bytes.
    Read(usize),
    /// Reading and writing this many bytes in all.
    Copy(usize),
}

impl Limit {
    pub fn amount(self) -> f64 {
        let (Self::Arithmetic(amount)
        | Self::ByteDots(amount)
        | Self::Read(amount)
        | Self::Copy(amount)) = self;
        amount as f64
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Arithmetic(_) => "FMA peak",
            Self::ByteDots(_) => "int8 peak",
            Self::Read(_) => "plain read",
            Self::Copy(_) => "streaming copy",
        }
    }

    pub fn unit(self) -> &'static str {
        match self {
            Self::Arithmetic(_) => "GFLOP/s",
            Self::ByteDots(_) => "GOP/s",
            _ => "GB/s",
        }
    }

    /// A run at this limit, and the amount that it does. One that moves memory moves as much as the
    /// op, so that both meet the same caches.
    pub fn probe(self, isa: Isa) -> (Run<'static>, f64) {
        let threads = rayon::current_num_threads();
        let share = move |length: usize| length.div_ceil(threads).max(1);
        match self {
            Self::Arithmetic(_) | Self::ByteDots(_) => {
                let peak = match self {
                    Self::ByteDots(_) => limits::byte_dots,
                    _ => limits::multiply_adds,
                };
                let amount = threads * peak(isa, ROUNDS);
                let run = move || {
                    rayon::broadcast(|_| peak(isa, ROUNDS));
                    Ok(())
                };
                (Box::new(run), amount as f64)
            }
            Self::Read(bytes) => {
                let (memory, length) = (ones(bytes), bytes / size_of::<f32>());
                let run = move || {
                    let source = &memory[page_start(&memory)..][..length];
                    let parts = source.par_chunks(share(length));
                    black_box(parts.map(|part| limits::sum(isa, part)).sum::<f32>());
                    Ok(())
                };
                (Box::new(run), self.amount())
            }
            Self::Copy(bytes) => {
                let [from, mut to] = [bytes / 2; 2].map(ones);
                let length = bytes / 2 / size_of::<f32>();
                let run = move || {
                    let (start, part) = (page_start(&to), share(length));
                    let sources = from[page_start(&from)..][..length].par_chunks(part);
                    let parts = to[start..][..length].par_chunks_mut(part).zip(sources);
                    parts.for_each(|(to, from)| limits::stream_copy(isa, to, from));
                    Ok(())
                };
                (Box::new(run), self.amount())
            }
        }
    }
}

/// Room for `bytes` from a [`page_start`].
fn ones(bytes: usize) -> Vec<f32> {
    vec![1.0; (bytes + PAGE) / size_of::<f32>()]
}

/// Starting on a page makes a limit independent of where the allocator puts things.
fn page_start(memory: &[f32]) -> usize {
    memory.as_ptr().align_offset(PAGE)
}
