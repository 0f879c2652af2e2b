//! How tensors, attributes and the target look to expressions and templates: each one's type, beside its value.
//!
//! A scope grows in this order, and each of an entry's expressions sees it as far as the key beside it.
//!
//! | names | keys |
//! |---|---|
//! | `op`, `attrs`, the inputs | `require` |
//! | the sizes | `sizes`, `result`, `outputs`, `separable`, `hooks`, a graph's attributes; with the outputs, `flops` |
//! | `hooks`, `target` | `when` |
//! | the tuning values, and those of `let` | `let`, `where`, `cost`, `split`, `scratch` |
//! | the outputs, the scratch tensors | `subgroup_size`, `repeat` |
//! | `STEP`, the pass's sizes | a pass's `sizes`, `groups` and `threads` |

use std::cmp::Reverse;

use indexmap::IndexMap;

use super::{AttrDecl, AttrKind, Definition, Hook, InputDecl, Op, TensorDecl, classes};
use crate::{
    DType, Result, Target,
    expr::{Expression, Scope, Type, Value},
    model::{Attr, Attrs},
    size::ValueType,
    target::Feature,
    view::View,
};

/// Multiprocessors assumed where the target does not say.
const DEFAULT_UNITS: u32 = 16;

/// The GLSL types in which kernels compute on one element of `dtype`, and on four.
pub(crate) fn glsl_type(dtype: DType) -> (&'static str, &'static str) {
    match dtype {
        DType::F64 => ("double", "dvec4"),
        DType::I64 => ("ks_i64", "ks_i64x4"),
        DType::U64 => ("ks_u64", "ks_u64x4"),
        DType::Bool => ("bool", "bvec4"),
        _ if dtype.is_float() => ("float", "vec4"),
        _ if dtype.is_signed() => ("int", "ivec4"),
        _ => ("uint", "uvec4"),
    }
}

/// A tensor called `name`, whose elements lie in memory as `view` says. Only a `constant` input has `values`.
pub(crate) fn describe_tensor(name: &str, ty: &ValueType, view: &View, values: Option<Value>) -> Value {
    let (dtype, shape) = (ty.dtype(), ty.dims());
    let ((glsl, glsl4), extent) = (glsl_type(dtype), view.extent());
    let fields = [
        ("shape", shape.iter().copied().collect()),
        ("type", dtype.name().into()),
        ("len", ty.numel().into()),
        ("rank", shape.len().into()),
        ("name", name.to_owned().into()),
        ("class", if dtype == DType::Bool { "bool" } else { classes(dtype)[1] }.into()),
        ("bytes", dtype.size().into()),
        ("glsl", glsl.into()),
        ("glsl4", glsl4.into()),
        ("strides", view.strides(shape).map(Value::from_iter).into()),
        ("span", ((extent.end - extent.start) * dtype.size()).into()),
    ];
    Value::table(fields.into_iter().chain(values.map(|values| ("values", values))))
}

pub(super) fn tensor_type(has_values: bool) -> Type {
    let texts = ["name", "type", "class", "glsl", "glsl4"].map(|name| (name, Type::Text));
    let counts = ["rank", "len", "bytes", "span"].map(|name| (name, Type::Int));
    let lists = ["shape", "strides"].map(|name| (name, Type::list(Type::Int)));
    let values = has_values.then(|| ("values", Type::list(Type::Number)));
    Type::table(texts.into_iter().chain(counts).chain(lists).chain(values))
}

/// Attributes that `declared` names and `attrs` lacks are none. Text must be a plain word, as it may reach GLSL.
pub(crate) fn describe_attrs<'a>(attrs: &Attrs, declared: impl IntoIterator<Item = &'a String>) -> Result<Value> {
    let mut described: IndexMap<&String, Value> = declared.into_iter().map(|name| (name, Value::None)).collect();
    for (name, attr) in attrs {
        let texts = match attr {
            Attr::Text(text) => std::slice::from_ref(text),
            Attr::Texts(texts) => texts,
            _ => &[],
        };
        let is_plain = |text: &String| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        ensure!(
            texts.iter().all(is_plain),
            Unsupported,
            "the attribute {name:?} may hold only letters, digits and `_`"
        );
        described.insert(name, attr.to_value());
    }
    Ok(Value::table(described.into_iter().map(|(name, value)| (name.clone(), value))))
}

pub(super) fn attrs_type(declared: &IndexMap<String, AttrDecl>) -> Type {
    let type_of = |kind: AttrKind| match kind {
        AttrKind::Int => Type::Int,
        AttrKind::Float => Type::Float,
        AttrKind::Text => Type::Text,
        AttrKind::Ints => Type::list(Type::Int),
        AttrKind::Floats => Type::list(Type::Float),
        AttrKind::Texts => Type::list(Type::Text),
        AttrKind::Tensor => Type::list(Type::Number),
        AttrKind::Graph => Type::None,
    };
    Type::table(declared.iter().map(|(name, decl)| (name.as_str(), type_of(decl.kind))))
}

pub(crate) fn describe_target(target: &Target) -> Value {
    let is_for_halves = |input: DType, sum: DType| (input, sum) == (DType::F16, DType::F32);
    let matrices = target.matrices.iter().filter(|shape| is_for_halves(shape.input, shape.sum));
    let workgroup_matrices = target.workgroup_matrices.iter().filter(|shape| is_for_halves(shape.input, shape.sum));
    let features = Feature::ALL.iter().map(|&feature| (feature.to_string(), target.has(feature).into()));
    Value::from(&serde_json::json!({
        "units": target.compute_units.unwrap_or(DEFAULT_UNITS),
        "limits": target.limits,
        "subgroup": target.subgroup,
        "matrix": matrices.max_by_key(|shape| (shape.m * shape.n, Reverse(shape.k))),
        "workgroup_matrices": Vec::from_iter(workgroup_matrices),
        "has": serde_json::Map::from_iter(features),
    }))
}

pub(super) fn target_type() -> Type {
    let least = describe_target(&Target::minimum());
    let like_least = |name: &'static str| (name, least.field(name).map_or(Type::Any, Type::of));
    let matrix = || {
        let sizes = ["m", "n", "k"].map(|name| (name, Type::Int));
        sizes.into_iter().chain(["input", "sum"].map(|name| (name, Type::Text)))
    };
    let workgroup_matrix =
        matrix().chain(["threads", "max_size", "reserved_shared_bytes"].map(|name| (name, Type::Int)));
    let matrices =
        [("matrix", Type::table(matrix())), ("workgroup_matrices", Type::list(Type::table(workgroup_matrix)))];
    Type::table(["units", "limits", "subgroup", "has"].map(like_least).into_iter().chain(matrices))
}

impl Op {
    /// The name of the operand at `position`: the items of a variadic `xs` are `xs0`, `xs1` and so on.
    pub fn operand_name(&self, position: usize) -> String {
        match self.input_at(position) {
            Some(input) if input.variadic => format!("{}{}", input.name, position + 1 - self.inputs.len()),
            Some(input) => input.name.clone(),
            None => format!("input{position}"),
        }
    }

    /// The op's name, its attributes and its inputs, if they meet its requirements. `operands` are the inputs by
    /// position, with none for one that is left out.
    pub fn bind(&self, attrs: &Attrs, operands: Vec<Value>) -> Result<Scope> {
        let mut scope = Scope::default();
        scope.push("op", self.name.to_string());
        scope.push("attrs", describe_attrs(attrs, self.attrs.keys())?);
        let mut operands = operands.into_iter();
        for InputDecl { name, variadic, .. } in &self.inputs {
            let value: Value = if *variadic { operands.by_ref().collect() } else { operands.next().into() };
            scope.push(name.as_str(), value);
        }
        for requirement in &self.requirements {
            if !requirement.condition.holds(&scope)? {
                return Err(error!(Unsupported, "{}", requirement.refusal).with_source(UnmetRequirement));
            }
        }
        Ok(scope)
    }

    /// The outputs' types, from what [`bind`](Self::bind) gave. Where all are empty no kernel runs, so a size may then
    /// fail, as by dividing by zero.
    pub fn output_types(&self, mut scope: Scope) -> Result<Vec<ValueType>> {
        let sizes = scope.define(&self.sizes);
        let types: Result<Vec<_>> = self.outputs().iter().map(|output| output.evaluate(&scope)).collect();
        if types.as_ref().is_ok_and(|types| types.iter().all(ValueType::is_empty)) { types } else { sizes.and(types) }
    }

    /// Adds the hooks and `target` to a scope that ends with the sizes. A template's hook is its name here.
    pub fn enter_kernels(&self, scope: &mut Scope, target: &Value) -> Result<()> {
        let mut hooks = Vec::new();
        for (name, hook) in self.kernel_op().into_iter().flat_map(|body| &body.hooks) {
            let value = match hook {
                Hook::Value(value) => value.evaluate(scope)?,
                Hook::Template(template) => template.clone().into(),
            };
            hooks.push((name.clone(), value));
        }
        if !hooks.is_empty() {
            scope.push("hooks", Value::table(hooks));
        }
        scope.push("target", target.clone());
        Ok(())
    }
}

impl Scope {
    /// Evaluates `definitions` in order, each seeing those before it, and adds their values.
    pub fn define(&mut self, definitions: &[Definition]) -> Result<()> {
        for Definition { name, value } in definitions {
            self.push(name.clone(), value.evaluate(self)?);
        }
        Ok(())
    }
}

impl Expression {
    /// The type that this gives, by name or by ONNX's number.
    pub fn dtype(&self, scope: &Scope) -> Result<DType> {
        let named = |value: &Value| Some(Ok(value.as_text()?.parse().ok()?));
        self.convert(scope, "a type", |value| value.as_integer().map(DType::from_onnx).or_else(|| named(value)))?
    }
}

impl TensorDecl {
    pub fn evaluate(&self, scope: &Scope) -> Result<ValueType> {
        ValueType::new(self.dtype.dtype(scope)?, &self.shape.sizes(scope)?)
    }
}

/// The source of a refusal that an entry's `require` gives, which other sizes may not meet with.
#[derive(Debug)]
pub(crate) struct UnmetRequirement;

impl std::fmt::Display for UnmetRequirement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the node does not meet a requirement of its op")
    }
}

impl std::error::Error for UnmetRequirement {}
