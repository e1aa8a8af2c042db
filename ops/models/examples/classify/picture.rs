//! From an image file to the tensor that the model was trained on.

use std::path::Path;

use image::imageops::{self, FilterType};
use image::{DynamicImage, ImageDecoder, ImageReader, ImageResult, RgbImage};
use serde::Deserialize;
use tilepipe::ndarray::{Array4, ArrayView4};

use crate::Result;

/// The most pixels that a resized image may have. A sliver would otherwise grow without bound.
const LARGEST_RESIZED: u64 = 1 << 26;

/// Decodes an image, and turns it upright if its metadata says how.
pub fn open(path: &Path) -> Result<RgbImage> {
    let decode = || -> ImageResult<RgbImage> {
        let reader = ImageReader::open(path)?.with_guessed_format()?;
        let mut decoder = reader.into_decoder()?;
        let orientation = decoder.orientation()?;
        let mut image = DynamicImage::from_decoder(decoder)?;
        image.apply_orientation(orientation);
        Ok(image.into_rgb8())
    };
    decode().map_err(|error| format!("{}: {error}", path.display()).into())
}

/// `preprocessor_config.json`.
#[derive(Deserialize)]
pub struct Preprocessor {
    size: Size,
    /// The share of the shorter side that the crop keeps.
    crop_pct: f64,
    image_mean: [f32; 3],
    image_std: [f32; 3],
}

/// Newer versions of `transformers` save the second form.
#[derive(Clone, Copy, Deserialize)]
#[serde(untagged)]
enum Size {
    Side(u32),
    Named { shortest_edge: u32 },
}

impl Preprocessor {
    /// The square at the centre of the image, at the model's size.
    pub fn resize_and_crop(&self, image: &RgbImage) -> Result<RgbImage> {
        let (Size::Side(side)
        | Size::Named {
            shortest_edge: side,
        }) = self.size;
        let resized_side = ((f64::from(side) / self.crop_pct) as u32).max(side);
        let shorter = image.width().min(image.height()).max(1);
        let [width, height] = [image.width(), image.height()]
            .map(|length| u64::from(length) * u64::from(resized_side) / u64::from(shorter));
        if !(1..=LARGEST_RESIZED).contains(&width.saturating_mul(height)) {
            let advice = "crop it, or pass --no-resize";
            return Err(
                format!("the image would be resized to {width} x {height}: {advice}").into(),
            );
        }
        let (width, height) = (width as u32, height as u32);
        // One axis at a time, with rounding in between, as Pillow does for `transformers`.
        let narrowed = imageops::resize(image, width, image.height(), FilterType::CatmullRom);
        let resized = imageops::resize(&narrowed, width, height, FilterType::CatmullRom);
        let (left, top) = ((width - side) / 2, (height - side) / 2);
        Ok(imageops::crop_imm(&resized, left, top, side, side).to_image())
    }

    /// `(pixel / 255 - mean) / std`, as `[1, H, W, 3]`.
    pub fn normalise(&self, image: &RgbImage) -> Result<Array4<f32>> {
        let shape = (1, image.height() as usize, image.width() as usize, 3);
        let pixels = ArrayView4::from_shape(shape, image.as_raw())?.mapv(f32::from);
        let scale = self.image_std.map(|std| 1.0 / (255.0 * std));
        let shift = [0, 1, 2].map(|channel| -self.image_mean[channel] / self.image_std[channel]);
        let scaled = tilepipe::multiply(&pixels, &scale).run()?;
        Ok(tilepipe::add(&scaled, &shift).run()?)
    }
}
