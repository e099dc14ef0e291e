//! Plots each metric of a sweep, in the form that suits its parameters.
//!
//! A grid over a number becomes lines, a few combinations become a ranked list, and a large or
//! random sweep gets a scatter plot for each parameter.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::f64::consts::GOLDEN_RATIO;

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use rankwise_analysis::{Analysis, Combination, Params, Ranking, Sweep};
use rankwise_model::bench::{Better, median};

use super::{MetricFigures, label, title_in_run};
use crate::figure::{Axis, COLOURS, Figure, Mark, Series, Style};

const MAX_LISTED: usize = 24;
const MAX_LABEL_CHARS: usize = 36;
const MAX_POINTS_PER_LINE: usize = 40;
const MAX_SCATTER_PLOTS: usize = 6;
/// A lower-is-better result that is this many times the median has diverged. The axis leaves it out,
/// or all others would lie on one line.
const DIVERGED: f64 = 100.0;

/// A combination, as a figure needs it.
struct Entry<'a> {
    /// The parameters in which it differs from the others, with secrets masked.
    params: Params,
    result: &'a Combination,
    baseline: Option<&'a Combination>,
    is_best: bool,
}

/// An entry with its position along the axis of a parameter, or in a list.
type Placed<'a> = (f64, &'a Entry<'a>);

/// One metric of one sweep.
struct Chart<'a> {
    analysis: &'a Analysis,
    sweep: &'a Sweep,
    ranking: &'a Ranking,
    /// The best comes first.
    entries: Vec<Entry<'a>>,
}

/// The places of a parameter's values along an axis.
struct Positions<'a> {
    axis: Axis,
    by_value: HashMap<&'a str, f64>,
}

pub(super) fn figures(analysis: &Analysis) -> Vec<MetricFigures> {
    let mut figures = Vec::new();
    for sweep in &analysis.sweeps {
        figures.extend(sweep.rankings.iter().map(|ranking| MetricFigures {
            metric: ranking.key.to_string(),
            figures: Chart::new(analysis, sweep, ranking).figures(),
        }));
    }
    figures
}

impl<'a> Chart<'a> {
    fn new(analysis: &'a Analysis, sweep: &'a Sweep, ranking: &'a Ranking) -> Self {
        let old_sweep = analysis.baseline.as_ref().and_then(|baseline| baseline.sweep.as_ref());
        let old_rankings = old_sweep.into_iter().flat_map(|old| &old.rankings);
        let old_results =
            old_rankings.filter(|old| old.key == ranking.key).flat_map(|old| &old.combinations);
        // Of several versions of the baseline's code, the latest counts.
        let old_results = old_results.sorted_by_key(|old| old.code_version);
        let baselines: HashMap<_, _> = old_results.map(|old| (old.params.sorted(), old)).collect();
        let varying = Params::varying(ranking.combinations.iter().map(|it| &it.params));
        let has_best = ranking.best().is_some();
        let entries = ranking.combinations.iter().enumerate().map(|(place, result)| Entry {
            params: analysis.masker.params(&result.params.only(&varying)),
            result,
            baseline: baselines.get(&result.params.sorted()).copied(),
            is_best: has_best && place == 0,
        });
        Self { analysis, sweep, ranking, entries: entries.collect() }
    }

    fn figures(&self) -> Vec<Figure> {
        if let [Entry { baseline: None, result, .. }] = self.entries[..]
            && let Some(seeds) = self.seeds(result)
        {
            return vec![seeds];
        }
        let names =
            self.entries.iter().flat_map(|entry| entry.params.names()).unique().collect_vec();
        // The parameter with the most values makes the smoothest lines.
        let mut by_values =
            names.iter().sorted_by_cached_key(|it| Reverse(self.values_of(it).len()));
        if let Some(lines) = by_values.find_map(|name| self.lines(name)) {
            return vec![lines];
        }
        let has_short_labels = || self.entries.iter().all(|it| it.label().len() <= MAX_LABEL_CHARS);
        let count = self.entries.len();
        if count > MAX_LISTED || count > MAX_LISTED / 3 && !has_short_labels() {
            let plots = names.iter().filter_map(|name| self.scatter_plot(name));
            let plots = plots.take(MAX_SCATTER_PLOTS).collect_vec();
            if !plots.is_empty() {
                return plots;
            }
        }
        vec![self.list()]
    }

    /// Draws a line over `name` for each setting of the other parameters. Returns `None` unless that
    /// gives a few lines of several points.
    fn lines(&self, name: &str) -> Option<Figure> {
        let positions = Positions::of_numbers(name, &self.values_of(name))?;
        if !(3..=MAX_POINTS_PER_LINE).contains(&positions.by_value.len()) {
            return None;
        }
        let mut lines = IndexMap::<_, Vec<Placed>>::new();
        for entry in self.in_sweep_order() {
            let mut others = entry.params.clone();
            others.0.retain(|(other, _)| other != name);
            let line = lines.entry(label(&others, entry.result.code_version)).or_default();
            line.push((positions.of(entry, name)?, entry));
        }
        if lines.len() > COLOURS.len() || self.entries.len() < 2 * lines.len() {
            return None;
        }
        let mut baselines = Vec::new();
        let mut measured = Vec::new();
        for (number, (legend, line)) in lines.iter_mut().enumerate() {
            line.sort_by(|(a, _), (b, _)| a.total_cmp(b));
            let legend = (!legend.is_empty()).then(|| legend.clone());
            measured
                .push(Series::marks(Style::Measured(number), marks(line)).joined().named(legend));
            let baseline = Series::marks(Style::Baseline(number), baseline_marks(line)).joined();
            let is_first = baselines.iter().all(Series::is_empty);
            baselines.push(baseline.named(is_first.then(|| "baseline".to_owned())));
        }
        let ring = self.best_ring(lines.values().flatten(), |mark| mark);
        let series = measured.into_iter().chain(baselines).chain(ring).collect();
        Some(self.figure(name, positions.axis, self.value_axis(&self.entries), series))
    }

    /// Lists the combinations from the top, each with its result to the right.
    fn list(&self) -> Figure {
        let listed = &self.entries[..self.entries.len().min(MAX_LISTED)];
        let rows = (0..).map(f64::from).zip(listed).collect_vec();
        let series = self.points(&rows, Mark::transposed);
        let labels = Axis::of_categories("", listed.iter().map(Entry::label));
        let names = listed.iter().flat_map(|entry| entry.params.names());
        let subject = names.unique().exactly_one().unwrap_or("combination");
        let mut figure = self.figure(subject, self.value_axis(listed), labels, series);
        if listed.len() < self.entries.len() {
            let count = self.entries.len();
            figure.note += &format!(" These are the first {MAX_LISTED} of {count} combinations.");
        }
        figure
    }

    /// Plots all combinations over one parameter. Returns `None` if it has too many values to label.
    fn scatter_plot(&self, name: &str) -> Option<Figure> {
        let results = self.value_axis(&self.entries);
        let placed = |positions: &Positions| {
            self.entries.iter().filter_map(|it| Some((positions.of(it, name)?, it))).collect_vec()
        };
        let values = self.values_of(name);
        if let Some(positions) = Positions::of_numbers(name, &values) {
            let series = self.points(&placed(&positions), |mark| mark);
            return Some(self.figure(name, positions.axis, results, series));
        }
        if values.len() > MAX_LISTED {
            return None;
        }
        let positions = Positions::of_categories(name, values);
        // The many points of one category are spread across its row, so that they do not hide each other.
        let mut placed = placed(&positions);
        for (position, entry) in &mut placed {
            *position += 0.6 * ((f64::from(entry.result.first_task) * GOLDEN_RATIO).fract() - 0.5);
        }
        let series = self.points(&placed, Mark::transposed);
        Some(self.figure(name, results, positions.axis, series))
    }

    /// Shows how the tasks of a sweep over nothing but seeds scatter. Returns `None` for a single value.
    fn seeds(
        &self,
        Combination { tasks, values, mean, stdev, .. }: &Combination,
    ) -> Option<Figure> {
        let [low, high] = [mean - (*stdev)?, mean + (*stdev)?];
        let marks = tasks.iter().zip(values).map(|(&task, &value)| Mark {
            at: (task.into(), value),
            interval: None,
            tooltip: format!("task {task}: {}", self.ranking.key.amount(value)),
        });
        let [first, last] = [tasks[0], tasks[tasks.len() - 1]].map(f64::from);
        let band = vec![(first, low), (last, low), (last, high), (first, high)];
        let series = vec![
            Series::lines(Style::Band(None), [band]).named("± standard deviation".to_owned()),
            Series::lines(Style::Mean, [vec![(first, *mean), (last, *mean)]])
                .named("mean".to_owned()),
            Series::marks(Style::Measured(0), marks),
        ];
        let x = Axis::of_settings("task", tasks.iter().copied().map(f64::from));
        let y = Axis::of_results(
            &self.ranking.key.with_unit(),
            values.iter().copied().chain([low, high]),
        );
        Some(Figure {
            note: "Each point is one task.".to_owned(),
            ..self.figure("task", x, y, series)
        })
    }

    /// Draws entries as unconnected marks, which `orient` may transpose.
    fn points(&self, placed: &[Placed], orient: fn(Mark) -> Mark) -> Vec<Series> {
        let baseline = Series::marks(Style::Baseline(1), baseline_marks(placed).map(orient));
        let legend = (!baseline.is_empty()).then(|| "this run".to_owned());
        let measured = Series::marks(Style::Measured(0), marks(placed).map(orient));
        let mut series = vec![measured.named(legend), baseline.named("baseline".to_owned())];
        series.extend(self.best_ring(placed, orient));
        series
    }

    /// Marks the best entry. Only the metric that decides calls it that.
    fn best_ring<'b>(
        &self,
        placed: impl IntoIterator<Item = &'b Placed<'b>>,
        orient: fn(Mark) -> Mark,
    ) -> Option<Series> {
        let &(position, best) = placed.into_iter().find(|(_, entry)| entry.is_best)?;
        let decides = self.sweep.best.as_ref().is_some_and(|best| best.key == self.ranking.key);
        let title = match self.ranking.better? {
            _ if self.ranking.key.is_wall_time() => "fastest",
            _ if decides => "best",
            Better::Lower => "lowest",
            Better::Higher => "highest",
        };
        let ring = orient(Mark { interval: None, ..best.mark(position, best.result) });
        Some(Series::marks(Style::Best, [ring]).named(format!("{title}: {}", best.label())))
    }

    fn figure(&self, parameter: &str, x: Axis, y: Axis, series: Vec<Series>) -> Figure {
        let name = format!("{} by {parameter}", self.ranking.key);
        let title = match self.ranking.better {
            Some(Better::Lower) => format!("{name} (lower is better)"),
            Some(Better::Higher) => format!("{name} (higher is better)"),
            None => name.clone(),
        };
        let counts = self.entries.iter().map(|entry| entry.result.values.len());
        let note = match counts.minmax().into_option().unwrap_or_default() {
            (_, 1) => "Each point is one task.".to_owned(),
            (fewest, most) => {
                let count = [fewest, most].into_iter().dedup().join(" to ");
                let has_bars = series.iter().any(Series::has_error_bars);
                let bars = if has_bars { " Bars are ± one standard deviation." } else { "" };
                format!("Points are means of {count} tasks.{bars}")
            }
        };
        Figure {
            name,
            title: title_in_run(title, &self.sweep.run, self.analysis),
            x,
            y,
            series,
            note,
        }
    }

    fn value_axis(&self, entries: &[Entry]) -> Axis {
        let results =
            entries.iter().flat_map(|entry| [Some(entry.result), entry.baseline]).flatten();
        let mut results = results.collect_vec();
        if self.ranking.better == Some(Better::Lower)
            && let Some(median) = median(results.iter().map(|it| it.mean)).filter(|&it| it > 0.0)
        {
            results.retain(|result| result.mean <= DIVERGED * median);
        }
        // An error bar that reaches towards zero must not stretch a logarithmic axis.
        let is_positive = results.iter().all(|result| result.mean > 0.0);
        let ends = results.iter().flat_map(|Combination { mean, stdev, .. }| {
            let [low, high] = [-1.0, 1.0].map(|sign| mean + sign * stdev.unwrap_or(0.0));
            [if is_positive { low.max(mean / 4.0) } else { low }, high]
        });
        Axis::of_results(&self.ranking.key.with_unit(), ends)
    }

    fn in_sweep_order(&self) -> impl Iterator<Item = &Entry<'a>> {
        self.entries.iter().sorted_by_key(|entry| entry.result.first_task)
    }

    fn values_of(&self, name: &str) -> IndexSet<&str> {
        self.in_sweep_order().filter_map(|entry| entry.params.get(name)).collect()
    }
}

fn marks(placed: &[Placed]) -> impl Iterator<Item = Mark> {
    placed.iter().map(|&(position, entry)| entry.mark(position, entry.result))
}

fn baseline_marks(placed: &[Placed]) -> impl Iterator<Item = Mark> {
    placed.iter().filter_map(|&(position, entry)| Some(entry.mark(position, entry.baseline?)))
}

impl Entry<'_> {
    fn label(&self) -> String {
        label(&self.params, self.result.code_version)
    }

    /// Makes the mark of its result, or of the baseline's.
    fn mark(&self, x: f64, result: &Combination) -> Mark {
        Mark {
            at: (x, result.mean),
            interval: result
                .stdev
                .map(|stdev| [(x, result.mean - stdev), (x, result.mean + stdev)]),
            tooltip: format!("{}: {}", self.label(), result.mean_and_stdev()),
        }
    }
}

impl<'a> Positions<'a> {
    /// Returns `None` unless all `values` are numbers.
    fn of_numbers(name: &str, values: &IndexSet<&'a str>) -> Option<Self> {
        let number = |value: &str| value.parse().ok().filter(|number: &f64| number.is_finite());
        let numbers = values.iter().map(|&value| Some((value, number(value)?)));
        let mut numbers: Vec<_> = numbers.collect::<Option<_>>()?;
        numbers.sort_by(|(_, a), (_, b)| a.total_cmp(b));
        let axis = Axis::of_settings(name, numbers.iter().map(|&(_, number)| number));
        // A few values that no scale keeps apart, such as 0, 1e-4 and 0.1, get equal distances.
        if numbers.len() <= 6 && axis.tick_count() < numbers.len() {
            return Some(Self::of_categories(
                name,
                numbers.into_iter().map(|(value, _)| value).collect(),
            ));
        }
        Some(Self { axis, by_value: numbers.into_iter().collect() })
    }

    fn of_categories(name: &str, values: IndexSet<&'a str>) -> Self {
        Self {
            axis: Axis::of_categories(name, values.iter().map(|&value| value.to_owned())),
            by_value: values.into_iter().zip((0..).map(f64::from)).collect(),
        }
    }

    /// Returns `None` for a case that lacks the parameter.
    fn of(&self, entry: &Entry, name: &str) -> Option<f64> {
        self.by_value.get(entry.params.get(name)?).copied()
    }
}
