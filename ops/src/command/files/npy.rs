//! NumPy's `.npy` format, versions 1 to 3.

use std::io::{self, Read, Write};

use tilepipe_tile::{AnyView, DType};

use super::encoding::{Encoding, Layout, unsupported, write_elements};
use super::{Contents, truncated};
use crate::command::failure::{Failure, Outcome};

pub const MAGIC: &[u8] = b"\x93NUMPY";

/// The most bytes of a header or of a string: far more than NumPy writes for a plain array.
const LONGEST_TEXT: u64 = 1 << 16;

/// Reads one array of `length` bytes into `contents`. A single string is metadata.
pub fn read(name: &str, file: &mut dyn Read, length: u64, contents: &mut Contents) -> Outcome {
    let (header, start) = read_header(file, length)?;
    let descr = field(&header, "descr", ['\'', '"'], ['\'', '"']);
    let descr = descr.ok_or_else(|| unsupported(name, format_args!("records")))?;
    let code = descr.trim_start_matches(['<', '>', '|', '=']);
    let mut layout = Layout {
        encoding: Encoding::Bool,
        shape: parse_shape(&header).ok_or_else(|| damaged("it has no valid shape"))?,
        is_big_endian: descr.starts_with('>'),
        is_fortran_order: parse_order(&header).ok_or_else(|| damaged("it has no valid order"))?,
    };
    if let Some(text) = read_text(code, &layout, file)? {
        contents.metadata.push((name.into(), text));
        return Ok(());
    }
    layout.encoding = encoding(code).ok_or_else(|| unsupported(name, descr))?;
    let bytes = layout
        .bytes()
        .ok_or_else(|| damaged("its shape overflows"))?;
    if bytes > length - start {
        return Err(truncated(u128::from(start) + u128::from(bytes), length));
    }
    contents.tensors.push(layout.read(name, file)?);
    Ok(())
}

/// The header's text, and where the elements start.
fn read_header(file: &mut dyn Read, length: u64) -> Outcome<(String, u64)> {
    let mut position = 0;
    let mut next = |count: u64| {
        position += count;
        if position > length {
            return Err(truncated(position, length));
        }
        let mut bytes = vec![0; count as usize];
        file.read_exact(&mut bytes)?;
        Ok(bytes)
    };
    let size_bytes = match next(8)?.strip_prefix(MAGIC) {
        Some([1, _]) => 2,
        Some([2 | 3, _]) => 4,
        _ => return Err(damaged("it is not of version 1, 2 or 3")),
    };
    let size = (next(size_bytes)?.iter().rev()).fold(0, |size, &byte| size << 8 | u64::from(byte));
    if size > LONGEST_TEXT {
        return Err(damaged(&format!("it claims {size} bytes")));
    }
    let header = String::from_utf8_lossy(&next(size)?).into_owned();
    Ok((header, position))
}

/// The text after a key of the header, which is a Python dictionary.
fn value<'a>(header: &'a str, key: &str) -> Option<&'a str> {
    Some(header.split_once(key)?.1.split_once(':')?.1.trim_start())
}

/// A value that stands between quotes or brackets.
fn field<'a>(header: &'a str, key: &str, open: [char; 2], close: [char; 2]) -> Option<&'a str> {
    Some(value(header, key)?.strip_prefix(open)?.split_once(close)?.0)
}

fn parse_shape(header: &str) -> Option<Vec<usize>> {
    let lengths = field(header, "shape", ['(', '['], [')', ']'])?
        .split(',')
        .map(str::trim);
    // Python 2 wrote long integers as `3L`.
    let parse = |length: &str| length.trim_end_matches('L').parse().ok();
    lengths
        .filter(|length| !length.is_empty())
        .map(parse)
        .collect()
}

fn parse_order(header: &str) -> Option<bool> {
    let order = value(header, "fortran_order")?;
    (order.starts_with("True") || order.starts_with("False")).then(|| order.starts_with('T'))
}

fn encoding(code: &str) -> Option<Encoding> {
    Some(match (code.get(..1)?, code.get(1..)?.parse().ok()?) {
        ("f", 2) => Encoding::F16,
        ("f", 4) => Encoding::F32,
        ("f", 8) => Encoding::F64,
        // NumPy has no bf16; the ml_dtypes package saves its own as two raw bytes.
        ("V", 2) => Encoding::Bf16,
        ("b", 1) => Encoding::Bool,
        ("i", size @ (1 | 2 | 4 | 8)) => Encoding::Signed(size),
        ("u", size @ (1 | 2 | 4 | 8)) => Encoding::Unsigned(size),
        _ => return None,
    })
}

/// The array's value, if it is one string, such as `numpy.savez(file, op="softmax")` stores.
fn read_text(code: &str, layout: &Layout, file: &mut dyn Read) -> Outcome<Option<String>> {
    let width = match code.get(..1) {
        Some("U") => 4,
        Some("S") => 1,
        _ => return Ok(None),
    };
    let is_single = layout.shape.iter().all(|&length| length == 1);
    let is_short = |count: &usize| is_single && *count as u64 <= LONGEST_TEXT;
    let Some(count) = code[1..].parse().ok().filter(is_short) else {
        return Ok(None);
    };
    let characters = Layout {
        encoding: Encoding::Unsigned(width),
        shape: vec![count],
        ..*layout
    };
    let codes = characters.read("", file)?.array;
    let character = |code: f64| char::from_u32(code as u32).unwrap_or(char::REPLACEMENT_CHARACTER);
    let text: String = crate::call::exact_values(&codes.view())
        .map(character)
        .collect();
    Ok(Some(text.trim_end_matches('\0').into()))
}

fn damaged(reason: &str) -> Failure {
    Failure::bad_input(format!("the .npy header is damaged: {reason}"))
}

/// NumPy has no bf16, so that is written as f32, which holds it exactly.
pub fn write(file: &mut dyn Write, view: &AnyView<'_>) -> io::Result<()> {
    let descr = match view.dtype() {
        DType::F32 | DType::Bf16 => "<f4",
        DType::F16 => "<f2",
        DType::I32 => "<i4",
        DType::I8 => "|i1",
        DType::U8 => "|u1",
        DType::I64 => "<i8",
        DType::Bool => "|b1",
    };
    let lengths: Vec<_> = view.shape().iter().map(usize::to_string).collect();
    let shape = lengths.join(", ") + if lengths.len() == 1 { "," } else { "" };
    let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({shape}), }}");
    // With the 10 bytes before it and its newline, the header ends on a multiple of 64.
    let width = (header.len() + 11).next_multiple_of(64) - 11;
    let size = u16::try_from(width + 1).map_err(|_| io::Error::other("too many axes for .npy"))?;
    file.write_all(&[MAGIC, &[1, 0], &size.to_le_bytes()].concat())?;
    writeln!(file, "{header:width$}")?;
    match view {
        AnyView::Bf16(view) => {
            (view.iter()).try_for_each(|value| file.write_all(&value.to_f32().to_le_bytes()))
        }
        _ => write_elements(file, view),
    }
}
