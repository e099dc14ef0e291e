//! Loads and saves the picture that `transpose` transposes.

use std::fs::{self, Permissions};
use std::io::{BufWriter, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use bytemuck::Pod;

use super::codec::{AnyError, FileFormat, Picture};
use crate::failure::{Failure, Result};
use crate::{PictureFiles, Shape};

impl PictureFiles {
    /// Loads the input, after refusing an output name that would fail later.
    pub(super) fn load(&self) -> Result<Picture> {
        let input = Path::new(&self.input);
        if let Some(output) = self.output.as_deref().map(Path::new) {
            output_format(input, output).map_err(|error| unwritable(output, &error))?;
        }
        Picture::read(input).map_err(|error| Failure::BadPicture {
            path: input.to_owned(),
            problem: format!(
                "the picture cannot be read: {}",
                error.to_string().trim_end_matches(['.', '\n'])
            ),
            advice: "Give --input an undamaged JPEG or PNG file.",
        })
    }

    pub(super) fn save(&self, picture: &Picture) -> Result<()> {
        let Some(output) = self.output.as_deref().map(Path::new) else { return Ok(()) };
        output_format(self.input.as_ref(), output)
            .and_then(|format| write_atomically(picture, output, format))
            .map_err(|error| unwritable(output, &error))
    }
}

fn unwritable(path: &Path, error: &AnyError) -> Failure {
    Failure::BadPicture {
        path: path.to_owned(),
        problem: format!("the picture cannot be written: {error}"),
        advice: "Give --output another .png or .jpg file, in a directory that you can write to.",
    }
}

fn output_format(input: &Path, output: &Path) -> Result<FileFormat, AnyError> {
    let identity = |path| fs::metadata(path).map(|file| (file.dev(), file.ino())).ok();
    if identity(output).is_some() && identity(output) == identity(input) {
        return Err("this is the input file, which would be lost".into());
    }
    match output.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("png" | "apng") => Ok(FileFormat::Png),
        Some("jpg" | "jpeg" | "jfif") => Ok(FileFormat::Jpeg),
        _ => Err("the name does not end in .png, .jpg or .jpeg".into()),
    }
}

fn write_atomically(picture: &Picture, path: &Path, format: FileFormat) -> Result<(), AnyError> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let file =
        tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    let mut writer = BufWriter::new(file.as_file());
    picture.write(&mut writer, format)?;
    writer.flush()?;
    drop(writer);
    file.persist(path)?;
    Ok(())
}

/// Pads each pixel to an integer, which a kernel moves like any number.
pub(super) fn pack<T: Pod>(picture: &Picture) -> Vec<T> {
    let mut packed = vec![T::zeroed(); picture.shape.cells()];
    let bytes = bytemuck::cast_slice_mut(&mut packed);
    bytes.fill(u8::MAX);
    copy_pixels(&picture.bytes, picture.pixel_bytes(), bytes, size_of::<T>());
    packed
}

/// Replaces the picture's pixels by `packed` ones, which have the given `shape`.
pub(super) fn unpack<T: Pod>(picture: &mut Picture, packed: &[T], shape: Shape) {
    let pixel_bytes = picture.pixel_bytes();
    copy_pixels(bytemuck::cast_slice(packed), size_of::<T>(), &mut picture.bytes, pixel_bytes);
    picture.shape = shape;
}

fn copy_pixels(from: &[u8], from_size: usize, to: &mut [u8], to_size: usize) {
    for (from, to) in from.chunks_exact(from_size).zip(to.chunks_exact_mut(to_size)) {
        for (from, to) in from.iter().zip(to) {
            *to = *from;
        }
    }
}
