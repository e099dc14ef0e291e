//! The one path from a problem to a result: choose, warm up, time, check, and only then report.

use std::time::{Duration, Instant};

use rankwise_compute::Device;
use rankwise_model::bench::{Measurement, Rate, Unit};

use super::problem::ShocMetric;
use super::{Harness, Method, Metric, Problem, Work};
use crate::Event;
use crate::check::Checker;
use crate::failure::{Failure, Result};
use crate::number::Value;
use crate::sizing::stays_in_cache;
use crate::team::{Partners, Team};
use crate::timing::{Passes, TimingPlan};

/// The method that was the fastest, and whose output was correct.
#[derive(Clone, Copy)]
pub(crate) struct Fastest {
    pub method: usize,
    pub runs_per_pass: u32,
}

/// A problem and its methods behind one interface. It lets the harness be compiled once for each
/// element type instead of once for each benchmark, and keeps dynamic calls out of the timed loop.
trait Runner<T> {
    fn problem(&mut self) -> &mut dyn Problem<Output = T>;
    fn run(&mut self, method: usize, runs: u32) -> rankwise_compute::Result<()>;
}

impl<P: Problem> Runner<P::Output> for (&mut P, &[Method<'_, P>]) {
    fn problem(&mut self) -> &mut dyn Problem<Output = P::Output> {
        self.0
    }

    fn run(&mut self, method: usize, runs: u32) -> rankwise_compute::Result<()> {
        let (problem, methods) = self;
        (0..runs).try_for_each(|_| methods[method].run(problem))
    }
}

impl<D: Device> Harness<'_, D> {
    /// Times the fastest of `methods`, checks its output, and reports a result for each of `metrics`.
    /// Returns `None` if the output was wrong.
    pub(crate) fn measure<P: Problem>(
        &self,
        metrics: &[Metric],
        problem: &mut P,
        methods: &[Method<P>],
    ) -> Result<Option<Fastest>> {
        let names: Vec<_> = methods.iter().map(|method| method.name.as_str()).collect();
        self.measure_methods(metrics, &mut (problem, methods), &names)
    }

    fn measure_methods<T: Value>(
        &self,
        metrics: &[Metric],
        runner: &mut dyn Runner<T>,
        names: &[&str],
    ) -> Result<Option<Fastest>> {
        let plan = TimingPlan::new(self.settings);
        let part = &metrics[0].name;
        let partners = runner.problem().partners();
        // Partners must try the same number of methods, even if their devices differ.
        let count = match self.collective_team() {
            Some(team) => -team.allreduce_max(partners, -(names.len() as f64)) as usize,
            None => names.len(),
        };
        let fastest =
            plan.fastest_method(count, |method, runs| self.time_runs(part, runner, method, runs))?;
        // Rank 0 reports a problem that spans all ranks.
        let whole_team = if partners == Partners::All { self.collective_team() } else { None };
        let reports = whole_team.is_none_or(|team| team.world.rank == 0);

        let mut all_correct = true;
        let mut runs = 1;
        for method in if self.settings.all_methods { 0..count } else { fastest..fastest + 1 } {
            self.align_ranks();
            let default_runs = plan.warm_up(|runs| self.time_runs(part, runner, method, runs))?;
            runs = runner.problem().runs_per_pass().unwrap_or(default_runs);
            // What is checked must come from the timed passes of this method.
            runner.problem().output().poison()?;
            self.align_ranks();
            (self.report)(Event::PassesBegin);
            let times = plan.time_passes(|| self.time_runs(part, runner, method, runs))?;
            (self.report)(Event::PassesEnd);
            let is_correct = self.check(runner.problem(), part)?;
            let passes = is_correct.then_some(Passes { times, runs });
            if reports {
                for metric in metrics {
                    self.report_result(metric, names[method], passes.as_ref(), whole_team)?;
                }
            }
            all_correct &= is_correct;
        }
        Ok(all_correct.then_some(Fastest { method: fastest, runs_per_pass: runs }))
    }

    /// Times `runs` runs of one method. Partners start together, and all get the slowest one's time.
    fn time_runs<T: Value>(
        &self,
        part: &str,
        runner: &mut dyn Runner<T>,
        method: usize,
        runs: u32,
    ) -> Result<Duration> {
        self.heartbeat(part);
        runner.problem().reset()?;
        let partners = runner.problem().partners();
        if let Some(team) = self.collective_team() {
            // Timing nothing waits for the device to finish the reset.
            self.device.time(&mut || Ok(()))?;
            team.allreduce_max(partners, 0.0);
        }
        let time = self.device.time(&mut || runner.run(method, runs))?;
        Ok(self.collective_team().map_or(time, |team| team.max_time(partners, time)))
    }

    /// Reports this rank's own times for the `parts` of a collective problem. Each call of `pass`
    /// makes `runs` runs.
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
        TimingPlan::new(self.settings).time_passes(|| {
            self.heartbeat(&parts[0].name);
            let whole = passes.push_mut(pass(problem)?).iter().sum();
            Ok(self.collective_team().map_or(whole, |team| team.max_time(Partners::All, whole)))
        })?;
        (self.report)(Event::PassesEnd);
        let is_correct = self.check(problem, &parts[0].name)?;
        for (index, part) in parts.iter().enumerate() {
            let times = passes.iter().map(|times| times[index]).collect();
            self.report_result(
                part,
                "nothing overlapped",
                is_correct.then_some(&Passes { times, runs }),
                None,
            )?;
        }
        Ok(())
    }

    /// Runs passes that time themselves, while the other ranks run theirs. Each call of `pass`
    /// returns the time of one run.
    pub(crate) fn time_own_passes(
        &self,
        part: &str,
        mut pass: impl FnMut() -> Result<Duration>,
    ) -> Result<Passes> {
        self.align_ranks();
        (self.report)(Event::PassesBegin);
        let mut times = Vec::new();
        TimingPlan::new(self.settings).time_passes(|| {
            self.heartbeat(part);
            let start = Instant::now();
            times.push(pass()?);
            Ok(start.elapsed())
        })?;
        (self.report)(Event::PassesEnd);
        Ok(Passes { times, runs: 1 })
    }

    /// Reports the passes of a benchmark that has timed and checked them itself.
    pub(crate) fn report_passes(
        &self,
        metric: &Metric,
        method: &str,
        passes: Result<Passes>,
    ) -> Result<()> {
        let passes = match passes {
            Err(wrong @ Failure::WrongResult(_)) => {
                // The subject names the benchmark already, as in "cpu burn" for "burn-f64".
                let part = if metric.name.starts_with(self.benchmark) { "" } else { &metric.name };
                self.report_failure(part, &wrong);
                None
            }
            passes => Some(passes?),
        };
        self.report_result(metric, method, passes.as_ref(), None)
    }

    /// Makes ranks with independent problems run them at the same time.
    fn align_ranks(&self) {
        if let Some(team) = self.team
            && !self.is_collective
        {
            (self.report)(Event::Waiting);
            team.barrier();
        }
    }

    /// Checks the output, which counts as correct only if the partners' outputs are correct too.
    fn check<T: Value>(&self, problem: &mut dyn Problem<Output = T>, part: &str) -> Result<bool> {
        if let Some(fault) = self.settings.fault {
            fault.inject(problem.output())?;
        }
        let checker =
            Checker { cpu: self.device.host(), max_examples: self.settings.wrong_values_listed };
        let is_wrong = match problem.check(checker) {
            Err(wrong @ Failure::WrongResult(_)) => {
                self.report_failure(part, &wrong);
                true
            }
            checked => checked.map(|()| false)?,
        };
        Ok(self.collective_team().map_or(!is_wrong, |team| {
            team.allreduce_max(problem.partners(), is_wrong.into()) == 0.0
        }))
    }

    /// Reports one result. `passes` is `None` if the output was wrong. The work is this rank's,
    /// unless the `whole_team` did it.
    fn report_result(
        &self,
        metric: &Metric,
        method: &str,
        passes: Option<&Passes>,
        whole_team: Option<&Team>,
    ) -> Result<()> {
        let device = self.device.info();
        let devices = whole_team.map_or(1, Team::device_count);
        let in_cache = metric.in_cache
            || matches!(metric.work, Work::Memory(bytes) if stays_in_cache(device, bytes / devices));
        let (amount, unit, limit) = match metric.work {
            Work::Memory(bytes) if in_cache => (bytes as f64, Unit::GbPerS, None),
            Work::Memory(bytes) => (bytes as f64, Unit::GbPerS, device.limits.memory_gb_per_s),
            Work::Link(bytes) => (bytes as f64, Unit::GbPerS, device.limits.link_gb_per_s),
            Work::Fma(count, precision) => {
                (count, Unit::GflopPerS, device.limits.fma_gflop_per_s(precision))
            }
            Work::Flops(count) => (count, Unit::GflopPerS, None),
            Work::Bytes(bytes) => (bytes, Unit::GbPerS, None),
            Work::Items(count) => (count, Unit::BillionsPerS, None),
            Work::Requests(count) => (count, Unit::Iops, None),
            Work::Files(count) => (count, Unit::FilesPerS, None),
            Work::Time(count) => (count.into(), Unit::Microseconds, None),
        };
        let rate = passes.map(|&Passes { ref times, runs }| {
            let per_second = times.iter().map(|time| amount * f64::from(runs) / time.as_secs_f64());
            let in_unit = |rate| match unit {
                Unit::Microseconds => 1e6 / rate,
                Unit::Iops | Unit::FilesPerS => rate,
                Unit::GbPerS | Unit::GflopPerS | Unit::BillionsPerS => rate / 1e9,
            };
            Rate::from_passes(per_second.map(in_unit).collect(), runs)
                .ok_or(Failure::unsupported("a pass is too short for the device's timer"))
        });
        let rate = rate.transpose()?;
        let mut shoc = Vec::new();
        for ShocMetric { row, copied_bytes } in &metric.shoc {
            let mut row = row.clone();
            if self.settings.times_copies
                && let (Some(bytes), Some(rate)) = (copied_bytes, &rate)
                && let Ok(Some(time)) = self.device.time_copies(*bytes)
            {
                row.parity = Some(time.as_secs_f64() * rate.median * 1e9 / amount);
            }
            shoc.push(row);
        }
        let result = Measurement {
            shoc,
            benchmark: self.benchmark.to_owned(),
            metric: metric.name.clone(),
            role: metric.role,
            host: self.host.to_owned(),
            device: device.id,
            pci: device.pci,
            rank: if whole_team.is_some() { None } else { self.team.map(|team| team.world.rank) },
            ranks: whole_team.map(|team| team.world.size),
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
