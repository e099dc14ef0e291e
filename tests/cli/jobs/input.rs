//! A mistake in a job is reported before anything runs, with its location and the likely fix.

use super::Project;

/// Returns the message with which `rankwise ARGUMENTS` is refused, before it has done anything.
fn refusal(project: &Project, arguments: &str) -> String {
    let ran = project.sh(&format!("rankwise {arguments}"));
    assert_eq!(ran.code, Some(2), "{arguments}: {ran:?}");
    assert!(!project.path("ran").exists() && !project.path("rankwise-runs").exists());
    ran.stderr.replace(project.path("").to_str().unwrap().trim_end_matches('/'), "/project")
}

#[test]
fn bad_job_files_are_refused_with_file_line_and_fix() {
    let mut transcript = String::new();
    for lines in [
        // Keys and their types
        "comand = 'true'",
        "[resources]\nGPUs_per_rank = 1",
        "[resources]\ncpus-per-task = 1",
        "time = '1h'",
        "[resources]\nmodules = ['cuda']",
        "[stage]\nzzz = 1",
        "[sweep]\nrepeats = 3",
        "[resources]\nranks = 0",
        "resources = { nodes = 1, ranks = 'two' }",
        "resources = 4",
        "watch = 'no'",
        "name = 1.5",
        "name = ''",
        "launcher = 'mpi'",
        "sweep.day = [2024-01-02]",
        "name = “x”",
        "name = x",
        // Placeholders and sweeps
        "[sweep]\nrate = [1]\n[env]\nR = '{rte}'",
        "setup = 'make {index}'",
        "workdir = '{b}'\ncases = [{ b = 1 }, { a = 1 }]",
        "[sweep]\ntime = ['1h',\n'30']",
        "sweep.ranks = [1, 0]",
        "[sweep]\na = '1-1000'\nb = '0-1000'",
        "[sweep]\na = '0-18446744073709551615'\nb = '0-9'",
        "sweep.a = '0-9%2'",
        "sweep.a = 'adam'",
        "[sweep]\na = []",
        "[sweep]\noutput = [1]",
        "sweep.'a b' = [1]",
        "sweep.a = [1]\ncases = [{ a = 2 }]",
        "cases = []",
        "cases = 'none.csv'",
        "cases = 'runs.xlsx'",
        "sweep.a = '0.1-0.5'",
        "sweep.a = 'uniform(0, 1)'",
        "samples = 3\nsweep.a = [1]",
        "samples = 3\nsweep.ranks = 'uniform(1, 8)'",
        "samples = 4000000000\nsweep.a = 'uniform(0, 1)'",
        "sweep.a = { min = 0, max = 1 }\nenv.A = '{a}'",
        "sweep.a = [{ b = 1 }]",
        "[sweep]\na.b = [1]\n'a.b' = [2]",
        "scaling = 'weak'",
        // Commands and variables
        "setup = 'make > log'",
        "setup = 'N=4 make'",
        "setup = 'make \"all'",
        "setup = []",
        "env.A = '${B:-1}'",
        "env.A-B = 1",
        "env = { A = '$B', B = '$A' }",
        // Files
        "templates = ['bad.in']",
        "templates = ['none.in']",
        "templates = { 'a/b' = 'windows.sh' }",
        "templates = ['windows.sh', './windows.sh']",
        "[stage]\ninputs = [\n'bad.in',\n'data']",
        "sweep.n = ['in', 'out']\nstage.inputs = 'bad.{n}'",
        "stage.inputs = '*.in'",
        "stage.inputs = ['bad.in', './bad.in']",
        "stage = { scratch = 's-{run}', output = true }",
        "source = ['module purge']",
        "source = 'windows.sh'",
        "workdir = 'nowhere'",
        "workdir = '$WORK/{index}'",
        // Resources
        "[resources]\ntime = '01:00'",
        "[resources]\ntime = 30",
        "resources.memory = '32'",
        "resources.gpus-per-rank = 0.75",
        "launcher = 'torch'\nresources = { ranks = 2, gpus-per-rank = 0.5 }",
        "resources.partition = ''",
        "[resources]\nranks = 2\nnodes = 3",
        "sweep.ranks = [2, 8]\nresources = { nodes = 2, ranks-per-node = 2 }",
        "resources.node-name = 'n[1-2]'",
        "resources = { node-name = 'n1', nodes = 2 }",
        "launcher = 'direct'\nresources.nodes = 2",
        "[bind]\ncores = 'far'",
        "[bind]\ncore = 'near'",
        "bind = [true, false]",
        "sweep.bind = [true, 'near']",
        "bind.cores = '{c}'\nsweep.c = ['near', 'far']",
        "sweep.bind.cpu-affinity = ['0:1', '0:x']",
        "sweep.bind.core = ['near']",
        "launcher = 'none'\nsweep.bind = [true, false]",
        "launcher-options = '--cpu-bind={a}'",
        "sweep.launcher-options = ['--cpu-bind=cores', 'cores']",
        // Metrics
        "[metrics.t]\npattern = 't=(\\S+'",
        "[metrics.t]\npattern = \"t=(\\S+)\"",
        "[metrics.t]\npattern = 't=.'",
        "[metrics.t]\nunit = 's'",
        "stage.output = true\nmetrics.a = { pattern = '(.)', file = '{input}/a' }",
        // The scheduler and the checkpoint signal
        "scheduler.options = ['--gpus-per-task=1']",
        "scheduler.options = '--arr=0-2'",
        "scheduler.options = '--mem=1G'",
        "scheduler.options = \"--comment=a\\nrm -r ~\"",
        "scheduler.options = '-m abe -M a@b'",
        "signal = 'USR1@60'",
        "attempts = 2\nscheduler.options = '--signal=USR1@60'",
        "notice = '1h'\nresources.time = '1h'",
        "background = 'never'",
        // Tools and containers
        "tool = 'ncu'\ntool-options = '-o mine'",
        "tool = 'memcheck'\ntool-options = '--log-file=a'",
        "container.image = 'none.sif'",
        "container = { image = 'job.toml', binds = 'none:/data' }",
        "container = { image = 'job.toml', binds = '/a:b' }",
        "container = { image = 'job.toml', runscript = true }\ntool = 'ncu'",
        "container = { image = 'a/b', runtime = 'pyxis', binds = '/a,b' }",
        "container = { image = 'a/b', runtime = 'pyxis', runscript = true }",
        "container = { image = 'a/b', runtime = 'pyxis' }\nlauncher = 'mpirun'",
    ] {
        let project = Project::here(&format!("command = 'touch ran'\n{lines}\n"));
        project.write("bad.in", "fine\nnx = {nx}\n").write("windows.sh", "export A=1\r\n");
        let message = refusal(&project, "run job.toml");
        assert_eq!(refusal(&project, "submit job.toml"), message);
        for (number, line) in (2..).zip(lines.lines()) {
            transcript += &format!("{number} | {line}\n");
        }
        transcript += &format!("{message}\n");
    }
    insta::assert_snapshot!("bad_job_files", transcript);
}

#[test]
fn bad_arguments_are_refused_with_cause_and_fix() {
    let project = Project::here("name = 'x'");
    project.write("rate.toml", "command = 'true'\nmetrics.rate.pattern = '(.+)'");
    project.write("ranks.toml", "command = 'true'\nsweep.ranks = [2]");
    project.ok(r"printf '\n\xe4\n' > latin1.toml");
    let mut transcript = String::new();
    for arguments in [
        "run job.toml",
        "run other.toml",
        "run latin1.toml",
        "run python",
        "run -- ./app",
        "run -- echo {x}",
        "run --attempts 2 -- srun true",
        "run --attempts 2 -- torchrun a.py",
        "run ranks.toml -n 1",
        "run --time 30 -- true",
        "run -s lr -- true",
        "run -s lr=0.1-0.5 -- echo {lr}",
        "run --no-bind -s bind=true,false -- true",
        "run rate.toml --better rat=higher",
        "run rate.toml --better rate=up",
        "run rate.toml --better rate=lower --weak-scaling rate=flat",
        "status",
    ] {
        transcript += &format!("$ rankwise {arguments}\n{}\n", refusal(&project, arguments));
    }
    insta::assert_snapshot!("bad_arguments", transcript);
    assert!(refusal(&project, "run --nodes 2 -- true").contains("rankwise submit"));
    assert!(refusal(&project, "init").contains("job.toml exists already"));
}

#[test]
fn a_job_file_from_windows_reads_as_a_clean_one() {
    let project = Project::here(
        "\u{feff}# A title\r\n\r\ncommand\t= \"\"\"\r\necho \\\r\n  {x}\r\n\"\"\"\r\n[sweep]\r\nx = [1.50]\r\n",
    );
    assert_eq!(project.ok("rankwise run job.toml"), "1.50");
}

#[test]
fn the_file_that_init_writes_runs_and_every_key_in_its_comments_is_real() {
    let project = Project::here("");
    let ran = project.sh("rankwise init new.toml && rankwise run new.toml --json");
    assert_eq!(ran.column("tasks", "metrics")[1]["took"], 1.5);
    let schema: serde_json::Value = serde_json::from_str(&project.read("job.schema.json")).unwrap();
    assert!(
        schema["definitions"]["Resources"]["properties"]["gpus-per-rank"]["description"]
            .is_string()
    );

    project.ok(r"sed -Ei 's/^# (\[|[A-Za-z_-]+ =)/\1/' new.toml; touch env.sh input.deck data; printf 'a\n1\n' > cases.csv");
    assert!(project.ok("rankwise submit --dry-run new.toml").contains("#SBATCH --gres=gpu:4\n"));
}

#[test]
fn a_later_layer_wins_and_a_mistake_in_an_earlier_one_names_its_file() {
    let project =
        Project::here("command = '~/bin/app'\nsweep.ranks = [2]\nresources.gpus-per-rank = 1");
    project.program("app", "").write(".config/rankwise/site.toml", "resources.gpus-per-node = 8");
    assert!(project.ok("rankwise submit --dry-run job.toml").contains("--gres=gpu:2\n"));
    project.write(".config/rankwise/site.toml", "resources.partition = ''");
    assert!(project.sh("rankwise run job.toml").stderr.contains("site.toml:1"));
}

#[test]
fn a_run_replaces_none_of_the_users_files_and_hides_no_later_run() {
    let project = Project::here("");
    project.write("env.json", "mine").ok("rankwise run --run-dir . -- true");
    assert_eq!(project.read("env.json"), "mine");
    let ran = project.sh(
        "rankwise run --run-dir q -- true; rankwise run --run-dir q -- false; rankwise status q",
    );
    assert!(ran.stdout.contains("\"false\": 1 failed"), "{ran:?}");
}
