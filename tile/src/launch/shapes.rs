//! The tensors of a launch, without their data.

use ndarray::{Dimension, IxDyn};

use crate::error::ArgumentError;
use crate::{DType, Name, Result};

/// The names, element types and shapes of a launch's tensors: enough to plan, emit or profile.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shapes {
    tensors: Vec<TensorInfo>,
}

/// One entry of [`Shapes`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorInfo {
    name: Name,
    dtype: DType,
    shape: IxDyn,
    is_writable: bool,
    is_last_axis_broadcast: bool,
    /// Whether the elements along the last axis lie apart, so that a CPU copies each tile.
    pub(crate) is_last_axis_strided: bool,
    in_place_inputs: Vec<Name>,
}

impl Shapes {
    /// No tensors yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a read-only tensor.
    #[must_use]
    pub fn input(mut self, name: impl Into<Name>, dtype: DType, shape: &[usize]) -> Self {
        self.tensors.push(TensorInfo::input(name, dtype, shape));
        self
    }

    /// Adds an output or in-out tensor.
    #[must_use]
    pub fn output(mut self, name: impl Into<Name>, dtype: DType, shape: &[usize]) -> Self {
        self.tensors.push(TensorInfo::output(name, dtype, shape));
        self
    }

    /// Makes `input` another name for an output that has been added: see
    /// [`Arguments::in_place`](crate::Arguments::in_place).
    #[must_use]
    pub fn in_place(mut self, input: impl Into<Name>, output: &str) -> Self {
        let mut outputs = self.tensors.iter_mut().filter(|tensor| tensor.is_writable);
        if let Some(output) = outputs.find(|tensor| tensor.name == output) {
            output.in_place_inputs.push(input.into());
        }
        self
    }

    /// The tensors, in the order they were added.
    pub fn tensors(&self) -> &[TensorInfo] {
        &self.tensors
    }

    /// The tensor of this name, if it was given.
    pub fn find(&self, name: &str) -> Option<&TensorInfo> {
        self.tensors.iter().find(|tensor| tensor.is_named(name))
    }

    /// The tensor of this name, or an error that lists the ones given.
    pub fn get(&self, name: &str) -> Result<&TensorInfo> {
        Ok(&self.tensors[self.position(name)?])
    }

    /// The shape of a tensor that must have `N` axes.
    pub fn of<const N: usize>(&self, name: &str) -> Result<[usize; N]> {
        let shape = self.get(name)?.shape();
        let wrong = || ArgumentError::Rank {
            tensor: name.into(),
            found: shape.len(),
            expected: N,
        };
        Ok(shape.try_into().map_err(|_| wrong())?)
    }

    pub(crate) fn position(&self, name: &str) -> Result<usize> {
        let missing = || ArgumentError::Missing {
            tensor: name.into(),
            given: self
                .tensors
                .iter()
                .map(|tensor| tensor.name.to_string())
                .collect(),
        };
        Ok(self
            .tensors
            .iter()
            .position(|tensor| tensor.is_named(name))
            .ok_or_else(missing)?)
    }
}

impl FromIterator<TensorInfo> for Shapes {
    fn from_iter<I: IntoIterator<Item = TensorInfo>>(tensors: I) -> Self {
        Self {
            tensors: tensors.into_iter().collect(),
        }
    }
}

impl TensorInfo {
    /// A read-only tensor.
    pub fn input(name: impl Into<Name>, dtype: DType, shape: &[usize]) -> Self {
        let (name, shape) = (name.into(), IxDyn(shape));
        Self {
            name,
            dtype,
            shape,
            is_writable: false,
            is_last_axis_broadcast: false,
            is_last_axis_strided: false,
            in_place_inputs: Vec::new(),
        }
    }

    /// An output or in-out tensor.
    pub fn output(name: impl Into<Name>, dtype: DType, shape: &[usize]) -> Self {
        Self {
            is_writable: true,
            ..Self::input(name, dtype, shape)
        }
    }

    /// Says whether one stored element stands for the whole of an input's last axis.
    #[must_use]
    pub fn with_last_axis_broadcast(mut self, is_broadcast: bool) -> Self {
        self.is_last_axis_broadcast = is_broadcast && !self.is_writable && self.matrix()[1] > 1;
        self
    }

    /// The name the kernel knows it by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name, for another tensor to take. A literal is not copied.
    pub fn shared_name(&self) -> Name {
        self.name.clone()
    }

    /// The inputs that the kernel reads from this output.
    pub fn in_place_inputs(&self) -> &[Name] {
        &self.in_place_inputs
    }

    /// Its own name, then those of its [in-place inputs](Self::in_place_inputs).
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.name)
            .chain(&self.in_place_inputs)
            .map(|name| &**name)
    }

    fn is_named(&self, name: &str) -> bool {
        self.name == name || self.in_place_inputs.iter().any(|input| input == name)
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.shape.slice()
    }

    /// The product of the lengths, or `usize::MAX` if that is more.
    pub fn element_count(&self) -> usize {
        (self.shape().iter()).fold(1, |count, &length| count.saturating_mul(length))
    }

    /// The last two axes; an absent one counts as 1.
    pub fn matrix(&self) -> [usize; 2] {
        let mut axes = self.shape().iter().rev().copied();
        let cols = axes.next().unwrap_or(1);
        [axes.next().unwrap_or(1), cols]
    }

    /// Whether the caller gave it as an output.
    pub fn is_writable(&self) -> bool {
        self.is_writable
    }

    /// Whether the last axis has stride 0. Otherwise a chip always sees stride 1 there.
    pub fn is_last_axis_broadcast(&self) -> bool {
        self.is_last_axis_broadcast
    }
}
