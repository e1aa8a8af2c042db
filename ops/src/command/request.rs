//! Named tensors and option text, as an op's catalogue entry sees them.

use std::marker::PhantomData;

use ndarray::IxDyn;
use tilepipe_kernels::Activation;
use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::{DType, Element, Error};

use super::failure::{Failure, Outcome};
use super::options::{OptionValue, Options};
use crate::call::{Builtin, Definition, Input, Operand};

/// A built-in op of any element type.
pub type AnyOp<'a> = dyn Definition<Kernel = Builtin> + 'a;

/// What an op is wanted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Running, checking, emitting or profiling it, with all its outputs.
    Results,
    /// Timing the usual call.
    Timing { is_prepacked: bool },
}

/// The arguments of one op, and what to do with it once it is built.
pub struct Request<'a> {
    pub(super) inputs: &'a [Operand<'a>],
    pub(super) options: &'a Options,
    pub(super) purpose: Purpose,
    pub(super) action: &'a dyn Fn(&AnyOp<'_>) -> Outcome,
}

/// An input whose element type has been checked.
pub struct Given<'a, T>(Operand<'a>, PhantomData<T>);

impl<T> Given<'_, T> {
    pub fn rank(&self) -> usize {
        self.0.rank()
    }
}

impl<'a, T: Element> Input<'a, T> for Given<'a, T> {
    type Dim = IxDyn;

    fn into_operand(mut self, name: &'static str) -> Operand<'a> {
        self.0.rename(name);
        self.0
    }
}

impl Request<'_> {
    /// Hands over the finished op.
    pub fn submit(&self, op: &AnyOp<'_>) -> Outcome {
        (self.action)(op)
    }

    /// Whether to leave out the outputs that a caller must ask for, such as `lse`.
    pub fn is_timing(&self) -> bool {
        matches!(self.purpose, Purpose::Timing { .. })
    }

    /// Whether to pack weights before submitting the op.
    pub fn is_prepacked(&self) -> bool {
        self.purpose == Purpose::Timing { is_prepacked: true }
    }

    /// The element type of an input, if it was given.
    pub fn dtype(&self, name: &str) -> Option<DType> {
        self.inputs
            .iter()
            .find(|input| input.name() == name)
            .map(Operand::dtype)
    }

    pub fn input<T: Element>(&self, name: &str) -> Outcome<Given<'_, T>> {
        self.optional_input(name)?.ok_or_else(|| self.missing(name))
    }

    pub fn optional_input<T: Element>(&self, name: &str) -> Outcome<Option<Given<'_, T>>> {
        let Some(input) = self.inputs.iter().find(|input| input.name() == name) else {
            return Ok(None);
        };
        input.require_dtype(T::DTYPE)?;
        Ok(Some(Given(input.view(), PhantomData)))
    }

    pub fn missing(&self, name: &str) -> Failure {
        Failure::from(Error::from(ArgumentError::Missing {
            tensor: name.into(),
            given: self
                .inputs
                .iter()
                .map(|input| input.name().into())
                .collect(),
        }))
    }

    /// A number, a boolean, a `DType`, or an array of those.
    pub fn option<V: OptionValue>(&self, name: &str) -> Outcome<Option<V>> {
        self.options.get(name)
    }

    /// One of several words. The first is the default.
    pub fn choice<V: Copy>(&self, name: &str, choices: &[(&str, V)]) -> Outcome<V> {
        self.options.choice(name, choices)
    }

    /// The options `activation` and `slope`.
    pub fn activation(&self) -> Outcome<Activation> {
        let slope = self.option("slope")?.unwrap_or(0.01);
        let choices = [
            ("none", Activation::None),
            ("relu", Activation::Relu),
            ("leaky-relu", Activation::LeakyRelu(slope)),
            ("silu", Activation::Silu),
            ("gelu", Activation::Gelu),
            ("gelu-tanh", Activation::GeluTanh),
        ];
        self.choice("activation", &choices)
    }
}
