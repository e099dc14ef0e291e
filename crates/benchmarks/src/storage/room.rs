//! How much of a file system the benchmark may take, so that it never fills one.

use rustix::fs::{StatVfs, statvfs};
use rustix::process::{Resource, getrlimit};

use super::PrivateFolder;
use super::test_file::{Pattern, WINDOW_BYTES};
use crate::failure::{Failure, Result};

/// What was free when the benchmark began.
pub(super) struct Room<'a> {
    folder: &'a PrivateFolder,
    free_bytes: u64,
    /// Some file systems make inodes as they are needed, and count none.
    free_inodes: Option<u64>,
    /// The ranks share the room, since they may share the file system.
    ranks: u64,
}

impl<'a> Room<'a> {
    pub(super) fn in_folder(folder: &'a PrivateFolder, ranks: u32) -> Result<Self> {
        let status = status(folder)?;
        let free_inodes = (status.f_files > 0).then_some(status.f_favail);
        Ok(Self { folder, free_bytes: free_bytes(&status), free_inodes, ranks: ranks.into() })
    }

    /// Returns the size that the user has `chosen` if it fits, or else as much of the `default` as
    /// fits. A file system in memory is also limited by the free `memory`.
    pub(super) fn file_bytes(
        &self,
        chosen: Option<u64>,
        default: u64,
        memory: Option<u64>,
    ) -> Result<u64> {
        let (percent, least) = chosen.map_or((25, WINDOW_BYTES as u64), |bytes| (90, bytes));
        let share = |free: u64| free / 100 * percent;
        let among = if self.ranks > 1 {
            format!(", divided among {} ranks", self.ranks)
        } else {
            String::new()
        };
        let limits = [
            (
                Some(share(self.free_bytes) / self.ranks),
                format!("{percent}% of the free space{among}"),
            ),
            (memory.map(share), format!("{percent}% of the free memory")),
            (getrlimit(Resource::Fsize).current, "the limit of ulimit -f".to_owned()),
        ];
        let mut bytes = chosen.unwrap_or(default);
        for (allowed, limit) in limits {
            match allowed {
                Some(allowed) if allowed < least => {
                    return Err(self.folder.no_room(least, allowed, &limit));
                }
                Some(allowed) => bytes = bytes.min(allowed),
                None => {}
            }
        }
        let block = Pattern::Sequential.block_bytes() as u64;
        Ok((bytes / block).max(1) * block)
    }

    /// Returns how many of the `wanted` files may be created.
    pub(super) fn files(&self, wanted: u64) -> u64 {
        self.free_inodes.map_or(wanted, |free| wanted.min(free / 4 / self.ranks))
    }

    /// Returns whether half of the free space has gone, as it can when other nodes are tested too.
    pub(super) fn is_half_gone(&self) -> Result<bool> {
        Ok(free_bytes(&status(self.folder)?) < self.free_bytes / 2)
    }

    /// Fails if others have taken the space that a file of the user's size was to leave free.
    pub(super) fn ensure_not_exhausted(&self) -> Result<()> {
        if free_bytes(&status(self.folder)?) >= self.free_bytes / 20 {
            return Ok(());
        }
        let problem = "the file system has become nearly full during the test".to_owned();
        Err(Failure::NoRoom { path: self.folder.directory.clone(), problem })
    }
}

fn status(folder: &PrivateFolder) -> Result<StatVfs> {
    statvfs(&folder.path).map_err(|error| folder.failure("asking for the free space", error.into()))
}

fn free_bytes(status: &StatVfs) -> u64 {
    status.f_bavail.saturating_mul(status.f_frsize)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::StorageSettings;

    #[test]
    fn the_file_leaves_most_of_the_space_free_unless_the_user_has_chosen_its_size() {
        let directory = tempfile::tempdir().unwrap();
        let folder = PrivateFolder::create(&StorageSettings::new(directory.path(), None)).unwrap();
        let mib = |free: u64, ranks, chosen: Option<u64>, memory: Option<u64>| {
            let room = Room { folder: &folder, free_bytes: free << 20, free_inodes: None, ranks };
            let bytes =
                room.file_bytes(chosen.map(|mib| mib << 20), 4 << 30, memory.map(|mib| mib << 20));
            bytes.map(|bytes| bytes >> 20).map_err(|failure| failure.to_string())
        };
        assert_eq!(mib(100_000, 1, None, None), Ok(4096));
        assert_eq!(mib(1000, 1, None, None), Ok(250));
        assert_eq!(mib(1000, 5, None, None), Ok(50));
        assert_eq!(mib(100_000, 1, None, Some(400)), Ok(100));
        assert_eq!(mib(1000, 1, Some(900), None), Ok(900));
        assert_eq!(
            mib(1000, 2, Some(900), None).unwrap_err(),
            "the test file needs 900.0 MiB, but may take only 450.0 MiB, which is 90% of the free space, divided among 2 ranks"
        );
        assert!(mib(60, 1, None, None).is_err());
    }
}
