//! Case files, written and read by the safetensors crate.

use std::collections::{BTreeMap, HashMap};

use bytemuck::{NoUninit, Pod};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Case {
    tensors: BTreeMap<String, (Dtype, Vec<usize>, Vec<u8>)>,
    metadata: HashMap<String, String>,
}

impl Case {
    pub fn of(op: &str) -> Self {
        Self::default().set("op", op)
    }

    /// `[1, 2] + [10, 20]`, with its expected result.
    pub fn addition() -> Self {
        Self::of("add")
            .floats("a", &[2], &[1.0, 2.0])
            .floats("b", &[2], &[10.0, 20.0])
            .floats("expected.out", &[2], &[11.0, 22.0])
    }

    /// Two queries and two keys with equal scores, and the values 2 and 4.
    pub fn attention() -> Self {
        Self::of("attention")
            .filled("q", &[1, 1, 2, 8], 0.0)
            .filled("k", &[1, 1, 2, 8], 1.0)
            .floats("v", &[1, 1, 2, 1], &[2.0, 4.0])
    }

    pub fn set(mut self, key: &str, value: &str) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    pub fn tensor<T: NoUninit>(
        mut self,
        name: &str,
        dtype: Dtype,
        shape: &[usize],
        elements: &[T],
    ) -> Self {
        let bytes = bytemuck::cast_slice(elements).to_vec();
        self.tensors
            .insert(name.into(), (dtype, shape.into(), bytes));
        self
    }

    pub fn floats(self, name: &str, shape: &[usize], elements: &[f32]) -> Self {
        self.tensor(name, Dtype::F32, shape, elements)
    }

    pub fn filled(self, name: &str, shape: &[usize], value: f32) -> Self {
        self.floats(name, shape, &vec![value; shape.iter().product()])
    }

    pub fn bytes(&self) -> Vec<u8> {
        let views = self.tensors.iter().map(|(name, (dtype, shape, bytes))| {
            (name, TensorView::new(*dtype, shape.clone(), bytes).unwrap())
        });
        safetensors::serialize(views, Some(self.metadata.clone())).unwrap()
    }

    pub fn parse(file: &[u8]) -> Self {
        let tensors = SafeTensors::deserialize(file).unwrap().tensors();
        tensors.iter().fold(Self::default(), |case, (name, view)| {
            case.tensor(name, view.dtype(), view.shape(), view.data())
        })
    }

    /// Each tensor's name, element type and shape.
    pub fn layout(&self) -> Vec<(&str, Dtype, &[usize])> {
        (self.tensors.iter())
            .map(|(name, (dtype, shape, _))| (name.as_str(), *dtype, shape.as_slice()))
            .collect()
    }

    pub fn elements<T: Pod>(&self, name: &str) -> Vec<T> {
        bytemuck::pod_collect_to_vec(&self.tensors[name].2)
    }

    /// The elements of an f32 `out`.
    pub fn out(&self) -> Vec<f32> {
        assert_eq!(self.tensors["out"].0, Dtype::F32);
        self.elements("out")
    }
}
