//! Tensors with awkward strides.

use tilepipe::Element;
use tilepipe::ndarray::{ArrayD, ArrayViewD, ArrayViewMutD, Axis, IxDyn, LayoutRef, Slice};

use super::{Random, assert_close};

/// A view into a larger array.
pub struct Strided<T> {
    storage: ArrayD<T>,
    slices: Vec<Slice>,
    shape: Vec<usize>,
    guard: Option<T>,
}

impl<T: Element> Strided<T> {
    pub(super) fn new(
        random: &mut Random,
        shape: &[usize],
        may_broadcast: bool,
        mut value: impl FnMut(&mut Random) -> T,
    ) -> Self {
        // The plain layout takes other paths, so it must be common too.
        let is_plain = random.one_in(3);
        let (stored, slices): (Vec<_>, Vec<_>) = (shape.iter())
            .map(|&length| {
                match if is_plain {
                    usize::MAX
                } else {
                    random.below(10)
                } {
                    0 if may_broadcast => (1, Slice::from(..)),
                    1 => (length, Slice::from(..).step_by(-1)),
                    2 => (2 * length, Slice::from(..).step_by(2)),
                    3 => (length + 2, Slice::from(1..length + 1)),
                    _ => (length, Slice::from(..)),
                }
            })
            .unzip();
        let mut order: Vec<usize> = (0..shape.len()).collect();
        if !is_plain && random.one_in(2) {
            random.0.shuffle(&mut order);
        }
        let mut in_memory = IxDyn::zeros(shape.len());
        for (&place, &length) in order.iter().zip(&stored) {
            in_memory[place] = length;
        }
        Self {
            storage: ArrayD::from_shape_simple_fn(in_memory, || value(random)).permuted_axes(order),
            slices,
            shape: shape.to_vec(),
            guard: None,
        }
    }

    pub(super) fn guarded(random: &mut Random, shape: &[usize], guard: T) -> Self {
        let tensor = Self::new(random, shape, false, |_| guard);
        let guard = Some(guard);
        Self { guard, ..tensor }
    }

    pub fn view(&self) -> ArrayViewD<'_, T> {
        let axes = self.storage.shape().iter().zip(&self.shape);
        let widen = |(&stored, &length)| if stored == 1 { length } else { stored };
        let mut view = self
            .storage
            .broadcast(axes.map(widen).collect::<Vec<_>>())
            .unwrap();
        cut(&self.slices, view.as_mut());
        view
    }

    /// Not for a broadcast input.
    pub fn view_mut(&mut self) -> ArrayViewMutD<'_, T> {
        let mut view = self.storage.view_mut();
        cut(&self.slices, view.as_mut());
        view
    }

    /// The exact values.
    pub fn exact(&self) -> ArrayD<f64> {
        let values = self.view().iter().map(|value| value.as_f64()).collect();
        ArrayD::from_shape_vec(&*self.shape, values).unwrap()
    }

    /// For an output: [`assert_close`], and that nothing around it was written.
    #[track_caller]
    pub fn assert_holds(mut self, expected: &ArrayD<f64>, absolute: f64) {
        assert_close(self.view(), expected, absolute);
        let guard = self.guard.expect("this is an output");
        self.view_mut().fill(guard);
        assert!(
            self.storage.iter().all(|&value| value == guard),
            "a guard was overwritten"
        );
    }
}

fn cut<T>(slices: &[Slice], view: &mut LayoutRef<T, IxDyn>) {
    for (axis, &slice) in slices.iter().enumerate() {
        view.slice_axis_inplace(Axis(axis), slice);
    }
}
