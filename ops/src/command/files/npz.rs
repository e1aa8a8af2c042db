//! NumPy's `.npz` format: a zip archive of `.npy` files, compressed or not.

use std::io::{self, Read, Seek, Write};

use tilepipe_tile::AnyView;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{Contents, npy};
use crate::command::failure::{Failure, Outcome};

pub fn read(file: impl Read + Seek) -> Outcome<Contents> {
    let damaged =
        |error| Failure::bad_input(format!("the archive is truncated or damaged: {error}"));
    let mut archive = ZipArchive::new(file).map_err(damaged)?;
    if archive.file_names().any(|name| name.ends_with("data.pkl")) {
        return Err(Failure::bad_input(
            "this is a PyTorch pickle; save its tensors with `safetensors.torch.save_file`",
        ));
    }
    let mut contents = Contents::default();
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).map_err(damaged)?;
        let (path, length) = (entry.name().to_owned(), entry.size());
        let Some(name) = path.strip_suffix(".npy") else {
            let message = format!("this zip archive is not a .npz file: it holds {path:?}");
            return Err(Failure::bad_input(message));
        };
        let mut read = || {
            npy::read(name, &mut entry, length, &mut contents)?;
            // The checksum is compared only once the end is reached.
            Ok(io::copy(
                &mut entry.by_ref().take(1 << 16),
                &mut io::sink(),
            )?)
        };
        read().map_err(|failure: Failure| failure.about(&path))?;
    }
    Ok(contents)
}

pub fn write(file: &mut dyn Write, tensors: &[(&str, AnyView<'_>)]) -> io::Result<()> {
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    let mut archive = ZipWriter::new_stream(file);
    for (name, view) in tensors {
        archive.start_file(format!("{name}.npy"), options.large_file(true))?;
        npy::write(&mut archive, view)?;
    }
    archive.finish()?;
    Ok(())
}
