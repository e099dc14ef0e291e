//! Records what `watch` would for two days on eight GPUs with a rank each, and prints the size.
//! Every value differs from the last, which is the worst case.

use std::error::Error;
use std::hash::{BuildHasher, RandomState};
use std::io::Write;

use jiff::{SignedDuration, Timestamp};
use rankwise_model::run::Entry;
use rankwise_model::telemetry::Quantity::{CpuCores, CpuLoadPct, ResidentMib, Threads};
use rankwise_model::telemetry::Source;
use rankwise_telemetry::{DEFAULT_QUANTITIES, Series};

fn main() -> Result<(), Box<dyn Error>> {
    let (noise, start, mut bytes) = (RandomState::new(), Timestamp::now(), 0);
    let of_gpu = [&DEFAULT_QUANTITIES[..], &[CpuLoadPct]].concat();
    let of_rank = [CpuCores, CpuLoadPct, ResidentMib, Threads];
    for number in 0..8 {
        let uuid = format!("GPU-{number:08}-0000-0000-0000-000000000000");
        for (source, quantities) in
            [(Source::Gpu(uuid), &of_gpu[..]), (Source::Rank(number), &of_rank)]
        {
            let mut series = Series::new("node0001", source);
            for second in 0..2 * 86_400 {
                let value =
                    |quantity| (noise.hash_one((second, quantity as u8)) % 99_999_999) as f64 / 1e3;
                let sample =
                    quantities.iter().map(|&quantity| (quantity, value(quantity))).collect();
                if let Some(window) =
                    series.add(start + SignedDuration::from_secs(second), 1.0, &sample)
                {
                    bytes += serde_json::to_string(&Entry::Samples(window))?.len() + 1;
                }
            }
        }
    }
    Ok(writeln!(std::io::stdout(), "{:.1} MB", bytes as f64 / 1e6)?)
}
