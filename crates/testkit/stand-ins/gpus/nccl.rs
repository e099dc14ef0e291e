//! NCCL 2.29, for sums of f32. Its ranks exchange files, in one process as between several.

use std::cell::RefCell;
use std::ffi::c_char;
use std::fs;
use std::time::Duration;

use crate::driver::current_device;
use crate::node::{Gpu, Link, VISIBLE, folder};
use crate::{SUCCESS, answer, array, clock};

const UNHANDLED_CUDA_ERROR: i32 = 1;
const INVALID_USAGE: i32 = 5;

#[repr(C)]
struct UniqueId([u32; 32]);

struct Communicator {
    id: u32,
    rank: usize,
    device: usize,
    /// The GPU of each rank.
    gpus: Vec<Gpu>,
}

type Completion = Box<dyn FnOnce()>;

thread_local! {
    /// What the calls of the open group do once all of them have sent their data.
    static GROUP: RefCell<Option<Vec<Completion>>> = const { RefCell::new(None) };
}

fn wait_until(is_done: impl Fn() -> bool) {
    while !is_done() {
        std::thread::sleep(Duration::from_millis(1));
    }
}

impl Communicator {
    fn mailbox(&self, from: usize, to: usize) -> String {
        format!("{}/nccl-{}-{from}-{to}", folder(), self.id)
    }

    fn post(&self, to: usize, message: &[u8]) {
        let mailbox = self.mailbox(self.rank, to);
        wait_until(|| !fs::exists(&mailbox).unwrap());
        fs::write(format!("{mailbox}.part"), message).unwrap();
        fs::rename(format!("{mailbox}.part"), mailbox).unwrap();
    }

    fn collect(&self, from: usize) -> Vec<u8> {
        let mailbox = self.mailbox(from, self.rank);
        wait_until(|| fs::exists(&mailbox).unwrap());
        let message = fs::read(&mailbox).unwrap();
        fs::remove_file(mailbox).unwrap();
        message
    }

    /// Collects a message that suffers the faults of the link that it has crossed.
    fn receive(&self, from: usize) -> Vec<u8> {
        let mut message = self.collect(from);
        if from != self.rank {
            self.link_to(from).apply_fault("peer_fault", &mut message);
            self.link_to(from).apply_fault("nccl_fault", &mut message);
        }
        message
    }

    fn link_to(&self, rank: usize) -> Link {
        Link(self.gpus[self.rank], self.gpus[rank])
    }

    fn admit(self, out: &mut *mut Self) -> i32 {
        let gpus = &self.gpus;
        if gpus.iter().any(|&gpu| Link(gpu, gpu).text("nccl_fault") == "refuse") {
            UNHANDLED_CUDA_ERROR
        } else if (0..gpus.len()).any(|i| gpus[..i].iter().any(|gpu| gpu.card == gpus[i].card)) {
            INVALID_USAGE
        } else {
            answer(out, Box::into_raw(Box::new(self)))
        }
    }

    /// Returns the time of an all-reduce around the ring of ranks.
    fn ring_seconds(&self, bytes: usize) -> f64 {
        let size = self.gpus.len();
        let on_each_link = if size == 1 { bytes } else { 2 * bytes * (size - 1) / size };
        let links = (0..size).map(|rank| Link(self.gpus[rank], self.gpus[(rank + 1) % size]));
        links.map(|link| link.seconds_for(on_each_link)).fold(0.0, f64::max)
    }

    fn receive_sum(&self, sums: &mut [f32]) {
        sums.fill(0.0);
        for from in 0..self.gpus.len() {
            for (sum, term) in sums.iter_mut().zip(self.receive(from).as_chunks().0) {
                *sum += f32::from_ne_bytes(*term);
            }
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetErrorString(status: i32) -> *const c_char {
    if status == INVALID_USAGE { c"invalid usage" } else { c"unhandled cuda error" }.as_ptr()
}

calls! {
    fn ncclGetVersion(out: &mut i32) { answer(out, 22_907) }
    fn ncclGetUniqueId(out: &mut UniqueId) { answer(out, UniqueId([std::process::id(); _])) }
    fn ncclCommInitRank(out: &mut *mut Communicator, size: u32, id: UniqueId, rank: u32) {
        let device = current_device();
        let mut own = Communicator { id: id.0[0], rank: rank as usize, device, gpus: Vec::new() };
        for to in 0..size as usize {
            own.post(to, &[VISIBLE[device].card as u8]);
        }
        let gpu_of = |rank| Gpu { card: own.collect(rank)[0].into(), instance: None };
        own.gpus = (0..size as usize).map(gpu_of).collect();
        own.admit(out)
    }
    fn ncclCommInitAll(out: usize, size: u32, devices: usize) {
        let devices = array::<u32>(devices, size as usize).iter().map(|&device| device as usize);
        let gpus = Vec::from_iter(devices.clone().map(|device| VISIBLE[device]));
        let admit = |(rank, device)| {
            let own = Communicator { id: std::process::id(), rank, device, gpus: gpus.clone() };
            own.admit(&mut array(out, gpus.len())[rank])
        };
        devices.enumerate().map(admit).max().unwrap()
    }
    fn ncclCommAbort(own: Box<Communicator>) { SUCCESS }
    fn ncclGroupStart() { GROUP.set(Some(Vec::new())); SUCCESS }
    fn ncclGroupEnd() {
        for complete in GROUP.take().unwrap() {
            complete();
        }
        SUCCESS
    }
    fn ncclSend(message: usize, len: usize, kind: u32, to: u32, own: &Communicator) {
        clock::run(own.device, &[message], || {
            own.post(to as usize, array(message, 4 * len));
            own.link_to(to as usize).seconds_for(4 * len)
        })
    }
    fn ncclRecv(buffer: usize, len: usize, kind: u32, from: u32, own: &Communicator) {
        clock::run(own.device, &[buffer], || {
            array(buffer, 4 * len).copy_from_slice(&own.receive(from as usize));
            own.link_to(from as usize).seconds_for(4 * len)
        })
    }
    fn ncclAllReduce(terms: usize, sums: usize, len: usize, kind: u32, operation: u32, own: &'static Communicator) {
        clock::run(own.device, &[terms, sums], || {
            for to in 0..own.gpus.len() {
                own.post(to, array(terms, 4 * len));
            }
            let complete = move || own.receive_sum(array(sums, len));
            GROUP.with_borrow_mut(|group| match group {
                Some(group) => group.push(Box::new(complete)),
                None => complete(),
            });
            own.ring_seconds(4 * len)
        })
    }
}
