use rankwise_jobs::Layer;
use rankwise_model::env::Env;

use super::*;

/// Returns the script with its translation, after checking that the job file is one.
fn translated(text: &str) -> String {
    let script = Script::parse("job.sh", text.as_bytes(), &Env::default());
    let paths = Paths { script: "job.sh", shell_file: "job.env.sh", submit_directory: None };
    let Translation { job_file, shell_file, .. } = translate(&script, &paths);

    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("job.toml"), &job_file).unwrap();
    std::fs::write(folder.path().join("job.env.sh"), "").unwrap();
    let layers = [Layer::read(&folder.path().join("job.toml")).unwrap()];
    if let Err(error) = rankwise_jobs::resolve(&layers, &|_| Ok(())) {
        panic!("{error}\n{job_file}");
    }
    let shell_file = shell_file.map(|text| format!("--- job.env.sh\n{text}")).unwrap_or_default();
    format!("{text}--- job.toml\n{job_file}{shell_file}")
}

#[test]
fn an_mpi_array_becomes_keys() {
    insta::assert_snapshot!(translated(
        r#"#!/bin/bash
#SBATCH -J melt -N2 --ntasks-per-node=4 -c 8 -t 1-02:30 --mem=64000M
#SBATCH --gres=gpu:a100:4,nvme:100 --array=1-16:4%2 -o logs/%a.out
#SBATCH --mail-type=FAIL --signal=USR1@120 --nodes=3
#SBATCH --input=/dev/zero --ntasks-per-gpu=1
set -euo pipefail
module load cuda/13 openmpi
#SBATCH --partition=gpu
DECK="my decks/in.$SLURM_ARRAY_TASK_ID"
export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK PATH=$HOME/bin:$PATH PRICE='$5 {each}'
cd run
echo "starting on $(hostname)"
time srun --mpi=pmix --cpu-bind=cores lmp -log log.$SLURM_JOB_ID -var empty '' <"$DECK" >screen.txt
if [ -s restart ]; then
    mv restart "$HOME"
fi
date
"#
    ));
}

#[test]
fn torchrun_becomes_the_launcher_and_what_needs_a_shell_is_sourced() {
    insta::assert_snapshot!(translated(
        r#"#!/bin/bash -l
#SBATCH --nodes=2 --gpus-per-node=4 --cpus-per-task=32 --time=90
module purge
source ~/miniforge/bin/activate train
if [ -d /local ]; then
    export TRITON_CACHE_DIR=/local/triton
fi
export TAG=$(git rev-parse --short HEAD)
export MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
export NCCL_DEBUG=WARN
srun torchrun --nnodes=$SLURM_NNODES --nproc_per_node=4 \
    --rdzv_endpoint=$MASTER_ADDR:29500 train.py --tag $TAG
"#
    ));
}

#[test]
fn copies_to_and_from_scratch_become_staging() {
    insta::assert_snapshot!(translated(
        r#"#!/bin/bash
#SBATCH --gres=gpu:1 --array=0-3
DATA=/tmp/images
NAME=$(basename $DATA)
WORK=/scratch/${SLURM_JOB_NAME}_${SLURM_ARRAY_TASK_ID}
mkdir -p $WORK $WORK/results
cp -r $DATA $WORK
nvidia-smi dmon -s pu -d 300 >gpus.txt &
MONITOR=$!
module purge
apptainer run --nv --bind $WORK:/mnt model.sif --in /mnt/$NAME --out /mnt/results --log $WORK/results/log
kill $MONITOR
cp -r $WORK/results /tmp/results/run_$SLURM_ARRAY_TASK_ID
rm -rf $WORK
"#
    ));
}

#[test]
fn a_launch_that_rankwise_cannot_replace_stays_in_the_command() {
    for (line, command) in [
        ("mpirun --mca btl self ./app", "mpirun --mca btl self ./app"),
        ("srun --multi-prog ranks.conf", "srun --multi-prog ranks.conf"),
        ("./starts-its-ranks", "./starts-its-ranks"),
    ] {
        let text = translated(&format!("#!/bin/sh\n#SBATCH -n 4\n{line}\n"));
        assert!(text.contains(&format!("command = \"{command}\"\nlauncher = \"none\"")), "{text}");
    }
}

#[test]
fn a_script_that_keys_cannot_express_is_run_whole_with_the_reason() {
    for (body, reason) in [
        ("srun ./mesh\nsrun ./solve", "it starts more than one program"),
        ("for seed in 1 2; do ./app $seed; done", "in a branch, a loop or a function"),
        ("./app *.dat", "*.dat needs a shell"),
        ("./app $1", "${1} needs a shell"),
        ("./app $(sed -n ${SLURM_ARRAY_TASK_ID}p list)", "list) needs a shell"),
        ("mkdir out$SLURM_ARRAY_TASK_ID\n./app", "each element of its array"),
        ("OUT=out$SLURM_ARRAY_TASK_ID\nmkdir $OUT\n./app", "its preparations need a shell"),
        ("N=$SLURM_ARRAY_TASK_ID\nsource case.sh\n./app", "its preparations need a shell"),
        ("N=$SLURM_ARRAY_TASK_ID\nexport N\nmodule purge\n./app", "its preparations need a shell"),
        ("set -a\nN=$SLURM_ARRAY_TASK_ID\nmodule purge\n./app", "in a shell"),
        ("if [ -f done ]; then exit; fi\n./app", "it may exit before its program"),
        ("A=3 ./app $A", "a variable on its program's line needs a shell"),
        ("trap 'cp state ..' EXIT\n./app", "it has a trap"),
        ("./app <<END\nrun\nEND", "input needs a shell"),
    ] {
        let text = translated(&format!("#!/bin/bash -l\n#SBATCH -a 3-4\n{body}\n"));
        assert!(text.contains(r#"command = ["bash", "-l", "{here}/job.sh"]"#), "{text}");
        assert!(text.contains(reason) && text.contains(r#"TASK_ID = "{n}""#), "{text}");
    }
}

#[test]
fn what_the_shell_or_the_allocation_decides_is_kept_or_listed() {
    for (script, expected) in [
        ("#!/bin/sh -e\ncp a b || exit\n./app", "them.\nset -e\ncp a b"),
        ("#!/bin/sh\nset -a\n. /vars\nset +a\n./app", "them.\nset -a\n. /vars\nset +a"),
        ("#!/bin/sh\n. vars\n./app $B $HOME", "If a sourced file sets B,"),
        ("#!/bin/sh\n#SBATCH -N 2 --exclusive\nmpirun ./app", "Set resources.ranks-per-node"),
        ("#!/bin/sh\n#SBATCH --input=list\n./app", "cannot say this --input"),
    ] {
        let text = translated(script);
        assert!(text.contains(expected), "{text}");
    }
}
