//! Copies and products on the cube side.

mod instruction;
mod layout;
mod load;
mod multiply;
mod operand;
mod store;

pub use instruction::{
    BiasLoad, CubeInstruction, FractalLoad, MatrixLoad, MatrixStore, Multiply, Scale, Staging,
    TransposingLoad,
};
pub use layout::FRACTAL;
pub(super) use layout::{CubeContents, align_cols, buffer_bytes};
pub(super) use multiply::product;

use super::builder::Builder;
use super::recorded::Transfer;
use super::{Access, Action, Instruction, Tile, Value};
use tilepipe_tile::position::Place;
use tilepipe_tile::{Result, Site};

/// Translates a copy that the cube core issues.
pub(super) fn copy(builder: &mut Builder<'_>, transfer: &Transfer) -> Result<()> {
    let outcome = match transfer.destination.place {
        Place::A1 | Place::B1 => load::matrix(builder, transfer),
        Place::C1 => load::rows(builder, transfer),
        Place::A2 | Place::B2 => operand::matrix(builder, transfer),
        Place::C2 => operand::bias(builder, transfer),
        _ => store::accumulator(builder, transfer),
    };
    outcome.map_err(|error| error.at(transfer.site))
}

fn instruction(
    site: Site,
    work: CubeInstruction,
    reads: Vec<Access>,
    writes: Vec<Access>,
) -> Instruction {
    Instruction {
        site,
        pipe: work.pipe(),
        reads,
        writes,
        sweep: None,
        action: Action::Cube(work),
    }
}

/// Fractals interleave rows and columns, so any part of a tile spans nearly all of its bytes.
fn whole(builder: &Builder<'_>, tile: Tile) -> Access {
    part(builder, tile, [None; 2])
}

/// The same bytes, of which only these rows and columns are touched.
fn part(builder: &Builder<'_>, tile: Tile, [rows, cols]: [Option<[Value; 2]>; 2]) -> Access {
    let bytes = 0..buffer_bytes(builder.program.buffer_of(tile));
    Access::Local {
        tile,
        bytes,
        rows,
        cols,
    }
}
