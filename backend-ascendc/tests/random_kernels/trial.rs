//! Random tensors for a script, and what a device makes of them.

use fastrand::Rng;
use tilepipe_tile::ndarray::{Array1, Array2, Array3, ArrayD, s};
use tilepipe_tile::prelude::*;

use crate::kernel::{COUNTS, OUTPUTS};
use crate::script::Script;

pub struct Trial<'a> {
    script: &'a Script,
    pub shape: [usize; 2],
    /// It has columns to spare, so that its rows are not adjacent.
    x: Array2<f32>,
    board: Array2<f32>,
    counts: Array1<i32>,
}

/// The outputs of one device.
pub struct Outcome {
    device: String,
    tensors: [(&'static str, ArrayD<f64>); 2],
}

impl<'a> Trial<'a> {
    pub fn random(random: &mut Rng, script: &'a Script) -> Self {
        let [rows, cols] = script.block.map(|length| match script.is_whole {
            true => length * random.usize(1..=2),
            false => random.usize(1..=length * 5 / 2),
        });
        let has_special_values = random.u8(..4) == 0;
        let mut number = |_| match random.u16(..400) {
            0 if has_special_values => f32::NAN,
            1 if has_special_values => f32::NEG_INFINITY,
            _ => f32::from(random.i8(..)) / 16.0,
        };
        Self {
            script,
            shape: [rows, cols],
            x: Array2::from_shape_fn([rows, cols + 3], &mut number),
            board: Array2::from_shape_fn([2 * rows, 2 * cols], &mut number),
            counts: Array1::from_shape_fn(COUNTS, |_| random.i32(-1..4)),
        }
    }

    pub fn run(&self, device: &impl Device) -> Result<Outcome, String> {
        match self.script.dtype {
            DType::F16 => self.run_as(device, f16::from_f32, f64::from),
            DType::Bf16 => self.run_as(device, bf16::from_f32, f64::from),
            DType::I32 => self.run_as(device, |number| (number * 16.0) as i32, f64::from),
            DType::Bool => self.run_as(device, |number| number > 0.0, f64::from),
            _ => self.run_as(device, |number| number, f64::from),
        }
    }

    fn run_as<T: Element>(
        &self,
        device: &impl Device,
        narrow: fn(f32) -> T,
        widen: fn(T) -> f64,
    ) -> Result<Outcome, String> {
        let [rows, cols] = self.shape;
        let mut out = Array3::<f32>::zeros([OUTPUTS, rows, cols]);
        let mut board = self.board.mapv(narrow);
        let column = self.x.slice(s![.., cols..=cols]).mapv(narrow);
        let arguments = Arguments::new()
            .input("x", self.x.slice(s![..;-1, ..cols]))
            .input("column", column.broadcast(self.shape).unwrap())
            .input("counts", self.counts.view())
            .output("board", board.view_mut())
            .output("out", out.view_mut());
        let device_name = device.name().to_owned();
        (device.launch(self.script, arguments))
            .map_err(|error| format!("{device_name}: {error}"))?;
        Ok(Outcome {
            device: device_name,
            tensors: [
                ("out", out.mapv(f64::from).into_dyn()),
                ("board", board.mapv(widen).into_dyn()),
            ],
        })
    }
}

impl Outcome {
    pub fn compare(&self, other: &Self) -> Result<(), String> {
        for ((name, expected), (_, found)) in self.tensors.iter().zip(&other.tensors) {
            for ((index, expected), found) in expected.indexed_iter().zip(found) {
                if expected != found && !(expected.is_nan() && found.is_nan()) {
                    let (own, other) = (&self.device, &other.device);
                    return Err(format!(
                        "`{name}` at {index:?} is {found} on {other}, but {expected} on {own}"
                    ));
                }
            }
        }
        Ok(())
    }
}
