//! GLSL that takes the place of a kernel's own.

use std::sync::Arc;

use foldhash::HashMap;

use super::Shader;
use crate::{source::Source, template::Line};

/// By the name of a node and the GLSL that is generated for it.
#[derive(Clone, Default)]
pub(crate) struct Edits(HashMap<(String, String), Arc<Source>>);

impl Edits {
    /// Returns any edit that the same kernel of the same node already had.
    #[cfg(feature = "runtime")]
    pub fn insert(&mut self, original: &Shader, edited: Arc<Source>) -> Option<Arc<Source>> {
        self.0.insert((original.node.clone(), original.glsl().to_owned()), edited)
    }

    pub(super) fn find(&self, node: &str, glsl: &str) -> Option<&Source> {
        if self.0.is_empty() { None } else { self.0.get(&(node.to_owned(), glsl.to_owned())).map(Arc::as_ref) }
    }
}

/// The lines of `edited`. One that the generator wrote keeps its origin, by which the sanitiser knows accessors.
pub(super) fn lines_of(edited: &Source, original: &[Line]) -> Vec<Line> {
    let generated = original.iter().filter(|line| line.is_generated());
    let generated = HashMap::from_iter(generated.map(|line| (line.text.as_str(), line)));
    let path: Arc<str> = edited.path.as_str().into();
    let line = |(text, number): (&str, usize)| match generated.get(text) {
        Some(&line) => line.clone(),
        None => Line { text: text.to_owned(), origin: Some((path.clone(), number)) },
    };
    edited.text.lines().zip(1..).map(line).collect()
}
