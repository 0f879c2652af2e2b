//! What is known of a value at load.
//!
//! Checking refuses only what is sure to be wrong. So any type's value may be none, and where branches differ the
//! result is [`Type::Any`], whose uses are checked as they are evaluated.

use std::{fmt, sync::Arc};

use super::Value;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Type {
    Any,
    None,
    Bool,
    Int,
    Float,
    /// An integer or a float.
    Number,
    Text,
    List(Arc<Type>),
    Table(Arc<[(String, Type)]>),
}

impl Type {
    pub fn list(item: Type) -> Type {
        Type::List(item.into())
    }

    pub fn table<'a>(fields: impl IntoIterator<Item = (&'a str, Type)>) -> Type {
        Type::Table(fields.into_iter().map(|(name, ty)| (name.to_owned(), ty)).collect())
    }

    /// The type of `value`, and of all that are shaped like it.
    pub fn of(value: &Value) -> Type {
        match value {
            Value::Undefined => Type::Any,
            Value::None => Type::None,
            Value::Bool(_) => Type::Bool,
            Value::Int(_) | Value::Symbolic(_) => Type::Int,
            Value::Float(_) => Type::Float,
            Value::Text(_) => Type::Text,
            Value::List(items) => Type::list(items.iter().map(Type::of).reduce(Type::or).unwrap_or(Type::Any)),
            Value::Table(fields) => {
                let named = fields.iter().map(|(key, value)| Some((key.as_text()?.to_owned(), Type::of(value))));
                named.collect::<Option<_>>().map_or(Type::Any, Type::Table)
            }
        }
    }

    /// The type of a value that is of either.
    pub(super) fn or(self, other: Type) -> Type {
        match (self, other) {
            (Type::None, ty) | (ty, Type::None) => ty,
            (ours, theirs) if ours == theirs => ours,
            (ours, theirs) if ours.is_number() && theirs.is_number() => Type::Number,
            (Type::List(ours), Type::List(theirs)) => Type::list(Type::clone(&ours).or(Type::clone(&theirs))),
            _ => Type::Any,
        }
    }

    pub(super) fn is_number(&self) -> bool {
        matches!(self, Type::Int | Type::Float | Type::Number)
    }

    /// The type of what indexing or iterating gives.
    pub(super) fn item(&self) -> Type {
        match self {
            Type::List(item) => Type::clone(item),
            Type::Table(fields) => fields.iter().map(|(_, ty)| ty.clone()).reduce(Type::or).unwrap_or(Type::Any),
            Type::Text => Type::Text,
            _ => Type::Any,
        }
    }

    /// How many types it is made of, however deep.
    pub(super) fn weight(&self) -> usize {
        match self {
            Type::List(item) => 1 + item.weight(),
            Type::Table(fields) => 1 + fields.iter().map(|(_, ty)| ty.weight()).sum::<usize>(),
            _ => 1,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Type::Any => "a value",
            Type::None => "none",
            Type::Bool => "a boolean",
            Type::Int => "an integer",
            Type::Float => "a float",
            Type::Number => "a number",
            Type::Text => "text",
            Type::List(item) if **item == Type::Any => "a list",
            Type::List(item) => return write!(f, "a list in which each item is {item}"),
            Type::Table(_) => "a table",
        })
    }
}

/// What a key of an entry, an operator or a filter takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Expected {
    Any,
    Int,
    Number,
    Text,
    List,
    Ints,
    Table,
    /// A list, a table or a text.
    Collection,
    IntOrInts,
    /// An element type, by its name or by ONNX's number.
    ElementType,
    /// What GLSL can name: a number, a boolean, or a list of those.
    Size,
}

impl Expected {
    pub(super) fn admits(self, ty: &Type) -> bool {
        match (self, ty) {
            (Expected::Any, _) | (_, Type::Any) => true,
            (Expected::Int | Expected::IntOrInts | Expected::ElementType, Type::Int | Type::Number) => true,
            (Expected::Number | Expected::Size, ty) if ty.is_number() => true,
            (Expected::Text | Expected::Collection | Expected::ElementType, Type::Text) => true,
            (Expected::Table | Expected::Collection, Type::Table(_)) => true,
            (Expected::Size, Type::Bool) => true,
            (_, Type::List(item)) => self.of_items().is_some_and(|expected| expected.admits(item)),
            _ => false,
        }
    }

    /// What it takes of each item, if it takes a list.
    pub(super) fn of_items(self) -> Option<Expected> {
        match self {
            Expected::Any | Expected::List | Expected::Collection => Some(Expected::Any),
            Expected::Ints | Expected::IntOrInts => Some(Expected::Int),
            Expected::Size => Some(Expected::Size),
            _ => None,
        }
    }
}

impl fmt::Display for Expected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Expected::Any => "a value",
            Expected::Int => "an integer",
            Expected::Number => "a number",
            Expected::Text => "text",
            Expected::List => "a list",
            Expected::Ints => "a list of integers",
            Expected::Table => "a table",
            Expected::Collection => "a list, a table or text",
            Expected::IntOrInts => "an integer or a list of them",
            Expected::ElementType => "a type's name or ONNX's number for it",
            Expected::Size => "a number or a list of them",
        })
    }
}
