//! The operands of one launch.

use std::ops::{Index, IndexMut, Range};

use ndarray::{ArrayViewD, ArrayViewMutD};
use tilepipe_cpu::assign;
use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::{
    Argument, Arguments, Element, Name, Result, Shapes, TensorInfo, with_element, with_view,
};

use super::output::zeros;
use super::{AnyArray, Data, Inputs, Operand, Port, Tensor, check};

/// The tensors that a kernel will get, indexed by name. The outputs come first, and an emitted
/// kernel takes the inputs in the order they were added.
#[derive(Debug)]
pub struct Tensors<'a> {
    inputs: &'a Inputs<'a>,
    operands: Vec<Operand<'a>>,
    /// Each input that is read from an output, with that output.
    in_place: Vec<(Name, &'static str)>,
}

impl<'a> Tensors<'a> {
    pub(super) fn new(inputs: &'a Inputs<'a>) -> Self {
        let operands = Vec::with_capacity(inputs.iter().len() + 2);
        Self {
            inputs,
            operands,
            in_place: Vec::new(),
        }
    }

    /// Finds the output of each input that is given in place. Those must have been added.
    pub(super) fn place_inputs(&mut self, ports: &[Port]) -> Result<()> {
        for input in self.inputs.iter().filter(|input| is_in_place(input)) {
            let port = ports.iter().find(|port| port.name == input.name());
            let output = port.and_then(|port| port.in_place_of);
            let Some(output) = output.filter(|&name| self.iter().any(|own| own.name() == name))
            else {
                let allowed = "a tensor of its own: no output of this call can take its place";
                return check::option(&format!("`{}`", input.name()), "in place", false, allowed);
            };
            check::dtype(input.name(), input.dtype(), self[output].info().dtype())?;
            check::shape(input.name(), input.shape(), self[output].shape())?;
            self.in_place.push((input.name.clone(), output));
        }
        // A project records them, so their order must not depend on that of the builder's calls.
        self.in_place.sort();
        Ok(())
    }

    /// Gives outputs that have just been allocated the values of their in-place inputs.
    pub(super) fn copy_in_place_inputs(&mut self) -> Result<()> {
        for input in self.inputs.iter() {
            if let Data::InPlace(initial) = &input.data
                && let Some(Argument::Output(output)) = &mut self[input.name()].elements
            {
                let Some(values) = initial.values() else {
                    let (name, allowed) = (input.name(), "a tensor, unless the call is `run_into`");
                    return check::option(&format!("`{name}`"), "in place", false, allowed);
                };
                assign(output, &values);
            }
        }
        Ok(())
    }

    /// Those of the named inputs that have memory of their own.
    fn given<'n>(
        &self,
        names: &'n [&'n str],
    ) -> impl Iterator<Item = &'a Tensor<'a>> + use<'a, 'n> {
        let inputs = self.inputs;
        (names.iter().filter_map(move |name| inputs.get(name))).filter(|input| !is_in_place(input))
    }

    /// The position of a tensor. An input that is given in place is its output.
    fn position(&self, name: &str) -> usize {
        let shared = self.in_place.iter().find(|(input, _)| input == name);
        let name = shared.map_or(name, |&(_, output)| output);
        let found = self.iter().position(|operand| operand.name() == name);
        found.unwrap_or_else(|| panic!("the op has not added `{name}`"))
    }

    /// The inputs of the call, as they were given.
    pub fn inputs(&self) -> &'a Inputs<'a> {
        self.inputs
    }

    /// Adds a tensor, and returns it for rearranging.
    pub fn push(&mut self, operand: Operand<'a>) -> &mut Operand<'a> {
        self.operands.push(operand);
        self.operands.last_mut().expect("one was just added")
    }

    /// Adds those of the named inputs that were given, as they are.
    pub fn add(&mut self, names: &[&str]) {
        let given = self.given(names);
        self.operands.extend(given.map(Tensor::view));
    }

    /// The tensors so far.
    pub fn iter(&self) -> std::slice::Iter<'_, Operand<'a>> {
        self.operands.iter()
    }

    /// Rearranges each of the tensors so far.
    pub fn each(&mut self, arrange: impl for<'b> Fn(&'b mut Operand<'a>) -> &'b mut Operand<'a>) {
        for operand in &mut self.operands {
            arrange(operand);
        }
    }

    /// Joins the neighbours among `axes` that every tensor so far walks with one stride, and
    /// returns how many of those axes are left. All must agree in their lengths there.
    pub fn collapse(&mut self, axes: Range<usize>) -> usize {
        let mut left = axes.len();
        for axis in axes.rev().skip(1) {
            if self.iter().all(|operand| operand.can_merge(axis)) {
                self.each(|operand| operand.merge(axis));
                left -= 1;
            }
        }
        left
    }

    /// For an element-wise kernel: adds those of the named inputs that were given, broadcast to the
    /// first output. Then orders the axes as that lies in memory, joins what can be joined, and
    /// leaves at least two.
    pub fn add_elementwise(&mut self, names: &[&str]) -> Result<()> {
        for input in self.given(names) {
            let shape = self.operands[0].shape();
            self.push(match input.shape() == shape {
                true => input.view(),
                false => input.broadcast(shape)?,
            });
        }
        let rank = self.operands[0].rank();
        for axis in (1..rank).flat_map(|placed| (0..placed).rev()) {
            let strides = self.operands[0].strides();
            if strides[axis].unsigned_abs() < strides[axis + 1].unsigned_abs() {
                self.each(|operand| operand.swap_axes(axis, axis + 1));
            }
        }
        // One row has nothing to join, and a decoding step is mostly such calls.
        if !matches!(self.operands[0].shape(), [1, _]) {
            self.collapse(0..rank);
        }
        self.each(|operand| operand.pad_rank(2));
        self.lengthen_stack();
        Ok(())
    }

    /// A tile spans the last three axes at most. If those hold few elements, the longest of the
    /// other axes becomes the first of them.
    fn lengthen_stack(&mut self) {
        const FEW: usize = 4096;
        let shape = self.operands[0].shape();
        let stacked = shape.len().saturating_sub(3);
        let longest = (0..=stacked)
            .max_by_key(|&axis| shape[axis])
            .unwrap_or(stacked);
        if longest != stacked && shape[stacked..].iter().product::<usize>() < FEW {
            self.each(|operand| operand.swap_axes(longest, stacked));
        }
    }

    /// For a kernel that works along rows, on tensors of one rank: makes `axis` the last, and
    /// joins what can be joined of the others, leaving at least one.
    pub fn collapse_to_rows(&mut self, axis: usize) {
        let last = self.operands[0].rank() - 1;
        self.each(|operand| operand.move_axis(axis, last));
        self.collapse(0..last);
        self.each(|operand| operand.pad_rank(2));
    }

    /// For a kernel that works along rows or along columns, on tensors of one rank: makes `axis`
    /// the last if that needs no copy of `tensor`, and else the last but one, so that the columns
    /// are contiguous. Joins what can be joined of the others. Returns whether it chose rows.
    ///
    /// An emitted kernel has one arrangement, so a batch or a row of length 1 must not change it.
    pub fn collapse_to_lines(&mut self, tensor: &str, axis: usize) -> bool {
        let (shape, strides) = (self[tensor].shape(), self[tensor].strides());
        let is_contiguous = |axis: &usize| strides[*axis] == 1 && shape[*axis] > 1;
        let inner = (0..shape.len()).rfind(is_contiguous);
        let is_row = is_contiguous(&axis) || shape[axis..] == [1];
        let Some(inner) = inner.filter(|_| !is_row) else {
            self.collapse_to_rows(axis);
            return true;
        };
        let (inner, last) = (inner + usize::from(inner < axis), shape.len() - 1);
        self.each(|operand| operand.move_axis(axis, 0).move_axis(inner, last));
        let last = self.collapse(1..last + 1);
        self.each(|operand| operand.move_axis(0, last - 1).pad_rank(3));
        false
    }

    /// Whether the rows of `tensor` are broadcast, so that a kernel reads them again.
    pub fn is_repeated(&self, tensor: &str) -> bool {
        let axes = self[tensor].shape().iter().zip(self[tensor].strides());
        (axes.rev().skip(1)).any(|(&length, &stride)| length > 1 && stride == 0)
    }

    /// What a kernel's plan is told.
    pub fn shapes(&self) -> Shapes {
        let shapes = self.iter().map(Operand::info).collect();
        (self.in_place.iter()).fold(shapes, |shapes: Shapes, (input, output)| {
            shapes.in_place(input.clone(), output)
        })
    }

    /// Calls `launch` with the tensors' elements, first making the copies that reshaping needs.
    pub(super) fn with_arguments(
        mut self,
        launch: &mut dyn FnMut(Arguments<'_>) -> Result<()>,
    ) -> Result<()> {
        let Some(index) = self.iter().position(|operand| operand.stand_in.is_some()) else {
            let real = |operand: Operand<'a>| Some((operand.name, operand.elements?));
            let real = self.operands.into_iter().filter_map(real);
            let all = real.fold(Arguments::new(), |all, (name, one)| all.with(name, one));
            let shared = self.in_place.into_iter();
            return launch(shared.fold(all, |all, (input, output)| all.in_place(input, output)));
        };
        let operand = self.operands.remove(index);
        let tensor = operand.name.to_string();
        let (Some(mut elements), Some(stand_in)) = (operand.elements, operand.stand_in) else {
            return Err(ArgumentError::Placeholder { tensor }.into());
        };
        let resume = |copy: Argument<'_>| {
            let mut tensors: Tensors<'_> = self;
            (tensors.operands).insert(index, Operand::new(operand.name, copy));
            tensors.with_arguments(launch)
        };
        let (view, fits) = (
            elements.view(),
            "a stand-in has as many elements as its source",
        );
        let info = TensorInfo::input(tensor, view.dtype(), view.shape());
        let mut copy: AnyArray = with_element!(view.dtype(), T => zeros::<T>(&info)?.into());
        assign(&mut copy.view_mut(), &view);
        let is_input = matches!(elements, Argument::Input(_));
        resume(with_view!(AnyArray, &mut copy, copy => {
            let (strides, copy) = (stand_in.strides(), copy.as_slice_mut().expect("it is row-major"));
            match is_input {
                true => Argument::Input(Element::erase(ArrayViewD::from_shape(strides, copy).expect(fits))),
                false => Argument::Output(Element::erase_mut(ArrayViewMutD::from_shape(strides, copy).expect(fits))),
            }
        }))?;
        if let Argument::Output(view) = &mut elements {
            assign(view, &copy.view());
        }
        Ok(())
    }
}

fn is_in_place(input: &Tensor<'_>) -> bool {
    matches!(input.data, Data::InPlace(_))
}

impl<'a> Index<&str> for Tensors<'a> {
    type Output = Operand<'a>;

    fn index(&self, name: &str) -> &Operand<'a> {
        &self.operands[self.position(name)]
    }
}

impl IndexMut<&str> for Tensors<'_> {
    fn index_mut(&mut self, name: &str) -> &mut Self::Output {
        let position = self.position(name);
        &mut self.operands[position]
    }
}
