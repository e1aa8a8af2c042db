//! The two kinds of core, as types.

use crate::sealed::{Sealed, Unused};

/// Where code runs, as a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SideKind {
    /// A vector core (AIV).
    Vector,
    /// A cube core (AIC).
    Cube,
    /// Both, outside any section.
    Mixed,
}

/// Where a piece of kernel code runs: [`Vector`], [`Cube`] or [`Mixed`].
pub trait Side: Sealed + 'static {
    /// This side as a value.
    const KIND: SideKind;
}

/// Holds when code on this side may do what needs the side `Needed`.
#[diagnostic::on_unimplemented(
    message = "this needs the `{Needed}` side of the AI Core, but the code is on the `{Self}` side",
    label = "wrong side",
    note = "UB and vector instructions belong to the vector cores (AIV); L1, L0 and Mmad to the cube core (AIC)",
    note = "in a mixed phase, put it inside `core.vector(..)` or `core.cube(..)`"
)]
pub trait On<Needed>: Side {}

/// Holds where sections can be opened.
#[diagnostic::on_unimplemented(
    message = "code on the `{Self}` side cannot open a cube or vector section",
    label = "not in a mixed phase",
    note = "sections stand side by side in `pipe.mixed_phase(..)`; a one-sided kernel has no other side"
)]
pub trait HasSections: Side {}

macro_rules! sides {
    ($($side:ident $doc:literal)*) => {$(
        #[doc = $doc]
        #[derive(Clone, Copy, Debug)]
        pub enum $side {}

        impl Sealed for $side {}

        impl Side for $side {
            const KIND: SideKind = SideKind::$side;
        }

        #[diagnostic::do_not_recommend]
        impl On<$side> for $side {}

        #[doc(hidden)]
        #[diagnostic::do_not_recommend]
        impl On<Unused> for $side {}
    )*};
}

sides! {
    Vector "A vector core (AIV)."
    Cube "A cube core (AIC)."
    Mixed "A block's cube core and vector cores together. Only control flow runs here."
}

#[diagnostic::do_not_recommend]
impl HasSections for Mixed {}
