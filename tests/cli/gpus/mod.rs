//! Nodes with several GPUs, on the stand-ins for CUDA and NCCL.

mod bench;
mod check;
