//! Matrix multiplication, and what is written in terms of it.

mod determinant;
mod einsum;
pub(super) mod gemm;
mod grouped;

use super::Rules;

pub(super) const FAMILY: &[Rules] = &[determinant::RULES, einsum::RULES, gemm::RULES, grouped::RULES];
