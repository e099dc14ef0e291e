//! The commands and bindings that the tasks of a sweep get.

use itertools::Itertools;
use rankwise_jobs::{Job, Layer, TaskDirs, resolve};

/// Returns the job as a task gets it, which is from the record, or else the error.
fn job_with_cases(lines: &str, csv: &str) -> Result<Job, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("job.toml"), lines).unwrap();
    std::fs::write(folder.path().join("cases.csv"), csv).unwrap();
    let layers = [Layer::read(&folder.path().join("job.toml")).unwrap()];
    let prefix = format!("{}/", folder.path().display());
    let resolved =
        resolve(&layers, &|_| Ok(())).map_err(|it| it.to_string().replace(&prefix, ""))?;
    Ok(serde_json::from_str(&serde_json::to_string(&resolved.job).unwrap()).unwrap())
}

fn job(lines: &str) -> Job {
    job_with_cases(lines, "").unwrap()
}

/// Returns each task's arguments, with a bar between them.
fn arguments(job: &Job) -> Vec<String> {
    let argvs = job.distinct_tasks().map(|task| task.argv(&TaskDirs::default()));
    argvs.map(|argv| argv[1..].iter().map(|it| it.as_literal().unwrap()).join("|")).collect()
}

#[test]
fn more_samples_and_more_keys_keep_the_values_drawn_so_far() {
    let drawn = |top: &str, more: &str| {
        arguments(&job(&format!(
            "command = 'app {{lr}} {{depth}} {{act}}'\n{top}\n[sweep]\n{more}\n\
             lr = 'loguniform(1e-5, 1e-2)'\ndepth = 'int(uniform(2, 8))'\nact = 'choice(relu, gelu)'"
        )))
    };
    let first = drawn("samples = 3", "");
    // Users' runs depend on these values, so no release may change them.
    assert_eq!(first, ["0.0079|8|relu", "0.0000123|2|relu", "0.00264|3|gelu"]);
    assert_eq!(drawn("samples = 9", "dropout = 'uniform(0, 0.5)'")[..3], first);
    assert_ne!(drawn("samples = 3\nsweep-seed = 1", ""), first);
    let with_grid = drawn("samples = 3", "seed = [1, 2]");
    assert_eq!(with_grid, first.iter().flat_map(|it| [it.clone(), it.clone()]).collect_vec());
}

#[test]
fn without_samples_every_choice_is_tried() {
    assert_eq!(arguments(&job("command = 'app {x}'\nsweep.x = 'choice(a, b)'")), ["a", "b"]);
}

#[test]
fn a_dotted_name_may_be_quoted_or_a_table_and_other_dotted_text_stays() {
    for lines in [
        "[sweep]\n'model.lr' = [0.10]",
        "[sweep]\nmodel.lr = [0.10]",
        "[sweep.model]\nlr = 0.10",
        "cases = [{ model.lr = 0.10 }]",
    ] {
        let job = job(&format!("command = 'app model.lr={{model.lr}} {{args.lr}}'\n{lines}"));
        assert_eq!(arguments(&job), ["model.lr=0.10|{args.lr}"], "{lines}");
    }
    let values = (0..3000).join(",");
    let long = job(&format!("command = 'app {{a.b}}'\nsweep.a.b = [{values}]"));
    assert_eq!(arguments(&long).join(","), values);
}

#[test]
fn a_list_is_one_argument_unless_its_items_are_asked_for() {
    let job = job(r#"command = ['app', '{x}', '{x...}', 'x={x...}']
                     sweep.x = [[64, 1e-3], ['a "b", $C', [1]], []]"#);
    assert_eq!(
        arguments(&job),
        [
            "[64,1e-3]|64|1e-3|x=64 1e-3",
            r#"["a \"b\", $C",[1]]|a "b", $C|[1]|x=a "b", $C [1]"#,
            "[]|x="
        ]
    );
    assert_eq!(job.task(1).params[0].1.to_json(), serde_json::json!(["a \"b\", $C", [1]]));
}

#[test]
fn a_flag_that_is_off_gives_no_argument_but_another_empty_value_does() {
    let job = job("command = 'app {amp} --suffix {suffix} end'
                   sweep = { amp = ['--amp', '', ['--bits', 8]], suffix = ['', '-1'] }");
    assert_eq!(
        arguments(&job).iter().step_by(2).collect_vec(),
        ["--amp|--suffix||end", "--suffix||end", "--bits|8|--suffix||end"]
    );
}

#[test]
fn each_task_gets_its_own_binding_and_launcher_options() {
    let launches = |lines: &str| {
        let job = job(&format!("command = 'app {{index}}'\n{lines}"));
        let launches = job.distinct_tasks().map(|task| {
            let bind = task.bind_flags().unwrap_or(vec!["unbound".to_owned()]);
            bind.into_iter().chain(task.launcher_options(&TaskDirs::default())).join("|")
        });
        launches.collect_vec()
    };
    for lines in ["sweep.bind = VALUES", "bind = '{b}'\nsweep.b = VALUES"] {
        let lines = lines.replace("VALUES", "[false, true, '--cores near']");
        assert_eq!(launches(&lines), ["unbound", "", "--cores=near"]);
    }
    for lines in ["sweep.bind.cpu-affinity = VALUES", "bind.cpu-affinity = '{a}'\nsweep.a = VALUES"]
    {
        assert_eq!(launches(&lines.replace("VALUES", "['0:1', '']")), ["--cpu-affinity=0:1", ""]);
    }
    assert_eq!(
        launches("launcher-options = '-l --cpu-bind {a}'\nsweep.a = ['b']"),
        ["-l|--cpu-bind|b"]
    );
    assert_eq!(
        launches("launcher-options = '-l'\nsweep.launcher-options = ['-a -b', '']"),
        ["-l|-a|-b", "-l"]
    );
}

#[test]
fn a_programs_own_parameter_may_still_be_called_bind() {
    let job = job("command = 'app {bind}'\nsweep.bind = ['core', 'false']");
    assert!(job.distinct_tasks().all(|task| task.binds_ranks()));
}

const USES_CASES: &str = "command = 'app {lr} {batch_size} {note}'\ncases = 'cases.csv'";

#[test]
fn cases_are_read_as_people_and_spreadsheets_save_them() {
    for csv in [
        "lr,batch_size,note\n0.001,32,\"a, b\"\n1.5,64,\n",
        "\u{feff}lr,batch_size,note\r\n0.001,32,\"a, b\"\r\n1.5,64,",
        "lr,batch_size,note\r0.001,32,\"a, b\"\r1.5,64,\r",
        "sep=;\nlr;batch size;note\n0,001;32;a, b\n1,5;64;\n",
        "```csv\nLR,Batch Size,NOTE\n０．００１,32,\"a, b\"\n1.5,64,\n```\n",
        "lr\tbatch_size\tnote\n0.001\t32\ta, b\n1.5\t64\t\n",
        "Runs of May,,,\n,,,\n lr , batch_size,note,\n0.001, 32,\"a, b\",\n\n# 3,8,c\n1.5,64,,\n,,,\n",
        ",lr,batch_size,note\n0,0.001,32,\"a, b\"\n1,1.5,64,\n",
        "lr,batch_size,note\n0.001,32,\"a, b\"\nlr,batch_size,note\n1.5,64,\n",
    ] {
        let job = job_with_cases(USES_CASES, csv).unwrap_or_else(|why| panic!("{csv}: {why}"));
        assert_eq!(arguments(&job), ["0.001|32|a, b", "1.5|64|"], "{csv}");
        assert_eq!(job.task(0).params[0].1.to_json(), 0.001);
    }
}

#[test]
fn a_column_sets_the_resource_of_its_name_and_an_empty_cell_keeps_the_default() {
    let lines = "command = 'app'\ncases = 'cases.csv'\nresources.ranks = 2";
    let job = job_with_cases(lines, "size,Ranks\n1,8.0\n2,\n").unwrap();
    assert_eq!([0, 1].map(|index| job.task(index).resources().rank_count()), [8, 2]);
}

#[test]
fn a_mistake_in_the_cases_is_refused_with_its_line() {
    let mut transcript = String::new();
    for csv in [
        "",
        "lr,batch_size,note\n",
        "0.1,32,a\n",
        "lr,lr\n1,2\n",
        "lr,output\n1,2\n",
        "lr,,note\n1,2,a\n",
        "lr,batch_size,note\n\n1,2\n",
        "lr,batch_size,note\n0,1,32,a\n",
        "lr,batch_size,note\n1,2,a\n,2,a\n",
        "lr,batch_size,note\n1,2,\"a\n3,4,b\n",
        "lr,batch_size,note\n#1,2,a\n",
        "lr,batch_size,note\n1,#REF!,a\n",
        "lr,batch_size,note\n1,\"1,024\",a\n",
        "lr;batch_size;note\n0,1;32;a\n",
        "lr,ranks\n1,0\n",
        "lr,batch_size,note\n(0.5),32,a\n",
        "note,lr,batch_size\na,1,32\nTotal,1,32\n",
    ] {
        transcript += &format!("{csv:?}\n{}\n\n", job_with_cases(USES_CASES, csv).unwrap_err());
    }
    insta::assert_snapshot!(transcript);
}

#[test]
fn only_a_long_option_or_a_spread_value_gives_no_argument_when_it_is_empty() {
    let arguments =
        |command| arguments(&job(&format!("command = '{command}'\nsweep.c = ['-O3', '']")));
    assert_eq!(arguments("app --cflags {c} out"), ["--cflags|-O3|out", "--cflags||out"]);
    assert_eq!(arguments("cc {c...} out"), ["-O3|out", "out"]);
}

#[test]
fn no_value_of_a_single_column_is_lost() {
    let job =
        job_with_cases("command = 'app {x}'\ncases = 'cases.csv'", "x\nx\n\"\"\ny\n").unwrap();
    assert_eq!(arguments(&job), ["x", "", "y"]);
}

#[test]
fn a_parameter_named_bind_that_the_job_uses_is_the_programs_own() {
    let job = job("command = 'app {bind}'\nsweep.bind = [true, false]");
    assert!(job.distinct_tasks().all(|task| task.binds_ranks()));
}
