//! What the reader makes of shell code.

use itertools::Itertools;
use rankwise_lint::Shape;
use rankwise_lint::launch::Launcher;
use rankwise_lint::shell::{Command, RedirectionKind, Scope};

use crate::script;

fn words(command: &Command) -> String {
    command.words.iter().map(|word| &word.value).join("|")
}

#[test]
fn words_are_expanded_and_split_as_in_bash() {
    for (code, expected) in [
        (r#"A="x  y"; app $A "$A" '$A' \$A"" $EMPTY_OR_NOT"#, "app|x|y|x  y|$A|$A|${EMPTY_OR_NOT}"),
        ("a=1 c=2; x=$a/b$c.d; app $x a_$a.$c/$x", "app|1/b2.d|a_1.2/1/b2.d"),
        ("E=; app $E \"$E\" ~/d a\\\nb \"c\\\nd\"", "app||${HOME}/d|ab|cd"),
        (r#"L=(a "b c"); app "${L[@]}" ${L[1]} ${#L[@]} $L"#, "app|a|b c|b|c|2|a"),
        ("N=3; N+=0; app $((N / 4 + $N)) ${N:-1} ${M:-1} ${N%0}", "app|37|30|${M:-1}|${N%0}"),
        ("A=1; true && A=2; app $A", "app|${A}"),
        ("f() { A=2; }; A=1; f; app $A", "app|${A}"),
        ("A=1; (A=2); bash -c 'B=3'; A=4 env; read C; app $A $B $C", "app|${A}|${B}|${C}"),
        (
            "#SBATCH -N2 --ntasks-per-node=4\napp $SLURM_NTASKS $SLURM_JOB_ID",
            "app|8|${SLURM_JOB_ID}",
        ),
        ("app >out a <my input> 2>&1 b", "app|a|<my input>|b"),
        ("a | b | c\napp x >out", "app|x"),
    ] {
        let script = script(code);
        assert_eq!(words(script.commands().last().unwrap()), expected, "{code}");
        assert!(script.is_fully_read(), "{code}");
    }
}

#[test]
fn each_command_has_its_line_and_its_scope() {
    let script = script(
        "a && b\nfor i in 1; do c | d & done\nf() { e; }\nx=$(g)\nset -e\nh <<END >out\n$x\nEND\n",
    );
    let describe = |command: &Command| {
        let Scope {
            is_conditional,
            is_in_loop,
            is_in_background,
            is_in_substitution,
            is_piped,
            is_checked,
            ..
        } = command.scope;
        let flags = [
            (is_conditional, " conditional"),
            (is_in_loop, " loop"),
            (is_in_background, " background"),
            (is_in_substitution, " substitution"),
            (is_piped, " piped"),
            (is_checked, " checked"),
            (command.scope.function.is_some(), " function"),
        ];
        let flags = flags.iter().filter(|(is_set, _)| *is_set).map(|(_, name)| name).join("");
        format!("{} {}:{flags}", command.line, command.source.trim())
    };
    assert_eq!(
        script.commands().iter().map(describe).collect_vec(),
        [
            "2 a: checked",
            "2 b: conditional",
            "3 for i in 1;:",
            "3 c: loop background piped",
            "3 d: loop background",
            "4 e: function",
            "5 g: substitution",
            "5 x=$(g):",
            "6 set -e:",
            "7 h <<END >out: checked",
        ]
    );
    let redirections = &script.commands().last().unwrap().redirections;
    assert_eq!(
        redirections.iter().map(|it| (it.kind, it.target.to_string())).collect_vec(),
        [
            (RedirectionKind::Output, "out".to_owned()),
            (RedirectionKind::HereDocument, "$(g)\n".to_owned())
        ]
    );
}

#[test]
fn a_launch_has_its_options_its_program_and_the_launch_inside_it() {
    let script = script(
        "#SBATCH -N4 --gres=gpu:8\nOPTIONS=(-N2 -c 8)\n\
         time srun \"${OPTIONS[@]}\" --ntasks=2 -K bash -c \"torchrun --nproc_per_node=8 -m $MODULE\"",
    );
    let [srun] = &script.launches[..] else { panic!("{:?}", script.launches) };
    let names = srun.options.iter().map(|option| &option.name).join(" ");
    assert_eq!(
        (srun.line, srun.wrapper.len(), names.as_str()),
        (4, 1, "nodes cpus-per-task ntasks kill-on-bad-exit")
    );
    let expected = Shape {
        nodes: Some(2),
        tasks: Some(2),
        tasks_per_node: Some(1),
        cpus_per_task: Some(8),
        gpus_per_node: Some(8),
        gpus_per_task: None,
    };
    assert_eq!(script.shape_of(srun), expected);
    let torchrun = srun.inner.as_ref().unwrap();
    assert_eq!(
        (torchrun.launcher, torchrun.text("nproc-per-node")),
        (Launcher::Torchrun, Some("8"))
    );
    assert_eq!(torchrun.program[0].value.to_string(), "${MODULE}");
}
