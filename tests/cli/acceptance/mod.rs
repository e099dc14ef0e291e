//! `hpl`, `check` and `submit --each-node`.

mod amd;
mod check;
mod each_node;
mod history;
mod host;
mod hpl;
mod hpl_files;
mod modes;
mod nvidia;
mod prometheus;
mod storage;
