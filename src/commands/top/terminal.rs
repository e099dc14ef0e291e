//! Shows the view until the user quits, and leaves the terminal as it was however that ends.

use std::io::{self, BufWriter, Stdout};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{panic, process, thread};

use rankwise_process::signals::{self, SIGTSTP, SignalQueue, TERMINATING};
use rankwise_top::{Palette, Screen, Session};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::cursor::Show;
use ratatui::crossterm::event::{self, Event};
use ratatui::crossterm::execute;
use ratatui::crossterm::terminal::{
    Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode,
};

use super::keys::{Request, request_of};
use crate::exit::Exit;

/// New data and signals are noticed within this time.
const TICK: Duration = Duration::from_millis(100);
/// The clock and the ages move on even without new data.
const REDRAW_INTERVAL: Duration = Duration::from_millis(950);
/// Rust's own status for a panic.
const PANIC_STATUS: i32 = 101;

/// The terminal in raw mode and on its alternate screen, until this is dropped.
struct FullScreen(Terminal<CrosstermBackend<BufWriter<Stdout>>>);

impl FullScreen {
    fn enter() -> io::Result<Self> {
        let screen = Self(Terminal::new(CrosstermBackend::new(BufWriter::new(io::stdout())))?);
        enable_raw_mode()?;
        execute!(io::stdout(), EnterAlternateScreen, Clear(ClearType::All))?;
        Ok(screen)
    }
}

impl Drop for FullScreen {
    fn drop(&mut self) {
        restore();
    }
}

/// A terminal that has gone cannot be restored, and there is nowhere to report that.
fn restore() {
    let _ = disable_raw_mode();
    let _ = execute!(io::stdout(), LeaveAlternateScreen, Show);
}

/// `open` starts a session on a screen.
pub(super) fn show(
    mut session: Session,
    open: impl Fn(Screen) -> anyhow::Result<Session>,
) -> anyhow::Result<Exit> {
    let signals =
        SignalQueue::catch(&signals::unless_ignored([&TERMINATING[..], &[SIGTSTP]].concat()))?;
    let print_panic = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        restore();
        print_panic(panic);
        // The view must not go on after a feed's thread has panicked.
        process::exit(PANIC_STATUS);
    }));
    let has_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let palette = if has_colour { Palette::Colour } else { Palette::Monochrome };

    let mut screen = FullScreen::enter()?;
    let events = read_events()?;
    let mut drawn_at: Option<Instant> = None;
    loop {
        if let Some(shown) = session.screen_to_reopen() {
            session = open(shown)?;
        }
        if session.update()? || drawn_at.is_none_or(|at| at.elapsed() >= REDRAW_INTERVAL) {
            screen.0.draw(|frame| session.draw(frame.buffer_mut(), palette))?;
            drawn_at = Some(Instant::now());
        }
        let request = match signals.pending()[..] {
            [] => match events.recv_timeout(TICK) {
                Ok(Event::Key(key)) => request_of(key),
                Ok(_) => Request::Redraw,
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => Request::Quit,
            },
            ref pending => match pending.iter().find(|&&signal| signal != SIGTSTP) {
                Some(&signal) => return Ok(Exit::Signal(signal)),
                None => Request::Suspend,
            },
        };
        match request {
            Request::Act(action) => session.act(action),
            Request::Redraw => {
                let area = screen.0.size()?.into();
                screen.0.resize(area)?;
            }
            Request::Suspend => {
                drop(screen);
                signals::suspend()?;
                screen = FullScreen::enter()?;
            }
            Request::Quit => return Ok(Exit::Success),
        }
        drawn_at = None;
    }
}

/// Reads in a thread, since crossterm never returns from reading a terminal that has hung up.
fn read_events() -> io::Result<Receiver<Event>> {
    let (sender, events) = mpsc::channel();
    thread::Builder::new()
        .spawn(move || while event::read().is_ok_and(|event| sender.send(event).is_ok()) {})?;
    Ok(events)
}
