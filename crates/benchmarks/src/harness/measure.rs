//! The one path from a problem to a result: choose, warm up, time, check, and only then report.

use std::time::Duration;

use rankwise_compute::Device;
use rankwise_model::bench::{Measurement, Rate, ShocRow, Unit};

use super::{Harness, Method, Metric, Problem, Work};
use crate::Event;
use crate::check::Checker;
use crate::failure::{Failure, Result};
use crate::sizing::stays_in_cache;
use crate::team::{Partners, Team};
use crate::timing::Pace;

impl<D: Device> Harness<'_, D> {
    /// Reports one result for each of `metrics`. If the output was right, it returns which method was
    /// the fastest, and the runs in a pass.
    pub(crate) fn measure<P: Problem>(
        &self,
        metrics: &[Metric],
        problem: &mut P,
        methods: &[Method<P>],
    ) -> Result<Option<(usize, u32)>> {
        let (pace, partners) = (Pace::new(self.settings), problem.partners());
        // Partners with unlike devices must still try as many.
        let fewest = |team: &Team| -team.most(partners, -(methods.len() as f64)) as usize;
        let methods = &methods[..self.joint_team().map_or(methods.len(), fewest)];
        let clock = |problem: &mut P, method: &Method<P>, runs: u32| {
            self.working_on(&metrics[0].name);
            problem.reset()?;
            if let Some(team) = self.joint_team() {
                self.device.time(&mut || Ok(()))?;
                team.most(partners, 0.0);
            }
            let time = self.device.time(&mut || (0..runs).try_for_each(|_| method.run(problem)))?;
            Ok(self.joint_team().map_or(time, |team| team.longest(partners, time)))
        };
        let fastest =
            pace.choose(methods.len(), |method, runs| clock(problem, &methods[method], runs))?;

        let (mut all_right, mut runs) = (true, 1);
        for method in if self.settings.all_methods { methods } else { &methods[fastest..=fastest] }
        {
            self.meet();
            let filling = pace.warm_up(|runs| clock(problem, method, runs))?;
            runs = problem.runs_per_pass().unwrap_or(filling);
            // What is checked must come from the timed passes of this method.
            problem.output().poison()?;
            self.meet();
            (self.report)(Event::PassesBegin);
            let times = pace.passes(|| clock(problem, method, runs))?;
            (self.report)(Event::PassesEnd);
            let right = self.check(problem, &metrics[0].name)?;
            let together = self.joint_team().filter(|_| partners == Partners::All);
            for metric in
                metrics.iter().filter(|_| together.is_none_or(|team| team.world.rank == 0))
            {
                self.report_result(
                    metric,
                    &method.name,
                    right.then_some((&times, runs)),
                    together,
                )?;
            }
            all_right &= right;
        }
        Ok(all_right.then_some((fastest, runs)))
    }

    /// Each rank's own times for the `parts` of a joint problem, of which `pass` makes `runs` runs.
    pub(crate) fn measure_parts<P: Problem, const N: usize>(
        &self,
        parts: &[Metric; N],
        problem: &mut P,
        runs: u32,
        pass: &dyn Fn(&mut P) -> Result<[Duration; N]>,
    ) -> Result<()> {
        let mut passes = Vec::new();
        problem.output().poison()?;
        (self.report)(Event::PassesBegin);
        Pace::new(self.settings).passes(|| {
            self.working_on(&parts[0].name);
            let whole = passes.push_mut(pass(problem)?).iter().sum();
            Ok(self.joint_team().map_or(whole, |team| team.longest(Partners::All, whole)))
        })?;
        (self.report)(Event::PassesEnd);
        let right = self.check(problem, &parts[0].name)?;
        parts.iter().enumerate().try_for_each(|(place, part)| {
            let times: Vec<_> = passes.iter().map(|times| times[place]).collect();
            self.report_result(part, "nothing overlapped", right.then_some((&times, runs)), None)
        })
    }

    /// For a benchmark that times and checks its own passes: their times and the runs in each.
    pub(crate) fn conclude(
        &self,
        metric: &Metric,
        method: &str,
        passes: Result<(Vec<Duration>, u32)>,
    ) -> Result<()> {
        let passes = match passes {
            Err(wrong @ Failure::Wrong(_)) => {
                self.report_failure(
                    if metric.name.starts_with(self.benchmark) { "" } else { &metric.name },
                    &wrong,
                );
                None
            }
            passes => Some(passes?),
        };
        self.report_result(
            metric,
            method,
            passes.as_ref().map(|(times, runs)| (&times[..], *runs)),
            None,
        )
    }

    /// So that ranks which work on their own do so at the same time.
    fn meet(&self) {
        if let Some(team) = self.team.filter(|_| !self.is_joint) {
            (self.report)(Event::Waiting);
            team.meet();
        }
    }

    /// An output is right only if the partners' are too.
    fn check<P: Problem>(&self, problem: &mut P, part: &str) -> Result<bool> {
        if let Some(fault) = self.settings.fault {
            fault.inject(problem.output())?;
        }
        let checker =
            Checker { cpu: self.device.host(), listed: self.settings.wrong_values_listed };
        let is_wrong = match problem.check(checker) {
            Err(wrong @ Failure::Wrong(_)) => {
                self.report_failure(part, &wrong);
                true
            }
            checked => checked.map(|()| false)?,
        };
        Ok(self
            .joint_team()
            .map_or(!is_wrong, |team| team.most(problem.partners(), is_wrong.into()) == 0.0))
    }

    /// `passes` holds their times and the runs in each, and is `None` for a wrong output. The work
    /// is this rank's, unless a team did it `together`.
    fn report_result(
        &self,
        metric: &Metric,
        method: &str,
        passes: Option<(&[Duration], u32)>,
        together: Option<&Team>,
    ) -> Result<()> {
        let (device, devices) = (self.device.info(), together.map_or(1, Team::device_count));
        let in_cache =
            matches!(metric.work, Work::Memory(bytes) if stays_in_cache(device, bytes / devices));
        let (amount, unit, limit) = match metric.work {
            Work::Memory(bytes) => {
                (bytes as f64, Unit::GbPerS, device.limits.memory_gb_per_s.filter(|_| !in_cache))
            }
            Work::Link(bytes) => (bytes as f64, Unit::GbPerS, device.limits.link_gb_per_s),
            Work::Fma(count, precision) => {
                (count, Unit::GflopPerS, device.limits.fma_gflop_per_s(precision))
            }
            Work::Flops(count) => (count, Unit::GflopPerS, None),
            Work::Bytes(bytes) => (bytes, Unit::GbPerS, None),
            Work::Items(count) => (count, Unit::BillionsPerS, None),
            Work::Time(count) => (count.into(), Unit::Microseconds, None),
        };
        let rate = passes.map(|(times, runs)| {
            let per_second = times.iter().map(|time| amount * f64::from(runs) / time.as_secs_f64());
            let in_unit = |rate| if unit == Unit::Microseconds { 1e6 / rate } else { rate / 1e9 };
            Rate::from_passes(per_second.map(in_unit).collect(), runs)
                .ok_or(Failure::unsupported("a pass is too short for the device's clock"))
        });
        let rate = rate.transpose()?;
        let shoc = metric.shoc.iter().map(|(row, moved)| {
            let moved = moved.filter(|_| self.settings.times_copies).zip(rate.as_ref());
            let parity = |(bytes, rate): (_, &Rate)| {
                let time = self.device.time_copies(bytes).ok()??;
                Some(time.as_secs_f64() * rate.median * 1e9 / amount)
            };
            ShocRow { parity: moved.and_then(parity), ..row.clone() }
        });
        let result = Measurement {
            shoc: shoc.collect(),
            benchmark: self.benchmark.to_owned(),
            metric: metric.name.clone(),
            host: self.host.to_owned(),
            device: device.id,
            pci: device.pci,
            rank: self.team.filter(|_| together.is_none()).map(|team| team.world.rank),
            ranks: together.map(|team| team.world.size),
            size: metric.size.clone(),
            method: method.to_owned(),
            unit,
            verified: rate.is_some(),
            rate,
            limit: limit.map(|each| each * devices as f64),
            in_cache,
            conditions: None,
            core_wait: None,
        };
        (self.report)(Event::Result(result.into()));
        Ok(())
    }
}
