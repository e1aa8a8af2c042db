//! What the clock knows about a launch's tensors.

use std::sync::Arc;

use ndarray::{ArrayView, Dimension, IxDyn};
use tilepipe_lowering::Evaluator;
use tilepipe_tile::backend::TensorId;
use tilepipe_tile::error::ArgumentError;
use tilepipe_tile::{AnyView, Arguments, Error, Name, Result, Shapes, TensorInfo};

use super::a2::HBM_GIBIBYTES;

/// The tensors of a launch to [profile](crate::estimate): their shapes, and whatever else
/// bears on the time.
///
/// From [`Shapes`], every tensor is row-major and a number that the kernel reads from one is 0.
/// From [`Arguments`], tensors have their own strides and those of `i32` or `i64` their own values.
///
/// ```
/// use tilepipe_clock::Workload;
/// use tilepipe_tile::{DType, Shapes};
///
/// let shapes = Shapes::new().input("lengths", DType::I32, &[8]);
/// let workload = Workload::from(&shapes).assume("lengths", |_| 512);
/// ```
#[derive(Clone)]
pub struct Workload<'a> {
    shapes: Shapes,
    strides: Vec<(Name, Vec<isize>)>,
    numbers: Vec<(Name, Numbers<'a>)>,
}

#[derive(Clone)]
struct Numbers<'a> {
    /// The shape of the values, if they are real ones.
    given: Option<Vec<usize>>,
    /// By row-major position.
    at: Arc<dyn Fn(usize) -> i64 + Send + Sync + 'a>,
}

impl<'a> Workload<'a> {
    /// Gives a tensor these strides, in elements. As on a device, a tensor whose last axis is not
    /// contiguous is taken to be a row-major copy.
    #[must_use]
    pub fn strides(mut self, tensor: impl Into<Name>, strides: &[isize]) -> Self {
        self.strides.push((tensor.into(), strides.to_vec()));
        self
    }

    /// Gives the numbers that the kernel reads from a tensor, in row-major order.
    #[must_use]
    pub fn values<I: Copy + Into<i64> + Sync, D: Dimension>(
        mut self,
        tensor: impl Into<Name>,
        values: ArrayView<'a, I, D>,
    ) -> Self {
        let values = values.into_dyn();
        let given = Some(values.shape().to_vec());
        let at = Arc::new(move |position| {
            let value = values.get(index_of(values.shape(), position));
            value.map_or(0, |&value| value.into())
        });
        self.numbers.push((tensor.into(), Numbers { given, at }));
        self
    }

    /// Like [`values`](Self::values) for a tensor of `i32` or `i64`. Ignores any other.
    #[must_use]
    pub fn values_if_indices(self, tensor: impl Into<Name>, values: AnyView<'a>) -> Self {
        match values {
            AnyView::I32(values) => self.values(tensor, values),
            AnyView::I64(values) => self.values(tensor, values),
            _ => self,
        }
    }

    /// Makes up the numbers that the kernel reads from a tensor, from their row-major positions.
    /// The profile [says so](super::Profile::assumed).
    #[must_use]
    pub fn assume(
        mut self,
        tensor: impl Into<Name>,
        number: impl Fn(usize) -> i32 + Send + Sync + 'a,
    ) -> Self {
        let at = Arc::new(move |position| number(position).into());
        (self.numbers).push((tensor.into(), Numbers { given: None, at }));
        self
    }

    pub(super) fn shapes(&self) -> &Shapes {
        &self.shapes
    }

    /// Refuses a name or a shape that does not match the tensors.
    pub(super) fn check(&self) -> Result<()> {
        for (name, strides) in &self.strides {
            let expected = self.shapes.get(name)?.shape().len();
            if strides.len() != expected {
                let allowed = format!("{expected} strides, one for each axis");
                return Err(refusal("the strides", name, strides, allowed));
            }
        }
        for (name, numbers) in &self.numbers {
            let expected = self.shapes.get(name)?.shape();
            if let Some(given) = &numbers.given
                && given.iter().product::<usize>() != expected.iter().product::<usize>()
            {
                let (what, allowed) = ("the shape of the values", format!("{expected:?}"));
                return Err(refusal(what, name, given, allowed));
            }
        }
        self.require_room()
    }

    /// Refuses at once what would take long to time, and could never run.
    fn require_room(&self) -> Result<()> {
        let bytes = |tensor: &TensorInfo| {
            let strides = latest(&self.strides, tensor);
            let is_stored = |axis| strides.is_none_or(|strides: &Vec<isize>| strides[axis] != 0);
            let lengths = tensor.shape().iter().enumerate();
            let stored = lengths.filter(|&(axis, &length)| length == 0 || is_stored(axis));
            stored.fold(tensor.dtype().size() as f64, |bytes, (_, &length)| {
                bytes * length as f64
            })
        };
        let gibibytes = self.shapes.tensors().iter().map(bytes).sum::<f64>() / f64::from(1 << 30);
        if gibibytes <= HBM_GIBIBYTES {
            return Ok(());
        }
        Err(Error::from(ArgumentError::Option {
            option: "the size of the tensors".into(),
            value: format!("{gibibytes:.1} GiB"),
            allowed: format!("at most the {HBM_GIBIBYTES} GiB of the chip's HBM"),
        }))
    }

    /// A tensor with numbers stays row-major, so that an offset names one of its elements.
    pub(super) fn set_strides(&self, evaluator: &mut Evaluator<'_>) {
        for (id, tensor) in self.shapes.tensors().iter().enumerate() {
            let is_walkable = |strides: &&Vec<isize>| {
                tensor.matrix()[1] <= 1 || matches!(strides.last(), Some(0 | 1))
            };
            if let Some(strides) = latest(&self.strides, tensor).filter(is_walkable)
                && latest(&self.numbers, tensor).is_none()
            {
                evaluator.set_strides(TensorId(id), strides);
            }
        }
    }

    /// The number `offset` elements into a tensor, and whether it is a real one.
    pub(super) fn number(&self, tensor: TensorId, offset: i64) -> (i64, bool) {
        let Some(tensor) = self.shapes.tensors().get(tensor.0) else {
            return (0, false);
        };
        // A broadcast row is stored as one element.
        let repeats = match tensor.is_last_axis_broadcast() {
            true => tensor.matrix()[1],
            false => 1,
        };
        let position = usize::try_from(offset).unwrap_or(0) * repeats;
        latest(&self.numbers, tensor).map_or((0, false), |numbers| {
            ((numbers.at)(position), numbers.given.is_some())
        })
    }
}

fn latest<'a, T>(entries: &'a [(Name, T)], tensor: &TensorInfo) -> Option<&'a T> {
    let entry = entries.iter().rfind(|(name, _)| name == tensor.name());
    entry.map(|(_, value)| value)
}

fn index_of(shape: &[usize], mut position: usize) -> IxDyn {
    let mut index = IxDyn::zeros(shape.len());
    for axis in (0..shape.len()).rev() {
        let length = shape[axis].max(1);
        index[axis] = position % length;
        position /= length;
    }
    index
}

fn refusal(what: &str, tensor: &str, value: impl std::fmt::Debug, allowed: String) -> Error {
    ArgumentError::Option {
        option: format!("{what} of `{tensor}`"),
        value: format!("{value:?}"),
        allowed,
    }
    .into()
}

impl From<&Shapes> for Workload<'_> {
    fn from(shapes: &Shapes) -> Self {
        Self {
            shapes: shapes.clone(),
            strides: Vec::new(),
            numbers: Vec::new(),
        }
    }
}

impl<'a> From<&'a Arguments<'_>> for Workload<'a> {
    fn from(arguments: &'a Arguments<'_>) -> Self {
        let start = Self::from(&arguments.shapes());
        arguments.iter().fold(start, |workload, (name, argument)| {
            let view = argument.view();
            (workload.strides(name.clone(), view.strides())).values_if_indices(name.clone(), view)
        })
    }
}

impl std::fmt::Debug for Workload<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = formatter.debug_struct("Workload");
        fields.field("shapes", &self.shapes).finish_non_exhaustive()
    }
}
