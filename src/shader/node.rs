//! One dispatch as the shader stage sees it.

use std::sync::Arc;

use super::{Formula, TermKind};
use crate::{
    DType, Result,
    expr::{Scope, Value},
    ir::{Access, Attr, Attrs, ValueId, ValueType, View},
    ops::{check_name, describe_attrs, describe_tensor},
};

/// What a kernel computes on: its name, its attributes and its operands.
///
/// ```
/// use kernsmith::{DType::F32, Node};
///
/// let node = Node::new("scale").input("x", F32, [4, 33]).output("y", F32, [4, 33]).attr("gain", 0.5);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Node {
    pub(crate) name: String,
    pub(crate) attrs: Attrs,
    pub(crate) inputs: Vec<Operand>,
    pub(crate) outputs: Vec<Operand>,
    pub(crate) sizes: Vec<NamedSize>,
    /// What the template sees. The op, the attributes and the target are added where it lacks them.
    pub(crate) context: Scope,
    /// The hooks that are templates, each with its template's name.
    pub(crate) hooks: Vec<(String, String)>,
    pub(crate) pushes_sizes: bool,
    /// Whether a line of workgroups is wrapped into a rectangle, which has some to spare.
    pub(crate) wraps_grid: bool,
    /// Whether the kernel stores what it loads, and computes nothing from it.
    pub(crate) only_moves: bool,
    /// Whether the op has a fault for `report_fault()`.
    pub(crate) has_fault: bool,
    /// Where it reports that fault or an overflow, if it can have either.
    pub(crate) status: Option<Storage>,
    /// The first mistake made in building it, which compiling reports.
    pub(crate) mistake: Option<String>,
}

/// A number, or a list of them, that GLSL can name.
#[derive(Clone, Debug)]
pub(crate) struct NamedSize {
    pub name: Arc<str>,
    pub value: Value,
    pub passing: Passing,
    /// GLSL sees an integer as `int`, and not as `uint`.
    pub is_signed: bool,
}

/// How a size reaches GLSL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Passing {
    Constant,
    Pushed,
    /// As the operands' sizes do.
    Default,
}

/// The kind of memory that a value lives in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Storage {
    Weight,
    /// Computed from weights alone, once.
    Precomputed,
    Scratch,
    /// An input that is updated to become an output, in a buffer of its own.
    Carried,
}

#[derive(Clone, Debug)]
pub(crate) struct Operand {
    pub name: String,
    pub ty: ValueType,
    /// An input's load, or an output's epilogue.
    pub formula: Formula,
    /// The storage of each value that the formula reads, in order.
    pub storages: Vec<Storage>,
    /// Where the operand itself lies: for an output, and for an input that is addressed by strides.
    pub memory: Option<(Access, Storage)>,
    /// An output that is stored as f16 where the model has f32, so that a finite value must stay finite.
    pub is_narrowed: bool,
}

impl Node {
    /// A node with no operands. Its name appears in errors and dumps, and never in GLSL.
    pub fn new(name: impl Into<String>) -> Node {
        Node { name: name.into(), ..Node::default() }
    }

    /// Adds an input, which the template reads with `load_NAME`.
    pub fn input(mut self, name: &str, dtype: DType, shape: impl Into<Vec<usize>>) -> Node {
        let operand = self.operand(name, dtype, shape.into(), |access| TermKind::Read(access.clone()));
        self.inputs.extend(operand);
        self
    }

    /// Adds an output, which the template writes with `store_NAME`.
    pub fn output(mut self, name: &str, dtype: DType, shape: impl Into<Vec<usize>>) -> Node {
        let operand = self.operand(name, dtype, shape.into(), |_| TermKind::Stored);
        self.outputs.extend(operand);
        self
    }

    /// Sets an attribute, which the template sees as `attrs.NAME`.
    pub fn attr(mut self, name: &str, value: impl Into<Attr>) -> Node {
        self.attrs.insert(name.to_owned(), value.into());
        self
    }

    /// Adds a size, which both Tera and GLSL see as `NAME`.
    pub fn size(mut self, name: &str, value: usize) -> Node {
        self.declare(name, value.into());
        self.sizes.push(NamedSize {
            name: name.into(),
            value: value.into(),
            passing: Passing::Default,
            is_signed: false,
        });
        self
    }

    /// Makes sizes push constants, so that one shader serves many shapes.
    pub fn pushed_sizes(mut self) -> Node {
        self.pushes_sizes = true;
        self
    }

    pub(super) fn checks_overflow(&self) -> bool {
        self.outputs.iter().any(|output| output.is_narrowed)
    }

    /// Completes the context with the keys of `ctx`. Those in capitals that are integers are constants in GLSL too.
    pub(super) fn complete(&mut self, ctx: &serde_json::Value, target: &Value) -> Result<()> {
        if let Some(mistake) = &self.mistake {
            bail!(Invalid, "{mistake}");
        }
        if self.context.get("op").is_none() {
            self.context.push("op", "");
            self.context.push("attrs", describe_attrs(&self.attrs, [])?);
            self.context.push("target", target.clone());
        }
        ensure!(ctx.is_object() || ctx.is_null(), Invalid, "the context must be a JSON object, not {ctx}");
        for (key, value) in ctx.as_object().into_iter().flatten() {
            let is_free = self.context.get(key).is_none() && key != "generated" && key != "header";
            ensure!(is_free, Invalid, "the context's key {key:?} clashes with a generated one; rename it");
            self.context.push(key.as_str(), value);
            let is_signed = value.as_i64().is_some_and(i64::is_negative);
            self.sizes.extend(NamedSize::of_constant(key, &value.into(), is_signed));
        }
        Ok(())
    }

    fn declare(&mut self, name: &str, value: Value) {
        let is_taken = self.context.get(name).is_some();
        if let Err(mistake) = if is_taken { Err(format!("`{name}` names two things")) } else { check_name(name) } {
            self.mistake.get_or_insert(mistake);
        }
        self.context.push(name, value);
    }

    fn operand(
        &mut self,
        name: &str,
        dtype: DType,
        shape: Vec<usize>,
        kind: fn(&Access) -> TermKind,
    ) -> Option<Operand> {
        let ty = ValueType::new(dtype, &shape).map_err(|error| self.mistake.get_or_insert(error.to_string())).ok()?;
        let base = ValueId::detached(self.inputs.len() + self.outputs.len());
        let access = Access { base, view: View::whole(ty.numel()) };
        self.declare(name, describe_tensor(name, &ty, &access.view, None));
        let formula = Formula::of(dtype, kind(&access));
        let storages = formula.reads().map(|_| Storage::Scratch).collect();
        let memory = Some((access, Storage::Scratch));
        Some(Operand { name: name.to_owned(), ty, formula, storages, memory, is_narrowed: false })
    }
}

impl NamedSize {
    /// The constant that GLSL has for a tuning value or a key of the context, if that is an integer named in capitals.
    pub fn of_constant(name: &str, value: &Value, is_signed: bool) -> Option<NamedSize> {
        let is_named = name.starts_with(|first: char| first.is_ascii_uppercase()) && value.is_integer();
        is_named.then(|| NamedSize { name: name.into(), value: value.clone(), passing: Passing::Constant, is_signed })
    }
}
