//! Nothing from a private file or from `[env]` becomes readable by others.

use super::Project;

/// Lists the files of the run that have the secret, and that the group or others may read.
const LEAKS: &str = "grep -rl sekret run | xargs -rI{} find {} -perm /044";

#[test]
fn what_the_setup_and_the_command_print_of_env_stays_private() {
    let project = Project::here(
        "command = ['bash', '-xc', 'true $TOKEN']\nsetup = ['bash', '-xc', 'true $TOKEN']\nenv.TOKEN = 'sekret'",
    );
    project.ok("umask 022; rankwise run job.toml --run-dir run");
    assert_eq!(
        project.ok("grep -rl sekret run | sort"),
        "run/env.json\nrun/setup.log\nrun/tasks/0.1/log"
    );
    assert_eq!(project.ok(LEAKS), "");
}

#[test]
fn a_token_that_a_public_source_file_reads_stays_private() {
    let project = Project::here("command = 'printenv TOKEN'\nsource = 'env.sh'");
    project.write("env.sh", ". ./token").write("token", "export TOKEN=sekret");
    project.ok("umask 022; chmod -R a+rX .; chmod go= token; rankwise run job.toml --run-dir run");
    assert_eq!((&*project.read("run/tasks/0.1/log"), &*project.ok(LEAKS)), ("sekret\n", ""));
}

#[test]
fn a_record_is_as_private_as_the_files_that_its_job_came_from() {
    for private in ["job.toml", "keys/deck", "keys", "env.sh"] {
        let project =
            Project::here("command = 'echo sekret'\ntemplates = 'keys/deck'\nsource = 'env.sh'");
        project.write("keys/deck", "sekret").write("env.sh", "true");
        project.ok(&format!(
            "umask 022; chmod -R a+rX .; chmod go= {private}; rankwise run job.toml --run-dir run"
        ));
        assert_eq!(project.ok("grep -rl sekret run | wc -l"), "4");
        assert_eq!(project.ok(LEAKS), "", "{private}");
    }
}

#[test]
fn a_record_of_public_files_can_be_shared() {
    let project = Project::here("command = 'echo hello'");
    project.ok("umask 022; chmod -R a+rX .; rankwise run job.toml --run-dir run");
    assert_eq!(project.ok("find run ! -perm -044"), "run/env.json");
}
