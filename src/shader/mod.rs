//! `compile_shader`: renders a template, compiles it, reflects it, checks it against the target, and caches it.
//!
//! A [`Node`] gives a key, which is all that the text depends on, and an [`Interface`], which ties that text's bindings
//! and push constants to the node's own tensors and sizes.

mod cache;
mod dispatch;
mod edits;
mod formula;
mod function;
mod generated;
mod glslang;
mod interface;
mod key;
mod link;
mod listing;
mod literal;
mod node;
mod preconditions;
mod render;
mod slots;
mod usage;

use std::sync::{Arc, OnceLock};

use serde_json::{Map, Value, json};

pub(crate) use cache::{Finishing, Shaders};
pub use dispatch::{BoundBuffer, ShaderLaunch};
pub(crate) use edits::Edits;
pub(crate) use formula::{Formula, Term, TermKind};
pub(crate) use glslang::{beyond_shaderc, compile_with_lines, while_starting};
pub(crate) use interface::{Interface, Memory, Parameter, ParameterValue, STEP, Slot, WORKING_GROUPS};
pub use node::Node;
pub(crate) use node::{NamedSize, Operand, Passing, Storage};
pub(crate) use usage::BodyUsage;

use self::{cache::CompiledKernel, literal::literal};
use crate::{
    Result,
    expr::Scope,
    size::Size,
    spirv::{Binding, PushConstant, Reflection},
    template::Line,
};

/// Rewrites a kernel's SPIR-V.
pub(crate) type SpirvHook = dyn Fn(Vec<u32>) -> Result<Vec<u32>> + Send + Sync;

/// A compiled kernel.
#[derive(Clone, Debug)]
pub struct Shader {
    kernel: Arc<CompiledKernel>,
    pub(crate) interface: Interface,
    /// The name of the node that it was compiled for.
    node: String,
    scope: Scope,
    /// The scope as JSON, which few callers ask for.
    context: OnceLock<Map<String, Value>>,
    pub(crate) launch: Option<Arc<ShaderLaunch>>,
}

#[derive(Debug)]
pub(crate) struct Binary {
    pub glsl: String,
    pub words: Arc<[u32]>,
    pub reflection: Arc<Reflection>,
    pub workgroup_size: [u32; 3],
}

impl Shader {
    /// The SPIR-V module, whose entry point is `main`.
    pub fn spirv(&self) -> &[u32] {
        &self.binary().words
    }

    /// The GLSL that was compiled.
    pub fn glsl(&self) -> &str {
        &self.binary().glsl
    }

    /// Its grid, pushed values and buffers. One from [`compile_shader`](crate::compile_shader) has none, since only a
    /// plan decides those.
    pub fn launch(&self) -> Option<&ShaderLaunch> {
        self.launch.as_deref()
    }

    /// The context that the template was rendered with.
    pub fn context(&self) -> &Map<String, Value> {
        self.context.get_or_init(|| {
            let scope = self.scope.with_numbers(Size::example);
            let mut context = Map::from_iter(scope.iter().map(|(name, value)| (name.to_string(), json!(value))));
            context.insert("generated".to_owned(), self.kernel.body.generated.clone());
            if !self.interface.is_plain {
                context.insert("header".to_owned(), self.kernel.header.clone());
            }
            context
        })
    }

    /// Each buffer variable, with the access that the instructions make. Several may share a binding number.
    pub fn bindings(&self) -> &[Binding] {
        &self.reflection().bindings
    }

    /// The layout of the push constants.
    pub fn push_constants(&self) -> &[PushConstant] {
        &self.reflection().push_constants
    }

    /// The threads in a workgroup, along each axis.
    pub fn workgroup_size(&self) -> [u32; 3] {
        self.binary().workgroup_size
    }

    /// All else that the SPIR-V says of itself.
    pub fn reflection(&self) -> &Reflection {
        &self.binary().reflection
    }

    pub(crate) fn binary(&self) -> &Binary {
        &self.kernel.binary
    }

    /// The lines of [`Shader::glsl`], each with its place in a template.
    pub(crate) fn lines(&self) -> &[Line] {
        &self.kernel.lines
    }

    /// Whether its GLSL is from an edited dump.
    #[cfg(feature = "runtime")]
    pub(crate) fn is_edited(&self) -> bool {
        self.kernel.is_edited
    }

    pub(crate) fn usage(&self) -> &BodyUsage {
        &self.kernel.body.usage
    }
}
