//! The helper process that reads this node's GPUs, each in a thread of its own.

use std::time::Duration;
use std::{io, thread};

use rankwise_linux::Sysroot;
use rankwise_model::hardware::Gpu;
use rankwise_model::live::GpuReading;
use rankwise_model::telemetry::Quantity;
use rankwise_process::channel::Sender;
use rankwise_process::{HELPER_NAME, Parent, set_process_name};
use rankwise_telemetry::{GpuProcess, number_gpus, open_sensor, topology_with_all_gpus};
use serde::{Deserialize, Serialize};

/// The subcommand under which the binary must call [`serve_gpu_helper`].
pub const GPU_HELPER_COMMAND: &str = "top-sampler";
pub(crate) const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);

/// A GPU is named by its position in [`GpuMessage::Listed`].
#[derive(Serialize, Deserialize)]
pub(super) enum GpuMessage {
    /// The GPUs that this process can open, without any values, and the number of the node's others.
    Listed {
        gpus: Vec<GpuReading>,
        inaccessible: usize,
    },
    NotListed(String),
    Opened {
        driver: Option<String>,
    },
    NotOpened {
        position: usize,
        cause: String,
    },
    Read {
        position: usize,
        reading: Box<GpuReading>,
        processes: Vec<ProcessOnGpu>,
    },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct ProcessOnGpu {
    pub pid: u32,
    pub memory_mib: Option<f64>,
}

/// Sends readings until the parent has gone.
pub fn serve_gpu_helper() -> io::Result<()> {
    set_process_name(HELPER_NAME);
    let Parent::<(), GpuMessage> { mut requests, messages } = Parent::connect()?;
    thread::Builder::new().spawn(move || read_all(&messages))?;
    requests.next();
    Ok(())
}

fn read_all(messages: &Sender<GpuMessage>) -> io::Result<()> {
    let topology = match topology_with_all_gpus(&Sysroot::from_environment()) {
        Ok(topology) => topology,
        Err(error) => return messages.send(&GpuMessage::NotListed(error.to_string())),
    };
    let numbered = number_gpus(&topology);
    let unread = |(number, gpu): &(String, Gpu)| GpuReading {
        number: number.clone(),
        model: gpu.model.clone(),
        ..GpuReading::default()
    };
    let gpus = numbered.iter().map(unread).collect();
    messages
        .send(&GpuMessage::Listed { gpus, inaccessible: topology.gpus.len() - numbered.len() })?;
    for (position, (number, gpu)) in numbered.into_iter().enumerate() {
        let messages = messages.clone();
        thread::Builder::new().spawn(move || read_one(position, &number, &gpu, &messages))?;
    }
    Ok(())
}

fn read_one(
    position: usize,
    number: &str,
    gpu: &Gpu,
    messages: &Sender<GpuMessage>,
) -> io::Result<()> {
    let causes = Quantity::THROTTLE_CAUSES.map(|(cause, _)| cause);
    let quantities = GpuReading::QUANTITIES.into_iter().chain(causes).collect();
    let mut sensor = match open_sensor(gpu, quantities, &Sysroot::from_environment()) {
        Ok(sensor) => sensor,
        Err(cause) => return messages.send(&GpuMessage::NotOpened { position, cause }),
    };
    let facts = sensor.facts();
    messages.send(&GpuMessage::Opened { driver: facts.driver.clone() })?;
    loop {
        let identity = gpu.named(number).identity();
        let reading = GpuReading::new(number, identity, &facts, &sensor.sample(false)).into();
        let processes = sensor.processes().unwrap_or_default().into_iter();
        let processes = processes
            .map(|GpuProcess { pid, memory_mib }| ProcessOnGpu { pid, memory_mib })
            .collect();
        messages.send(&GpuMessage::Read { position, reading, processes })?;
        thread::sleep(SAMPLE_INTERVAL);
    }
}
