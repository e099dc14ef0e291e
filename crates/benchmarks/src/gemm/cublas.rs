//! One method for each algorithm that cuBLAS suggests.

use std::rc::Rc;

use rankwise_compute::{Accelerator, Matmul, MatmulProblem};

use super::formats::Format;
use super::operands::Dimensions;
use super::problem::Product;
use crate::failure::Result;
use crate::harness::{Harness, Method};

pub(crate) fn methods<'a, F: Format>(
    harness: &Harness<'a, Accelerator>,
    Dimensions { m, n, k }: Dimensions,
) -> Result<Vec<Method<'a, Product<Accelerator, F>>>> {
    let problem = MatmulProblem { precision: F::FORMAT, m, n, k, b_transposed: F::B_BY_COLUMNS };
    let matmul = Rc::new(Matmul::plan(harness.device, problem)?);
    let method = |algorithm: usize| {
        let name = format!("{}, suggestion {}", matmul.library(), algorithm + 1);
        let matmul = Rc::clone(&matmul);
        Method::new(name, move |Product { a, b, c, .. }: &mut Product<Accelerator, F>| {
            matmul.run(algorithm, a, b, c)
        })
    };
    Ok((0..matmul.algorithms()).map(method).collect())
}
