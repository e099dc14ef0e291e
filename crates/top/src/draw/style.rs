//! The colours. They are the terminal's own sixteen, and so follow its theme, light or dark.

use rankwise_model::finding::Severity;
use rankwise_model::job::State;
use rankwise_model::profile::Category;
use ratatui::style::{Color, Style};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Palette {
    Colour,
    /// Shades take the place of the categories' colours.
    Monochrome,
}

pub(super) const FAINT: Style = Style::new().fg(Color::DarkGray);
pub(super) const ACCENT: Style = Style::new().fg(Color::Cyan).bold();
pub(super) const WARNING: Style = Style::new().fg(Color::Yellow);
pub(super) const ALARM: Style = Style::new().fg(Color::Red).bold();

impl Palette {
    /// Returns the symbol that shows a category, which with colours is the `solid` one.
    pub(super) fn symbol_of(self, category: Category, solid: &'static str) -> &'static str {
        match category {
            _ if self == Self::Colour => solid,
            Category::Compute => "█",
            _ if Category::GPU.contains(&category) => "▓",
            _ if Category::COMMUNICATION.contains(&category) => "▒",
            _ => "░",
        }
    }
}

pub(super) fn of_category(category: Category) -> Color {
    match category {
        Category::Compute => Color::Green,
        Category::Mpi => Color::Blue,
        Category::Collective => Color::LightBlue,
        Category::GpuWait => Color::Cyan,
        Category::GpuLaunch => Color::LightCyan,
        Category::GpuCopy => Color::Magenta,
        Category::GpuAlloc => Color::LightMagenta,
        Category::Input => Color::Red,
        Category::FileIo => Color::LightRed,
        Category::CoreWait => Color::Yellow,
        Category::Startup => Color::LightGreen,
        Category::OtherWait => Color::DarkGray,
    }
}

/// A GPU that is allocated should work, so a low utilization is the bad one.
pub(super) fn of_utilization(share: f64) -> Color {
    match share {
        0.7.. => Color::Green,
        0.3.. => Color::Yellow,
        _ => Color::Red,
    }
}

pub(super) fn of_memory(share: f64) -> Color {
    match share {
        0.95.. => Color::Red,
        0.85.. => Color::Yellow,
        _ => Color::Magenta,
    }
}

pub(super) fn of_state(state: State) -> Style {
    match state {
        State::Running => Color::Green.into(),
        State::Pending => WARNING,
        State::Succeeded => Color::Blue.into(),
        State::Cancelled => FAINT,
        State::Failed | State::TimedOut | State::Lost => Color::Red.into(),
    }
}

pub(super) fn of_severity(severity: Severity) -> Style {
    match severity {
        Severity::Info => Color::Blue.into(),
        Severity::Warning => WARNING.bold(),
        Severity::Error => ALARM,
    }
}
