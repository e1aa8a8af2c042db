//! Recording a statement on windows as a loop over their taps.
//!
//! With a row for each pixel, a tap reads every few rows of the image. With a row for each channel,
//! its samples start off a block's boundary, and are gathered.

use super::{Recorder, Symbol};
use crate::recorded::{Assignment, Input, View, Work};
use crate::terms::{Binary, Formula, Term, Terms};
use crate::{IntoValue, Scalars, Statement, Value};
use tilepipe_tile::backend::{Slide, Spmd, Spread, WindowOperation, WindowStatement};
use tilepipe_tile::expr::{Axis, Comparison};
use tilepipe_tile::side::SideKind;
use tilepipe_tile::{ImageLayout, Result, Site};

/// A statement whose operands have been checked.
#[derive(Clone, Copy)]
struct Windows {
    site: Site,
    /// How a sample joins its result, or `None` if it is copied.
    reduction: Option<Binary>,
    layout: ImageLayout,
    axes: [Slide<Value>; 2],
    pitch: Value,
    image: View,
    results: View,
    weights: Option<View>,
}

/// The positions along one axis at which a tap falls on the image.
#[derive(Clone, Copy)]
struct Hits {
    start: Value,
    len: Value,
    /// What the first of them reads.
    input: Value,
}

impl Recorder {
    pub(super) fn record_windows(&self, statement: &WindowStatement<Symbol>) -> Result<()> {
        let (site, windows) = (statement.site, self.checked_windows(statement)?);
        let [taps, channels] = statement.shapes()[2];
        if windows.reduction.is_some() {
            self.branch(
                site,
                statement.restart,
                &|| self.clear(&windows),
                &|| Ok(()),
            )?;
        }
        let each_tap = |windows: &Windows| {
            self.repeat(site, taps, &mut [], &|tap, _| {
                self.add_tap(windows, self.value(tap)?)
            })
        };
        let WindowOperation::UnfoldByChannel = statement.operation else {
            return each_tap(&windows);
        };
        self.repeat(site, channels, &mut [], &|channel, _| {
            let [channel, taps] = self.values([channel, taps])?;
            each_tap(&self.with_scalars(|scalars| {
                let first = scalars.mul(channel, taps);
                Windows {
                    image: part(scalars, windows.image, 0, channel, 1),
                    results: part(scalars, windows.results, 0, first, taps),
                    ..windows
                }
            }))
        })
    }

    fn checked_windows(&self, statement: &WindowStatement<Symbol>) -> Result<Windows> {
        let (site, [of_image, of_results, of_weights]) = (statement.site, statement.shapes());
        for (what, length) in statement.lengths() {
            let is_natural = self.holds(self.value(length)?, Comparison::GreaterOrEqual, 0);
            self.check(site, SideKind::Vector, is_natural, || {
                format!("{what} is negative")
            });
        }
        let view = |operand, shape| self.result(site, operand, self.values(shape)?);
        let image = view(&statement.image, of_image)?;
        let results = view(&statement.results, of_results)?;
        let (reduction, weights) = match &statement.operation {
            WindowOperation::Max => (Some(Binary::Max), None),
            WindowOperation::WeightedSum(all) => (Some(Binary::Add), Some(view(all, of_weights)?)),
            WindowOperation::Unfold | WindowOperation::UnfoldByChannel => (None, None),
        };
        for read in weights.into_iter().chain([image]) {
            self.keep_apart(site, [read, results], false)?;
        }
        // This refuses a symbol that has left its scope, which `to_value` would not.
        for axis in statement.axes {
            self.values([axis.taps, axis.first])?;
        }
        let value = |symbol: Symbol| self.with_scalars(|scalars| symbol.to_value(scalars));
        Ok(Windows {
            site,
            reduction,
            layout: statement.layout,
            axes: statement.axes.map(|axis| axis.map(value)),
            pitch: self.value(statement.pitch)?,
            image,
            results,
            weights,
        })
    }

    /// Records what tap number `tap` adds to every window.
    fn add_tap(&self, windows: &Windows, tap: Value) -> Result<()> {
        let (windows, hits) = self.with_scalars(|scalars| windows.narrowed_to(scalars, tap));
        let [has_hits, has_padding] = self.with_scalars(|scalars| {
            let count = scalars.mul(hits[0].len, hits[1].len);
            let all = scalars.mul(windows.axes[0].positions, windows.axes[1].positions);
            let has_hits = scalars.compare(count, Comparison::Greater, 0);
            let has_padding = scalars.compare(count, Comparison::Less, all);
            [has_hits, has_padding].map(|condition| self.program.symbol(condition))
        });
        let site = windows.site;
        let clear = || match windows.reduction {
            None => self.clear(&windows),
            Some(_) => Ok(()),
        };
        if windows.layout == ImageLayout::Nchw {
            let is_run = self.with_scalars(|scalars| windows.reads_one_run(scalars, hits));
            let others =
                || self.branch(site, has_hits, &|| self.gather_tap(&windows, hits), &clear);
            let run = || {
                let mut samples = windows.image;
                samples.region.shape = windows.results.region.shape;
                self.join_view(&windows, windows.results, samples)
            };
            return self.branch(site, self.program.symbol(is_run), &run, &others);
        }
        if windows.reduction.is_none() {
            self.branch(site, has_padding, &clear, &|| Ok(()))?;
        }
        self.branch(
            site,
            has_hits,
            &|| self.step_tap(&windows, hits),
            &|| Ok(()),
        )
    }

    fn clear(&self, windows: &Windows) -> Result<()> {
        let mut terms = Terms::default();
        let neutral = terms.add(windows.neutral());
        self.push_unchecked(windows.site, windows.results, Vec::new(), (terms, neutral))
    }

    /// A statement for each row of windows, on every few rows of the image.
    fn step_tap(&self, windows: &Windows, [rows, cols]: [Hits; 2]) -> Result<()> {
        let [down, across] = windows.axes;
        self.disjoint_steps(windows.site, "row", rows.len, |row| {
            let (samples, results) = self.with_scalars(|scalars| {
                let from = position(scalars, row, down.stride, rows.input);
                let from = position(scalars, from, windows.pitch, cols.input);
                let to = scalars.add(rows.start, row);
                let to = position(scalars, to, across.positions, cols.start);
                let mut samples = part(scalars, windows.image, 0, from, cols.len);
                samples.row_step = across.stride;
                (samples, part(scalars, windows.results, 0, to, cols.len))
            });
            self.join_view(windows, results, samples)
        })
    }

    fn join_view(&self, windows: &Windows, results: View, samples: View) -> Result<()> {
        let mut terms = Terms::default();
        let sample = terms.add(Formula::Input(0));
        self.join(
            windows,
            results,
            Input::Tile(samples, Spread::Full),
            (terms, sample),
        )
    }

    /// One statement, whose indices are computed once for all channels.
    fn gather_tap(&self, windows: &Windows, hits: [Hits; 2]) -> Result<()> {
        use Binary::{Add, Div, Max, Min, Mul, Sub};
        let ([down, across], mut terms) = (windows.axes, Terms::default());
        let mut term = |formula| terms.add(formula);
        // Half a step keeps the quotient clear of the whole numbers, whatever its rounding.
        let pixel = term(Formula::Index(Axis::Col));
        let width = term(Formula::Scalar(across.positions));
        let [middle, divisor] = [pixel, width].map(|int| term(Formula::ToFloat(int)));
        let half = term(Formula::Float(0.5f32.to_bits()));
        let middle = term(Formula::Binary(Add, middle, half));
        let row = term(Formula::Binary(Div, middle, divisor));
        let row = term(Formula::ToInt(row));
        let above = term(Formula::Binary(Mul, row, width));
        let col = term(Formula::Binary(Sub, pixel, above));

        let (first, steps) = self.with_scalars(|scalars| {
            let steps = [
                scalars.mul(windows.pitch, down.stride),
                scalars.value(across.stride),
            ];
            (
                position(scalars, hits[0].input, windows.pitch, hits[1].input),
                steps,
            )
        });
        let zero = term(Formula::Int(0));
        let [(rows, is_row), (cols, is_col)] = [(row, 0), (col, 1)].map(|(place, axis)| {
            let last = self.with_scalars(|scalars| scalars.sub(hits[axis].len, 1));
            let [start, last, step] =
                [hits[axis].start, last, steps[axis]].map(|value| term(Formula::Scalar(value)));
            let hit = term(Formula::Binary(Sub, place, start));
            let nearest = term(Formula::Binary(Max, hit, zero));
            let nearest = term(Formula::Binary(Min, nearest, last));
            let is_hit = term(Formula::Compare(Comparison::Equal, hit, nearest));
            (term(Formula::Binary(Mul, nearest, step)), is_hit)
        });
        let (first, index) = (
            term(Formula::Scalar(first)),
            term(Formula::Binary(Add, rows, cols)),
        );
        let index = term(Formula::Binary(Add, index, first));
        let (picked, neutral) = (term(Formula::Gather(0, index)), term(windows.neutral()));
        let is_inside = term(Formula::And(is_row, is_col));
        let sample = term(Formula::Select(is_inside, picked, neutral));
        let table = Input::Tile(windows.image, Spread::Gathered);
        self.join(windows, windows.results, table, (terms, sample))
    }

    /// Joins `sample`, a term of the input `samples` in slot 0, to `results`.
    fn join(
        &self,
        windows: &Windows,
        results: View,
        samples: Input,
        (mut terms, mut sample): (Terms, Term),
    ) -> Result<()> {
        let mut inputs = vec![samples];
        let mut combine = |binary, view, spread| {
            let other = terms.add(Formula::Input(inputs.len()));
            inputs.push(Input::Tile(view, spread));
            sample = terms.add(Formula::Binary(binary, other, sample));
        };
        if let Some(weights) = windows.weights {
            let [per_channel, _] = windows.layout.order([Spread::PerRow, Spread::PerCol]);
            combine(Binary::Mul, weights, per_channel);
        }
        if let Some(binary) = windows.reduction {
            combine(binary, results, Spread::Full);
        }
        self.push_unchecked(windows.site, results, inputs, (terms, sample))
    }

    /// Slices and indices that follow from [`Hits`] lie on the image, and need no checks.
    fn push_unchecked(
        &self,
        site: Site,
        to: View,
        inputs: Vec<Input>,
        (terms, value): (Terms, Term),
    ) -> Result<()> {
        self.push(Statement::Work(Work::Assign(Box::new(Assignment {
            site,
            shape: to.shape(),
            inputs,
            terms,
            value,
            destination: Some(to),
            reduced: None,
            unchecked_gathers: Vec::new(),
        }))));
        Ok(())
    }
}

impl Windows {
    /// What the padding holds, and what a result starts from.
    fn neutral(&self) -> Formula {
        Formula::Float(match self.reduction {
            Some(Binary::Max) => f32::NEG_INFINITY.to_bits(),
            _ => 0,
        })
    }

    /// Whether a tap reads the tile's first pixels, in order. That needs no gather.
    fn reads_one_run(&self, scalars: &mut Scalars, [rows, cols]: [Hits; 2]) -> Value {
        let [down, across] = self.axes;
        let is_one_tap = [down, across].map(|axis| scalars.as_constant(axis.taps)) == [Some(1); 2];
        let may_be =
            scalars.constant((is_one_tap && [down.stride, across.stride] == [1; 2]).into());
        let (zero, is_one_row) = (
            scalars.constant(0),
            scalars.compare(rows.len, Comparison::Equal, 1),
        );
        let pitch = scalars.select(is_one_row, cols.len, self.pitch);
        let pairs = [
            (rows.len, down.positions),
            (cols.len, across.positions),
            (cols.len, pitch),
            (rows.input, zero),
            (cols.input, zero),
        ];
        pairs.into_iter().fold(may_be, |all, (found, wanted)| {
            let holds = scalars.compare(found, Comparison::Equal, wanted);
            scalars.and(all, holds)
        })
    }

    /// The statement with only the weights and results of one tap, and where that falls.
    fn narrowed_to(mut self, scalars: &mut Scalars, tap: Value) -> (Self, [Hits; 2]) {
        if self.reduction.is_none() {
            let [side, _] = self.layout.order([0, 1]);
            let channels = self.image.region.shape[side];
            let first = scalars.mul(tap, channels);
            self.results = part(scalars, self.results, side, first, channels);
        }
        self.weights = self.weights.map(|all| part(scalars, all, 0, tap, 1));
        let width = scalars.max(self.axes[1].taps, 1);
        let place = [scalars.div(tap, width), scalars.rem(tap, width)];
        let hits = [0, 1].map(|axis| {
            let slide = self.axes[axis];
            let origin = position(scalars, place[axis], slide.dilation, slide.first);
            let [start, end] = [scalars.constant(0), slide.inputs].map(|input| {
                let distance = scalars.sub(input, origin);
                let distance = scalars.max(distance, 0);
                let steps = scalars.div_ceil(distance, slide.stride);
                scalars.min(steps, slide.positions)
            });
            Hits {
                start,
                len: scalars.sub(end, start),
                input: position(scalars, start, slide.stride, origin),
            }
        });
        (self, hits)
    }
}

/// `steps * step + origin`
fn position(scalars: &mut Scalars, steps: Value, step: impl IntoValue, origin: Value) -> Value {
    let distance = scalars.mul(steps, step);
    scalars.add(distance, origin)
}

/// `len` rows or columns of a view of UB, from `start`.
fn part(
    scalars: &mut Scalars,
    mut view: View,
    side: usize,
    start: Value,
    len: impl IntoValue,
) -> View {
    view.region.start[side] = scalars.add(view.region.start[side], start);
    view.region.shape[side] = scalars.value(len);
    view
}
