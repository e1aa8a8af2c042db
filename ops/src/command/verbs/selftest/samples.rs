//! The cases of a self-test, which `samples.txt` lists.

use clap::Parser;
use ndarray::ArrayD;
use tilepipe_tile::{DType, bf16, f16};

use crate::call::AnyArray;
use crate::command::arguments::{Overrides, ShapesAlone, pair};
use crate::command::case::Case;
use crate::command::failure::{Failure, Outcome};

const SAMPLES: &str = include_str!("samples.txt");

#[derive(Parser)]
#[command(no_binary_name = true)]
struct Sample {
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    shapes: ShapesAlone,
    #[arg(long, value_parser = pair)]
    values: Vec<(String, String)>,
}

/// The lines for these ops. Each must have some, so that a report leaves nothing out.
pub fn of_ops(ops: &[&str]) -> Outcome<Vec<&'static str>> {
    let mut all = Vec::new();
    for op in ops {
        let (start, count) = (format!("--op {op} "), all.len());
        all.extend(SAMPLES.lines().filter(|line| line.starts_with(&start)));
        if all.len() == count {
            return Err(Failure::fault(format!("samples.txt has no line for {op}")));
        }
    }
    Ok(all)
}

pub fn load(line: &str) -> Outcome<Case> {
    let sample = Sample::try_parse_from(line.split_whitespace()).map_err(Failure::bad_input)?;
    let mut case = Case::load(None, &sample.overrides, &sample.shapes)?;
    for (seed, tensor) in case.inputs.clone().iter().enumerate() {
        let listed = sample.values.iter().find(|(name, _)| name == tensor.name());
        let count = tensor.shape().iter().product();
        let values: Vec<f32> = match listed {
            Some((_, list)) => {
                let list: Result<Vec<_>, _> = list.split(',').map(str::parse).collect();
                list.map_err(Failure::bad_input)?
                    .into_iter()
                    .cycle()
                    .take(count)
                    .collect()
            }
            None => (0..count)
                .map(|index| noise(seed, index, tensor.dtype()))
                .collect(),
        };
        let values = ArrayD::from_shape_vec(tensor.shape(), values).map_err(Failure::bad_input)?;
        let array = converted(values, tensor.dtype());
        case.inputs
            .set(tensor.name().to_owned().into(), Some(array.into()));
    }
    Ok(case)
}

/// The same on every machine: from -1 to 1 for a float, and any byte for an integer.
fn noise(seed: usize, index: usize, dtype: DType) -> f32 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let mix = |bits: u64| (bits ^ (bits >> 31)).wrapping_mul(GOLDEN_RATIO);
    let bits = mix(mix(mix(((seed as u64 + 1) << 32) + index as u64)));
    let unit = (bits >> 40) as f32 / (1 << 23) as f32 - 1.0;
    if dtype.is_float() { unit } else { unit * 128.0 }
}

fn converted(values: ArrayD<f32>, dtype: DType) -> AnyArray {
    match dtype {
        DType::F32 => values.into(),
        DType::F16 => values.mapv(f16::from_f32).into(),
        DType::Bf16 => values.mapv(bf16::from_f32).into(),
        DType::I32 => values.mapv(|value| value as i32).into(),
        DType::I64 => values.mapv(|value| value as i64).into(),
        DType::I8 => values.mapv(|value| value as i8).into(),
        DType::U8 => values.mapv(|value| value as i32 as u8).into(),
        DType::Bool => values.mapv(|value| value > 0.0).into(),
    }
}
