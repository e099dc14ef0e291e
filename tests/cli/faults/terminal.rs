//! `breakpoint()` under `rankwise run`, at a terminal.

use crate::jobs::Project;
use crate::profile::assert_has_lines;

/// Runs its arguments on a pseudo-terminal, answers each prompt, and prints all it sees.
const USER: &str = r#"
import os, pty, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execvp(sys.argv[1], sys.argv[1:])
seen, answers = b"", [b"2\n", b"p secret * factor\n", b"continue\n"]
try:
    while text := os.read(terminal, 4096):
        seen += text
        if seen.endswith((b"(Pdb) ", b"Factor? ")):
            os.write(terminal, answers.pop(0))
except OSError:
    pass
sys.stdout.buffer.write(seen)
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"#;

#[test]
#[ignore = "needs Python and Open MPI"]
fn a_breakpoint_stops_a_rank_and_takes_the_users_commands() {
    let project = Project::here("");
    let program = "import os, sys\nsecret = 21
if os.environ.get('RANK', os.environ.get('OMPI_COMM_WORLD_RANK', '0')) == sys.argv[1]:
    factor = int(input('Factor? '))
    breakpoint()
print('went on')";
    project.write("user.py", USER).write("debugged.py", program);
    for (flags, rank) in
        [("", 0), ("--launcher torch --ranks 2", 1), ("--launcher mpirun --ranks 2", 0)]
    {
        let seen = project.ok(&format!(
            "export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
            python3 user.py rankwise run {flags} -- python3 debugged.py {rank}"
        ));
        assert_has_lines(&seen, &["42\r\n", "went on"]);
    }
}
