//! Each task records the code that it ran.

use rankwise_model::job::CodeVersion;

use super::Project;

const COMMIT: &str = "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m x";

/// A repository whose job runs `main.sh` for `i` from 0 to 3, one task after the other. That
/// script runs `lib.sh`, and then the commands that are given.
fn repository(commands: &str) -> Project<'static> {
    let project = Project::here("command = 'bash main.sh {i}'\nat-once = 1\nsweep.i = '0-3'");
    project.write("main.sh", &format!("source lib.sh\n{commands}\ntrue\n"));
    project.write("lib.sh", "echo v1\n").write("results.csv", "").write("log.txt", "");
    project.ok(&format!("git init -q; git add .; {COMMIT}"));
    project
}

fn versions(project: &Project) -> Vec<CodeVersion> {
    let tasks = project.tasks().into_iter();
    tasks.map(|task| serde_json::from_value(task.0["code"].clone()).unwrap()).collect()
}

/// Returns for each task after the first whether it ran other code than the task before it.
fn changes(project: &Project) -> Vec<bool> {
    versions(project).windows(2).map(|pair| !pair[0].is_same_code(&pair[1])).collect()
}

#[test]
#[ignore = "needs git"]
fn an_edit_during_a_sweep_is_recorded_with_a_private_diff_that_applies() {
    // The edit keeps the file's size and inode.
    let project = repository("[ $1 = 1 ] && echo 'echo v2' > lib.sh");
    project.ok("rankwise run job.toml");
    assert_eq!(changes(&project), [false, true, false]);
    let last = versions(&project).remove(3);
    assert_eq!(last.commit.unwrap(), project.ok("git rev-parse HEAD"));
    assert_eq!(
        project.ok("cd rankwise-runs/*/diffs; stat -c '%a %n' *"),
        format!("600 {}.diff", last.diff.unwrap())
    );
    let restored = "git checkout -q lib.sh; git apply rankwise-runs/*/diffs/*; cat lib.sh";
    assert_eq!(project.ok(restored), "echo v2");
}

#[test]
#[ignore = "needs git"]
fn tracked_results_and_commits_that_change_no_source_are_no_change() {
    let project = repository(&format!(
        "echo $1 | tee -a results.csv log.txt; touch lib.sh; [ $1 != 0 ] && {COMMIT} -a"
    ));
    project.ok("echo 'echo edited before' > lib.sh; rankwise run job.toml");
    assert_eq!(changes(&project), [false; 3]);
    let versions = versions(&project);
    assert_ne!(versions[0].commit, versions[3].commit);
    assert!(versions[0].diff.is_some() && versions[3].diff.is_none());
}

#[test]
#[ignore = "needs git"]
fn the_repository_is_only_read_also_while_its_index_is_locked() {
    let project = repository("");
    let listing = "find .git -printf '%p %s %C@\n' | sort";
    let before = project.ok(&format!("touch main.sh; echo >> lib.sh; {listing}"));
    project.ok("rankwise run job.toml");
    assert_eq!(project.ok(listing), before);
    project.ok("touch .git/index.lock; rankwise run job.toml");
    assert!(versions(&project)[0].diff.is_some());
}

#[test]
fn without_git_the_commit_and_the_scripts_hash_are_recorded() {
    let project = Project::here("command = 'env A=1 bash a.sh {i}'\nat-once = 1\nsweep.i = '0-2'");
    project.program("git", "exit 127");
    project.write("a.sh", "[ $1 != 1 ] || sed -i s/v1/v2/ a.sh # v1\n");
    let commit = "0123456789abcdef0123456789abcdef01234567";
    project.write(".git/HEAD", "ref: refs/heads/main\n");
    project.write(".git/packed-refs", &format!("# pack-refs\n{commit} refs/heads/main\n"));
    project.ok("rankwise run job.toml");
    assert_eq!(changes(&project), [false, true]);
    let last = versions(&project).remove(2);
    assert_eq!(last.commit.as_deref(), Some(commit));
    assert_eq!(last.files["a.sh"], project.ok("sha256sum a.sh | cut -d' ' -f1"));
    assert!(last.libraries.keys().any(|soname| soname.starts_with("libc.")), "{last:?}");
}

#[test]
fn staged_programs_and_templates_are_the_same_code_in_every_task() {
    let project = Project::here(
        "command = 'bash {input}/t.sh {input}/app'\ntemplates = ['t.sh']\nsweep.i = '0-1'\n\
         stage = { inputs = ['bin/app'], scratch = 'SCRATCH' }",
    );
    project.program("app", "").write("t.sh", "echo {i}; \"$1\"\n").ok("rankwise run job.toml");
    let versions = versions(&project);
    assert_eq!(versions[0], versions[1]);
    assert!(["{input}/app", "{input}/t.sh"].iter().all(|key| versions[0].files.contains_key(*key)));
}

#[test]
fn a_rebuilt_library_of_the_project_is_a_change() {
    let project = Project::here("command = './app {i}'\nat-once = 1\nsweep.i = '0-2'");
    project.write("v.c", "int version(void) { return V; }\n");
    project.write(
        "app.c",
        r#"int version(void), system(const char *);
           int main(int count, char **arguments) {
               if (arguments[1][0] == '1') system("mv new.so libv.so");
               return !version();
           }"#,
    );
    project.ok("cc -shared -fPIC -DV=1 v.c -o libv.so; cc -shared -fPIC -DV=2 v.c -o new.so
         cc app.c -o app -L. -lv '-Wl,-rpath,$ORIGIN'; rankwise run job.toml");
    assert_eq!(changes(&project), [false, true]);
}

fn code_changed(project: &Project) -> String {
    project.ok("rankwise report | grep 'versions of the code' || true")
}

#[test]
#[ignore = "needs git"]
fn a_tracked_settings_file_that_every_task_writes_is_no_change_but_an_edit_beside_it_is() {
    let project = repository("echo $1 > best.yaml; [ $1 = $EDITOR_TASK ] && echo lr >> model.yaml");
    project.ok(&format!("touch best.yaml model.yaml; git add .; {COMMIT}"));
    project.ok("EDITOR_TASK=9 rankwise run job.toml");
    assert_eq!(code_changed(&project), "");
    project.ok("EDITOR_TASK=1 rankwise run job.toml");
    let found = code_changed(&project);
    let expected = "tasks 0-1 ran version 1; \
                    tasks 2-3 ran version 2, which differs in the uncommitted changes to model.yaml";
    assert!(found.contains(expected) && !found.contains("best.yaml"), "{found}");
}

#[test]
#[ignore = "needs git"]
fn source_code_that_is_edited_during_every_task_is_still_a_change() {
    let project = repository("echo \"# $1\" >> lib.sh");
    project.ok("rankwise run job.toml");
    assert!(code_changed(&project).contains("4 versions"));
}

#[test]
#[ignore = "needs git"]
fn an_edit_to_a_frozen_template_is_no_change_and_one_to_a_tracked_deck_is() {
    let project = repository("[ $1 = 0 ] && echo >> in.template; [ $1 = 2 ] && echo >> melt.lmp");
    project.ok(&format!(
        "touch in.template melt.lmp; sed -i \"1i templates = ['in.template']\" job.toml
         git add .; {COMMIT}; rankwise run job.toml"
    ));
    assert_eq!(changes(&project), [false, false, true]);
}
