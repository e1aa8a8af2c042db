//! A user's kernel as an op.

use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::{
    AnyView, Backend, Chip, Element, Error, Kernel, KernelType, Name, Pipe, Result, Shapes,
    TensorInfo,
};

use super::{Definition, Input, Operand, Tensors};

/// Your own kernel with its tensors: an [`Op`](crate::Op) to compare, emit or profile.
///
/// ```
/// use tilepipe::{Cpu, KernelCall, kernels::Add, ndarray::Array2};
///
/// let (kernel, x) = (Add::<f32>::new(), Array2::<f32>::ones((3, 5)));
/// let call = KernelCall::new(&kernel)
///     .input("a", &x)
///     .input("b", &x)
///     .output::<f32>("out", x.shape());
/// tilepipe::compare(&call, &Cpu::new(), &Cpu::new())?;
/// # Ok::<(), tilepipe::compare::CompareError>(())
/// ```
#[derive(Debug)]
#[must_use = "a call does nothing until it is compared, emitted or profiled"]
pub struct KernelCall<'a, K> {
    kernel: &'a K,
    inputs: Vec<Operand<'a>>,
    outputs: Vec<TensorInfo>,
    initial_values: Vec<Operand<'a>>,
}

impl<'a, K: Kernel> KernelCall<'a, K> {
    /// A call with no tensors yet.
    pub fn new(kernel: &'a K) -> Self {
        Self {
            kernel,
            inputs: Vec::new(),
            outputs: Vec::new(),
            initial_values: Vec::new(),
        }
    }

    /// Adds a tensor that the kernel reads.
    pub fn input<T: Element>(mut self, name: impl Into<Name>, tensor: impl Input<'a, T>) -> Self {
        self.inputs.push(named(name.into(), tensor));
        self
    }

    /// Adds a tensor that the kernel writes. Each run gets its own, filled with zeros.
    pub fn output<T: Element>(mut self, name: impl Into<Name>, shape: impl AsRef<[usize]>) -> Self {
        self.outputs
            .push(TensorInfo::output(name, T::DTYPE, shape.as_ref()));
        self
    }

    /// Adds a tensor that the kernel reads and writes. Each run gets its own copy of `initial`.
    pub fn in_out<T: Element>(mut self, name: impl Into<Name>, initial: impl Input<'a, T>) -> Self {
        let name = name.into();
        let initial = named(name.clone(), initial);
        self.outputs
            .push(TensorInfo::output(name, T::DTYPE, initial.shape()));
        self.initial_values.push(initial);
        self
    }
}

fn named<'a, T: Element>(name: Name, tensor: impl Input<'a, T>) -> Operand<'a> {
    let storage = tensor.into_operand("").storage;
    Operand { name, storage }
}

impl<'k, K: Kernel> Definition for KernelCall<'k, K> {
    type Kernel = Borrowed<'k, K>;

    fn outputs(&self) -> Result<Vec<TensorInfo>> {
        if self.outputs.is_empty() {
            return Err(Error::from(ArgumentError::Option {
                option: "the number of outputs".into(),
                value: "0".into(),
                allowed: "at least 1: call `output` or `in_out`".into(),
            }));
        }
        Ok(self.outputs.clone())
    }

    fn bind<'a>(&'a self, tensors: &mut Tensors<'a>) -> Result<Borrowed<'k, K>> {
        tensors.extend(&self.inputs);
        Ok(Borrowed(self.kernel))
    }

    fn initial_values(&self, output: &str) -> Option<Result<AnyView<'_>>> {
        let initial = self
            .initial_values
            .iter()
            .find(|tensor| tensor.name() == output)?;
        let tensor = || output.to_owned();
        Some(
            (initial.values())
                .ok_or_else(|| ArgumentError::Placeholder { tensor: tensor() }.into()),
        )
    }
}

/// A reference to a kernel, as a kernel.
pub struct Borrowed<'a, K>(&'a K);

impl<K: Kernel> Kernel for Borrowed<'_, K> {
    type Plan = K::Plan;

    fn name(&self) -> &str {
        self.0.name()
    }

    fn plan(&self, chip: &Chip, shapes: &Shapes) -> Result<K::Plan> {
        self.0.plan(chip, shapes)
    }

    fn run<B: Backend>(&self, plan: &K::Plan, pipe: &Pipe<'_, B>) -> Result<()> {
        self.0.run(plan, pipe)
    }

    fn kernel_type(&self) -> Option<KernelType> {
        self.0.kernel_type()
    }
}
