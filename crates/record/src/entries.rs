//! The files of entries of a run, or of an attempt.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::run::Entry;

use crate::lines::{self, Line, names_in};
use crate::{ENTRIES_FOLDER, Error, SAMPLES_ENDING, at};

const FOLDED_FILE: &str = "entries.jsonl";
/// Samples of more than this stay in their own files, and are not read for a look at the whole.
const FEW_BYTES: u64 = 4 << 20;

/// Which files of samples to read. A summary has their gist.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Samples {
    All,
    /// Those that no summary stands for, since their writer has not ended.
    Unsummarized,
    /// All if they are few, and else those.
    IfFew,
    None,
}

pub struct Entries<'a>(pub &'a Path);

impl Entries<'_> {
    /// Those of samples come second.
    fn files(&self) -> Result<(Vec<PathBuf>, Vec<PathBuf>), Error> {
        let (folded, all) = (self.0.join(FOLDED_FILE), files_in(&self.0.join(ENTRIES_FOLDER))?);
        let (samples, others): (Vec<_>, _) =
            all.into_iter().partition(|file| file.to_string_lossy().ends_with(SAMPLES_ENDING));
        Ok(if folded.exists() { (vec![folded], samples) } else { (others, samples) })
    }

    /// Calls `each` for every entry, and with findings about the lines that cannot be read. It returns
    /// how many writers did not end.
    pub fn read(&self, wanted: Samples, mut each: impl FnMut(Entry)) -> Result<usize, Error> {
        let ((others, mut samples), mut unended) = (self.files()?, Vec::new());
        let mut skipped = Skipped::default();
        for path in others {
            let mut has_ended = false;
            read_file(&path, &mut skipped, &mut |entry| {
                has_ended |= matches!(entry, Entry::End(_));
                each(entry);
            })?;
            unended.extend((!has_ended).then(|| path.with_extension(SAMPLES_ENDING)));
        }
        if wanted == Samples::None {
            samples.clear();
        } else if wanted == Samples::Unsummarized || wanted == Samples::IfFew && !are_few(&samples)
        {
            unended.sort();
            samples.retain(|file| unended.binary_search(file).is_ok());
        }
        for path in &samples {
            read_file(path, &mut skipped, &mut each)?;
        }
        if let Some(finding) = skipped.finding() {
            each(Entry::Finding(finding));
        }
        Ok(unended.len())
    }

    /// Joins the small files into one, since file systems of clusters ration files. The parts go
    /// only when the whole is in place.
    pub fn merge_files(&self) -> Result<(), Error> {
        let (folder, folded) = (self.0.join(ENTRIES_FOLDER), self.0.join(FOLDED_FILE));
        let ((mut parts, samples), draft) = (self.files()?, folder.join("folded"));
        if are_few(&samples) {
            parts.extend(samples);
        }
        let join = || {
            let mut whole = File::create(&draft)?;
            for part in &parts {
                io::copy(&mut File::open(part)?, &mut whole)?;
                // A part that was cut off must not take the next one's first line with it.
                whole.write_all(b"\n")?;
            }
            whole.sync_data().and_then(|()| fs::rename(&draft, &folded))
        };
        if !parts.is_empty() && !folded.exists() {
            join().inspect_err(|_| drop(fs::remove_file(&draft))).map_err(at(&folded))?;
            parts.iter().try_for_each(|part| fs::remove_file(part).map_err(at(part)))?;
            let _ = fs::remove_dir(folder);
        }
        Ok(())
    }
}

fn are_few(files: &[PathBuf]) -> bool {
    let mut lengths = files.iter().map(|file| file.metadata().map_or(0, |file| file.len()));
    lengths.try_fold(0, |sum, length| Some(sum + length).filter(|&sum| sum <= FEW_BYTES)).is_some()
}

/// The entries of a later release that were left out.
#[derive(Default)]
struct Skipped {
    kinds: BTreeSet<String>,
}

impl Skipped {
    fn finding(self) -> Option<Finding> {
        if self.kinds.is_empty() {
            return None;
        }
        // An entry of a new kind only adds to a run, but one of a known kind is missed.
        let is_missed = self.kinds.iter().any(|kind| is_known_kind(kind));
        let kinds = Vec::from_iter(self.kinds).join(", ");
        Some(Finding::new(
            if is_missed { Severity::Warning } else { Severity::Info },
            Code::NewerRecord,
            "the record",
            format!("a later release of rankwise wrote entries that this one leaves out ({kinds})"),
            "Read the run with that release to see them; run.json has its version.",
        ))
    }
}

fn is_known_kind(kind: &str) -> bool {
    Entry::KINDS.contains(&kind)
}

fn read_file(path: &Path, skipped: &mut Skipped, each: &mut dyn FnMut(Entry)) -> Result<(), Error> {
    let mut damaged = 0;
    let mut first_damaged = None;
    let add = |line| match line {
        Line::Read(entry) => each(entry),
        Line::Newer(line) => {
            for error in line.errors() {
                each(Entry::Finding(error));
            }
            skipped.kinds.insert(line.kind);
        }
        Line::Damaged(number) => {
            damaged += 1;
            first_damaged.get_or_insert(number);
        }
    };
    File::open(path).and_then(|file| lines::read_all(file, add)).map_err(at(path))?;
    if let Some(first) = first_damaged {
        let message = match damaged {
            1 => format!("line {first} cannot be read"),
            _ => format!("{damaged} of its lines cannot be read; the first is line {first}"),
        };
        each(Entry::Finding(Finding::new(
            Severity::Warning,
            Code::DamagedRecord,
            path.display().to_string(),
            message,
            "The rest is whole; a job that is killed while it writes cuts off its last line.",
        )));
    }
    Ok(())
}

pub(crate) fn files_in(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut names = names_in(folder)?;
    names.retain(|name| name.ends_with(".jsonl"));
    names.sort();
    Ok(names.iter().map(|name| folder.join(name)).collect())
}
