//! The files of an op folder, from the disk or from the binary.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use include_dir::{Dir, include_dir};

use super::Origin;
use crate::{Error, Result, Tensor, files, npz, source::Source};

static TEMPLATES: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates");
pub(super) const ROOT: &str = "ops.def";
const MAX_FILE_BYTES: u64 = 1 << 20;

/// An op folder's files, by their path below it.
pub(super) struct OpFolder {
    pub files: BTreeMap<String, Arc<Source>>,
    pub is_built_in: bool,
}

impl OpFolder {
    pub fn built_in() -> OpFolder {
        let source =
            |path: String, text: &str| (path.clone(), Arc::new(Source { path, text: files::plain_text(text) }));
        let mut files = BTreeMap::from([source(ROOT.to_owned(), include_str!("../../ops.def"))]);
        let mut folders = vec![&TEMPLATES];
        while let Some(folder) = folders.pop() {
            folders.extend(folder.dirs());
            let texts = folder.files().filter(|file| is_source(file.path()));
            let texts = texts.filter_map(|file| Some((slashed(file.path()), file.contents_utf8()?)));
            files.extend(texts.map(|(name, text)| source(format!("templates/{name}"), text)));
        }
        OpFolder { files, is_built_in: true }
    }

    /// Hidden files are passed over, and a link may not lead out of the folder.
    pub fn read(root: &Path) -> Result<OpFolder> {
        let real = |path: &Path| path.canonicalize().map_err(|cause| Error::io("open", path, cause));
        let real_root = real(root)?;
        ensure!(real_root.is_dir(), Invalid, "{} is not a folder of ops", root.display());
        let visible = |entry: &walkdir::DirEntry| entry.depth() == 0 || !slashed(entry.file_name()).starts_with('.');
        let mut files = BTreeMap::new();
        for entry in walkdir::WalkDir::new(root).into_iter().filter_entry(visible) {
            let entry = entry.map_err(|cause| Error::io("read", root, cause.into()))?;
            let (path, shown) = (entry.path(), entry.path().display());
            if path.is_file() && is_source(path) {
                ensure!(real(path)?.starts_with(&real_root), Template, "{shown} is a link out of the op folder");
                let len = path.metadata().map_err(|cause| Error::io("read", path, cause))?.len();
                ensure!(len <= MAX_FILE_BYTES, Limit, "{shown} is over {MAX_FILE_BYTES} bytes");
                let source = Source { path: shown.to_string(), text: files::read_text(path)? };
                files.insert(slashed(path.strip_prefix(root).unwrap_or(path)), Arc::new(source));
            }
        }
        ensure!(!files.is_empty(), Invalid, "{} holds no ops.def and no template", root.display());
        Ok(OpFolder { files, is_built_in: false })
    }

    /// The name by which entries and other templates know the file at `path`.
    pub fn template_name<'a>(&self, path: &'a str) -> &'a str {
        path.strip_prefix("templates/").filter(|_| self.is_built_in).unwrap_or(path)
    }
}

impl Origin {
    /// The arrays in the `.npz` file of this name beside the entry.
    pub fn read_arrays(&self, name: &str) -> Result<Vec<(String, Tensor)>> {
        let path = Path::new(&self.file.path).with_file_name(name);
        if !self.is_built_in {
            return npz::read(path);
        }
        let embedded = path.strip_prefix("templates").ok().and_then(|below| TEMPLATES.get_file(below));
        npz::from_bytes(embedded.ok_or_else(|| error!(Internal, "{} is not embedded", path.display()))?.contents())
    }
}

fn is_source(path: &Path) -> bool {
    path.extension().is_some_and(|end| ["def", "comp", "glsl"].iter().any(|known| end == *known))
}

fn slashed(path: impl AsRef<Path>) -> String {
    path.as_ref().iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/")
}
