//! Runs `rankwise check` on one node before a task's command, and tells the attempt its verdict.
//!
//! The attempt does not read the check's own output. A launcher cuts long lines and mixes those of
//! several nodes, and silence alone would not tell a node that hangs from one that was not reached.

use std::io::{self, ErrorKind};
use std::process::{Command, Output};
use std::time::Duration;

use rankwise_jobs::launcher::direct_env;
use rankwise_jobs::scheduler::own_node_name;
use rankwise_linux::process_env;
use rankwise_process::{Parent, output_within, own_program};
use serde::{Deserialize, Serialize};

/// The check has timeouts of its own. It gets this far only if it hangs outside its workers.
pub(crate) const CHECK_TIMEOUT: Duration = Duration::from_secs(120);
/// srun forwards a line of up to 1024 bytes in one piece.
const MAX_REASON_BYTES: usize = 400;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Message {
    pub node: String,
    /// The first message has no verdict, and says that the check has started.
    pub verdict: Option<Verdict>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Verdict {
    Passed,
    /// No fault was found, but the check did not cover all that the task has, for this reason.
    Incomplete(String),
    Failed(String),
}

impl Verdict {
    pub(crate) fn hung() -> Self {
        Self::Failed(format!("the check did not end within {} s", CHECK_TIMEOUT.as_secs()))
    }

    /// Only a check that says so itself has failed its node. One that crashes or is refused has not.
    fn of(output: io::Result<Output>) -> Self {
        let output = match output {
            Ok(output) => output,
            Err(error) if error.kind() == ErrorKind::TimedOut => return Self::hung(),
            Err(error) => return Self::Incomplete(format!("the check did not start: {error}")),
        };
        let stdout = String::from_utf8_lossy(&output.stdout);
        // A driver may print lines of its own.
        match stdout.lines().find_map(|line| serde_json::from_str::<Document>(line).ok()) {
            Some(document) => document.verdict(),
            None => {
                let stderr = String::from_utf8_lossy(&output.stderr);
                let error = stderr.lines().rfind(|line| line.starts_with("error"));
                let why = error.map_or(output.status.to_string(), shortened);
                Self::Incomplete(format!("the check gave no verdict ({why})"))
            }
        }
    }
}

/// What a preflight needs of the output of `check --quick --json`.
#[derive(Deserialize)]
struct Document {
    reason: String,
    nodes: [Node; 1],
}

#[derive(Deserialize)]
struct Node {
    verdict: NodeVerdict,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum NodeVerdict {
    Pass,
    NotTested,
    Fail,
}

impl Document {
    fn verdict(&self) -> Verdict {
        // The line is "rankwise: NODE VERDICT: EXPLANATION", unless there is nothing to explain.
        let explanation = self.reason.splitn(3, ": ").nth(2).map(shortened);
        let explanation = explanation.unwrap_or("nothing could be tested".to_owned());
        match self.nodes[0].verdict {
            NodeVerdict::Pass => Verdict::Passed,
            NodeVerdict::NotTested => Verdict::Incomplete(explanation),
            NodeVerdict::Fail => Verdict::Failed(explanation),
        }
    }
}

fn shortened(text: &str) -> String {
    let kept = text.char_indices().take_while(|&(offset, _)| offset < MAX_REASON_BYTES);
    let kept: String = kept.map(|(_, character)| character).collect();
    if kept.len() < text.len() { kept + "..." } else { kept }
}

/// Runs `check` with these `options`, as a launch of its own that has only this node.
pub fn run_preflight_agent(options: &[String]) -> io::Result<()> {
    let attempt = Parent::<(), Message>::connect_through_launcher()?.messages;
    let node = own_node_name(&process_env());
    attempt.send(&Message { node: node.clone(), verdict: None })?;
    let mut check = Command::new(own_program());
    check.args(["check", "--json"]).args(options);
    check.envs(direct_env(&format!("preflight-{}", std::process::id()), 0, 1).pairs());
    let verdict = Verdict::of(output_within(&mut check, CHECK_TIMEOUT));
    attempt.send(&Message { node, verdict: Some(verdict) })
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::ExitStatus;

    use serde_json::json;

    use super::*;

    fn verdict(wait_status: i32, stdout: impl ToString, stderr: &str) -> Verdict {
        let status = ExitStatus::from_raw(wait_status);
        Verdict::of(Ok(Output { status, stdout: stdout.to_string().into(), stderr: stderr.into() }))
    }

    #[test]
    fn only_a_failed_check_or_one_that_hangs_is_held_against_its_node() {
        let document = |verdict: &str, line: &str| json!({"reason": format!("rankwise: n3 {line}"), "nodes": [{"verdict": verdict}]});
        let incomplete = |reason: &str| Verdict::Incomplete(reason.to_owned());
        assert_eq!(
            verdict(0, document("pass", "pass; not tested: past Xids"), ""),
            Verdict::Passed
        );
        let failure = document("fail", "FAIL: cpu wrong-result: a bit flipped");
        assert_eq!(
            verdict(1 << 8, format!("a driver's line\n{failure}"), ""),
            Verdict::Failed("cpu wrong-result: a bit flipped".to_owned())
        );
        assert_eq!(
            verdict(0, document("not-tested", "not tested: 0000:01:00.0: it is in use"), ""),
            incomplete("0000:01:00.0: it is in use")
        );
        assert_eq!(
            verdict(0, document("not-tested", "not tested"), ""),
            incomplete("nothing could be tested")
        );
        assert_eq!(
            verdict(1 << 8, "", "error: no /proc\n"),
            incomplete("the check gave no verdict (error: no /proc)")
        );
        assert_eq!(
            verdict(9, "", ""),
            incomplete("the check gave no verdict (signal: 9 (SIGKILL))")
        );
        assert_eq!(Verdict::of(Err(ErrorKind::TimedOut.into())), Verdict::hung());
    }
}
