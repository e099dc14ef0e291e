//! Tells the user's code from that of libraries, by its path and its name.

use rankwise_model::profile::Origin;

/// Runtimes and numerical libraries, by how their file names start, wherever they are installed.
const LIBRARIES: &str = "[vdso] ld-linux ld-2. libc. libc- libm. libm- libmvec libpthread libdl \
    librt. libstdc++ libc++ libgcc_s libgfortran libquadmath libgomp libomp libiomp libnvomp \
    libifcore libimf libsvml libintlc libnvf libtbb libjemalloc libtcmalloc libasan libffi libz. \
    libnuma libhwloc libevent libmpi libopen- libpmi mca_ libucp libuct libucs libucm libucc \
    libfabric libpsm libibverbs libmlx libcuda libnv libcublas libcudnn libcufft libcusparse \
    libcusolver libcurand libcupti libnccl librccl libamd libhsa libroc libhip libOpenCL libblas \
    libcblas liblapack libopenblas libmkl libblis libsci libscalapack libfftw libpetsc libHYPRE \
    libhdf5 libnetcdf libpnetcdf libadios libtorch libc10 libgloo libtensorflow libpython python \
    __triton_launcher libToolsInjection libsanitizer";

/// Programs that only start others. Some of them run a set-uid program, which would lose its
/// privileges if it were traced at that moment.
const LAUNCHERS: &str = "sh bash dash zsh ksh tcsh csh env time timeout nice nohup xargs taskset \
    numactl sudo apptainer singularity starter starter-suid squashfuse squashfuse_ll enroot podman \
    srun mpirun mpiexec orterun orted prterun prted mpiexec.hydra hydra_pmi_proxy gdb cuda-gdb \
    nsys ncu compute-sanitizer strace";

/// Programs whose processes may run on other nodes, where the rank's profiler cannot see them.
const REMOTE_LAUNCHERS: &str = "srun ssh pdsh aprun mpirun mpiexec orterun prterun mpiexec.hydra";

/// Python packages that programs are built on.
const PACKAGES: &str = "torch torchvision torchaudio torchdata triton jax jaxlib jax_plugins flax \
    optax orbax grain tensorflow keras numpy scipy pandas sklearn cupy cupy_backends numba llvmlite \
    joblib dask mpi4py h5py safetensors PIL cv2 tqdm nvidia cuda horovod sympy typing_extensions.py";

/// Code from a library that was compiled into the user's binary, by how its name starts.
const INLINED_NAMES: &str = "std:: core:: alloc:: <std:: <core:: <alloc:: __gnu_cxx:: Eigen:: \
    Kokkos:: RAJA:: thrust:: cub:: fmt:: __device_stub_ __cuda libcudart_static cudaGet cudaSet";

/// The same, by a part of its source's path.
const INLINED_PATHS: &str = "/usr/include/ /usr/lib/gcc/ /include/c++/ /rustc/ /.cargo/registry/ /x86_64-linux/include/ \
     /sbsa-linux/include/ /tmpxft_";

const SYSTEM_FOLDERS: &str = "/usr/ /lib/ /lib64/ /bin/ /sbin/";
/// The names of the folders that an installation puts its binaries into.
const INSTALL_FOLDERS: [&str; 3] = ["lib", "lib64", "bin"];

fn words(list: &str) -> impl Iterator<Item = &str> {
    list.split_whitespace()
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub(crate) fn is_launcher(program: &str) -> bool {
    words(LAUNCHERS).any(|launcher| launcher == program)
}

pub(crate) fn starts_remote_processes(program: &str) -> bool {
    words(REMOTE_LAUNCHERS).any(|launcher| launcher == program)
}

pub(crate) fn is_openmp_runtime(binary: &str) -> bool {
    ["libgomp", "libomp", "libiomp", "libnvomp"].iter().any(|start| binary.starts_with(start))
}

pub(crate) fn origin_of_binary(path: &str, has_source_lines: bool) -> Origin {
    let name = file_name(path);
    let folder = path.rsplit('/').nth(1).unwrap_or_default();
    if is_launcher(name) || words(LIBRARIES).any(|start| name.starts_with(start)) {
        Origin::Library
    } else if let Some((origin, _)) = in_python_installation(path) {
        origin
    } else if words(SYSTEM_FOLDERS).any(|start| path.starts_with(start))
        || INSTALL_FOLDERS.contains(&folder) && !has_source_lines
    {
        Origin::Installed
    } else {
        Origin::Own
    }
}

/// Returns whether a function in the user's binary comes from a library's headers or archive.
pub(crate) fn is_library_code(function: &str, source: Option<&str>) -> bool {
    words(INLINED_NAMES).any(|start| function.starts_with(start))
        || source.is_some_and(|path| words(INLINED_PATHS).any(|part| path.contains(part)))
}

/// Returns the origin of a Python file, and the name under which it is shown: its path inside the
/// installation, or else its own name.
pub fn origin_of_python_file(path: &str) -> (Origin, &str) {
    let name = file_name(path);
    if let Some(installed) = in_python_installation(path) {
        installed
    } else if ["<string>", "<stdin>"].contains(&path) || path.ends_with(&format!("/bin/{name}")) {
        // These are `python -c`, and the script that pip writes to start a package.
        (Origin::Installed, name)
    } else if path.starts_with('<') || path == "__init__" || path.contains("/torchinductor_") {
        // The interpreter and PyTorch have generated these.
        (Origin::Library, name)
    } else {
        (Origin::Own, name)
    }
}

fn in_python_installation(path: &str) -> Option<(Origin, &str)> {
    let mut package_folders = ["/site-packages/", "/dist-packages/"].into_iter();
    if let Some((_, inside)) = package_folders.find_map(|folder| path.rsplit_once(folder)) {
        let package = inside.split('/').next().unwrap_or(inside);
        let is_library = package.ends_with(".libs") || words(PACKAGES).any(|it| it == package);
        return Some((if is_library { Origin::Library } else { Origin::Installed }, inside));
    }
    let (_, version_on) = path.split_once("/lib/python3").or(path.split_once("/lib64/python3"))?;
    Some((Origin::Library, version_on.split_once('/')?.1))
}

#[cfg(test)]
mod tests {
    use Origin::*;

    use super::*;

    #[test]
    fn a_binary_is_the_users_unless_it_is_known_or_installed() {
        for (path, has_source_lines, origin) in [
            ("/home/ada/solver/app", false, Own),
            ("/home/ada/solver/build/lib/libsolver.so", true, Own),
            ("/home/ada/solver/libcore.so", false, Own),
            ("/home/ada/conda/lib/libjpeg.so.8", false, Installed),
            ("/usr/lib/x86_64-linux-gnu/liblammps.so.0", false, Installed),
            ("/sw/openmpi/lib/libmpi.so.40", true, Library),
            ("/v/lib/python3.12/site-packages/numpy/_core/_umath.so", false, Library),
            ("/v/lib/python3.12/lib-dynload/_pickle.so", true, Library),
            ("/usr/bin/bash", false, Library),
        ] {
            assert_eq!(origin_of_binary(path, has_source_lines), origin, "{path}");
        }
    }

    #[test]
    fn a_python_file_is_shown_by_its_name_or_by_its_place_in_a_package() {
        for (path, expected) in [
            ("/home/ada/torch/train.py", (Own, "train.py")),
            ("/v/lib/python3.12/site-packages/torch/nn/linear.py", (Library, "torch/nn/linear.py")),
            ("/v/lib/python3.12/site-packages/nemo/cli.py", (Installed, "nemo/cli.py")),
            ("/usr/lib/python3.11/json/__init__.py", (Library, "json/__init__.py")),
            ("/v/bin/nemo", (Installed, "nemo")),
            ("<frozen runpy>", (Library, "<frozen runpy>")),
        ] {
            assert_eq!(origin_of_python_file(path), expected);
        }
    }
}
