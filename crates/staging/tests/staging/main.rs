//! Copies between real directories.

mod bytes;
mod inputs;
mod links;
mod names;
mod permissions;

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

use memmap2::MmapMut;
use rankwise_staging::{
    DeletedFiles, Destinations, Inputs, Interrupt, Mirror, NameClash, ScratchDir, Visibility,
    resolve_names,
};
use tempfile::TempDir;

/// Nodes' scratch directories, `saved` for their output, and `changed` for their changed inputs.
struct Site {
    root: TempDir,
    interrupt: Interrupt,
}

impl Site {
    fn new() -> Self {
        Self::under(&std::env::temp_dir())
    }

    /// One in the usual place and one on tmpfs, which keeps the times of mapped files differently.
    fn on_each_file_system() -> [Self; 2] {
        [Self::new(), Self::under(Path::new("/dev/shm"))]
    }

    fn under(folder: &Path) -> Self {
        let site =
            Self { root: tempfile::tempdir_in(folder).unwrap(), interrupt: Interrupt::default() };
        for folder in ["saved", "siblings"] {
            fs::create_dir(site.at(folder)).unwrap();
        }
        site
    }

    fn at(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.at(name).parent().unwrap()).unwrap();
        fs::write(self.at(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.at(name)).unwrap_or_else(|error| format!("{name}: {error}"))
    }

    fn link(&self, name: &str, target: impl AsRef<Path>) {
        fs::create_dir_all(self.at(name).parent().unwrap()).unwrap();
        symlink(target, self.at(name)).unwrap();
    }

    fn map(&self, name: &str) -> MmapMut {
        let file = File::options().read(true).write(true).open(self.at(name)).unwrap();
        // SAFETY: only the test writes to the file, and only through this mapping.
        unsafe { MmapMut::map_mut(&file) }.unwrap()
    }

    fn chmod(&self, name: &str, mode: u32) {
        fs::set_permissions(self.at(name), Permissions::from_mode(mode)).unwrap();
    }

    fn mode(&self, name: &str) -> u32 {
        self.at(name).metadata().unwrap().mode() & 0o777
    }

    fn inode(&self, name: &str) -> u64 {
        self.at(name).metadata().unwrap().ino()
    }

    /// All that is below a folder, without following links.
    fn tree(&self, folder: &str) -> Vec<String> {
        let mut names = Vec::new();
        for entry in self.at(folder).read_dir().unwrap().map(Result::unwrap) {
            let name = entry.file_name().into_string().unwrap();
            if entry.file_type().unwrap().is_dir() {
                let inner = self.tree(&format!("{folder}/{name}"));
                names.extend(inner.iter().map(|inner| format!("{name}/{inner}")));
            }
            names.push(name);
        }
        names.sort();
        names
    }

    /// Starts a node, whose `{input}` gets these inputs beside what the test has put there.
    fn stage(&self, host: &str, inputs: &[&str]) -> Mirror<'_> {
        let scratch = self.at(host);
        for folder in [ScratchDir::input_in(&scratch), ScratchDir::output_in(&scratch)] {
            fs::create_dir_all(folder).unwrap();
        }
        let staged = Inputs::new(&ScratchDir::input_in(&scratch), &[], &self.interrupt).unwrap();
        for input in inputs {
            staged.copy(&self.at(input), Visibility::Public).unwrap();
        }
        let_the_clock_tick();
        let destinations = Destinations {
            output: Some(self.at("saved")),
            changed_input: self.at("changed"),
            siblings: self.at("siblings"),
        };
        Mirror::new(&scratch, staged.finish().unwrap(), destinations, host, &self.interrupt)
    }

    fn mirror(&self, host: &str) -> Mirror<'_> {
        self.stage(host, &[])
    }

    /// Ends an attempt: the nodes confirm their copies in this order, and lose their scratch.
    fn finish<const N: usize>(
        &self,
        mirrors: [Mirror; N],
        deleted: DeletedFiles,
    ) -> Vec<NameClash> {
        let mut manifests = Vec::new();
        for mut mirror in mirrors {
            mirror.finish().unwrap();
            manifests.extend(mirror.write_manifest(self.root.path()).unwrap());
        }
        for host in ["n1", "n2"] {
            let _ = fs::remove_dir_all(self.at(host));
        }
        resolve_names(&manifests, deleted).unwrap()
    }

    fn save(&self, mirror: Mirror) {
        assert_eq!(self.finish([mirror], DeletedFiles::Remove), []);
    }
}

/// A file that has only just changed is read again anyway, which would hide what a test looks for.
fn let_the_clock_tick() {
    std::thread::sleep(Duration::from_millis(30));
}

#[test]
fn only_the_maker_of_a_scratch_directory_can_remove_it_and_links_are_not_followed() {
    let site = Site::new();
    site.write("saved/precious", "1");
    let own = ScratchDir::claim(&site.at("me/task")).unwrap().unwrap();
    assert!(ScratchDir::claim(own.path()).unwrap().is_none() && own.is_shared());
    site.link("me/task/input/link", site.at("saved"));
    site.chmod("me/task/input", 0o500);
    own.remove().unwrap();
    assert_eq!((site.at("me/task").exists(), &*site.read("saved/precious")), (false, "1"));

    site.link("me/task", site.at("saved"));
    assert!(ScratchDir::claim(&site.at("me/task")).is_err());
}
