//! The flags of `rankwise bench`.

use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::value_parser;
use rankwise_benchmarks::{
    Benchmark, Fault, PictureFiles, Settings, Shape, ShocSize, StencilSettings, StorageSettings,
    Weights,
};
use rankwise_model::bench::{Precision, Scaling};
use rankwise_model::job::Memory;

use crate::flags::{FormatFlags, OutputFormat, named};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rankwise bench --quick
  rankwise bench stream gemm --device cuda:0,cpu --json
  rankwise bench stencil2d -s 4 --num-iters 1000
  rankwise bench --all -s 4 --format shoc
  srun -N 4 --ntasks-per-node 4 rankwise bench stream network
  rankwise bench storage --path /scratch
  rankwise bench transpose --input in.jpg --output out.png")]
pub struct Args {
    /// The benchmarks to run; SHOC's program names work too [default: those from stream to gemm below]
    #[arg(value_name = "BENCHMARK", value_parser = benchmark_parser(), ignore_case = true, value_delimiter = ',')]
    pub benchmarks: Vec<&'static Benchmark>,

    /// The devices to measure: cuda:N, opencl:N, cpu, or a number as in SHOC. Under a launcher, each rank takes one from the list [default: every GPU, or cpu if there is none]
    #[arg(short, long = "device", value_name = "DEVICE", value_delimiter = ',')]
    pub devices: Vec<String>,

    /// Run every benchmark; storage also needs --path
    #[arg(long, conflicts_with = "benchmarks")]
    pub all: bool,

    /// Show the devices and benchmarks, and measure nothing
    #[arg(long, short_alias = 'i', alias = "infoDevices")]
    pub list: bool,

    /// Use smaller sizes and three short passes
    #[arg(long)]
    quick: bool,

    /// Measure only these number formats
    #[arg(long = "precision", value_name = "FORMAT", value_parser = named::<Precision>(), ignore_case = true, value_delimiter = ',')]
    precisions: Vec<Precision>,

    #[command(flatten)]
    format: FormatFlags<Format>,

    /// Record the run here [default: a new directory under ./rankwise-runs]
    #[arg(long, value_name = "DIR")]
    pub run_dir: Option<PathBuf>,

    /// SHOC's problem size, 1 to 4 [default: far beyond the device's cache]
    #[arg(short, long, help_heading = "Sizes")]
    size: Option<ShocSize>,

    /// Length of the arrays; also the rows of spmv, the vertices of bfs and the atoms of md
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=1 << 40), help_heading = "Sizes")]
    elements: Option<u64>,

    /// Size of stencil2d's grid, and of the matrices of transpose and gemm
    #[arg(long, visible_alias = "customSize", value_name = "ROWS,COLUMNS", value_parser = custom_size, help_heading = "Sizes")]
    custom_size: Option<CustomSize>,

    /// Order of linpack's system [default: the largest that fits and takes under a minute]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1 << 20), help_heading = "Sizes")]
    order: Option<u32>,

    /// Number of timed passes [default: 10, or fewer if they are slow]
    #[arg(short = 'n', long, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000), help_heading = "Timing")]
    passes: Option<u32>,

    /// Minimum number of untimed passes before the timed ones; one always runs
    #[arg(short, long, visible_alias = "warmupPasses", value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(..=100_000), help_heading = "Timing")]
    warmup_passes: u32,

    /// SHOC's number of runs in a pass. It is ignored, since the clock decides that.
    #[arg(short = 'r', long = "iterations", hide = true)]
    _iterations: Option<u32>,

    /// SHOC's switches for progress messages. They are ignored.
    #[arg(short = 'q', long = "quiet", short_alias = 'v', alias = "verbose", hide = true)]
    _quiet: bool,

    /// Give up on a device whose pass takes longer than this
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = value_parser!(u64).range(1..), help_heading = "Timing")]
    pub timeout: u64,

    /// Report every kernel shape and library routine, not just the fastest
    #[arg(long, help_heading = "Timing")]
    pub all_methods: bool,

    /// Under a launcher, let each rank measure on its own
    #[arg(long, help_heading = "Ranks")]
    pub no_mpi: bool,

    /// Do not bind the ranks to cores and GPUs
    #[arg(long, help_heading = "Ranks")]
    pub no_bind: bool,

    /// Seed of the random inputs
    #[arg(long, value_name = "N", default_value_t = 71594, help_heading = "Checking")]
    seed: u64,

    /// How many wrong values an error shows
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u16).range(..=1000), help_heading = "Checking")]
    val_print_limit: u16,

    /// Corrupt one value of every output, to see the checks fail
    #[arg(long, value_name = "FAULT", value_parser = named::<Fault>(), help_heading = "Checking")]
    inject: Option<Fault>,

    /// A JPEG or PNG picture to transpose, instead of random numbers
    #[arg(long, value_name = "FILE", help_heading = "transpose")]
    pub input: Option<PathBuf>,

    /// Where to save the transposed picture (.png or .jpg)
    #[arg(long, value_name = "FILE", requires = "input", help_heading = "transpose")]
    output: Option<PathBuf>,

    /// A Matrix Market file for spmv
    #[arg(long, visible_alias = "mm_filename", value_name = "FILE", help_heading = "spmv and bfs")]
    pub matrix: Option<PathBuf>,

    /// A graph in METIS's format for bfs
    #[arg(long, visible_alias = "graph_file", value_name = "FILE", help_heading = "spmv and bfs")]
    pub graph: Option<PathBuf>,

    /// The vertex at which bfs starts, counting from 0
    #[arg(
        long,
        visible_alias = "source_vertex",
        value_name = "N",
        default_value_t = 0,
        help_heading = "spmv and bfs"
    )]
    source_vertex: u32,

    /// Measure the storage under this directory, in a private folder that is then removed
    #[arg(long, value_name = "DIR", help_heading = "storage")]
    pub path: Option<PathBuf>,

    /// Size of the test file, such as 64G [default: up to 4G, as time and free space allow]
    #[arg(long, value_name = "SIZE", value_parser = file_size, requires = "path", help_heading = "storage")]
    file_size: Option<u64>,

    #[command(flatten)]
    pub stencil: StencilArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    /// One JSON document
    Json,
    /// The table of SHOC's programs, with their names and counting
    Shoc,
}

impl OutputFormat for Format {
    const TABLE: Self = Self::Table;
    const JSON: Self = Self::Json;
}

#[derive(clap::Args)]
#[command(next_help_heading = "stencil2d")]
pub struct StencilArgs {
    /// Sweeps in a pass [default: enough to time well]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000))]
    num_iters: Option<u32>,

    /// Rows and columns of the process grid [default: the squarest]
    #[arg(long, value_name = "ROWS,COLUMNS")]
    pub msize: Option<Shape>,

    /// Sweeps between two halo exchanges, which is also the halo's depth [default: 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1024))]
    iters_per_exchange: Option<u32>,

    /// Whether the size is each rank's (weak) or the whole grid's (strong) [default: the job's, or weak]
    #[arg(long, value_name = "KIND", value_parser = named::<Scaling>(), ignore_case = true)]
    scaling: Option<Scaling>,

    /// Weight of the cell itself
    #[arg(long, value_name = "W", default_value_t = Weights::default().center, value_parser = stencil_value, allow_negative_numbers = true)]
    weight_center: f64,

    /// Weight of each of the four cells beside it
    #[arg(long, value_name = "W", default_value_t = Weights::default().cardinal, value_parser = stencil_value, allow_negative_numbers = true)]
    weight_cardinal: f64,

    /// Weight of each of the four cells at its corners
    #[arg(long, value_name = "W", default_value_t = Weights::default().diagonal, value_parser = stencil_value, allow_negative_numbers = true)]
    weight_diagonal: f64,

    /// Value of the cells outside the grid
    #[arg(long, visible_alias = "haloVal", value_name = "X", default_value_t = 0.0, value_parser = stencil_value, allow_negative_numbers = true)]
    halo_val: f64,

    /// Rows for each GPU thread, and threads in a group [default: the fastest of a few]
    #[arg(long, value_name = "ROWS,THREADS", value_parser = tile)]
    lsize: Option<Shape>,

    /// Relative error that a cell may have [default: what rounding explains]
    #[arg(long, value_name = "FRACTION", value_parser = threshold)]
    val_threshold: Option<f64>,

    /// SHOC's cache of the expected result. It is ignored.
    #[arg(long = "expMatrixFile", alias = "saveExpMatrixFile", hide = true)]
    pub expected_matrix_files: Vec<PathBuf>,
}

impl Args {
    pub fn format(&self) -> Format {
        self.format.get()
    }

    pub fn settings(&self) -> Settings {
        let stencil = &self.stencil;
        let is_shoc = self.format() == Format::Shoc;
        Settings {
            quick: self.quick,
            shoc_size: self.size,
            elements: self.elements.map(|count| count as usize),
            shape: self.custom_size.and_then(|size| size.0),
            order: self.order.map(|order| order as usize),
            scaling: stencil
                .scaling
                .or_else(|| std::env::var(Scaling::VARIABLE).ok()?.parse().ok())
                .unwrap_or_default(),
            passes: self.passes.and_then(NonZeroU32::new),
            warm_up_passes: self.warmup_passes,
            precisions: self.precisions.clone(),
            seed: self.seed,
            all_methods: self.all_methods,
            wrong_values_listed: self.val_print_limit.into(),
            stencil: StencilSettings {
                weights: Weights {
                    center: stencil.weight_center,
                    cardinal: stencil.weight_cardinal,
                    diagonal: stencil.weight_diagonal,
                },
                halo: stencil.halo_val,
                iterations: stencil.num_iters.or(is_shoc.then_some(1000)),
                tile: stencil.lsize,
                threshold: stencil.val_threshold,
                mesh: stencil.msize,
                sweeps_per_exchange: stencil.iters_per_exchange.and_then(NonZeroU32::new),
            },
            storage: self.path.as_deref().map(|path| StorageSettings::new(path, self.file_size)),
            picture: self.input.clone().map(|input| PictureFiles {
                input: input.into(),
                output: self.output.clone().map(Into::into),
            }),
            matrix: self.matrix.clone().map(Into::into),
            graph: self.graph.clone().map(Into::into),
            source_vertex: self.source_vertex,
            times_copies: is_shoc || self.size.is_some(),
            fault: self.inject,
            ..Settings::default()
        }
    }
}

fn benchmark_parser() -> impl TypedValueParser<Value = &'static Benchmark> {
    let names = Benchmark::listed()
        .map(|benchmark| PossibleValue::new(benchmark.name).help(benchmark.summary));
    let of_shoc = Benchmark::SHOC_PROGRAMS.map(|(name, _)| PossibleValue::new(name).hide(true));
    PossibleValuesParser::new(names.chain(of_shoc))
        .try_map(|name| Benchmark::named(&name).ok_or("no such benchmark"))
}

/// The value of `--custom-size`. As in SHOC, `0,0` means that no size is given.
#[derive(Clone, Copy)]
struct CustomSize(Option<Shape>);

fn custom_size(text: &str) -> anyhow::Result<CustomSize> {
    Ok(CustomSize((text != "0,0").then(|| text.parse()).transpose()?))
}

fn file_size(text: &str) -> Result<u64, &'static str> {
    let bytes = text.parse().ok().and_then(Memory::bytes).filter(|&bytes| bytes <= 1 << 40);
    bytes.ok_or("give a size from 1M to 1T, such as 500M or 64G")
}

fn tile(text: &str) -> Result<Shape, &'static str> {
    let tile = text.parse::<Shape>().ok().filter(|tile| tile.rows <= 64 && tile.columns <= 1024);
    tile.ok_or("give 1 to 64 rows and 1 to 1024 threads, such as 8,256")
}

/// Parses a weight or a halo value. Outside this range, one sweep could overflow or underflow f32.
fn stencil_value(text: &str) -> Result<f64, &'static str> {
    let value = text
        .parse::<f64>()
        .ok()
        .filter(|&value| value == 0.0 || (1e-6..=1e6).contains(&value.abs()));
    value.ok_or("give 0, or a number of either sign from 1e-6 to 1e6")
}

fn threshold(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|&fraction| fraction > 0.0 && fraction <= 0.1)
        .ok_or("give a fraction above 0, up to 0.1")
}
