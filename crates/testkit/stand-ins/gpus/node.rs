//! The GPUs that the files `gpu0`, `gpu1`, ... in `$STAND_IN_NVML` describe, and their links.
//!
//! A line is `name value`, and the last line of a name counts. A line about links holds for all
//! links of its GPU, or as `name@2 value` for the link to `gpu2` alone.

use std::sync::LazyLock;

/// An H100 with little memory, and with one multiprocessor that is as fast as its 132 together, so
/// that the benchmarks choose small sizes.
const DEFAULTS: &str = "
cuda_name Stand-in
cuda_listed 1
cuda_init_error 0
cuda_capability 90
cuda_clock_khz 261360000
cuda_memory_khz 2619000
cuda_bus_bits 5120
cuda_memory_mib 3
cuda_ecc 1
cuda_integrated 0
cuda_host_page_tables 0
memory_gb_s 3000
f32_gflop_s 60000
f64_gflop_s 30000
host_gb_s 55
";

/// The links of a board with NVSwitches. A route can also be `pcie` or `host`, and a fault can be
/// `corrupt`, `refuse`, `stall`, `segfault` or `abort`. Only NCCL meets an `nccl_fault`.
const LINK_DEFAULTS: &str = "
peer_gb_s 370
peer_route nvlink
peer_fault none
nccl_fault none
";

static DESCRIPTIONS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let read = |card| std::fs::read_to_string(format!("{}/gpu{card}", folder())).ok();
    (0..).map_while(read).collect()
});

/// The GPUs that CUDA lists. Once it sees a MIG instance, it lists that one and nothing else.
pub static VISIBLE: LazyLock<Vec<Gpu>> = LazyLock::new(|| {
    let cards = (0..DESCRIPTIONS.len()).map(|card| Gpu { card, instance: None });
    let cards = Vec::from_iter(cards.filter(|card| card.number("cuda_listed") != 0.0));
    let chosen = match std::env::var("CUDA_VISIBLE_DEVICES") {
        Ok(list) => list.split(',').map_while(|name| find(&cards, name)).collect(),
        Err(_) => cards,
    };
    let first_instance = |gpu: &Gpu| gpu.instance.map(|_| *gpu).or(gpu.instances().next());
    match chosen.iter().find_map(first_instance) {
        Some(instance) => vec![instance],
        None => chosen,
    }
});

pub fn folder() -> String {
    std::env::var("STAND_IN_NVML").unwrap()
}

/// Finds a GPU by an entry of CUDA_VISIBLE_DEVICES.
fn find(cards: &[Gpu], name: &str) -> Option<Gpu> {
    if let Ok(index) = name.parse::<usize>() {
        return cards.get(index).copied();
    }
    let (kind, uuid) = name.split_once('-')?;
    let uuid = u128::from_str_radix(&uuid.replace('-', ""), 16).ok()?;
    let mut all = cards.iter().flat_map(|card| card.instances().chain([*card]));
    all.find(|gpu| gpu.uuid() == uuid && gpu.instance.is_some() == (kind == "MIG"))
}

fn value(text: &'static str, name: &str) -> Option<&'static str> {
    text.lines().rev().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '))
}

#[derive(Clone, Copy, PartialEq)]
pub struct Gpu {
    pub card: usize,
    pub instance: Option<usize>,
}

impl Gpu {
    fn line(self, name: &str) -> Option<&'static str> {
        value(&DESCRIPTIONS[self.card], name)
    }

    pub fn text(self, name: &str) -> &'static str {
        self.line(name).or(value(DEFAULTS, name)).unwrap()
    }

    pub fn number(self, name: &str) -> f64 {
        self.text(name).parse().unwrap()
    }

    pub fn bus(self) -> usize {
        self.card + 1
    }

    pub fn uuid(self) -> u128 {
        (self.bus() as u128) << 96 | self.instance.map_or(0, |instance| instance as u128 + 1)
    }

    fn instances(self) -> impl Iterator<Item = Self> {
        let count = self.line("mig").map_or(0, |count| count.parse().unwrap());
        (0..count).map(move |instance| Self { instance: Some(instance), ..self })
    }
}

#[derive(Clone, Copy)]
pub struct Link(pub Gpu, pub Gpu);

impl Link {
    pub fn text(self, name: &str) -> &'static str {
        let towards = |from: Gpu, to: Gpu| from.line(&format!("{name}@{}", to.card));
        let of_this_link = towards(self.0, self.1).or(towards(self.1, self.0));
        let of_an_end = self.0.line(name).or(self.1.line(name));
        of_this_link.or(of_an_end).or(value(LINK_DEFAULTS, name)).unwrap()
    }

    pub fn seconds_for(self, bytes: usize) -> f64 {
        bytes as f64 / 1e9 / self.text("peer_gb_s").parse::<f64>().unwrap()
    }

    /// Lets data that has crossed this link suffer the fault in the line `name`.
    pub fn apply_fault(self, name: &str, data: &mut [u8]) {
        match self.text(name) {
            "corrupt" => data[data.len() - 1] ^= 0x10,
            "stall" => loop {
                std::thread::park();
            },
            // SAFETY: none. The write is meant to fault, as a driver's library would.
            "segfault" => unsafe { std::ptr::dangling_mut::<u8>().write_volatile(0) },
            "abort" => std::process::abort(),
            _ => {}
        }
    }
}
