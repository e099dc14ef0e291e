use itertools::Itertools;
use rankwise_model::bench::{Better, Scaling, WeakScaling};
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::job::State;

use super::{Analysis, RunData, ScalingAxis};
use crate::{MetricKey, MetricValue, Params, TaskData, TaskSummary};

fn rate(value: f64) -> MetricValue {
    MetricValue {
        key: MetricKey { metric: "rate".into(), unit: "MB/s".into(), ..MetricKey::default() },
        better: Some(Better::Higher),
        weak_scaling: Some(WeakScaling::Linear),
        median: Some(value),
        ..MetricValue::default()
    }
}

/// Returns a job with a task for each number of ranks and value.
fn job(name: &str, tasks: impl IntoIterator<Item = (u32, MetricValue)>) -> RunData {
    let tasks = (0..).zip(tasks).map(|(index, (ranks, value))| TaskSummary {
        index: Some(index),
        params: Params(vec![("ranks".to_owned(), ranks.to_string())]),
        ranks: Some(ranks),
        values: vec![value],
        ..TaskSummary::new(TaskData::default())
    });
    RunData { name: name.to_owned(), tasks: tasks.collect(), ..RunData::default() }
}

fn repeats(name: &str, rates: &[f64]) -> RunData {
    job(name, rates.iter().map(|&value| (1, rate(value))))
}

fn weak_scaling(on_one_rank: MetricValue, on_two: MetricValue) -> RunData {
    RunData { scaling: Some(Scaling::Weak), ..job("study", [(1, on_one_rank), (2, on_two)]) }
}

fn with_last_task(mut run: RunData, change: impl FnOnce(&mut TaskSummary)) -> RunData {
    change(run.tasks.last_mut().unwrap());
    run
}

#[test]
fn findings_and_summaries_read_as_sentences() {
    let alone = |run| Analysis::new(vec![run], None);
    let old = repeats("old", &[100.0, 101.0, 99.0]);
    let against_old = |run| Analysis::new(vec![run], Some(&old));
    let steady = || repeats("new", &[100.0, 101.0, 99.0]);
    let in_state = |state: State| with_last_task(steady(), |task| task.outcome = state.into());
    let undirected = |value| MetricValue { better: None, weak_scaling: None, ..rate(value) };
    let of_unknown_kind = |value| MetricValue { weak_scaling: None, ..rate(value) };
    let warned = || {
        let mut run = repeats("warned", &[100.0, 100.0]);
        let finding = Finding::new(
            Severity::Warning,
            Code::Unbound,
            Entity::Host("n1".into()),
            "a message",
            "Advice.",
        );
        for task in &mut run.tasks {
            task.findings.push(finding.clone());
        }
        run
    };
    let cases = [
        ("a healthy job", alone(steady())),
        ("a running job", alone(in_state(State::Running))),
        ("a failed task", alone(in_state(State::Failed))),
        ("a slow repeat", alone(repeats("new", &[100.0, 50.0, 101.0]))),
        (
            "a finding that repeats share, in one of two runs",
            Analysis::new(vec![warned(), steady()], None),
        ),
        ("an efficiency just below the limit", alone(weak_scaling(rate(100.0), rate(139.96)))),
        ("a rate of unknown kind", alone(weak_scaling(of_unknown_kind(1.0), of_unknown_kind(1.0)))),
        (
            "points of different code",
            alone(with_last_task(weak_scaling(rate(1.0), rate(2.0)), |task| {
                task.code_version = Some(2)
            })),
        ),
        ("no change", against_old(steady())),
        ("a regression", against_old(repeats("new", &[90.0, 91.0, 89.0]))),
        ("an improvement", against_old(repeats("new", &[110.0, 111.0, 109.0]))),
        ("too few repeats", against_old(repeats("new", &[50.0]))),
        ("too much noise", against_old(repeats("new", &[60.0, 80.0, 120.0]))),
        ("a task that now fails", against_old(in_state(State::Failed))),
        ("other parameters", against_old(job("new", [(2, rate(100.0))]))),
        ("a metric without a direction", against_old(job("new", [(1, undirected(50.0))]))),
    ];
    let describe = |(case, analysis): &(&str, Analysis)| {
        let findings = analysis.findings.iter().map(|finding| format!("{finding}\n")).join("");
        format!("# {case}\n{}\n{findings}", analysis.summary())
    };
    insta::assert_snapshot!("findings", cases.iter().map(describe).join("\n"));
}

#[test]
fn a_slower_start_is_no_poor_scaling_of_wall_time() {
    let codes = |on_two_ranks| {
        let run = weak_scaling(MetricValue::wall_time(0.01), MetricValue::wall_time(on_two_ranks));
        Analysis::new(vec![run], None).findings.iter().map(|finding| finding.code).collect_vec()
    };
    assert_eq!(codes(0.2), []);
    assert_eq!(codes(0.3), [Code::PoorScaling]);
}

/// Returns the axis of a strong-scaling study that has swept `swept`, and each point's count and
/// efficiency. Each task is its ranks, nodes, GPUs and rate.
fn scaling_along(
    chosen: Option<ScalingAxis>,
    swept: &str,
    tasks: &[(u32, u32, u32, f64)],
) -> (ScalingAxis, Vec<(u32, f64)>) {
    let mut run = job("study", tasks.iter().map(|&(ranks, .., value)| (ranks, rate(value))));
    for (number, (task, &(_, nodes, gpus, _))) in run.tasks.iter_mut().zip(tasks).enumerate() {
        task.params = Params(vec![(swept.to_owned(), number.to_string())]);
        task.nodes = Some(nodes);
        task.gpus = Some(gpus);
    }
    let run = RunData { scaling: Some(Scaling::Strong), scaling_axis: chosen, ..run };
    let curve = Analysis::new(vec![run], None).curves.remove(0);
    (curve.axis, curve.points.iter().map(|it| (it.count, it.efficiency.unwrap())).collect())
}

#[test]
fn a_scaling_axis_is_what_was_swept_unless_another_is_chosen() {
    use ScalingAxis::{Gpus, Nodes, Ranks};
    let full_nodes = [(4, 1, 4, 10.0), (8, 2, 8, 15.0)];
    assert_eq!(scaling_along(None, "nodes", &full_nodes), (Nodes, vec![(1, 1.0), (2, 0.75)]));
    assert_eq!(scaling_along(Some(Gpus), "nodes", &full_nodes), (Gpus, vec![(4, 1.0), (8, 0.75)]));

    let one_process = [(1, 1, 1, 10.0), (1, 1, 4, 30.0)];
    assert_eq!(
        scaling_along(None, "gpus-per-node", &one_process),
        (Gpus, vec![(1, 1.0), (4, 0.75)])
    );

    // A node that is not full is a point among ranks, but not among nodes.
    let filling = [(1, 1, 1, 10.0), (4, 1, 4, 20.0), (8, 2, 8, 40.0)];
    assert_eq!(scaling_along(None, "nodes", &filling), (Ranks, vec![(1, 1.0), (4, 0.5), (8, 0.5)]));
    assert_eq!(scaling_along(Some(Nodes), "ranks", &filling), (Nodes, vec![(1, 1.0), (2, 1.0)]));
}
