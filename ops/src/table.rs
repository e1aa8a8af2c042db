//! What an operator gets from its line in [`OPS`](crate::OPS).

use std::hint::black_box;

use crate::call::{Launcher, Operator, Options, Run, dispatch};

/// A built-in operator of any type.
pub trait Entry: Options + Sync {
    /// Is never called. Being in the vtable is enough to compile, in this crate, the instances of
    /// `dispatch` that users' crates then link to.
    fn instantiate(&self);

    /// A call with no inputs yet.
    #[cfg(feature = "cli")]
    fn call(&self) -> Box<dyn crate::command::AnyOp>;
}

impl<O: Operator + Options + Clone + Sync + 'static> Entry for O {
    fn instantiate(&self) {
        fn instance<O: Operator, L: Launcher>() {
            black_box(dispatch::<O, L> as *const ());
        }
        instance::<O, Run<'_, crate::Cpu>>();
        // The other devices serve tests, so a release build does not wait for them. A program that
        // uses one there compiles only what records its ops for the chip.
        #[cfg(debug_assertions)]
        instance::<O, Run<'_, crate::AnyDevice>>();
        #[cfg(all(debug_assertions, feature = "emulator"))]
        {
            instance::<O, Run<'_, crate::Emulator>>();
            instance::<O, crate::profile::Profiler<'_>>();
        }
        #[cfg(all(debug_assertions, feature = "ascendc"))]
        {
            instance::<O, Run<'_, crate::AscendC>>();
            instance::<O, crate::emit::Emitter<'_>>();
        }
    }

    #[cfg(feature = "cli")]
    fn call(&self) -> Box<dyn crate::command::AnyOp> {
        Box::new(crate::Call::<O, crate::Arrays>::of(self.clone()))
    }
}
