//! AMD's GPUs, through the amdgpu driver's files. `pcie_bw` is never read: that takes a second.

use std::path::PathBuf;

use rankwise_linux::{Sysroot, entries, field, read_text, read_value};
use rankwise_model::check::RasState;
use rankwise_model::hardware::Gpu;
use rankwise_model::telemetry::Quantity::*;
use rankwise_model::telemetry::{GpuFacts, Sample};

use crate::sensor::{Asking, MIB};
use crate::{GpuProcess, Sensor, Wanted};

pub(crate) struct Amd {
    device: PathBuf,
    hwmon: PathBuf,
    kfd: PathBuf,
    /// The compute driver's number for it, which names its processes' files.
    kfd_id: Option<u32>,
    wanted: Wanted,
    first_energy_uj: Option<f64>,
}

impl Amd {
    pub(crate) fn open(gpu: &Gpu, wanted: Wanted, root: &Sysroot) -> Result<Self, String> {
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
        Ok(Self { device, hwmon, kfd, kfd_id, wanted, first_energy_uj: None })
    }

    fn of_device(&self, file: &str) -> Option<f64> {
        read_value(self.device.join(file))
    }

    fn of_hwmon(&self, file: &str) -> Option<f64> {
        read_value(self.hwmon.join(file))
    }

    /// Which sensor has which number differs between cards.
    fn degrees(&self, label: &str, kind: &str) -> Option<f64> {
        let has_label = |n: &u32| {
            read_value::<String>(self.hwmon.join(format!("temp{n}_label")))
                .is_some_and(|l| l == label)
        };
        Some(self.of_hwmon(&format!("temp{}_{kind}", (1..=3).find(has_label)?))? / 1e3)
    }

    /// The hottest spot of the chip, which is what throttles it; or else its edge.
    fn chip_degrees(&self, kind: &str) -> Option<f64> {
        self.degrees("junction", kind).or_else(|| self.degrees("edge", kind))
    }

    /// The levels in a file with lines such as `1: 1700Mhz *`, and whether each is the present one.
    fn levels(&self, file: &str) -> Vec<(String, bool)> {
        let text = read_text(self.device.join(file)).unwrap_or_default();
        let level =
            |line: &str| Some((line.split_once(':')?.1.trim().to_lowercase(), line.contains('*')));
        text.lines().filter_map(level).collect()
    }

    fn megahertz(&self, sensor: &str, levels: &str) -> Option<f64> {
        self.of_hwmon(sensor).map(|hertz| hertz / 1e6).or_else(|| {
            self.levels(levels).iter().find(|level| level.1)?.0.split_once("mhz")?.0.parse().ok()
        })
    }

    /// Generation and width, from levels such as `16.0GT/s, x16`. The PCI device's own link files
    /// describe a bridge inside the card.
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

impl Sensor for Amd {
    fn facts(&self) -> GpuFacts {
        GpuFacts {
            model: read_value(self.device.join("product_name")),
            // Only AMD's own build of the module has a version; the kernel's has none.
            driver: read_value(self.device.join("driver/module/version")),
            memory_mib: self.of_device("mem_info_vram_total").map(|bytes| bytes / MIB),
            power_limit_w: self
                .of_hwmon("power1_cap")
                .map(|microwatts| microwatts / 1e6)
                .filter(|&watts| watts > 0.0),
            slowdown_temperature_c: self.chip_degrees("crit"),
            link_generation: self.link(false).map(|link| link[0]),
            link_width: self.link(false).map(|link| link[1]),
        }
    }

    fn sample(&mut self, _is_last: bool) -> Sample {
        let energy_uj =
            self.wanted.contains(&EnergyJ).then(|| self.of_hwmon("energy1_input")).flatten();
        let energy_j = energy_uj.map(|now| (now - *self.first_energy_uj.get_or_insert(now)) / 1e6);
        let mut ask = Asking { wanted: &self.wanted, sample: Sample::new() };
        ask.one(EnergyJ, || energy_j.filter(|&joules| joules >= 0.0));
        ask.one(PowerW, || {
            Some(self.of_hwmon("power1_average").or_else(|| self.of_hwmon("power1_input"))? / 1e6)
        });
        ask.one(TemperatureC, || self.chip_degrees("input"));
        ask.one(MemoryTemperatureC, || self.degrees("mem", "input"));
        ask.one(BusyPct, || self.of_device("gpu_busy_percent"));
        ask.one(MemoryBusyPct, || self.of_device("mem_busy_percent"));
        ask.one(MemoryUsedMib, || Some(self.of_device("mem_info_vram_used")? / MIB));
        ask.one(ClockMhz, || self.megahertz("freq1_input", "pp_dpm_sclk"));
        ask.one(MemoryClockMhz, || self.megahertz("freq2_input", "pp_dpm_mclk"));
        ask.one(PcieReplays, || self.of_device("pcie_replay_count"));
        ask.several([LinkGeneration, LinkWidth], || self.link(true));
        ask.several([EccCorrected, EccUncorrected], || {
            let counts = read_text(self.device.join("ras/umc_err_count"))?;
            Some([field(&counts, "ce:")?.parse().ok()?, field(&counts, "ue:")?.parse().ok()?])
        });
        ask.sample
    }

    fn service(&self) -> RasState {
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
