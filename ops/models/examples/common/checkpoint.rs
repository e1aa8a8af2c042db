//! A safetensors file, read one tensor at a time so that it is never in memory twice.

use std::error::Error;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use bytemuck::Pod;
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use tilepipe::ndarray::{Array, Dimension};
use tilepipe::tile::with_element;
use tilepipe::{DType, Float};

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
    pub fn tensor<T: Float + Pod, D: Dimension>(&self, name: &str) -> Result<Array<T, D>> {
        let tensor = match (self.dtype(name), self.tensors.info(name)) {
            (Some(stored), Some(info)) if stored == T::DTYPE => self.read(info),
            (Some(stored), Some(info)) => with_element!(stored, Stored: Float => {
                self.read::<Stored, D>(info).and_then(|stored| Ok(tilepipe::cast(&stored).run()?))
            }),
            _ => Err("the checkpoint has no float tensor of that name".into()),
        };
        tensor.map_err(|error| format!("`{name}`: {error}").into())
    }

    fn read<T: Float + Pod, D: Dimension>(&self, info: &TensorInfo) -> Result<Array<T, D>> {
        let mut elements = vec![T::default(); info.shape.iter().product()];
        let mut file = &self.file;
        file.seek(SeekFrom::Start(
            self.data_start + info.data_offsets.0 as u64,
        ))?;
        file.read_exact(bytemuck::cast_slice_mut(&mut elements))?;
        Ok(Array::from_shape_vec(info.shape.as_slice(), elements)?.into_dimensionality()?)
    }
}
