//! Reads and writes the picture that `transpose` transposes.

use std::error::Error;
use std::fs::{self, File, Permissions};
use std::io::{BufReader, BufWriter, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use image::codecs::jpeg::JpegEncoder;
use image::{ColorType, DynamicImage, ImageBuffer, ImageDecoder, ImageFormat, ImageReader};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::options::DecoderOptions;

use crate::failure::{Failure, Result};
use crate::{PictureFiles, Shape};

/// The limit on the pixels as RGBA. Up to three copies are in memory at once.
const MAX_BYTES: u64 = 512 << 20;
const JPEG_QUALITY: u8 = 95;

type AnyError = Box<dyn Error>;

pub(super) struct Picture {
    pub shape: Shape,
    /// The input file's colour type, which the output keeps.
    pub colour: ColorType,
    pub pixels: Pixels,
}

/// The pixels, each packed into an integer that a kernel moves like a number.
pub(super) enum Pixels {
    Rgba8(Vec<u32>),
    Rgba16(Vec<u64>),
}

impl PictureFiles {
    /// Loads the picture as a viewer shows it, that is, with its EXIF orientation applied.
    pub(super) fn load(&self) -> Result<Picture> {
        let input = Path::new(&self.input);
        if let Some(output) = self.output.as_deref().map(Path::new) {
            output_format(input, output).map_err(|problem| unwritable(output, &problem))?;
        }
        decode(input).map_err(|problem| Failure::BadPicture {
            path: input.to_owned(),
            problem: format!(
                "the picture cannot be read: {}",
                problem.to_string().trim_end_matches(['.', '\n'])
            ),
            advice: "Give --input an undamaged JPEG or PNG file.",
        })
    }

    pub(super) fn save(&self, picture: Picture) -> Result<()> {
        let Some(output) = self.output.as_deref().map(Path::new) else { return Ok(()) };
        output_format(self.input.as_ref(), output)
            .and_then(|format| encode(picture, output, format))
            .map_err(|problem| unwritable(output, &problem))
    }
}

fn unwritable(path: &Path, problem: &AnyError) -> Failure {
    let advice = "Give --output another .png or .jpg file, in a directory that you can write to.";
    let problem = format!("the picture cannot be written: {problem}");
    Failure::BadPicture { path: path.to_owned(), problem, advice }
}

fn output_format(input: &Path, output: &Path) -> Result<ImageFormat, AnyError> {
    let identity = |path| fs::metadata(path).map(|file| (file.dev(), file.ino())).ok();
    if identity(output).is_some() && identity(output) == identity(input) {
        return Err("this is the input file, which would be lost".into());
    }
    match ImageFormat::from_path(output) {
        Ok(format @ (ImageFormat::Png | ImageFormat::Jpeg)) => Ok(format),
        _ => Err("the name does not end in .png, .jpg or .jpeg".into()),
    }
}

fn decode(path: &Path) -> Result<Picture, AnyError> {
    let reader = ImageReader::open(path)?.with_guessed_format()?;
    let is_jpeg = reader.format() == Some(ImageFormat::Jpeg);
    let mut decoder = reader.into_decoder()?;
    let (colour, (width, height)) = (decoder.color_type(), decoder.dimensions());
    let is_deep = colour.bytes_per_pixel() > colour.channel_count();
    let max_pixels = MAX_BYTES / if is_deep { 8 } else { 4 };
    if u64::from(width) * u64::from(height) > max_pixels
        || width.max(height) as usize > Shape::LONGEST_SIDE
    {
        return Err(format!(
            "{width}x{height} is over the limit of {max_pixels} pixels in all and {} on a side",
            Shape::LONGEST_SIDE
        )
        .into());
    }
    if is_jpeg {
        require_whole_jpeg(path)?;
    }
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);

    let shape = Shape { rows: image.height() as usize, columns: image.width() as usize };
    let pixels = if is_deep {
        Pixels::Rgba16(bytemuck::pod_collect_to_vec(&image.into_rgba16()))
    } else {
        Pixels::Rgba8(bytemuck::pod_collect_to_vec(&image.into_rgba8()))
    };
    Ok(Picture { shape, colour, pixels })
}

/// Refuses a damaged JPEG. `image` would paint the missing part grey and report success.
fn require_whole_jpeg(path: &Path) -> Result<(), AnyError> {
    let any_side = usize::from(u16::MAX);
    let options = DecoderOptions::default()
        .set_strict_mode(true)
        .set_max_width(any_side)
        .set_max_height(any_side);
    match JpegDecoder::new_with_options(BufReader::new(File::open(path)?), options).decode() {
        Ok(_) => Ok(()),
        Err(error) => Err(format!("the JPEG is damaged or cut off: {error}").into()),
    }
}

/// Writes the picture through a temporary file, so that it appears whole or not at all.
fn encode(
    Picture { shape, colour, pixels }: Picture,
    path: &Path,
    format: ImageFormat,
) -> Result<(), AnyError> {
    let (width, height) = (shape.columns as u32, shape.rows as u32);
    let image = match pixels {
        Pixels::Rgba8(packed) => {
            ImageBuffer::from_raw(width, height, bytemuck::pod_collect_to_vec(&packed))
                .map(DynamicImage::ImageRgba8)
        }
        Pixels::Rgba16(packed) => {
            ImageBuffer::from_raw(width, height, bytemuck::pod_collect_to_vec(&packed))
                .map(DynamicImage::ImageRgba16)
        }
    };
    let image = image.expect("the buffer holds every pixel");
    let image: DynamicImage = match colour {
        ColorType::L8 => image.into_luma8().into(),
        ColorType::La8 => image.into_luma_alpha8().into(),
        ColorType::Rgb8 => image.into_rgb8().into(),
        ColorType::L16 => image.into_luma16().into(),
        ColorType::La16 => image.into_luma_alpha16().into(),
        ColorType::Rgb16 => image.into_rgb16().into(),
        _ => image,
    };

    let folder = path.parent().unwrap_or(Path::new("."));
    let file =
        tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    let mut writer = BufWriter::new(file.as_file());
    match format {
        ImageFormat::Jpeg => {
            image.write_with_encoder(JpegEncoder::new_with_quality(&mut writer, JPEG_QUALITY))?
        }
        _ => image.write_to(&mut writer, format)?,
    }
    writer.flush()?;
    drop(writer);
    file.persist(path)?;
    Ok(())
}
