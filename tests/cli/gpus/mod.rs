//! Nodes with several GPUs, on the stand-ins for CUDA and NCCL.

use crate::Ran;
use crate::watch::Node;

#[test]
fn peer_copies_to_each_gpu_at_the_rate_of_its_link() {
    let node = Node::with_cuda_gpus(&["peer_gb_s@2 100", "", ""]);
    let ran = Ran::of(&mut node.rankwise("", "bench --json --quick -d cuda:0 peer"));
    let medians = ran.column("results", "median");
    let rates = Vec::from_iter(medians.iter().map(|median| median.as_f64().unwrap().round()));
    assert_eq!(rates, [1500.0, 370.0, 100.0], "{ran:?}");
}
