//! A safetensors file, read one tensor at a time so that it is never in memory twice.

use std::error::Error;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use tilepipe::ndarray::{Array, ArrayView, Dimension};
use tilepipe::{DType, Float, bf16, f16};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// The bytes that hold the header's length.
const PREFIX: u64 = 8;

/// An open `model.safetensors`.
pub struct Checkpoint {
    file: File,
    tensors: Metadata,
    data_start: u64,
}

impl Checkpoint {
    /// Reads the header, and checks it against the file's size.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::read_header(path).map_err(|error| format!("{}: {error}", path.display()).into())
    }

    fn read_header(path: &Path) -> Result<Self> {
        let (mut file, mut prefix) = (File::open(path)?, [0; PREFIX as usize]);
        file.read_exact(&mut prefix)?;
        let length = u64::from_le_bytes(prefix);
        let header = std::io::BufReader::new((&file).take(length));
        let tensors: Metadata = serde_json::from_reader(header)
            .map_err(|error| format!("this is not a safetensors file ({error})"))?;
        let data_start = length.saturating_add(PREFIX);
        let expected = data_start.saturating_add(tensors.data_len() as u64);
        match file.metadata()?.len() {
            size if size == expected => Ok(Self {
                file,
                tensors,
                data_start,
            }),
            size => Err(format!("it has {size} bytes, but its header says {expected}").into()),
        }
    }

    /// The float type that the tensor `name` is stored in, if there is such a tensor.
    pub fn dtype(&self, name: &str) -> Option<DType> {
        match self.tensors.info(name)?.dtype {
            Dtype::F32 => Some(DType::F32),
            Dtype::F16 => Some(DType::F16),
            Dtype::BF16 => Some(DType::Bf16),
            _ => None,
        }
    }

    /// Reads the tensor `name`, cast to `T`.
    pub fn tensor<T: Float, D: Dimension>(&self, name: &str) -> Result<Array<T, D>> {
        let tensor = match (self.dtype(name), self.tensors.info(name)) {
            (Some(DType::F32), Some(info)) => self.read::<f32, T, D>(info),
            (Some(DType::F16), Some(info)) => self.read::<f16, T, D>(info),
            (Some(DType::Bf16), Some(info)) => self.read::<bf16, T, D>(info),
            _ => Err("the checkpoint has no float tensor of that name".into()),
        };
        tensor.map_err(|error| format!("`{name}`: {error}").into())
    }

    fn read<Stored: Float + bytemuck::Pod, T: Float, D: Dimension>(
        &self,
        info: &TensorInfo,
    ) -> Result<Array<T, D>> {
        let mut elements = vec![Stored::default(); info.shape.iter().product()];
        let mut file = &self.file;
        file.seek(SeekFrom::Start(
            self.data_start + info.data_offsets.0 as u64,
        ))?;
        file.read_exact(bytemuck::cast_slice_mut(&mut elements))?;
        let stored = ArrayView::from_shape(info.shape.as_slice(), &elements)?;
        Ok(tilepipe::cast(stored.into_dimensionality::<D>()?).run()?)
    }
}
