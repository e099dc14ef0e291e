//! The headline figures in the summary of HPC Challenge. `log` reads its HPL section.

use rankwise_model::bench::Better::{self, Higher, Lower};

use crate::item::{Figure, Item};
use crate::reader::{Reader, number};

/// The keys that are read, each with its unit and the direction in which it improves.
const HEADLINES: [(&str, &str, Better); 7] = [
    ("StarDGEMM_Gflops", "GFLOP/s", Higher),
    ("StarSTREAM_Triad", "GB/s", Higher),
    ("PTRANS_GBs", "GB/s", Higher),
    ("MPIRandomAccess_GUPs", "GUP/s", Higher),
    ("MPIFFT_Gflops", "GFLOP/s", Higher),
    ("RandomlyOrderedRingBandwidth_GBytes", "GB/s", Higher),
    ("RandomlyOrderedRingLatency_usec", "us", Lower),
];

#[derive(Default)]
pub(crate) struct Summary {
    is_inside: bool,
    has_failed: bool,
}

impl Reader for Summary {
    fn read(&mut self, line: &str, emit: &mut dyn FnMut(Item)) -> Result<(), String> {
        let line = line.trim();
        if line.ends_with("of Summary section.") {
            *self = Self { is_inside: line.starts_with("Begin"), has_failed: false };
        } else if self.is_inside && line == "Success=0" {
            self.has_failed = true;
            emit(Item::WrongResult(line.to_owned()));
        } else if self.is_inside
            && let Some((key, value)) = line.split_once('=')
            && let Some(&(name, unit, better)) = HEADLINES.iter().find(|(name, ..)| *name == key)
            // A test that has not run is 0 or -1.
            && let value @ f64::MIN_POSITIVE.. = number(value)?
        {
            emit(Item::Figure(Figure {
                name: name.to_owned(),
                size: None,
                unit: unit.to_owned(),
                better: Some(better),
                median: (!self.has_failed).then_some(value),
                passes: Vec::new(),
            }));
        }
        Ok(())
    }
}
