//! The path from a call to a launch.

use std::collections::BTreeMap;

use tilepipe_tile::{Device, Kernel, Result, Shapes, TensorInfo};

use super::{Call, Inputs, OptionText, Options, Outputs, Port, Tensors, check};

/// An op without its tensors: its options are its fields. See `docs/extending.md` for a whole one.
pub trait Operator {
    /// The inputs that it takes. Their presence, element types and ranges are checked for it. With
    /// an empty list, any tensors pass.
    const INPUTS: &'static [Port];

    /// Checks the shapes and options, and describes the outputs. No output is touched unless this
    /// passes, so refuse here all that can be refused.
    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>>;

    /// Adds the inputs to `tensors`, which holds the outputs, arranges them as the kernel wants
    /// them, and hands both to the launcher.
    fn dispatch<L: Launcher>(&self, tensors: Tensors<'_>, to: &L) -> Result<L::Output>;

    /// The axis that a result should have innermost in memory, if that is not its last.
    #[doc(hidden)]
    fn innermost_axis(&self, _: &Inputs<'_>) -> Option<usize> {
        None
    }

    /// The options as text for a project to record, and an operator with their defaults.
    #[doc(hidden)]
    fn options(&self) -> Option<(OptionText, Box<dyn Options>)> {
        None
    }

    /// Becomes the call that `tilepipe bench` times, with its weights packed if `is_prepacked`.
    #[doc(hidden)]
    fn prepare_timing(&mut self, _: &mut Inputs<'_>, _is_prepacked: bool) -> Result<()> {
        Ok(())
    }
}

/// Whatever an [`Operator`]'s kernel is wanted for: to be run, emitted or profiled.
pub trait Launcher {
    /// Nothing, a project or a profile.
    type Output;

    /// Takes the kernel and its tensors.
    fn launch<K: Kernel>(&self, kernel: &K, tensors: Tensors<'_>) -> Result<Self::Output>;

    /// The name of the only kernel that it takes, if it runs a stored project.
    #[doc(hidden)]
    fn stored_kernel(&self) -> Option<&str> {
        None
    }
}

/// The launcher that runs kernels on a device.
pub(crate) struct Run<'a, D>(&'a D);

impl<D: Device> Launcher for Run<'_, D> {
    type Output = ();

    fn launch<K: Kernel>(&self, kernel: &K, tensors: Tensors<'_>) -> Result<()> {
        tensors.with_arguments(&mut |arguments| self.0.launch(kernel, arguments))
    }

    fn stored_kernel(&self) -> Option<&str> {
        self.0.stored_kernel()
    }
}

/// Any [`Call`]: what [`compare`](crate::compare()), `emit` and `profile` take.
pub trait Op {
    #[doc(hidden)]
    type Operator: Operator;

    #[doc(hidden)]
    fn parts(&self) -> (&Self::Operator, &Inputs<'_>);

    /// Checks the arguments, and gives the names, element types and shapes of the outputs.
    fn output_shapes(&self) -> Result<Shapes> {
        Ok(outputs(self)?.into_iter().collect())
    }
}

impl<O: Operator, R> Op for Call<'_, O, R> {
    type Operator = O;

    fn parts(&self) -> (&O, &Inputs<'_>) {
        (&self.operator, &self.inputs)
    }
}

pub(super) fn outputs<C: Op + ?Sized>(op: &C) -> Result<Vec<TensorInfo>> {
    let ((operator, inputs), ports) = (op.parts(), C::Operator::INPUTS);
    inputs.require_types(ports)?;
    let outputs = operator.outputs(inputs)?;
    inputs.require_ranges(ports)?;
    outputs.iter().try_for_each(check::size)?;
    Ok(outputs)
}

/// Dispatches with outputs that have no elements, so that nothing is allocated.
#[cfg(any(feature = "emulator", feature = "ascendc"))]
pub(crate) fn describe<C: Op + ?Sized, L: Launcher>(op: &C, to: &L) -> Result<L::Output> {
    let (operator, inputs) = op.parts();
    let mut tensors = Tensors::new(inputs);
    for output in outputs(op)? {
        tensors.push(super::Operand::placeholder(&output));
    }
    tensors.place_inputs(C::Operator::INPUTS)?;
    dispatch(operator, tensors, to)
}

pub(crate) fn run_on<C: Op + ?Sized, R: Outputs>(op: &C, device: &impl Device) -> Result<R> {
    let outputs = outputs(op)?;
    let (mut result, (operator, inputs)) = (R::allocate(&outputs)?, op.parts());
    if let Some(axis) = operator.innermost_axis(inputs) {
        result = result.with_innermost(axis);
    }
    fill(op, &outputs, device, |to| {
        result.bind(&outputs, to)?;
        to.place_inputs(C::Operator::INPUTS)?;
        to.copy_in_place_inputs()
    })?;
    Ok(result)
}

/// Runs `op` into the views that `bind` adds, one for each of `outputs`.
pub(super) fn fill<'a>(
    op: &'a (impl Op + ?Sized),
    outputs: &[TensorInfo],
    device: &impl Device,
    bind: impl FnOnce(&mut Tensors<'a>) -> Result<()>,
) -> Result<()> {
    let (operator, inputs) = op.parts();
    let mut tensors = Tensors::new(inputs);
    bind(&mut tensors)?;
    check::output_count(tensors.iter().len(), outputs)?;
    if outputs.iter().all(|output| output.shape().contains(&0)) {
        return Ok(());
    }
    let informed = device.comparing_options(|notes| compare_options(operator, notes));
    dispatch(operator, tensors, &Run(informed.as_ref().unwrap_or(device)))
}

/// Whether a project with these notes was emitted with the options of `operator`, if it says.
fn compare_options(
    operator: &impl Operator,
    notes: &BTreeMap<String, String>,
) -> Option<Result<(), String>> {
    let (given, mut recorded) = operator.options()?;
    let noted = |&key: &&'static str| Some((key, notes.get(key)?.clone()));
    let noted: OptionText = given.keys().filter_map(noted).collect();
    // The command names the op, and leaves out the options that have their defaults.
    if (given.is_empty() || noted.len() < given.len()) && !notes.contains_key("op") {
        return None;
    }
    let recorded = recorded.read(&noted).map(|()| recorded.write());
    let recorded = recorded.unwrap_or(noted);
    Some(
        given
            .iter()
            .try_for_each(|(key, text)| match recorded.get(key) {
                Some(same) if same == text => Ok(()),
                other => Err(format!(
                    "`{key}` is {text} here, but the project was emitted with {}; emit it again",
                    other.map_or("its default", String::as_str)
                )),
            }),
    )
}

/// The one way to a kernel. rustc lets other crates link to the instances of a generic function
/// that is never inlined, at every opt-level, and the table of ops makes those for our own ops and
/// devices. So a user's crate compiles a kernel only if the op or the device is its own.
#[inline(never)]
pub(crate) fn dispatch<O: Operator, L: Launcher>(
    operator: &O,
    tensors: Tensors<'_>,
    to: &L,
) -> Result<L::Output> {
    operator.dispatch(tensors, to)
}
