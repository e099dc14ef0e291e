//! The shared libraries that a program is linked to, and their versions.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rankwise_jobs::environment::ShellEnv;
use rankwise_model::env::Env;
use rankwise_process::output_within;

use super::hashes::{ELF_MAGIC, hash_of, open_regular, starts_with};
use super::stamp::{FileCache, Stamp};

const LDD_TIMEOUT: Duration = Duration::from_secs(10);
const SEARCH_PATH: &str = "LD_LIBRARY_PATH";
/// The first page of an ELF file holds the sizes of its segments and its build ID.
const ELF_HEADERS: u64 = 4096;
/// conda, Spack and virtual environments keep one of these in the prefix of what they install.
const INSTALLATION_MARKS: [&str; 3] = ["conda-meta", ".spack", "pyvenv.cfg"];

pub(super) struct Library {
    pub soname: String,
    pub file: PathBuf,
    /// The version in the file's name, and a hash that tells builds apart: `40.30.4+1a2b3c4d`.
    pub version: String,
}

/// Returns whether a library lies in the project's folder, and so is a part of the user's own program.
pub(super) fn is_built_in(library: &Path, project: &Path) -> bool {
    let Ok(inside) = library.strip_prefix(project) else { return false };
    // A job may be run from `/`, or from a home with gigabytes of installed libraries.
    let mut folders = inside.ancestors().skip(1).filter(|folder| *folder != "");
    project.parent().is_some() && !folders.any(|folder| is_installation(&project.join(folder)))
}

/// Recognizes a directory into which a package manager installs.
pub(crate) fn is_installation(folder: &Path) -> bool {
    folder.ends_with("site-packages")
        || INSTALLATION_MARKS.iter().any(|mark| folder.join(mark).exists())
}

/// A library that a program needs, and the file that the loader finds for it.
#[derive(Clone)]
struct Link {
    soname: String,
    file: PathBuf,
}

#[derive(Default)]
pub(super) struct Libraries {
    /// The links of each program, for each value of the loader's search path.
    links: FileCache<Option<String>, Vec<Link>>,
    versions: FileCache<(), Option<String>>,
}

impl Libraries {
    /// Returns a program's libraries. A script or a statically linked program has none.
    pub(super) fn of(&self, program: &Path, environment: &ShellEnv, env: &Env) -> Vec<Library> {
        let Some(stamp) = Stamp::of(program) else { return Vec::new() };
        let search_path = env.get(SEARCH_PATH);
        let links = self.links.get(stamp, search_path.map(str::to_owned), || {
            run_ldd(program, environment, search_path).unwrap_or_default()
        });
        let library = |Link { soname, file }| {
            let version = self.versions.get(Stamp::of(&file)?, (), || version_of(&file))?;
            Some(Library { soname, file, version })
        };
        links.into_iter().filter_map(library).collect()
    }
}

fn run_ldd(program: &Path, environment: &ShellEnv, search_path: Option<&str>) -> Option<Vec<Link>> {
    if !starts_with(program, ELF_MAGIC) {
        return None;
    }
    // The loader resolves `$ORIGIN` from the real file, and ldd from the path that it is given.
    let mut ldd = environment.command(&[Path::new("ldd"), &program.canonicalize().ok()?]);
    ldd.env_remove(SEARCH_PATH).envs(search_path.map(|path| (SEARCH_PATH, path)));
    let output =
        output_within(&mut ldd, LDD_TIMEOUT).ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).lines().filter_map(parse_link).collect())
}

/// Reads a line such as `libm.so.6 => /lib64/libm.so.6 (0x00007f3a1c000000)`.
fn parse_link(line: &str) -> Option<Link> {
    let (soname, rest) = line.trim().split_once(" => ")?;
    let (file, _address) = rest.rsplit_once(" (")?;
    Some(Link { soname: soname.to_owned(), file: file.into() })
}

fn version_of(library: &Path) -> Option<String> {
    let real_file = library.canonicalize().ok()?;
    let mut headers = Vec::new();
    open_regular(&real_file)?.take(ELF_HEADERS).read_to_end(&mut headers).ok()?;
    let build = hash_of(&headers);
    Some(match real_file.file_name()?.to_string_lossy().split_once(".so.") {
        Some((_, version)) => format!("{version}+{build:.8}"),
        None => format!("{build:.8}"),
    })
}
