//! AMD's GPUs, through the amdgpu driver's files. `pcie_bw` is never read: that takes a second.

use std::path::PathBuf;

use rankwise_linux::{Sysroot, entries, field, read_text, read_value};
use rankwise_model::check::RasState;
use rankwise_model::hardware::Gpu;
use rankwise_model::telemetry::Quantity::*;
use rankwise_model::telemetry::{GpuFacts, Sample};

use crate::sensor::{GpuProcess, MIB, Quantities, SampleBuilder, Sensor};

pub(crate) struct AmdSensor {
    device: PathBuf,
    hwmon: PathBuf,
    kfd: PathBuf,
    /// The compute driver's number for the GPU, which is in the names of its processes' files.
    kfd_id: Option<u32>,
    quantities: Quantities,
    first_energy_uj: Option<f64>,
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
        Ok(Self { device, hwmon, kfd, kfd_id, quantities, first_energy_uj: None })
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

    /// Reads the link's generation and width from levels such as `16.0GT/s, x16`. The PCI device's own
    /// link files describe a bridge inside the card.
    fn link(&self, only_present: bool) -> Option<[f64; 2]> {
        let (level, _) =
            self.levels("pp_dpm_pcie").into_iter().rfind(|level| level.1 || !only_present)?;
        let (speed, rest) = level.split_once("gt/s, x")?;
        let generation = [2.5, 5.0, 8.0, 16.0, 32.0, 64.0]
            .iter()
            .position(|&known| Ok(known) == speed.parse())?;
        Some([generation as f64 + 1.0, rest.split(' ').next()?.parse().ok()?])
    }
}

impl Sensor for AmdSensor {
    fn facts(&self) -> GpuFacts {
        GpuFacts {
            model: read_value(self.device.join("product_name")),
            // Only AMD's own build of the module has a version; the kernel's has none.
            driver: read_value(self.device.join("driver/module/version")),
            memory_mib: self.device_value("mem_info_vram_total").map(|bytes| bytes / MIB),
            power_limit_w: self
                .hwmon_value("power1_cap")
                .map(|microwatts| microwatts / 1e6)
                .filter(|&watts| watts > 0.0),
            slowdown_temperature_c: self.chip_celsius("crit"),
            link_generation: self.link(false).map(|link| link[0]),
            link_width: self.link(false).map(|link| link[1]),
        }
    }

    fn sample(&mut self, _is_last: bool) -> Sample {
        let energy_uj =
            self.quantities.contains(&EnergyJ).then(|| self.hwmon_value("energy1_input")).flatten();
        let energy_j = energy_uj.map(|now| (now - *self.first_energy_uj.get_or_insert(now)) / 1e6);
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
        builder.read_together([LinkGeneration, LinkWidth], || self.link(true));
        builder.read_together([EccCorrected, EccUncorrected], || {
            let counts = read_text(self.device.join("ras/umc_err_count"))?;
            Some([field(&counts, "ce:")?.parse().ok()?, field(&counts, "ue:")?.parse().ok()?])
        });
        builder.sample
    }

    fn ras_state(&self) -> RasState {
        RasState { vbios: read_value(self.device.join("vbios_version")), ..RasState::default() }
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
