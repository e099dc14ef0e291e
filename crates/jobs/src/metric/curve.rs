//! Thins a metric's values out to a curve of bounded size.

use rankwise_model::job::Curve;

/// A curve has between half as many points and this many, unless there are fewer values.
const MAX_POINTS: usize = 256;

#[derive(Debug, Clone, Copy)]
struct Point {
    /// The number of the value, counted from 1.
    number: u64,
    step: f64,
    value: f64,
}

/// Keeps every value, then every second one, then every fourth, and so on.
#[derive(Debug, Clone, Default)]
pub(super) struct CurveBuilder {
    kept: Vec<Point>,
    latest: Option<Point>,
    /// One value in two to the power of this is kept.
    halvings: u32,
    /// The name of the step count, as long as every value has had one and it has not fallen.
    axis: Option<String>,
    /// The next step may repeat work that was lost since the last checkpoint.
    is_resuming: bool,
}

impl CurveBuilder {
    pub(super) fn resume(&mut self) {
        self.is_resuming = true;
    }

    pub(super) fn add(&mut self, value: f64, step: Option<(&str, f64)>) {
        let is_resuming = std::mem::take(&mut self.is_resuming);
        match (step, self.latest) {
            (Some((name, _)), None) => self.axis = Some(name.to_owned()),
            (Some((name, step)), Some(latest)) if self.axis.as_deref() == Some(name) => {
                if is_resuming {
                    self.kept.retain(|point| point.step < step);
                } else if step < latest.step {
                    self.axis = None;
                }
            }
            _ => self.axis = None,
        }
        let number = self.latest.map_or(1, |latest| latest.number + 1);
        let point = Point { number, step: step.map_or(0.0, |(_, step)| step), value };
        self.latest = Some(point);
        let is_due =
            |point: &Point, halvings: u32| (point.number - 1).is_multiple_of(1 << halvings);
        if is_due(&point, self.halvings) {
            self.kept.push(point);
        }
        if self.kept.len() >= MAX_POINTS {
            self.halvings += 1;
            self.kept.retain(|point| is_due(point, self.halvings));
        }
    }

    /// Returns `None` for fewer than two values.
    pub(super) fn curve(&self) -> Option<Curve> {
        let last_kept = self.kept.last().map(|point| point.number);
        let latest = self.latest.iter().filter(|latest| Some(latest.number) != last_kept);
        // A count that never moves, such as the epoch of a short run, makes no axis.
        let has_moved = self.kept.first()?.step < self.latest?.step;
        let axis = self.axis.clone().filter(|_| has_moved);
        let x = |point: &Point| if axis.is_some() { point.step } else { point.number as f64 };
        let points: Vec<_> =
            self.kept.iter().chain(latest).map(|point| (x(point), point.value)).collect();
        (points.len() > 1).then_some(Curve { axis, points })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add_steps(builder: &mut CurveBuilder, steps: &[f64]) {
        for &step in steps {
            builder.add(-step, Some(("step", step)));
        }
    }

    #[test]
    fn a_long_curve_is_thinned_evenly_and_keeps_both_ends() {
        let mut builder = CurveBuilder::default();
        for number in 1..=100_000 {
            builder.add(f64::from(number), None);
        }
        let points = builder.curve().unwrap().points;
        assert!((MAX_POINTS / 2..=MAX_POINTS).contains(&points.len()));
        assert_eq!(points[..2], [(1.0, 1.0), (513.0, 513.0)]);
        assert_eq!(points.last(), Some(&(100_000.0, 100_000.0)));
    }

    #[test]
    fn steps_that_are_repeated_after_a_checkpoint_replace_the_lost_ones() {
        let mut builder = CurveBuilder::default();
        add_steps(&mut builder, &[10.0, 20.0, 30.0]);
        builder.resume();
        add_steps(&mut builder, &[20.0, 25.0]);
        let points = vec![(10.0, -10.0), (20.0, -20.0), (25.0, -25.0)];
        assert_eq!(builder.curve(), Some(Curve { axis: Some("step".to_owned()), points }));
    }

    #[test]
    fn a_count_that_starts_again_in_each_epoch_is_no_axis() {
        let mut builder = CurveBuilder::default();
        add_steps(&mut builder, &[5.0, 6.0, 5.0]);
        let points = vec![(1.0, -5.0), (2.0, -6.0), (3.0, -5.0)];
        assert_eq!(builder.curve(), Some(Curve { axis: None, points }));
    }
}
