use statrs::distribution::{ContinuousCDF, Normal};

use super::*;

/// A task as a test writes it. [`Ranking::new`] borrows a [`Trial`] from it.
struct Task {
    params: Params,
    code_version: Option<u32>,
    state: State,
    values: Vec<MetricValue>,
}

fn loss(value: f64) -> MetricValue {
    MetricValue {
        key: MetricKey { metric: "loss".into(), ..MetricKey::default() },
        better: Some(Better::Lower),
        median: Some(value),
        ..MetricValue::default()
    }
}

/// Makes a sweep in which `lr` numbers the lists of `losses`, and `seed` the values in each.
fn sweep(losses: &[impl AsRef<[f64]>]) -> Vec<Task> {
    let mut tasks = Vec::new();
    for (lr, losses) in losses.iter().enumerate() {
        for (seed, &value) in losses.as_ref().iter().enumerate() {
            tasks.push(Task {
                params: Params(vec![
                    ("lr".into(), lr.to_string()),
                    ("seed".into(), seed.to_string()),
                ]),
                code_version: None,
                state: State::Succeeded,
                values: vec![loss(value), MetricValue::wall_time(10.0 - lr as f64)],
            });
        }
    }
    tasks
}

fn rank_by(named: Option<&str>, tasks: &[Task]) -> Option<Ranking> {
    let trials = (0..).zip(tasks).map(|(index, task)| Trial {
        index,
        params: &task.params,
        code_version: task.code_version,
        state: task.state,
        values: &task.values,
    });
    let trials = trials.collect_vec();
    Ranking::new(&trials, deciding_metric(&trials, named)?)
}

fn rank(tasks: &[Task]) -> Ranking {
    rank_by(Some("loss"), tasks).unwrap()
}

#[test]
fn the_best_mean_wins_and_not_the_luckiest_seed() {
    let ranking = rank(&sweep(&[[1.0, 5.0, 6.0], [4.0, 2.0, 3.0]]));
    let best = ranking.best().unwrap();
    assert_eq!((best.params.to_string().as_str(), best.mean, best.stdev), ("lr=1", 3.0, Some(1.0)));
    assert_eq!(best.best_task(Better::Lower), (4, 2.0));
}

#[test]
fn only_finite_values_of_tasks_that_succeeded_count() {
    let mut tasks = sweep(&[[0.1, f64::NAN, 5.0], [2.0, 2.0, 2.0]]);
    tasks[0].state = State::TimedOut;
    let worse = &rank(&tasks).combinations[1];
    assert_eq!((&worse.values[..], worse.task_count), (&[5.0][..], 3));
}

#[test]
fn versions_of_the_code_are_not_pooled_and_one_combination_has_no_best() {
    let mut tasks = sweep(&[[1.0, 2.0, 3.0]]);
    tasks[2].code_version = Some(2);
    let ranking = rank(&tasks);
    assert_eq!(ranking.combinations.iter().map(|it| it.mean).collect_vec(), [1.5, 3.0]);
    assert!(ranking.best().is_none());
}

#[test]
fn the_wall_time_decides_only_if_no_metric_tells_the_tasks_apart() {
    let decider = |named, losses: [[f64; 1]; 2]| Some(rank_by(named, &sweep(&losses))?.key.metric);
    assert_eq!(decider(None, [[1.0], [1.0]]).unwrap(), "wall-time");
    assert_eq!(decider(None, [[1.0], [2.0]]), None);
    assert_eq!(decider(Some("never-printed"), [[1.0], [1.0]]), None);
}

#[test]
fn a_lead_must_be_beyond_the_noise_of_every_rival() {
    let lead = |losses: &[&[f64]]| rank(&sweep(losses)).lead();
    let (best, behind) = (&[1.0, 1.1, 1.2][..], &[2.0, 2.1, 2.2][..]);
    assert_eq!(lead(&[best, behind]), Lead::BeyondNoise);
    assert_eq!(lead(&[best, &[1.1, 1.2, 1.3]]), Lead::WithinNoise);
    assert_eq!(lead(&[best, behind, &[0.5, 3.0, 6.0]]), Lead::WithinNoise);
    assert_eq!(lead(&[best, best]), Lead::WithinNoise);
    assert_eq!(lead(&[best, &[2.0, 2.1]]), Lead::Inconclusive);
    // Neither a rival that diverged nor one with a single value casts doubt from far behind.
    assert_eq!(lead(&[best, behind, &[5.0, 300.0, 1e4], &[7.0]]), Lead::BeyondNoise);
}

#[test]
fn repeats_of_the_same_seeds_do_not_make_a_lead_clearer() {
    let repeated = (0..10).flat_map(|_| sweep(&[[1.0, 1.1, 1.2], [1.1, 1.2, 1.3]]));
    assert_eq!(rank(&repeated.collect_vec()).lead(), Lead::WithinNoise);
}

/// Returns the share of simulated sweeps that have a lead beyond the noise. `draw` turns a
/// combination's number and a standard normal value into a loss.
fn share_of_clear_leads(combinations: usize, seeds: usize, draw: fn(usize, f64) -> f64) -> f64 {
    const SWEEPS: usize = 1000;
    let mut random = fastrand::Rng::with_seed(20);
    let mut has_clear_lead = || {
        let mut noise = || Normal::standard().inverse_cdf(random.f64());
        let losses =
            (0..combinations).map(|it| (0..seeds).map(|_| draw(it, noise())).collect_vec());
        rank(&sweep(&losses.collect_vec())).lead() == Lead::BeyondNoise
    };
    (0..SWEEPS).filter(|_| has_clear_lead()).count() as f64 / SWEEPS as f64
}

#[test]
fn noise_alone_rarely_gives_a_clear_lead_however_many_combinations_there_are() {
    let noises: [fn(usize, f64) -> f64; 3] = [
        |_, noise| noise,
        |_, noise| noise.exp(),
        |combination, noise| noise * (1 + combination % 3) as f64,
    ];
    for (combinations, seeds) in [(2, 3), (2, 10), (5, 5), (20, 3)] {
        for noise in noises {
            let share = share_of_clear_leads(combinations, seeds, noise);
            // This allows for two standard errors of the simulation.
            assert!(share < SIGNIFICANCE + 0.014, "{share} of {combinations} x {seeds}");
        }
    }
}

#[test]
fn a_lead_of_four_standard_deviations_is_found_with_five_seeds() {
    let loss = |combination, noise| if combination == 0 { noise - 4.0 } else { noise };
    assert!(share_of_clear_leads(10, 5, loss) > 0.9);
}

#[test]
fn a_combination_that_mostly_diverges_has_no_certain_lead() {
    let mut tasks = sweep(&[[0.11, 0.12, 0.13, 0.0, 0.0], [0.23, 0.24, 0.25, 0.24, 0.24]]);
    for task in &mut tasks[3..5] {
        task.values.remove(0);
    }
    assert_eq!(rank(&tasks).lead(), Lead::Inconclusive);
}

#[test]
fn the_repeats_of_the_one_seed_that_has_worked_count_once() {
    let mut tasks = sweep(&[[0.5; 4], [0.6; 4]]);
    for (position, task) in tasks.iter_mut().enumerate() {
        let has_worked = position % 4 < 3;
        task.params.0[1].1 = u8::from(has_worked).to_string();
        task.state = if has_worked { State::Succeeded } else { State::Failed };
    }
    assert_eq!(rank(&tasks).lead(), Lead::Inconclusive);
}

#[test]
fn the_best_and_the_next_are_written_with_the_digits_in_which_they_differ() {
    let ranking = rank(&sweep(&[[-1234.57], [-1234.56]]));
    let written = ranking.combinations.iter().map(Combination::mean_and_stdev).collect_vec();
    assert_eq!(written, ["-1234.57", "-1234.56"]);
}
