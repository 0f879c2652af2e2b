//! Reads an op folder: its templates, then its entries.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use include_dir::{Dir, include_dir};
use serde::{Deserialize, de::IntoDeserializer};
use toml::{Spanned, de::DeTable};

use super::{Op, Ops, Pass};
use crate::{
    Error, Result, files,
    template::{Source, suggestion},
};

static TEMPLATES: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates");
const ROOT: &str = "ops.def";
const MAX_FILE_BYTES: u64 = 1 << 20;

/// An op folder's files, by their path below it.
pub(super) struct Folder {
    files: BTreeMap<String, Arc<Source>>,
    /// The part of a path that is no part of a template's name.
    template_root: &'static str,
}

impl Folder {
    pub fn built_in() -> Folder {
        let source =
            |path: String, text: &str| (path.clone(), Arc::new(Source { path, text: files::plain_text(text) }));
        let mut files = BTreeMap::from([source(ROOT.to_owned(), include_str!("../../ops.def"))]);
        let mut folders = vec![&TEMPLATES];
        while let Some(folder) = folders.pop() {
            folders.extend(folder.dirs());
            let texts = folder.files().filter_map(|file| Some((slashed(file.path()), file.contents_utf8()?)));
            files.extend(texts.map(|(name, text)| source(format!("templates/{name}"), text)));
        }
        Folder { files, template_root: "templates/" }
    }

    /// Hidden files are passed over, and a link may not lead out of the folder.
    pub fn read(root: &Path) -> Result<Folder> {
        let real = |path: &Path| path.canonicalize().map_err(|cause| Error::io("open", path, cause));
        let real_root = real(root)?;
        ensure!(real_root.is_dir(), Invalid, "{} is not a folder of ops", root.display());
        let visible = |entry: &walkdir::DirEntry| entry.depth() == 0 || !slashed(entry.file_name()).starts_with('.');
        let mut files = BTreeMap::new();
        for entry in walkdir::WalkDir::new(root).into_iter().filter_entry(visible) {
            let entry = entry.map_err(|cause| Error::io("read", root, cause.into()))?;
            let (path, shown) = (entry.path(), entry.path().display());
            if path.is_file() && path.extension().is_some_and(|end| ["def", "comp", "glsl"].iter().any(|e| end == *e)) {
                ensure!(real(path)?.starts_with(&real_root), Template, "{shown} is a link out of the op folder");
                let len = path.metadata().map_err(|cause| Error::io("read", path, cause))?.len();
                ensure!(len <= MAX_FILE_BYTES, Limit, "{shown} is over {MAX_FILE_BYTES} bytes");
                let source = Source { path: shown.to_string(), text: files::read_text(path)? };
                files.insert(slashed(path.strip_prefix(root).unwrap_or(path)), Arc::new(source));
            }
        }
        ensure!(!files.is_empty(), Invalid, "{} holds no ops.def and no template", root.display());
        Ok(Folder { files, template_root: "" })
    }

    fn template_name<'a>(&self, path: &'a str) -> &'a str {
        path.strip_prefix(self.template_root).unwrap_or(path)
    }
}

fn slashed(path: impl AsRef<Path>) -> String {
    path.as_ref().iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/")
}

/// `name` in the folder of the file at `path`.
fn beside(path: &str, name: &str) -> String {
    format!("{}{name}", &path[..path.rfind('/').map_or(0, |slash| slash + 1)])
}

impl Ops {
    /// Reads every file named `ops.def` and the files that those include; returns the ops that they define.
    pub(super) fn load(&mut self, folder: &Folder) -> Result<Vec<Arc<Op>>> {
        let templates = folder.files.iter().filter(|(path, _)| !path.ends_with(".def"));
        self.templates
            .add(templates.map(|(path, file)| (folder.template_name(path).into(), file.clone())).collect())?;

        let mut paths: Vec<String> = folder.files.keys().filter(|path| **path == beside(path, ROOT)).cloned().collect();
        let mut loaded: BTreeMap<Arc<str>, Arc<Op>> = BTreeMap::new();
        let mut next = 0;
        while let Some(path) = paths.get(next).cloned() {
            let file = &folder.files[&path];
            let table = DeTable::parse(&file.text).map_err(|cause| toml_error(file, &cause, 0))?;
            for (key, value) in table.into_inner() {
                let offset = key.span().start;
                let malformed = |cause: toml::de::Error| toml_error(file, &cause, offset);
                if key.get_ref() == "include" {
                    for name in Vec::<Spanned<String>>::deserialize(value.into_deserializer()).map_err(malformed)? {
                        let included = beside(&path, name.get_ref());
                        if !included.ends_with(".def") || !folder.files.contains_key(&included) {
                            let message = format!("the op folder holds no .def file {:?}", name.get_ref());
                            return Err(file.error(file.line_at(name.span().start), message));
                        }
                        paths.extend((!paths.contains(&included)).then_some(included));
                    }
                    continue;
                }
                let mut op = Op::deserialize(value.into_deserializer()).map_err(malformed)?;
                (op.name, op.file, op.offset) = (key.get_ref().as_ref().into(), file.clone(), offset);
                op.is_built_in = !folder.template_root.is_empty();
                self.settle_kernels(&mut op, folder.template_name(&path))?;
                if let Some(first) = loaded.insert(op.name.clone(), Arc::new(op)) {
                    let message = format!("{} is also defined in {}", first.name, first.file.path);
                    return Err(file.error(file.line_at(offset), message));
                }
            }
            next += 1;
        }
        let stray = folder.files.iter().find(|(path, _)| path.ends_with(".def") && !paths.contains(path));
        if let Some((_, file)) = stray.filter(|_| folder.template_root.is_empty()) {
            bail!(Template, "nothing reads {}: name it ops.def, or add it to an ops.def's `include`", file.path);
        }
        self.files.extend(paths.iter().map(|path| folder.files[path].clone()));
        self.entries.extend(loaded.clone());
        Ok(loaded.into_values().collect())
    }

    /// Gives each kernel its file, its name and its passes, with templates under their full names.
    fn settle_kernels(&self, op: &mut Op, def_path: &str) -> Result<()> {
        let (file, line) = (op.file.clone(), op.file.line_at(op.offset));
        for kernel in op.kernels.iter_mut().filter_map(Arc::get_mut) {
            kernel.file = file.clone();
            match (kernel.template.take(), kernel.groups.take(), kernel.threads.take()) {
                (Some(template), groups, threads) if kernel.passes.is_empty() => {
                    let sizes = Default::default();
                    kernel.passes =
                        vec![Pass { template, groups, threads, reads: None, writes: None, repeat: None, sizes }];
                }
                (None, None, None) if !kernel.passes.is_empty() => {}
                _ => return Err(file.error(line, "a kernel has either a `template`, or `passes` that each have one")),
            }
            for Pass { template, .. } in &mut kernel.passes {
                let (given, line) = (template.get_ref().clone(), file.line_at(template.span().start));
                let found = [beside(def_path, &given), given.clone()];
                let Some(name) = found.into_iter().find(|name| self.templates.source(name).is_some()) else {
                    let nearest = suggestion(&beside(def_path, &given), self.templates.names());
                    return Err(file.error(line, format!("no template is named {given:?}{nearest}")));
                };
                if kernel.name.is_empty() {
                    kernel.name = Path::new(&name).file_stem().unwrap_or_default().to_string_lossy().into_owned();
                }
                *template.get_mut() = name;
            }
        }
        Ok(())
    }
}

fn toml_error(file: &Source, cause: &toml::de::Error, entry_offset: usize) -> Error {
    let message = cause.message().trim_end();
    // Serde quotes the unknown word, then every word that it knows.
    let mut quoted = message.split('`').skip(1).step_by(2);
    let unknown = quoted.next().filter(|_| message.starts_with("unknown "));
    let message = match unknown.map(|word| (word, suggestion(word, quoted))) {
        Some((word, nearest)) if !nearest.is_empty() => format!("`{word}` is not known here{nearest}"),
        _ => message.to_owned(),
    };
    file.error(file.line_at(cause.span().map_or(entry_offset, |span| span.start)), message)
}
