//! The environment that a job's `source` files and `modules` set up.
//!
//! Only bash can load them. So bash runs a script that ends by starting rankwise, which prints its
//! environment. That happens once for all tasks that load the same, since conda and Lmod take seconds.

mod dump;
mod script;
mod shell_env;
mod transcript;

pub use dump::{ENVIRONMENT_COMMAND, print_environment};
pub use script::session_script;
pub use shell_env::{LoadError, ShellEnv};
