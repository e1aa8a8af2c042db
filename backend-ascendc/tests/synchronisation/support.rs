//! Small kernels, their outlines, and their results on every device.

use tilepipe_ascendc::{AscendC, emit};
use tilepipe_cpu::{Cpu, Emulator};
use tilepipe_lowering::{Pipe as Unit, Program, Signal, Statement, lower};
use tilepipe_tile::Error;
use tilepipe_tile::ndarray::Array2;
use tilepipe_tile::prelude::*;

/// A kernel of the `f32` input `x` and the `f32` in-out tensor `out`, with this body as its `run`.
macro_rules! kernel {
    (|$pipe:ident, $x:pat_param, $out:pat_param| $body:expr) => {
        crate::common::small_kernel!("small", None, in_out f32, |$pipe, $x, $out| $body)
    };
}
pub(crate) use kernel;

/// What `out` holds before a launch.
pub const UNTOUCHED: f32 = -77.0;

/// Small integers, so that sums and products are exact in every float type.
pub fn integers(shape: [usize; 2]) -> Array2<f32> {
    Array2::from_shape_fn(shape, |(row, col)| {
        ((row * row * 5 + col * 3 + row * col) % 11) as f32 - 5.0
    })
}

fn launch(
    device: &impl Device,
    kernel: &impl Kernel,
    x: &Array2<f32>,
    shape: [usize; 2],
) -> Result<Array2<f32>> {
    let mut out = Array2::from_elem(shape, UNTOUCHED);
    let arguments = Arguments::new().input("x", x.view());
    device.launch(kernel, arguments.output("out", out.view_mut()))?;
    Ok(out)
}

#[track_caller]
pub fn assert_everywhere(kernel: &impl Kernel, x: &Array2<f32>, expected: &Array2<f32>) {
    let shape = expected.dim().into();
    let results = [
        ("cpu", launch(&Cpu::new(), kernel, x, shape)),
        ("emulator", launch(&Emulator::new(), kernel, x, shape)),
        ("ascendc", launch(&AscendC::host_model(), kernel, x, shape)),
    ];
    for (device, result) in results {
        match result {
            Ok(out) => assert_eq!(&out, expected, "on {device}"),
            Err(error) => panic!("on {device}: {error}"),
        }
    }
}

fn shapes() -> Shapes {
    let shapes = Shapes::new().input("x", DType::F32, &[4, 64]);
    shapes.output("out", DType::F32, &[4, 64])
}

#[track_caller]
pub fn lowered(kernel: &impl Kernel) -> Program {
    match lower(kernel, &Chip::atlas_a2(), &shapes()) {
        Ok(program) => program,
        Err(error) => panic!("{error}"),
    }
}

/// The emulator and the emitter refuse the kernel alike, at a line of the calling file.
#[track_caller]
pub fn refusal(kernel: &impl Kernel, words: &[&str]) -> Error {
    let error = emit(kernel, &shapes()).map(drop).unwrap_err();
    let emulated = launch(&Emulator::new(), kernel, &integers([4, 64]), [4, 64]).unwrap_err();
    let message = error.to_string();
    assert_eq!(emulated.to_string(), message);
    assert!(
        message.contains(std::panic::Location::caller().file()),
        "{message}"
    );
    for word in words {
        assert!(message.contains(word), "{word:?} is not in {message}");
    }
    error
}

/// The work, flags, barriers and control flow of some statements, in one line.
pub fn outline(statements: &[Statement]) -> String {
    let words: Vec<_> = statements.iter().filter_map(word).collect();
    words.join(" ")
}

fn word(statement: &Statement) -> Option<String> {
    let bodies = statement.bodies().into_iter().map(|body| outline(body));
    let inside = bodies.collect::<Vec<_>>().join(" | ");
    Some(match statement {
        Statement::Work(work) => match work.pipe {
            Unit::Mte2 => "load",
            Unit::Mte1 => "move",
            Unit::Cube => "multiply",
            Unit::Mte3 | Unit::Fixpipe => "store",
            Unit::Vector | Unit::Scalar => "compute",
        }
        .into(),
        Statement::Loop(_) | Statement::Pipeline(_) => format!("for[{inside}]"),
        Statement::Branch(_) => format!("if[{}]", inside.trim_end_matches(" | ")),
        Statement::Sync(sync) => match sync.signal {
            Signal::Barrier(pipe) => format!("BARRIER_{pipe}"),
            Signal::BarrierAll => "BARRIER_ALL".into(),
            Signal::Flag { from, to } => format!("{from}_{to}"),
            Signal::CrossCoreSet { pipe, id, .. } => format!("SET_{id}_{pipe}"),
            Signal::CrossCoreWait { id } => format!("WAIT_{id}"),
            Signal::AllCores { .. } => "ALL_CORES".into(),
        },
        _ => return None,
    })
}
