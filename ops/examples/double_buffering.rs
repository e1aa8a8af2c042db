//! Profiles a kernel with one buffer and with two, draws both timelines, and tunes its tile.
//!
//! `cargo run --example double_buffering -- timeline.svg`

use tilepipe::prelude::*;
use tilepipe::profile::Timeline;
use tilepipe::{Emulator, Tuner};

/// SiLU on 8 cores, which takes about as long to compute as to load.
struct Silu {
    tile: [usize; 2],
    buffers: usize,
}

impl Kernel for Silu {
    type Plan = Buffers;

    fn name(&self) -> &str {
        "silu"
    }

    fn plan(&self, _: &Chip, _: &Shapes) -> Result<Buffers> {
        Ok(Buffers::new(self.buffers, self.tile))
    }

    fn run<B: Backend>(&self, &buffers: &Buffers, pipe: &Pipe<B>) -> Result<()> {
        let (x, out) = (pipe.input::<f32>("x")?, pipe.output::<f32>("out")?);
        let input = pipe.queue::<f32, VecIn>("input", buffers);
        let output = pipe.queue::<f32, VecOut>("output", buffers);
        let blocks = out.blocks(self.tile);
        pipe.vector_phase(blocks.count().min(8), |core| {
            core.for_tiles(blocks, |core, block| {
                let x = core.fetch(&input, x.tile(block));
                core.store(&output, out.tile(block), &x / ((-&x).exp() + 1.0));
                core.free(x)
            })
        })
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let emulator = Emulator::new();
    let shapes =
        Shapes::new()
            .input("x", DType::F32, &[384, 1024])
            .output("out", DType::F32, &[384, 1024]);
    let silu = |rows, buffers| Silu {
        tile: [rows, 1024],
        buffers,
    };

    let one = emulator.profile(&silu(8, 1), &shapes)?;
    let two = emulator.profile(&silu(8, 2), &shapes)?;
    println!("{one}\n\n{two}\n");
    if let Some(path) = std::env::args_os().nth(1) {
        let timeline = Timeline::new()
            .panel("One buffer", &one)
            .panel("Two buffers", &two);
        std::fs::write(path, timeline.to_string())?;
    }

    let tuner = Tuner::new([1, 2, 4, 8, 16], |&rows| silu(rows, 2));
    let tuning = tuner.on_clock(&emulator, &shapes)?;
    println!("{tuning}The best tile has {} rows.", tuning.best());
    Ok(())
}
