//! One vector instruction over rows and columns, in the fewest calls that the hardware allows.

use super::plane::{LANES, Length, MOST_REPEATS, Plane, REPEAT};
use crate::builder::Builder;
use crate::{
    Action, Form, Format, Immediate, Instruction, IntoValue, Opcode, Pipe, Rounding, Scalars,
    Source, Stride, Sweep, Value, VectorCall,
};
use tilepipe_tile::{Result, Site};

/// The strides of an operand whose repeats follow each other.
pub(super) const ADJACENT: Stride = Stride {
    block: 1,
    repeat: 8,
};

/// The sources that one repeat of `Brcb` spreads.
const SPREAD_PER_REPEAT: usize = 8;

/// What an [`Operation`] reads.
#[derive(Clone, Copy, Debug)]
pub(super) enum PlaneOrScalar {
    Plane(Plane),
    Scalar(Immediate),
}

/// An instruction and its operands, without the lanes that it covers.
#[derive(Clone, Debug)]
pub(super) struct Operation {
    pub(super) site: Site,
    pub(super) opcode: Opcode,
    pub(super) destination: Plane,
    pub(super) sources: Vec<PlaneOrScalar>,
}

/// The cast to the nearest value of `to`, in a mode that the chip has for this pair.
pub(super) fn cast(from: Format, to: Format) -> Opcode {
    Opcode::Cast(match (from, to) {
        (_, Format::Bf16) | (Format::F32 | Format::F16, Format::I16 | Format::I32) => {
            Rounding::Nearest
        }
        _ => Rounding::None,
    })
}

impl Operation {
    pub(super) fn new(site: Site, opcode: Opcode, destination: Plane, sources: &[Plane]) -> Self {
        Self {
            site,
            opcode,
            destination,
            sources: sources.iter().copied().map(PlaneOrScalar::Plane).collect(),
        }
    }

    /// A copy, or a cast if the formats differ.
    pub(super) fn moving(site: Site, to: Plane, from: Plane) -> Self {
        let opcode = match to.format() == from.format() {
            true => Opcode::Copy,
            false => cast(from.format(), to.format()),
        };
        Self::new(site, opcode, to, &[from])
    }

    pub(super) fn with_scalar(mut self, scalar: Immediate) -> Self {
        self.sources.push(PlaneOrScalar::Scalar(scalar));
        self
    }

    /// Covers `rows × cols`, and beyond that only what the destination leaves open.
    pub(super) fn over(&self, builder: &mut Builder<'_>, shape: [Length; 2]) -> Result<()> {
        let [rows, cols] = shape;
        let has_broadcast = self.planes().any(|plane| plane.is_broadcast);
        let pitch = self.destination.pitch;
        let is_one_run = rows.most <= 1
            || self.destination.is_open
                && (self.planes()).all(|plane| plane.starts_row && plane.pitch == pitch);
        let calls_by_rows = rows.most * if has_broadcast { 2 } else { 1 };
        if rows.most == 0 || cols.most == 0 {
        } else if is_one_run && !has_broadcast {
            let count = elements(builder.scalars(), shape, pitch);
            self.count(builder, count);
        } else if self.can_repeat(rows) && cols.most.div_ceil(self.lanes()) <= calls_by_rows {
            self.by_columns(builder, shape);
        } else if has_broadcast {
            return self.along_rows(builder, shape);
        } else {
            let (row, _, sweep) = rows.sweep(builder, "row", 1);
            self.issue(builder, (row, 0), Form::Count(cols.value), sweep);
        }
        Ok(())
    }

    /// Like [`over`](Self::over), with each element seen as two of the format `half`.
    pub(super) fn over_halves(
        mut self,
        builder: &mut Builder<'_>,
        half: Format,
        [rows, cols]: [Length; 2],
    ) -> Result<()> {
        let scalars = builder.scalars();
        for plane in self.planes_mut() {
            *plane = plane.reinterpreted(scalars, half);
        }
        let halves = scalars.mul(cols.value, 2);
        let halves = Length::new(scalars, halves, 2 * cols.most);
        self.over(builder, [rows, halves])
    }

    /// Covers `count` adjacent elements.
    pub(super) fn count(&self, builder: &mut Builder<'_>, count: Value) {
        self.issue(builder, (0, 0), Form::Count(count), None);
    }

    /// As `Brcb`, fills a block with each of `count` elements.
    pub(super) fn spread(&self, builder: &mut Builder<'_>, count: Value) {
        let form = Form::Repeat {
            mask: builder.scalars().value(SPREAD_PER_REPEAT),
            repeats: builder.scalars().div_ceil(count, SPREAD_PER_REPEAT),
            strides: vec![ADJACENT; 2],
        };
        self.issue(builder, (0, 0), form, None);
    }

    /// Whether one call can take a repeat for each row.
    pub(super) fn can_repeat(&self, rows: Length) -> bool {
        let is_near = |plane: Plane| plane.pitch / plane.format().per_block() <= MOST_REPEATS;
        !matches!(self.opcode, Opcode::Custom(_))
            && (rows.most == 1 || rows.most <= MOST_REPEATS && self.planes().all(is_near))
    }

    /// One call for each repeat's worth of columns, with a repeat for each row.
    pub(super) fn by_columns(&self, builder: &mut Builder<'_>, [rows, cols]: [Length; 2]) {
        let (col, mask, sweep) = cols.sweep(builder, "col", self.lanes());
        let form = Form::Repeat {
            mask,
            repeats: rows.value,
            strides: self.planes().map(row_stride).collect(),
        };
        self.issue(builder, (0, col), form, sweep);
    }

    /// Calls for each row, with repeats along it. A ragged end takes a call of its own, unless
    /// the whole repeat does no harm.
    pub(super) fn along_rows(
        &self,
        builder: &mut Builder<'_>,
        [rows, cols]: [Length; 2],
    ) -> Result<()> {
        let lanes = self.lanes();
        let can_overshoot = lanes == LANES
            && self.destination.is_open
            && (self.planes()).all(|plane| plane.is_roomy || plane.is_broadcast);
        let strides: Vec<_> = self.planes().map(|plane| along_row(plane, lanes)).collect();
        let issue = |builder: &mut Builder<'_>, col, mask, repeats| {
            let (row, count, sweep) = rows.sweep(builder, "row", 1);
            let form = Form::Repeat {
                mask,
                repeats: builder.scalars().mul(repeats, count),
                strides: strides.clone(),
            };
            self.issue(builder, (row, col), form, sweep);
        };
        let loop_of = (self.site, "col");
        cols.for_pieces(
            builder,
            loop_of,
            MOST_REPEATS * lanes,
            |builder, col, cols| {
                let scalars = builder.scalars();
                let (all, rest) = (scalars.value(lanes), scalars.rem(cols.value, lanes));
                if can_overshoot {
                    let repeats = scalars.div_ceil(cols.value, lanes);
                    issue(builder, col, all, repeats);
                    return Ok(());
                }
                let (whole, has_rest) = (scalars.div(cols.value, lanes), scalars.min(rest, 1));
                let covered = scalars.mul(whole, lanes);
                let end = scalars.add(col, covered);
                issue(builder, col, all, whole);
                issue(builder, end, rest, has_rest);
                Ok(())
            },
        )
    }

    /// One call, with every operand moved to this row and column. One that covers nothing for
    /// certain is left out.
    pub(super) fn issue(
        &self,
        builder: &mut Builder<'_>,
        (row, col): (impl IntoValue, impl IntoValue),
        form: Form,
        sweep: Option<Sweep>,
    ) {
        let scalars = builder.scalars();
        let (Form::Count(amount)
        | Form::Repeat {
            repeats: amount, ..
        }) = form;
        if scalars.interval(amount).high < 1 {
            return;
        }
        let destination = self.destination.moved(scalars, row, col).local;
        let source = |operand: &PlaneOrScalar| match *operand {
            PlaneOrScalar::Plane(plane) => Source::Tile(plane.moved(scalars, row, col).local),
            PlaneOrScalar::Scalar(scalar) => Source::Scalar(scalar),
        };
        let call = VectorCall {
            opcode: self.opcode,
            destination,
            sources: self.sources.iter().map(source).collect(),
            form,
        };
        builder.issue(Instruction {
            site: self.site,
            pipe: Pipe::Vector,
            reads: self.planes().skip(1).map(|plane| plane.access()).collect(),
            writes: vec![self.destination.access()],
            sweep,
            action: Action::Vector(call),
        });
    }

    /// The lanes of a repeat.
    pub(super) fn lanes(&self) -> usize {
        let sizes = self.planes().map(|plane| plane.format().size());
        REPEAT / sizes.fold(1, usize::max)
    }

    /// The destination, then each source that is in UB.
    fn planes(&self) -> impl Iterator<Item = Plane> {
        let sources = self.sources.iter().filter_map(|operand| match operand {
            PlaneOrScalar::Plane(plane) => Some(*plane),
            PlaneOrScalar::Scalar(_) => None,
        });
        [self.destination].into_iter().chain(sources)
    }

    /// The same, to change them.
    pub(super) fn planes_mut(&mut self) -> impl Iterator<Item = &mut Plane> {
        let sources = self.sources.iter_mut().filter_map(|operand| match operand {
            PlaneOrScalar::Plane(plane) => Some(plane),
            PlaneOrScalar::Scalar(_) => None,
        });
        [&mut self.destination].into_iter().chain(sources)
    }
}

/// The strides for repeats of `lanes` that follow each other in a row.
pub(super) fn along_row(plane: Plane, lanes: usize) -> Stride {
    match plane.is_broadcast {
        true => Stride {
            block: 0,
            repeat: 0,
        },
        // The narrow side of a cast has fewer blocks in a repeat.
        false => Stride {
            repeat: lanes / plane.format().per_block(),
            ..ADJACENT
        },
    }
}

/// The strides for a repeat on each row. A pitch that is too long can only be that of a lone row.
pub(super) fn row_stride(plane: Plane) -> Stride {
    Stride {
        block: usize::from(!plane.is_broadcast),
        repeat: (plane.pitch / plane.format().per_block()).min(MOST_REPEATS),
    }
}

/// The length of the one run that covers rows which are `pitch` apart.
pub(super) fn elements(scalars: &mut Scalars, [rows, cols]: [Length; 2], pitch: usize) -> Value {
    if rows.most <= 1 {
        return scalars.mul(rows.value, cols.value);
    }
    let count = scalars.mul(rows.value, pitch);
    scalars.suggest_name(count, "count");
    count
}
