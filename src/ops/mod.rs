//! The list of ops, read from `ops.def` files, and their templates.

mod context;
mod entry;
mod example;
mod folder;
#[cfg(feature = "runtime")]
mod inline;
mod kernel;
mod load;
mod op;
mod primitive;
mod reference;
mod resolve;
mod schema;
mod signature;

use std::{collections::BTreeMap, path::Path, sync::Arc};

pub(crate) use context::{UnmetRequirement, describe_attrs, describe_target, describe_tensor, glsl_type};
#[cfg(feature = "runtime")]
pub(crate) use example::Example;
pub(crate) use example::ExampleInput;
#[cfg(feature = "runtime")]
pub(crate) use inline::InlineOp;
pub(crate) use kernel::{Choice, Extent, Kernel, KernelPass};
pub(crate) use op::{
    Body, CheckSettings, Code, Counted, Definition, Elementwise, Hook, KernelOp, Op, OpGraph, Origin, Properties,
    Requirement, TensorDecl,
};
pub(crate) use primitive::{Fold, Primitive};
pub(crate) use reference::{Reference, Truth};
pub(crate) use schema::schema;
pub(crate) use signature::{AttrDecl, AttrKind, InputDecl, Types, classes};

use self::{folder::OpFolder, resolve::Lender};
use crate::{Result, source::Source, spelling::suggestion, template::Templates};

/// Names that every context holds, or that the generator gives a meaning.
const RESERVED: [&str; 6] = ["op", "attrs", "target", "generated", "STEP", "loop"];

#[derive(Clone, Debug)]
pub(crate) struct Ops {
    entries: BTreeMap<Arc<str>, Arc<Op>>,
    /// The built-in entries, whatever has replaced them.
    originals: BTreeMap<Arc<str>, Arc<Op>>,
    lenders: BTreeMap<Arc<str>, Arc<Lender>>,
    rules: Vec<&'static str>,
    files: Vec<Arc<Source>>,
    pub templates: Templates,
}

impl Ops {
    /// The ops that are embedded in the binary. `rules` are the names that an entry's `rule` may have.
    pub fn embedded(rules: Vec<&'static str>) -> Result<Ops> {
        let mut ops = Ops {
            entries: BTreeMap::new(),
            originals: BTreeMap::new(),
            lenders: BTreeMap::new(),
            rules,
            files: Vec::new(),
            templates: Templates::new(),
        };
        ops.load(&OpFolder::built_in())?;
        ops.originals = ops.entries.clone();
        Ok(ops)
    }

    /// Adds the entries and templates in `folder`, which replace any of the same names.
    pub fn add_folder(&mut self, folder: &Path) -> Result<()> {
        self.load(&OpFolder::read(folder)?)
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Op>> {
        self.entries.get(name)
    }

    pub fn find(&self, name: &str) -> Result<&Arc<Op>> {
        self.get(name).ok_or_else(|| error!(Unsupported, "no op is named {name:?}{}", self.nearest(name)))
    }

    /// The op that a pass means by `name`. A replaced `Add` is for the model's own nodes, and may compute anything,
    /// so passes keep to the built-in one. Whoever replaces one of the compiler's own ops means it for them too.
    pub fn find_for_pass(&self, name: &str) -> Result<&Arc<Op>> {
        let is_compilers_own = name.starts_with("ks.") || name == "Copy";
        self.originals.get(name).filter(|_| !is_compilers_own).map_or_else(|| self.find(name), Ok)
    }

    pub fn nearest(&self, name: &str) -> String {
        suggestion(name, self.entries.keys())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Op>> {
        self.entries.values()
    }

    /// The template or `ops.def` that errors call `path`.
    pub fn source_at(&self, path: &str) -> Option<&Arc<Source>> {
        self.templates.sources().chain(&self.files).find(|source| source.path == path)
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
