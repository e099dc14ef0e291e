//! The environment that torchrun gives its workers.

use rankwise_model::env::Env;
use rankwise_model::job::TaskShape;

/// The variables with rank 0's address. An inherited value would be another job's.
pub const MASTER: [&str; 2] = ["MASTER_ADDR", "MASTER_PORT"];

/// The variables that torchrun sets unless the user has set them.
pub const DEFAULTS: [(&str, &str); 1] = [("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1")];

#[derive(Debug, Clone, Copy)]
pub struct Worker {
    pub rank: u32,
    pub local_rank: u32,
    pub local_size: u32,
    pub node: u32,
}

impl Worker {
    pub fn env(self, shape: TaskShape, run: &str) -> Env {
        let numbers = [
            ("RANK", self.rank),
            ("LOCAL_RANK", self.local_rank),
            ("WORLD_SIZE", shape.ranks),
            ("LOCAL_WORLD_SIZE", self.local_size),
            ("GROUP_RANK", self.node),
            ("GROUP_WORLD_SIZE", shape.nodes),
            ("ROLE_RANK", self.rank),
            ("ROLE_WORLD_SIZE", shape.ranks),
            ("TORCHELASTIC_RESTART_COUNT", 0),
            ("TORCHELASTIC_MAX_RESTARTS", 0),
        ];
        let texts = [
            ("ROLE_NAME", "default"),
            // By this, Lightning knows not to start ranks of its own.
            ("TORCHELASTIC_RUN_ID", run),
            // There is no agent, so rank 0 has to serve the store.
            ("TORCHELASTIC_USE_AGENT_STORE", "False"),
        ];
        let numbers = numbers.into_iter().map(|(name, number)| (name, number.to_string()));
        numbers.chain(texts.map(|(name, text)| (name, text.to_owned()))).collect()
    }
}
