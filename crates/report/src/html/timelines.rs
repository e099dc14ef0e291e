//! Plots of GPUs over time. However many there are, a band spans all samples, so no spike is lost.

use itertools::Itertools;
use jiff::Timestamp;
use rankwise_analysis::TaskData;
use rankwise_model::telemetry::Quantity::{self, *};
use rankwise_model::telemetry::{GpuSummary, MinMeanMax, TimeSeries};

use super::plot::{Axis, Plot, Point, colour_class};

/// With more GPUs than this, only their mean and the two extreme GPUs get a line.
const MAX_LINES: usize = 8;
const BAND_COLUMNS: usize = 256;

/// A quantity that gets a plot.
struct Plotted {
    quantity: Quantity,
    title: &'static str,
    unit: &'static str,
    /// Converts the recorded unit to the plot's.
    divisor: f64,
}

const PLOTTED: [Plotted; 5] = [
    Plotted { quantity: BusyPct, title: "Utilization", unit: "%", divisor: 1.0 },
    Plotted { quantity: PowerW, title: "Power", unit: "W", divisor: 1.0 },
    Plotted { quantity: ClockMhz, title: "Clock", unit: "MHz", divisor: 1.0 },
    Plotted { quantity: TemperatureC, title: "Temperature", unit: "°C", divisor: 1.0 },
    Plotted { quantity: MemoryUsedMib, title: "Memory", unit: "GiB", divisor: 1024.0 },
];

pub(super) fn plots(data: &TaskData) -> Vec<Plot> {
    let gpus = data.gpus().filter(|gpu| gpu.time_series.seconds > 0.0).collect_vec();
    let times =
        gpus.iter().flat_map(|gpu| [start_time(&gpu.time_series), end_time(&gpu.time_series)]);
    let Some((start, end)) = times.minmax().into_option() else { return Vec::new() };
    let seconds = end - start;
    let plot_of = |plotted: &Plotted| {
        let tracks = gpus.iter().filter_map(|&gpu| {
            Some(Track {
                gpu,
                overall: *gpu.time_series.values.get(&plotted.quantity)?,
                bins: gpu.time_series.trends.get(&plotted.quantity)?,
                start: (start_time(&gpu.time_series) - start) / seconds,
                length: gpu.time_series.seconds / seconds,
            })
        });
        plot(plotted, &tracks.collect_vec(), seconds)
    };
    PLOTTED.iter().filter_map(plot_of).collect()
}

fn start_time(series: &TimeSeries) -> f64 {
    end_time(series) - series.seconds
}

/// Returns the last sample's time in seconds. A series without timestamps starts at 0.
fn end_time(series: &TimeSeries) -> f64 {
    let since_epoch = |until: Timestamp| until.duration_since(Timestamp::UNIX_EPOCH).as_secs_f64();
    series.until.map_or(series.seconds, since_epoch)
}

/// One quantity of one GPU. Its times are fractions of the plot's width.
struct Track<'a> {
    gpu: &'a GpuSummary,
    overall: MinMeanMax,
    bins: &'a [Option<MinMeanMax>],
    start: f64,
    length: f64,
}

impl Track<'_> {
    fn bin_start(&self, bin: usize) -> f64 {
        let TimeSeries { part_seconds, seconds, .. } = self.gpu.time_series;
        let width = part_seconds.map_or(1.0 / self.bins.len() as f64, |part| part / seconds);
        self.start + self.length * (bin as f64 * width).min(1.0)
    }

    fn name(&self) -> String {
        // Another tool's log names no host.
        format!("{} GPU {}", self.gpu.host, self.gpu.gpu.name).trim_start().to_owned()
    }
}

/// Returns `None` if no GPU reports the quantity.
fn plot(plotted: &Plotted, tracks: &[Track], seconds: f64) -> Option<Plot> {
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
    let time_axis = Axis::from_zero(time_unit, span).ending_at(span);
    let mut plot = Plot::new(title.to_owned(), time_axis, Axis::from_zero(unit, top));
    let mut add_line = |class: &str, legend: String, segments: Vec<Vec<Point>>| {
        let in_units = |points: Vec<Point>| {
            points.into_iter().map(|(time, value)| (time * span, value / divisor)).collect()
        };
        plot.add_line(class, Some(legend), segments.into_iter().map(in_units));
    };

    let band = band(tracks);
    add_line("band", "range of all samples".to_owned(), segments(&band, band_outline));
    let mut lines = tracks.iter().map(|track| (track, "")).collect_vec();
    if tracks.len() > MAX_LINES {
        add_line("mean", format!("mean of {} GPUs", tracks.len()), segments(&band, band_mean));
        let (low, high) = extremes(|overall| overall.mean)?;
        lines = vec![(low, "lowest mean: "), (high, "highest mean: ")];
    }
    for (number, (track, prefix)) in lines.into_iter().enumerate() {
        let line =
            segments(track.bins, |bins| steps(bins, |bin| track.bin_start(bin), |it| it.mean));
        add_line(&colour_class(number), format!("{prefix}{}", track.name()), line);
    }

    let describe = |track: &Track, value: f64| {
        format!("{} {unit} ({})", (10.0 * value / divisor).round() / 10.0, track.name())
    };
    plot.caption = Some(format!(
        "Highest {}, lowest {}",
        describe(highest, highest.overall.max),
        describe(lowest, lowest.overall.min)
    ));
    Some(plot)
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
