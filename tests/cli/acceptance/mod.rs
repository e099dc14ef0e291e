//! `hpl`, `check` and `submit --each-node`.

mod check;
mod each_node;
mod hpl;
mod hpl_files;
mod modes;
