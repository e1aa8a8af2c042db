//! Recording what happens outside the phases.

use std::panic::Location;

use super::scope::Scope;
use super::{Recorder, Symbol};
use crate::recorded::{Base, View};
use crate::{
    Buffer, BufferKind, Format, Interval, Level, Node, Program, Scalars, Tensor, Tile, TileInfo,
    Value,
};
use tilepipe_tile::backend::{
    BufferId, BufferInfo, Host, LaunchScalar, Phase, Region, Requirement, Role, TensorId,
};
use tilepipe_tile::error::ErrorKind;
use tilepipe_tile::expr::Comparison;
use tilepipe_tile::position::Place;
use tilepipe_tile::{Chip, DType, Name, Result, Shapes, Site, TensorInfo};

/// A program with the caller's tensors and nothing else.
pub(super) fn empty_program(name: &str, chip: &Chip, shapes: &Shapes) -> Program {
    let mut scalars = Scalars::default();
    let tensors = shapes.tensors().iter().enumerate();
    let tensors = tensors.map(|(id, info)| callers_tensor(&mut scalars, TensorId(id), info));
    let tensors = tensors.collect();
    Program::new(name, chip, scalars, tensors)
}

fn callers_tensor(scalars: &mut Scalars, id: TensorId, info: &TensorInfo) -> Tensor {
    let rank = info.shape().len();
    let extents = (0..rank).map(|axis| scalars.leaf(Node::Extent(id, axis), Interval::NATURAL));
    let extents = extents.collect();
    let stride = |axis| match axis + 1 == rank {
        true => scalars.constant((!info.is_last_axis_broadcast()).into()),
        false => scalars.leaf(Node::Stride(id, axis), Interval::ANY),
    };
    Tensor {
        name: info.name().into(),
        // Binding the tensor replaces the site and the role.
        site: Location::caller(),
        dtype: info.dtype(),
        role: Some(Role::Input),
        extents,
        strides: (0..rank).map(stride).collect(),
    }
}

fn add_workspace(
    program: &mut Program,
    site: Site,
    name: &str,
    dtype: DType,
    extents: Vec<Value>,
) -> TensorId {
    let scalars = &mut program.scalars;
    let mut strides = vec![scalars.constant(1); extents.len()];
    for axis in (1..extents.len()).rev() {
        strides[axis - 1] = scalars.mul(strides[axis], extents[axis]);
    }
    program.tensors.push(Tensor {
        name: name.into(),
        site,
        dtype,
        role: None,
        extents,
        strides,
    });
    TensorId(program.tensors.len() - 1)
}

fn add_buffer(program: &mut Program, info: &BufferInfo) {
    let [rows, cols] = info.capacity;
    let format = Format::from(info.dtype);
    let pitch = cols
        .div_ceil(format.per_block())
        .saturating_mul(format.per_block());
    let kind = match info.route {
        None => BufferKind::Scratch,
        Some(route) if info.place.memory().is_some() => BufferKind::Queue {
            route,
            depth: info.depth,
        },
        Some(_) => {
            // The first extent becomes the launch's block count, once that is known.
            let extents = [1, info.count, rows, pitch].map(|len| program.scalars.value(len));
            let workspace =
                add_workspace(program, info.site, &info.name, info.dtype, extents.into());
            BufferKind::Channel { workspace }
        }
    };
    let buffer = BufferId(program.buffers.len() as u32);
    program.buffers.push(Buffer {
        name: info.name.clone(),
        site: info.site,
        kind,
        dtype: info.dtype,
        place: info.place,
        capacity: info.capacity,
        count: info.count,
        pitch,
        bytes: rows.saturating_mul(pitch).saturating_mul(format.size()),
        address: None,
    });
    if kind == BufferKind::Scratch {
        let shape = info.capacity.map(|len| program.scalars.value(len));
        program.add_tile(TileInfo {
            buffer,
            format,
            shape,
            window: None,
            slot: None,
        });
    }
}

/// Declares a scratch tile of one row for the lowering's own use.
pub(crate) fn add_scratch_line(
    program: &mut Program,
    name: Name,
    site: Site,
    dtype: DType,
    length: usize,
) -> View {
    let (tile, place) = (Tile(program.tiles.len() as u32), Place::VecCalc);
    let info = BufferInfo {
        name,
        site,
        dtype,
        place,
        route: None,
        capacity: [1, length],
        count: 1,
        depth: 0,
        first_slot: 0,
    };
    add_buffer(program, &info);
    let (shape, start) = (program.tile(tile).shape, [program.scalars.constant(0); 2]);
    View {
        base: Base::Tile(tile),
        region: Region {
            start,
            shape,
            limit: shape,
        },
        dtype,
        place,
        is_transposed: false,
        row_step: 1,
    }
}

impl Recorder {
    fn host_value(&self, symbol: Symbol) -> Result<Value> {
        let value = self.value(symbol)?;
        if self.with_scalars(|scalars| scalars.level(value)) <= Level::Host {
            return Ok(value);
        }
        Err(ErrorKind::Misplaced("the schedule uses an integer that only a core knows").into())
    }
}

impl Host<Self> for Recorder {
    fn extent(&self, tensor: TensorId, axis: usize) -> Symbol {
        let extent = self.with_program(|program| program.tensor(tensor).extents[axis]);
        self.program.symbol(extent)
    }

    fn stride(&self, tensor: TensorId, axis: usize) -> Symbol {
        let stride = self.with_program(|program| program.tensor(tensor).strides[axis]);
        self.program.symbol(stride)
    }

    fn bind(&self, site: Site, tensor: TensorId, role: Role) {
        let tensor = &mut self.program.lock().tensors[tensor.0];
        (tensor.site, tensor.role) = (site, Some(role));
    }

    fn workspace(
        &self,
        site: Site,
        name: &str,
        dtype: DType,
        shape: &[Symbol],
    ) -> Result<TensorId> {
        for (axis, &found) in shape.iter().enumerate() {
            self.require(Requirement {
                site,
                what: name.to_owned().into(),
                axis: Some(axis),
                found,
                comparison: Comparison::GreaterOrEqual,
                wanted: Symbol::Constant(0),
            })?;
        }
        let extents = shape.iter().map(|&len| self.host_value(len));
        let extents = extents.collect::<Result<_>>()?;
        Ok(self.with_program(|program| add_workspace(program, site, name, dtype, extents)))
    }

    fn require(&self, requirement: Requirement<Symbol>) -> Result<()> {
        let Requirement {
            site, comparison, ..
        } = requirement;
        let found = self
            .host_value(requirement.found)
            .map_err(|error| error.at(site))?;
        let wanted = self
            .host_value(requirement.wanted)
            .map_err(|error| error.at(site))?;
        let Program {
            scalars,
            requirements,
            ..
        } = &mut *self.program.lock();
        if let [Some(found), Some(wanted)] = [found, wanted].map(|value| scalars.as_constant(value))
        {
            return requirement
                .check(found, wanted)
                .map_err(|error| error.at(site));
        }
        let holds = scalars.compare(found, comparison, wanted);
        if scalars.as_constant(holds) != Some(1) {
            (self.scopes.borrow_mut().assumptions).assume(scalars, holds, true);
            scalars.assume(found, comparison, wanted);
            requirements.push(Requirement {
                site,
                what: requirement.what,
                axis: requirement.axis,
                found,
                comparison,
                wanted,
            });
        }
        Ok(())
    }

    fn phase(
        &self,
        phase: &Phase<'_, Symbol>,
        body: &(dyn Fn(&Self) -> Result<()> + Sync),
    ) -> Result<()> {
        let blocks = self
            .host_value(phase.blocks)
            .map_err(|error| error.at(phase.site))?;
        self.with_program(|program| {
            for info in &phase.buffers[program.buffers.len()..] {
                add_buffer(program, info);
            }
        });
        let phase = self.fitted_phase(phase, blocks, &|| body(self))?;
        self.phases.borrow_mut().push(phase);
        Ok(())
    }

    fn scalar(&self, scalar: LaunchScalar) -> Symbol {
        let value = self.with_scalars(|scalars| scalars.leaf(Node::Launch(scalar), Interval::I32));
        self.program.symbol(value)
    }

    fn named(&self, name: &str, symbol: Symbol) -> Symbol {
        if let Ok(value) = self.host_value(symbol) {
            self.with_program(|program| {
                program.scalars.suggest_name(value, name.to_owned());
                program.named.push((name.into(), value));
            });
        }
        symbol
    }
}

impl Recorder {
    /// The scope of a body that runs `count` times.
    pub(super) fn scope_of_steps(&self, count: Value) -> Scope {
        Scope {
            is_unreachable: self.with_scalars(|scalars| scalars.interval(count).high < 1),
            ..Scope::default()
        }
    }
}
