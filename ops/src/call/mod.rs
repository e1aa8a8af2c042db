//! What every op is made of, and what you need to make one of your own kernel.
//!
//! An [`Operator`] checks shapes, arranges views and names a kernel; it never computes. A [`Call`]
//! joins one with its inputs, and can be run, compared, emitted and profiled.

mod array;
pub mod check;
mod input;
mod kernel_call;
mod operand;
mod operator;
pub(crate) mod options;
mod output;
mod port;
mod tensor;
mod tensors;

use std::marker::PhantomData;

pub use array::Arrays;
pub(crate) use array::{AnyArray, aligned_zeros, exact_values, unravel};
pub(crate) use input::Source;
pub use input::{InPlaceInput, Index, Input, ListOf, MixedInput, Placeholder, in_place, mixed};
pub use kernel_call::KernelCall;
pub use operand::Operand;
#[cfg(any(feature = "emulator", feature = "ascendc"))]
pub(crate) use operator::describe;
pub use operator::{Launcher, Op, Operator};
pub(crate) use operator::{Run, dispatch, run_on};
pub use options::{OptionText, Options};
pub use output::{Destination, Outputs};
pub use port::{Port, PortKind};
pub(crate) use tensor::Data;
pub use tensor::{Inputs, Tensor};
pub use tensors::Tensors;
use tilepipe_tile::{Device, Element, Name, Result};

/// The operator `O` with its inputs. It does nothing until it is run, and then gives `R`.
#[derive(Clone, Debug)]
#[must_use = "an op does nothing until it is run"]
pub struct Call<'a, O, R> {
    pub(crate) operator: O,
    pub(crate) inputs: Inputs<'a>,
    result: PhantomData<fn() -> R>,
}

impl<'a, O: Operator, R> Call<'a, O, R> {
    /// A call with no inputs yet.
    pub fn of(operator: O) -> Self {
        Self {
            operator,
            inputs: Inputs::default(),
            result: PhantomData,
        }
    }

    /// Gives the input `name`. `None` leaves it out.
    pub fn input<T: Element>(self, name: impl Into<Name>, tensor: impl Input<'a, T>) -> Self {
        self.with(name.into(), tensor.into_source().erase())
    }

    /// The same for indices or lengths, of any [`Index`] type.
    pub fn indices<I: Index>(self, name: impl Into<Name>, tensor: impl Input<'a, I>) -> Self {
        self.with(name.into(), I::erase(tensor.into_source()))
    }

    pub(crate) fn with(mut self, name: Name, data: Option<Data<'a>>) -> Self {
        // A builder's method replaces its input, but a bare kernel's launch refuses a repeat.
        match O::INPUTS {
            [] => self.inputs.push(name, data),
            _ => self.inputs.set(name, data),
        }
        self
    }

    /// The same call, giving another type: a pair, say, once it has two outputs.
    pub fn returning<S>(self) -> Call<'a, O, S> {
        Call {
            operator: self.operator,
            inputs: self.inputs,
            result: PhantomData,
        }
    }
}

impl<O: Operator, R: Outputs> Call<'_, O, R> {
    /// Runs on the CPU, in the current rayon pool, and returns the result.
    pub fn run(&self) -> Result<R> {
        self.run_on(&crate::Cpu::new())
    }

    /// Runs on `device` and returns the result.
    pub fn run_on(&self, device: &impl Device) -> Result<R> {
        run_on(self, device)
    }

    /// Runs on `device` and writes the result to `out`, which may have any strides. If an argument
    /// is refused, `out` is left as it was.
    pub fn run_into<'out>(
        &'out self,
        device: &impl Device,
        out: impl Destination<'out, R>,
    ) -> Result<()> {
        let outputs = operator::outputs(self)?;
        operator::fill(self, &outputs, device, |to| {
            out.bind(&outputs, to)?;
            to.place_inputs(O::INPUTS)
        })
    }
}
