//! The four operations, element by element.

use super::prelude::*;
use crate::call::Source;

/// Defines an op from its function's name, its kernel's and its operator's.
macro_rules! arithmetic {
    ($(#[$doc:meta])* $function:ident, $name:ident, $options:ident) => {
        $(#[$doc])*
        pub fn $function<'a, T: Float, A: DimMax<B> + Dimension, B: Dimension>(
            a: impl Input<'a, T, Dim = A>,
            b: impl Input<'a, T, Dim = B>,
        ) -> $name<'a, T, <A as DimMax<B>>::Output> {
            let (mut a, mut b) = (a.into_source(), b.into_source());
            let b_scalar = take_scalar(&mut b);
            let a_scalar = if b_scalar.is_none() { take_scalar(&mut a) } else { None };
            let call = Call::of($options { a_scalar, b_scalar });
            call.with("a".into(), a.erase()).with("b".into(), b.erase())
        }

        #[doc = concat!("The op made by [`", stringify!($function), "`].")]
        pub type $name<'a, T, D> = Call<'a, $options, Array<T, D>>;

        options! {
            #[doc = concat!("The operator of [`", stringify!($function), "`].")]
            $options {
                a_scalar: Option<f32> = None,
                b_scalar: Option<f32> = None,
            }
        }

        impl Operator for $options {
            const INPUTS: &'static [Port] = &OPERANDS;

            recorded_options!();

            fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
                broadcast_output(inputs, [self.a_scalar, self.b_scalar])
            }

            fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
                tensors.add_elementwise(&["a", "b"])?;
                let is_scalar_first = self.a_scalar.is_some();
                let dtype = tensors.inputs()[if is_scalar_first { "b" } else { "a" }].dtype();
                with_element!(dtype, T: Float => match self.a_scalar.or(self.b_scalar) {
                    Some(scalar) => {
                        let kernel = kernels::WithScalar::<T>::new(kernels::Arithmetic::$name, scalar);
                        to.launch(&kernel.scalar_first(is_scalar_first), tensors)
                    }
                    None => {
                        let repeated = ["a", "b"].map(|name| tensors.is_repeated(name));
                        to.launch(&kernels::$name::<T>::new().repeated(repeated), tensors)
                    }
                })
            }
        }
    };
}

arithmetic! {
    /// `a + b`, both broadcasting as in NumPy. Either may be an `f32`.
    ///
    /// ```
    /// use tilepipe::ndarray::array;
    ///
    /// let sum = tilepipe::add(&array![[1.0f32], [2.0]], &[10.0, 20.0]).run()?;
    /// assert_eq!(sum, array![[11.0, 21.0], [12.0, 22.0]]);
    /// # Ok::<(), tilepipe::Error>(())
    /// ```
    add, Add, AddOptions
}

arithmetic! {
    /// `a * b` element by element, both broadcasting as in NumPy. Either may be an `f32`.
    ///
    /// ```
    /// use tilepipe::ndarray::array;
    ///
    /// let product = tilepipe::multiply(&array![[1.0f32], [2.0]], &[10.0, 30.0]).run()?;
    /// assert_eq!(product, array![[10.0, 30.0], [20.0, 60.0]]);
    /// # Ok::<(), tilepipe::Error>(())
    /// ```
    multiply, Multiply, MultiplyOptions
}

arithmetic! {
    /// `a - b`, both broadcasting as in NumPy. Either may be an `f32`.
    ///
    /// ```
    /// assert_eq!(tilepipe::subtract(1.0, &[0.25f32, 3.0]).run()?.to_vec(), [0.75, -2.0]);
    /// # Ok::<(), tilepipe::Error>(())
    /// ```
    subtract, Subtract, SubtractOptions
}

arithmetic! {
    /// `a / b`, both broadcasting as in NumPy. Either may be an `f32`.
    ///
    /// ```
    /// assert_eq!(tilepipe::divide(&[1.0f32, 6.0], 4.0).run()?.to_vec(), [0.25, 1.5]);
    /// # Ok::<(), tilepipe::Error>(())
    /// ```
    divide, Divide, DivideOptions
}

/// Either may be a scalar instead.
const OPERANDS: [Port; 2] = [
    Port::float("a").optional().in_place_of("out"),
    Port::float("b").optional().in_place_of("out"),
];

fn take_scalar<T>(source: &mut Source<'_, T>) -> Option<f32> {
    let &mut Source::Scalar(value) = source else {
        return None;
    };
    *source = Source::None;
    Some(value)
}

fn broadcast_output(inputs: &Inputs<'_>, scalars: [Option<f32>; 2]) -> Result<Vec<TensorInfo>> {
    let [a, b] = match scalars {
        [None, None] => ["a", "b"],
        [Some(_), _] => ["b"; 2],
        [_, Some(_)] => ["a"; 2],
    };
    let (a, b) = (inputs.require(a)?, inputs.require(b)?);
    let count = inputs.iter().len() + scalars.iter().flatten().count();
    check::option("the number of tensors and scalars", count, count == 2, 2)?;
    Ok(vec![a.output("out", check::broadcast(a, b, 0)?.slice())])
}
