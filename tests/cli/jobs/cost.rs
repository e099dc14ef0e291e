//! What a run has cost, and the most that it can cost.

use serde_json::{Value, json};

use super::Project;
use crate::cluster::{Cluster, Site};

fn seconds(cost: &Value, field: &str) -> f64 {
    3600.0 * cost[field].as_f64().unwrap_or_else(|| panic!("no {field} in {cost:#}"))
}

impl Project<'_> {
    fn cost(&self, run: &str) -> Value {
        self.sh(&format!("rankwise report {run} --json")).json()["cost"].take()
    }
}

#[test]
fn a_report_counts_every_attempt_and_each_point_of_a_study() {
    let project = Project::here(
        "command = 'work {x}'\nsweep = { x = [1, 2], seed = [1, 2] }\nresources = { cores-per-rank = 1, time = '1h' }",
    );
    project.program("work", "sleep 0.4; test $1 = 1 -o -e mended").sh("rankwise run job.toml");
    let first = project.cost("");
    let failed = seconds(&first["points"][1], "node_hours");
    assert!(failed >= 0.8 && first["points"][1]["params"] == json!({"x": "2"}), "{first:#}");
    assert_eq!(first["unsuccessful"]["node_hours"], first["points"][1]["node_hours"]);
    assert_eq!(first["next_request"]["time_s"], Value::Null);

    project.ok("touch mended; rankwise resume; rankwise report --html page.html > text");
    let cost = project.cost("");
    assert_eq!(cost["lost_to_restarts"], first["unsuccessful"]);
    assert_eq!(cost["requested"], json!({"node_hours": 6.0, "core_hours": 6.0, "gpu_hours": 0.0}));
    assert!(
        seconds(&cost, "core_hours") >= 2.4 && cost["core_hours"] == cost["node_hours"],
        "{cost:#}"
    );
    assert!(cost["idle"]["core_share"].as_f64() > Some(0.5), "{cost:#}");
    assert_eq!(project.listed("cost")[0]["node_hours"], cost["node_hours"]);
    for shown in ["text", "page.html"].map(|file| project.read(file)) {
        for part in ["node-hours", "lost to restarts", "Next time, request time = "] {
            assert!(shown.contains(part), "no {part} in {shown}");
        }
    }
}

#[test]
fn advice_on_memory_covers_a_peak_between_two_samples() {
    let project = Project::here("command = 'spike'\nresources.memory = '64G'");
    project.program("spike", "text=$(head -c 100M /dev/zero | tr '\\0' x); unset text; sleep 1.5");
    project.ok("rankwise run job.toml");
    let memory = &project.cost("")["next_request"]["memory_mib"];
    assert!(
        memory["peak"].as_f64() > Some(100.0) && memory["advised"].as_u64() <= Some(2048),
        "{memory}"
    );
}

#[test]
fn a_dry_run_gives_the_most_that_a_job_or_a_script_can_cost() {
    let project = Project::here(
        "command = 'train {x}'\nsweep.x = [1, 2, 3]\n\
         resources = { nodes = 2, ranks-per-node = 4, cores-per-rank = 8, gpus-per-rank = 1 }",
    );
    project.write(
        "job.sh",
        "#!/bin/bash\n#SBATCH -N 2 --ntasks-per-node 4 -c 2 -t 30 --array 1-10\nsrun app\n",
    );
    let mut messages = String::new();
    for (arguments, expected) in [
        ("job.toml --time 2h --attempts 5", json!([60.0, 1920.0, 240.0])),
        ("job.toml --time 2h --exclusive", json!([12.0, null, null])),
        ("job.toml", json!([null, null, null])),
        ("job.sh", json!([10.0, 80.0, 0.0])),
        ("--time 3h job.sh", json!([60.0, 480.0, 0.0])),
    ] {
        let cost =
            project.sh(&format!("rankwise submit --dry-run --json {arguments}")).json()["cost"]
                .take();
        assert_eq!(
            json!([cost["node_hours"], cost["core_hours"], cost["gpu_hours"]]),
            expected,
            "{arguments}"
        );
        let ran = project.sh(&format!("rankwise submit --dry-run {arguments}"));
        assert!(!ran.stdout.contains("hours"), "{ran:?}");
        messages.extend(ran.stderr.split_inclusive('\n').filter(|line| line.contains("hours")));
    }
    insta::assert_snapshot!(messages);
}

#[test]
#[ignore = "needs Slurm with accounting"]
fn the_cost_agrees_with_slurms_accounting() {
    Cluster::with_cgroups(|cluster| {
        let project = Project::on(cluster, "command = 'sleep 2'\nresources.time = '2m'");
        project.write("job.sh", "#!/bin/bash\n#SBATCH -N 2 -n 3 --gpus 3 -t 4\nsrun sleep 2\n");
        let runs = [
            ("whole", "--exclusive -g 1 job.toml"),
            ("spread", "-N 2 -n 2 -g 1 job.toml"),
            ("script", "job.sh"),
        ];
        let most = project.sh("rankwise submit --dry-run --json --exclusive -g 1 job.toml").json();
        for (name, arguments) in runs {
            project.ok(&format!("rankwise submit --name {name} {arguments}"));
        }
        for (name, _) in runs {
            project.ok(&format!("rankwise status {name} --wait"));
            let job = project.sh(&format!("rankwise status {name} --json")).column("tasks", "job");
            let sacct = format!("sacct -XnP -j {} -o", job[0].as_str().unwrap());
            let line = project.ok(&format!(
                "await '{sacct} State | grep COMPLETED'; {sacct} ElapsedRaw,TimelimitRaw,AllocTRES"
            ));
            let [elapsed, minutes, resources] = line.split('|').collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            let [elapsed, minutes] = [elapsed, minutes].map(|it| it.parse::<f64>().unwrap());
            let cost = project.cost(name);
            for (field, resource) in
                [("node_hours", "node="), ("core_hours", "cpu="), ("gpu_hours", "gres/gpu=")]
            {
                let count = resources.split(',').find_map(|it| it.strip_prefix(resource));
                let count: f64 = count.unwrap().parse().unwrap();
                let requested = seconds(&cost["requested"], field);
                assert_eq!(requested.round(), count * minutes * 60.0, "{name}: {line}: {cost:#}");
                // Slurm counts whole seconds, and its job outlasts the task's last line.
                let held = seconds(&cost, field) / count;
                assert!((2.0..=elapsed + 1.0).contains(&held), "{name}: {line}: {cost:#}");
                if name == "whole" {
                    assert_eq!(seconds(&most["cost"], field).round(), requested.round());
                }
            }
        }
    });
}

#[test]
#[ignore = "needs Slurm"]
fn a_job_costs_whole_cores_and_the_time_of_its_prolog() {
    let hook = format!(
        "{}\nprintf '#!/bin/sh\\nsleep 3\\n' > \"$DIR/slow\"; chmod +x \"$DIR/slow\"; echo \"Prolog=$DIR/slow\" >> \"$SLURM_CONF\"",
        include_str!("sites/mixed.sh")
    );
    Site { nodes: 5, has_cgroups: false, hook: &hook, ..Site::with("") }.run(|cluster| {
        let project = Project::on(cluster, "");
        // Three of Slurm's CPUs take two cores of two threads each.
        project.write("job.sh", "#!/bin/bash\n#SBATCH -p small -c 3 -t 60\nsleep 0.5\n");
        project.ok("rankwise submit job.sh; rankwise status --wait");
        let cost = project.cost("");
        assert_eq!(
            cost["requested"],
            json!({"node_hours": 1.0, "core_hours": 2.0, "gpu_hours": 0.0})
        );
        assert!(seconds(&cost, "node_hours") >= 2.0, "{cost:#}");
        assert!(
            project.ok("rankwise report").contains("Next time, request #SBATCH --time=0:05:00")
        );
    });
}

#[test]
fn the_peak_memory_includes_a_process_that_lives_between_two_samples() {
    let project = Project::here(
        "command = ['sh', '-c', 'sleep 0.3; dd if=/dev/zero of=/dev/null bs=100M count=1; sleep 0.1']",
    );
    let peak = project
        .ok(r#"rankwise run job.toml --run-dir r; grep -rhoP 'peak_resident_mib":\K\d+' r/tasks"#);
    assert!((100..200).contains(&peak.parse::<u32>().unwrap()), "{peak}");
}
