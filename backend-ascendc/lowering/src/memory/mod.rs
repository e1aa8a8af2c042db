//! Gives every buffer its address, or refuses the kernel.
//!
//! `TPipe` hands out each memory from address 0, in the order of the `InitBuffer` calls, so a plan
//! is no more than the length of each buffer.

mod stagger;

use super::{Action, BLOCK, Buffer, BufferKind, Opcode, Program, Statement, cube, walk};
use tilepipe_tile::error::{Allocation, ChipError};
use tilepipe_tile::{Error, Memory, Result};

/// The buffers that one `TPipe` can hold.
const MOST_BUFFERS: usize = 64;

const MEMORIES: [Memory; 6] = [
    Memory::Ub,
    Memory::L1,
    Memory::L0A,
    Memory::L0B,
    Memory::L0C,
    Memory::Bias,
];

pub(super) fn plan(program: &mut Program) -> Result<()> {
    let has_sort = has_sort(program);
    for memory in MEMORIES {
        let mut buffers: Vec<_> = (program.buffers.iter_mut())
            .filter(|buffer| buffer.place.memory() == Some(memory))
            .collect();
        for buffer in &mut buffers {
            buffer.bytes = padded_bytes(buffer, memory);
        }
        buffers.retain(|buffer| buffer.bytes > 0);
        let spare = spare_bytes(&buffers, memory, program.chip.capacity(memory))?;
        if memory == Memory::Ub {
            // `Sort32` needs more alignment than any other address is sure to have.
            buffers.sort_by_key(|buffer| !(has_sort && buffer.kind == BufferKind::Temporaries));
            stagger::stagger(&mut buffers, spare);
        }
        let mut address = 0;
        for buffer in buffers {
            buffer.address = Some(address);
            address += buffer.count * buffer.bytes;
        }
    }
    check_count(program)
}

fn has_sort(program: &Program) -> bool {
    let mut has_sort = false;
    for phase in &program.phases {
        walk(&phase.vector, &mut |statement| {
            if let Statement::Work(work) = statement
                && let Action::Vector(call) = &work.action
            {
                has_sort |= call.opcode == Opcode::Sort32;
            }
        });
    }
    has_sort
}

/// `InitBuffer` rounds to 32 bytes only, so the length keeps the next buffer aligned.
fn padded_bytes(buffer: &Buffer, memory: Memory) -> usize {
    let (bytes, alignment) = match memory {
        Memory::Ub => (buffer.bytes, BLOCK),
        Memory::L1 => (cube::buffer_bytes(buffer), BLOCK),
        Memory::L0A | Memory::L0B => (cube::buffer_bytes(buffer), 512),
        Memory::L0C => (cube::buffer_bytes(buffer), 1024),
        Memory::Bias => (cube::buffer_bytes(buffer), 64),
    };
    bytes.div_ceil(alignment).saturating_mul(alignment)
}

/// What is left of `memory`. An overflow is reported at the first buffer that does not fit.
fn spare_bytes(buffers: &[&mut Buffer], memory: Memory, available: usize) -> Result<usize> {
    let (mut wanted, mut first_outside) = (0_usize, None);
    for buffer in buffers {
        wanted = wanted.saturating_add(buffer.bytes.saturating_mul(buffer.count));
        first_outside = first_outside.or((wanted > available).then_some(buffer.site));
    }
    let Some(site) = first_outside else {
        return Ok(available - wanted);
    };
    let share = |buffer: &&mut Buffer| Allocation {
        name: buffer.name.to_string(),
        site: buffer.site,
        count: buffer.count,
        bytes: buffer.bytes,
    };
    let overflow = ChipError::Overflow {
        memory,
        wanted,
        available,
        buffers: buffers.iter().map(share).collect(),
    };
    Err(Error::from(overflow).at(site))
}

/// A vector core has its own pipe, unless the chip is coupled.
fn check_count(program: &Program) -> Result<()> {
    let core_of =
        |buffer: &Buffer| !program.chip.is_coupled() && buffer.place.memory() == Some(Memory::Ub);
    for core in [false, true] {
        let buffers = (program.buffers.iter())
            .filter(|buffer| buffer.address.is_some() && core_of(buffer) == core);
        let sites: Vec<_> = buffers
            .flat_map(|buffer| vec![buffer.site; buffer.count])
            .collect();
        if let Some(&site) = sites.get(MOST_BUFFERS) {
            let (wanted, available) = (sites.len(), MOST_BUFFERS);
            return Err(Error::from(ChipError::TooManyBuffers { wanted, available }).at(site));
        }
    }
    Ok(())
}
