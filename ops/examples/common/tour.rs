//! What the kernel examples do with their kernels: time them, profile them and emit them.

use std::error::Error;
use std::time::{Duration, Instant};

use tilepipe::Op;

type Contestant<'a> = (&'a str, &'a mut dyn FnMut() -> tilepipe::Result<()>);

/// Prints the best time of each. They take turns, so that a slow spell falls on both alike.
pub fn race(mut contestants: [Contestant<'_>; 2]) -> tilepipe::Result<()> {
    let (mut best, first) = ([Duration::MAX; 2], Instant::now());
    while first.elapsed() < Duration::from_secs(2) {
        for ((_, run), best) in contestants.iter_mut().zip(&mut best) {
            let start = Instant::now();
            run()?;
            *best = start.elapsed().min(*best);
        }
    }
    for ((name, _), best) in contestants.iter().zip(best) {
        println!("{name}: {best:.2?} on the CPU");
    }
    Ok(())
}

/// Prints the estimate for an Atlas A2. With an argument, also writes the project to that folder.
pub fn profile_and_emit(op: &impl Op) -> Result<(), Box<dyn Error>> {
    println!("\n{}", tilepipe::profile(op)?);
    let project = tilepipe::emit(op)?;
    match std::env::args_os().nth(1) {
        Some(folder) => project.write(folder)?,
        None => println!("Name a folder to get the Ascend C project."),
    }
    Ok(())
}
