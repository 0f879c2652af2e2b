//! The GLSL function that computes an elementwise operation.

use std::sync::Arc;

use serde::Serialize;

use super::literal;
use crate::{
    DType, Result, TensorType,
    expr::{Scope, Value},
    ir::{Operation, Size, View},
    ops::{Code, Op, describe_attrs, describe_tensor, glsl_type},
    source::Source,
    template::{
        Templates,
        glsl::{is_keyword, words},
    },
    tensor::Scalar,
};

/// All that such a function depends on.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct FunctionKey {
    op: Arc<Op>,
    attrs: Value,
    /// The type of each of the op's inputs that is given.
    inputs: Vec<Option<DType>>,
    result: DType,
}

/// As `templates/generated/accessors.glsl` takes it.
#[derive(Serialize)]
pub(super) struct GlslFunction {
    name: String,
    r#type: DType,
    glsl: &'static str,
    parameters: Vec<String>,
    /// The number attributes that its code names.
    constants: Vec<GlslConstant>,
    code: String,
    origin: String,
}

#[derive(Serialize)]
struct GlslConstant {
    glsl: &'static str,
    name: String,
    literal: String,
}

impl FunctionKey {
    /// `types` has one for each input that the operation is given.
    pub fn new(operation: &Operation, mut types: impl Iterator<Item = DType>, result: DType) -> Result<FunctionKey> {
        let op = operation.op.clone();
        let inputs = operation.inputs.iter().map(|input| input.and_then(|_| types.next())).collect();
        Ok(FunctionKey {
            attrs: describe_attrs(&operation.attrs, op.attrs.keys())?.with_numbers(Size::fixed),
            op,
            inputs,
            result,
        })
    }

    /// Its name as the function at `place` among a kernel's.
    pub fn name(&self, place: usize) -> String {
        format!("ks_{}{place}", self.op.name.replace(|next: char| !next.is_ascii_alphanumeric(), ""))
    }

    pub fn render(&self, place: usize, templates: &Templates) -> Result<GlslFunction> {
        let op = &self.op;
        let mut operands = self.parameters().filter(|(name, _)| op.types_of(name) != "bool");
        let dtype = operands.next().map_or(DType::Bool, |(_, dtype)| dtype);
        let Some(template) = op.elementwise().and_then(|body| body.code_for(dtype)) else {
            return Err(op.error(format!("{} has no `expr` for {dtype}", op.name)));
        };
        let code = self.code(template, templates)?;
        let attrs = self.attrs.as_table().unwrap_or_default().iter();
        let named =
            attrs.filter(|(name, _)| words(&code).any(|word| name.as_text() == Some(word) && !is_keyword(word)));
        Ok(GlslFunction {
            name: self.name(place),
            r#type: self.result,
            glsl: glsl_type(self.result).0,
            parameters: self.parameters().map(|(name, dtype)| format!("{} {name}", glsl_type(dtype).0)).collect(),
            constants: named.filter_map(|(name, value)| self.constant(name, value)).collect(),
            code,
            origin: format!("{}:{}", template.path, template.line),
        })
    }

    fn parameters(&self) -> impl Iterator<Item = (&str, DType)> {
        self.op.inputs.iter().zip(&self.inputs).filter_map(|(input, dtype)| Some((input.name.as_str(), (*dtype)?)))
    }

    /// The expression, on one line.
    fn code(&self, Code { text, path, line }: &Code, templates: &Templates) -> Result<String> {
        if !text.contains('{') {
            return Ok(text.replace('\n', " "));
        }
        let mut context = Scope::default();
        context.push("attrs", self.attrs.clone());
        self.op.inputs.iter().for_each(|input| context.push(input.name.as_str(), Value::None));
        for (name, dtype) in self.parameters().chain([("result", self.result)]) {
            context.push(name, describe_tensor(name, &TensorType::new(dtype, [])?.into(), &View::whole(1), None));
        }
        let source = Source { path: path.clone(), text: "\n".repeat(line - 1) + text };
        let lines = templates.render_source(&source, &context.into())?;
        Ok(Vec::from_iter(lines.iter().map(|line| line.text.trim())).join(" ").trim().to_owned())
    }

    fn constant(&self, name: &Value, value: &Value) -> Option<GlslConstant> {
        let (dtype, value) = match *value {
            Value::Float(value) if self.result == DType::F64 => (DType::F64, Scalar::Float(value)),
            Value::Float(value) => (DType::F32, Scalar::Float(value)),
            Value::Int(value) => (DType::I32, Scalar::Int(value.clamp(i32::MIN.into(), i32::MAX.into()))),
            _ => return None,
        };
        Some(GlslConstant { glsl: glsl_type(dtype).0, name: name.to_string(), literal: literal(dtype, value) })
    }
}
