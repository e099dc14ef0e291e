//! AMD's GPUs, through the amdgpu driver's files.
//!
//! Two files are never read. `pcie_bw` takes a second. Reading `xgmi_error` clears it, which would
//! hide the errors from the site's own monitoring; `ras/xgmi_wafl_err_count` counts the links' errors too.

mod gpu_metrics;
mod links;
mod ras;
mod throttling;

use std::cell::OnceCell;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, thread};

use gpu_metrics::GpuMetrics;
use rankwise_linux::{
    Sysroot, best_pcie_link, entries, field, pcie_capability, read_text, read_value,
};
use rankwise_model::check::RasState;
use rankwise_model::finding::{Code, Severity};
use rankwise_model::hardware::{Gpu, PcieLink};
use rankwise_model::telemetry::Quantity::*;
use rankwise_model::telemetry::{GpuFacts, Sample};
use ras::{BadPages, BlockErrors};

use crate::error_counters::{ErrorCounter, ErrorKind};
use crate::sensor::{Diagnosis, GpuProcess, MIB, Quantities, SampleBuilder, Sensor};

/// The throttlers' residencies need this long to grow. Only the shortest check has to wait for that.
const SHORTEST_WATCH: Duration = Duration::from_millis(50);

pub(crate) struct AmdSensor {
    device: PathBuf,
    hwmon: PathBuf,
    kfd: PathBuf,
    /// The compute driver's number for the GPU, which is in the names of its processes' files.
    kfd_id: Option<u32>,
    quantities: Quantities,
    /// The best PCIe link that the card and the visible ports above it allow.
    best_link: Option<PcieLink>,
    opened: Instant,
    first_energy_uj: Option<f64>,
    previous_metrics: Option<GpuMetrics>,
    first_block_errors: OnceCell<Vec<BlockErrors>>,
}

impl AmdSensor {
    pub(crate) fn open(gpu: &Gpu, quantities: Quantities, root: &Sysroot) -> Result<Self, String> {
        let device = root.path(&format!("/sys/bus/pci/devices/{}", gpu.at.pci));
        let monitor = entries(device.join("hwmon")).into_iter().next();
        if monitor.is_none() && !device.join("gpu_busy_percent").exists() {
            return Err(format!("the amdgpu driver has no sensors in {}", device.display()));
        }
        let kfd = root.path("/sys/class/kfd/kfd");
        let minor =
            gpu.device_file.as_deref().and_then(|file| file.strip_prefix("/dev/dri/renderD"));
        let kfd_id = entries(kfd.join("topology/nodes")).into_iter().find_map(|node| {
            let node = kfd.join("topology/nodes").join(node);
            let is_it = field(&read_text(node.join("properties"))?, "drm_render_minor ")? == minor?;
            is_it.then(|| read_value(node.join("gpu_id")))?
        });
        let hwmon = device.join("hwmon").join(monitor.unwrap_or_default());
        Ok(Self {
            best_link: best_pcie_link(root, gpu.at.pci).or_else(|| pcie_capability(&device)),
            device,
            hwmon,
            kfd,
            kfd_id,
            quantities,
            opened: Instant::now(),
            first_energy_uj: None,
            previous_metrics: None,
            first_block_errors: OnceCell::new(),
        })
    }

    fn device_value(&self, file: &str) -> Option<f64> {
        read_value(self.device.join(file))
    }

    fn hwmon_value(&self, file: &str) -> Option<f64> {
        read_value(self.hwmon.join(file))
    }

    /// Finds a temperature by its label, since the sensors' numbers differ between cards.
    fn celsius(&self, label: &str, kind: &str) -> Option<f64> {
        let has_label = |n: &u32| {
            read_value::<String>(self.hwmon.join(format!("temp{n}_label")))
                .is_some_and(|l| l == label)
        };
        Some(self.hwmon_value(&format!("temp{}_{kind}", (1..=3).find(has_label)?))? / 1e3)
    }

    /// Reads the chip's hottest spot, which is what throttles it, or else its edge.
    fn chip_celsius(&self, kind: &str) -> Option<f64> {
        self.celsius("junction", kind).or_else(|| self.celsius("edge", kind))
    }

    /// Reads the levels in a file with lines such as `1: 1700Mhz *`, and whether each is the current one.
    fn levels(&self, file: &str) -> Vec<(String, bool)> {
        let text = read_text(self.device.join(file)).unwrap_or_default();
        let level =
            |line: &str| Some((line.split_once(':')?.1.trim().to_lowercase(), line.contains('*')));
        text.lines().filter_map(level).collect()
    }

    fn megahertz(&self, sensor: &str, levels: &str) -> Option<f64> {
        self.hwmon_value(sensor).map(|hertz| hertz / 1e6).or_else(|| {
            self.levels(levels).iter().find(|level| level.1)?.0.split_once("mhz")?.0.parse().ok()
        })
    }

    /// Reads a link from levels such as `16.0GT/s, x16`, which MI200 and later do not have.
    fn link_level(&self, only_present: bool) -> Option<PcieLink> {
        let (level, _) =
            self.levels("pp_dpm_pcie").into_iter().rfind(|level| level.1 || !only_present)?;
        let (speed, rest) = level.split_once("gt/s, x")?;
        PcieLink::from_speed(speed.parse().ok()?, rest.split(' ').next()?.parse().ok()?)
    }

    /// Reads the link as it is now. The PCI device's own link files describe a bridge inside the card.
    fn current_link(&self, metrics: Option<&GpuMetrics>) -> Option<PcieLink> {
        metrics.and_then(GpuMetrics::pcie_link).or_else(|| self.link_level(true))
    }

    fn gpu_metrics(&self) -> Result<GpuMetrics, gpu_metrics::Error> {
        GpuMetrics::decode(&fs::read(self.device.join("gpu_metrics")).unwrap_or_default())
    }

    fn ras_folder(&self) -> PathBuf {
        self.device.join("ras")
    }

    fn driver_version(&self) -> Option<String> {
        // Only AMD's own build of the module has a version; the kernel's has none.
        read_value(self.device.join("driver/module/version"))
    }

    /// Counts the other GPUs to which this one is joined by XGMI.
    fn xgmi_peers(&self) -> usize {
        let names = entries(self.device.join("xgmi_hive_info"));
        names.iter().filter(|name| name.starts_with("node")).count().saturating_sub(1)
    }

    fn diagnose_links_and_throttling(&self, diagnosis: &mut Diagnosis) {
        let metrics = self.gpu_metrics();
        match &metrics {
            Err(error) => diagnosis.add_untested("throttling", error),
            Ok(metrics) if throttling::is_reported(metrics) => {}
            Ok(_) => diagnosis
                .add_untested("throttling", "this version of the driver does not report it"),
        }
        let metrics = metrics.unwrap_or_default();
        if self.current_link(Some(&metrics)).is_none() {
            diagnosis
                .add_untested("PCIe link", "the driver does not report its state for this GPU");
        }
        links::judge_xgmi(&metrics, self.xgmi_peers(), diagnosis);
    }

    /// The chip's own temperature is judged in every sample.
    fn diagnose_memory_temperature(&self, diagnosis: &mut Diagnosis) {
        if let Some((celsius, limit)) =
            self.celsius("mem", "input").zip(self.celsius("mem", "crit"))
            && limit > 0.0
            && celsius >= limit
            && MemoryTemperatureC.is_possible(celsius)
        {
            let message =
                format!("the GPU's memory is at {celsius:.0} C, and the limit is {limit:.0} C");
            let advice =
                "The GPU's cooling is failing. Exclude the node from your jobs, and report it.";
            diagnosis.add_finding(Severity::Error, Code::HotGpu, message, advice);
        }
    }
}

impl Sensor for AmdSensor {
    fn facts(&self) -> GpuFacts {
        let link =
            self.link_level(false).into_iter().chain(self.best_link).reduce(PcieLink::limited_by);
        GpuFacts {
            model: read_value(self.device.join("product_name")),
            driver: self.driver_version(),
            memory_mib: self.device_value("mem_info_vram_total").map(|bytes| bytes / MIB),
            power_limit_w: self
                .hwmon_value("power1_cap")
                .map(|microwatts| microwatts / 1e6)
                .filter(|&watts| watts > 0.0),
            slowdown_temperature_c: self.chip_celsius("crit").filter(|&celsius| celsius > 0.0),
            link_generation: link.map(|link| link.generation.into()),
            link_width: link.map(|link| link.width.into()),
        }
    }

    fn sample(&mut self, is_last: bool) -> Sample {
        if is_last {
            thread::sleep(SHORTEST_WATCH.saturating_sub(self.opened.elapsed()));
        }
        let energy_uj =
            self.quantities.contains(&EnergyJ).then(|| self.hwmon_value("energy1_input")).flatten();
        let energy_j = energy_uj.map(|now| (now - *self.first_energy_uj.get_or_insert(now)) / 1e6);
        let table = OnceCell::new();
        let metrics = || table.get_or_init(|| self.gpu_metrics().ok()).as_ref();
        let mut builder = SampleBuilder { quantities: &self.quantities, sample: Sample::new() };
        builder.read(EnergyJ, || energy_j.filter(|&joules| joules >= 0.0));
        builder.read(PowerW, || {
            Some(
                self.hwmon_value("power1_average").or_else(|| self.hwmon_value("power1_input"))?
                    / 1e6,
            )
        });
        builder.read(TemperatureC, || self.chip_celsius("input"));
        builder.read(MemoryTemperatureC, || self.celsius("mem", "input"));
        builder.read(BusyPct, || self.device_value("gpu_busy_percent"));
        builder.read(MemoryBusyPct, || self.device_value("mem_busy_percent"));
        builder.read(MemoryUsedMib, || Some(self.device_value("mem_info_vram_used")? / MIB));
        builder.read(ClockMhz, || self.megahertz("freq1_input", "pp_dpm_sclk"));
        builder.read(MemoryClockMhz, || self.megahertz("freq2_input", "pp_dpm_mclk"));
        builder.read(PcieReplays, || self.device_value("pcie_replay_count"));
        builder.read_together([LinkGeneration, LinkWidth], || {
            let link = self.current_link(metrics())?;
            Some([link.generation, link.width].map(f64::from))
        });
        builder.read_together(throttling::CAUSES, || {
            let hotspot_limit = || self.celsius("junction", "crit");
            throttling::shares(metrics()?, self.previous_metrics.as_ref(), hotspot_limit)
        });
        builder.read_together([EccCorrected, EccUncorrected], || {
            let errors = BlockErrors::read(&self.ras_folder(), ras::MEMORY_BLOCK)?;
            Some([errors.corrected as f64, errors.uncorrected as f64])
        });
        self.previous_metrics = table.into_inner().flatten();
        builder.sample
    }

    fn ras_state(&self) -> RasState {
        let text = |file| read_value::<String>(self.device.join(file)).filter(|it| !it.is_empty());
        RasState {
            driver: self.driver_version(),
            vbios: text("vbios_version"),
            serial: text("serial_number"),
            repair: BadPages::read(&self.ras_folder()).and_then(|pages| pages.repair),
            ..RasState::default()
        }
    }

    fn error_counters(&self) -> Vec<ErrorCounter> {
        let blocks = BlockErrors::read_all(&self.ras_folder());
        let read_replay_file = || read_value(self.device.join("pcie_replay_count"));
        let mut counters = links::pcie_counters(
            &self.gpu_metrics().unwrap_or_default(),
            self.best_link,
            read_replay_file,
        );
        counters.extend(blocks.iter().flat_map(BlockErrors::counters));
        if let Some(BadPages { count, .. }) = BadPages::read(&self.ras_folder()) {
            counters.push(ErrorCounter {
                name: "bad_pages".to_owned(),
                kind: ErrorKind::Recorded,
                count,
            });
        }
        self.first_block_errors.get_or_init(|| blocks);
        counters
    }

    fn diagnose(&self) -> Diagnosis {
        let mut diagnosis = Diagnosis::default();
        let blocks =
            self.first_block_errors.get_or_init(|| BlockErrors::read_all(&self.ras_folder()));
        ras::judge_earlier_errors(blocks, &mut diagnosis);
        if blocks.is_empty() {
            diagnosis.add_untested("RAS counters", "the driver keeps none for this GPU");
        } else if let Some(pages) = BadPages::read(&self.ras_folder()) {
            pages.diagnose(&mut diagnosis);
        } else {
            diagnosis.add_untested("bad pages", "the driver does not list them for this GPU");
        }
        self.diagnose_links_and_throttling(&mut diagnosis);
        self.diagnose_memory_temperature(&mut diagnosis);
        diagnosis
    }

    /// A process has a file for every GPU that it can see, and uses those in which it has memory.
    fn processes(&self) -> Option<Vec<GpuProcess>> {
        let (folder, id) = (self.kfd.join("proc"), self.kfd_id?);
        let process = |pid: &String| {
            let bytes: f64 = read_value(folder.join(format!("{pid}/vram_{id}")))?;
            (bytes > 0.0)
                .then_some(GpuProcess { pid: pid.parse().ok()?, memory_mib: Some(bytes / MIB) })
        };
        folder.exists().then(|| entries(&folder).iter().filter_map(process).collect())
    }
}
