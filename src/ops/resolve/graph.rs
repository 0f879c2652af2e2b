//! The graphs in an entry: its body, and its references.

use std::path::{Component, Path};

use foldhash::HashMap;
use toml::Spanned;

use super::Resolver;
use crate::{
    Model, Result,
    expr::{Expected, Expression, Snippet},
    model::Attr,
    ops::{AttrKind, OpGraph, Reference, Truth, entry::Entry},
};

impl Resolver<'_> {
    pub(super) fn graph(&self, graph: &Spanned<serde_json::Value>, entry: &Entry) -> Result<OpGraph> {
        let (source, offset) = (&self.file.source, graph.span().start);
        let quoted = |word: &str| Spanned::new(source.find(offset, &format!("\"{word}\"")), word.to_owned());
        let model = Model::from_value(graph.get_ref(), None).map_err(|error| self.error(graph.span(), error))?;

        let is_tensor = |kind: AttrKind| matches!(kind, AttrKind::Int | AttrKind::Float | AttrKind::Ints);
        let attrs = entry.attrs.iter().filter(|(_, decl)| is_tensor(decl.kind)).map(|(name, _)| name);
        let known: Vec<&String> = self.inputs.iter().map(|input| &input.name).chain(attrs).collect();
        let variadic = self.inputs.last().filter(|last| last.variadic).map(|last| last.name.as_str());
        for input in &model.graph.inputs {
            if Some(input.name.trim_end_matches(char::is_numeric)) != variadic {
                self.position(&quoted(&input.name), "input or number attribute", &known)?;
            }
        }

        let (attrs, mut computed) = (Vec::from_iter(entry.attrs.keys()), HashMap::default());
        for node in &model.graph.nodes {
            self.position(&quoted(&node.op), "op", self.around.op_names)?;
            for name in node.forwarded.values() {
                self.position(&Spanned::new(quoted(&format!("@{name}")).span(), name.clone()), "attribute", &attrs)?;
            }
            for attr in node.attrs.values() {
                if let Attr::Text(text) = attr
                    && let Some(code) = text.strip_prefix('=')
                {
                    let snippet = Snippet::new(code.to_owned(), source, source.find(offset, text));
                    let expression = Expression::new(snippet, &self.names, &self.file.helpers, Expected::Any)?;
                    computed.insert(text.clone(), expression);
                }
            }
        }
        Ok(OpGraph { model, offset, computed })
    }

    pub(super) fn reference(&self, reference: Reference, entry: &Entry) -> Result<Reference<OpGraph>> {
        let Reference { attrs, is_pattern, truth } = reference;
        if entry.example.is_none() && entry.expr.is_none() {
            return Err(self.error_near("reference", "a `reference` needs an `example`"));
        }
        let start = self.file.source.find(self.place.start, "reference").end;
        for name in attrs.keys() {
            let located = Spanned::new(self.file.source.find(start, name), name.clone());
            self.position(&located, "attribute", &Vec::from_iter(entry.attrs.keys()))?;
        }
        let truth = match truth {
            Truth::Graph(graph) => Truth::Graph(self.graph(&graph, entry)?),
            Truth::Arrays(file) => {
                if !Path::new(file.get_ref()).components().all(|part| matches!(part, Component::Normal(_))) {
                    let problem =
                        format!("the reference {:?} must lie in the entry's folder, or below it", file.get_ref());
                    return Err(self.error_near(file.get_ref(), problem));
                }
                Truth::Arrays(file)
            }
        };
        Ok(Reference { attrs, is_pattern, truth })
    }
}
