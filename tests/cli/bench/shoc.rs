//! What SHOC's users type, and what their scripts read.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use itertools::Itertools;
use rankwise_testkit::captured_file;

use super::bench;
use crate::cluster::Cluster;
use crate::{Ran, rankwise};

/// The fields of each line from the headings to the end of the table.
fn table(output: &str) -> Vec<Vec<&str>> {
    let lines = output.lines().skip_while(|line| !line.starts_with("test\t"));
    lines.map_while(|line| Some(line.strip_suffix('\t')?.split('\t').collect())).collect()
}

/// Test, atts and unit.
fn names(output: &str) -> BTreeSet<String> {
    table(output).iter().map(|row| row[..3].join("|")).collect()
}

fn on_pocl(folder: &Path, arguments: &str) -> Ran {
    let arguments = format!("{arguments} -d opencl:0 --quick -n 1 --precision f32");
    Ran::of(bench(folder, &arguments).env_remove("OCL_ICD_VENDORS"))
}

#[test]
fn its_program_names_give_its_table_and_the_record_gives_its_summary() {
    let folder = tempfile::tempdir().unwrap();
    let line = "STENCIL2D Reduction -d 0 -s 1 -n 3 -q --iterations 9 --num-iters 10 --format shoc --run-dir run";
    let ran = Ran::in_folder(folder.path(), line);
    assert!(ran.code == Some(0) && ran.stdout.starts_with("Chose device: name='"), "{ran:?}");
    let rows = table(&ran.stdout);
    assert_eq!(
        rows.iter().map(|row| row[..3].join(" ")).collect_vec(),
        [
            "test atts units",
            "DP_Sten2D 10:512x512:8x256 GFLOPS",
            "Reduction 262144_items GB/s",
            "Reduction-DP 131072_items GB/s",
            "SP_Sten2D 10:512x512:8x256 GFLOPS",
        ]
    );
    assert_eq!(rows[0][3..].join(" "), "median mean stddev min max trial0 trial1 trial2");

    let summary = Ran::of(rankwise("", "report --shoc-csv run").current_dir(folder.path())).stdout;
    let (columns, values) = summary.lines().map(|line| line.split(',')).collect_tuple().unwrap();
    let cells = columns.zip_eq(values).filter(|(_, value)| !value.is_empty()).collect_vec();
    let best = |row: usize| rows[row][7];
    assert_eq!(
        cells,
        [
            ("reduction", best(2)),
            ("reduction_dp", best(3)),
            ("stencil", best(4)),
            ("stencil_dp", best(1))
        ]
    );
}

#[test]
fn a_wrong_result_is_a_row_without_numbers_and_exits_1() {
    let ran = Ran::with("reduction -s 1 -n 1 --precision f32 --format shoc --inject nan");
    let row = &table(&ran.stdout)[1];
    assert_eq!((ran.code, row[3]), (Some(1), "N/A"), "{ran:?}");
}

#[test]
#[ignore = "needs PoCL, MPI and RANKWISE_TEST_DATA"]
fn every_row_of_its_own_logs_is_there() {
    Cluster::plain(|cluster| {
        let folder = tempfile::tempdir().unwrap();
        for (log, program) in [
            ("TP-Stencil2D-np2.txt", "Stencil2D --num-iters 100"),
            ("EP-Reduction-np2.txt", "Reduction"),
        ] {
            let ran = cluster.run(&format!(
                "cd {}; mpirun.mpich -n 2 rankwise bench {program} -d opencl:0 -s 1 --quick --format shoc",
                folder.path().display()
            ));
            let theirs = names(&fs::read_to_string(captured_file("shoc", log)).unwrap());
            let ours = names(&ran.stdout);
            assert!(theirs.len() > 10 && theirs.is_subset(&ours), "{theirs:?} {ran:#?}");
        }
        let summary = Ran::of(rankwise("", "report --shoc-csv").current_dir(folder.path())).stdout;
        let header = fs::read_to_string(captured_file("shoc", "results-header.csv")).unwrap();
        assert_eq!(summary.lines().next(), header.lines().next());
    });
}

#[test]
#[ignore = "needs PoCL"]
fn a_matrix_and_a_graph_come_from_files_and_damage_exits_2() {
    let matrix = "%%MatrixMarket matrix coordinate real symmetric\n3 3 3\n1 1 2.5\n3 1 -4\n2 2 1\n";
    let graph = "5 3\n2 3\n1 4\n1\n2\n\n";
    for (flag, text, size, (right, wrong), line) in [
        ("spmv --mm_filename", matrix, "3:4", ("3 1 -4", "4 1 -4"), "line 4 "),
        ("spmv --matrix", matrix, "3:4", ("3 3 3", "2000000000 2000000000 1000000000"), "line 2 "),
        ("bfs --graph_file", graph, "5:3", ("1 4", "1 6"), "line 3 "),
        ("bfs --graph", graph, "5:3", ("5 3", "2000000000 1000000000"), "line 1 "),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let run = |text: &str| {
            fs::write(folder.path().join("input"), text).unwrap();
            on_pocl(folder.path(), &format!("{flag} input --json"))
        };
        let ran = run(text);
        assert_eq!((ran.code, &ran.column("results", "size")[0]), (Some(0), &size.into()));
        let ran = run(&text.replace(right, wrong));
        assert!(ran.code == Some(2) && ran.stderr.contains(line), "{ran:?}");
    }
}
