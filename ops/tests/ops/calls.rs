//! The forms that arguments and results may take.

use tilepipe::call::{Index, ListOf};
use tilepipe::kernels::Add;
use tilepipe::ndarray::{Array1, Array2, Array4, Ix1, Ix2, arr0, array};
use tilepipe::{AnyDevice, Cpu, Device, KernelCall, Matmul, Result, add, embedding, f16, softmax};

use crate::support::{on_every_device, refusal};

#[test]
fn a_slice_takes_the_result_in_row_major_order() -> Result<()> {
    let (column, cpu) = (array![[1.0f32], [2.0]], Cpu::new());
    let op = add(&column, &[10.0, 20.0, 30.0]);
    let (mut vector, mut array) = (vec![0.0; 7], [0.0; 6]);
    let error = refusal(op.run_into(&cpu, &mut vector));
    assert_eq!(error.to_string(), "`out` has shape [7], but needs [2, 3]");
    op.run_into(&cpu, &mut vector[1..])?;
    op.run_into(&cpu, &mut array)?;
    assert_eq!(vector, [0.0, 11.0, 21.0, 31.0, 12.0, 22.0, 32.0]);
    assert_eq!(array, vector[1..]);
    Ok(())
}

#[test]
fn indices_may_have_any_integer_type() {
    fn check<I: Index + From<u8>>(too_large: I, shown: &str)
    where
        Ix1: ListOf<I>,
    {
        let table = array![[1.0f32], [2.0], [3.0]];
        let indices = array![[2, 0], [1, 1]].mapv(I::from);
        let rows = embedding(&table, indices.t()).run().unwrap();
        assert_eq!(rows, array![[[3.0], [2.0]], [[1.0], [2.0]]]);
        let error = refusal(embedding(&table, &[I::from(0), too_large]).run());
        let expected = format!("`indices`[1] is {shown}, but must be at least 0 and below 3");
        assert_eq!(error.to_string(), expected);

        // A broadcast index is not copied out to its full length.
        let one = arr0(I::from(1));
        refusal(embedding(&table, one.broadcast((1 << 31, 1 << 31)).unwrap()).run());
        let (q, v) = (Array4::<f32>::ones((1, 1, 2, 1)), array![[[[2.0], [4.0]]]]);
        let attention = tilepipe::attention(&q, &q, &v).kv_lens(one.broadcast(1).unwrap());
        assert_eq!(attention.run().unwrap(), array![[[[2.0], [2.0]]]]);
    }
    check(i32::MAX, "2147483647");
    check(u32::MAX, "4294967295");
    check(-(1i64 << 32), "-4294967296");
    check((1usize << 32) + 1, "4294967297");
}

on_every_device!(kernels_read_i64_indices);
fn kernels_read_i64_indices(device: &impl Device) {
    let table = array![[1.0f32], [0.0]];
    let rows = embedding(&table, &[1i64, 0, 1]).run_on(device);
    assert_eq!(rows.unwrap(), array![[0.0], [1.0], [0.0]]);
    let (x, sin, positions) = (
        array![[[[1.0, 2.0], [3.0, 4.0]]]],
        1.0 - &table,
        array![[1i64, 0]],
    );
    let turned = tilepipe::rope(&x, &table, &sin).positions(&positions);
    assert_eq!(
        turned.run_on(device).unwrap(),
        array![[[[-2.0, 1.0], [3.0, 4.0]]]]
    );
    let first = tilepipe::attention(&x, &x, &x).kv_lens(&[1i64]);
    assert_eq!(
        first.run_on(device).unwrap(),
        array![[[[1.0, 2.0], [1.0, 2.0]]]]
    );
}

#[test]
fn optional_inputs_take_options() -> Result<()> {
    let (x, bias) = (array![[2.0f32]], Some(array![1.0]));
    let product = tilepipe::matmul(&x, &x);
    assert_eq!(product.clone().bias(&bias).run()?, array![[5.0]]);
    assert_eq!(product.clone().bias(bias.as_ref()).run()?, array![[5.0]]);
    let neither = product.bias(&bias).bias(None::<&Array1<f32>>);
    assert_eq!(neither.run()?, array![[4.0]]);
    let error = refusal(softmax(None::<&Array1<f32>>).run());
    assert_eq!(error.to_string(), "the tensor `x` is missing; given: []");
    Ok(())
}

#[test]
fn a_builder_can_be_given_an_input_that_lives_less_long() -> Result<()> {
    fn with_local_bias(product: Matmul<'_, f32, Ix2>) -> Result<Array2<f32>> {
        let bias = array![1.0];
        product.bias(&bias).run()
    }
    let x = array![[2.0]];
    assert_eq!(with_local_bias(tilepipe::matmul(&x, &x))?, array![[5.0]]);
    Ok(())
}

#[test]
fn a_call_that_does_not_suit_its_operator_is_refused() {
    let op = || softmax(&[1.0f32]);
    for (error, words) in [
        (refusal(op().input("y", &[1.0f32]).run()), "`y` was given"),
        (refusal(op().input("x", &[1]).run()), "of `x` is i32"),
        (
            refusal(op().input("x", &[f16::ONE]).run()),
            "`out` holds f32",
        ),
        (refusal(op().returning::<Array2<f32>>().run()), "has 2 axes"),
        (
            refusal(op().returning::<(Array1<f32>, Array1<f32>)>().run()),
            "the result is 2, but must be 1",
        ),
    ] {
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn a_kernel_call_runs_on_a_device_chosen_by_name() -> Result<()> {
    let (kernel, x) = (Add::<f32>::new(), array![[1.0f32, 2.0]]);
    let call = KernelCall::new(&kernel).input("a", &x).input("b", &x);
    let device: AnyDevice = "CPU".parse()?;
    assert_eq!(device.name(), "cpu");
    let outputs = call.output::<f32>("out", [1, 2]).run_on(&device)?;
    assert_eq!(outputs.get::<f32>("out")?, array![[2.0, 4.0]].into_dyn());
    refusal(outputs.get::<f16>("out"));
    refusal(outputs.get::<f32>("sum"));
    let error = refusal("gpu".parse::<AnyDevice>()).to_string();
    assert!(error.contains("\"gpu\", but must be one of cpu"), "{error}");
    Ok(())
}
