//! The safetensors format, streamed so that no tensor is in memory twice.

use std::io::{self, Read, Write};

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use tilepipe_tile::{AnyView, DType};

use super::encoding::{Encoding, Layout, unsupported, write_elements};
use super::{Contents, truncated};
use crate::command::failure::{Failure, Outcome};

/// The format's own limit.
const LARGEST_HEADER: u64 = 100_000_000;

pub fn read(mut file: impl Read, length: u64) -> Outcome<Contents> {
    let header = read_header(&mut file, length)?;
    let mut metadata: Vec<_> = header.metadata().clone().into_iter().flatten().collect();
    metadata.sort();
    let mut tensors = Vec::new();
    for name in header.offset_keys() {
        let info = header.info(&name).expect("the header lists this name");
        let layout = Layout {
            encoding: encoding(info.dtype).ok_or_else(|| unsupported(&name, info.dtype))?,
            shape: info.shape.clone(),
            is_big_endian: false,
            is_fortran_order: false,
        };
        tensors.push(layout.read(&name, &mut file)?);
    }
    Ok(Contents { tensors, metadata })
}

/// Parsing checks that the tensors lie end to end, each of the size that its shape needs.
fn read_header(file: &mut impl Read, length: u64) -> Outcome<Metadata> {
    let mut size = [0; 8];
    file.read_exact(&mut size)?;
    let size = u64::from_le_bytes(size);
    if size > LARGEST_HEADER {
        return Err(damaged(format!("it claims {size} bytes")));
    }
    if 8 + size > length {
        return Err(truncated(8 + size, length));
    }
    let header: Metadata = serde_json::from_reader(file.take(size)).map_err(damaged)?;
    let needed = u128::from(8 + size) + header.data_len() as u128;
    match needed.cmp(&length.into()) {
        std::cmp::Ordering::Greater => Err(truncated(needed, length)),
        std::cmp::Ordering::Less => Err(damaged(format!(
            "it describes {needed} bytes, but the file has {length}"
        ))),
        std::cmp::Ordering::Equal => Ok(header),
    }
}

fn damaged(reason: impl std::fmt::Display) -> Failure {
    Failure::bad_input(format!("the safetensors header is damaged: {reason}"))
}

fn encoding(dtype: Dtype) -> Option<Encoding> {
    let size = dtype.bitsize() / 8;
    Some(match dtype {
        Dtype::F16 => Encoding::F16,
        Dtype::BF16 => Encoding::Bf16,
        Dtype::F32 => Encoding::F32,
        Dtype::F64 => Encoding::F64,
        Dtype::BOOL => Encoding::Bool,
        Dtype::I8 | Dtype::I16 | Dtype::I32 | Dtype::I64 => Encoding::Signed(size),
        Dtype::U8 | Dtype::U16 | Dtype::U32 | Dtype::U64 => Encoding::Unsigned(size),
        _ => return None,
    })
}

pub fn write(file: &mut dyn Write, tensors: &[(&str, AnyView<'_>)]) -> io::Result<()> {
    // The widest elements go first, so that a reader who maps the file finds all aligned.
    let mut tensors: Vec<_> = tensors.iter().collect();
    tensors.sort_by_key(|(_, view)| std::cmp::Reverse(view.dtype().size()));
    let (mut infos, mut end) = (Vec::new(), 0);
    for (name, view) in &tensors {
        let start = end;
        end += view.shape().iter().product::<usize>() * view.dtype().size();
        let info = TensorInfo {
            dtype: stored_type(view.dtype()),
            shape: view.shape().to_vec(),
            data_offsets: (start, end),
        };
        infos.push((name.to_string(), info));
    }
    let mut header = serde_json::to_vec(&Metadata::new(None, infos).map_err(io::Error::other)?)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    file.write_all(&(header.len() as u64).to_le_bytes())?;
    file.write_all(&header)?;
    tensors
        .iter()
        .try_for_each(|(_, view)| write_elements(file, view))
}

fn stored_type(dtype: DType) -> Dtype {
    match dtype {
        DType::F32 => Dtype::F32,
        DType::F16 => Dtype::F16,
        DType::Bf16 => Dtype::BF16,
        DType::I32 => Dtype::I32,
        DType::I8 => Dtype::I8,
        DType::U8 => Dtype::U8,
        DType::I64 => Dtype::I64,
        DType::Bool => Dtype::BOOL,
    }
}
