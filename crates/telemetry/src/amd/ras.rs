//! The driver's `ras` folder: the error counts of each block of the GPU, and its bad pages.

use std::path::Path;

use itertools::Itertools;
use rankwise_linux::{entries, field, read_text};
use rankwise_model::check::Repair;
use rankwise_model::counted;
use rankwise_model::finding::{Code, Severity};

use crate::error_counters::{ErrorCounter, ErrorKind};
use crate::sensor::Diagnosis;

/// The memory controller. Its corrected and uncorrected errors are the ECC counts of the samples.
pub(super) const MEMORY_BLOCK: &str = "umc";
const XGMI_BLOCK: &str = "xgmi_wafl";

/// The errors of one block since the driver was loaded.
#[derive(Debug, Clone)]
pub(super) struct BlockErrors {
    block: String,
    pub corrected: u64,
    pub uncorrected: u64,
    /// Errors that could not be corrected, in data that nothing has used yet.
    deferred: Option<u64>,
}

impl BlockErrors {
    /// Reads all blocks. The driver asks the hardware for each, so this is not done for every sample.
    pub(super) fn read_all(folder: &Path) -> Vec<Self> {
        let read = |name: &String| Self::read(folder, name.strip_suffix("_err_count")?);
        entries(folder).iter().filter_map(read).collect()
    }

    pub(super) fn read(folder: &Path, block: &str) -> Option<Self> {
        let text = read_text(folder.join(format!("{block}_err_count")))?;
        let count = |label| field(&text, label)?.parse().ok();
        Some(Self {
            block: block.to_owned(),
            corrected: count("ce:")?,
            uncorrected: count("ue:")?,
            deferred: count("de:"),
        })
    }

    pub(super) fn counters(&self) -> impl Iterator<Item = ErrorCounter> {
        let (corrected, uncorrected) = match self.block.as_str() {
            MEMORY_BLOCK => (ErrorKind::Recorded, ErrorKind::Recorded),
            XGMI_BLOCK => {
                (ErrorKind::LinkRetry { tolerated_per_minute: 0 }, ErrorKind::LinkFailure)
            }
            _ => (ErrorKind::Corrected, ErrorKind::Uncorrected),
        };
        let counts = [
            ("ce", corrected, Some(self.corrected)),
            ("ue", uncorrected, Some(self.uncorrected)),
            ("de", ErrorKind::Uncorrected, self.deferred),
        ];
        counts.into_iter().filter_map(|(suffix, kind, count)| {
            Some(ErrorCounter { name: format!("{}_{suffix}", self.block), kind, count: count? })
        })
    }
}

/// Judges the errors that the blocks had before the test. The memory's uncorrected errors are left
/// to the rule that all vendors share.
pub(super) fn judge_earlier_errors(blocks: &[BlockErrors], diagnosis: &mut Diagnosis) {
    let mut report = |severity, code, errors: &str, count: fn(&BlockErrors) -> Option<u64>| {
        let listed = |block: &BlockErrors| {
            count(block)
                .filter(|&count| count > 0)
                .map(|count| format!("{count} in {}", block.block))
        };
        let list = blocks.iter().filter_map(listed).join(", ");
        if !list.is_empty() {
            let message = format!("it has had {errors} since the driver was loaded: {list}");
            let advice = "Reboot the node, and run rankwise check again. If they come back, have the card replaced.";
            diagnosis.add_finding(severity, code, message, advice);
        }
    };
    report(Severity::Error, Code::RasErrors, "uncorrected errors", |it| {
        (it.block != MEMORY_BLOCK && it.block != XGMI_BLOCK).then_some(it.uncorrected)
    });
    report(Severity::Error, Code::LinkErrors, "uncorrected errors on its XGMI links", |it| {
        (it.block == XGMI_BLOCK).then_some(it.uncorrected)
    });
    // The driver retires such a page, and the list of bad pages shows if it could not.
    report(Severity::Warning, Code::RasErrors, "deferred errors", |it| it.deferred);
}

/// The pages of memory that the driver has found bad.
pub(super) struct BadPages {
    pub count: u64,
    /// It is missing if the flags cannot be trusted.
    pub repair: Option<Repair>,
}

impl BadPages {
    /// Reads lines such as `0x00000001 : 0x00001000 : R`, whose flag says whether the page is
    /// reserved, pending, or has failed to be reserved.
    pub(super) fn read(folder: &Path) -> Option<Self> {
        let text = read_text(folder.join("gpu_vram_bad_pages"))?;
        let flags =
            text.lines().filter_map(|line| Some(line.rsplit_once(':')?.1.trim())).collect_vec();
        let has = |flag| flags.contains(&flag);
        // Drivers from 2022 to 2024 look a reservation up by the page's number instead of its address,
        // and so flag every page as failed. A reserved page shows that the lookup works.
        let repair = if has("F") && has("R") {
            Some(Repair::Failed)
        } else if has("P") {
            Some(Repair::Pending)
        } else if has("F") {
            None
        } else {
            Some(Repair::Done)
        };
        Some(Self { count: flags.len() as u64, repair })
    }

    /// Reports pages whose state is unknown. The rule that all vendors share judges the others.
    pub(super) fn diagnose(&self, diagnosis: &mut Diagnosis) {
        if self.repair.is_none() {
            let pages = counted(self.count as usize, "bad page");
            let message = format!("its memory has {pages}, and the driver lists none as reserved");
            let advice = "Some versions of amdgpu say so wrongly. Update the driver, and have the card replaced if that changes nothing.";
            diagnosis.add_finding(Severity::Warning, Code::WornMemory, message, advice);
            diagnosis
                .add_untested("bad pages", "the driver may not tell whether they are reserved");
        }
    }
}
