//! Keeps the feeds running that the view needs, and hands it what they read.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use jiff::ZonedDateTime;
use rankwise_model::job::TaskStatus;
use rankwise_record::AttemptFolder;
use ratatui::buffer::Buffer;

use crate::draw::{self, Moment, Palette};
use crate::feed::{self, Feed, Judgement, LogTail, NodeUsage, Nodes, Tasks};
use crate::run::Run;
use crate::view::{Action, RunView, Screen, View};

pub struct Session {
    view: View,
    tasks: Option<Feed<Tasks>>,
    task: Option<TaskFeeds>,
    /// This node is only read once it has been looked at.
    this_node: Option<Feed<NodeUsage>>,
}

/// The feeds of the chosen task.
struct TaskFeeds {
    attempt: AttemptPhase,
    nodes: Option<Feed<Nodes>>,
    judgement: Feed<Judgement>,
    log: Option<Feed<LogTail>>,
}

/// The feeds start anew whenever this changes.
#[derive(PartialEq)]
struct AttemptPhase {
    folder: PathBuf,
    has_ended: bool,
}

impl Session {
    /// Starts on `screen`, or without a run on this node.
    pub fn start(run: Option<Run>, screen: Screen) -> io::Result<Self> {
        let run = run.map(Arc::new);
        let tasks = run.clone().map(|run| Feed::start(move |out| feed::follow_tasks(&run, &out)));
        let run = run.map(RunView::new);
        let view = View::new(rankwise_linux::host_name(), run, screen);
        Ok(Self { view, tasks: tasks.transpose()?, task: None, this_node: None })
    }

    /// Returns the screen to start on again, if the run must be opened anew since its job has changed.
    pub fn screen_to_reopen(&self) -> Option<Screen> {
        self.view.run.as_ref()?.tasks.as_ref()?.is_revised.then_some(self.view.screen)
    }

    pub fn act(&mut self, action: Action) {
        self.view.act(action);
    }

    /// Takes in what the feeds have read, and returns whether there was anything.
    pub fn update(&mut self) -> io::Result<bool> {
        if self.view.screen == Screen::Node && self.this_node.is_none() {
            self.this_node = Some(Feed::start(|out| feed::follow_this_node(&out))?);
        }
        let mut has_changed = hand_over(&self.this_node, |usage| self.view.node.update(usage));
        let Some(run) = &mut self.view.run else { return Ok(has_changed) };
        has_changed |= hand_over(&self.tasks, |tasks| run.update(tasks));

        let wanted = run.chosen().and_then(|task| AttemptPhase::of(&run.run, task));
        if wanted.as_ref() != self.task.as_ref().map(|feeds| &feeds.attempt) {
            let has_log = run.run.job().is_some();
            self.task = wanted.map(|attempt| TaskFeeds::start(attempt, has_log)).transpose()?;
            run.task.clear();
            has_changed = true;
        }
        if let Some(TaskFeeds { nodes, judgement, log, .. }) = &self.task {
            has_changed |= hand_over(nodes, |nodes| run.task.set_nodes(nodes));
            has_changed |= hand_over(Some(judgement), |it| run.task.set_judgement(it));
            has_changed |= hand_over(log, |log| run.task.log = Some(log));
        }
        Ok(has_changed)
    }

    /// Returns whether the screen has all its data, so that one frame of it is worth printing.
    pub fn is_complete(&self) -> bool {
        let run = self.view.run.as_ref().filter(|_| self.view.screen == Screen::Run);
        let Some(run) = run else { return self.view.node.is_complete() };
        let is_task_complete = |feeds: &TaskFeeds| {
            run.task.findings.is_some()
                && (feeds.log.is_none() || run.task.log.is_some())
                && run.task.nodes.as_ref().is_some_and(|nodes| !nodes.awaits_answers)
        };
        run.tasks.is_some() && self.task.as_ref().is_none_or(is_task_complete)
    }

    pub fn draw(&mut self, buffer: &mut Buffer, palette: Palette) {
        draw::interactive(&mut self.view, buffer, palette, &now());
    }

    /// Returns one frame as text, with as many lines as its content needs.
    pub fn plain_frame(&mut self, width: u16) -> String {
        draw::plain(&mut self.view, width, &now())
    }
}

impl AttemptPhase {
    /// Returns `None` for a task that waits for an attempt, or never had one.
    fn of(run: &Run, task: &TaskStatus) -> Option<Self> {
        task.latest.as_ref()?;
        Some(Self { folder: run.folder_of(task), has_ended: task.outcome.state.is_final() })
    }
}

impl TaskFeeds {
    fn start(attempt: AttemptPhase, has_log: bool) -> io::Result<Self> {
        let folder = || AttemptFolder::at(attempt.folder.clone());
        let (nodes, judgement) = if attempt.has_ended {
            (None, Feed::of_task(folder(), feed::judge_ended_task)?)
        } else {
            let nodes = Feed::of_task(folder(), feed::follow_nodes)?;
            (Some(nodes), Feed::of_task(folder(), feed::judge_running_task)?)
        };
        let log = has_log.then(|| Feed::of_task(folder(), feed::follow_log)).transpose()?;
        Ok(Self { attempt, nodes, judgement, log })
    }
}

/// Calls `take` with a feed's next update, and returns whether there was one.
fn hand_over<'a, T: 'a>(feed: impl Into<Option<&'a Feed<T>>>, take: impl FnOnce(T)) -> bool {
    feed.into().and_then(Feed::next_update).map(take).is_some()
}

fn now() -> Moment {
    Moment { instant: Instant::now(), clock: ZonedDateTime::now().time() }
}
