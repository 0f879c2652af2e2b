//! The results of reflection.

use std::fmt;

use serde::Serialize;

use super::Demand;
use crate::{DType, spirv::Version};

/// What [`reflect`](super::reflect) reads from a module.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Reflection {
    /// The SPIR-V version in its header.
    pub version: Version,
    /// The kinds of function that it defines.
    pub kind: Kind,
    /// In file order, as are the other lists unless they say otherwise.
    pub entry_points: Vec<EntryPoint>,
    /// One for each variable, by set and binding. Several variables may share a binding.
    pub bindings: Vec<Binding>,
    /// The members of its push-constant blocks.
    pub push_constants: Vec<PushConstant>,
    /// Where the last push constant ends.
    pub push_constant_bytes: u32,
    /// The workgroup memory of the entry point that uses most.
    pub shared_bytes: u32,
    /// The capabilities that it declares, by name, or by number where the name is unknown.
    pub capabilities: Vec<String>,
    /// The SPIR-V extensions that it declares.
    pub extensions: Vec<String>,
    /// The constants that a pipeline may set.
    pub spec_constants: Vec<SpecConstant>,
    /// The cooperative-matrix types that it declares.
    pub matrix_types: Vec<MatrixType>,
    /// The distinct cooperative-matrix products that it computes.
    pub matrix_products: Vec<MatrixProduct>,
    /// The symbols that it defines for other modules.
    pub exports: Vec<String>,
    /// The symbols that other modules must define.
    pub imports: Vec<String>,
    /// What could not be read: unknown opcodes and operands, and sizes that the figures above leave out.
    pub unknown: Vec<String>,
    #[serde(skip)]
    pub(crate) demands: Vec<Demand>,
}

impl Reflection {
    /// Whether the code reads, and whether it writes, any variable at this binding of set 0.
    pub fn access(&self, slot: u32) -> (bool, bool) {
        let variables = self.bindings.iter().filter(|variable| (variable.set, variable.binding) == (0, slot));
        variables.fold((false, false), |(reads, writes), variable| (reads || variable.reads, writes || variable.writes))
    }

    /// [`access`](Self::access) in words.
    pub(crate) fn verbs(&self, slot: u32) -> &'static str {
        match self.access(slot) {
            (true, true) => "reads and writes",
            (false, true) => "writes",
            (true, false) => "reads",
            (false, false) => "leaves",
        }
    }
}

/// How the functions that a module defines are run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// One invocation to a lane, as in every Vulkan shader.
    Spmd,
    /// Intel's explicit SIMD: every function has the decoration `VectorComputeFunctionINTEL`.
    Esimd,
    /// Some of each.
    Mixed,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Kind::Spmd => "spmd",
            Kind::Esimd => "esimd",
            Kind::Mixed => "mixed",
        })
    }
}

/// A function that a pipeline can start at.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct EntryPoint {
    /// The name that a pipeline asks for.
    pub name: String,
    /// Its execution model, such as `GLCompute` or `Kernel`.
    pub model: String,
    /// The size of its workgroups, where the module fixes one.
    pub workgroup_size: Option<[u32; 3]>,
    /// The size that its `SubgroupSize` execution mode forces.
    pub subgroup_size: Option<u32>,
}

/// A variable that a descriptor backs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Binding {
    /// Its descriptor set.
    pub set: u32,
    /// Its number within the set.
    pub binding: u32,
    /// The variable's debug name, or else its block's, or else empty.
    pub name: String,
    /// The kind of descriptor.
    pub kind: BindingKind,
    /// The number of descriptors: 1 unless it is an array, and `None` for an array of no fixed length.
    pub count: Option<u32>,
    /// Whether reachable code refers to it at all, if only to ask its length.
    pub used: bool,
    /// Whether reachable code may read it.
    pub reads: bool,
    /// Whether reachable code may write it.
    pub writes: bool,
}

/// A kind of descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "these are Vulkan's descriptor types")]
pub enum BindingKind {
    StorageBuffer,
    UniformBuffer,
    Sampler,
    SampledImage,
    CombinedImageSampler,
    StorageImage,
    UniformTexelBuffer,
    StorageTexelBuffer,
    InputAttachment,
    AccelerationStructure,
    Other,
}

/// A member of a push-constant block.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PushConstant {
    /// Its debug name, or empty.
    pub name: String,
    /// Where it starts, in bytes.
    pub offset: u32,
    /// Its size in bytes.
    pub size: u32,
    /// Its type, if it is a scalar.
    pub dtype: Option<DType>,
}

/// A push constant and its value.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PushedValue {
    /// Its name in the GLSL.
    pub name: String,
    /// Where it starts, in bytes.
    pub offset: u32,
    /// `u32`, `i32` or `f32`.
    pub dtype: DType,
    /// The number, which an `f64` holds exactly.
    pub value: f64,
}

impl PushConstant {
    /// With its value among these words, if it is one of them.
    pub(crate) fn with_value(&self, words: &[u32]) -> Option<PushedValue> {
        let (word, dtype) = (*words.get(self.offset as usize / 4)?, self.dtype.filter(|dtype| dtype.size() == 4)?);
        let value = match dtype {
            DType::F32 => f32::from_bits(word).into(),
            DType::I32 => (word as i32).into(),
            _ => word.into(),
        };
        Some(PushedValue { name: self.name.clone(), offset: self.offset, dtype, value })
    }
}

/// A constant that a pipeline may set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SpecConstant {
    /// Its `SpecId`.
    pub id: u32,
    /// Its debug name, or empty.
    pub name: String,
    /// Its type, if a tensor could have it.
    pub dtype: Option<DType>,
    /// The bits of the value that it has unless set.
    pub default_bits: u64,
}

/// The invocations that share a cooperative matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub enum MatrixScope {
    Subgroup,
    Workgroup,
}

/// The place of a cooperative matrix in `a * b + accumulator`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the names say it all")]
pub enum MatrixRole {
    A,
    B,
    Accumulator,
}

/// A cooperative-matrix type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub struct MatrixType {
    pub scope: MatrixScope,
    pub role: MatrixRole,
    pub rows: u32,
    pub columns: u32,
    pub dtype: DType,
}

/// A product of an `[m, k]` and a `[k, n]` cooperative matrix of `input`, added to one of `sum`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub struct MatrixProduct {
    pub scope: MatrixScope,
    pub m: u32,
    pub n: u32,
    pub k: u32,
    pub input: DType,
    pub sum: DType,
}
