//! Elements as files store them.

use std::io::{self, Read, Write};

use half::{bf16, f16};
use ndarray::ArrayD;
use tilepipe_tile::{AnyView, Element, TensorInfo, with_view};

use super::{Stored, check_rank};
use crate::call::{AnyArray, aligned_zeros, unravel};
use crate::command::failure::{Failure, Outcome};

const CHUNK: usize = 1 << 14;

/// A stored element type. Integers of every width are read as `i32`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    F16,
    Bf16,
    F32,
    F64,
    Bool,
    Signed(usize),
    Unsigned(usize),
}

/// What a file says about a tensor's bytes.
pub struct Layout {
    pub encoding: Encoding,
    pub shape: Vec<usize>,
    pub is_big_endian: bool,
    pub is_fortran_order: bool,
}

impl Encoding {
    pub fn size(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
            Self::Signed(size) | Self::Unsigned(size) => size,
        }
    }
}

impl Layout {
    /// The bytes that the elements take, if that can be counted.
    pub fn bytes(&self) -> Option<u64> {
        let product = |bytes: u64, &length: &usize| bytes.checked_mul(length as u64);
        self.shape
            .iter()
            .try_fold(self.encoding.size() as u64, product)
    }

    pub fn read(&self, name: &str, file: &mut dyn Read) -> Outcome<Stored> {
        let mut tensor = Source {
            layout: self,
            name,
            file,
        };
        let array: AnyArray = match self.encoding {
            Encoding::F16 => tensor
                .read::<_, 2>(|bits| Ok(f16::from_bits(bits as u16)))?
                .into(),
            Encoding::Bf16 => tensor
                .read::<_, 2>(|bits| Ok(bf16::from_bits(bits as u16)))?
                .into(),
            Encoding::F32 => tensor
                .read::<_, 4>(|bits| Ok(f32::from_bits(bits as u32)))?
                .into(),
            Encoding::F64 => tensor
                .read::<_, 8>(|bits| Ok(f64::from_bits(bits) as f32))?
                .into(),
            Encoding::Bool => tensor.read::<_, 1>(|bits| Ok(bits != 0))?.into(),
            Encoding::Signed(size) | Encoding::Unsigned(size) => {
                let narrow = |bits| self.integer(bits);
                AnyArray::from(match size {
                    1 => tensor.read::<_, 1>(narrow)?,
                    2 => tensor.read::<_, 2>(narrow)?,
                    4 => tensor.read::<_, 4>(narrow)?,
                    _ => tensor.read::<_, 8>(narrow)?,
                })
            }
        };
        Ok(Stored {
            name: name.into(),
            array,
            was_f64: self.encoding == Encoding::F64,
        })
    }

    /// The value, or as an error the one that does not fit.
    fn integer(&self, bits: u64) -> Result<i32, i128> {
        let unused = 64 - 8 * self.encoding.size();
        let value = match self.encoding {
            Encoding::Signed(_) => i128::from((bits << unused).cast_signed() >> unused),
            _ => i128::from(bits),
        };
        i32::try_from(value).map_err(|_| value)
    }
}

struct Source<'a> {
    layout: &'a Layout,
    name: &'a str,
    file: &'a mut dyn Read,
}

impl Source<'_> {
    /// Reads in chunks, so that the tensor is in memory only once.
    fn read<T: Element, const SIZE: usize>(
        &mut self,
        convert: impl Fn(u64) -> Result<T, i128>,
    ) -> Outcome<ArrayD<T>> {
        let layout = self.layout;
        let name = if self.name.is_empty() {
            "the array"
        } else {
            self.name
        };
        check_rank(name, &layout.shape)?;
        let mut shape = layout.shape.clone();
        if layout.is_fortran_order {
            shape.reverse();
        }
        let mut array = aligned_zeros(&TensorInfo::input(name.to_owned(), T::DTYPE, &shape))?;
        let elements = array.as_slice_mut().expect("a new array is row-major");
        let mut buffer = vec![[0; SIZE]; CHUNK.min(elements.len())];
        for (number, chunk) in elements.chunks_mut(CHUNK).enumerate() {
            self.file
                .read_exact(buffer[..chunk.len()].as_flattened_mut())?;
            for (offset, (element, bytes)) in chunk.iter_mut().zip(&buffer).enumerate() {
                *element = convert(bits(*bytes, layout.is_big_endian)).map_err(|value| {
                    let mut index = unravel(number * CHUNK + offset, &shape);
                    if layout.is_fortran_order {
                        index.reverse();
                    }
                    Failure::bad_input(format!(
                        "`{name}`{index:?} is {value}, which does not fit i32"
                    ))
                })?;
            }
        }
        Ok(if layout.is_fortran_order {
            array.reversed_axes()
        } else {
            array
        })
    }
}

fn bits<const SIZE: usize>(mut bytes: [u8; SIZE], is_big_endian: bool) -> u64 {
    if is_big_endian {
        bytes.reverse();
    }
    let mut wide = [0; 8];
    wide[..SIZE].copy_from_slice(&bytes);
    u64::from_le_bytes(wide)
}

/// Writes the elements of a row-major array, little-endian.
pub fn write_elements(file: &mut dyn Write, view: &AnyView<'_>) -> io::Result<()> {
    let bytes: &[u8] = with_view!(AnyView, view, view => {
        bytemuck::cast_slice(view.as_slice().expect("outputs are row-major"))
    });
    if cfg!(target_endian = "little") {
        return file.write_all(bytes);
    }
    let mut swapped = bytes
        .chunks(view.dtype().size())
        .flat_map(|element| element.iter().rev());
    swapped.try_for_each(|&byte| file.write_all(&[byte]))
}

/// The refusal of an element type that no op takes.
pub fn unsupported(name: &str, dtype: impl std::fmt::Debug) -> Failure {
    let subject = if name.is_empty() {
        "the array".into()
    } else {
        format!("`{name}`")
    };
    Failure::bad_input(format!(
        "{subject} holds {dtype:?}; convert it to f32, f16, bf16, an integer type or bool"
    ))
}
