//! Whole frames of made-up runs and nodes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use insta::assert_snapshot;
use rankwise_exec::JobRun;
use rankwise_jobs::{Layer, resolve};
use rankwise_linux::MemoryUse;
use rankwise_model::finding::{Code, Entity, Finding, RunArgument, Severity};
use rankwise_model::job::{AttemptSummary, Cause, Progress, State, TaskOutcome, TaskStatus};
use rankwise_model::live::{GpuReading, NodeReading, RankReading};
use rankwise_model::profile::Category::{Collective, Compute, GpuWait, Input};
use rankwise_model::telemetry::Quantity;
use rankwise_record::Location;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::style::Color;

use crate::draw::{self, Moment, Palette};
use crate::feed::{
    GpuProcessUsage, GpuUsage, Judgement, NodeState, NodeUsage, Nodes, Pace, Presence, Tasks,
};
use crate::run::Run;
use crate::view::{Action, Motion, RunView, Screen, View};

const JOB: &str = r#"
name = "lr-sweep"
command = "python train.py --lr {lr}"
sweep.lr = [0.001, 0.003, 0.01, 0.03, 0.1, 0.3]
metrics.loss = { pattern = 'loss=(\S+)', better = "lower" }
"#;

struct Scene {
    view: View,
    now: Moment,
}

impl Scene {
    /// A sweep whose task 1 runs on three nodes. Its rank 2 waits for its input, and n3 is silent.
    fn of_sweep() -> Self {
        let now = Instant::now();
        let mut run = RunView::new(sweep().into());
        let statuses = vec![
            task(0, State::Succeeded.into(), Some(0.412)),
            task(1, State::Running.into(), Some(0.38716234)),
            task(2, State::Running.into(), Some(f64::NAN)),
            task(3, Cause::ExitStatus(1).into(), None),
            task(4, Cause::Queued("Resources".to_owned()).into(), None),
            task(5, State::Pending.into(), None),
        ];
        run.update(Tasks { statuses, problem: None, read_at: now, is_revised: false });
        for _ in 0..5 {
            let states = (0..3).map(|number| node(number, now)).collect();
            let interval = Duration::from_secs(2);
            run.task.set_nodes(Nodes {
                states,
                pace: Pace::Asked,
                interval,
                awaits_answers: false,
            });
        }
        let message = "the GPU is idle 62% of the time while train.py:48 waits for the data loader";
        let subject = Entity::Ranks(vec![2]);
        let finding =
            Finding::new(Severity::Warning, Code::InputBound, subject, message, "Add workers.");
        run.task.set_judgement(Judgement::Running(vec![finding]));
        run.task.log = Some(Ok((1..=30).map(|step| format!("step {step}")).collect()));
        Self::new(Some(run), now)
    }

    fn of_node(usage: NodeUsage) -> Self {
        let mut scene = Self::new(None, Instant::now());
        let memory = Some(MemoryUse { used_bytes: 200 << 30, total_bytes: 1 << 40 });
        for _ in 0..5 {
            scene.view.node.update(NodeUsage { cpu_share: Some(0.25), memory, ..usage.clone() });
        }
        scene
    }

    fn new(run: Option<RunView>, instant: Instant) -> Self {
        let now = Moment { instant, clock: jiff::civil::time(12, 0, 0, 0) };
        Self { view: View::new("login1".to_owned(), run, Screen::Run), now }
    }

    fn run(&mut self) -> &mut RunView {
        self.view.run.as_mut().unwrap()
    }

    /// Draws a frame before each action, as the terminal does.
    fn after(mut self, actions: &[Action]) -> Self {
        for &action in actions {
            self.frame(80, 24);
            self.view.act(action);
        }
        self
    }

    fn frame(&mut self, width: u16, height: u16) -> TestBackend {
        self.frame_in(Palette::Monochrome, width, height)
    }

    fn frame_in(&mut self, palette: Palette, width: u16, height: u16) -> TestBackend {
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        let Self { view, now } = self;
        terminal.draw(|frame| draw::interactive(view, frame.buffer_mut(), palette, now)).unwrap();
        terminal.backend().clone()
    }
}

fn sweep() -> Run {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("job.toml");
    std::fs::write(&file, JOB).unwrap();
    let layers = [Layer::read(&file).unwrap()];
    let job = resolve(&layers, &|_| Ok(())).unwrap().job;
    let location = Location::In(folder.path().join("20261231T064005Z"));
    let run = JobRun::create(&location, job, Vec::new()).unwrap().into();
    Run::Job { run, tasks: (0..6).collect(), argument: RunArgument::new("lr-sweep".to_owned()) }
}

fn task(index: u32, outcome: TaskOutcome, loss: Option<f64>) -> TaskStatus {
    let progress =
        Progress { elapsed_seconds: 7384.0, output_age_seconds: Some(2.0), hung_seconds: None };
    let summary = AttemptSummary {
        seconds: outcome.state.is_final().then_some(95.0),
        progress: (outcome.state == State::Running).then_some(progress),
        metrics: Vec::from_iter(loss.map(|loss| ("loss".to_owned(), loss))),
        ..AttemptSummary::default()
    };
    let latest = (outcome.state != State::Pending).then(|| summary.into());
    let job = Some(format!("4711_{index}"));
    TaskStatus { index, outcome, attempts: 1, job, latest, kept_scratch: Vec::new() }
}

fn gpu(number: u32, busy_pct: f64) -> GpuReading {
    GpuReading {
        number: number.to_string(),
        identity: format!("GPU-{number}"),
        model: Some("NVIDIA H100".to_owned()),
        busy_pct: Some(busy_pct),
        sm_active_pct: Some(0.9 * busy_pct),
        tensor_active_pct: Some(0.6 * busy_pct),
        memory_used_mib: Some(61_440.0),
        memory_mib: Some(81_920.0),
        power_w: Some(7.0 * busy_pct),
        power_limit_w: Some(700.0),
        temperature_c: Some(61.0),
        clock_mhz: Some(1980.0),
        throttled_by: Vec::new(),
    }
}

fn node(number: u32, now: Instant) -> NodeState {
    let mut reading = NodeReading::default();
    for local in 0..2 {
        let rank = 2 * number + local;
        let (busy_pct, time, place) = match rank {
            2 => (38.0, [(Input, 6.0), (GpuWait, 3.0), (Compute, 1.0)], "train.py:48"),
            _ => (97.0, [(Collective, 5.0), (GpuWait, 4.0), (Compute, 1.0)], "train.py:52"),
        };
        reading.gpus.push(gpu(local, busy_pct));
        reading.ranks.push(RankReading {
            rank,
            cpu_cores: Some(1.02),
            resident_mib: Some(3400.0),
            gpus: vec![format!("GPU-{local}")],
            time: time.into_iter().collect(),
            place: Some(place.to_owned()),
            ..RankReading::default()
        });
    }
    let (presence, age) =
        if number == 2 { (Presence::Silent, 45) } else { (Presence::Reporting, 2) };
    let (host, reading) = (format!("n{}", number + 1), Arc::new(reading));
    NodeState { host, reading, presence, age: (Duration::from_secs(age), now) }
}

fn node_with_gpus() -> NodeUsage {
    let hot = GpuReading { throttled_by: vec![Quantity::ThermalSlowdown], ..gpu(1, 40.0) };
    let usage = |reading| GpuUsage { reading, ..GpuUsage::default() };
    let hidden = GpuProcessUsage { gpu: "1".to_owned(), pid: 88, ..GpuProcessUsage::default() };
    let training = GpuProcessUsage {
        gpu: "0".to_owned(),
        pid: 4242,
        gpu_memory_mib: Some(61_000.0),
        user: Some("ada".to_owned()),
        is_own: true,
        cpu_cores: Some(1.5),
        resident_bytes: Some(3 << 30),
        command: Some("python train.py --lr 0.003".to_owned()),
    };
    NodeUsage {
        gpus: Some(vec![usage(gpu(0, 97.0)), usage(hot)]),
        driver: Some("580.1".to_owned()),
        processes: vec![training, hidden],
        ..NodeUsage::default()
    }
}

#[test]
fn a_sweep_fits_the_smallest_terminal_and_fills_a_large_one() {
    assert_snapshot!("sweep-80x24", Scene::of_sweep().frame(80, 24));
    assert_snapshot!("sweep-170x40", Scene::of_sweep().frame(170, 40));
}

#[test]
fn the_ranks_can_fill_the_screen_with_the_straggler_first() {
    let mut scene = Scene::of_sweep().after(&[Action::NextPanel, Action::Sort, Action::Zoom]);
    assert_snapshot!("ranks-zoomed", scene.frame(100, 12));
}

#[test]
fn sorting_by_a_metric_chooses_the_best_task_and_puts_nan_behind_the_numbers() {
    let mut scene = Scene::of_sweep().after(&[Action::Sort, Action::Sort]);
    assert_eq!(scene.run().sorted, [1, 0, 2, 3, 4, 5]);
    assert_eq!(scene.run().chosen().unwrap().index, 1);
}

#[test]
fn a_pending_task_says_what_it_waits_for() {
    let mut scene =
        Scene::of_sweep().after(&[Action::Move(Motion::Last), Action::Move(Motion::Up)]);
    scene.run().task.clear();
    assert_snapshot!("pending", scene.frame(80, 16));
}

#[test]
fn the_log_scrolls_back_from_its_end() {
    let actions = [Action::PreviousPanel, Action::Move(Motion::First), Action::Move(Motion::Down)];
    let frame = Scene::of_sweep().after(&actions).frame(80, 24).to_string();
    assert!(frame.contains("step 2 ") && !frame.contains("step 1 "), "{frame}");
}

#[test]
fn the_help_names_the_keys_and_the_categories() {
    assert_snapshot!("help", Scene::of_sweep().after(&[Action::Help]).frame(80, 24));
}

#[test]
fn a_node_shows_its_gpus_and_their_processes_or_why_it_has_none() {
    assert_snapshot!("node", Scene::of_node(node_with_gpus()).frame(80, 24));
    let closed = NodeUsage { gpus: Some(Vec::new()), inaccessible_gpus: 8, ..NodeUsage::default() };
    assert_snapshot!("node-without-access", Scene::of_node(closed).frame(80, 14));
}

#[test]
fn without_colours_no_cell_has_one() {
    let has_colour = |palette| {
        let frame = Scene::of_sweep().frame_in(palette, 170, 40);
        frame.buffer().content.iter().any(|cell| (cell.fg, cell.bg) != (Color::Reset, Color::Reset))
    };
    assert_eq!([Palette::Colour, Palette::Monochrome].map(has_colour), [true, false]);
}

#[test]
fn users_text_cannot_steer_the_terminal() {
    let hostile = "a\x1b]0;title\x07b\u{9b}2Jc\u{202e}d\r\n日本";
    let mut scene = Scene::of_sweep();
    scene.run().task.log = Some(Ok(vec![hostile.to_owned()]));
    let mut usage = node_with_gpus();
    usage.processes[0].command = Some(hostile.to_owned());
    for mut scene in [scene, Scene::of_node(usage)] {
        let cells = scene.frame(120, 40).buffer().content.clone();
        let on_screen: String = cells.iter().map(|cell| cell.symbol()).collect();
        let plain = draw::plain(&mut scene.view, 120, &scene.now).replace('\n', "");
        assert!(plain.contains("a]0;titleb2Jcd") && plain.contains("日本"), "{plain}");
        assert!(!(on_screen + &plain).contains(|it: char| it.is_control() || it == '\u{202e}'));
    }
}

#[test]
fn no_size_of_the_terminal_is_too_small() {
    let zoomed = Scene::of_sweep().after(&[Action::NextPanel, Action::Zoom]);
    let with_help = Scene::of_sweep().after(&[Action::Help]);
    for mut scene in [Scene::of_sweep(), zoomed, with_help, Scene::of_node(node_with_gpus())] {
        for (width, height) in
            itertools::iproduct!([0, 1, 2, 5, 17, 40], [0, 1, 2, 3, 4, 6, 11, 50])
        {
            assert_eq!(scene.frame(width, height).buffer().area.width, width);
        }
    }
}
