//! The values that a template is rendered with, in Tera's own form.

use std::sync::Arc;

use serde::Serialize;

use crate::expr::Scope;

#[derive(Default)]
pub(crate) struct TeraContext {
    pub(super) values: tera::Context,
    /// The names that an error may offer in place of a misspelt one.
    pub(super) offered: Vec<Arc<str>>,
}

impl TeraContext {
    pub fn with(mut self, name: &str, value: &impl Serialize) -> TeraContext {
        self.values.insert_value(name.to_owned(), tera::Value::from_serializable(value));
        self.offered.push(name.into());
        self
    }

    /// For a context that holds only those of the names in `whole` that its template spells rightly.
    pub fn offering(mut self, whole: &Scope) -> TeraContext {
        self.offered = whole.iter().map(|(name, _)| name.clone()).collect();
        self
    }
}

impl From<Scope> for TeraContext {
    fn from(scope: Scope) -> TeraContext {
        scope.iter().fold(TeraContext::default(), |context, (name, value)| context.with(name, value))
    }
}
