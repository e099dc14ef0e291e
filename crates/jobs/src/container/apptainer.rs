//! Apptainer and Singularity. Each rank starts its own container, after it has been bound.

use std::path::Path;
use std::process::Command;

use rankwise_model::env::Env;

use super::{Bind, Container, Runtime, is_of_rank};

/// Where a node's PMIx server keeps the memory that it shares with its ranks.
const PMIX_FOLDERS: [&str; 2] = ["PMIX_SERVER_TMPDIR", "PMIX_DSTORE_21_BASE_PATH"];
/// The PMIx in an image would choose its own components, which the server may lack.
pub const PMIX_CHOICES: [(&str, &str); 3] = [
    ("PMIX_MCA_ptl", "PMIX_PTL_MODULE"),
    ("PMIX_MCA_psec", "PMIX_SECURITY_MODE"),
    ("PMIX_MCA_gds", "PMIX_GDS_MODULE"),
];

/// Whose driver libraries are brought in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GpuSupport {
    Nvidia,
    Rocm,
}

impl Container<String> {
    /// All but the command's words. The variables named in `wanted` win over the image's.
    pub fn command(
        &self,
        runtime: Runtime,
        gpus: Option<GpuSupport>,
        workdir: &Path,
        variables: &Env,
        wanted: &[String],
    ) -> Command {
        let mut command = Command::new(runtime.to_string());
        command.arg(if self.runscript { "run" } else { "exec" });
        let is_chosen =
            self.options.iter().any(|word| word.starts_with("--nv") || word == "--rocm");
        let flag = |gpus| if gpus == GpuSupport::Nvidia { "--nv" } else { "--rocm" };
        command.args(gpus.filter(|_| !is_chosen).map(flag));
        let of_pmix = PMIX_FOLDERS.iter().filter_map(|name| variables.get(name)).map(Path::new);
        let of_pmix: Vec<_> = of_pmix.filter(|folder| folder.is_dir()).map(Bind::same).collect();
        command.args(self.binds.iter().chain(&of_pmix).flat_map(mount));
        command.arg("--pwd").arg(workdir).args(&self.options).arg(&self.image);

        // Not with --env, which splits its value at commas.
        let prefix = runtime.to_string().to_uppercase();
        let passed =
            variables.names().filter(|&name| is_of_rank(name) || wanted.iter().any(|w| w == name));
        let choices = PMIX_CHOICES.into_iter().filter(|(name, _)| !variables.has(name));
        for (name, source) in passed.map(|name| (name, name)).chain(choices) {
            command.envs(variables.get(source).map(|value| (format!("{prefix}ENV_{name}"), value)));
        }
        // A shell would otherwise expand the values. As a variable, old releases just ignore it.
        command.env(format!("{prefix}_NO_EVAL"), "1");
        command
    }
}

/// `--mount`, which is CSV, is only in newer releases.
fn mount(bind: &Bind<String>) -> [String; 2] {
    if ![&*bind.outside, bind.target()].iter().any(|path| path.contains([',', ':', '"', '\\'])) {
        return ["--bind".to_owned(), bind.short()];
    }
    let [outside, inside] = [&*bind.outside, bind.target()].map(|path| path.replace('"', "\"\""));
    let flags = if bind.is_read_only { ",ro" } else { "" };
    ["--mount".to_owned(), format!("type=bind,\"src={outside}\",\"dst={inside}\"{flags}")]
}
