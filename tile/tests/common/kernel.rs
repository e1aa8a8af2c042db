//! A kernel in a few lines, for the tests of the language and of both backends.

/// A kernel with no plan, whose `run` is this body. Its tensors are the input `x`, and `out`, which
/// the `Pipe` method `$role` declares.
macro_rules! small_kernel {
    ($name:expr, $type:expr, $role:ident $element:ty, |$pipe:ident, $x:pat_param, $out:pat_param| $body:expr) => {{
        struct Small;

        impl Kernel for Small {
            type Plan = ();

            fn name(&self) -> &str {
                $name
            }

            fn kernel_type(&self) -> Option<KernelType> {
                $type
            }

            fn plan(&self, _: &Chip, _: &Shapes) -> Result<()> {
                Ok(())
            }

            fn run<B: Backend>(&self, (): &(), $pipe: &Pipe<'_, B>) -> Result<()> {
                let $x = $pipe.input::<$element>("x")?;
                let $out = $pipe.$role::<$element>("out")?;
                $body
            }
        }
        Small
    }};
}
pub(crate) use small_kernel;
