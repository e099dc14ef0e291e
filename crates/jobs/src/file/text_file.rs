//! Reads the text files that users write, such as job files and templates.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

const MAX_MIB: u64 = 64;

/// Reads a file without its byte order mark, and with Unix line ends.
pub fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take((MAX_MIB << 20) + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_MIB << 20 {
        return Err(io::Error::other(format!("it is larger than {MAX_MIB} MiB")));
    }
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    if is_damaged {
        let line = line_at(&text, text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0));
        return Err(io::Error::other(format!("line {line} is not UTF-8. Save the file as UTF-8")));
    }
    Ok(text.replace("\r\n", "\n"))
}

pub(super) fn line_at(text: &str, byte: usize) -> usize {
    1 + text.bytes().take(byte).filter(|&byte| byte == b'\n').count()
}
