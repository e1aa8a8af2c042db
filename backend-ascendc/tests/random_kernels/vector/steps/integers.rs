//! Arithmetic on integers of the whole range of `i32`.

use tilepipe_tile::expr::{Along, Max, Min, PerCol, PerRow, Reduction, Sum};

use super::prelude::*;

/// Makes a tile of integers from floats, works on it, and mixes all 32 bits into a tile of floats.
#[derive(Debug)]
pub struct Integers(Work);

#[derive(Clone, Copy, Debug)]
enum Work {
    /// By an odd number of either sign.
    Divide(Count),
    Shift(Count),
    Reduce(Reduction, Axis),
    Gather,
    Reinterpret,
    Unpack,
    /// The bits of floats, and back.
    Bits,
}

type Words<'a, B> = View<'a, B, i32, VecCalc>;

impl Step for Integers {
    fn random(author: &mut Author) -> Option<Self> {
        use Work::*;
        let block @ [rows, cols] = author.layout.block;
        author.reserve::<i32>(block)?;
        author.reserve::<i32>(block)?;
        author.reserve::<i32>([1, rows.max(cols)])?;
        let reduction = author.pick(&[Reduction::Sum, Reduction::Max, Reduction::Min]);
        let (count, reduce) = (author.count(), Reduce(reduction, author.axis()));
        let works = [
            Divide(count),
            Shift(count),
            reduce,
            reduce,
            Gather,
            Reinterpret,
            Unpack,
            Bits,
        ];
        Some(Self(author.pick(&works)))
    }

    fn declare<'a, B: Backend + 'a>(
        &'a self,
        pipe: &Pipe<'_, B>,
        layout: &Layout,
    ) -> Action<'a, B> {
        let block @ [rows, cols] = layout.block;
        let tiles = ["words", "results"].map(|name| pipe.scratch::<i32>(name, block));
        let line = pipe.scratch::<i32>("integer_line", [1, rows.max(cols)]);
        Box::new(move |core, at| {
            let ([to, a, _], shape) = (at.tiles(), at.part.shape());
            let [words, results] = tiles.each_ref().map(|tile| tile.corner(shape));
            core.set(
                words,
                ((a * 16.0).floor().to_int() + col_index()) * 0x2545_f491,
            );
            self.work(core, at, [words, results], &line);
            core.set(to, ((results ^ (results >> 16)) & 0xffff).to_float());
        })
    }
}

impl Integers {
    fn work<B: Backend>(
        &self,
        core: Core<'_, B, Vector>,
        at: &At<'_, B>,
        [words, results]: [Words<'_, B>; 2],
        line: &Scratch<B, i32>,
    ) {
        // So many words fill whole rows of the results with narrower numbers.
        let cols = words.shape()[1];
        let (packed, unpacked) = (Span::new(0, cols / 8), Span::new(0, cols / 8 * 8));
        core.set(results, words);
        match self.0 {
            Work::Divide(count) => {
                let divisor = at.count(core, count) * 2002 - 1;
                core.set(results, words / divisor + words % 24)
            }
            Work::Shift(count) => {
                let count = at.count(core, count) * 13;
                core.set(results, (words << count) | !(words >> count))
            }
            Work::Reduce(reduction, Axis::Row) => reduce(core, reduction, PerRow, line, results),
            Work::Reduce(reduction, Axis::Col) => reduce(core, reduction, PerCol, line, results),
            Work::Gather => core.set(results, words.gather((words % cols.max(1)).abs())),
            Work::Reinterpret => {
                let bytes = words.cols(Span::new(0, cols / 8 * 2)).reinterpret::<i8>();
                core.set(results.cols(unpacked), bytes)
            }
            Work::Unpack => core.set(results.cols(unpacked), words.cols(packed).unpack_u4()),
            Work::Bits => {
                let from_1_to_2 = ((words & 0x7f_ffff) | 0x3f80_0000).bits_to_float();
                core.set(results, (from_1_to_2 * 3.0).to_bits())
            }
        };
    }
}

/// Adds to `values` the result for their row or column.
fn reduce<'a, B: Backend>(
    core: Core<'_, B, Vector>,
    reduction: Reduction,
    along: impl Along,
    line: &Scratch<B, i32>,
    values: Words<'a, B>,
) -> Words<'a, B> {
    let line = match reduction {
        Reduction::Sum => core.reduce(Sum, along, line, values),
        Reduction::Max => core.reduce(Max, along, line, values),
        Reduction::Min => core.reduce(Min, along, line, values),
    };
    core.set(values, values + line.spread(along))
}
