//! Decides what the supervisors of an attempt's ranks are to do.

use std::path::Path;

use itertools::Itertools;
use rankwise_jobs::Places;
use rankwise_jobs::launch::Launcher;
use rankwise_jobs::scheduler::{insist, slurm};
use rankwise_process::own_program;
use rankwise_supervisor::spec::{LinkedMpi, RankSpec, ToolRun, TorchLaunch};

use super::commands::{LaunchPlan, recall};
use super::job_env::JobVariables;
use super::mpi::{self, MpiProgram};

/// With one of these in its command or its `[env]`, a job may choose another MPI than `ldd` shows.
const CHOOSING_MPI: [&str; 4] = ["LD_", "PMI", "module ", "source "];

impl LaunchPlan<'_> {
    /// Returns the MPI that the program is certain to run with, for a check before it starts.
    pub(crate) fn linked_mpi(
        &self,
        program: MpiProgram,
        arguments: &[String],
    ) -> Option<LinkedMpi> {
        let MpiProgram::OnCommandLine(file) = program else { return None };
        let mut settings = arguments.iter().chain(self.task.job.env.keys());
        if settings.any(|text| CHOOSING_MPI.iter().any(|word| text.contains(word))) {
            return None;
        }
        let find = || Ok(mpi::linked(&self.environment, &file).map(|(_, library)| library));
        let library = recall(&self.known.mpi_libraries, self.key(&file), find).ok()??;
        Some(LinkedMpi { program: file.file_name()?.to_string_lossy().into_owned(), library })
    }

    /// Whether Slurm's SIGTERM would kill workers that are to get a signal and time to save.
    fn would_workers_be_killed(&self) -> bool {
        let ask = || insist(slurm::signals_all_processes).unwrap_or(false);
        self.task.job.checkpoint_signal.is_some()
            && self.is_in_slurm_job
            && *self.known.slurm_signals_all_processes.get_or_init(ask)
    }

    /// The parts of the spec that depend on neither the program nor the launcher.
    pub(crate) fn rank_spec(
        &self,
        places: &Places,
        workdir: &Path,
        job_variables: &JobVariables,
    ) -> RankSpec {
        let shape = self.place.demand.shape;
        let (task, job) = (self.task, self.task.job);
        // The run holds {checkpoint}, and whatever of {input} and {output} is not on scratch.
        let scratch = places
            .input
            .as_deref()
            .and_then(Path::parent)
            .filter(|folder| !folder.starts_with(self.record.directory()));
        let itself = job.is_under_pyxis().then(|| Path::new(own_program()));
        let needed =
            [&job.here, workdir, self.record.directory()].into_iter().chain(scratch).chain(itself);
        let needed = needed.map(Path::to_owned).collect_vec();
        // Under pyxis the supervisor runs inside, where it extends the image's own PATH.
        let is_expanded_inside =
            |name| job.is_under_pyxis() && job_variables.unexpanded.contains(name);
        let is_for_container = |name| job.container.is_some() && !is_expanded_inside(name);
        RankSpec {
            torch: (job.launcher == Launcher::Torch)
                .then(|| TorchLaunch { shape, name: self.name.clone() }),
            tool: job.tool.map(|tool| ToolRun {
                tool,
                options: job.tool_options.clone(),
                has_peers: shape.ranks > 1,
            }),
            notice: job.checkpoint_signal,
            container: job.container.as_ref().map(|image| image.of_attempt(task, places, &needed)),
            background: job.background,
            variables: job.env.keys().filter(|&name| is_for_container(name)).cloned().collect(),
            unexpanded: job_variables.unexpanded.clone(),
            is_watched: job.watch,
            detaches: self.would_workers_be_killed(),
            ..RankSpec::default()
        }
    }
}
