//! Job files of many values, keys or bytes.

use itertools::Itertools;

use super::Project;
use crate::Ran;

/// Runs `submit --dry-run` with a heap of 20 times the file's size, beyond a fixed allowance.
fn preview_in_little_memory(lines: &str) -> Ran {
    const ALLOWANCE_KIB: usize = 20 << 10;
    let project = Project::here(&format!("command = 'true'\n{lines}\n"));
    let limit = ALLOWANCE_KIB + 20 * lines.len() / 1024;
    project.sh(&format!("ulimit -d {limit}; rankwise submit --dry-run --json job.toml"))
}

#[test]
fn a_large_job_file_of_any_shape_takes_at_most_20_times_its_size() {
    let many = |text: &str| text.repeat(200_000);
    for (lines, tasks) in [
        (format!("[sweep]\na = [{}]", many("1,")), 200_000),
        (
            format!(
                "sweep = {{ 'b' = [1], \"a\" = [\n{}] }}",
                many("  .5, # c\n").replace('.', "0.")
            ),
            200_000,
        ),
        (format!("cases = [{}]", many("{a=1},")), 200_000),
        (many("[[cases]]\na=1\n"), 200_000),
        (many("\n\n#\n \n#\n"), 1),
        ((0..3000).map(|at| format!("metrics.m{at}.pattern = 'a=(\\S+)'\n")).join(""), 1),
        (format!("env.A = '{}'", many("a long string ")), 1),
    ] {
        let ran = preview_in_little_memory(&lines);
        assert_eq!(ran.json()["tasks"], tasks, "{:.40}", lines);
    }
}

#[test]
fn a_job_file_past_a_limit_is_refused_before_it_fills_the_memory() {
    let numbered = |line: &str| (0..200_000).map(|at| line.replace('N', &at.to_string())).join("");
    let too_many_tokens = "can have at most 50000 keys, values and punctuation marks";
    for (lines, expected) in [
        (format!("metrics.m.pattern = '({})'", "a".repeat(2_000_000)), "at most 4096 bytes"),
        (
            format!("[sweep]\na = [{}]", "1,".repeat(1_000_001)),
            "job.toml:3: this makes over 1000000 tasks",
        ),
        (format!("[env]\n{}", numbered("AN=1\n")), too_many_tokens),
        (numbered("[tN]\n"), too_many_tokens),
        (format!("cases = [{{{}}}]", numbered("aN=1,")), too_many_tokens),
        ("[".repeat(1_000_000), too_many_tokens),
        (format!("cases = [{}]", numbered("{aN=1},")), "at most 25000 different names"),
        (
            format!("setup = '{}'", "a ".repeat(1_000_000)),
            "job.toml:2: this key can have at most 25000 words",
        ),
        (format!("modules = '{}'", "a ".repeat(1_000_000)), "at most 25000 words"),
        (format!("sweep.a = '{}1'", "1,".repeat(900_000)), "at most 25000 ranges"),
    ] {
        let ran = preview_in_little_memory(&lines);
        assert!(ran.code == Some(2) && ran.stderr.contains(expected), "{lines:.40}: {ran:?}");
    }
}

#[test]
fn a_mistake_far_down_a_long_list_is_refused_with_its_line() {
    let values = "1, # one\n\n".repeat(5000);
    let rows = "[[cases]]\nranks = 1\n".repeat(5000);
    for (lines, expected) in [
        (format!("sweep.ranks = [\n{values}0]"), "job.toml:10003: ranks sets the resource"),
        (format!("sweep.a = [\n{values}1 2]"), "job.toml:10003: "),
        (format!("sweep.a = [\n{values}name = 'x'"), "job.toml:2: this list is not closed"),
        (format!("sweep.a = [\n{values}]\nnam = 'x'"), "job.toml:10004: the key 'nam' is unknown"),
        (format!("{rows}[[cases]]\nranks = 0"), "job.toml:10003: ranks sets the resource"),
        (format!("{rows}[resources]\nrank = 1"), "job.toml:10003: the key 'rank' is unknown"),
        (
            format!("{rows}[[cases]]\n[env]\nA = '{{b}}'\n[[cases]]\nb = 1"),
            "job.toml:10004: {b} has no value in row 1",
        ),
    ] {
        let ran = preview_in_little_memory(&lines);
        assert!(ran.code == Some(2) && ran.stderr.contains(expected), "{expected}: {ran:?}");
    }
}
