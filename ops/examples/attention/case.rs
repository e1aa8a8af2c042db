//! An attention case: tensors by name, and options in the metadata of a safetensors file.

use std::collections::HashMap;

use bytemuck::CheckedBitPattern;
use safetensors::{Dtype, SafeTensors};
use tilepipe::ndarray::ArrayD;
use tilepipe::{Causal, Element};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub struct Case<'a> {
    tensors: SafeTensors<'a>,
    options: HashMap<String, String>,
}

impl<'a> Case<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Self> {
        let (_, header) = SafeTensors::read_metadata(file)
            .map_err(|error| format!("this is not a whole safetensors file ({error})"))?;
        let case = Self {
            tensors: SafeTensors::deserialize(file)?,
            options: header.metadata().clone().unwrap_or_default(),
        };
        match case.text("op") {
            Some(op) if !op.eq_ignore_ascii_case("attention") => {
                Err(format!("this is a case of {op}; `tilepipe check` runs every op").into())
            }
            _ => Ok(case),
        }
    }

    pub fn dtype(&self, name: &str) -> Option<Dtype> {
        Some(self.tensors.tensor(name).ok()?.dtype())
    }

    pub fn tensor<T: Element + CheckedBitPattern>(&self, name: &str) -> Result<Option<ArrayD<T>>> {
        let Ok(stored) = self.tensors.tensor(name) else {
            return Ok(None);
        };
        let (found, wanted) = (stored.dtype(), T::DTYPE);
        if !found.to_string().eq_ignore_ascii_case(wanted.name()) {
            return Err(format!("`{name}` holds {found}, but {wanted} is needed").into());
        }
        let elements = (stored.data().chunks(size_of::<T>()))
            .map(bytemuck::checked::try_pod_read_unaligned)
            .collect::<std::result::Result<_, _>>()
            .map_err(|_| format!("`{name}` holds a value that is no {wanted}"))?;
        Ok(Some(ArrayD::from_shape_vec(stored.shape(), elements)?))
    }

    pub fn required<T: Element + CheckedBitPattern>(&self, name: &str) -> Result<ArrayD<T>> {
        Ok((self.tensor(name)?).ok_or_else(|| format!("there is no tensor `{name}`"))?)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.options.get(key).map(String::as_str)
    }

    pub fn number(&self, key: &str) -> Result<Option<f32>> {
        let parse = |text: &str| text.parse().map_err(|_| format!("{key} is not a number"));
        Ok(self.text(key).map(parse).transpose()?)
    }

    pub fn causal(&self) -> Result<Causal> {
        let text = self.text("causal").unwrap_or("none");
        match text.to_lowercase().replace('_', "-").as_str() {
            "none" => Ok(Causal::None),
            "top-left" => Ok(Causal::TopLeft),
            "bottom-right" => Ok(Causal::BottomRight),
            _ => Err(format!("causal is {text}, not none, top-left or bottom-right").into()),
        }
    }

    pub fn window(&self) -> Result<[Option<usize>; 2]> {
        let wrong = "window must be two distances, with -1 for an open side";
        let side = |text: &str| match text.trim() {
            "-1" => Ok(None),
            distance => distance.parse().map(Some).map_err(|_| wrong),
        };
        let text = self.text("window").unwrap_or("-1,-1");
        let (left, right) = text.split_once(',').ok_or(wrong)?;
        Ok([side(left)?, side(right)?])
    }
}
