//! An op that a program gives as text, and that is in no folder.

use std::sync::Arc;

use serde::{Deserialize, de::IntoDeserializer};
use toml::{Spanned, de::DeTable};

use super::{
    Body, Op, Ops,
    context::target_type,
    entry::Entry,
    load::toml_error,
    resolve::{DefFile, Surroundings, Written, resolve},
};
use crate::{
    Result,
    expr::{Expression, Snippet, Value},
    source::Source,
};

#[derive(Clone, Debug)]
pub(crate) struct InlineOp {
    pub name: String,
    /// The keys of its entry, without a heading.
    pub entry: Arc<Source>,
    /// Its name is its path.
    pub template: Arc<Source>,
    /// Values for some of its kernel's `let`s, which need not be any that an expression can spell.
    pub values: Vec<(String, Value)>,
}

impl Ops {
    pub fn add_inline(&mut self, op: &InlineOp) -> Result<()> {
        self.templates.add(vec![(op.template.path.clone(), op.template.clone())])?;
        let resolved = self.resolve_inline(op)?;
        self.lenders.remove(&resolved.name);
        self.entries.insert(resolved.name.clone(), resolved);
        self.files.push(op.entry.clone());
        Ok(())
    }

    /// Its template must have been added.
    pub fn resolve_inline(&self, op: &InlineOp) -> Result<Arc<Op>> {
        let malformed = |cause| toml_error(&op.entry, &cause, 0..0);
        let table = DeTable::parse(&op.entry.text).map_err(malformed)?;
        let keys = table.get_ref().keys().map(|key| Spanned::new(key.span(), key.get_ref().to_string())).collect();
        let entry = Entry::deserialize(table.into_deserializer()).map_err(malformed)?;
        let file =
            DefFile { source: op.entry.clone(), folder: String::new(), helpers: Arc::default(), is_built_in: false };
        let around = Surroundings {
            templates: &self.templates,
            rules: &self.rules,
            op_names: &Vec::from_iter(self.entries.keys().cloned()),
            lenders: &self.lenders,
            target: &target_type(),
        };
        let mut resolved = resolve(Written { name: Spanned::new(0..0, op.name.clone()), file, keys, entry }, &around)?;

        if let Body::Kernels(body) = &mut resolved.body {
            for defined in body.kernels.iter_mut().filter_map(Arc::get_mut).flat_map(|kernel| &mut kernel.derived) {
                if let Some((_, value)) = op.values.iter().find(|(name, _)| **name == *defined.name) {
                    defined.value = Expression::constant(Snippet::new(String::new(), &op.entry, 0..0), value.clone());
                }
            }
        }
        Ok(resolved.into())
    }
}
