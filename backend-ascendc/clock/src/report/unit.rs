//! The pipes of the two kinds of core.

use std::fmt;

use tilepipe_lowering::Pipe;

/// A pipe of a cube core (AIC) or of a vector core (AIV). It displays as both, such as `AIV MTE2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Unit {
    /// The cube core's scalar unit.
    CubeScalar,
    /// From GM to L1.
    CubeMte2,
    /// From L1 to L0.
    Mte1,
    /// The cube.
    Cube,
    /// From L0C to GM.
    Fixpipe,
    /// From L1 to GM.
    CubeMte3,
    /// The vector core's scalar unit.
    VectorScalar,
    /// From GM to UB.
    VectorMte2,
    /// The vector unit.
    Vector,
    /// From UB to GM.
    VectorMte3,
}

impl Unit {
    /// In the order in which data flows.
    pub(super) const ALL: [Self; 10] = [
        Self::CubeScalar,
        Self::CubeMte2,
        Self::Mte1,
        Self::Cube,
        Self::Fixpipe,
        Self::CubeMte3,
        Self::VectorScalar,
        Self::VectorMte2,
        Self::Vector,
        Self::VectorMte3,
    ];

    pub(super) fn is_on_cube_core(self) -> bool {
        self < Self::VectorScalar
    }

    pub(super) fn pipe(self) -> Pipe {
        match self {
            Self::CubeScalar | Self::VectorScalar => Pipe::Scalar,
            Self::CubeMte2 | Self::VectorMte2 => Pipe::Mte2,
            Self::CubeMte3 | Self::VectorMte3 => Pipe::Mte3,
            Self::Mte1 => Pipe::Mte1,
            Self::Cube => Pipe::Cube,
            Self::Fixpipe => Pipe::Fixpipe,
            Self::Vector => Pipe::Vector,
        }
    }

    pub(super) fn core_name(self) -> &'static str {
        if self.is_on_cube_core() { "AIC" } else { "AIV" }
    }

    /// What it does, as the subject of a sentence.
    pub(super) fn job(self) -> &'static str {
        match self {
            Self::CubeScalar | Self::VectorScalar => "Issuing instructions",
            Self::CubeMte2 => "Loading from GM to L1",
            Self::Mte1 => "Loading from L1 to L0",
            Self::Cube => "Multiplying",
            Self::Fixpipe => "Storing from L0C to GM",
            Self::CubeMte3 => "Storing from L1 to GM",
            Self::VectorMte2 => "Loading from GM to UB",
            Self::Vector => "Vector arithmetic",
            Self::VectorMte3 => "Storing from UB to GM",
        }
    }
}

pub(super) fn pipe_name(pipe: Pipe) -> &'static str {
    match pipe {
        Pipe::Scalar => "scalar",
        Pipe::Vector => "vector",
        Pipe::Cube => "cube",
        Pipe::Mte1 => "MTE1",
        Pipe::Mte2 => "MTE2",
        Pipe::Mte3 => "MTE3",
        Pipe::Fixpipe => "fixpipe",
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{} {}", self.core_name(), pipe_name(self.pipe())))
    }
}
