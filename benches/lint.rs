//! Times `rankwise lint` on scripts from a typical size up to Slurm's limit of 4 MiB.
//!
//! `cargo bench --bench lint`. The times include the start of the process.

#![expect(clippy::print_stdout, reason = "the figures are its output")]

use std::fs;
use std::process::{Command, Stdio};
use std::time::Instant;

const REPEATS: usize = 5;

/// An array makes `lint` read the script three times.
const HEAD: &str = "#!/bin/bash
#SBATCH --nodes=2 --ntasks-per-node=1 --gpus-per-node=4 --time=1:00:00
#SBATCH --array=0-2 --signal=B:USR1@300
";

const BODY: &str = r#"
# Train with one learning rate, and keep the results.
module load python
RATES=(0.1 0.01 0.001)
STAGE=$TMPDIR/$SLURM_JOB_ID
export MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
LAUNCHER="torchrun --nnodes $SLURM_NNODES --nproc-per-node 4 --node-rank \$SLURM_PROCID"
trap 'cp -r "$STAGE" results' USR1
srun --kill-on-bad-exit=1 bash -c "$LAUNCHER train.py --rate ${RATES[$SLURM_ARRAY_TASK_ID]}" &
if wait $!; then
    cp -r "$STAGE" results && rm -rf "$STAGE"
fi
"#;

fn main() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let path = folder.path().join("job.sh");
    for kibibytes in [4, 16, 256, 1024, 4096] {
        let script = HEAD.to_owned() + &BODY.repeat((kibibytes * 1024 - HEAD.len()) / BODY.len());
        fs::write(&path, &script).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_rankwise"));
        command.args(["lint", "--no-cluster"]).arg(&path).stderr(Stdio::null());
        let mut times = [0.0; REPEATS].map(|_| {
            let start = Instant::now();
            let output = command.output().unwrap();
            let milliseconds = start.elapsed().as_secs_f64() * 1000.0;
            // A finding would say that the script was not read to its end.
            assert_eq!(String::from_utf8_lossy(&output.stdout), "");
            milliseconds
        });
        times.sort_by(f64::total_cmp);
        println!("{kibibytes} KiB, {} lines: {:.1} ms", script.lines().count(), times[REPEATS / 2]);
    }
}
