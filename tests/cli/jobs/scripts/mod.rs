//! `submit` and `run` with a user's own batch script.

mod commands;
mod diagnosis;
mod here;
mod like_sbatch;
mod translation;

use super::Project;

impl Project<'_> {
    /// Renames the directory, since Slurm would replace its `%j` in the paths of a script's output.
    #[must_use]
    pub fn for_sbatch(self) -> Self {
        let old_path = self.path("");
        let renamed = Self { name: "my 'work' #1 $(x) {y}", ..self };
        std::fs::rename(old_path, renamed.path("")).unwrap();
        renamed
    }

    /// Writes `job.sh` with this line of directives. Its body can use `await`.
    pub fn batch_script(&self, directives: &str, body: &str) -> &Self {
        let prelude = super::PRELUDE;
        self.write("job.sh", &format!("#!/bin/bash\n#SBATCH {directives}\n{prelude}\n{body}\n"))
    }
}
