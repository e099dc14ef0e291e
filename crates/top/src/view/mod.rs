//! What is known, and which of it the user has chosen to see. Nothing here does I/O.

mod history;
mod node;
mod ranks;
mod run;
mod scroll;
mod task;

pub(crate) use history::History;
pub(crate) use node::NodeView;
pub(crate) use ranks::{RankOrder, RankRow};
pub(crate) use run::{RunView, TaskOrder, is_hung};
pub use scroll::Motion;
pub(crate) use scroll::Scroll;
pub(crate) use task::TaskView;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Screen {
    Run,
    /// The node on which `top` itself runs.
    Node,
}

/// The panels that the keys can act on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Panel {
    Tasks,
    Ranks,
    Findings,
    Log,
    Gpus,
    Processes,
}

/// What a key does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// Chooses a task, or scrolls the panel that has the focus.
    Move(Motion),
    /// Chooses a task, whichever panel has the focus.
    ChooseTask(Motion),
    NextPanel,
    PreviousPanel,
    Zoom,
    Sort,
    SwitchScreen,
    Help,
    /// Ends the zoom.
    Back,
    /// Only closes the help, as every action does.
    Nothing,
}

pub(crate) struct View {
    pub screen: Screen,
    pub run: Option<RunView>,
    pub node: NodeView,
    pub focus: Panel,
    /// The panel that has the focus fills the screen.
    pub is_zoomed: bool,
    pub shows_help: bool,
}

impl View {
    pub(crate) fn new(host: String, run: Option<RunView>, screen: Screen) -> Self {
        let node = NodeView::new(host);
        let mut view =
            Self { screen, run, node, focus: Panel::Gpus, is_zoomed: false, shows_help: false };
        view.show(screen);
        view
    }

    pub(crate) fn act(&mut self, action: Action) {
        if std::mem::take(&mut self.shows_help) {
            return;
        }
        match (action, &mut self.run) {
            (Action::Move(motion), _) => self.move_in_focus(motion),
            (Action::ChooseTask(motion), Some(run)) if self.screen == Screen::Run => {
                run.choose(motion);
            }
            (Action::NextPanel, _) => self.shift_focus(1),
            (Action::PreviousPanel, _) => self.shift_focus(self.panels().len() - 1),
            (Action::Zoom, _) => self.is_zoomed = !self.is_zoomed,
            (Action::Sort, Some(run)) if self.focus == Panel::Tasks => run.sort_by_next_order(),
            (Action::Sort, Some(run)) if self.focus == Panel::Ranks => {
                run.task.sort_by_next_order();
            }
            (Action::SwitchScreen, _) if self.screen == Screen::Run => self.show(Screen::Node),
            (Action::SwitchScreen, _) => self.show(Screen::Run),
            (Action::Help, _) => self.shows_help = true,
            (Action::Back, _) => self.is_zoomed = false,
            (Action::ChooseTask(_) | Action::Sort | Action::Nothing, _) => {}
        }
    }

    fn show(&mut self, screen: Screen) {
        self.screen = if self.run.is_some() { screen } else { Screen::Node };
        self.is_zoomed = false;
        let has_one_task = self.run.as_ref().is_some_and(|run| run.run.task_count() == 1);
        self.focus = match self.screen {
            Screen::Run if has_one_task => Panel::Ranks,
            Screen::Run => Panel::Tasks,
            Screen::Node => Panel::Gpus,
        };
    }

    fn panels(&self) -> &'static [Panel] {
        use Panel::*;
        match self.screen {
            Screen::Run if self.run.as_ref().is_some_and(|it| it.run.job().is_some()) => {
                &[Tasks, Ranks, Findings, Log]
            }
            Screen::Run => &[Tasks, Ranks, Findings],
            Screen::Node if self.node.gpus().is_empty() => &[Gpus],
            Screen::Node => &[Gpus, Processes],
        }
    }

    fn shift_focus(&mut self, steps: usize) {
        let panels = self.panels();
        let position = panels.iter().position(|&panel| panel == self.focus).unwrap_or(0);
        self.focus = panels[(position + steps) % panels.len()];
    }

    fn move_in_focus(&mut self, motion: Motion) {
        match (self.focus, &mut self.run) {
            (Panel::Tasks, Some(run)) => run.choose(motion),
            (Panel::Ranks, Some(run)) => run.task.ranks_scroll.scroll(motion),
            (Panel::Findings, Some(run)) => run.task.findings_scroll.scroll(motion),
            // The log's offset counts from its end, so that it stays there as the log grows.
            (Panel::Log, Some(run)) => run.task.log_scroll.scroll(motion.reversed()),
            (Panel::Gpus, _) => self.node.gpus_scroll.scroll(motion),
            (Panel::Processes, _) => self.node.processes_scroll.scroll(motion),
            (_, None) => {}
        }
    }
}
