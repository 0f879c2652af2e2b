//! Matching a kernel's cooperative matrices with the shapes that a target offers.

use std::fmt;

use super::{MatrixShape, Target, WorkgroupMatrixShape};
use crate::{
    Result,
    spirv::{MatrixProduct, MatrixRole, MatrixScope, MatrixType, Reflection},
};

/// A shape of either scope.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    Subgroup(MatrixShape),
    Workgroup(WorkgroupMatrixShape),
}

impl Shape {
    /// Its least product.
    fn unit(self) -> MatrixProduct {
        let (scope, MatrixShape { m, n, k, input, sum }) = match self {
            Shape::Subgroup(shape) => (MatrixScope::Subgroup, shape),
            Shape::Workgroup(WorkgroupMatrixShape { m, n, k, input, sum, .. }) => {
                (MatrixScope::Workgroup, MatrixShape { m, n, k, input, sum })
            }
        };
        MatrixProduct { scope, m, n, k, input, sum }
    }

    fn fits(self, size: u32, unit: u32) -> bool {
        match self {
            Shape::Subgroup(_) => size == unit,
            Shape::Workgroup(shape) => size.checked_rem(unit) == Some(0) && (1..=shape.max_size).contains(&size),
        }
    }

    fn computes(self, product: &MatrixProduct) -> bool {
        let unit = self.unit();
        let sizes = [(product.m, unit.m), (product.n, unit.n), (product.k, unit.k)];
        (product.scope, product.input, product.sum) == (unit.scope, unit.input, unit.sum)
            && sizes.iter().all(|&(size, unit)| self.fits(size, unit))
    }

    fn holds(self, matrix: &MatrixType) -> bool {
        let unit = self.unit();
        let (rows, columns, dtype) = match matrix.role {
            MatrixRole::A => (unit.m, unit.k, unit.input),
            MatrixRole::B => (unit.k, unit.n, unit.input),
            MatrixRole::Accumulator => (unit.m, unit.n, unit.sum),
        };
        // Only a product says whether its integers are signed.
        let same_integers = !dtype.is_float() && !matrix.dtype.is_float() && dtype.size() == matrix.dtype.size();
        matrix.scope == unit.scope
            && (matrix.dtype == dtype || same_integers)
            && self.fits(matrix.rows, rows)
            && self.fits(matrix.columns, columns)
    }

    pub fn reserved_shared_bytes(self) -> u32 {
        match self {
            Shape::Subgroup(_) => 0,
            Shape::Workgroup(shape) => shape.reserved_shared_bytes,
        }
    }
}

impl Target {
    /// A few of this target's shapes that cover all the kernel's matrices, in workgroups of `threads`.
    pub(super) fn shapes_for(&self, kernel: &Reflection, threads: u32) -> Result<Vec<Shape>> {
        let wide = self.workgroup_matrices.iter().filter(|shape| shape.threads == threads).copied();
        let offered = self.matrices.iter().copied().map(Shape::Subgroup).chain(wide.map(Shape::Workgroup));
        let refusal = |what: String, scope| {
            let (key, offers): (_, Vec<String>) = match scope {
                MatrixScope::Subgroup => ("matrices", self.matrices.iter().map(ToString::to_string).collect()),
                _ => ("workgroup_matrices", self.workgroup_matrices.iter().map(ToString::to_string).collect()),
            };
            let offers = if offers.is_empty() { "none".into() } else { offers.join("; ") };
            let name = &self.name;
            error!(
                Unsupported,
                "{what}, with {threads} threads, needs a shape in {key:?} that fits; target {name:?} has {offers}"
            )
        };
        let mut used = Vec::new();
        for product @ MatrixProduct { scope, m, n, k, input, sum } in &kernel.matrix_products {
            let what = || format!("OpCooperativeMatrixMulAddKHR of {m}x{n}x{k} {input} into {sum}");
            used.push(offered.clone().find(|shape| shape.computes(product)).ok_or_else(|| refusal(what(), *scope))?);
        }
        for matrix @ MatrixType { scope, role, rows, columns, dtype } in &kernel.matrix_types {
            let what = || format!("OpTypeCooperativeMatrixKHR of {rows}x{columns} {dtype} as {role:?}");
            if !used.iter().any(|shape| shape.holds(matrix)) {
                used.push(offered.clone().find(|shape| shape.holds(matrix)).ok_or_else(|| refusal(what(), *scope))?);
            }
        }
        Ok(used)
    }
}

impl WorkgroupMatrixShape {
    /// Whether this allows every product that `other` does.
    pub(super) fn covers(&self, other: &WorkgroupMatrixShape) -> bool {
        (self.input, self.sum, self.threads) == (other.input, other.sum, other.threads)
            && self.max_size >= other.max_size
            && Shape::Workgroup(*self).computes(&Shape::Workgroup(*other).unit())
    }
}

impl fmt::Display for MatrixShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let MatrixShape { m, n, k, input, sum } = self;
        write!(f, "{m}x{n}x{k} {input} into {sum}")
    }
}

impl fmt::Display for WorkgroupMatrixShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let WorkgroupMatrixShape { m, n, k, input, sum, threads, max_size, .. } = self;
        write!(f, "multiples of {m}x{n}x{k} up to {max_size}, {input} into {sum}, with {threads} threads")
    }
}
