//! Kernel source, ready for either compiler.

use std::fmt::Write;

use crate::Element;

const PRELUDE: &str = include_str!("prelude.cl");

/// A type that kernels can name.
pub trait Scalar: Element {
    const KERNEL_NAME: &str;
}

impl Scalar for f32 {
    const KERNEL_NAME: &str = "float";
}

impl Scalar for f64 {
    const KERNEL_NAME: &str = "double";
}

impl Scalar for u32 {
    const KERNEL_NAME: &str = "u32";
}

impl Scalar for u64 {
    const KERNEL_NAME: &str = "u64";
}

/// Kernels in the dialect of `prelude.cl`, with the constants that specialise them.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Program {
    kernels: &'static str,
    scalar: &'static str,
    group_size: u32,
    min_groups: Option<u32>,
    constants: Vec<(&'static str, usize)>,
}

impl Program {
    /// Creates a program in which `lanes` scalars of type `T` make one `pack`.
    pub fn new<T: Scalar>(kernels: &'static str, group_size: u32, lanes: usize) -> Self {
        let constants = vec![("GROUP_SIZE", group_size as usize), ("LANES", lanes)];
        Self { kernels, scalar: T::KERNEL_NAME, group_size, min_groups: None, constants }
    }

    pub fn define(mut self, name: &'static str, value: usize) -> Self {
        self.constants.push((name, value));
        self
    }

    /// Limits the registers of a `BOUNDED_KERNEL`, so that `groups` groups fit on a multiprocessor.
    pub fn with_launch_bounds(self, groups: u32) -> Self {
        Self { min_groups: Some(groups), ..self }.define("MIN_GROUPS", groups as usize)
    }

    /// Returns the registers that the launch bounds leave a thread on NVIDIA's GPUs.
    pub(crate) fn max_registers(&self) -> Option<u32> {
        Some(((64 << 10) / (self.min_groups? * self.group_size)).min(255))
    }

    pub(crate) fn group_size(&self) -> u32 {
        self.group_size
    }

    pub(crate) fn source(&self) -> String {
        let mut source = format!("#define SCALAR {}\n", self.scalar);
        for (name, value) in &self.constants {
            writeln!(source, "#define {name} {value}").expect("a String takes any text");
        }
        // Compilers then give line numbers of the kernel's own file.
        source + PRELUDE + "#line 1\n" + self.kernels
    }
}
