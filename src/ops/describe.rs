//! How tensors and attributes look to expressions and templates, and an entry's expressions on them.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value};

use super::{Expressions, Op, TensorDecl, classes};
use crate::{
    DType, Result, TensorType,
    graph::{Attr, Attrs, Graph, ValueId, View},
    template::{Expression, Scope, Source},
};

/// The most elements of a `constant` input that expressions are shown.
const MAX_VALUES: usize = 1 << 12;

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

/// An operand as expressions and templates see it.
#[derive(Serialize)]
pub(crate) struct Described<'a> {
    name: Cow<'a, str>,
    r#type: DType,
    class: &'static str,
    bytes: usize,
    glsl: &'static str,
    glsl4: &'static str,
    rank: usize,
    shape: &'a [usize],
    len: usize,
    strides: Option<Vec<i64>>,
    span: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    values: Option<Value>,
}

/// A declared input: null if left out, and a list if variadic.
#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum DescribedInput<'a> {
    One(Option<Described<'a>>),
    Several(Vec<Option<Described<'a>>>),
}

/// An operand called `name`, whose elements lie in memory as `view` says.
pub(crate) fn describe<'a>(name: impl Into<Cow<'a, str>>, ty: &'a TensorType, view: &View) -> Described<'a> {
    let (glsl, glsl4) = glsl_type(ty.dtype());
    Described {
        name: name.into(),
        r#type: ty.dtype(),
        class: if ty.dtype() == DType::Bool { "bool" } else { classes(ty.dtype())[1] },
        bytes: ty.dtype().size(),
        glsl,
        glsl4,
        rank: ty.shape().len(),
        shape: ty.shape(),
        len: ty.len(),
        strides: view.strides(ty.shape()),
        span: view.extent().len() * ty.dtype().size(),
        values: None,
    }
}

/// Attributes that `declared` names and `attrs` lacks are null. Text must be a plain word, as it may reach GLSL.
pub(crate) fn describe_attrs<'a>(attrs: &Attrs, declared: impl IntoIterator<Item = &'a String>) -> Result<Value> {
    let mut described: Map<String, Value> = declared.into_iter().map(|name| (name.clone(), Value::Null)).collect();
    for (name, attr) in attrs {
        let texts = match attr {
            Attr::Text(text) => std::slice::from_ref(text),
            Attr::Texts(texts) => texts,
            _ => &[],
        };
        let plain = |text: &String| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        ensure!(texts.iter().all(plain), Unsupported, "the attribute {name:?} may hold only letters, digits and `_`");
        described.insert(name.clone(), attr.to_value());
    }
    Ok(described.into())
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

    /// Each declared input, with its name.
    pub fn describe_inputs<'a>(
        &'a self,
        graph: &'a Graph,
        inputs: &[Option<ValueId>],
    ) -> Result<Vec<(&'a String, DescribedInput<'a>)>> {
        let described = self.inputs.iter().enumerate().map(|(first, input)| {
            let one = |position: usize| {
                let Some(&Some(id)) = inputs.get(position) else { return Ok(None) };
                let mut operand = describe(self.operand_name(position), &graph[id].ty, &graph.access(id).view);
                if self.constant.contains(&input.name) {
                    ensure!(graph.len(id) <= MAX_VALUES, Limit, "`{}` has over {MAX_VALUES} values", input.name);
                    operand.values = Some(Attr::Tensor(graph.known(id)?).to_value());
                }
                Ok(Some(operand))
            };
            let operands = match input.variadic {
                true => DescribedInput::Several((first..inputs.len()).map(one).collect::<Result<_>>()?),
                false => DescribedInput::One(one(first)?),
            };
            Ok((&input.name, operands))
        });
        described.collect()
    }

    /// Adds to `scope` the op's name, attributes and inputs, checks its requirements, and adds its sizes.
    pub fn scope(&self, scope: Scope, graph: &Graph, attrs: &Attrs, inputs: &[Option<ValueId>]) -> Result<Scope> {
        let mut scope = self.bare_scope(scope, graph, attrs, inputs)?;
        scope.define(&self.file, &self.sizes)?;
        Ok(scope)
    }

    /// The outputs' types. Where all are empty no kernel runs, so a size may then fail, as by dividing by zero.
    pub fn output_types(&self, graph: &Graph, attrs: &Attrs, inputs: &[Option<ValueId>]) -> Result<Vec<TensorType>> {
        let mut scope = self.bare_scope(Scope::default(), graph, attrs, inputs)?;
        let sizes = scope.define(&self.file, &self.sizes);
        let types: Result<Vec<_>> = self.outputs.values().map(|output| output.evaluate(&self.file, &scope)).collect();
        if types.as_ref().is_ok_and(|types| types.iter().all(TensorType::is_empty)) { types } else { sizes.and(types) }
    }

    fn bare_scope(&self, mut scope: Scope, graph: &Graph, attrs: &Attrs, inputs: &[Option<ValueId>]) -> Result<Scope> {
        scope.set("op", &self.name);
        scope.set("attrs", &describe_attrs(attrs, self.attrs.keys())?);
        self.describe_inputs(graph, inputs)?.iter().for_each(|(name, operand)| scope.set(name, operand));
        for requirement in &self.require {
            ensure!(requirement.that.holds(&self.file, &scope)?, Unsupported, "{}", requirement.r#else);
        }
        Ok(scope)
    }
}

impl Scope {
    /// Evaluates `expressions` in order, each seeing those before it, and adds their values.
    pub fn define(&mut self, file: &Source, expressions: &Expressions) -> Result<()> {
        for (name, expression) in expressions {
            self.set(name, &expression.evaluate::<Value>(file, self)?);
        }
        Ok(())
    }
}

impl Expression {
    /// The type that this names, or evaluates to by name or by ONNX's number.
    pub fn dtype(&self, file: &Source, scope: &Scope) -> Result<DType> {
        self.text().parse().or_else(|_| {
            self.evaluate(file, scope).or_else(|error| self.evaluate(file, scope).map_or(Err(error), DType::from_onnx))
        })
    }
}

impl TensorDecl {
    pub fn evaluate(&self, file: &Source, scope: &Scope) -> Result<TensorType> {
        TensorType::new(self.r#type.dtype(file, scope)?, self.shape.evaluate::<Vec<usize>>(file, scope)?)
    }
}
