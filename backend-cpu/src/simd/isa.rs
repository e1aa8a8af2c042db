//! Choosing an instruction set, and the one point of dispatch.

use std::fmt;
use std::str::FromStr;
use std::sync::OnceLock;

#[cfg(target_arch = "aarch64")]
use super::neon::Neon;
use super::portable::Portable;
use super::{Simd, Task};
#[cfg(target_arch = "x86_64")]
use super::{avx2::Avx2, avx512::Avx512};

const VARIABLE: &str = "TILEPIPE_ISA";
const NAMES: [&str; 4] = ["avx512", "avx2", "neon", "portable"];

/// An instruction set that this CPU has: `avx512`, `avx2`, `neon` or `portable`.
///
/// ```
/// use tilepipe_cpu::Isa;
///
/// let portable: Isa = "portable".parse()?;
/// assert!(Isa::available().contains(&portable));
/// # Ok::<(), tilepipe_cpu::IsaError>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Isa(Token);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Token {
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(Neon),
    Portable,
}

/// An instruction set that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum IsaError {
    /// No instruction set has this name.
    #[error("unknown instruction set `{name}`; {VARIABLE} takes {}", NAMES.join(", "))]
    Unknown {
        /// The name asked for.
        name: String,
    },
    /// This CPU lacks the instruction set.
    #[error("this CPU lacks `{name}`; here {VARIABLE} takes {}", available.join(", "))]
    Unavailable {
        /// The name asked for.
        name: String,
        /// The names of the sets that this CPU has.
        available: Vec<&'static str>,
    },
}

impl Isa {
    /// The set that `TILEPIPE_ISA` names, or the [best](Self::best) if that is unset or empty.
    /// The variable is read once.
    ///
    /// # Errors
    ///
    /// If the variable names an unknown set, or one that this CPU lacks.
    pub fn detect() -> Result<Self, IsaError> {
        static CHOICE: OnceLock<Result<Isa, IsaError>> = OnceLock::new();
        let choose = || match std::env::var_os(VARIABLE) {
            Some(name) if !name.is_empty() => name.to_string_lossy().parse(),
            _ => Ok(Self::best()),
        };
        CHOICE.get_or_init(choose).clone()
    }

    /// The fastest set that this CPU has.
    pub fn best() -> Self {
        Self::supported().next().unwrap_or(Self(Token::Portable))
    }

    /// Every set that this CPU has, fastest first.
    pub fn available() -> Vec<Self> {
        Self::supported().collect()
    }

    fn supported() -> impl Iterator<Item = Self> {
        let tokens = [
            #[cfg(target_arch = "x86_64")]
            Avx512::detect().map(Token::Avx512),
            #[cfg(target_arch = "x86_64")]
            Avx2::detect().map(Token::Avx2),
            #[cfg(target_arch = "aarch64")]
            Neon::detect().map(Token::Neon),
            Some(Token::Portable),
        ];
        tokens.into_iter().flatten().map(Self)
    }

    /// The name that `TILEPIPE_ISA` and [`str::parse`] take.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Token::Neon(_) => "neon",
            Token::Portable => "portable",
        }
    }

    /// How many `f32` a register holds.
    pub fn width(self) -> usize {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(_) => Avx512::WIDTH,
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(_) => Avx2::WIDTH,
            #[cfg(target_arch = "aarch64")]
            Token::Neon(_) => Neon::WIDTH,
            Token::Portable => Portable::WIDTH,
        }
    }

    /// Whether [`Simd::dot_pairs`] may be used.
    pub(crate) fn has_pairs(self) -> bool {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(simd) => simd.has_pairs(),
            _ => false,
        }
    }

    /// Runs `task`, compiled for this set.
    #[inline]
    pub(crate) fn dispatch<T: Task>(self, task: T) -> T::Output {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(simd) => simd.enter(task),
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(simd) => simd.enter(task),
            #[cfg(target_arch = "aarch64")]
            Token::Neon(simd) => simd.enter(task),
            Token::Portable => Portable.enter(task),
        }
    }
}

impl FromStr for Isa {
    type Err = IsaError;

    fn from_str(name: &str) -> Result<Self, IsaError> {
        if let Some(isa) = Self::supported().find(|isa| isa.name() == name) {
            return Ok(isa);
        }
        let name = name.to_owned();
        if NAMES.contains(&name.as_str()) {
            let available = Self::supported().map(Self::name).collect();
            Err(IsaError::Unavailable { name, available })
        } else {
            Err(IsaError::Unknown { name })
        }
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl fmt::Debug for Isa {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
