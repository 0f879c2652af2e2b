//! The operations whose laws passes know, and those that the host can evaluate.

use std::ops::RangeInclusive;

use serde::Deserialize;

/// What an entry's `computes` may say of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Primitive {
    Add,
    Mul,
    Div,
    Pow,
    Neg,
    Reciprocal,
    Square,
    Sqrt,
    Rsqrt,
    Tanh,
    Sigmoid,
    /// As ONNX's, with the attribute `alpha`.
    Swish,
    /// As ONNX's, with the attribute `approximate`.
    Gelu,
    /// Its input times the attribute `factor`.
    Scale,
    /// Its input, rounded to the result's type.
    Cast,
    /// Its input, which is rounded to the result's type only if it goes to memory.
    StoreAs,
    /// The second input where the first holds, and else the third.
    Where,
    IsNan,

    /// Its input, in row-major order.
    Copy,
    /// Matrices side by side.
    Concat,
    /// The list in its attribute `values`.
    Sizes,
    /// As `ks.MatMul`.
    Matmul,
    /// As `ks.PackedMatMul`.
    PackedMatmul,
    /// As `ks.Widen`.
    Widen,
    /// As `ks.Normalize`.
    Normalize,
    /// As `ks.Softmax`.
    Softmax,
    /// As `ks.Reduce`.
    Reduce,
    /// As `ks.Attention`.
    Attention,
    /// As `ks.WriteRows`.
    WriteRows,
    /// As `ks.LatestRows`.
    LatestRows,
}

/// What an op must look like to compute something.
pub(super) struct Outward {
    pub is_elementwise: bool,
    pub inputs: RangeInclusive<usize>,
    pub attrs: &'static [&'static str],
}

const ANY_NUMBER: RangeInclusive<usize> = 1..=usize::MAX;

fn elementwise(inputs: RangeInclusive<usize>, attrs: &'static [&'static str]) -> Outward {
    Outward { is_elementwise: true, inputs, attrs }
}

fn with_kernels(inputs: RangeInclusive<usize>, attrs: &'static [&'static str]) -> Outward {
    Outward { is_elementwise: false, inputs, attrs }
}

impl Primitive {
    pub(super) fn outward(self) -> Outward {
        use Primitive::*;
        match self {
            Neg | Reciprocal | Square | Sqrt | Rsqrt | Tanh | Sigmoid | Cast | StoreAs | IsNan => {
                elementwise(1..=1, &[])
            }
            Swish => elementwise(1..=1, &["alpha"]),
            Gelu => elementwise(1..=1, &["approximate"]),
            Scale => elementwise(1..=1, &["factor"]),
            Add | Mul | Div | Pow => elementwise(2..=2, &[]),
            Where => elementwise(3..=3, &[]),
            Copy => with_kernels(1..=1, &[]),
            Concat => with_kernels(ANY_NUMBER, &[]),
            Sizes => with_kernels(0..=0, &["values"]),
            Matmul => with_kernels(2..=2, &["b_transposed"]),
            PackedMatmul => with_kernels(4..=5, &["bits", "block"]),
            Widen => with_kernels(2..=2, &["bits", "shape"]),
            Normalize => with_kernels(1..=1, &["epsilon", "centre"]),
            Softmax => with_kernels(1..=1, &["log"]),
            Reduce => with_kernels(1..=1, &["combine", "parts"]),
            Attention => with_kernels(3..=usize::MAX, &["scale"]),
            WriteRows => with_kernels(3..=3, &["place"]),
            LatestRows => with_kernels(2..=2, &["count"]),
        }
    }
}

/// The host functions that an entry's `fold` may name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Fold {
    Abs,
    Cast,
    Ceil,
    Exp,
    Floor,
    Log,
    Neg,
    Not,
    Reciprocal,
    Relu,
    Round,
    Sign,
    Sqrt,

    Add,
    And,
    Div,
    Equal,
    Greater,
    GreaterOrEqual,
    Less,
    LessOrEqual,
    Max,
    Min,
    Mod,
    Mul,
    Or,
    Pow,
    Shift,
    Sub,
    Xor,

    Clip,
    Where,

    Concat,
    Copy,
    Gather,
    Reduce,
}

impl Fold {
    pub(super) fn outward(self) -> Outward {
        use Fold::*;
        match self {
            Abs | Cast | Ceil | Exp | Floor | Log | Neg | Not | Reciprocal | Relu | Round | Sign | Sqrt => {
                elementwise(1..=1, &[])
            }
            Add | And | Div | Max | Min | Mod | Mul | Or | Pow | Sub | Xor => elementwise(2..=2, &[]),
            Equal | Greater | GreaterOrEqual | Less | LessOrEqual => elementwise(2..=2, &[]),
            Shift => elementwise(2..=2, &["direction"]),
            Clip => elementwise(1..=3, &[]),
            Where => elementwise(3..=3, &[]),
            Concat => with_kernels(ANY_NUMBER, &[]),
            Copy => with_kernels(1..=1, &[]),
            Gather => with_kernels(2..=2, &[]),
            Reduce => with_kernels(1..=1, &["combine", "parts", "divisor"]),
        }
    }
}
