//! `bench transpose --input ... --output ...`

use std::fs;
use std::path::Path;

use image::codecs::jpeg::JpegEncoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageBuffer, ImageEncoder, Rgba};

use super::{Ran, SMALL, bench};

/// A picture in which no two pixels are alike, and whose sides are no multiple of anything.
fn picture() -> DynamicImage {
    let pixel = |x: u32, y: u32| {
        Rgba([x * 601, y * 907, (x ^ y) * 499, 65535 - x * y].map(|channel| channel as u16))
    };
    ImageBuffer::from_fn(101, 67, pixel).into()
}

fn turned(picture: &DynamicImage) -> DynamicImage {
    picture.rotate90().fliph()
}

fn every_png_colour_type_is_turned_exactly(device: &str) {
    let folder = tempfile::tempdir().unwrap();
    let full = picture();
    let kinds: [DynamicImage; 7] = [
        full.to_luma8().into(),
        full.to_luma_alpha8().into(),
        full.to_rgb8().into(),
        full.to_rgba8().into(),
        full.to_luma16().into(),
        full.to_rgb16().into(),
        full,
    ];
    for picture in kinds {
        picture.save(folder.path().join("in.png")).unwrap();
        let mut command = bench(
            folder.path(),
            &format!("transpose -d {device} --quick --input in.png --output out.PNG"),
        );
        let ran = Ran::from(command.env_remove("OCL_ICD_VENDORS").output().unwrap());
        assert_eq!(ran.code, Some(0), "{ran:?}");
        assert!(
            image::open(folder.path().join("out.PNG")).unwrap() == turned(&picture),
            "{:?}",
            picture.color()
        );
    }
}

#[test]
fn every_png_colour_type_is_turned_exactly_on_the_cpu() {
    every_png_colour_type_is_turned_exactly("cpu");
}

#[test]
#[ignore = "needs PoCL"]
fn every_png_colour_type_is_turned_exactly_by_the_kernel() {
    every_png_colour_type_is_turned_exactly("opencl:0");
}

fn jpeg(exif: Option<Vec<u8>>) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = JpegEncoder::new(&mut file);
    if let Some(exif) = exif {
        encoder.set_exif_metadata(exif).unwrap();
    }
    DynamicImage::from(picture().to_rgb8()).write_with_encoder(encoder).unwrap();
    file
}

#[test]
fn a_photo_is_turned_as_a_viewer_shows_it_whatever_its_name() {
    let folder = tempfile::tempdir().unwrap();
    for value in 1..=8 {
        // An EXIF block with the orientation as its one tag, in each byte order in turn.
        let (head, tail): (&[u8], &[u8]) = match value % 2 {
            0 => (b"MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0", &[0; 6]),
            _ => (b"II\x2a\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0", &[0; 7]),
        };
        let photo = jpeg(Some([head, &[value], tail].concat()));
        fs::write(folder.path().join("photo.png"), &photo).unwrap();
        Ran::in_folder(folder.path(), "transpose --quick --input photo.png --output out.png");
        let mut shown = image::load_from_memory(&photo).unwrap();
        shown.apply_orientation(Orientation::from_exif(value).unwrap());
        assert!(image::open(folder.path().join("out.png")).unwrap() == turned(&shown), "{value}");
    }
}

#[test]
fn a_grey_jpeg_stays_grey() {
    let folder = tempfile::tempdir().unwrap();
    picture().to_luma8().save(folder.path().join("in.jpg")).unwrap();
    Ran::in_folder(folder.path(), "transpose --quick --input in.jpg --output out.png");
    let [input, output] = ["in.jpg", "out.png"].map(|name| image::open(folder.path().join(name)));
    assert!(output.unwrap() == turned(&input.unwrap()));
}

#[test]
fn a_picture_with_alpha_can_be_saved_as_a_jpeg() {
    let folder = tempfile::tempdir().unwrap();
    picture().save(folder.path().join("in.png")).unwrap();
    Ran::in_folder(folder.path(), "transpose --quick --input in.png --output out.jpg");
    let saved = image::open(folder.path().join("out.jpg")).unwrap().into_rgb8();
    let expected = turned(&picture()).into_rgb8();
    assert_eq!(saved.dimensions(), (67, 101));
    assert!(
        saved.iter().zip(expected.iter()).all(|(saved, expected)| saved.abs_diff(*expected) < 32)
    );
}

fn assert_refused(folder: &Path, files: &str, reason: &str) {
    let ran = Ran::in_folder(folder, &format!("transpose gemm {SMALL} --json {files}"));
    assert_eq!(ran.code, Some(2), "{ran:?}");
    assert!(matches!(ran.complaints()[..], [line] if line.contains(reason)), "{ran:?}");
    assert!(ran.column("results", "metric").contains(&"gemm-f64".into()));
}

#[test]
fn a_damaged_picture_gets_one_line_and_leaves_an_earlier_output_alone() {
    let folder = tempfile::tempdir().unwrap();
    picture().save(folder.path().join("whole.png")).unwrap();
    let (png, jpeg) = (fs::read(folder.path().join("whole.png")).unwrap(), jpeg(None));
    // The frame header's height and width.
    let sides = jpeg.windows(2).position(|marker| marker == b"\xff\xc0").unwrap() + 5;
    let mut huge = jpeg.clone();
    huge[sides..sides + 4].fill(0xf0);
    fs::write(folder.path().join("out.png"), "earlier").unwrap();
    for (name, content, reason) in [
        ("cut.png", &png[..png.len() / 2], "cut.png"),
        ("cut.jpg", &jpeg[..jpeg.len() * 3 / 4], "damaged or cut off"),
        ("nearly.jpg", &jpeg[..jpeg.len() - 12], "damaged or cut off"),
        ("huge.jpg", &huge, "over the limit"),
        ("empty.jpg", b"", "empty.jpg"),
        ("text.png", b"not a picture", "text.png"),
    ] {
        fs::write(folder.path().join(name), content).unwrap();
        assert_refused(folder.path(), &format!("--input {name} --output out.png"), reason);
    }
    assert_refused(folder.path(), "--input missing.jpg --output out.png", "No such file");
    assert_eq!(fs::read(folder.path().join("out.png")).unwrap(), b"earlier");
}

#[test]
fn an_output_that_cannot_be_written_or_is_the_input_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    picture().save(folder.path().join("in.png")).unwrap();
    assert_refused(folder.path(), "--input in.png --output ./in.png", "would be lost");
    assert_refused(folder.path(), "--input in.png --output out.tiff", "does not end in .png");
    assert_refused(folder.path(), "--input in.png --output missing/out.png", "missing/out.png");
    assert!(image::open(folder.path().join("in.png")).unwrap() == picture());
}

#[test]
fn a_wrongly_turned_picture_is_not_saved() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in.jpg"), jpeg(None)).unwrap();
    let ran = Ran::in_folder(
        folder.path(),
        "transpose --quick --input in.jpg --output out.png --inject off-by-one",
    );
    assert_eq!(ran.code, Some(1));
    assert!(!folder.path().join("out.png").exists());
}
