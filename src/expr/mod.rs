//! The expressions in `ops.def`. docs/expressions.md is their reference.
//!
//! An expression is parsed and checked once, when its entry loads. [`Names`] says what it may read, and of which
//! [`Type`]; checking turns each name into its place in that list. A [`Scope`] then holds the values in the same order.

mod builtins;
mod check;
mod eval;
mod helpers;
mod lex;
mod operators;
mod parse;
mod scope;
#[cfg(test)]
mod tests;
mod tree;
mod types;
mod value;

use std::{fmt::Display, ops::Range, sync::Arc};

pub(crate) use helpers::Helpers;
pub(crate) use scope::{Names, Scope};
pub(crate) use types::{Expected, Type};
pub(crate) use value::Value;

use crate::{Error, Result, size::Size, source::Source};

/// An expression's text, and where that stands.
#[derive(Debug)]
pub(crate) struct Snippet {
    text: String,
    file: Arc<Source>,
    /// The TOML value that holds it.
    holder: Range<usize>,
}

impl Snippet {
    pub fn new(text: String, file: &Arc<Source>, holder: Range<usize>) -> Arc<Snippet> {
        Arc::new(Snippet { text, file: file.clone(), holder })
    }

    /// Points at `span` of the text, or at the whole value where the file spells it otherwise, as with escapes.
    fn error(&self, span: Range<usize>, message: impl Display) -> Error {
        let spelling = self.file.text.get(self.holder.clone()).unwrap_or_default();
        let in_file = match spelling.find(&self.text) {
            Some(at) => self.holder.start + at + span.start..self.holder.start + at + span.end,
            None => self.holder.clone(),
        };
        self.file.error_at(in_file, message)
    }
}

/// A checked expression.
#[derive(Debug)]
pub(crate) struct Expression {
    snippet: Arc<Snippet>,
    root: tree::Expr,
    ty: Type,
}

impl Expression {
    /// Fails on any mistake that shows without values, on whichever branch it lies.
    pub fn new(snippet: Arc<Snippet>, names: &Names, helpers: &Helpers, expected: Expected) -> Result<Expression> {
        let mut root = parse::parse(&snippet)?;
        let ty = check::TypeChecker::new(&snippet, names, helpers).expect(&mut root, expected)?;
        Ok(Expression { snippet, root, ty })
    }

    /// An expression that always gives `value`.
    pub fn constant(snippet: Arc<Snippet>, value: Value) -> Expression {
        let ty = Type::of(&value);
        Expression { root: tree::Expr { span: 0..snippet.text.len(), form: tree::Form::Constant(value) }, snippet, ty }
    }

    /// Whether it may read `name`. A helper sees only its arguments, so the text tells.
    pub fn mentions(&self, name: &str) -> bool {
        self.snippet.text.split(|next: char| !next.is_ascii_alphanumeric() && next != '_').any(|word| word == name)
    }

    pub fn ty(&self) -> &Type {
        &self.ty
    }

    /// `scope` starts with the values of the names that the expression was checked against.
    pub fn evaluate(&self, scope: &Scope) -> Result<Value> {
        match eval::Evaluator::new(&self.snippet, scope).evaluate(&self.root)? {
            Value::Undefined => Err(self.error(format!("`{}` has no value", self.snippet.text.trim()))),
            value => Ok(value),
        }
    }

    pub fn holds(&self, scope: &Scope) -> Result<bool> {
        Ok(self.evaluate(scope)?.is_true())
    }

    pub fn number(&self, scope: &Scope) -> Result<f64> {
        self.convert(scope, "a number", Value::as_float)
    }

    pub fn integer<T: TryFrom<i128>>(&self, scope: &Scope) -> Result<T> {
        self.convert(scope, "a count", Value::as_integer)
    }

    pub fn size(&self, scope: &Scope) -> Result<Size> {
        self.convert(scope, "a count", count)
    }

    pub fn sizes(&self, scope: &Scope) -> Result<Vec<Size>> {
        self.convert(scope, "a list of counts", |value| value.as_list()?.iter().map(count).collect())
    }

    /// What `convert` makes of the value, or else an error that says that it is not `wanted`.
    pub fn convert<T>(&self, scope: &Scope, wanted: &str, convert: impl FnOnce(&Value) -> Option<T>) -> Result<T> {
        let value = self.evaluate(scope)?;
        convert(&value).ok_or_else(|| self.error(format!("this gives {value:#}, which is not {wanted}")))
    }

    pub fn error(&self, message: impl Display) -> Error {
        self.snippet.error(self.root.span.clone(), message)
    }
}

pub(crate) fn count(value: &Value) -> Option<Size> {
    value.as_size().filter(|&size| size >= 0)
}
