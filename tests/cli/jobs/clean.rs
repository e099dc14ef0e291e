//! `rankwise clean` deletes what it has shown, and nothing else.

use super::Project;

/// Answers the question at a terminal once the shell code in `$1` has run.
const AT_TERMINAL: &str = r#"rm -f screen; { await grep -F y/N screen; eval "$1" &>/dev/null; echo "$2"; } |
    script -qefc "rankwise clean $3" screen >/dev/null"#;

#[test]
fn by_default_only_false_starts_go_and_only_when_told() {
    let project = Project::here("");
    project.sh("rankwise run --name typo -- false; rankwise run --name good -- true
        rankwise run --name partly --sweep x=0,1 -- test {x} = 0
        rankwise run --name output -- touch {output}/result /missing/file
        rankwise run --name saved -- touch {checkpoint}/state /missing/file; rankwise watch -- false");
    let shown = project.sh("yes | rankwise clean");
    assert_eq!(shown.stdout.lines().count(), 2, "{shown:?}");
    assert!(shown.stdout.contains("typo") && shown.stdout.contains("KiB"), "{shown:?}");
    assert!(shown.stderr.contains("Nothing was deleted"), "{shown:?}");
    assert_eq!(project.listed("name").len(), 6);

    project.ok("rankwise clean --yes; rankwise clean --yes --older-than 1d");
    assert_eq!(project.listed("name"), ["false", "saved", "output", "partly", "good"]);
    project.ok("rankwise clean --yes good output");
    assert_eq!(project.listed("name"), ["false", "saved", "partly"]);
    project.ok("await 'rankwise clean --yes --older-than 1s; test -z \"$(ls rankwise-runs)\"'");
}

#[test]
fn a_name_that_several_runs_have_or_a_part_of_a_run_is_refused() {
    let project = Project::here("");
    project
        .with_queue()
        .ok("rankwise run -- true; rankwise run -- true; rankwise submit -s x=1,2 -- echo {x}");
    for (name, cause) in [
        ("true", "true stands for 2 runs"),
        ("rankwise-runs", "stands for 3 runs"),
        ("1_0", "only one task"),
        ("nothing", "holds no run named"),
    ] {
        let ran = project.sh(&format!("rankwise clean --yes {name}"));
        assert!(ran.code == Some(2) && ran.stderr.contains(cause), "{ran:?}");
    }
    assert_eq!(project.listed("name").len(), 3);
}

#[test]
fn a_run_that_is_going_or_may_be_is_never_deleted() {
    let project = Project::here("");
    project.with_queue().program("long", "touch started-$1; await test -e stop");
    project.write("queue", "1|PENDING|Priority\n").ok(
        "rankwise run --run-dir rankwise-runs/before -- true
         rankwise submit --run-dir rankwise-runs/queued -- true
         rankwise run --run-dir rankwise-runs/local -- long job &>/dev/null &
         rankwise watch --run-dir rankwise-runs/watched -- long watch &>/dev/null &
         await test -e started-job -a -e started-watch -a -e rankwise-runs/watched/entries/*[0-9].jsonl
         rankwise clean --yes queued local watched 2> going; echo $? >> going
         rm queue; rankwise clean --yes queued 2> silent; touch stop; wait",
    );
    assert_eq!(
        project.read("going"),
        "queued is kept, since it is still pending.\nlocal is kept, since it is still running.\n\
         watched is kept, since it is still running.\nThere is nothing to delete.\n1\n"
    );
    assert!(project.read("silent").contains("cannot be told whether it is still going"));
    assert_eq!(project.listed("name").len(), 4);
}

#[test]
fn the_answer_counts_only_for_runs_that_are_as_they_were_shown() {
    let project = Project::here("");
    project.program("at-terminal", AT_TERMINAL);
    project.sh("rankwise run --name mended -- test -e mended; rankwise run --name typo -- false");
    project.ok("at-terminal : n; at-terminal : ''");
    assert_eq!(project.listed("name"), ["typo", "mended"]);
    project.ok("at-terminal 'touch mended; rankwise resume mended' y");
    assert!(project.read("screen").contains("it has been resumed meanwhile"));
    assert_eq!(project.listed("name"), ["mended"]);
}

#[test]
fn the_users_own_files_and_the_targets_of_links_stay() {
    let project = Project::here(
        "command = ['save', '{output}', '{checkpoint}']\n\
         setup = 'true'\noutput-dir = 'outputs'",
    );
    project.program("save", r#"touch "$1/result"; ln -s "$PWD/data" "$2/data""#);
    project.ok("mkdir data mine; touch data/input mine/notes
        RANKWISE_LOG=debug rankwise run job.toml --run-dir mine; rankwise run --run-dir mine -- true
        rankwise run --run-dir plain -- true; rankwise watch --run-dir watched -- true
        for run in plain watched; do
            mkdir -p $run/{checkpoints/0,code,latest,debug,diffs}; touch $run/{checkpoints/0,code,latest,debug,diffs}/own
        done
        rankwise run --run-dir archive -- false; mkdir rankwise-runs; ln -s ../archive rankwise-runs/linked
        rankwise clean --yes mine/run.json plain watched && rankwise clean --yes");
    assert_eq!(project.sh("rankwise clean --yes linked/").code, Some(1));
    assert_eq!(project.ok("ls data outputs/*/0.1 | grep -v : | xargs"), "input result");
    assert_eq!(project.ok("ls mine | sed 's/^[0-9]*T.*/LATER/' | xargs"), "LATER notes");
    assert_eq!(
        project.ok("find plain watched -type f -printf '%f\\n' | uniq -c | xargs"),
        "10 own"
    );
    project.ok("rankwise status mine; rankwise status linked");
}

#[test]
fn a_run_that_has_ever_had_a_result_is_no_false_start() {
    let project = Project::here("name = 'dropped'\ncommand = 'test {x} = 1'\nsweep.x = [1]");
    project.write("job.sh", "#!/bin/sh\necho GFLOPS 123; false\n");
    project.sh(r#"rankwise run job.toml; sed -i 's/\[1\]/[2]/' job.toml; rankwise resume --update
        rankwise run --name again -- sh -c 'mkdir once && touch "$0/model"' {checkpoint}; rankwise resume --task 0
        rankwise run --metric 'loss=loss (.+)' -- sh -c 'echo loss 0.3; false'
        rankwise run job.sh"#);
    assert!(project.sh("rankwise clean --yes").stderr.contains("nothing to delete"));
    assert!(project.ok("rankwise list").contains("1 succeeded, 1 failed"));
    assert_eq!(project.ok("rankwise clean again --yes >&2; ls rankwise-runs | wc -l"), "3");
}

#[test]
fn neither_a_run_inside_another_nor_a_namesake_of_a_directory_is_harmed() {
    let project = Project::here("");
    project.program("work", "touch ~/started$1; await test -e ~/go");
    let ran = project.sh(
        "rankwise run --name old --run-dir lj -- true
        (cd lj/tasks/0.1/output; rankwise run -- work 1) & rankwise run --name lj -- work 2 &
        await test -e started1 -a -e started2
        for command in 'cancel lj' 'clean lj --yes' 'clean ./lj --yes'; do rankwise $command; echo $?; done
        touch go; wait",
    );
    assert_eq!(ran.stdout, "2\n2\n1\n", "{ran:?}");
    assert!(
        ran.stderr.contains("Write ./lj or") && ran.stderr.contains("hold another run"),
        "{ran:?}"
    );
}
