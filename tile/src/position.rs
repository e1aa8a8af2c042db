//! Where a tile lives, and the data paths between those places, as types.

use std::fmt;

use crate::sealed::{Sealed, Unused};
use crate::side::{Cube, Side, Vector};
use crate::{Element, Float, Memory};

/// Where a tile lives: Ascend C's `TPosition`, and the two directions of a cross-core queue.
pub trait Position: Sealed + 'static {
    /// This position as a value.
    const PLACE: Place;
}

/// A position that can have a queue.
#[diagnostic::on_unimplemented(
    message = "there is no queue at `{Self}`",
    note = "TQue exists at VecIn, VecOut, A1, B1, C1, A2, B2, C2 and Co1; for VecCalc use `pipe.scratch` (TBuf)"
)]
pub trait QueuePosition: Position {
    /// The side that allocates and enques.
    type Producer: Side;
    /// The side that deques and frees.
    type Consumer: Side;
    /// The source and destination, which select the queue's events.
    const ROUTE: [Place; 2];
}

macro_rules! positions {
    ($($position:ident $name:literal $memory:expr, $doc:literal)*) => {
        /// A [`Position`] as a value.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Place {
            $(#[doc = $doc] $position,)*
        }

        impl Place {
            /// The on-chip memory, or `None` for what lies in GM.
            #[inline]
            pub fn memory(self) -> Option<Memory> {
                match self {
                    $(Self::$position => $memory,)*
                }
            }
        }

        impl fmt::Display for Place {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(match self {
                    $(Self::$position => $name,)*
                })
            }
        }

        $(
            #[doc = $doc]
            #[derive(Clone, Copy, Debug)]
            pub enum $position {}

            impl Sealed for $position {}

            impl Position for $position {
                const PLACE: Place = Place::$position;
            }

            #[doc(hidden)]
            #[diagnostic::do_not_recommend]
            impl CopiesTo<Unused> for $position {
                type Side = Vector;
            }
        )*
    };
}

positions! {
    Gm "GM" None, "Global memory."
    VecIn "VECIN" Some(Memory::Ub), "UB, loaded from GM and read by the vector unit."
    VecOut "VECOUT" Some(Memory::Ub), "UB, written by the vector unit and stored to GM."
    VecCalc "VECCALC" Some(Memory::Ub), "UB, for scratch tiles."
    InPlace "VECIN to VECOUT" Some(Memory::Ub), "UB, loaded, changed in place and stored."
    A1 "A1" Some(Memory::L1), "L1, for the cube's left operand."
    B1 "B1" Some(Memory::L1), "L1, for the cube's right operand."
    C1 "C1" Some(Memory::L1), "L1, for the cube's bias."
    A2 "A2" Some(Memory::L0A), "L0A, the cube's left operand."
    B2 "B2" Some(Memory::L0B), "L0B, the cube's right operand."
    C2 "C2" Some(Memory::Bias), "The bias table."
    Co1 "CO1" Some(Memory::L0C), "L0C, the cube's accumulator."
    CubeToVector "cube to vector" None, "A cross-core queue, through GM, from a cube core to its vector cores."
    VectorToCube "vector to cube" None, "A cross-core queue, through GM, from the vector cores to their cube core."
}

/// A source position that `TQueBind` can bind to `Destination`.
#[diagnostic::on_unimplemented(
    message = "a queue cannot be bound from `{Self}` to `{Destination}`",
    note = "TQueBind joins Gm to VecIn, A1, B1 or C1; VecIn to VecOut; A1 to A2; B1 to B2; C1 to C2; VecOut or Co1 to Gm"
)]
pub trait BindsTo<Destination>: Position {
    /// Where the bound queue's tiles live.
    type Home: QueuePosition;
}

macro_rules! queues {
    ($($home:ident: $source:ident -> $destination:ident, $producer:ident -> $consumer:ident;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl QueuePosition for $home {
            type Producer = $producer;
            type Consumer = $consumer;
            const ROUTE: [Place; 2] = [Place::$source, Place::$destination];
        }

        #[diagnostic::do_not_recommend]
        impl BindsTo<$destination> for $source {
            type Home = $home;
        }
    )*};
}

queues! {
    VecIn: Gm -> VecIn, Vector -> Vector;
    VecOut: VecOut -> Gm, Vector -> Vector;
    InPlace: VecIn -> VecOut, Vector -> Vector;
    A1: Gm -> A1, Cube -> Cube;
    B1: Gm -> B1, Cube -> Cube;
    C1: Gm -> C1, Cube -> Cube;
    A2: A1 -> A2, Cube -> Cube;
    B2: B1 -> B2, Cube -> Cube;
    C2: C1 -> C2, Cube -> Cube;
    Co1: Co1 -> Gm, Cube -> Cube;
    CubeToVector: Co1 -> VecIn, Cube -> Vector;
    VectorToCube: VecOut -> A1, Vector -> Cube;
}

/// A position from which the hardware can copy to `Destination`.
#[diagnostic::on_unimplemented(
    message = "there is no data path from `{Self}` to `{Destination}`",
    label = "illegal copy",
    note = "vector side: Gm → VecIn, VecOut → Gm. Cube side: Gm → A1 → A2, Gm → B1 → B2, Gm → C1 → C2, Co1 → Gm",
    note = "between the sides, data goes through a CubeToVector or VectorToCube queue; within UB, use `set`"
)]
pub trait CopiesTo<Destination>: Position {
    /// The side that issues the copy.
    type Side: Side;
}

macro_rules! paths {
    ($($side:ident: $source:ident -> $($destination:ident)*;)*) => {$($(
        #[diagnostic::do_not_recommend]
        impl CopiesTo<$destination> for $source {
            type Side = $side;
        }
    )*)*};
}

paths! {
    Vector: Gm -> VecIn VecCalc InPlace;
    Vector: CubeToVector -> VecIn VecCalc InPlace;
    Vector: VecOut -> Gm VectorToCube;
    Vector: VecCalc -> Gm VectorToCube;
    Vector: InPlace -> Gm VectorToCube;
    Cube: Gm -> A1 B1 C1;
    Cube: VectorToCube -> A1 B1;
    Cube: A1 -> A2;
    Cube: B1 -> B2;
    Cube: C1 -> C2;
    Cube: Co1 -> Gm CubeToVector;
}

/// A position from which a copy can turn `From` elements into `To` elements.
#[diagnostic::on_unimplemented(
    message = "a copy from `{Self}` cannot turn `{From}` into `{To}`",
    note = "DataCopy keeps the element type; only Fixpipe (from Co1) narrows and the bias load (from C1) widens. Cast in a vector statement"
)]
pub trait Carries<From, To>: Position {}

impl<T: Float> Carries<f32, T> for Co1 {}
impl<T: Float> Carries<T, f32> for C1 {}
impl Carries<i32, i32> for Co1 {}
impl Carries<i32, i32> for C1 {}

macro_rules! marker {
    ($marker:ident$(<$type:ident>)?:) => {};
    ($marker:ident$(<$type:ident>)?: $position:ident $($rest:ident)*) => {
        #[diagnostic::do_not_recommend]
        impl$(<$type: Element>)? $marker$(<$type, $type>)? for $position {}
        marker!($marker$(<$type>)?: $($rest)*);
    };
}

marker!(Carries<T>: Gm VecIn VecOut VecCalc InPlace A1 B1 A2 B2 C2 CubeToVector VectorToCube);

/// A position that the vector unit can reach.
#[diagnostic::on_unimplemented(
    message = "vector instructions work on UB, but this tile is at `{Self}`",
    note = "bring it into a VecIn queue first, with `core.fetch`"
)]
pub trait InUb: Position {}

marker!(InUb: VecIn VecOut VecCalc InPlace);

/// A position whose tiles can be transposed on their way out.
#[diagnostic::on_unimplemented(
    message = "a tile at `{Self}` has no transposed view",
    note = "LoadData transposes between L1 and L0, so transpose the A1 or B1 tile; in UB, `t()` is an expression"
)]
pub trait InL1: Position {}

marker!(InL1: A1 B1);

/// A position that can have a scratch tile (`TBuf`).
#[diagnostic::on_unimplemented(message = "there is no scratch tile (TBuf) at `{Self}`")]
pub trait ScratchPosition: Position {}

marker!(ScratchPosition: VecCalc A1 B1 C1 A2 B2 C2 Co1);

/// Holds when a tile at this position can be the `Needed` operand of the cube.
#[diagnostic::on_unimplemented(
    message = "Mmad needs this operand at `{Needed}`, but it is at `{Self}`",
    note = "the cube multiplies A2 (L0A) by B2 (L0B) into Co1 (L0C), with a bias from C2"
)]
pub trait CubeOperand<Needed>: Position {}

#[diagnostic::do_not_recommend]
impl<P: Position> CubeOperand<P> for P {}
