//! A kernel and its tensors, with nothing arranged.

use tilepipe_cpu::assign;
use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::{Argument, Element, Kernel, Name, Result, TensorInfo};

use super::{Arrays, Call, Input, Inputs, Launcher, Operator, Port, Tensors, check};

/// Your own kernel with its tensors, which it gets as they are: an [`Op`](crate::Op) to run,
/// compare, emit or profile.
///
/// ```
/// use tilepipe::{KernelCall, kernels::Add, ndarray::Array2};
///
/// let (kernel, x) = (Add::<f32>::new(), Array2::<f32>::ones((3, 5)));
/// let call = KernelCall::new(&kernel)
///     .input("a", &x)
///     .input("b", &x)
///     .output::<f32>("out", x.shape());
/// assert_eq!(call.run()?.get::<f32>("out")?.sum(), 30.0);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub type KernelCall<'a, K> = Call<'a, Direct<'a, K>, Arrays>;

/// The operator of a [`KernelCall`].
#[derive(Debug)]
pub struct Direct<'a, K> {
    kernel: &'a K,
    outputs: Vec<TensorInfo>,
    initial_values: Inputs<'a>,
}

/// Deriving it would ask for `K: Clone`.
impl<K> Clone for Direct<'_, K> {
    fn clone(&self) -> Self {
        Self {
            outputs: self.outputs.clone(),
            initial_values: self.initial_values.clone(),
            ..*self
        }
    }
}

impl<'a, K: Kernel> KernelCall<'a, K> {
    /// A call with no tensors yet.
    pub fn new(kernel: &'a K) -> Self {
        Self::of(Direct {
            kernel,
            outputs: Vec::new(),
            initial_values: Inputs::default(),
        })
    }

    /// Adds a tensor that the kernel writes. Each run gets its own, filled with zeros.
    pub fn output<T: Element>(mut self, name: impl Into<Name>, shape: impl AsRef<[usize]>) -> Self {
        let output = TensorInfo::output(name, T::DTYPE, shape.as_ref());
        self.operator.outputs.push(output);
        self
    }

    /// Adds a tensor that the kernel reads and writes. Each run gets its own copy of `initial`.
    pub fn in_out<T: Element>(mut self, name: impl Into<Name>, initial: impl Input<'a, T>) -> Self {
        let (name, values) = (name.into(), &mut self.operator.initial_values);
        values.set(name.clone(), initial.into_source().erase());
        match values.get(&name).map(|tensor| tensor.shape().to_vec()) {
            Some(shape) => self.output::<T>(name, shape),
            None => self,
        }
    }
}

impl<K: Kernel> Operator for Direct<'_, K> {
    const INPUTS: &'static [Port] = &[];

    fn outputs(&self, _: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        let (count, allowed) = (self.outputs.len(), "at least 1: call `output` or `in_out`");
        check::option("the number of outputs", count, count > 0, allowed)?;
        Ok(self.outputs.clone())
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        for initial in self.initial_values.iter() {
            // An output has no elements when the kernel is only emitted or profiled.
            if let Some(Argument::Output(target)) = &mut tensors[initial.name()].elements {
                let tensor = initial.name().into();
                let values = initial.data.values();
                assign(
                    target,
                    &values.ok_or(ArgumentError::Placeholder { tensor })?,
                );
            }
        }
        for input in tensors.inputs().iter() {
            tensors.push(input.view());
        }
        to.launch(self.kernel, tensors)
    }
}
