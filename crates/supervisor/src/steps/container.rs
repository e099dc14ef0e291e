//! Runs a rank's command in its Apptainer or Singularity container, if the job has one.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use rankwise_jobs::container::{Container, GpuSupport, INNER_PATH, Runtime};
use rankwise_jobs::shell::is_on_path;
use rankwise_linux::Sysroot;
use rankwise_model::hardware::Vendor;

use super::environment::RankEnv;
use crate::error::{Error, Result};
use crate::spec::RankSpec;

/// Returns the command that runs `argv` with the rank's environment.
pub(crate) fn command(spec: &RankSpec, env: &RankEnv, argv: &[OsString]) -> Result<Command> {
    let (mut command, arguments) = match (&spec.container, argv) {
        // Without a command, the container runs its runscript.
        (Some(container), _) => (runtime_command(container, &spec.variables, env)?, argv),
        (None, [program, arguments @ ..]) => (Command::new(program), arguments),
        (None, []) => return Err(Error::NoCommand),
    };
    env.apply(command.args(arguments));
    Ok(command)
}

fn runtime_command(
    container: &Container<String>,
    job_variables: &[String],
    env: &RankEnv,
) -> Result<Command> {
    let is_installed = |runtime: &Runtime| is_on_path(&runtime.to_string());
    let installed = || [Runtime::Apptainer, Runtime::Singularity].into_iter().find(is_installed);
    let runtime = container.runtime.or_else(installed).ok_or(Error::MissingContainerRuntime)?;
    let mut passed_in = job_variables.to_vec();
    passed_in.splice(..0, env.added.names().map(str::to_owned));
    let mut inside = env.all.clone();
    if let Some(path) = env.all.get(INNER_PATH) {
        inside.set("PATH", path);
    }
    Ok(container.command(runtime, gpu_support(), &working_directory(env)?, &inside, &passed_in))
}

/// Returns the working directory under the name by which it is mounted, which may lead through a link.
fn working_directory(env: &RankEnv) -> Result<PathBuf> {
    let real = std::env::current_dir()?;
    match env.all.get("PWD").map(Path::new) {
        Some(named) if named.canonicalize().is_ok_and(|target| target == real) => {
            Ok(named.to_owned())
        }
        _ => Ok(real),
    }
}

fn gpu_support() -> Option<GpuSupport> {
    let topology = rankwise_topology::read(&Sysroot::from_environment()).ok()?;
    let has_gpu_of = |vendor| topology.gpus.iter().any(|gpu| gpu.vendor == vendor);
    if has_gpu_of(Vendor::Nvidia) {
        Some(GpuSupport::Nvidia)
    } else {
        has_gpu_of(Vendor::Amd).then_some(GpuSupport::Rocm)
    }
}
