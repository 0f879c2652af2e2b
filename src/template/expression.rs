//! The Tera expressions in `ops.def`, and the names that they and templates can see.

use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use tera::{Context, Tera, Value};
use toml::Spanned;

use super::{Cache, Reads, Source, engine, explain, instrument};
use crate::{Error, Result};

/// Named values for expressions and templates. Clones share the values.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scope(pub(super) IndexMap<Arc<str>, Value>);

impl Scope {
    pub fn of(values: &serde_json::Map<String, serde_json::Value>) -> Scope {
        let mut scope = Scope::default();
        values.iter().for_each(|(name, value)| scope.set(name, value));
        scope
    }

    /// A scope of just these names.
    pub fn only<'a>(&self, names: impl Iterator<Item = &'a String>) -> Scope {
        let entries = names.filter_map(|name| self.0.get_key_value(name.as_str()));
        Scope(entries.map(|(name, value)| (name.clone(), value.clone())).collect())
    }

    pub fn to_json(&self) -> serde_json::Map<String, serde_json::Value> {
        self.0.iter().map(|(name, value)| (name.to_string(), serde_json::json!(value))).collect()
    }

    pub fn set(&mut self, name: &str, value: &impl Serialize) {
        let value = Value::from_serializable(value);
        match self.0.get_mut(name) {
            Some(known) => *known = value,
            None => drop(self.0.insert(name.into(), value)),
        }
    }

    pub fn whole_number(&self, name: &str) -> Option<u64> {
        self.get(name).filter(|value| !value.is_f64())?.as_u64()
    }

    pub(super) fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    /// Tera's own form is slow to fill and to search, and most results are found without it.
    pub(super) fn context(&self) -> Context {
        let mut context = Context::new();
        self.0.iter().for_each(|(name, value)| context.insert_value(name.to_string(), value.clone()));
        context
    }
}

/// An expression, compiled on first use. A number, a boolean or a list may stand in place of its text.
#[derive(Debug)]
pub(crate) struct Expression {
    text: String,
    offset: usize,
    compiled: OnceLock<Result<Compiled, tera::Error>>,
}

#[derive(Debug)]
struct Compiled {
    tera: Tera,
    reads: Reads,
    /// By what was read. Choosing a kernel asks the same thousands of times, and Tera is slow to answer.
    values: Cache<Value, 4>,
}

impl<'de> Deserialize<'de> for Expression {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Spanned::<toml::Value>::deserialize(deserializer)?;
        Ok(Expression::new(spelling(value.get_ref()), value.span().start))
    }
}

fn spelling(value: &toml::Value) -> String {
    match value {
        toml::Value::String(text) => text.clone(),
        toml::Value::Array(items) => format!("[{}]", items.iter().map(spelling).collect::<Vec<_>>().join(", ")),
        other => other.to_string(),
    }
}

impl Expression {
    /// `offset` is where it stands in its file.
    pub fn new(text: String, offset: usize) -> Expression {
        Expression { text, offset, compiled: OnceLock::new() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    fn compile(&self, file: &Source, scope: &Scope) -> Result<&Compiled> {
        let compiled = self.compiled.get_or_init(|| {
            let mut tera = engine::new();
            let template = format!("{{{{ ( {} ) | result }}}}", instrument::expression(&self.text));
            tera.add_raw_template("", &template)?;
            let mut reads = Reads::default();
            reads.add(&self.text);
            Ok(Compiled { tera, reads, values: Cache::default() })
        });
        compiled.as_ref().map_err(|failure| match explain(failure, scope).message {
            // That bracket is the one put around it above.
            message if message.starts_with("Found `)`") && !self.text.contains(')') => {
                self.error(file, format!("`{}` ends too soon", self.text))
            }
            message => self.error(file, message),
        })
    }

    /// Fails if the expression is not well formed.
    pub fn check(&self, file: &Source) -> Result<()> {
        self.compile(file, &Scope::default()).map(drop)
    }

    pub fn evaluate<T: DeserializeOwned>(&self, file: &Source, scope: &Scope) -> Result<T> {
        let value = self.value(file, scope)?;
        let typed = serde_json::to_value(&value).and_then(serde_json::from_value);
        typed.map_err(|cause| self.error(file, format!("`{}` gives {value}: {cause}", self.text)))
    }

    /// See [`Reads::write_key`].
    pub fn write_key(&self, file: &Source, scope: &Scope, key: &mut Vec<u8>) -> Result<()> {
        self.compile(file, scope).map(|compiled| compiled.reads.write_key(scope, key))
    }

    pub fn holds(&self, file: &Source, scope: &Scope) -> Result<bool> {
        Ok(self.value(file, scope)?.is_truthy())
    }

    fn value(&self, file: &Source, scope: &Scope) -> Result<Value> {
        let Compiled { tera, reads, values } = self.compile(file, scope)?;
        let mut key = Vec::with_capacity(256);
        reads.write_key(scope, &mut key);
        values.get(&key, || self.render(tera, file, scope))
    }

    fn render(&self, tera: &Tera, file: &Source, scope: &Scope) -> Result<Value> {
        engine::begin();
        tera.render("", &scope.context()).map_err(|failure| self.error(file, explain(&failure, scope).message))?;
        let value = engine::take_result().filter(|value| !value.is_undefined());
        value.ok_or_else(|| self.error(file, format!("`{}` has no value", self.text)))
    }

    pub fn error(&self, file: &Source, message: impl std::fmt::Display) -> Error {
        file.error(file.line_at(self.offset), message)
    }
}
