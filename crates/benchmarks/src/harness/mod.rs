//! What a benchmark is run with: its device, its settings and its team, and where its failures go.

mod measure;
mod problem;

pub(crate) use measure::Fastest;
pub(crate) use problem::{Method, Metric, Problem, Work};
use rankwise_compute::{Accelerator, Device, Error};
use rankwise_model::bench::Precision;
use rankwise_model::finding::Finding;
use rankwise_model::hardware::{DeviceId, DeviceKind};

use crate::failure::{Failure, Result};
use crate::sizing::MemoryBudget;
use crate::team::Team;
use crate::{Event, Settings, Shape};

pub(crate) struct Harness<'a, D> {
    pub device: &'a D,
    pub settings: &'a Settings,
    pub host: &'a str,
    pub benchmark: &'a str,
    pub report: &'a dyn Fn(Event),
    pub team: Option<&'a Team<'a>>,
    /// True if the ranks work on one problem, and so must all make the same MPI calls.
    pub is_collective: bool,
    pub runs_on_cpu: bool,
}

impl<'a, D: Device> Harness<'a, D> {
    pub(crate) fn without_team(
        device: &'a D,
        settings: &'a Settings,
        host: &'a str,
        benchmark: &'a str,
        report: &'a dyn Fn(Event),
    ) -> Self {
        Self {
            device,
            settings,
            host,
            benchmark,
            report,
            team: None,
            is_collective: false,
            runs_on_cpu: false,
        }
    }

    pub(crate) fn with_device<E>(&self, device: &'a E) -> Harness<'a, E> {
        let Self { settings, host, benchmark, report, team, is_collective, runs_on_cpu, .. } =
            *self;
        Harness { device, settings, host, benchmark, report, team, is_collective, runs_on_cpu }
    }

    /// Calls `measure` for this rank's own problem, and then for one that spans all ranks, if there
    /// are several and each can run it.
    pub(crate) fn run_local_then_global(&self, measure: impl Fn(&Self)) {
        measure(&Self { is_collective: false, ..*self });
        if let Some(team) = self.team
            && (self.runs_on_cpu || team.members.iter().all(|member| member.id != DeviceId::Cpu))
        {
            (self.report)(Event::Waiting);
            team.final_barrier();
            measure(self);
        }
    }

    pub(crate) fn collective_team(&self) -> Option<&'a Team<'a>> {
        if self.is_collective { self.team } else { None }
    }

    /// Returns this rank's result, unless some rank has failed: then all ranks fail.
    pub(crate) fn fail_together<T>(&self, own: Result<T>) -> Result<T> {
        match self.collective_team() {
            Some(team) if !team.world.allreduce_and(own.is_ok()) => {
                Err(Failure::Collective(own.err().map(Box::new)))
            }
            _ => own,
        }
    }

    /// Runs one part of a benchmark; its failure is a finding and stops no other part.
    pub(crate) fn run_part(&self, part: &str, measure: impl FnOnce(&Self) -> Result<()>) {
        self.heartbeat(part);
        if let Err(failure) = measure(self) {
            self.handle_failure(part, failure);
        }
    }

    fn handle_failure(&self, part: &str, failure: Failure) {
        match (failure, self.collective_team()) {
            (Failure::Collective(None), _) => {}
            (Failure::Collective(Some(cause)), _) => self.report_failure(part, &cause),
            // The other ranks know nothing of this failure, and would wait for this rank forever.
            (failure @ Failure::Device(_), Some(team)) => {
                (self.report)(Event::Fatal(self.finding(part, &failure)));
                team.world.abort();
            }
            (failure, _) => self.report_failure(part, &failure),
        }
    }

    /// Runs the part for one precision, unless the user has excluded it.
    pub(crate) fn run_precision(
        &self,
        precision: Precision,
        measure: impl FnOnce(&Self) -> Result<()>,
    ) {
        let wanted = &self.settings.precisions;
        if wanted.is_empty() || wanted.contains(&precision) {
            let all_have = |team: &Team| team.members.iter().all(|member| member.has_f64);
            let has_f64 = self.collective_team().map_or(self.device.info().has_f64, all_have);
            let is_supported = precision != Precision::F64 || has_f64;
            self.run_part(&precision.to_string(), |harness| {
                if is_supported { measure(harness) } else { Err(Failure::NoF64) }
            });
        }
    }

    pub(crate) fn budget(&self) -> Result<MemoryBudget> {
        let capacity =
            self.team.map_or_else(|| self.device.capacity(), |team| Ok(team.capacity))?;
        Ok(MemoryBudget::new(self.device.info(), capacity, self.settings.quick))
    }

    /// Returns the bytes that a user's file may take, since both host and device must hold it.
    pub(crate) fn file_budget(&self) -> Result<u64> {
        Ok(self.device.host().capacity()?.free.min(self.budget()?.max_array_bytes(1)))
    }

    /// Chooses the length of each of `arrays` arrays of `T`, and checks that they fit.
    pub(crate) fn array_len<T>(&self, arrays: usize, shoc_mib: [usize; 4]) -> Result<usize> {
        let budget = self.budget()?;
        let default = self
            .settings
            .shoc_size
            .map_or(budget.array_bytes(arrays as u64), |size| size.pick(shoc_mib) << 20);
        let own = self.settings.elements.unwrap_or(default / size_of::<T>());
        let len = self
            .collective_team()
            .map_or(own, |team| team.world.allreduce_min(own as f64) as usize);
        budget.ensure_fits(&vec![len * size_of::<T>(); arrays]).map(|()| len)
    }

    /// Chooses the shape of a benchmark's two grids of `T`.
    pub(crate) fn chosen_shape<T>(&self) -> Result<Shape> {
        let shoc =
            self.settings.shoc_size.map(|size| Shape::square(size.pick([512, 1024, 2048, 4096])));
        Ok(self.settings.shape.or(shoc).unwrap_or(self.budget()?.square::<T>(2)))
    }

    /// Chooses the shape of the two grids, and checks that they fit.
    pub(crate) fn grid_shape<T>(&self) -> Result<Shape> {
        let shape = self.chosen_shape::<T>()?;
        self.budget()?.ensure_fits(&[shape.cells() * size_of::<T>(); 2]).map(|()| shape)
    }

    pub(crate) fn heartbeat(&self, part: &str) {
        (self.report)(Event::Working {
            benchmark: self.benchmark.to_owned(),
            part: part.to_owned(),
        });
    }

    fn report_failure(&self, part: &str, failure: &Failure) {
        (self.report)(Event::Finding(self.finding(part, failure)));
    }

    fn finding(&self, part: &str, failure: &Failure) -> Finding {
        failure.finding(self.device.info().id, self.benchmark, part)
    }
}

impl Harness<'_, Accelerator> {
    /// Selects among launch shapes. In a `chained` shape a group waits for earlier groups, which can
    /// deadlock unless the device guarantees forward progress. The `safe` shapes work anywhere.
    ///
    /// An OpenCL CPU runs each group to its end, so tests can try chaining in the shape `on_cpu`.
    pub(crate) fn chained_or_safe<S: Copy>(&self, chained: &[S], safe: &[S], on_cpu: S) -> Vec<S> {
        let is_cpu = self.device.info().kind == DeviceKind::Cpu;
        match (self.device.guarantees_forward_progress(), self.settings.all_methods) {
            (true, true) => [chained, safe].concat(),
            (true, false) => chained.into(),
            (false, true) if is_cpu => [safe, &[on_cpu]].concat(),
            (false, _) => safe.into(),
        }
    }

    /// Builds a method for each of the launch `shapes` that the device supports.
    pub(crate) fn methods<'m, S: Copy, P>(
        &self,
        shapes: &[S],
        build: impl Fn(S) -> rankwise_compute::Result<Method<'m, P>>,
    ) -> Result<Vec<Method<'m, P>>> {
        // The shapes suit GPUs, and an OpenCL CPU takes seconds to compile each.
        let only_first = self.device.info().kind == DeviceKind::Cpu && !self.settings.all_methods;
        let mut methods = Vec::new();
        for &shape in &shapes[..if only_first { 1 } else { shapes.len() }] {
            match build(shape) {
                // The first shape is the most modest.
                Err(Error::Unsupported(_)) if !methods.is_empty() => {}
                method => methods.push(method?),
            }
        }
        Ok(methods)
    }
}
