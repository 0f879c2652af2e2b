//! Reads an op folder: its templates, then its helpers, then its entries.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use serde::{Deserialize, de::IntoDeserializer};
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::{
    Ops,
    context::target_type,
    entry::{ByName, Entry, Mention, Spelt},
    folder::{OpFolder, ROOT},
    resolve::{DefFile, Lender, Surroundings, Written, resolve, snippet},
};
use crate::{Error, Result, expr::Helpers, source::Source, spelling::suggestion};

/// What a folder's `.def` files hold.
#[derive(Default)]
struct Contents {
    /// Every `ops.def`, and the files that those include.
    paths: Vec<String>,
    helpers: Helpers,
    /// By name: the path of its file, and the entry with its name and its keys.
    entries: BTreeMap<Arc<str>, (String, Mention, Vec<Mention>, Entry)>,
}

impl Ops {
    pub(super) fn load(&mut self, folder: &OpFolder) -> Result<()> {
        let templates = folder.files.iter().filter(|(path, _)| !path.ends_with(".def"));
        let templates = templates.map(|(path, file)| (folder.template_name(path).to_owned(), file.clone()));
        self.templates.add(templates.collect())?;

        let Contents { paths, helpers, entries } = Contents::read(folder)?;
        helpers.check()?;
        let (helpers, mut written) = (Arc::new(helpers), Vec::new());
        for (op, (path, name, keys, entry)) in entries {
            let file = DefFile {
                source: folder.files[&path].clone(),
                folder: folder_of(folder.template_name(&path)).to_owned(),
                helpers: helpers.clone(),
                is_built_in: folder.is_built_in,
            };
            match entry.kernels.is_empty() {
                true => self.lenders.remove(&op),
                false => self.lenders.insert(op.clone(), Arc::new(Lender::of(&file, &entry))),
            };
            written.push((op, Written { name, file, keys, entry }));
        }

        let op_names: Vec<Arc<str>> = self.entries.keys().chain(written.iter().map(|(op, _)| op)).cloned().collect();
        let around = Surroundings {
            templates: &self.templates,
            rules: &self.rules,
            op_names: &op_names,
            lenders: &self.lenders,
            target: &target_type(),
        };
        for (op, entry) in written {
            self.entries.insert(op, Arc::new(resolve(entry, &around)?));
        }
        self.files.extend(paths.iter().map(|path| folder.files[path].clone()));
        Ok(())
    }
}

impl Contents {
    fn read(folder: &OpFolder) -> Result<Contents> {
        let is_root = |path: &&String| path.strip_prefix(folder_of(path)) == Some(ROOT);
        let paths = folder.files.keys().filter(is_root).cloned().collect();
        let (mut contents, mut next) = (Contents { paths, ..Contents::default() }, 0);
        while let Some(path) = contents.paths.get(next).cloned() {
            let file = &folder.files[&path];
            let table = DeTable::parse(&file.text).map_err(|cause| toml_error(file, &cause, 0..0))?;
            for (key, value) in table.into_inner() {
                contents.add(folder, &path, Spanned::new(key.span(), key.get_ref().to_string()), value)?;
            }
            next += 1;
        }
        let stray = folder.files.iter().find(|(path, _)| path.ends_with(".def") && !contents.paths.contains(path));
        // The built-in folder also holds the entry that `op new` copies.
        if let Some((_, file)) = stray.filter(|_| !folder.is_built_in) {
            bail!(Template, "nothing reads {}: name it ops.def, or add it to an ops.def's `include`", file.path);
        }
        Ok(contents)
    }

    /// Adds a top-level key of the file at `path`.
    fn add(&mut self, folder: &OpFolder, path: &str, key: Mention, value: Spanned<DeValue>) -> Result<()> {
        let file = &folder.files[path];
        let malformed = |cause: toml::de::Error| toml_error(file, &cause, key.span());
        match key.get_ref().as_str() {
            "include" => {
                for name in Vec::<Mention>::deserialize(value.into_deserializer()).map_err(malformed)? {
                    let included = format!("{}{}", folder_of(path), name.get_ref());
                    if !included.ends_with(".def") || !folder.files.contains_key(&included) {
                        let problem = format!("the op folder holds no .def file {:?}", name.get_ref());
                        return Err(file.error_at(name.span(), problem));
                    } else if !self.paths.contains(&included) {
                        self.paths.push(included);
                    }
                }
            }
            "helpers" => {
                for (head, body) in ByName::<Spelt>::deserialize(value.into_deserializer()).map_err(malformed)? {
                    self.helpers.define(head.get_ref(), head.span(), snippet(file, &body))?;
                }
            }
            name => {
                if let Some((first, ..)) = self.entries.get(name) {
                    let problem = format!("{name} is also defined in {}", folder.files[first].path);
                    return Err(file.error_at(key.span(), problem));
                }
                let keys = value.get_ref().as_table().into_iter().flat_map(|table| table.keys());
                let keys = keys.map(|key| Spanned::new(key.span(), key.get_ref().to_string())).collect();
                let entry = Entry::deserialize(value.into_deserializer()).map_err(malformed)?;
                self.entries.insert(name.into(), (path.to_owned(), key.clone(), keys, entry));
            }
        }
        Ok(())
    }
}

/// `path` up to and with its last slash.
fn folder_of(path: &str) -> &str {
    &path[..path.rfind('/').map_or(0, |slash| slash + 1)]
}

pub(super) fn toml_error(file: &Source, cause: &toml::de::Error, entry: Range<usize>) -> Error {
    let message = cause.message().trim_end();
    // Serde quotes the unknown word, then every word that it knows.
    let mut quoted = message.split('`').skip(1).step_by(2);
    let unknown = quoted.next().filter(|_| message.starts_with("unknown "));
    let message = match unknown.map(|word| (word, suggestion(word, quoted))) {
        Some((word, nearest)) if !nearest.is_empty() => format!("`{word}` is not known here{nearest}"),
        _ => message.to_owned(),
    };
    file.error_at(cause.span().unwrap_or(entry), message)
}
