//! The live view of `rankwise top`.
//!
//! ```text
//! feed/                      view/                     draw/
//! threads that read     ──   what is known, and   ──   a frame of that, in a
//! the record or the node     what the keys choose      ratatui buffer
//! ```
//!
//! A [`Session`] joins the three. Only the feeds do I/O, each in a thread of its own, so a file
//! system, a scheduler or a driver that hangs makes its data old and leaves the view alive.

mod draw;
mod feed;
mod run;
mod session;
#[cfg(test)]
mod tests;
mod view;

pub use draw::Palette;
pub use feed::{GPU_HELPER_COMMAND, serve_gpu_helper};
pub use run::{Run, is_watched_run};
pub use session::Session;
pub use view::{Action, Motion, Screen};
