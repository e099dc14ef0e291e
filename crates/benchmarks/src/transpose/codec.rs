//! Decodes and encodes PNG and JPEG files.

use std::error::Error;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;

use png::{BitDepth, ColorType};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use crate::Shape;

/// The limit on the pixels as RGBA. Up to four copies are in memory at once.
const MAX_BYTES: usize = 512 << 20;
const JPEG_QUALITY: u8 = 95;

pub(super) type AnyError = Box<dyn Error>;

#[derive(Clone, Copy)]
pub(super) enum FileFormat {
    Png,
    Jpeg,
}

pub(super) struct Picture {
    pub shape: Shape,
    colour: ColorType,
    /// Eight or sixteen bits for each sample.
    pub depth: BitDepth,
    /// The samples row by row, with the high byte first.
    pub bytes: Vec<u8>,
}

impl Picture {
    /// Reads the picture as a viewer shows it, that is, with its EXIF orientation applied.
    pub(super) fn read(path: &Path) -> Result<Self, AnyError> {
        let mut file = BufReader::new(File::open(path)?);
        match file.fill_buf()? {
            [0x89, b'P', b'N', b'G', ..] => Self::read_png(file),
            [0xff, 0xd8, ..] => Self::read_jpeg(file),
            _ => Err("it is neither a PNG nor a JPEG file".into()),
        }
    }

    fn read_png(file: BufReader<File>) -> Result<Self, AnyError> {
        let mut decoder = png::Decoder::new_with_limits(file, png::Limits { bytes: MAX_BYTES });
        decoder.set_transformations(png::Transformations::EXPAND);
        let mut reader = decoder.read_info()?;
        let (columns, rows) = reader.info().size();
        let (colour, depth) = reader.output_color_type();
        let mut picture = Self::blank(rows as usize, columns as usize, colour, depth)?;
        reader.next_frame(&mut picture.bytes)?;
        Ok(picture.oriented(reader.info().exif_metadata.as_deref()))
    }

    fn read_jpeg(file: BufReader<File>) -> Result<Self, AnyError> {
        let damaged = |error| format!("the JPEG is damaged or cut off: {error}");
        // Without the strict mode, the decoder paints what is missing grey and reports success.
        let options = DecoderOptions::default()
            .set_strict_mode(true)
            .set_max_width(u16::MAX.into())
            .set_max_height(u16::MAX.into());
        let mut decoder = JpegDecoder::new_with_options(file, options);
        decoder.decode_headers().map_err(damaged)?;
        let (columns, rows) = decoder.dimensions().expect("the headers are decoded");
        let (colour, space) = match decoder.input_colorspace() {
            Some(ColorSpace::Luma) => (ColorType::Grayscale, ColorSpace::Luma),
            _ => (ColorType::Rgb, ColorSpace::RGB),
        };
        decoder.set_options(options.jpeg_set_out_colorspace(space));
        let mut picture = Self::blank(rows, columns, colour, BitDepth::Eight)?;
        decoder.decode_into(&mut picture.bytes).map_err(damaged)?;
        Ok(picture.oriented(decoder.exif().map(Vec::as_slice)))
    }

    fn blank(
        rows: usize,
        columns: usize,
        colour: ColorType,
        depth: BitDepth,
    ) -> Result<Self, AnyError> {
        let max_pixels = MAX_BYTES / if depth == BitDepth::Sixteen { 8 } else { 4 };
        if rows.max(columns) > Shape::LONGEST_SIDE || rows * columns > max_pixels {
            return Err(format!(
                "{columns}x{rows} is over the limit of {max_pixels} pixels in all and {} on a side",
                Shape::LONGEST_SIDE
            )
            .into());
        }
        let mut picture = Self { shape: Shape { rows, columns }, colour, depth, bytes: Vec::new() };
        picture.bytes = vec![0; rows * columns * picture.pixel_bytes()];
        Ok(picture)
    }

    pub(super) fn pixel_bytes(&self) -> usize {
        self.colour.samples() * self.depth as usize / 8
    }

    fn oriented(self, exif: Option<&[u8]>) -> Self {
        let Some(orientation @ 2..=8) = exif.and_then(exif_orientation) else { return self };
        let transposes = orientation >= 5;
        let flips_x = matches!(orientation, 2 | 3 | 7 | 8);
        let flips_y = matches!(orientation, 3 | 4 | 6 | 7);
        let Shape { rows, columns } = self.shape;
        let shape = if transposes { self.shape.transposed() } else { self.shape };
        let size = self.pixel_bytes();
        let mut bytes = Vec::with_capacity(self.bytes.len());
        for row in 0..shape.rows {
            for column in 0..shape.columns {
                let (y, x) = if transposes { (column, row) } else { (row, column) };
                let y = if flips_y { rows - 1 - y } else { y };
                let x = if flips_x { columns - 1 - x } else { x };
                bytes.extend(&self.bytes[(y * columns + x) * size..][..size]);
            }
        }
        Self { shape, bytes, ..self }
    }

    pub(super) fn write(&self, out: &mut dyn Write, format: FileFormat) -> Result<(), AnyError> {
        match format {
            FileFormat::Png => self.write_png(out),
            FileFormat::Jpeg => self.write_jpeg(out),
        }
    }

    fn write_png(&self, out: &mut dyn Write) -> Result<(), AnyError> {
        let mut encoder = png::Encoder::new(out, self.shape.columns as u32, self.shape.rows as u32);
        encoder.set_color(self.colour);
        encoder.set_depth(self.depth);
        encoder.set_compression(png::Compression::Fast);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&self.bytes)?;
        Ok(writer.finish()?)
    }

    /// Writes the high byte of each sample, and drops the alpha channel.
    fn write_jpeg(&self, out: &mut dyn Write) -> Result<(), AnyError> {
        let (Ok(width), Ok(height)) = (self.shape.columns.try_into(), self.shape.rows.try_into())
        else {
            return Err("a JPEG can have at most 65535 pixels on a side".into());
        };
        let (channels, colour) = match self.colour {
            ColorType::Rgb | ColorType::Rgba => (3, jpeg_encoder::ColorType::Rgb),
            _ => (1, jpeg_encoder::ColorType::Luma),
        };
        let mut samples = Vec::with_capacity(self.shape.cells() * channels);
        for pixel in self.bytes.chunks_exact(self.pixel_bytes()) {
            samples.extend(pixel.iter().step_by(self.depth as usize / 8).take(channels));
        }
        Ok(jpeg_encoder::Encoder::new(out, JPEG_QUALITY).encode(&samples, width, height, colour)?)
    }
}

/// Finds the orientation among the tags of an EXIF block, which is laid out like a TIFF file.
fn exif_orientation(exif: &[u8]) -> Option<usize> {
    const ORIENTATION_TAG: usize = 0x112;
    let number = |at: usize, len: usize| {
        let mut bytes = exif.get(at..at + len)?.to_vec();
        if exif.starts_with(b"II") {
            bytes.reverse();
        }
        Some(bytes.into_iter().fold(0, |number, byte| number << 8 | usize::from(byte)))
    };
    let directory = number(4, 4)?;
    let mut entries = (0..number(directory, 2)?).map(|index| directory + 2 + 12 * index);
    let entry = entries.find(|&entry| number(entry, 2) == Some(ORIENTATION_TAG))?;
    number(entry + 8, 2)
}
