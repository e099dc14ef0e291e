//! No input makes the reader or a rule panic, overflow the stack, or run without end.

use proptest::prelude::*;
use proptest::sample::select;
use rankwise_jobs::scheduler::Limits;
use rankwise_lint::Script;
use rankwise_model::env::Env;
use rankwise_testkit::{frontier, seeded};

use crate::{findings_with, script};

/// Pieces of directives and of shell code, separated by `¦`.
const PIECES: &str = "\n¦ ¦\t¦\\¦\\\n¦'¦\"¦`¦$¦$(¦$((¦${¦}¦)¦))¦(¦((¦{ ¦[¦]¦[[ ¦ ]]¦<¦>¦<<E\n¦\nE\n¦<<<¦<(¦|¦&¦&&¦;¦;;¦#¦=¦+=¦:-¦~¦%¦@¦,¦-¦--¦*¦/¦\
    é¦\u{e000}¦\0¦\r¦0¦1¦4294967295¦A¦$A¦A=¦A=(¦${A[¦if ¦then ¦fi¦for A in ¦do ¦done¦while ¦case ¦esac¦f() ¦export ¦eval ¦trap ¦bash -c ¦\
    srun ¦mpirun ¦torchrun ¦cp ¦rm -r ¦sed ¦echo ¦-n¦-N¦-c¦ --cpu-bind=map_cpu:¦ --gpu-bind=single:¦$SLURM_ARRAY_TASK_ID¦$SLURM_PROCID¦\
    \n#SBATCH ¦ --array=¦ --time=¦ --signal=B:¦ --gres=gpu:¦ -o ¦hetjob¦# rankwise: ignore ";

fn assert_findings_have_lines(bytes: &[u8]) {
    let script = Script::parse("job.sh", bytes, &Env::default());
    let lines = bytes.split(|&byte| byte == b'\n').count();
    for finding in findings_with(&script, &Limits::default(), Some(&frontier())) {
        let line: usize = finding.location.unwrap().trim_start_matches("job.sh:").parse().unwrap();
        assert!((1..=lines).contains(&line), "line {line} of {lines}");
    }
}

fn pieces(most: usize) -> impl Strategy<Value = String> {
    let piece = select(PIECES.split('¦').collect::<Vec<_>>());
    prop::collection::vec(piece, 0..most).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn any_bytes_are_read(bytes in prop::collection::vec(any::<u8>(), 0..200)) {
        assert_findings_have_lines(&bytes);
    }

    #[test]
    fn any_mixture_of_syntax_is_read(code in pieces(40)) {
        assert_findings_have_lines(format!("#!/bin/bash\n#SBATCH -N1 -n2 -a 0-1 {code}").as_bytes());
    }

    /// Most mixtures do not parse, whereas a damaged script also reaches the rules.
    #[test]
    fn any_damage_to_a_script_is_read(
        case in select(include_str!("mistakes.txt").split("=== ").collect::<Vec<_>>()),
        position in any::<prop::sample::Index>(),
        damage in pieces(4),
    ) {
        let mut bytes = format!("#!/bin/bash {case}\n").into_bytes();
        let at = position.index(bytes.len());
        bytes.splice(at..=at, damage.bytes());
        assert_findings_have_lines(&bytes);
    }
}

#[test]
fn deep_nesting_is_given_up_on() {
    for (open, close) in [
        ("$(", ")"),
        ("( ", " )"),
        ("${A:-", "}"),
        ("${A[", "]}"),
        ("if a; then ", "; fi"),
        ("\"$(a ", ")\""),
    ] {
        let code = format!("{}a{}", open.repeat(2000), close.repeat(2000));
        assert_eq!(script(&code).shell.unread_line, Some(2), "{open}");
    }
    assert!(!script("A='eval $A'; eval $A").is_fully_read());
}

#[test]
fn a_value_that_doubles_again_and_again_becomes_unknown() {
    let script = script(&format!("A=x\n{}app $A", "A=$A$A\n".repeat(100)));
    assert_eq!(script.commands().last().unwrap().words[1].text(), None);
}
