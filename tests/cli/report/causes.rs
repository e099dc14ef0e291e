//! Faults that are planted in real jobs, and come back as causes. The GPU is NVML's stand-in.

use rankwise_testkit::{Machine, WORKING_GPU, build_stand_in, write_sysfs};

use super::{Folder, RATE};

/// Runs three repeats. Each runs `script` with its number as `$1`, and then waits to be sampled.
fn run(folder: &Folder, name: &str, keys: &str, script: &str) {
    let sampled = r#"until [ "$(cat "$RANKWISE_ATTEMPT"/entries/*.samples.jsonl 2>/dev/null | grep -c '"source":{"gpu"')" -ge 3 ]; do sleep 0.05; done"#;
    folder.write("task.sh", format!("rate=$((100 + $1)); {script}\n{sampled}\necho rate $rate"));
    folder.write(
        "job.toml",
        format!("command = 'sh task.sh {{repeat}}'\nrepeats = 3\nat-once = 1\n{keys}\n{RATE}"),
    );
    let ran = folder.sh(&format!("LD_LIBRARY_PATH=$PWD STAND_IN_NVML=$PWD RANKWISE_SYSROOT=$PWD rankwise run job.toml --run-dir {name}"));
    assert_eq!(ran.code, Some(0), "{ran:#?}");
}

fn with_gpu() -> Folder {
    let folder = Folder::new();
    build_stand_in("nvml", &folder.path(""), "libnvidia-ml.so.1");
    let cpus = rankwise_linux::affinity::widest().unwrap().iter().last().unwrap() + 1;
    write_sysfs(&Machine::new([1, 1, 1, cpus, 1]).topology, &folder.path(""));
    folder.write("gpu0", WORKING_GPU);
    folder
}

#[test]
fn a_repeat_that_was_throttled_is_told_from_the_others() {
    let folder = with_gpu();
    run(&folder, "hot", "", "if [ $1 = 2 ]; then rate=60; echo reasons 32 >>gpu0; fi");
    let [found] = &folder.report("hot").found("slow-repeat")[..] else {
        panic!("{:#?}", folder.report("hot"))
    };
    assert!(found.starts_with("task 2: rate is 60.00 MB/s, 40% worse than the others' median of 100.5. What differed: throttled by heat"), "{found}");
}

#[test]
fn a_healthy_run_raises_nothing_and_a_narrow_link_explains_a_regression() {
    let folder = with_gpu();
    run(&folder, "healthy", "", "");
    let healthy = folder.report("healthy");
    assert_eq!(
        (&healthy.json()["severity"], healthy.column("findings", "code")),
        (&"info".into(), vec![])
    );

    run(
        folder.write("gpu0", format!("{WORKING_GPU}width 4\n")),
        "narrow",
        "",
        "rate=$((rate - 30))",
    );
    let narrow = folder.report("narrow --baseline healthy");
    assert!(
        narrow.code == Some(1)
            && narrow.found("regression")[0].contains("a narrow PCIe link, x4 against x16"),
        "{narrow:#?}"
    );
}

#[test]
fn a_slow_repeat_under_the_same_conditions_says_so() {
    let folder = Folder::new();
    let found = folder
        .run_with_rates("run", &["100", "50", "101", "99"])
        .report("run")
        .found("slow-repeat");
    assert_eq!(
        found,
        [
            "task 1: rate is 50.00 MB/s, 50% worse than the others' median of 100.0. Nothing that was recorded differed, \
             apart from the number that the job passes to each repeat"
        ]
    );
}

#[test]
fn ranks_that_share_a_core_explain_a_poor_point() {
    let folder = Folder::new();
    let cpu = rankwise_linux::affinity::own().unwrap().first().unwrap();
    let seen = r#"until grep -qs '"rank":{' "$RANKWISE_ATTEMPT"/entries/*; do sleep 0.05; done; echo rate 100"#;
    let job = "command = 'sh task.sh'\nscaling = 'weak'\nlauncher = 'direct'\nbind = false\n[sweep]\nranks = [1, 2]\n";
    folder
        .write("task.sh", seen)
        .write("job.toml", format!("{job}{RATE}"))
        .sh(&format!("taskset -c {cpu} timeout 60 rankwise run job.toml"));
    let found = folder.report("").found("poor-scaling");
    assert!(
        found[0].contains("efficiency of 50.0% against ranks=1, below the limit of 70%. What differed: shared cores"),
        "{found:?}"
    );
}
