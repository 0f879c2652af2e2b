//! The key of a shader: all that its text depends on, besides the templates and the target.
//!
//! A shader is rendered from its key and from nothing else, so a key can have no gap. The key leaves out what is
//! pushed and what the template does not read, so equal layers and near shapes have equal keys.

use std::sync::Arc;

use serde::Serialize;

use super::{Interface, Node, Parameter, ParameterValue, generated::Generated, literal, slots};
use crate::{
    DType, Result, Target,
    expr::Scope,
    source::Source,
    spelling::suggestion,
    template::{Outline, Templates},
    tensor::Scalar,
};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct ShaderKey {
    pub body: Invocation,
    /// The hooks that the body prints, by name.
    pub hooks: Vec<(String, Invocation)>,
    pub generated: Generated,
    pub declarations: Vec<Declaration>,
    pub bindings: Vec<SlotNumber>,
    pub slots: usize,
    pub wraps_grid: bool,
}

/// A template, and as much of the context as it reads.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Invocation {
    pub template: Template,
    pub context: Scope,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Template {
    Named(String),
    Text(Arc<Source>),
}

/// A parameter as the header declares it.
#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Declaration {
    pub glsl: &'static str,
    pub name: String,
    /// None if it is pushed.
    pub literal: Option<String>,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub(super) struct SlotNumber {
    pub memory: String,
    pub window: usize,
    pub slot: usize,
}

impl ShaderKey {
    /// Returns it with the node's interface, as that would be if the kernel used every operand and size.
    pub fn new(node: &Node, template: &str, templates: &Templates, target: &Target) -> Result<(ShaderKey, Interface)> {
        let body = Invocation::new(Template::new(template, templates)?, &node.context, templates)?;
        let mut hooks = Vec::new();
        for (name, template) in &node.hooks {
            if body.context.get("hooks").is_some_and(|read| read.field(name).is_some()) {
                hooks.push((
                    name.clone(),
                    Invocation::new(Template::Named(template.clone()), &node.context, templates)?,
                ));
            }
        }
        let (generated, mut interface) = Generated::new(node, target)?;
        interface.slots = slots::assign(&interface.memories, target);
        let mut bindings = Vec::new();
        for (slot, parts) in interface.slots.iter().map(|slot| &slot.parts).enumerate() {
            for &(memory, window) in parts {
                bindings.push(SlotNumber { memory: interface.memories[memory].name.clone(), window, slot });
            }
        }
        let declarations = interface.parameters.iter().map(Declaration::new).collect();
        let (slots, wraps_grid) = (interface.slots.len(), node.wraps_grid);
        Ok((ShaderKey { body, hooks, generated, declarations, bindings, slots, wraps_grid }, interface))
    }
}

impl Invocation {
    fn new(template: Template, context: &Scope, templates: &Templates) -> Result<Invocation> {
        let context = template.outline(templates)?.reads.project(context);
        Ok(Invocation { template, context })
    }
}

impl Template {
    /// `given` is a template's name, or its own text.
    fn new(given: &str, templates: &Templates) -> Result<Template> {
        if templates.source(given).is_some() {
            Ok(Template::Named(given.to_owned()))
        } else if given.contains(['{', ';', '\n']) {
            Ok(Template::Text(Source { path: "<template>".to_owned(), text: crate::files::plain_text(given) }.into()))
        } else {
            bail!(Template, "no template is named {given:?}{}", suggestion(given, templates.names()))
        }
    }

    fn outline(&self, templates: &Templates) -> Result<Arc<Outline>> {
        match self {
            Template::Named(name) => templates.outline(name).cloned(),
            Template::Text(source) => Ok(templates.outline_of(source)),
        }
    }

    pub fn source<'a>(&'a self, templates: &'a Templates) -> Result<&'a Source> {
        match self {
            Template::Named(name) => templates.named(name),
            Template::Text(source) => Ok(source),
        }
    }
}

impl Declaration {
    fn new(Parameter { name, value, is_pushed }: &Parameter) -> Declaration {
        let (glsl, dtype, value) = match *value {
            ParameterValue::Unsigned(value) => ("uint", DType::U32, Scalar::Int(value.example().into())),
            ParameterValue::Signed(value) => {
                ("int", DType::I32, Scalar::Int(value.example().clamp(i32::MIN.into(), i32::MAX.into()).into()))
            }
            ParameterValue::Float(value) => ("float", DType::F32, Scalar::Float(value.into())),
            ParameterValue::Offset(_) => ("uint", DType::U32, Scalar::Int(0)),
        };
        Declaration { glsl, name: name.clone(), literal: (!is_pushed).then(|| literal(dtype, value)) }
    }
}
