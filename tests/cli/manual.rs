//! The commands in the manual and in `--help` are real ones.

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rankwise_model::hardware::Vendor;

use crate::cluster::Cluster;
use crate::jobs::Project;
use crate::{Ran, rankwise};

/// What shows that a command needs a GPU, a larger machine, minutes, or the reader's own files.
const CANNOT_RUN: &str = "cuda:0|--tool|nvidia-smi|--format dmon|rankwise check|bench --all|-s 4|-N 16|\
    per-node=4|per-node 4|--cpu-affinity|srun rankwise hpl|--dat HPL|--matrix|--graph|--path /|RUN|NODE|hpl.out|gpu_log";

fn can_run(line: &str) -> bool {
    line != "rankwise watch" && !CANNOT_RUN.split('|').any(|sign| line.contains(sign))
}

/// Each page's name, and its indented lines that call rankwise.
fn pages() -> Vec<(String, Vec<String>)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|file| file.extension().is_some_and(|ending| ending == "md"));
    let page = |file: PathBuf| {
        let text = fs::read_to_string(&file).unwrap().replace("\\\n", "");
        let code = text.lines().filter_map(|line| line.strip_prefix("    "));
        let lines = code.map(|line| line.split("  #").next().unwrap().trim().to_owned());
        (file.display().to_string(), lines.filter(|line| !calls(line).is_empty()).collect())
    };
    pages.chain([root.join("README.md")]).sorted().map(page).collect()
}

/// The arguments of each call of rankwise in a line, without the command or the script that it wraps.
fn calls(line: &str) -> Vec<String> {
    let words = line.split_whitespace().collect_vec();
    let starts = words.iter().positions(|&word| word == "rankwise");
    let own = |start: usize| {
        let is_own = |word: &&&str| !["--", ">", "&&", "|", "&", "rankwise"].contains(word);
        let takes_script = matches!(words.get(start + 1), Some(&"run" | &"submit"));
        let arguments = words[start + 1..].iter().take_while(is_own);
        arguments
            .take_while(|word| !(takes_script && **word == "job.sh"))
            .join(" ")
            .replace([';', '\''], "")
    };
    starts.map(own).collect()
}

#[test]
fn every_help_has_an_example_and_every_example_is_understood() {
    let help = |command: &str| Ran::of(&mut rankwise("", &format!("{command} --help")));
    let top = help("").stdout;
    let groups = top.lines().take_while(|line| *line != "Options:");
    let names = groups.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    assert!(names.clone().count() > 20, "{top}");
    let mut lines = pages().into_iter().flat_map(|(_, lines)| lines).collect_vec();
    for command in names.chain(["", "hpl dat"]) {
        let text = help(command).stdout;
        let (_, examples) = text.split_once("Examples:\n").expect(command);
        let examples = examples.lines().take_while(|line| !line.is_empty());
        lines.extend(examples.map(|line| line.trim().split("  ").next().unwrap().to_owned()));
    }
    assert!(lines.len() > 100);
    for call in lines.iter().flat_map(|line| calls(line)) {
        let ran = help(&call);
        assert_eq!(ran.code, Some(0), "rankwise {call}: {}", ran.stderr);
    }
}

#[test]
fn every_man_page_has_its_examples_unbroken() {
    let project = Project::here("");
    project.ok("rankwise generate --man man; test -s man/rankwise-hpl-dat.1");
    assert_eq!(project.sh("grep -Lx .nf man/*").stdout, "");
}

#[test]
#[ignore = "needs Slurm and MPI"]
fn the_manuals_commands_that_need_no_gpu_run() {
    Cluster::with_cgroups(|cluster| {
        for (page, lines) in pages() {
            let project = Project::on(cluster, "command = 'true'");
            project.program("app", "").program("python", "").make_up_node(Vendor::Amd, 4);
            image::RgbImage::new(8, 8).save(project.path("in.jpg")).unwrap();
            project.ok("ln -s bin/app; RANKWISE_SYSROOT=node rankwise topo --save node.json");
            project.write("job.sh", "#!/bin/bash\n#SBATCH --nodes=1 --ntasks=1\nsrun app\n");
            project.ok("rankwise bench reduction --quick -s 1 -n 1");
            for line in lines.iter().filter(|line| can_run(line)) {
                let line = match line.split_once("rankwise bench") {
                    Some((launcher, rest)) => {
                        let small = "--quick -n 1 --elements 5003 --custom-size 70";
                        format!("{launcher}rankwise bench {small}{}", rest.replace("--quick", ""))
                    }
                    None if line.starts_with("rankwise init") => format!("rm job.toml; {line}"),
                    // A page's later commands would not know which of two running jobs is meant.
                    None if line.starts_with("rankwise submit") && line.contains("job.sh") => {
                        format!("{line} && rankwise status --wait")
                    }
                    None => line.clone(),
                };
                let ran = project.sh(&line);
                assert_eq!(ran.code, Some(0), "{page}: {line}: {ran:#?}");
            }
        }
    });
}
