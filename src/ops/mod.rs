//! The list of ops, read from `ops.def` files, and their templates.

mod describe;
mod entry;
mod example;
mod load;
mod reference;
mod signature;
mod validate;

use std::{
    collections::BTreeMap,
    fmt::Display,
    path::Path,
    sync::{Arc, LazyLock},
};

pub(crate) use describe::{describe, describe_attrs, glsl_type};
pub(crate) use entry::{Expressions, Kernel, Op, Pass, TensorDecl};
#[cfg(feature = "runtime")]
pub(crate) use example::Example;
pub(crate) use example::Operand;
pub(crate) use reference::{Reference, Truth};
pub(crate) use signature::{AttrDecl, AttrKind, Input, Types, classes};

use crate::{
    Error, Result,
    template::{Source, Templates, suggestion},
};

/// Names that every context holds, or that the generator gives a meaning.
const RESERVED: [&str; 6] = ["op", "attrs", "target", "generated", "STEP", "loop"];

#[derive(Clone, Debug)]
pub(crate) struct Ops {
    entries: BTreeMap<Arc<str>, Arc<Op>>,
    files: Vec<Arc<Source>>,
    pub templates: Templates,
}

impl Ops {
    /// The ops that are embedded in the binary.
    pub fn built_in() -> Result<Arc<Ops>> {
        static BUILT_IN: LazyLock<Result<Arc<Ops>>> = LazyLock::new(|| {
            let mut ops = Ops { entries: BTreeMap::new(), files: Vec::new(), templates: Templates::new() };
            ops.load(&load::Folder::built_in()).map(|_| Arc::new(ops))
        });
        BUILT_IN.as_ref().cloned().map_err(|error| Error::new(error.kind(), error.to_string()))
    }

    /// Adds the entries and templates in `folder`, which replace any of the same names.
    pub fn add_folder(&mut self, folder: &Path) -> Result<()> {
        self.load(&load::Folder::read(folder)?)?.iter().try_for_each(|op| self.validate(op))
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Op>> {
        self.entries.get(name)
    }

    pub fn find(&self, name: &str) -> Result<&Arc<Op>> {
        self.get(name).ok_or_else(|| error!(Unsupported, "no op is named {name:?}{}", self.nearest(name)))
    }

    /// Whether `name` is an op of the binary's own that no folder has replaced.
    pub fn is_built_in(&self, name: &str) -> bool {
        self.get(name).is_some_and(|op| op.is_built_in)
    }

    pub fn nearest(&self, name: &str) -> String {
        suggestion(name, self.entries.keys())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Op>> {
        self.entries.values()
    }

    /// The op's own kernels, then those that it takes from another.
    pub fn kernels<'a>(&'a self, op: &'a Op) -> impl Iterator<Item = &'a Arc<Kernel>> {
        let lender = op.kernels_from.as_deref().and_then(|name| self.get(name));
        op.kernels.iter().chain(lender.into_iter().flat_map(|lender| &lender.kernels))
    }

    /// The template or `ops.def` that errors call `path`.
    pub fn source_at(&self, path: &str) -> Option<&Arc<Source>> {
        self.templates.sources().chain(&self.files).find(|source| source.path == path)
    }
}

impl Op {
    /// An error that points at the entry.
    pub fn error(&self, message: impl Display) -> Error {
        self.file.error(self.file.line_at(self.offset), message)
    }
}

/// Fails unless `name` can stand for an operand or a size, both in Tera and as part of a GLSL identifier.
pub(crate) fn check_name(name: &str) -> Result<(), String> {
    let is_word = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if !name.starts_with(|first: char| first.is_ascii_alphabetic()) || !name.split('_').all(is_word) {
        Err(format!("{name:?} is not a name: use letters, digits and single underscores, starting with a letter"))
    } else if RESERVED.contains(&name) || matches!(name.split('_').next(), Some("ks" | "gl")) {
        Err(format!("the name `{name}` is reserved"))
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn built_in_entries_pass_the_checks_that_users_entries_get() {
        let ops = Ops::built_in().unwrap();
        ops.iter().for_each(|op| ops.validate(op).unwrap_or_else(|error| panic!("{error}")));
    }
}
