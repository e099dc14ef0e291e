//! Prints a message once when many ranks have the same one.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::thread;
use std::time::Duration;

use rankwise_linux::Rendezvous;
use rankwise_placement::{LaunchContext, RankIdentity, RankOverrides};
use rankwise_record::AttemptFolder;

/// A launcher kills all ranks when one fails. So a rank that fails in silence first gives the other
/// rank this time to print.
pub(crate) const TIME_TO_PRINT: Duration = Duration::from_millis(200);
/// The ranks of a node reach the same error within this time of each other.
const START_SPREAD: Duration = Duration::from_millis(500);

/// Calls `print` in only one of this node's ranks that are about to exit with `message`.
pub fn print_once_per_node(message: &str, print: impl FnOnce()) {
    let context = LaunchContext::own().unwrap_or_default();
    let identity = RankIdentity::detect(&context, RankOverrides::default()).ok();
    let Some(identity) = identity.filter(|identity| !identity.is_alone()) else { return print() };
    let name = (&identity.id, std::env::current_dir().ok(), message);
    match Rendezvous::named(name).try_listen() {
        Ok(None) => thread::sleep(TIME_TO_PRINT),
        _held => {
            print();
            thread::sleep(START_SPREAD);
        }
    }
}

/// Returns whether no other rank of the attempt, on any node, has asked with this `message` before.
/// If the record cannot tell, a repeated message is better than none.
pub(crate) fn is_first_in_attempt(folder: &AttemptFolder, message: impl Hash) -> bool {
    let mut hasher = DefaultHasher::new();
    message.hash(&mut hasher);
    let markers = folder.printed_messages();
    let _ = fs::create_dir(&markers);
    let marker = File::create_new(markers.join(format!("{:x}", hasher.finish())));
    !marker.is_err_and(|error| error.kind() == ErrorKind::AlreadyExists)
}
