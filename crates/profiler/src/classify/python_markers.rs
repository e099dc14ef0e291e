//! The functions of Python's libraries that mark a category.

use rankwise_model::profile::Category::*;

use super::marker::Marker::{self, *};

/// Any function of the file.
const ANY: &[&str] = &[];

/// How a file's path starts inside `site-packages` or the standard library, the functions in it,
/// and their marker. The first match counts.
const MARKERS: &[(&str, &[&str], Marker)] = &[
    ("<frozen importlib._bootstrap", ANY, Import),
    ("bdb.py", ANY, Debugger),
    ("pdb.py", ANY, Debugger),
    ("torch/cuda/__init__.py", &["_lazy_init"], Call(Startup)),
    ("torch/_dynamo/convert_frame.py", ANY, Call(Startup)),
    ("torch/_inductor/compile_fx.py", ANY, Call(Startup)),
    ("torch/_inductor/async_compile.py", ANY, Call(Startup)),
    ("torch/_inductor/runtime/triton_heuristics.py", &["autotune_to_one_config"], Call(Startup)),
    ("torch/utils/cpp_extension.py", ANY, Call(Startup)),
    ("triton/compiler/compiler.py", &["compile"], Call(Startup)),
    ("triton/runtime/autotuner.py", &["_bench"], Call(Startup)),
    ("jax/_src/compiler.py", ANY, Call(Startup)),
    ("numba/core/dispatcher.py", &["_compile_for_args", "compile"], Call(Startup)),
    ("cupy/cuda/compiler.py", ANY, Call(Startup)),
    ("transformers/", &["from_pretrained"], Call(Startup)),
    ("torch/distributed/distributed_c10d.py", &["init_process_group", "new_group"], Call(Startup)),
    ("torch/distributed/distributed_c10d.py", ANY, Call(Collective)),
    ("horovod/torch/mpi_ops.py", ANY, Call(Collective)),
    ("torch/multiprocessing/spawn.py", &["join"], Spawner),
    ("joblib/parallel.py", &["_retrieve", "retrieve"], PoolWait),
    ("concurrent/futures/_base.py", &["result", "wait", "as_completed"], PoolWait),
    ("multiprocessing/pool.py", &["get", "next"], PoolWait),
    ("multiprocessing/process.py", &["join"], PoolWait),
    ("multiprocessing/process.py", &["_bootstrap"], WorkerStart),
    ("dask/local.py", &["get_async"], PoolWait),
    ("torch/utils/data/_utils/worker.py", &["_worker_loop"], LoaderWorker),
    ("torch/utils/data/dataloader.py", &["__next__", "__iter__"], Region(Input)),
    ("torchdata/", &["__next__"], Region(Input)),
    ("tensorflow/python/data/ops/iterator_ops.py", &["__next__"], Region(Input)),
    ("nvidia/dali/plugin/", &["__next__"], Region(Input)),
    ("grain/", &["__next__"], Region(Input)),
    ("torch/serialization.py", &["save", "load"], Call(FileIo)),
    ("torch/distributed/checkpoint/", &["save", "load"], Call(FileIo)),
    ("safetensors/", &["save_file", "load_file", "save_model"], Call(FileIo)),
    ("orbax/checkpoint/", &["save", "restore"], Call(FileIo)),
    ("numpy/lib/", NUMPY_FILES, Call(FileIo)),
    ("pandas/io/", ANY, Call(FileIo)),
    ("h5py/", ANY, Call(FileIo)),
    ("shutil.py", &["copyfile", "copytree", "rmtree"], Call(FileIo)),
    ("json/__init__.py", &["dump", "load"], Call(FileIo)),
    ("json/__init__.py", &["dumps", "loads"], Formatting),
];

const NUMPY_FILES: &[&str] = &[
    "save",
    "savez",
    "savez_compressed",
    "savetxt",
    "load",
    "loadtxt",
    "genfromtxt",
    "read_array",
];

/// Returns the marker of a function, whose name may be qualified with its class.
pub(crate) fn python_marker(file: &str, function: &str) -> Option<Marker> {
    let function = function.rsplit('.').next().unwrap_or(function);
    let matches = |(start, functions, _): &&(&str, &[&str], Marker)| {
        file.starts_with(start) && (functions.is_empty() || functions.contains(&function))
    };
    MARKERS.iter().find(matches).map(|&(.., marker)| marker)
}
