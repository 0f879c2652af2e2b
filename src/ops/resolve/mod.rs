//! Turns an entry into an op: finds all that it names, checks its expressions, and refuses what contradicts itself.

mod body;
mod graph;
mod kernel;
mod keys;

use std::{fmt::Display, ops::Range, sync::Arc};

use toml::Spanned;

pub(super) use kernel::Lender;

use super::{
    Body, Counted, Definition, InputDecl, Op, Origin, Properties, Requirement, TensorDecl, Types, check_name,
    context::{attrs_type, tensor_type},
    entry::{ByName, CountedEntry, Entry, Mention, Spelt, TensorEntry},
    primitive::{Fold, Outward},
    signature::class_names,
};
use crate::{
    DType, Error, Result,
    expr::{Expected, Expression, Helpers, Names, Snippet, Type},
    source::Source,
    spelling::suggestion,
    template::Templates,
};

/// An `ops.def`, and what its entries can refer to.
#[derive(Clone, Debug)]
pub(super) struct DefFile {
    pub source: Arc<Source>,
    /// Its folder, as the start of a template's name.
    pub folder: String,
    pub helpers: Arc<Helpers>,
    pub is_built_in: bool,
}

/// An entry, with where it and each of its keys stand.
pub(super) struct Written {
    pub name: Mention,
    pub file: DefFile,
    pub keys: Vec<Mention>,
    pub entry: Entry,
}

/// What there is besides the entry.
pub(super) struct Surroundings<'a> {
    pub templates: &'a Templates,
    pub rules: &'a [&'static str],
    pub op_names: &'a [Arc<str>],
    pub lenders: &'a std::collections::BTreeMap<Arc<str>, Arc<Lender>>,
    pub target: &'a Type,
}

#[derive(Clone)]
struct Resolver<'a> {
    around: &'a Surroundings<'a>,
    file: &'a DefFile,
    /// Where the entry's name stands.
    place: Range<usize>,
    inputs: &'a [InputDecl],
    /// What the next expression can read.
    names: Names,
}

pub(super) fn resolve(Written { name, file, keys, mut entry }: Written, around: &Surroundings) -> Result<Op> {
    let one_input = || vec![InputDecl { name: "x".to_owned(), optional: false, variadic: false }];
    let inputs = entry.inputs.take().unwrap_or_else(one_input);
    let mut resolver = Resolver { around, file: &file, place: name.span(), inputs: &inputs, names: Names::default() };
    resolver.check_keys(&keys)?;
    resolver.check_types(entry.types.as_ref())?;
    resolver.check_examples(&entry)?;

    let constant = resolver.input_names(&entry.constant)?;
    resolver.declare_operands(&entry, &constant)?;
    let mut requirements = Vec::new();
    for requirement in &entry.require {
        let condition = resolver.expression(&requirement.that, Expected::Any)?;
        requirements.push(Requirement { condition, refusal: requirement.r#else.clone() });
    }
    let has_kernels = !entry.outputs.is_empty();
    let sizes = resolver.define(&entry.sizes, if has_kernels { Expected::Size } else { Expected::Any })?;

    let body = resolver.body(&entry)?;
    let properties = resolver.properties(&entry, &body)?;
    let references = std::mem::take(&mut entry.reference).into_iter();
    let references = references.map(|reference| resolver.reference(reference, &entry)).collect::<Result<_>>()?;
    Ok(Op {
        name: name.get_ref().as_str().into(),
        origin: Origin { file: file.source.clone(), offset: name.span().start, is_built_in: file.is_built_in },
        since: entry.since,
        types: entry.types.map(Spanned::into_inner),
        attrs: entry.attrs,
        example: entry.example,
        check: entry.check,
        inputs,
        requirements,
        constant,
        sizes,
        body,
        properties,
        references,
    })
}

impl Resolver<'_> {
    fn declare_operands(&mut self, entry: &Entry, constant: &[String]) -> Result<()> {
        if self.inputs.iter().rev().skip(1).any(|input| input.variadic) {
            return Err(self.error_near("...", "only the last input can be variadic"));
        }
        self.names.push("op", Type::Text);
        self.names.push("attrs", attrs_type(&entry.attrs));
        for input in self.inputs {
            let tensor = tensor_type(constant.contains(&input.name));
            let ty = if input.variadic { Type::list(tensor) } else { tensor };
            self.declare(&Spanned::new(self.place.clone(), input.name.clone()), ty)?;
        }
        Ok(())
    }

    fn check_types(&self, types: Option<&Spanned<Types>>) -> Result<()> {
        let Some(types) = types else { return Ok(()) };
        let located = |word: &str| Spanned::new(self.file.source.find(types.span().start, word), word.to_owned());
        let mut known = class_names();
        let lists = match types.get_ref() {
            Types::Shared(list) => vec![list],
            Types::ByInput(lists) => {
                self.input_names(&Vec::from_iter(lists.keys().map(|input| located(input))))?;
                known.extend(self.inputs.iter().map(|input| input.name.as_str()));
                lists.values().collect()
            }
        };
        let mut mentioned = lists.iter().flat_map(|list| list.split('|'));
        mentioned.try_for_each(|class| self.position(&located(class.trim()), "type", &known).map(drop))
    }

    fn check_examples(&self, entry: &Entry) -> Result<()> {
        let inputs = self.inputs.iter().map(|input| input.name.as_str());
        let known: Vec<&str> = inputs.chain(entry.attrs.keys().map(String::as_str)).chain(["outputs"]).collect();
        let start = self.file.source.find(self.place.start, "example").end;
        for key in entry.example.iter().chain(&entry.check.examples).flat_map(|example| example.keys()) {
            self.position(&Spanned::new(self.file.source.find(start, key), key.clone()), "input or attribute", &known)?;
        }
        Ok(())
    }

    fn properties(&self, entry: &Entry, body: &Body) -> Result<Properties> {
        if let Some(primitive) = &entry.computes {
            self.check_outward(primitive.get_ref().outward(), primitive.span(), entry, body)?;
        }
        if let Some(fold) = &entry.fold {
            self.check_outward(fold.get_ref().outward(), fold.span(), entry, body)?;
            if *fold.get_ref() == Fold::Cast && entry.result.is_none() {
                return Err(self.error(fold.span(), "an op with no `result` keeps its type, and so is no cast"));
            }
        }
        if entry.commutative && self.inputs.len() != 2 {
            return Err(self.error_near("commutative", "`commutative` needs exactly two inputs"));
        }
        let inputs_and_attrs = Vec::from_iter(self.inputs.iter().map(|input| &input.name).chain(entry.attrs.keys()));
        Ok(Properties {
            computes: entry.computes.as_ref().map(|primitive| *primitive.get_ref()),
            is_commutative: entry.commutative,
            fold: entry.fold.as_ref().map(|fold| *fold.get_ref()),
            narrow: self.input_names(&entry.narrow)?,
            activations: self.input_names(&entry.activations)?,
            exact: self.input_names(&entry.exact)?,
            factors: self.all_among(&entry.factors, "input or attribute", &inputs_and_attrs)?,
            divisors: self.input_names(&entry.divisors)?,
        })
    }

    fn check_outward(&self, needed: Outward, claim: Range<usize>, entry: &Entry, body: &Body) -> Result<()> {
        let required = self.inputs.iter().filter(|input| !input.optional).count();
        let most = if self.inputs.iter().any(|input| input.variadic) { usize::MAX } else { self.inputs.len() };
        let lack = if needed.is_elementwise && !matches!(body, Body::Elementwise(_)) {
            "an `expr`".to_owned()
        } else if !needed.is_elementwise && entry.outputs.len() != 1 {
            "kernels and one output".to_owned()
        } else if !needed.inputs.contains(&required) || !needed.inputs.contains(&most) {
            format!("{} inputs", needed.inputs.start())
        } else if let Some(name) = needed.attrs.iter().find(|name| !entry.attrs.contains_key(**name)) {
            format!("the attribute `{name}`")
        } else {
            return Ok(());
        };
        Err(self.error(claim, format!("only an op with {lack} can compute this")))
    }

    /// Puts a name in reach of the expressions that follow.
    fn declare(&mut self, name: &Mention, ty: Type) -> Result<Arc<str>> {
        check_name(name.get_ref()).map_err(|problem| self.error(name.span(), problem))?;
        if self.names.find(name.get_ref()).is_some() {
            return Err(self.error(name.span(), format!("`{}` names two things", name.get_ref())));
        }
        self.names.push(name.get_ref(), ty);
        Ok(name.get_ref().as_str().into())
    }

    fn define(&mut self, definitions: &ByName<Spelt>, expected: Expected) -> Result<Vec<Definition>> {
        let mut defined = Vec::new();
        for (name, spelt) in definitions {
            let value = self.expression(spelt, expected)?;
            defined.push(Definition { name: self.declare(name, value.ty().clone())?, value });
        }
        Ok(defined)
    }

    fn expression(&self, spelt: &Spelt, expected: Expected) -> Result<Expression> {
        let snippet = snippet(&self.file.source, spelt);
        match spelt.get_ref().as_str().and_then(|text| text.parse::<DType>().ok()) {
            Some(dtype) if expected == Expected::ElementType => Ok(Expression::constant(snippet, dtype.name().into())),
            _ => Expression::new(snippet, &self.names, &self.file.helpers, expected),
        }
    }

    fn optional(&self, spelt: &Option<Spelt>, expected: Expected) -> Result<Option<Expression>> {
        spelt.as_ref().map(|spelt| self.expression(spelt, expected)).transpose()
    }

    fn tensors(&self, entries: &ByName<TensorEntry>) -> Result<Vec<TensorDecl>> {
        let names = Vec::from_iter(entries.keys().map(Mention::get_ref));
        let counted = |CountedEntry { axis, by }: &CountedEntry| -> Result<Counted> {
            Ok(Counted { axis: self.expression(axis, Expected::Int)?, by: self.position(by, "output", &names)? })
        };
        let inputs = Vec::from_iter(self.inputs.iter().map(|input| &input.name));
        let declared = |(name, tensor): (&Mention, &TensorEntry)| {
            Ok(TensorDecl {
                name: name.get_ref().as_str().into(),
                shape: self.expression(&tensor.shape, Expected::Ints)?,
                dtype: self.expression(&tensor.r#type, Expected::ElementType)?,
                is_zeroed: tensor.zeroed,
                is_wide: tensor.wide,
                counted: tensor.counted.as_ref().map(counted).transpose()?,
                updates: tensor.updates.as_ref().map(|name| self.position(name, "input", &inputs)).transpose()?,
            })
        };
        entries.iter().map(declared).collect()
    }

    fn input_names(&self, mentions: &[Mention]) -> Result<Vec<String>> {
        self.all_among(mentions, "input", &Vec::from_iter(self.inputs.iter().map(|input| &input.name)))
    }

    fn all_among(&self, mentions: &[Mention], noun: &str, known: &[impl AsRef<str>]) -> Result<Vec<String>> {
        mentions.iter().map(|name| self.position(name, noun, known).map(|_| name.get_ref().clone())).collect()
    }

    /// The place of `name` among `known`, each of which is a `noun`.
    fn position(&self, name: &Mention, noun: &str, known: &[impl AsRef<str>]) -> Result<usize> {
        let text = name.get_ref();
        let unknown = || self.error(name.span(), format!("no {noun} is named `{text}`{}", suggestion(text, known)));
        known.iter().position(|known| known.as_ref() == text).ok_or_else(unknown)
    }

    fn error(&self, span: Range<usize>, message: impl Display) -> Error {
        self.file.source.error_at(span, message)
    }

    /// An error at the first `word` in the entry.
    fn error_near(&self, word: &str, message: impl Display) -> Error {
        self.error(self.file.source.find(self.place.start, word), message)
    }
}

pub(super) fn snippet(file: &Arc<Source>, spelt: &Spelt) -> Arc<Snippet> {
    Snippet::new(spelling(spelt.get_ref()), file, spelt.span())
}

fn spelling(value: &toml::Value) -> String {
    match value {
        toml::Value::String(text) => text.clone(),
        toml::Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(spelling)).join(", ")),
        other => other.to_string(),
    }
}
