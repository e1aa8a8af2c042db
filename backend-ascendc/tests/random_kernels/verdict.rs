//! What it means for the devices to agree on a kernel.

use fastrand::Rng;
use tilepipe_ascendc::{Project, ProjectError};
use tilepipe_tile::Error;
use tilepipe_tile::prelude::*;

use crate::batch::Member;
use crate::script::{AnyScript, Flaw};
use crate::tensors::Tensors;

/// One source must serve every shape, so each kernel runs on this many.
const TRIALS: usize = 2;

/// What the devices agree on. That of a kernel is the last of these that any trial gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// All three give the same results.
    Runs,
    /// The emulator and the emitter refuse it before it runs, even where its mistake is never met.
    NotLowered,
    /// The emulator refuses it and the emitted kernel traps.
    StoppedOnChip,
    /// So they do, and the CPU refuses it too.
    StoppedEverywhere,
}

pub struct Case {
    seed: u64,
    script: Box<dyn AnyScript>,
    /// The seeds of its arguments.
    trials: [u64; TRIALS],
}

impl Case {
    pub fn new(seed: u64, script: Box<dyn AnyScript>, random: &mut Rng) -> Self {
        Self {
            seed,
            script,
            trials: [(); TRIALS].map(|()| random.u64(..)),
        }
    }

    pub fn emit(&self) -> Result<Project> {
        let shapes = self.tensors(self.trials[0]).arguments().shapes();
        self.script.emit(&format!("seed{}", self.seed), shapes)
    }

    pub fn judge(&self, emitted: &Result<Member>) -> Result<Verdict, String> {
        self.trials.iter().try_fold(Verdict::Runs, |worst, &trial| {
            let verdict = self.try_on(trial, emitted).map_err(|fault| {
                let shapes = self.tensors(trial).arguments().shapes();
                let shapes = shapes.tensors().iter().map(|it| (it.name(), it.shape()));
                let (seed, shapes) = (self.seed, Vec::from_iter(shapes));
                format!("seed {seed}: {fault}\n{shapes:?}\n{:?}", self.script)
            })?;
            Ok(verdict.max(worst))
        })
    }

    fn tensors(&self, trial: u64) -> Tensors {
        self.script.tensors(&mut Rng::with_seed(trial))
    }

    fn try_on(&self, trial: u64, emitted: &Result<Member>) -> Result<Verdict, String> {
        let run = |launch: &dyn Fn(Arguments<'_>) -> Result<()>| {
            let mut tensors = self.tensors(trial);
            launch(tensors.arguments()).map(|()| tensors)
        };
        let cpu = run(&|arguments| self.script.run_on_cpu(arguments));
        let emulator = run(&|arguments| self.script.emulate(arguments));
        let chip = (emitted.as_ref()).map(|member| run(&|arguments| member.run(arguments)));
        match (self.script.flaw(), &cpu, &emulator, &chip) {
            (_, Ok(cpu), Ok(emulator), Ok(Ok(chip))) => {
                let mut others = [("the emulator", emulator), ("Ascend C", chip)].into_iter();
                let differs = |(device, tensors): (&str, &Tensors)| {
                    Some(format!("in {device}, {}", tensors.difference(cpu)?))
                };
                others.find_map(differs).map_or(Ok(Verdict::Runs), Err)
            }
            (Flaw::Anywhere | Flaw::OnChip, _, Err(_), Err(_)) => Ok(Verdict::NotLowered),
            (Flaw::Anywhere | Flaw::OnChip, Err(_), Err(_), Ok(Err(error))) if is_trap(error) => {
                Ok(Verdict::StoppedEverywhere)
            }
            (Flaw::OnChip, Ok(_), Err(_), Ok(Err(error))) if is_trap(error) => {
                Ok(Verdict::StoppedOnChip)
            }
            _ => {
                let chip =
                    (chip.as_ref()).map_or_else(|&error| Some(error), |it| it.as_ref().err());
                let [cpu, emulator, chip] = [cpu.as_ref().err(), emulator.as_ref().err(), chip]
                    .map(|error| error.map_or("runs".into(), Error::to_string));
                Err(format!(
                    "\n  CPU: {cpu}\n  emulator: {emulator}\n  Ascend C: {chip}"
                ))
            }
        }
    }
}

/// Whether the kernel stopped itself, and says why. An NPU would not notice any other fault.
fn is_trap(error: &Error) -> bool {
    let Some(ProjectError::Fault { report, .. }) = ProjectError::of(error) else {
        return false;
    };
    report.starts_with("host model fault: trap") && report.contains("// ")
}
