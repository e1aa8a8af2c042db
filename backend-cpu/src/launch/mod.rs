//! One launch: its tensors, and its phases on the thread pool.

mod cells;
mod claims;
mod coverage;
mod forecast;
mod helpers;
mod shadow;
mod tensor;
#[cfg(test)]
mod tests;
mod window;
mod workers;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Mutex;

pub use claims::{Access, Claim, Claimant};
pub use forecast::Forecast;
pub use tensor::{StackRows, Tensor};
use tilepipe_tile::backend::{self, Host, KernelOn, Phase, Requirement, Role, TensorId};
use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::{Argument, Arguments, Chip, DType, Result, Site};
pub use workers::distribute;

use crate::Isa;
use crate::core::{Context, CpuCore};
use crate::pool::{Block, Pool};

/// How closely a launch follows the chip.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fidelity {
    /// Copies are left out, and a block has one vector core.
    Fast,
    /// Every copy is made, every vector core runs, and what has been written is tracked.
    Faithful,
}

/// The numbers that the cores of one phase have read, in order: from where, which core among those
/// of its kind did, and what it found.
pub type Reads = Vec<(backend::Base<i64>, usize, i64)>;

struct Launch<'a> {
    isa: Isa,
    fidelity: Fidelity,
    tensors: RefCell<Vec<Tensor>>,
    workspaces: RefCell<Vec<Rc<Block>>>,
    forecast: Forecast,
    /// By phase, if they are wanted.
    reads: Option<&'a RefCell<Vec<Reads>>>,
}

pub fn launch(
    kernel: &dyn KernelOn<CpuCore>,
    chip: &Chip,
    isa: Option<Isa>,
    fidelity: Fidelity,
    mut arguments: Arguments<'_>,
    reads: Option<&RefCell<Vec<Reads>>>,
) -> Result<()> {
    let isa = isa.map_or_else(detect_isa, Ok)?;
    let shapes = arguments.shapes();
    // The tensors point into `arguments`, which outlives them and is not used meanwhile.
    let launch = Launch::new(isa, fidelity, &mut arguments, reads);
    backend::run(kernel, chip, &shapes, &launch)?;
    (launch.finish()).map_err(|error| error.in_kernel(kernel.kernel_name()))
}

fn detect_isa() -> Result<Isa> {
    Isa::detect().map_err(|_| {
        let option = "TILEPIPE_ISA";
        let value = std::env::var_os(option)
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let names: Vec<_> = Isa::available().into_iter().map(Isa::name).collect();
        let allowed = format!("one that this CPU has: {}", names.join(", "));
        ArgumentError::Option {
            option: option.into(),
            value,
            allowed,
        }
        .into()
    })
}

impl<'a> Launch<'a> {
    fn new(
        isa: Isa,
        fidelity: Fidelity,
        arguments: &mut Arguments<'_>,
        reads: Option<&'a RefCell<Vec<Reads>>>,
    ) -> Self {
        let inputs = arguments.iter().filter_map(|(_, argument)| match argument {
            Argument::Input(view) => Some(forecast::addresses(view)),
            Argument::Output(_) => None,
        });
        let forecast = Forecast::after(inputs);
        let tensors = arguments
            .iter_mut()
            .map(|(name, argument)| Tensor::of_argument(name, argument));
        Self {
            isa,
            fidelity,
            forecast,
            tensors: RefCell::new(tensors.collect()),
            workspaces: RefCell::default(),
            reads,
        }
    }

    fn finish(self) -> Result<()> {
        if self.fidelity == Fidelity::Fast {
            return Ok(());
        }
        self.tensors
            .borrow()
            .iter()
            .try_for_each(Tensor::check_output_is_whole)
    }
}

impl Host<CpuCore> for Launch<'_> {
    fn extent(&self, tensor: TensorId, axis: usize) -> i64 {
        self.tensors.borrow()[tensor.0].shape()[axis] as i64
    }

    fn stride(&self, tensor: TensorId, axis: usize) -> i64 {
        self.tensors.borrow()[tensor.0].stride(axis) as i64
    }

    fn bind(&self, site: Site, tensor: TensorId, role: Role) {
        self.tensors.borrow_mut()[tensor.0].declare(site, role, self.fidelity);
    }

    fn workspace(&self, site: Site, name: &str, dtype: DType, shape: &[i64]) -> Result<TensorId> {
        let shape: Vec<_> = shape
            .iter()
            .map(|&len| usize::try_from(len).unwrap_or(usize::MAX))
            .collect();
        let mut pool = Pool::take();
        let elements = shape
            .iter()
            .try_fold(1_usize, |product, &len| product.checked_mul(len));
        let block = elements.and_then(|elements| pool.acquire(dtype, elements));
        pool.give_back();
        let Some(block) = block else {
            return Err(ArgumentError::Allocation {
                name: name.into(),
                shape,
                dtype,
            }
            .into());
        };
        let mut tensors = self.tensors.borrow_mut();
        tensors.push(Tensor::workspace(
            site,
            name,
            dtype,
            &shape,
            block.pointer(),
            self.fidelity,
        ));
        self.workspaces.borrow_mut().push(block);
        Ok(TensorId(tensors.len() - 1))
    }

    fn require(&self, requirement: Requirement<i64>) -> Result<()> {
        requirement.check(requirement.found, requirement.wanted)
    }

    fn phase(
        &self,
        phase: &Phase<'_, i64>,
        body: &(dyn Fn(&CpuCore) -> Result<()> + Sync),
    ) -> Result<()> {
        let mut tensors = self.tensors.borrow_mut();
        tensors.iter_mut().for_each(Tensor::start_phase);
        let context = Context {
            isa: self.isa,
            is_faithful: self.fidelity == Fidelity::Faithful,
            tensors: &tensors,
            reads: self.reads.map(|_| Mutex::default()),
            buffers: phase.buffers,
            blocks: usize::try_from(phase.blocks).unwrap_or(0),
            sub_cores: if self.fidelity == Fidelity::Faithful {
                phase.sub_cores
            } else {
                1
            },
        };
        workers::distribute(context.blocks, &self.forecast, &|next| {
            CpuCore::run_blocks(&context, next, body)
        })?;
        if let Some((all, reads)) = self.reads.zip(context.reads) {
            (all.borrow_mut()).push(reads.into_inner().expect("no core has panicked"));
        }
        Ok(())
    }
}
