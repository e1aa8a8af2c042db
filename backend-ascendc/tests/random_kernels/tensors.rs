//! The arguments of one launch, of any element types.

use tilepipe_tile::ndarray::{Array, ArrayD, Dimension, IxDyn};
use tilepipe_tile::prelude::*;

#[derive(Default)]
pub struct Tensors(Vec<Box<dyn Tensor>>);

trait Tensor {
    fn give<'a>(&'a mut self, arguments: Arguments<'a>) -> Arguments<'a>;

    /// The name and the numbers of a tensor that the kernel may write.
    fn result(&self) -> Option<(&'static str, ArrayD<f64>)>;
}

struct Typed<T> {
    name: &'static str,
    array: ArrayD<T>,
    /// The shape that an input is broadcast to. An output has none.
    input_shape: Option<IxDyn>,
}

impl Tensors {
    pub fn input<T: Element>(self, name: &'static str, array: Array<T, impl Dimension>) -> Self {
        let shape = array.shape().to_vec();
        self.broadcast(name, array, &shape)
    }

    pub fn broadcast<T: Element>(
        self,
        name: &'static str,
        array: Array<T, impl Dimension>,
        shape: &[usize],
    ) -> Self {
        self.with(name, array.into_dyn(), Some(IxDyn(shape)))
    }

    pub fn output<T: Element>(self, name: &'static str, array: Array<T, impl Dimension>) -> Self {
        self.with(name, array.into_dyn(), None)
    }

    fn with<T: Element>(
        mut self,
        name: &'static str,
        array: ArrayD<T>,
        input_shape: Option<IxDyn>,
    ) -> Self {
        self.0.push(Box::new(Typed {
            name,
            array,
            input_shape,
        }));
        self
    }

    pub fn arguments(&mut self) -> Arguments<'_> {
        (self.0.iter_mut()).fold(Arguments::new(), |arguments, tensor| tensor.give(arguments))
    }

    /// The first element of an output that is not as in `expected`.
    pub fn difference(&self, expected: &Self) -> Option<String> {
        let [found, expected] = [self, expected].map(|it| it.0.iter().filter_map(|it| it.result()));
        found
            .zip(expected)
            .find_map(|((name, found), (_, expected))| {
                let differ = |a: f64, b: f64| a != b && !(a.is_nan() && b.is_nan());
                let position = found
                    .iter()
                    .zip(&expected)
                    .position(|(&a, &b)| differ(a, b))?;
                let (index, found) = found.indexed_iter().nth(position)?;
                let (expected, index) = (expected[&index], index.slice());
                Some(format!("`{name}` at {index:?} is {found}, not {expected}"))
            })
    }
}

impl<T: Element> Tensor for Typed<T> {
    fn give<'a>(&'a mut self, arguments: Arguments<'a>) -> Arguments<'a> {
        match self.input_shape.clone() {
            Some(shape) => arguments.input(self.name, self.array.broadcast(shape).unwrap()),
            None => arguments.output(self.name, self.array.view_mut()),
        }
    }

    fn result(&self) -> Option<(&'static str, ArrayD<f64>)> {
        (self.input_shape.is_none()).then(|| (self.name, self.array.mapv(T::as_f64)))
    }
}
