//! Chooses the observation that stands for a rank at one tick.
//!
//! A rank's wall time is that of its main thread. While that only waits for another thread or a
//! child, as a script does for its program, the time goes to the thread that works.

use itertools::Itertools;
use rankwise_model::profile::Category;

use crate::capture::Wait;
use crate::classify::Marker;
use crate::observation::Observation;
use crate::tree::ThreadId;

pub(crate) struct Lead {
    pub thread: ThreadId,
    pub observation: Observation,
    /// The share of the time in which the thread waits for a core.
    pub core_wait: f64,
}

impl Lead {
    /// Returns the first candidate that does the rank's work, or else the most telling one that
    /// waits. Each candidate costs a sample, so the later ones are not asked for.
    pub(crate) fn choose(candidates: impl Iterator<Item = Self>) -> Option<Self> {
        let mut waiters = Vec::new();
        for candidate in candidates.filter(|it| !it.observation.is_loader_worker) {
            if candidate.is_idle() {
                waiters.push(candidate);
            } else if let Some(waiter) = waiters.iter().find(|it| candidate.works_for(it)) {
                let observation = candidate.observation.on_behalf_of(&waiter.observation);
                return Some(Self { observation, ..candidate });
            } else if candidate.counts_by_itself() {
                return Some(candidate);
            }
        }
        let tells_most = |waiter: &Self| {
            waiter.observation.has_user_code() && waiter.observation.wait() != Some(Wait::Child)
        };
        let mut waiter = waiters.into_iter().find_or_first(tells_most)?;
        if waiter.observation.may_wait_for_gpu {
            waiter.observation.category = Category::GpuWait;
        }
        Some(waiter)
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.observation.category == Category::OtherWait
    }

    pub(crate) fn waits_for_input(&self) -> bool {
        self.observation.category == Category::Input && self.observation.wait().is_some()
    }

    /// A launch in JAX sleeps until its arguments are on their way to the GPU, or until the GPU's
    /// queue has room.
    pub(crate) fn sleeps_in_jax_launch(&self) -> bool {
        self.observation.may_wait_for_gpu && self.observation.category == Category::GpuLaunch
    }

    /// A library's own thread counts only if another thread waits for it.
    fn counts_by_itself(&self) -> bool {
        let is_main = self.thread.pid == self.thread.tid;
        is_main || self.observation.has_user_code() || !self.observation.has_stack()
    }

    /// Returns whether this thread runs a library's code for `waiter`, whose line the user wants.
    fn works_for(&self, waiter: &Self) -> bool {
        let worker = &self.observation;
        // The helper threads of CUDA and NCCL sleep inside those libraries all day.
        if worker.wait().is_some_and(|wait| wait != Wait::Storage) {
            return false;
        }
        if waiter.observation.has(Marker::PoolWait) {
            // A packaged application that a pool has started keeps its own places.
            !worker.has_user_code() || (worker.has_python_frames() && !worker.has_own_code())
        } else {
            !self.counts_by_itself()
                && waiter.thread.tid == self.thread.pid
                && waiter.observation.wait() == Some(Wait::Futex)
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rankwise_model::profile::{Frame, Origin, ThreadRole};

    use super::*;
    use crate::classify::{Activity, MarkedFrame};

    /// Each frame is its file, its origin and its marker.
    fn thread(
        [pid, tid]: [u32; 2],
        wait: Option<Wait>,
        frames: &[(&str, Origin, Option<Marker>)],
    ) -> Lead {
        let frames = frames.iter().map(|&(file, origin, marker)| {
            let frame = Frame { function: "f".into(), file: file.into(), line: None, origin };
            MarkedFrame { frame: Arc::new(frame), marker }
        });
        let activity = Activity { wait, ..Activity::default() };
        let observation = Observation::new(frames.collect(), activity);
        Lead { thread: ThreadId { pid, tid }, observation, core_wait: 0.0 }
    }

    #[test]
    fn a_wait_in_jax_is_for_the_gpu_only_if_no_thread_computes() {
        let runtime = ("libjax_common.so", Origin::Library, Some(Marker::JaxRuntime));
        let category_with = |pool_wait| {
            let mut main =
                thread([1, 1], Some(Wait::Futex), &[("a.py", Origin::Own, None), runtime]);
            main.observation.may_wait_for_gpu = true;
            let lead = Lead::choose([main, thread([1, 2], pool_wait, &[runtime])].into_iter());
            let lead = lead.unwrap().observation;
            assert_eq!(lead.stack(ThreadRole::Lead).place().unwrap().file, "a.py");
            lead.category
        };
        assert_eq!(category_with(Some(Wait::Futex)), Category::GpuWait);
        assert_eq!(category_with(None), Category::Compute);
    }

    #[test]
    fn a_loader_without_the_users_code_is_named_by_its_innermost_python_function() {
        let call_with = |dataset| {
            let frames = [
                ("torch/utils/data/_utils/fetch.py", Origin::Library, None),
                ("dataset.py", dataset, None),
                ("PIL/Image.py", Origin::Library, None),
                ("_imaging.so", Origin::Library, None),
            ];
            let worker = thread([2, 2], None, &frames).observation;
            worker.stack(ThreadRole::Loader).call.map(|call| call.file.clone())
        };
        assert_eq!(call_with(Origin::Library).as_deref(), Some("PIL/Image.py"));
        assert_eq!(call_with(Origin::Own), None);
    }

    #[test]
    fn a_pools_caller_gets_a_librarys_work_but_no_sleeping_helper_and_no_application() {
        use Origin::*;
        let place_with = |worker| {
            let caller = [("a.py", Own, None), ("pool.py", Library, Some(Marker::PoolWait))];
            let helper = [("libcuda.so", Library, Some(Marker::Hint(Category::GpuWait)))];
            let candidates = [
                thread([1, 1], Some(Wait::Futex), &caller),
                thread([1, 2], Some(Wait::Other), &helper),
                thread([3, 3], None, worker),
            ];
            let lead = Lead::choose(candidates.into_iter()).unwrap().observation;
            assert_eq!(lead.category, Category::Compute);
            lead.stack(ThreadRole::Lead).place().unwrap().file.clone()
        };
        let library = [("hashlib.py", Library, None), ("libcrypto.so", Installed, None)];
        assert_eq!(place_with(&library), "a.py");
        assert_eq!(place_with(&[("lmp", Installed, None)]), "lmp");
        let forked = [
            ("parent.py", Own, None),
            ("process.py", Library, Some(Marker::WorkerStart)),
            ("zlib.so", Library, None),
        ];
        assert_eq!(place_with(&forked), "a.py");
    }
}
