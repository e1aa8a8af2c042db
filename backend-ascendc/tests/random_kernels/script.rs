//! A kind of random kernel.

use std::fmt::Debug;

use fastrand::Rng;
use tilepipe_ascendc::Project;
use tilepipe_cpu::{Cpu, Emulator};
use tilepipe_tile::prelude::*;

use crate::batch;
use crate::tensors::Tensors;

/// What a random kernel does, as data. Its plan is the script itself.
pub trait Script: Debug + Sync {
    /// The kernel's `run`.
    fn run<B: Backend>(&self, pipe: &Pipe<'_, B>) -> Result<()>;

    /// Arguments of random shapes. Their names, types and ranks are the same each time.
    fn tensors(&self, random: &mut Rng) -> Tensors;

    /// The worst that it does on purpose.
    fn flaw(&self) -> Flaw;
}

/// How wrong a kernel may turn out to be. Whether it does depends on its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flaw {
    None,
    /// It breaks a rule of the language, such as a bound.
    Anywhere,
    /// It breaks a rule of the chip, which the CPU need not mind.
    OnChip,
}

/// A [`Script`] of any kind.
pub trait AnyScript: Debug {
    fn tensors(&self, random: &mut Rng) -> Tensors;
    fn flaw(&self) -> Flaw;
    fn run_on_cpu(&self, arguments: Arguments<'_>) -> Result<()>;
    fn emulate(&self, arguments: Arguments<'_>) -> Result<()>;
    fn emit(&self, name: &str, shapes: Shapes) -> Result<Project>;
}

impl<S: Script> AnyScript for S {
    fn tensors(&self, random: &mut Rng) -> Tensors {
        Script::tensors(self, random)
    }

    fn flaw(&self) -> Flaw {
        Script::flaw(self)
    }

    fn run_on_cpu(&self, arguments: Arguments<'_>) -> Result<()> {
        Cpu::new().launch(&Named("random", self), arguments)
    }

    fn emulate(&self, arguments: Arguments<'_>) -> Result<()> {
        Emulator::new().launch(&Named("random", self), arguments)
    }

    fn emit(&self, name: &str, shapes: Shapes) -> Result<Project> {
        tilepipe_ascendc::emit(&Named(name, self), &batch::with_selector(shapes))
    }
}

struct Named<'a, S>(&'a str, &'a S);

impl<S: Script> Kernel for Named<'_, S> {
    type Plan = ();

    fn name(&self) -> &str {
        self.0
    }

    fn plan(&self, _: &Chip, _: &Shapes) -> Result<()> {
        Ok(())
    }

    fn run<B: Backend>(&self, (): &(), pipe: &Pipe<'_, B>) -> Result<()> {
        pipe.optional_output::<i32>(batch::SELECTOR)?;
        self.1.run(pipe)
    }
}

pub fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}
