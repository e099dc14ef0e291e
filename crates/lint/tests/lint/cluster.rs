//! The rules that need Slurm's version or its limits.

use std::time::Duration;

use itertools::Itertools;
use rankwise_jobs::sbatch::Release;
use rankwise_jobs::scheduler::{Limits, NodeSize, PartitionLimits};

use crate::{findings_with, script, summary};

#[test]
fn some_mistakes_belong_to_some_releases() {
    let with_cpus =
        script("#SBATCH -N1 -n4 -c8 -o logs/out\n#SBATCH --gres=gpu:1 --gpus-per-node=1\nsrun app");
    let with_variable = script("#SBATCH -N1 -n4\nexport SRUN_CPUS_PER_TASK=8\nsrun app");
    for (release, script, expected) in [
        (Release(21, 8), &with_cpus, "warning[missing-directory]:2 info[conflicting-options]:3"),
        (Release(23, 2), &with_cpus, "info[conflicting-options]:3 warning[cpus-not-inherited]:4"),
        (Release(26, 5), &with_cpus, "error[conflicting-options]:3"),
        (Release(22, 5), &with_variable, "info[cpus-not-inherited]:3"),
        (Release(23, 11), &with_variable, "warning[cpus-not-inherited]:3"),
    ] {
        let limits = Limits { release: Some(release), ..Limits::default() };
        assert_eq!(summary(&findings_with(script, &limits, None)), expected, "{release}");
    }
}

fn cluster() -> Limits {
    let partition = |name: &str, gpus| PartitionLimits {
        name: name.to_owned(),
        is_default: gpus == 0,
        max_time: Some(Duration::from_secs(7200)),
        max_nodes: None,
        nodes: vec![NodeSize { cpus: 112, cores: 56, gpus, mebibytes: 256_000 }; 4],
    };
    let partitions = vec![partition("cpu", 0), partition("gpu", 4)];
    Limits { max_array_size: Some(1001), partitions, ..Limits::default() }
}

#[test]
fn a_request_is_compared_with_its_partition() {
    let requests = [
        "-p gpus",
        "--gres=gpu:1",
        "-p gpu --gpus-per-node=8",
        "-p cpu,gpu -N5",
        "-t 1-0",
        "--mem=300G",
        "--ntasks-per-node=8 -c8 --hint=nomultithread",
        "--array=1-1001",
        "-N4 --ntasks-per-node=4 -c2",
    ];
    let findings = requests.map(|options| {
        let findings = findings_with(&script(&format!("#SBATCH {options}")), &cluster(), None);
        findings.into_iter().exactly_one().unwrap()
    });
    insta::assert_snapshot!(findings.iter().join("\n"));
}

#[test]
fn a_request_that_fits_or_that_goes_elsewhere_passes() {
    for options in [
        "-p gpu -N4 --ntasks-per-node=4 -c28 --gpus-per-task=1 --mem=0 -t 2:00:00 --array=0-1000",
        "-p cpu,gpu --gres=gpu:4",
        "-N4 --ntasks-per-node=4 --mem=200G",
        "-M other -p large -N100",
    ] {
        assert_eq!(
            findings_with(&script(&format!("#SBATCH {options}")), &cluster(), None),
            [],
            "{options}"
        );
    }
}
