//! Comparing devices, on the built-in ops and on a user's kernel.

use tilepipe::compare::{CompareError, Report};
use tilepipe::ndarray::{Array1, Array2, ArrayView1};
use tilepipe::prelude::*;
use tilepipe::tile::{AnyViewMut, Argument};
use tilepipe::{Cpu, KernelCall, Tolerance, compare, compare_within};

/// A device whose every output holds these values, whatever the kernel.
struct Answers<'a>(&'a [f32], Chip);

impl Device for Answers<'_> {
    fn name(&self) -> &str {
        "answers"
    }

    fn chip(&self) -> &Chip {
        &self.1
    }

    fn launch<K: Kernel>(&self, _: &K, mut arguments: Arguments<'_>) -> Result<()> {
        let values = ArrayView1::from(self.0);
        for (_, argument) in arguments.iter_mut() {
            match argument {
                Argument::Output(AnyViewMut::F32(out)) => out.assign(&values),
                Argument::Output(AnyViewMut::F16(out)) => out.assign(&values.mapv(f16::from_f32)),
                Argument::Output(AnyViewMut::Bf16(out)) => out.assign(&values.mapv(bf16::from_f32)),
                Argument::Output(AnyViewMut::I32(out)) => out.assign(&values.mapv(|x| x as i32)),
                _ => {}
            }
        }
        Ok(())
    }
}

fn judge<T: Element>(
    expected: &[f32],
    found: &[f32],
    tolerance: Tolerance,
) -> Result<Report, CompareError> {
    let call = KernelCall::new(&Accumulate::RIGHT).output::<T>("out", [expected.len()]);
    let [reference, device] = [expected, found].map(|values| Answers(values, Chip::atlas_a2()));
    compare_within(&call, &reference, &device, tolerance)
}

fn passes<T: Element>(expected: &[f32], found: &[f32]) -> bool {
    judge::<T>(expected, found, Tolerance::default()).is_ok()
}

#[test]
fn a_mismatch_gives_the_count_the_first_and_the_worst() {
    let tolerance = Tolerance::exact().absolute(0.25);
    let error = judge::<f32>(&[1.0, 2.0, 3.0, 4.0], &[1.25, 2.5, 0.0, 5.0], tolerance).unwrap_err();
    let message = "answers against answers\n  `out`: 3 of 4 elements differ (rtol 0.0e0, atol 2.5e-1); \
        first at [1]: found 2.5, expected 2.0; worst at [2]: found 0.0, expected 3.0";
    assert_eq!(format!("{error:?}"), message);
    let CompareError::Mismatch(report) = error else {
        panic!("{error}")
    };
    let difference = &report.outputs()[0];
    assert_eq!(
        (difference.mismatches(), difference.largest_error()),
        (3, 3.0)
    );
    assert_eq!(difference.first().unwrap().index(), [1]);
    assert_eq!(difference.worst().unwrap().found(), 0.0);
}

#[test]
fn the_default_tolerance_follows_the_element_type() {
    let verdicts = |found: f32| {
        [passes::<f32>, passes::<f16>, passes::<bf16>].map(|passes| passes(&[1.0], &[found]))
    };
    assert_eq!(verdicts(1.0001), [true, true, true]);
    assert_eq!(verdicts(1.002), [false, true, true]);
    assert_eq!(verdicts(1.02), [false, false, true]);
    assert_eq!(verdicts(1.2), [false, false, false]);
    assert!(!passes::<i32>(&[1e6], &[1e6 + 1.0]));
}

#[test]
fn the_default_tolerance_follows_the_scale() {
    assert!(!passes::<f32>(&[1e-9, 1e-9], &[1e-9, 0.0]));
    assert!(passes::<f32>(&[1e3, 1e3, 0.0], &[1e3, 1e3, 0.01]));
    assert!(!passes::<f32>(&[f32::MIN, 1.0, 1.0], &[f32::MIN, 1.0, 1.1]));
}

#[test]
fn infinities_and_nans_match_only_their_like() {
    let special = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX];
    for (at, &expected) in special.iter().enumerate() {
        for (other, &found) in special.iter().enumerate() {
            assert_eq!(passes::<f32>(&[expected], &[found]), at == other);
        }
    }
    let strict = Tolerance::default().refusing_nan();
    assert!(judge::<f32>(&[f32::NAN], &[f32::NAN], strict).is_err());
}

/// `total += x`, and `twice = 2 * x`. A user's kernel, with a fault on request.
struct Accumulate {
    forgets_twice: bool,
}

impl Accumulate {
    const RIGHT: Self = Self {
        forgets_twice: false,
    };

    fn call<'a>(&'a self, x: &'a Array2<f32>) -> KernelCall<'a, Self> {
        KernelCall::new(self)
            .input("x", x)
            .in_out(String::from("total"), x)
            .output::<f32>("twice", x.shape())
    }
}

impl Kernel for Accumulate {
    type Plan = [usize; 2];

    fn name(&self) -> &str {
        "accumulate"
    }

    fn plan(&self, _: &Chip, _: &Shapes) -> Result<[usize; 2]> {
        Ok([2, 64])
    }

    fn run<B: Backend>(&self, &tile: &[usize; 2], pipe: &Pipe<B>) -> Result<()> {
        let (x, total) = (pipe.input::<f32>("x")?, pipe.in_out::<f32>("total")?);
        let twice = pipe.output::<f32>("twice")?;
        let [new, old] = ["new", "old"].map(|name| pipe.queue::<f32, VecIn>(name, tile));
        let output = pipe.queue::<f32, VecOut>("output", tile);
        let blocks = x.blocks(tile);
        pipe.vector_phase(blocks.count(), |core| {
            core.for_tiles(blocks, |core, block| {
                let (x, before) = (
                    core.fetch(&new, x.tile(block)),
                    core.fetch(&old, total.tile(block)),
                );
                core.store(&output, total.tile(block), &before + &x);
                if !self.forgets_twice {
                    core.store(&output, twice.tile(block), &x * 2.0);
                }
                core.free(before);
                core.free(x)
            })
        })
    }
}

fn ramp() -> Array2<f32> {
    Array2::from_shape_fn((5, 100), |(row, col)| (row * 100 + col) as f32)
}

#[test]
fn each_device_starts_from_the_same_in_out_values() {
    let (x, row) = (Array2::from_elem((1, 3), 4.0), Array1::from_elem(3, 8.0));
    let expected = Answers(row.as_slice().unwrap(), Chip::atlas_a2());
    let report = compare(&Accumulate::RIGHT.call(&x), &expected, &Cpu::new()).unwrap();
    let names: Vec<_> = report
        .outputs()
        .iter()
        .map(|output| output.name())
        .collect();
    assert_eq!(names, ["total", "twice"]);
}

#[test]
#[cfg(all(feature = "emulator", feature = "ascendc"))]
fn a_users_kernel_agrees_on_all_devices() {
    let (x, exact) = (ramp(), Tolerance::exact());
    let call = Accumulate::RIGHT.call(&x);
    compare_within(&call, &Cpu::new(), &tilepipe::Emulator::new(), exact).unwrap();
    compare_within(&call, &Cpu::new(), &tilepipe::AscendC::host_model(), exact).unwrap();
}

#[test]
#[cfg(feature = "emulator")]
fn a_fault_names_the_device_the_tensor_and_the_users_line() {
    let (x, broken) = (
        ramp(),
        Accumulate {
            forgets_twice: true,
        },
    );
    let error = compare(&broken.call(&x), &Cpu::new(), &tilepipe::Emulator::new()).unwrap_err();
    let message = error.to_string();
    let start = format!("on emulator: kernel `accumulate`, {}:", file!());
    assert!(
        message.starts_with(&start) && message.contains("`twice`"),
        "{message}"
    );
}

#[test]
fn a_call_with_wrong_tensors_is_refused() {
    let x = ramp();
    let message = |call| {
        compare(&call, &Cpu::new(), &Cpu::new())
            .unwrap_err()
            .to_string()
    };
    let bare = || KernelCall::new(&Accumulate::RIGHT).input("x", &x);
    assert!(message(bare()).contains("call `output` or `in_out`"));
    assert!(message(bare().in_out("total", &x)).contains("`twice` is missing"));
    assert!(message(Accumulate::RIGHT.call(&x).input("x", &x)).contains("given or declared twice"));
    assert!(message(bare().output::<f32>("total", [usize::MAX])).contains("cannot be allocated"));
}

#[test]
fn each_output_may_have_its_own_tolerance() {
    let call = KernelCall::new(&Accumulate::RIGHT)
        .output::<i32>("codes", [1])
        .output::<f32>("scale", [1]);
    let [one, two] = [&[1.0], &[2.0]].map(|values| Answers(values, Chip::atlas_a2()));
    let (exact, loose) = (Tolerance::exact(), Tolerance::exact().absolute(1.0));
    let compare = |tolerances: tilepipe::Tolerances| compare_within(&call, &one, &two, tolerances);
    let Err(CompareError::Mismatch(report)) = compare(exact.except("codes", loose)) else {
        panic!("the scales differ");
    };
    let mismatches = report.outputs().iter().map(|output| output.mismatches());
    assert_eq!(Vec::from_iter(mismatches), [0, 1]);
    compare(exact.except("codes", loose).except("scale", loose)).unwrap();
    let error = compare(loose.except("scales", exact)).unwrap_err();
    assert!(matches!(error, CompareError::UnknownOutput { name, .. } if name == "scales"));
}
