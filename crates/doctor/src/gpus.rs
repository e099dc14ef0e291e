//! GPUs, their drivers and their libraries.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use rankwise_compute::{CudaDriver, CudaLibrary, opencl_platforms};
use rankwise_jobs::{scheduler, shell};
use rankwise_linux::{Sysroot, loaded_library, process_env};
use rankwise_model::check::{Dependency, DependencyStatus};
use rankwise_model::hardware::{Gpu, Vendor};
use rankwise_telemetry::topology_with_all_gpus;

use crate::programs::{CUDA_MODULES, conda, way_to_get};

pub(super) const LIBRARY_PATH: &str = "in LD_LIBRARY_PATH or ld.so.cache";

/// No user can install a driver; they can only go where one is.
fn way_to_a_gpu() -> &'static str {
    let variables = process_env();
    let has_gpus = variables.parse::<u32>("SLURM_GPUS_ON_NODE").is_some_and(|count| count > 0);
    if scheduler::on_path().is_some() && !has_gpus {
        "rankwise shell"
    } else {
        "nvidia-smi || amd-smi list"
    }
}

fn way_to_a_toolkit() -> String {
    let named = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(std::env::var_os);
    let homes = named.map(PathBuf::from).chain(["/usr/local/cuda".into()]);
    let installed =
        homes.map(|home| home.join("lib64")).find(|lib| lib.join("libnvrtc.so").exists());
    let export = |folder: &str| format!("export LD_LIBRARY_PATH={folder}:$LD_LIBRARY_PATH");
    let otherwise = match installed {
        Some(folder) => export(&shell::quote(&folder.to_string_lossy())),
        None => format!("{}; {}", conda("cuda-libraries"), export("$CONDA_PREFIX/lib")),
    };
    way_to_get(&CUDA_MODULES, &otherwise)
}

pub(super) fn hardware() -> Dependency {
    const NAME: &str = "GPUs";
    let wanting = |state, seen: String, remedy| {
        Dependency::new(NAME, state, seen).costing("watch, and all that measures a GPU", remedy)
    };
    let gpus = match topology_with_all_gpus(&Sysroot::from_environment()) {
        Ok(topology) => topology.gpus,
        Err(error) => {
            return wanting(DependencyStatus::Unknown, error.to_string(), "rankwise topo");
        }
    };
    let model = |gpu: &Gpu| gpu.model.clone().unwrap_or(gpu.vendor.to_string());
    let kinds = gpus.iter().map(model).dedup_with_count();
    let seen = kinds.map(|(count, model)| format!("{count} x {model}")).join(", ");
    let usable = gpus.iter().filter(|gpu| gpu.accessible).count();
    let has_nvidia = gpus.iter().any(|gpu| gpu.vendor == Vendor::Nvidia);
    match has_nvidia.then(rankwise_telemetry::nvidia_driver).transpose() {
        _ if gpus.is_empty() => wanting(
            DependencyStatus::Missing,
            "none in /sys/bus/pci or NVML".to_owned(),
            way_to_a_gpu(),
        ),
        Err(why) => wanting(DependencyStatus::Broken, format!("{seen}; {why}"), "nvidia-smi"),
        Ok(_) if usable == 0 => wanting(
            DependencyStatus::Missing,
            format!("{seen}, and none may be opened"),
            way_to_a_gpu(),
        ),
        Ok(driver) => {
            let driver = driver.map(|version| format!("driver {version}"));
            let share = (usable < gpus.len()).then(|| format!("{usable} may be opened"));
            Dependency::ok(NAME, [seen].into_iter().chain(driver).chain(share).join(", "))
        }
    }
}

pub(super) fn cuda() -> [Dependency; 2] {
    const NAME: &str = "CUDA driver";
    const OFF: &str = "the devices cuda:N";
    let started = CudaDriver::start();
    let driver = match &started {
        Ok(Some(CudaDriver { release, gpus: 0, .. })) => {
            let has_mask = std::env::var_os("CUDA_VISIBLE_DEVICES").is_some();
            Dependency::new(
                NAME,
                DependencyStatus::Missing,
                format!("runs CUDA {release}, and shows no GPU"),
            )
            .costing(OFF, if has_mask { "echo $CUDA_VISIBLE_DEVICES" } else { way_to_a_gpu() })
        }
        Ok(Some(CudaDriver { release, gpus, .. })) => {
            Dependency::ok(NAME, format!("runs CUDA {release}; GPUs that it shows: {gpus}"))
        }
        Ok(None) => Dependency::new(
            NAME,
            DependencyStatus::Missing,
            format!("no libcuda.so {LIBRARY_PATH}"),
        )
        .costing(OFF, way_to_a_gpu()),
        Err(error) => match folder_of("libcuda.so").filter(|folder| folder.ends_with("stubs")) {
            Some(stubs) => Dependency::new(
                NAME,
                DependencyStatus::Broken,
                format!("it is the toolkit's stub, from {}", stubs.display()),
            )
            .costing(OFF, r"export LD_LIBRARY_PATH=${LD_LIBRARY_PATH//\/stubs/}"),
            None => {
                Dependency::new(NAME, DependencyStatus::Broken, error).costing(OFF, "nvidia-smi")
            }
        },
    };
    let compiler = toolkit("CUDA compiler", &[(CudaLibrary::Nvrtc, "kernels on cuda:N")]);
    // It may fit the driver, and still not know the GPU.
    match started.ok().flatten().and_then(|driver| driver.compiler_error) {
        Some(error) if compiler.state == DependencyStatus::Ok => {
            let unfit = Dependency::new(&compiler.name, DependencyStatus::Broken, error);
            [driver, unfit.costing("kernels on cuda:N", way_to_a_toolkit())]
        }
        _ => [driver, compiler],
    }
}

pub(super) fn libraries() -> Dependency {
    let libraries = [
        (CudaLibrary::CublasLt, "gemm on cuda:N"),
        (CudaLibrary::Cufft, "cuFFT in fft"),
        (CudaLibrary::Cusolver, "linpack on cuda:N"),
        (CudaLibrary::Nccl, "NCCL in network"),
    ];
    toolkit("CUDA libraries", &libraries)
}

/// Each library comes with what needs it.
fn toolkit(name: &str, libraries: &[(CudaLibrary, &str)]) -> Dependency {
    let (mut found, mut absent, mut unfit, mut off) = (vec![], vec![], vec![], vec![]);
    for &(library, use_of_it) in libraries {
        let ((name, file), version) = ((library.name(), library.file_name()), library.version());
        off.extend((!matches!(version, Ok(Some(_)))).then_some((library, use_of_it)));
        match version {
            Ok(Some(version)) => found.push((format!("{name} {version}"), folder_of(file))),
            Ok(None) => absent.push(file),
            Err(error) => unfit.push(error.to_string()),
        }
    }
    let by_folder = found.chunk_by(|one, other| one.1 == other.1).map(|together| {
        let names = together.iter().map(|(name, _)| name).join(", ");
        together[0].1.iter().fold(names, |names, folder| format!("{names} in {}", folder.display()))
    });
    let not_found =
        (!absent.is_empty()).then(|| format!("no {} {LIBRARY_PATH}", absent.join(", ")));
    let state = if unfit.is_empty() { DependencyStatus::Missing } else { DependencyStatus::Broken };
    let seen = by_folder.chain(unfit).chain(not_found).join("; ");
    let remedy = match off[..] {
        [] => return Dependency::ok(name, seen),
        _ if state == DependencyStatus::Broken => {
            way_to_get(&CUDA_MODULES, "nvidia-smi  # has the newest CUDA that fits")
                .replace("module load", "module avail")
        }
        [(CudaLibrary::Nccl, _)] => way_to_get(&["nccl"], &conda("nccl")),
        _ => way_to_a_toolkit(),
    };
    Dependency::new(name, state, seen).costing(off.iter().map(|(_, what)| what).join(", "), remedy)
}

fn folder_of(library: &str) -> Option<PathBuf> {
    loaded_library(library)?.parent().map(Path::to_owned)
}

pub(super) fn opencl() -> Dependency {
    const NAME: &str = "OpenCL";
    let wanting = |state, seen: String| {
        let remedy = way_to_get(&["opencl", "rocm", "pocl"], "ls /etc/OpenCL/vendors");
        Dependency::new(NAME, state, seen).costing("the devices opencl:N", remedy)
    };
    match opencl_platforms() {
        Ok(Some(platforms)) if platforms.iter().any(|&(_, devices)| devices > 0) => {
            let each = platforms.iter().map(|(name, devices)| format!("{name} ({devices})"));
            Dependency::ok(NAME, format!("platforms (devices): {}", each.format(", ")))
        }
        Ok(Some(_)) => {
            let folder = std::env::var("OCL_ICD_VENDORS").unwrap_or("/etc/OpenCL/vendors".into());
            wanting(DependencyStatus::Missing, format!("no platform in {folder} has a device"))
        }
        Ok(None) => wanting(DependencyStatus::Missing, format!("no libOpenCL.so {LIBRARY_PATH}")),
        Err(error) => wanting(DependencyStatus::Broken, error.to_string()),
    }
}
