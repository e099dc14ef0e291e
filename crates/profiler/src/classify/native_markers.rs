//! The compiled functions that mark a category. Exported symbols survive stripping.

use rankwise_model::profile::Category::{self, *};

use super::marker::Marker;

/// The calls of CUDA's runtime and driver and of HIP, without `cuda`, `cu` or `hip`, by how their
/// names start. The first match counts.
const GPU_CALLS: &[(&str, Category)] = &[
    ("DeviceSynchronize", GpuWait),
    ("StreamSynchronize", GpuWait),
    ("EventSynchronize", GpuWait),
    ("CtxSynchronize", GpuWait),
    ("ThreadSynchronize", GpuWait),
    ("StreamQuery", GpuWait),
    ("EventQuery", GpuWait),
    ("Launch", GpuLaunch),
    ("ModuleLaunch", GpuLaunch),
    ("ExtModuleLaunch", GpuLaunch),
    ("GraphLaunch", GpuLaunch),
    ("GraphExec", GpuLaunch),
    ("EventRecord", GpuLaunch),
    ("StreamWaitEvent", GpuLaunch),
    ("Memset", GpuLaunch),
    ("Memcpy", GpuCopy),
    ("MemPrefetch", GpuCopy),
    ("Malloc", GpuAlloc),
    ("Free", GpuAlloc),
    ("HostAlloc", GpuAlloc),
    ("HostMalloc", GpuAlloc),
    ("HostFree", GpuAlloc),
    ("HostRegister", GpuAlloc),
    ("HostUnregister", GpuAlloc),
    ("MemAlloc", GpuAlloc),
    ("MemFree", GpuAlloc),
    ("MemHost", GpuAlloc),
    ("MemCreate", GpuAlloc),
    ("MemRelease", GpuAlloc),
    ("MemMap", GpuAlloc),
    ("MemUnmap", GpuAlloc),
    ("MemSetAccess", GpuAlloc),
    ("Init", Startup),
    ("GetDeviceCount", Startup),
    ("CtxCreate", Startup),
    ("DevicePrimaryCtx", Startup),
    ("ModuleLoad", Startup),
    ("LibraryLoad", Startup),
    ("LinkComplete", Startup),
    ("GraphInstantiate", Startup),
];

/// Other C and Fortran functions, by how their names start.
const CALLS: &[(&str, Category)] = &[
    ("clFinish", GpuWait),
    ("clWaitForEvents", GpuWait),
    ("clEnqueueNDRangeKernel", GpuLaunch),
    ("clEnqueueRead", GpuCopy),
    ("clEnqueueWrite", GpuCopy),
    ("clBuildProgram", Startup),
    ("nvrtcCompileProgram", Startup),
    ("hiprtcCompileProgram", Startup),
    ("cublasCreate", Startup),
    ("cudnnCreate", Startup),
    ("dlopen", Startup),
    ("_gfortran_st_", FileIo),
    ("_gfortran_transfer_", FileIo),
    ("for_write_", FileIo),
    ("for_read_", FileIo),
    ("f90io_", FileIo),
];

/// C++ functions, by a part of their mangled names.
const CPP_MARKERS: &[(&str, Marker)] = &[
    ("_local_scalar_dense_cuda", Marker::Call(GpuWait)),
    // The host does not wait for a copy within the GPU.
    ("6native21copy_device_to_device", Marker::Call(GpuLaunch)),
    ("4c10d16ProcessGroupNCCL", Marker::Nccl),
    ("4c10d7Reducer17finalize_backward", Marker::Call(Collective)),
    ("4c10d4Work4wait", Marker::Call(Collective)),
    ("4c10d3ops", Marker::Call(Collective)),
    ("4gloo9allreduce", Marker::Call(Collective)),
    ("13basic_filebuf", Marker::Call(FileIo)),
    ("_ZNSo", Marker::Formatting),
    ("_ZNSi", Marker::Formatting),
    ("_ZSt16__ostream_insert", Marker::Formatting),
    ("_ZN3fmt", Marker::Formatting),
];

const STDIO: &[&str] = &[
    "fwrite",
    "fread",
    "fprintf",
    "printf",
    "vfprintf",
    "vprintf",
    "dprintf",
    "fputs",
    "puts",
    "fputc",
    "putc",
    "putchar",
    "fgets",
    "fgetc",
    "getc",
    "getline",
    "getdelim",
    "fscanf",
    "scanf",
    "fflush",
    "fopen",
    "fclose",
    "fseek",
    "fseeko",
    "open",
    "openat",
    "pread",
    "pwrite",
    "preadv",
    "pwritev",
    "fsync",
    "fdatasync",
    "msync",
    "ftruncate",
    "unlink",
    "rename",
    "remove",
    "stat",
    "fstatat",
    "readdir",
    "copy_file_range",
    "sendfile",
];
const FORMATTING: &[&str] = &["sprintf", "snprintf", "vsprintf", "vsnprintf", "sscanf", "strtod"];
const TRANSFERS: &[&str] = &["read", "write", "readv", "writev", "close"];

/// The start of the file name of JAX's CUDA plugin.
pub(crate) const JAX_GPU_PLUGIN: &str = "xla_cuda_plugin";

/// Libraries that mark all their functions, by how their file names start.
const LIBRARIES: &[(&str, Marker)] = &[
    ("libmpi", Marker::Call(Mpi)),
    ("libnccl", Marker::Nccl),
    ("librccl", Marker::Nccl),
    ("libhdf5", Marker::Call(FileIo)),
    ("libnetcdf", Marker::Call(FileIo)),
    ("libpnetcdf", Marker::Call(FileIo)),
    ("libadios", Marker::Call(FileIo)),
    ("libtorch_cuda", Marker::Hint(GpuLaunch)),
    ("libtorch_hip", Marker::Hint(GpuLaunch)),
    ("libjax_common", Marker::JaxRuntime),
    ("xla_extension", Marker::JaxRuntime),
    (JAX_GPU_PLUGIN, Marker::Hint(GpuLaunch)),
    ("libcublas", Marker::Hint(GpuLaunch)),
    ("libcudnn", Marker::Hint(GpuLaunch)),
    ("libcufft", Marker::Hint(GpuLaunch)),
    ("libcusparse", Marker::Hint(GpuLaunch)),
    ("librocblas", Marker::Hint(GpuLaunch)),
    ("libcuda.", Marker::Hint(GpuWait)),
    ("libamdhip64", Marker::Hint(GpuWait)),
];

/// Returns the marker of the function with these `names`, in the binary with this file name.
pub(crate) fn native_marker(binary: &str, names: &[&str]) -> Option<Marker> {
    let of_library = starting(LIBRARIES, binary);
    // A program may have functions of its own that start with `mpi_`, but none with `PMPI_`.
    let is_mpi =
        of_library == Some(Marker::Call(Mpi)) || names.iter().any(|it| it.starts_with("PMPI_"));
    if is_mpi && let Some(call) = names.iter().find_map(|name| mpi_call(name)) {
        return Some(Marker::Call(category_of_mpi_call(&call)));
    }
    names.iter().find_map(|name| marker_of_function(name)).or(of_library)
}

fn marker_of_function(name: &str) -> Option<Marker> {
    if name.starts_with("_Z") {
        return CPP_MARKERS.iter().find(|(part, _)| name.contains(part)).map(|&(_, marker)| marker);
    }
    if ["__libc_start_", "_PyEval_EvalFrameDefault"].iter().any(|start| name.starts_with(start)) {
        return Some(Marker::Outermost);
    }
    let gpu_call = ["cuda", "cu", "hip"].iter().find_map(|prefix| name.strip_prefix(prefix));
    let category = gpu_call.and_then(|call| starting(GPU_CALLS, call));
    category.or_else(|| starting(CALLS, name)).map(Marker::Call).or_else(|| marker_in_libc(name))
}

fn marker_in_libc(symbol: &str) -> Option<Marker> {
    let mut name = symbol.trim_start_matches('_');
    for prefix in ["IO_", "isoc99_", "isoc23_"] {
        name = name.trim_start_matches(prefix);
    }
    for suffix in ["_chk", "_unlocked", "_nocancel", "64"] {
        name = name.trim_end_matches(suffix);
    }
    let kinds = [
        (STDIO, Marker::Call(FileIo)),
        (FORMATTING, Marker::Formatting),
        (TRANSFERS, Marker::Transfer),
    ];
    kinds.into_iter().find(|(names, _)| names.contains(&name)).map(|(_, marker)| marker)
}

/// Returns the standard's name for any spelling of an MPI call, such as `pmpi_allreduce_f08_`.
pub(crate) fn mpi_call(symbol: &str) -> Option<String> {
    let symbol = symbol.to_ascii_lowercase();
    let mut call = ["mpi_", "pmpi_", "ompi_"].iter().find_map(|it| symbol.strip_prefix(it))?;
    // Open MPI's Fortran bindings are its only `ompi_` functions that a program calls.
    if symbol.starts_with("ompi_") && !call.ends_with("_f") {
        return None;
    }
    for suffix in ["_", "_f08ts", "_f08", "_f"] {
        call = call.trim_end_matches(suffix);
    }
    let (first, rest) = call.split_at_checked(1)?;
    Some(format!("MPI_{}{rest}", first.to_ascii_uppercase()))
}

fn category_of_mpi_call(call: &str) -> Category {
    match call {
        "MPI_Init" | "MPI_Init_thread" => Startup,
        _ if call.starts_with("MPI_File_") => FileIo,
        _ => Mpi,
    }
}

fn starting<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table.iter().find(|(start, _)| name.starts_with(start)).map(|&(_, value)| value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_mpi_call_has_one_name() {
        let spellings = "MPI_Allreduce PMPI_Allreduce MPI_ALLREDUCE pmpi_allreduce__ \
                         ompi_allreduce_f mpi_allreduce_f08_ mpi_allreduce_f08ts_";
        for symbol in spellings.split(' ') {
            assert_eq!(mpi_call(symbol).as_deref(), Some("MPI_Allreduce"), "{symbol}");
        }
        assert_eq!(mpi_call("ompi_request_default_wait"), None);
    }

    #[test]
    fn interfaces_are_marked_and_the_programs_own_functions_are_not() {
        for (binary, names, marker) in [
            ("libmpi.so.40", "MPI_Wait PMPI_Wait", Some(Marker::Call(Mpi))),
            ("libmpi.so.40", "", Some(Marker::Call(Mpi))),
            ("libmpich.so.12", "MPI_File_write_all", Some(Marker::Call(FileIo))),
            ("libmpi_mpifh.so", "mpi_init_", Some(Marker::Call(Startup))),
            ("static-app", "MPI_Wait PMPI_Wait", Some(Marker::Call(Mpi))),
            ("app", "mpi_setup_", None),
            ("app", "cudaMemcpyAsync", Some(Marker::Call(GpuCopy))),
            ("app", "cumulative_sum", None),
            ("app", "_ZN4Dump5writeEv", None),
            ("libcuda.so.1", "cuMemAlloc_v2", Some(Marker::Call(GpuAlloc))),
            ("libamdhip64.so", "hipStreamSynchronize", Some(Marker::Call(GpuWait))),
            ("libc.so.6", "__fprintf_chk", Some(Marker::Call(FileIo))),
            ("libc.so.6", "__snprintf_chk", Some(Marker::Formatting)),
            ("libc.so.6", "memcpy", None),
        ] {
            let names = Vec::from_iter(names.split_whitespace());
            assert_eq!(native_marker(binary, &names), marker, "{binary} {names:?}");
        }
    }
}
