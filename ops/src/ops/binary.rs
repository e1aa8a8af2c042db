//! Element-wise functions of two tensors.

use super::prelude::*;

/// Defines an op that broadcasts its two inputs, from its function's name and its kernel's.
macro_rules! broadcasting {
    ($(#[$doc:meta])* $function:ident, $name:ident, $options:ident) => {
        $(#[$doc])*
        pub fn $function<'a, T: Float, A: DimMax<B> + Dimension, B: Dimension>(
            a: impl Input<'a, T, Dim = A>,
            b: impl Input<'a, T, Dim = B>,
        ) -> $name<'a, T, <A as DimMax<B>>::Output> {
            Call::of($options::DEFAULT).input("a", a).input("b", b)
        }

        #[doc = concat!("The op made by [`", stringify!($function), "`].")]
        pub type $name<'a, T, D> = Call<'a, $options, Array<T, D>>;

        options! {
            #[doc = concat!("The operator of [`", stringify!($function), "`].")]
            $options {}
        }

        impl Operator for $options {
            const INPUTS: &'static [Port] = &[Port::float("a"), Port::float("b")];

            fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
                let (a, b) = (&inputs["a"], &inputs["b"]);
                Ok(vec![a.output("out", check::broadcast(a, b, 0)?.slice())])
            }

            fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
                tensors.add_elementwise(&["a", "b"])?;
                let repeated = ["a", "b"].map(|name| tensors.is_repeated(name));
                with_element!(tensors.inputs()["a"].dtype(), T: Float => {
                    to.launch(&kernels::$name::<T>::new().repeated(repeated), tensors)
                })
            }
        }
    };
}

broadcasting! {
    /// `a + b`, both broadcasting as in NumPy.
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

broadcasting! {
    /// `a * b` element by element, both broadcasting as in NumPy.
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

/// `silu(gate) * up`, for two tensors of one shape. They may be the halves of one projection.
///
/// ```
/// use tilepipe::ndarray::{array, s};
///
/// let both = array![[0.0f32, 100.0, 5.0, 2.0]];
/// let out = tilepipe::swiglu(both.slice(s![.., ..2]), both.slice(s![.., 2..])).run()?;
/// assert_eq!(out, array![[0.0, 200.0]]);
/// # Ok::<(), tilepipe::Error>(())
/// ```
pub fn swiglu<'a, T: Float, D: Dimension>(
    gate: impl Input<'a, T, Dim = D>,
    up: impl Input<'a, T>,
) -> SwiGlu<'a, T, D> {
    (Call::of(GatedOptions::DEFAULT).input("gate", gate)).input("up", up)
}

/// The op made by [`swiglu`].
pub type SwiGlu<'a, T, D> = Call<'a, GatedOptions, Array<T, D>>;

options! {
    /// The operator of [`swiglu`].
    GatedOptions {}
}

impl Operator for GatedOptions {
    const INPUTS: &'static [Port] = &[Port::float("gate"), Port::float("up")];

    fn outputs(&self, inputs: &Inputs<'_>) -> Result<Vec<TensorInfo>> {
        let gate = &inputs["gate"];
        inputs.require_shape("up", gate.shape())?;
        Ok(vec![gate.output("out", gate.shape())])
    }

    fn dispatch<L: Launcher>(&self, mut tensors: Tensors<'_>, to: &L) -> Result<L::Output> {
        tensors.add_elementwise(&["gate", "up"])?;
        with_element!(tensors.inputs()["gate"].dtype(), T: Float => {
            to.launch(&kernels::SwiGlu::<T>::new(), tensors)
        })
    }
}
