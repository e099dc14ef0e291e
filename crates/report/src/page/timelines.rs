//! GPUs over time. However many there are, a band spans all their samples, so no spike is lost.

use itertools::Itertools;
use jiff::Timestamp;
use rankwise_analysis::TaskData;
use rankwise_model::telemetry::Quantity::{
    self, BusyPct, ClockMhz, MemoryUsedMib, PowerW, TemperatureC,
};
use rankwise_model::telemetry::{GpuSummary, MinMeanMax, TimeSeries};

use super::plot::{Axis, Plot, colour};
use crate::watched::gpu_name;

const MOST_LINES: usize = 8;
const BAND_COLUMNS: usize = 256;
/// Each with its title, its unit, and the size of that.
const SHOWN: [(Quantity, &str, &str, f64); 5] = [
    (BusyPct, "Busy", "%", 1.0),
    (PowerW, "Power", "W", 1.0),
    (ClockMhz, "Clock", "MHz", 1.0),
    (TemperatureC, "Temperature", "°C", 1.0),
    (MemoryUsedMib, "Memory", "GiB", 1024.0),
];

/// One quantity of one GPU. Its times are shares of the whole.
struct Track<'a> {
    gpu: &'a GpuSummary,
    whole: MinMeanMax,
    parts: &'a [Option<MinMeanMax>],
    start: f64,
    length: f64,
}

impl Track<'_> {
    /// Where so many parts end.
    fn time(&self, parts: usize) -> f64 {
        let TimeSeries { part_seconds, seconds, .. } = self.gpu.course;
        let each = part_seconds.map_or(1.0 / self.parts.len() as f64, |part| part / seconds);
        self.start + self.length * (parts as f64 * each).min(1.0)
    }
}

pub(super) fn plots(data: &TaskData) -> Vec<Plot> {
    let gpus = data.gpus().filter(|gpu| gpu.course.seconds > 0.0).collect_vec();
    let end = |gpu: &GpuSummary| {
        gpu.course.until.map_or(gpu.course.seconds, |until| {
            until.duration_since(Timestamp::UNIX_EPOCH).as_secs_f64()
        })
    };
    let Some((first, last)) = gpus
        .iter()
        .flat_map(|gpu| [end(gpu) - gpu.course.seconds, end(gpu)])
        .minmax()
        .into_option()
    else {
        return Vec::new();
    };
    let seconds = last - first;
    let (time_unit, span) = match seconds {
        ..200.0 => ("s", seconds),
        ..12_000.0 => ("min", seconds / 60.0),
        _ => ("h", seconds / 3600.0),
    };
    let plot = |&(quantity, title, unit, size): &(Quantity, &str, &str, f64)| {
        let tracks = gpus.iter().filter_map(|&gpu| {
            let (course, length) = (&gpu.course, gpu.course.seconds / seconds);
            let start = (end(gpu) - first) / seconds - length;
            Some(Track {
                gpu,
                whole: *course.values.get(&quantity)?,
                parts: course.trends.get(&quantity)?,
                start,
                length,
            })
        });
        let tracks = tracks.collect_vec();
        let by = |value: fn(&MinMeanMax) -> f64| {
            tracks
                .iter()
                .minmax_by(|a, b| value(&a.whole).total_cmp(&value(&b.whole)))
                .into_option()
        };
        let ((lowest, _), (least, most), (_, highest)) =
            (by(|whole| whole.min)?, by(|whole| whole.mean)?, by(|whole| whole.max)?);
        let top = if quantity == BusyPct { 100.0 } else { highest.whole.max / size };
        let mut plot = Plot::new(
            title.to_owned(),
            Axis::from_zero(time_unit, span).ending_at(span),
            Axis::from_zero(unit, top),
        );
        let point = |time: f64, value: f64| (time * span, value / size);

        let band = band(&tracks);
        let edge = |column: usize| column as f64 / BAND_COLUMNS as f64;
        let outline = |run: Vec<(usize, MinMeanMax)>| {
            let upper = run
                .iter()
                .flat_map(|&(at, all)| [point(edge(at), all.max), point(edge(at + 1), all.max)]);
            upper
                .chain(run.iter().rev().flat_map(|&(at, all)| {
                    [point(edge(at + 1), all.min), point(edge(at), all.min)]
                }))
                .collect()
        };
        plot.stroke("band", Some("all samples".to_owned()), runs(&band).map(outline));
        let lines = if tracks.len() > MOST_LINES {
            let line = |run: Vec<(usize, MinMeanMax)>| {
                run.into_iter().map(|(at, all)| point(edge(2 * at + 1) / 2.0, all.mean)).collect()
            };
            plot.stroke("mean", Some(format!("mean of {}", tracks.len())), runs(&band).map(line));
            vec![(least, "least: "), (most, "most: ")]
        } else {
            tracks.iter().map(|track| (track, "")).collect()
        };
        for (number, (track, role)) in lines.into_iter().enumerate() {
            let line = |run: Vec<(usize, MinMeanMax)>| {
                run.into_iter()
                    .flat_map(|(at, own)| {
                        [at, at + 1].map(|parts| point(track.time(parts), own.mean))
                    })
                    .collect()
            };
            plot.stroke(
                &colour(number),
                Some(format!("{role}{}", gpu_name(track.gpu))),
                runs(track.parts).map(line),
            );
        }
        let extreme = |track: &Track, value: f64| {
            format!("{} {unit} ({})", (10.0 * value / size).round() / 10.0, gpu_name(track.gpu))
        };
        plot.caption = Some(format!(
            "Highest {}, lowest {}",
            extreme(highest, highest.whole.max),
            extreme(lowest, lowest.whole.min)
        ));
        Some(plot)
    };
    SHOWN.iter().filter_map(plot).collect()
}

fn band(tracks: &[Track]) -> Vec<Option<MinMeanMax>> {
    let mut columns =
        vec![(0.0, MinMeanMax { min: f64::MAX, mean: 0.0, max: f64::MIN }); BAND_COLUMNS];
    for track in tracks {
        let column = |parts: usize| (track.time(parts) * BAND_COLUMNS as f64).round() as usize;
        for (at, own) in
            track.parts.iter().enumerate().filter_map(|(at, part)| Some((at, (*part)?)))
        {
            let first = column(at).min(BAND_COLUMNS - 1);
            for (count, all) in &mut columns[first..column(at + 1).clamp(first + 1, BAND_COLUMNS)] {
                *count += 1.0;
                *all = MinMeanMax {
                    min: all.min.min(own.min),
                    mean: all.mean + (own.mean - all.mean) / *count,
                    max: all.max.max(own.max),
                };
            }
        }
    }
    columns.into_iter().map(|(count, all)| (count > 0.0).then_some(all)).collect()
}

/// The stretches between gaps, with each part's place.
fn runs(parts: &[Option<MinMeanMax>]) -> impl Iterator<Item = Vec<(usize, MinMeanMax)>> {
    let placed = parts.iter().enumerate().map(|(at, part)| Some((at, (*part)?))).collect_vec();
    placed
        .split(Option::is_none)
        .map(|run| run.iter().flatten().copied().collect())
        .collect_vec()
        .into_iter()
}
