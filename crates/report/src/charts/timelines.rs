//! Plots of GPUs and ranks over time. However many there are, a band spans all samples, so no spike is lost.

use itertools::Itertools;
use jiff::Timestamp;
use rankwise_analysis::TaskData;
use rankwise_model::telemetry::Quantity::{self, *};
use rankwise_model::telemetry::{MinMeanMax, TimeSeries};

use crate::figure::{Axis, COLOURS, Figure, Point, Series, Style};

const BAND_COLUMNS: usize = 256;

/// A quantity that gets a plot.
struct Plotted {
    quantity: Quantity,
    title: &'static str,
    unit: &'static str,
    /// Converts the recorded unit to the plot's.
    divisor: f64,
}

const OF_GPUS: [Plotted; 5] = [
    Plotted { quantity: BusyPct, title: "GPU utilization", unit: "%", divisor: 1.0 },
    Plotted { quantity: PowerW, title: "GPU power", unit: "W", divisor: 1.0 },
    Plotted { quantity: ClockMhz, title: "GPU clock", unit: "MHz", divisor: 1.0 },
    Plotted { quantity: TemperatureC, title: "GPU temperature", unit: "°C", divisor: 1.0 },
    Plotted { quantity: MemoryUsedMib, title: "GPU memory", unit: "GiB", divisor: 1024.0 },
];
const CPU_USE: Plotted =
    Plotted { quantity: CpuCores, title: "CPU use", unit: "cores", divisor: 1.0 };
const MEMORY_USE: Plotted =
    Plotted { quantity: ResidentMib, title: "Resident memory", unit: "MiB", divisor: 1.0 };

/// A GPU or a rank, with its samples.
struct Source<'a> {
    name: String,
    series: &'a TimeSeries,
}

pub(crate) fn of_gpus(data: &TaskData) -> Vec<Figure> {
    let gpus = data.gpus().map(|gpu| Source {
        // Another tool's log names no host.
        name: format!("{} GPU {}", gpu.host, gpu.gpu.name).trim_start().to_owned(),
        series: &gpu.time_series,
    });
    figures(&OF_GPUS, gpus.collect(), "GPUs")
}

/// Plots the CPU time and the memory of each rank's processes.
pub(crate) fn of_processes(data: &TaskData) -> Vec<Figure> {
    let trees =
        data.hosts.values().flat_map(|host| &host.processes).sorted_by_key(|(rank, _)| *rank);
    let ranks =
        trees.map(|(rank, series)| Source { name: format!("rank {rank}"), series }).collect_vec();
    let mut sizes = ranks.iter().filter_map(|rank| rank.series.values.get(&ResidentMib));
    let memory = match sizes.any(|mib| mib.max >= 2048.0) {
        true => Plotted { unit: "GiB", divisor: 1024.0, ..MEMORY_USE },
        false => MEMORY_USE,
    };
    figures(&[CPU_USE, memory], ranks, "ranks")
}

/// `kind` is the plural noun for the sources.
fn figures(plotted: &[Plotted], mut sources: Vec<Source>, kind: &str) -> Vec<Figure> {
    sources.retain(|source| source.series.seconds > 0.0);
    let times = sources.iter().flat_map(|it| [start_time(it.series), end_time(it.series)]);
    let Some((start, end)) = times.minmax().into_option() else { return Vec::new() };
    let seconds = end - start;
    let figure_of = |plotted: &Plotted| {
        let tracks = sources.iter().filter_map(|source| {
            Some(Track {
                source,
                overall: *source.series.values.get(&plotted.quantity)?,
                bins: source.series.trends.get(&plotted.quantity)?,
                start: (start_time(source.series) - start) / seconds,
                length: source.series.seconds / seconds,
            })
        });
        figure(plotted, &tracks.collect_vec(), seconds, kind)
    };
    plotted.iter().filter_map(figure_of).collect()
}

fn start_time(series: &TimeSeries) -> f64 {
    end_time(series) - series.seconds
}

/// Returns the last sample's time in seconds. A series without timestamps starts at 0.
fn end_time(series: &TimeSeries) -> f64 {
    let since_epoch = |until: Timestamp| until.duration_since(Timestamp::UNIX_EPOCH).as_secs_f64();
    series.until.map_or(series.seconds, since_epoch)
}

/// One quantity of one source. Its times are fractions of the plot's width.
struct Track<'a> {
    source: &'a Source<'a>,
    overall: MinMeanMax,
    bins: &'a [Option<MinMeanMax>],
    start: f64,
    length: f64,
}

impl Track<'_> {
    fn bin_start(&self, bin: usize) -> f64 {
        let TimeSeries { part_seconds, seconds, .. } = *self.source.series;
        let width = part_seconds.map_or(1.0 / self.bins.len() as f64, |part| part / seconds);
        self.start + self.length * (bin as f64 * width).min(1.0)
    }
}

/// Returns `None` if no source reports the quantity, or if there is a single step to draw.
fn figure(plotted: &Plotted, tracks: &[Track], seconds: f64, kind: &str) -> Option<Figure> {
    if tracks.iter().all(|track| track.bins.len() < 2) {
        return None;
    }
    let &Plotted { quantity, title, unit, divisor } = plotted;
    let extremes = |key: fn(&MinMeanMax) -> f64| {
        tracks.iter().minmax_by(|a, b| key(&a.overall).total_cmp(&key(&b.overall))).into_option()
    };
    let (lowest, _) = extremes(|overall| overall.min)?;
    let (_, highest) = extremes(|overall| overall.max)?;
    let (time_unit, span) = match seconds {
        ..200.0 => ("s", seconds),
        ..12_000.0 => ("min", seconds / 60.0),
        _ => ("h", seconds / 3600.0),
    };
    let top = if quantity == BusyPct { 100.0 } else { highest.overall.max / divisor };
    let mut series = Vec::new();
    let mut add = |style, legend: String, segments: Vec<Vec<Point>>| {
        let in_units = |points: Vec<Point>| {
            points.into_iter().map(|(time, value)| (time * span, value / divisor)).collect()
        };
        series.push(Series::lines(style, segments.into_iter().map(in_units)).named(legend));
    };

    let band = band(tracks);
    let mut lines = tracks.iter().map(|track| (track, "")).collect_vec();
    if tracks.len() > COLOURS.len() {
        add(Style::Mean, format!("mean of {} {kind}", tracks.len()), segments(&band, band_mean));
        let (low, high) = extremes(|overall| overall.mean)?;
        lines = vec![(low, "lowest mean: "), (high, "highest mean: ")];
    }
    for (number, (track, prefix)) in lines.into_iter().enumerate() {
        let line =
            segments(track.bins, |bins| steps(bins, |bin| track.bin_start(bin), |it| it.mean));
        add(Style::Measured(number), format!("{prefix}{}", track.source.name), line);
    }
    add(Style::Band(None), "range of all samples".to_owned(), segments(&band, band_outline));

    let describe = |track: &Track, value: f64| {
        let steps = if value / divisor < 10.0 { 100.0 } else { 10.0 };
        format!("{} {unit} ({})", (steps * value / divisor).round() / steps, track.source.name)
    };
    Some(Figure {
        name: title.to_owned(),
        title: title.to_owned(),
        x: Axis::from_zero(&format!("time ({time_unit})"), span).between(0.0, span),
        y: Axis::from_zero(&format!("{title} ({unit})"), top),
        series,
        note: format!(
            "Highest {}, lowest {}.",
            describe(highest, highest.overall.max),
            describe(lowest, lowest.overall.min)
        ),
    })
}

/// Merges all tracks into [`BAND_COLUMNS`] bins. A bin that no track covers is `None`.
fn band(tracks: &[Track]) -> Vec<Option<MinMeanMax>> {
    let empty = MinMeanMax { min: f64::MAX, mean: 0.0, max: f64::MIN };
    let mut columns = vec![(0.0, empty); BAND_COLUMNS];
    for track in tracks {
        let column = |bin: usize| (track.bin_start(bin) * BAND_COLUMNS as f64).round() as usize;
        for (bin, values) in track.bins.iter().enumerate() {
            let Some(values) = values else { continue };
            let start = column(bin).min(BAND_COLUMNS - 1);
            let end = column(bin + 1).clamp(start + 1, BAND_COLUMNS);
            for (count, merged) in &mut columns[start..end] {
                *count += 1.0;
                merged.min = merged.min.min(values.min);
                merged.mean += (values.mean - merged.mean) / *count;
                merged.max = merged.max.max(values.max);
            }
        }
    }
    columns.into_iter().map(|(count, merged)| (count > 0.0).then_some(merged)).collect()
}

/// Consecutive bins without a gap, each with its index.
type Bins = [(usize, MinMeanMax)];

/// Splits `bins` at their gaps, and draws each segment.
fn segments(bins: &[Option<MinMeanMax>], draw: impl Fn(&Bins) -> Vec<Point>) -> Vec<Vec<Point>> {
    let filled = bins.iter().enumerate().filter_map(|(bin, values)| Some((bin, (*values)?)));
    filled.collect_vec().chunk_by(|a, b| a.0 + 1 == b.0).map(draw).collect()
}

/// Draws each bin as a horizontal step.
fn steps(bins: &Bins, start: impl Fn(usize) -> f64, height: fn(&MinMeanMax) -> f64) -> Vec<Point> {
    let step = |&(bin, values): &(usize, _)| [bin, bin + 1].map(|at| (start(at), height(&values)));
    bins.iter().flat_map(step).collect()
}

/// Goes along the maxima, and back along the minima.
fn band_outline(columns: &Bins) -> Vec<Point> {
    let start = |column: usize| column as f64 / BAND_COLUMNS as f64;
    let mut outline = steps(columns, start, |values| values.max);
    outline.extend(steps(columns, start, |values| values.min).into_iter().rev());
    outline
}

fn band_mean(columns: &Bins) -> Vec<Point> {
    let middle = |column: usize| (column as f64 + 0.5) / BAND_COLUMNS as f64;
    columns.iter().map(|&(column, values)| (middle(column), values.mean)).collect()
}
