//! Which devices this process can use, and which of them to measure.

use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::hardware::{DeviceId, DeviceInfo, DeviceKind};

use crate::backend::Listed;
use crate::{Error, Result, cpu, cuda, opencl};

/// An interface that lists devices.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Api {
    Cuda,
    OpenCl,
    Cpu,
}

#[derive(Debug, Default)]
pub struct Inventory {
    /// The devices of the best interface come first: CUDA, OpenCL, then the CPU.
    listed: Vec<Listed>,
    /// The errors of drivers that are installed but did not work.
    failures: Vec<(Api, Error)>,
}

impl Inventory {
    /// Queries every interface.
    pub fn discover() -> Self {
        Self::query(&[Api::Cuda, Api::OpenCl, Api::Cpu])
    }

    /// Queries only the interfaces of `wanted`, since starting a GPU driver takes seconds on some nodes.
    pub fn discover_for(wanted: &[DeviceId]) -> Self {
        if wanted.iter().any(|id| matches!(id, DeviceId::OpenCl(_))) {
            // NVIDIA's OpenCL reports no cache size and no limits, but its CUDA driver does.
            Self::discover()
        } else if wanted.iter().any(|id| matches!(id, DeviceId::Cuda(_))) {
            Self::query(&[Api::Cuda, Api::Cpu])
        } else {
            Self::query(&[Api::Cpu])
        }
    }

    fn query(apis: &[Api]) -> Self {
        let mut inventory = Self::default();
        for &api in apis {
            let devices = match api {
                Api::Cuda => cuda::list(),
                Api::OpenCl => opencl::list(),
                Api::Cpu => {
                    cpu::describe().map(|info| vec![Ok(Listed { info, compiler_error: None })])
                }
            };
            log::debug!("{api:?} lists {devices:?}");
            inventory.add(api, devices);
        }
        inventory
    }

    /// Adds the devices of one interface. If one fails, the others stay usable under their own indices.
    fn add(&mut self, api: Api, devices: Result<Vec<Result<Listed>>>) {
        for device in devices.unwrap_or_else(|error| vec![Err(error)]) {
            match device {
                Ok(mut device) => {
                    if let Some(twin) = self.cuda_twin(&device.info) {
                        device.info.cache_bytes = twin.cache_bytes;
                        device.info.limits = twin.limits;
                        device.info.memory_kind = twin.memory_kind;
                    }
                    self.listed.push(device);
                }
                Err(error) => self.failures.push((api, error)),
            }
        }
    }

    /// Returns the CUDA device that is the same GPU as an OpenCL device.
    fn cuda_twin(&self, device: &DeviceInfo) -> Option<&DeviceInfo> {
        let is_opencl = matches!(device.id, DeviceId::OpenCl(_));
        self.cuda_devices().find(|other| is_opencl && other.is_same_gpu(device))
    }

    /// Returns a warning for each driver that is installed but did not work.
    pub fn findings(&self) -> Vec<Finding> {
        let finding = |(api, error): &(Api, Error)| {
            let (subject, tool) = match api {
                Api::Cuda => (Entity::Software("CUDA".to_owned()), "nvidia-smi"),
                Api::OpenCl => (Entity::Software("OpenCL".to_owned()), "clinfo"),
                Api::Cpu => (Entity::Device(DeviceId::Cpu), "lscpu"),
            };
            let advice = format!("The affected devices are left out. Run {tool} to check them.");
            Finding::new(Severity::Warning, Code::DriverFailed, subject, error, advice)
        };
        self.failures.iter().map(finding).collect()
    }

    pub fn cuda_failure(&self) -> Option<&Error> {
        self.failures.iter().find(|(api, _)| *api == Api::Cuda).map(|(_, error)| error)
    }

    pub fn cuda_devices(&self) -> impl Iterator<Item = &DeviceInfo> {
        self.devices().filter(|device| matches!(device.id, DeviceId::Cuda(_)))
    }

    pub fn devices(&self) -> impl Iterator<Item = &DeviceInfo> {
        self.listed.iter().map(|device| &device.info)
    }

    pub fn get(&self, id: DeviceId) -> Option<&DeviceInfo> {
        self.devices().find(|device| device.id == id)
    }

    /// Returns each physical GPU once, through its best interface, or the CPU if there is no GPU.
    /// The findings name the GPUs for which OpenCL had to replace CUDA.
    pub fn defaults(&self) -> (Vec<DeviceInfo>, Vec<Finding>) {
        let gpus = self.listed.iter().filter(|device| device.info.kind == DeviceKind::Gpu);
        let (complete, without_compiler): (Vec<_>, Vec<_>) =
            gpus.partition(|gpu| gpu.compiler_error.is_none());
        let mut chosen: Vec<DeviceInfo> = Vec::new();
        let mut findings = Vec::new();
        for gpu in complete.into_iter().chain(without_compiler) {
            // CUDA lists nothing twice, though MIG instances share one PCI address.
            let both_cuda = |other: &DeviceInfo| {
                matches!((other.id, gpu.info.id), (DeviceId::Cuda(_), DeviceId::Cuda(_)))
            };
            let twin =
                chosen.iter().find(|other| other.is_same_gpu(&gpu.info) && !both_cuda(other));
            match (twin, &gpu.compiler_error) {
                (None, _) => chosen.push(gpu.info.clone()),
                (Some(twin), Some(reason)) => findings.push(Finding::new(
                    Severity::Info,
                    Code::MissingLibrary,
                    Entity::Device(gpu.info.id),
                    format!("this GPU is measured as {} instead, because {reason}", twin.id),
                    "To measure cuBLAS and the tensor-core formats too, run: module load cuda",
                )),
                (Some(_), None) => {}
            }
        }
        if chosen.is_empty() {
            chosen.extend(self.get(DeviceId::Cpu).cloned());
        }
        (chosen, findings)
    }
}

#[cfg(test)]
mod tests {
    use rankwise_model::hardware::{Limits, MemoryKind};

    use super::*;

    /// A GPU on the given PCI bus, or a CPU where there is none.
    fn device(id: &str, bus: Option<u8>) -> Listed {
        let info = DeviceInfo {
            id: id.parse().unwrap(),
            kind: if bus.is_some() { DeviceKind::Gpu } else { DeviceKind::Cpu },
            name: id.to_owned(),
            uuid: None,
            pci: bus.map(|bus| format!("0000:{bus:02x}:00.0").parse().unwrap()),
            partition: None,
            driver: None,
            compute_units: 1,
            memory_bytes: 1 << 30,
            memory_kind: MemoryKind::Dedicated,
            cache_bytes: None,
            has_f64: true,
            limits: Limits::default(),
        };
        Listed { info, compiler_error: None }
    }

    fn without_nvrtc(device: Listed) -> Listed {
        Listed { compiler_error: Some(Error::not_found("NVRTC")), ..device }
    }

    fn inventory(devices: Vec<Listed>) -> Inventory {
        let mut inventory = Inventory::default();
        inventory
            .add(Api::Cuda, Ok(devices.into_iter().chain([device("cpu", None)]).map(Ok).collect()));
        inventory
    }

    fn chosen(devices: Vec<Listed>) -> Vec<String> {
        inventory(devices).defaults().0.iter().map(|device| device.id.to_string()).collect()
    }

    #[test]
    fn each_gpu_is_measured_once_through_its_best_interface() {
        let devices = vec![
            device("cuda:0", Some(7)),
            device("opencl:0", None),
            device("opencl:1", Some(9)),
            device("opencl:2", Some(7)),
            device("opencl:3", Some(9)),
        ];
        assert_eq!(chosen(devices), ["cuda:0", "opencl:1"]);
    }

    #[test]
    fn without_a_gpu_the_cpu_is_measured_natively() {
        assert_eq!(chosen(vec![device("opencl:0", None)]), ["cpu"]);
    }

    #[test]
    fn a_bare_nvidia_driver_is_used_through_opencl_and_a_finding_says_so() {
        let devices = vec![without_nvrtc(device("cuda:0", Some(7))), device("opencl:0", Some(7))];
        assert_eq!(chosen(devices.clone()), ["opencl:0"]);
        let findings = inventory(devices).defaults().1;
        assert_eq!(
            findings[0].message,
            "this GPU is measured as opencl:0 instead, because NVRTC is not on the library path"
        );
    }

    #[test]
    fn a_gpu_without_any_compiler_is_not_swapped_for_the_cpu() {
        assert_eq!(chosen(vec![without_nvrtc(device("cuda:0", Some(7)))]), ["cuda:0"]);
    }

    #[test]
    fn mig_instances_of_one_card_are_each_measured() {
        assert_eq!(
            chosen(vec![device("cuda:0", Some(7)), device("cuda:1", Some(7))]),
            ["cuda:0", "cuda:1"]
        );
    }

    #[test]
    fn opencl_learns_cache_and_limits_from_the_same_card_under_cuda() {
        let mut cuda = device("cuda:0", Some(7));
        cuda.info.cache_bytes = Some(50 << 20);
        cuda.info.limits.memory_gb_per_s = Some(3352.0);
        let inventory =
            inventory(vec![cuda, device("opencl:0", Some(8)), device("opencl:1", Some(7))]);
        let seen = |index| {
            inventory
                .get(DeviceId::OpenCl(index))
                .map(|d| (d.cache_bytes, d.limits.memory_gb_per_s))
        };
        assert_eq!(seen(0), Some((None, None)));
        assert_eq!(seen(1), Some((Some(50 << 20), Some(3352.0))));
    }

    #[test]
    fn a_device_that_does_not_answer_is_reported_and_the_rest_stay() {
        let mut inventory = Inventory::default();
        inventory.add(
            Api::Cuda,
            Ok(vec![Err(Error::failed("asking", "lost")), Ok(device("cuda:1", Some(8)))]),
        );
        assert_eq!(inventory.findings()[0].code, Code::DriverFailed);
        assert!(inventory.get(DeviceId::Cuda(1)).is_some());
    }
}
