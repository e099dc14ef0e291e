//! What each key does.

use rankwise_top::{Action, Motion};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

pub(super) enum Request {
    Act(Action),
    Redraw,
    Suspend,
    Quit,
}

pub(super) fn request_of(key: KeyEvent) -> Request {
    use KeyCode::*;
    // A terminal in raw mode sends no signals for these keys.
    if key.modifiers.contains(KeyModifiers::CONTROL) {
        return match key.code {
            Char('c' | 'd') => Request::Quit,
            Char('z') => Request::Suspend,
            _ => Request::Redraw,
        };
    }
    Request::Act(match key.code {
        Char('q' | 'Q') => return Request::Quit,
        Up | Char('k') => Action::Move(Motion::Up),
        Down | Char('j') => Action::Move(Motion::Down),
        PageUp => Action::Move(Motion::PageUp),
        PageDown | Char(' ') => Action::Move(Motion::PageDown),
        Home | Char('g') => Action::Move(Motion::First),
        End | Char('G') => Action::Move(Motion::Last),
        Left => Action::ChooseTask(Motion::Up),
        Right => Action::ChooseTask(Motion::Down),
        Tab => Action::NextPanel,
        BackTab => Action::PreviousPanel,
        Enter => Action::Zoom,
        Esc => Action::Back,
        Char('s') => Action::Sort,
        Char('n') => Action::SwitchScreen,
        Char('?' | 'h') | F(1) => Action::Help,
        _ => Action::Nothing,
    })
}
