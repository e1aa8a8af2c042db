//! Draws a token from each row of logits.

mod bisect;
mod sort;

use tilepipe_tile::Indices;
use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::CastIn;

/// The longest row that a chip sorts at once, and the pieces in which it reads longer ones.
const LONGEST: usize = 4096;

/// Orders each row's tokens as [`TopK`](crate::TopK) does, and keeps the first `top_k`. Of
/// `softmax(logits / temperature)` over those it keeps the shortest prefix that reaches `top_p`,
/// and gives the first token whose running sum exceeds `uniform` times the kept sum.
///
/// | Tensor | Shape | |
/// |---|---|---|
/// | `logits` | `[B, V]` | any float type |
/// | `uniform` | `[B]` | `f32` in `[0, 1)` |
/// | `temperature` | `[B]` | optional `f32`, by default 1. With 0 the first token is drawn. |
/// | `top_k` | `[B]` | optional `i32` or `i64`. 0 keeps all, and is the default. |
/// | `top_p` | `[B]` | optional `f32`, by default 1 |
/// | `out` | `[B]` | `i32` |
///
/// A row whose largest logit is NaN or infinite gives its first token too.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample;

/// The plan of [`Sample`].
#[derive(Clone, Copy, Debug)]
pub struct SamplePlan {
    /// The length of a tile, which is one row or a piece of it.
    width: usize,
    /// Whether a tile holds the whole row, so that it can be sorted.
    is_sorted: bool,
}

impl Kernel for Sample {
    type Plan = SamplePlan;

    fn name(&self) -> &str {
        "sample"
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<SamplePlan> {
        let [_, tokens] = shapes.of("logits")?;
        let width = match chip.limit(Memory::Ub) {
            None => tokens.max(1),
            Some(_) => tokens.clamp(64, LONGEST).next_power_of_two(),
        };
        let is_sorted = tokens <= width;
        Ok(SamplePlan { width, is_sorted })
    }

    fn run<B: Backend>(&self, plan: &SamplePlan, pipe: &Pipe<'_, B>) -> Result<()> {
        let tile = [1, plan.width];
        let logits = pipe.cast_in::<f32>(
            "logits",
            Buffers::new(if plan.is_sorted { 1 } else { 2 }, tile),
        )?;
        let [rows, tokens] = logits.shape()?;
        pipe.require("the vocabulary", tokens, Comparison::Greater, 0)?;
        // Places and counts are reduced as floats, which are exact up to here.
        let most = if plan.is_sorted {
            plan.width
        } else {
            usize::MAX
        }
        .min(Self::MOST_TOKENS);
        pipe.require("the vocabulary", tokens, Comparison::LessOrEqual, most)?;
        let options = Options::declare(pipe, rows)?;
        let out = pipe.copy_out::<i32>("out", [1, 1])?;
        pipe.require_shape(&out, &[rows])?;
        let buffers = Scratches {
            weights: pipe.scratch("weights", tile),
            cell: pipe.scratch("cell", [1, 1]),
            place: pipe.scratch("place", [1, 1]),
        };
        let sorted = (plan.is_sorted).then(|| sort::Sorted::declare(pipe, tile));

        // A row is read many times over, so each is worth a core.
        pipe.vector_phase(pipe.cores_for(rows, logits.element_count() * 16), |core| {
            core.for_tiles(rows, |core, number| {
                let row = options.row(core, number, &logits, &buffers);
                let token = match &sorted {
                    Some(sorted) => sorted.draw(core, &row),
                    None => bisect::draw(core, &row),
                };
                out.store(
                    core,
                    Block::new(0, Span::new(0, 1), Span::new(number, 1)),
                    token,
                );
            })
        })
    }
}

impl Sample {
    /// The longest row.
    pub const MOST_TOKENS: usize = 1 << f32::MANTISSA_DIGITS;
}

/// The tensors that have a number for each row.
struct Options<B: Backend> {
    uniform: Global<B, f32>,
    temperature: Option<Global<B, f32>>,
    top_k: Option<Indices<B>>,
    top_p: Option<Global<B, f32>>,
}

impl<B: Backend> Options<B> {
    fn declare(pipe: &Pipe<'_, B>, rows: Int<B>) -> Result<Self> {
        let options = Self {
            uniform: pipe.input("uniform")?,
            temperature: pipe.optional_input("temperature")?,
            top_k: pipe.optional_indices("top_k")?,
            top_p: pipe.optional_input("top_p")?,
        };
        let floats = [Some(options.uniform), options.temperature, options.top_p];
        for tensor in floats.iter().flatten() {
            pipe.require_shape(tensor, &[rows])?;
        }
        (options.top_k).map_or(Ok(()), |top_k| top_k.require_shape(pipe, &[rows]))?;
        Ok(options)
    }

    fn row<'a>(
        &self,
        core: Core<'_, B, Vector>,
        number: Int<B>,
        logits: &'a CastIn<B, f32>,
        buffers: &'a Scratches<B>,
    ) -> Row<'a, B> {
        let or_one = |tensor: Option<Global<B, f32>>| {
            tensor.map_or(1.0.into(), |tensor| core.read(&tensor, [number]))
        };
        let ([_, tokens], temperature) = (logits.matrix_shape(), or_one(self.temperature));
        let top_k = (self.top_k).map_or(tokens, |top_k| top_k.read(core, [number]));
        let top_k = top_k.gt(0).select(top_k.min(tokens), tokens);
        Row {
            logits,
            buffers,
            number,
            tokens,
            uniform: core.read(&self.uniform, [number]),
            temperature,
            top_k: temperature.gt(0.0).select(top_k, 1),
            top_p: or_one(self.top_p),
        }
    }
}

/// The buffers that both ways of drawing need.
struct Scratches<B: Backend> {
    weights: Scratch<B, f32>,
    cell: Scratch<B, f32>,
    place: Scratch<B, i32>,
}

/// One row of the logits, with its options.
struct Row<'a, B: Backend> {
    logits: &'a CastIn<B, f32>,
    buffers: &'a Scratches<B>,
    number: Int<B>,
    tokens: Int<B>,
    uniform: RuntimeFloat<B>,
    temperature: RuntimeFloat<B>,
    /// From 1 to `tokens`.
    top_k: Int<B>,
    top_p: RuntimeFloat<B>,
}

impl<B: Backend> Row<'_, B> {
    fn block(&self, cols: Span<B>) -> Block<B> {
        Block::new(0, Span::new(self.number, 1), cols)
    }

    /// The probability of a logit, before it is divided by the total. It is NaN for the largest if
    /// that is not finite, or if the temperature is 0.
    fn weight(&self, logit: impl FloatExpr<B>, peak: RuntimeFloat<B>) -> impl FloatExpr<B> {
        ((logit.expr() - peak) / self.temperature).exp()
    }

    /// Computes one float.
    fn float(&self, core: Core<'_, B, Vector>, value: impl FloatExpr<B>) -> RuntimeFloat<B> {
        core.get(core.set(&self.buffers.cell, value), (0, 0))
    }

    /// Rounds a float towards zero.
    fn integer(&self, core: Core<'_, B, Vector>, value: RuntimeFloat<B>) -> Int<B> {
        core.get(core.set(&self.buffers.place, value.expr().to_int()), (0, 0))
    }

    /// The least sum that exceeds `uniform` times `kept`.
    fn target(&self, core: Core<'_, B, Vector>, kept: RuntimeFloat<B>) -> RuntimeFloat<B> {
        let least = RuntimeFloat::<B>::from(f32::MIN_POSITIVE).ordinal();
        RuntimeFloat::from_ordinal((self.times(core, kept, self.uniform).ordinal() + 1).max(least))
    }

    fn times(
        &self,
        core: Core<'_, B, Vector>,
        a: RuntimeFloat<B>,
        b: RuntimeFloat<B>,
    ) -> RuntimeFloat<B> {
        self.float(core, a * b)
    }
}
