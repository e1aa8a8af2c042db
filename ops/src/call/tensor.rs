//! The inputs of a call, as the caller gave them.

use std::collections::BTreeMap;
use std::ops::{Index, Range};
use std::sync::Arc;

use ndarray::{ArrayViewD, Dimension, IxDyn};
use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::{AnyView, DType, Element, Name, Result, TensorInfo, with_view};

use super::input::without_repeats;
use super::{AnyArray, Operand, check};

/// The inputs of a call. Indexing by name panics if that one was not given, which cannot happen to
/// a [`Port`](super::Port) that is not optional.
#[derive(Clone, Debug, Default)]
pub struct Inputs<'a>(Vec<Tensor<'a>>);

/// A named input of any element type, with or without elements.
#[derive(Clone, Debug)]
pub struct Tensor<'a> {
    pub(super) name: Name,
    pub(crate) data: Data<'a>,
}

#[derive(Clone, Debug)]
pub enum Data<'a> {
    View(AnyView<'a>),
    /// An array that broadcasts to this shape.
    Owned(Arc<AnyArray>, IxDyn),
    Placeholder(DType, IxDyn),
    /// To be read from an output. One that the call allocates starts as a copy of this.
    InPlace(Box<Data<'a>>),
}

impl<'a> Inputs<'a> {
    /// The input of this name, if it was given.
    pub fn get(&self, name: &str) -> Option<&Tensor<'a>> {
        self.iter().find(|tensor| tensor.name == name)
    }

    /// The same, or else an error that lists the ones given.
    pub fn require(&self, name: &str) -> Result<&Tensor<'a>> {
        let missing = || ArgumentError::Missing {
            tensor: name.into(),
            given: self.iter().map(|tensor| tensor.name().into()).collect(),
        };
        Ok(self.get(name).ok_or_else(missing)?)
    }

    /// The inputs, in the order they were given.
    pub fn iter(&self) -> std::slice::Iter<'_, Tensor<'a>> {
        self.0.iter()
    }

    /// Refuses any other shape for the input `name`, if it was given.
    pub fn require_shape(&self, name: &str, expected: &[usize]) -> Result<()> {
        (self.get(name)).map_or(Ok(()), |found| check::shape(name, found.shape(), expected))
    }

    /// Refuses a value of the `f32` input `name` outside `range`, which `allowed` puts in words.
    pub(crate) fn require_floats(
        &self,
        name: &str,
        range: &Range<f32>,
        allowed: &str,
    ) -> Result<()> {
        let Some(AnyView::F32(values)) = self.get(name).and_then(|input| input.data.values())
        else {
            return Ok(());
        };
        let values = without_repeats(values);
        match values
            .iter()
            .enumerate()
            .find(|(_, value)| !range.contains(value))
        {
            Some((at, value)) => check::option(&format!("`{name}`[{at}]"), value, false, allowed),
            None => Ok(()),
        }
    }

    /// The float type to compute in: that of the float inputs and `out` if they agree, else `f32`.
    pub(crate) fn common_float(&self, out: DType) -> DType {
        let mut floats = self
            .iter()
            .map(Tensor::dtype)
            .filter(|dtype| dtype.is_float());
        if floats.all(|dtype| dtype == out) {
            out
        } else {
            DType::F32
        }
    }

    pub(crate) fn set(&mut self, name: Name, data: Option<Data<'a>>) {
        self.0.retain(|tensor| tensor.name != name);
        self.push(name, data);
    }

    pub(super) fn push(&mut self, name: Name, data: Option<Data<'a>>) {
        self.0.extend(data.map(|data| Tensor { name, data }));
    }
}

impl<'a> Index<&str> for Inputs<'a> {
    type Output = Tensor<'a>;

    fn index(&self, name: &str) -> &Tensor<'a> {
        (self.get(name)).unwrap_or_else(|| panic!("the op has no input `{name}`"))
    }
}

impl From<AnyArray> for Data<'_> {
    fn from(array: AnyArray) -> Self {
        let shape = IxDyn(array.view().shape());
        Self::Owned(Arc::new(array), shape)
    }
}

impl Data<'_> {
    /// The elements, unless this is a placeholder.
    pub(crate) fn values(&self) -> Option<AnyView<'_>> {
        match self {
            Self::View(view) => Some(view.clone()),
            Self::Owned(array, shape) => with_view!(AnyArray, &**array, array => {
                array.broadcast(shape.clone()).map(Element::erase)
            }),
            Self::Placeholder(..) | Self::InPlace(_) => None,
        }
    }

    fn dtype(&self) -> DType {
        match self {
            Self::View(view) => view.dtype(),
            Self::Owned(array, _) => array.view().dtype(),
            Self::Placeholder(dtype, _) => *dtype,
            Self::InPlace(data) => data.dtype(),
        }
    }

    pub(super) fn shape(&self) -> &[usize] {
        match self {
            Self::View(view) => view.shape(),
            Self::Owned(_, shape) | Self::Placeholder(_, shape) => shape.slice(),
            Self::InPlace(data) => data.shape(),
        }
    }
}

impl Tensor<'_> {
    /// The name that it was given under.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.data.dtype()
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.data.shape()
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    /// The shape of a tensor that must have `N` axes.
    pub fn dims<const N: usize>(&self) -> Result<[usize; N]> {
        let wrong = |_| check::wrong_rank(self.name(), self.rank(), N);
        self.shape().try_into().map_err(wrong)
    }

    /// The number of an axis; negative ones count from the end.
    pub fn axis(&self, axis: isize) -> Result<usize> {
        let rank = self.rank();
        let number = (if axis < 0 { rank } else { 0 }).checked_add_signed(axis);
        number.filter(|&number| number < rank).ok_or_else(|| {
            let tensor = self.name().into();
            ArgumentError::Axis { tensor, axis, rank }.into()
        })
    }

    /// Describes an output of this tensor's element type.
    pub fn output(&self, name: &'static str, shape: &[usize]) -> TensorInfo {
        TensorInfo::output(name, self.dtype(), shape)
    }

    /// The same, unless the option `to` names another float type.
    pub fn output_as(
        &self,
        name: &'static str,
        to: Option<DType>,
        shape: &[usize],
    ) -> Result<TensorInfo> {
        let to = to.unwrap_or(self.dtype());
        check::option("to", to, to.is_float(), "f32, f16 or bf16")?;
        Ok(TensorInfo::output(name, to, shape))
    }

    /// A view, to rearrange and hand to a kernel.
    pub fn view(&self) -> Operand<'_> {
        match self.data.values() {
            Some(view) => Operand::input(self.name.clone(), view),
            None => Operand::placeholder(&self.info(self.shape())),
        }
    }

    /// A view of `shape`, in which missing axes and those of length 1 have stride 0.
    pub fn broadcast(&self, shape: &[usize]) -> Result<Operand<'_>> {
        check::size(&self.info(shape))?;
        let input = |view| Operand::input(self.name.clone(), view);
        let operand = match &self.data {
            Data::View(any) => {
                with_view!(AnyView, any, view => view.broadcast(shape).map(Element::erase)).map(input)
            }
            Data::Owned(any, own) => (Operand::placeholder(&self.info(own.slice())))
                .broadcast_placeholder(shape)
                .and(with_view!(AnyArray, &**any, array => array.broadcast(shape).map(Element::erase)))
                .map(input),
            Data::Placeholder(..) | Data::InPlace(_) => self.view().broadcast_placeholder(shape),
        };
        let mismatch = || ArgumentError::Broadcast {
            tensor: self.name().into(),
            found: self.shape().to_vec(),
            target: shape.to_vec(),
        };
        Ok(operand.ok_or_else(mismatch)?)
    }

    fn info(&self, shape: &[usize]) -> TensorInfo {
        TensorInfo::input(self.name.clone(), self.dtype(), shape)
    }

    pub(super) fn require_dtype(&self, expected: DType) -> Result<()> {
        check::dtype(self.name(), self.dtype(), expected)
    }

    /// The elements, which a placeholder lacks.
    pub(crate) fn require_values(&self) -> Result<AnyView<'_>> {
        let tensor = self.name().into();
        Ok((self.data.values()).ok_or(ArgumentError::Placeholder { tensor })?)
    }

    /// Refuses indices or lengths outside `allowed`. A placeholder passes.
    pub(crate) fn require_values_in(&self, allowed: Range<usize>) -> Result<()> {
        let outlier = match self.data.values() {
            Some(AnyView::U8(values)) => first_outside(values, &allowed),
            Some(AnyView::I32(values)) => first_outside(values, &allowed),
            Some(AnyView::I64(values)) => first_outside(values, &allowed),
            _ => None,
        };
        let Some((index, value)) = outlier else {
            return Ok(());
        };
        Err(ArgumentError::OutOfRange {
            tensor: self.name().into(),
            index: index.slice().to_vec(),
            value,
            allowed,
        }
        .into())
    }

    /// Refuses a slot that repeats or is outside `allowed`, unless it is -1. A placeholder passes.
    pub(super) fn require_slots_in(&self, allowed: Range<usize>) -> Result<()> {
        let values = self.data.values();
        let slots: &mut dyn Iterator<Item = i64> = match &values {
            Some(AnyView::I32(values)) => &mut values.iter().map(|&slot| slot.into()),
            Some(AnyView::I64(values)) => &mut values.iter().copied(),
            _ => return Ok(()),
        };
        let (tensor, mut seen) = (|| self.name().into(), BTreeMap::new());
        for (at, value) in slots.enumerate().filter(|&(_, slot)| slot != -1) {
            if !usize::try_from(value).is_ok_and(|slot| allowed.contains(&slot)) {
                let (tensor, index) = (tensor(), vec![at]);
                return Err(ArgumentError::OutOfRange {
                    tensor,
                    index,
                    value,
                    allowed,
                }
                .into());
            }
            if let Some(first) = seen.insert(value, at) {
                let (tensor, positions) = (tensor(), [first, at]);
                return Err(ArgumentError::Repeated {
                    tensor,
                    positions,
                    value,
                }
                .into());
            }
        }
        Ok(())
    }
}

fn first_outside<I: Copy + Into<i64>>(
    values: ArrayViewD<'_, I>,
    allowed: &Range<usize>,
) -> Option<(IxDyn, i64)> {
    let values = without_repeats(values);
    let is_wrong =
        |&value: &I| !usize::try_from(value.into()).is_ok_and(|at| allowed.contains(&at));
    // Counting indices is slow, so that is done only once an outlier has been seen.
    // The first pass has no branch, and is vectorised: an outlier sets the sign.
    let [least, most] = [allowed.start, allowed.end].map(|end| end.min(i64::MAX as usize) as i64);
    let signs = values.fold(0, |signs, &value| {
        let value: i64 = value.into();
        signs | value | value.wrapping_sub(least) | (most - 1).wrapping_sub(value)
    });
    if signs >= 0 {
        return None;
    }
    let (index, &value) = values.indexed_iter().find(|(_, value)| is_wrong(value))?;
    Some((index, value.into()))
}
