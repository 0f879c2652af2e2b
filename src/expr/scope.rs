//! What an expression can read: names with types at load, and with values for each node.

use std::sync::Arc;

use super::{Type, Value};
use crate::size::Size;

/// The names in reach, in the order in which a [`Scope`] gets their values.
#[derive(Clone, Debug, Default)]
pub(crate) struct Names(Vec<(String, Type)>);

impl Names {
    pub fn push(&mut self, name: &str, ty: Type) {
        self.0.push((name.to_owned(), ty));
    }

    /// The place and the type of the latest of that name.
    pub fn find(&self, name: &str) -> Option<(usize, &Type)> {
        let place = self.0.iter().rposition(|(known, _)| known == name)?;
        Some((place, &self.0[place].1))
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn truncate(&mut self, len: usize) {
        self.0.truncate(len);
    }
}

/// A stack of named values. It is also a template's context.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Scope(Vec<(Arc<str>, Value)>);

impl Scope {
    pub fn push(&mut self, name: impl Into<Arc<str>>, value: impl Into<Value>) {
        self.0.push((name.into(), value.into()));
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.iter().rfind(|(known, _)| **known == *name).map(|(_, value)| value)
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Value> {
        self.0.iter_mut().rfind(|(known, _)| **known == *name).map(|(_, value)| value)
    }

    pub fn is_symbolic(&self) -> bool {
        self.0.iter().any(|(_, value)| value.is_symbolic())
    }

    /// As [`Value::with_numbers`].
    pub fn with_numbers(&self, number: fn(Size) -> i64) -> Scope {
        Scope(self.0.iter().map(|(name, value)| (name.clone(), value.with_numbers(number))).collect())
    }

    pub(super) fn at(&self, place: usize) -> Option<&(Arc<str>, Value)> {
        self.0.get(place)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Arc<str>, &Value)> {
        self.0.iter().map(|(name, value)| (name, value))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn truncate(&mut self, len: usize) {
        self.0.truncate(len);
    }
}
