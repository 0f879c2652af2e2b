//! The shapes of cooperative matrices and of their products.

use indexmap::IndexSet;
use rspirv::spirv::{CooperativeMatrixOperands as Flags, CooperativeMatrixUse, Op, Scope};

use super::{MatrixProduct, MatrixRole, MatrixScope, MatrixType, Reflector, layout};
use crate::spirv::parse::Instruction;

impl Reflector<'_> {
    pub(super) fn matrices(&self, unknown: &mut Vec<String>) -> (Vec<MatrixType>, Vec<MatrixProduct>) {
        let (mut types, mut products) = (Vec::new(), IndexSet::new());
        for found in &self.module.instructions {
            let understood = match found.op {
                Op::TypeCooperativeMatrixKHR => self.matrix_type(found).map(|matrix| types.push(matrix)),
                Op::CooperativeMatrixMulAddKHR => self.product(found).map(|product| _ = products.insert(product)),
                _ => continue,
            };
            if understood.is_none() {
                unknown.push(format!("word {}: {} has an unknown shape or mixed types", found.at, found.name()));
            }
        }
        (types, products.into_iter().collect())
    }

    fn matrix_type(&self, matrix: &Instruction) -> Option<MatrixType> {
        let value = |index| self.constants.small(matrix.word(index));
        Some(MatrixType {
            scope: match Scope::from_u32(value(2)?)? {
                Scope::Subgroup => MatrixScope::Subgroup,
                Scope::Workgroup => MatrixScope::Workgroup,
                _ => return None,
            },
            role: match CooperativeMatrixUse::from_u32(value(5)?)? {
                CooperativeMatrixUse::MatrixAKHR => MatrixRole::A,
                CooperativeMatrixUse::MatrixBKHR => MatrixRole::B,
                CooperativeMatrixUse::MatrixAccumulatorKHR => MatrixRole::Accumulator,
            },
            rows: value(3)?,
            columns: value(4)?,
            dtype: layout::dtype(self.module, matrix.word(1))?,
        })
    }

    fn product(&self, product: &Instruction) -> Option<MatrixProduct> {
        // The instruction's flags say which integers are signed, whatever their types say.
        let operand = |index, signed: Flags| {
            let mut matrix = self.matrix_type(self.module.type_of(product.word(index))?)?;
            if !matrix.dtype.is_float() {
                matrix.dtype = layout::integer(matrix.dtype.size() as u32 * 8, product.word(5) & signed.bits() != 0)?;
            }
            Some(matrix)
        };
        let result = operand(1, Flags::MATRIX_RESULT_SIGNED_COMPONENTS_KHR)?;
        let a = operand(2, Flags::MATRIX_A_SIGNED_COMPONENTS_KHR)?;
        let b = operand(3, Flags::MATRIX_B_SIGNED_COMPONENTS_KHR)?;
        let sum = operand(4, Flags::MATRIX_C_SIGNED_COMPONENTS_KHR)?;
        let (m, n, k) = (a.rows, b.columns, a.columns);
        let uniform = a.dtype == b.dtype && sum.dtype == result.dtype;
        uniform.then_some(MatrixProduct { scope: a.scope, m, n, k, input: a.dtype, sum: sum.dtype })
    }
}
