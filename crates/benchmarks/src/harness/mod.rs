//! What a benchmark is run with: its device, its settings and its team, and where its failures go.

mod measure;
mod problem;

pub(crate) use problem::{Method, Metric, Problem, Work};
use rankwise_compute::{Accelerator, Device, Error};
use rankwise_model::bench::Precision;
use rankwise_model::finding::Finding;
use rankwise_model::hardware::DeviceKind;

use crate::failure::{Failure, Result};
use crate::sizing::Room;
use crate::team::Team;
use crate::{Benchmark, Event, Settings, Shape};

pub(crate) struct Harness<'a, D> {
    pub device: &'a D,
    pub settings: &'a Settings,
    pub host: &'a str,
    pub benchmark: &'a str,
    pub report: &'a dyn Fn(Event),
    pub team: Option<&'a Team<'a>>,
    /// Whether the team's ranks need each other for this benchmark.
    pub is_joint: bool,
}

impl<'a, D: Device> Harness<'a, D> {
    pub(crate) fn alone(
        device: &'a D,
        settings: &'a Settings,
        host: &'a str,
        benchmark: &'a str,
        report: &'a dyn Fn(Event),
    ) -> Self {
        Self { device, settings, host, benchmark, report, team: None, is_joint: false }
    }

    pub(crate) fn on<E>(&self, device: &'a E) -> Harness<'a, E> {
        let Self { settings, host, benchmark, report, team, is_joint, .. } = *self;
        Harness { device, settings, host, benchmark, report, team, is_joint }
    }

    /// Has each rank `measure` on its own, and then all as one if there are several and each can.
    pub(crate) fn apart_then_together(&self, measure: impl Fn(&Self)) {
        measure(&Self { is_joint: false, ..*self });
        let runs_on = |id| Benchmark::named(self.benchmark).is_some_and(|it| it.runs_on(id));
        if let Some(team) = self.team.filter(|team| team.members.iter().all(|one| runs_on(one.id)))
        {
            (self.report)(Event::Waiting);
            team.see_off();
            measure(self);
        }
    }

    pub(crate) fn joint_team(&self) -> Option<&'a Team<'a>> {
        self.team.filter(|_| self.is_joint)
    }

    /// Fails on all ranks if it has on one.
    pub(crate) fn agree<T>(&self, own: Result<T>) -> Result<T> {
        match self.joint_team() {
            Some(team) if !team.world.allreduce_and(own.is_ok()) => {
                Err(Failure::Agreed(own.err().map(Box::new)))
            }
            _ => own,
        }
    }

    /// Runs one part of a benchmark; its failure is a finding and stops no other part.
    pub(crate) fn attempt(&self, part: &str, measure: impl FnOnce(&Self) -> Result<()>) {
        self.working_on(part);
        match (measure(self), self.joint_team()) {
            (Ok(()), _) => {}
            (Err(Failure::Agreed(own)), _) => {
                own.iter().for_each(|own| self.report_failure(part, own))
            }
            // The others know nothing of it, and wait for this rank.
            (Err(failure @ Failure::Device(_)), Some(team)) => {
                (self.report)(Event::Fatal(self.finding(part, &failure)));
                team.world.abort();
            }
            (Err(failure), _) => self.report_failure(part, &failure),
        }
    }

    /// [`Self::attempt`], if the user wants this precision.
    pub(crate) fn in_precision(
        &self,
        precision: Precision,
        measure: impl FnOnce(&Self) -> Result<()>,
    ) {
        let wanted = &self.settings.precisions;
        if wanted.is_empty() || wanted.contains(&precision) {
            let all_have = |team: &Team| team.members.iter().all(|member| member.has_f64);
            let has_f64 = self.joint_team().map_or(self.device.info().has_f64, all_have);
            let possible = precision != Precision::F64 || has_f64;
            self.attempt(&precision.to_string(), |harness| {
                if possible { measure(harness) } else { Err(Failure::NoF64) }
            });
        }
    }

    pub(crate) fn room(&self) -> Result<Room> {
        let capacity =
            self.team.map_or_else(|| self.device.capacity(), |team| Ok(team.capacity))?;
        Ok(Room::new(self.device.info(), capacity, self.settings.quick))
    }

    /// For a user's file, which the host and the device must both hold.
    pub(crate) fn room_for_file(&self) -> Result<u64> {
        Ok(self.device.host().capacity()?.free.min(self.room()?.comfortable_bytes(1)))
    }

    /// The length of each of so many arrays of `T`, once they are known to fit.
    pub(crate) fn array_len<T>(&self, arrays: usize, shoc_mib: [usize; 4]) -> Result<usize> {
        let room = self.room()?;
        let usual = self
            .settings
            .shoc_size
            .map_or(room.array_bytes(arrays as u64), |size| size.pick(shoc_mib) << 20);
        let own = self.settings.elements.unwrap_or(usual / size_of::<T>());
        let len =
            self.joint_team().map_or(own, |team| team.world.allreduce_min(own as f64) as usize);
        room.require(&vec![len * size_of::<T>(); arrays]).map(|()| len)
    }

    /// The shape of a benchmark's two grids of `T`.
    pub(crate) fn chosen_shape<T>(&self) -> Result<Shape> {
        let shoc =
            self.settings.shoc_size.map(|size| Shape::square(size.pick([512, 1024, 2048, 4096])));
        Ok(self.settings.shape.or(shoc).unwrap_or(self.room()?.square::<T>(2)))
    }

    /// The same, once they are known to fit.
    pub(crate) fn grid_shape<T>(&self) -> Result<Shape> {
        let shape = self.chosen_shape::<T>()?;
        self.room()?.require(&[shape.cells() * size_of::<T>(); 2]).map(|()| shape)
    }

    pub(crate) fn working_on(&self, part: &str) {
        (self.report)(Event::Working(format!("{} {part}", self.benchmark)));
    }

    fn report_failure(&self, part: &str, failure: &Failure) {
        (self.report)(Event::Finding(self.finding(part, failure)));
    }

    fn finding(&self, part: &str, failure: &Failure) -> Finding {
        failure.finding(self.device.info().id, &format!("{} {part}", self.benchmark))
    }
}

impl Harness<'_, Accelerator> {
    /// The `chained` shapes, in which a group waits for earlier ones, only where that must end.
    ///
    /// An OpenCL CPU runs each group to its end too, which lets tests try the algorithm in one shape.
    pub(crate) fn by_progress<S: Copy>(&self, chained: &[S], safe: &[S], on_cpu: S) -> Vec<S> {
        let is_cpu = self.device.info().kind == DeviceKind::Cpu;
        match (self.device.guarantees_forward_progress(), self.settings.all_methods) {
            (true, true) => [chained, safe].concat(),
            (true, false) => chained.into(),
            (false, true) if is_cpu => [safe, &[on_cpu]].concat(),
            (false, _) => safe.into(),
        }
    }

    /// A method for each of a kernel's `shapes` that the device can launch.
    pub(crate) fn methods<'m, S: Copy, P>(
        &self,
        shapes: &[S],
        build: impl Fn(S) -> rankwise_compute::Result<Method<'m, P>>,
    ) -> Result<Vec<Method<'m, P>>> {
        // The shapes suit GPUs, and an OpenCL CPU takes seconds to compile each.
        let one_will_do = self.device.info().kind == DeviceKind::Cpu && !self.settings.all_methods;
        let mut methods = Vec::new();
        for &shape in &shapes[..if one_will_do { 1 } else { shapes.len() }] {
            match build(shape) {
                // The first shape is the most modest.
                Err(Error::Unsupported(_)) if !methods.is_empty() => {}
                method => methods.push(method?),
            }
        }
        Ok(methods)
    }
}
