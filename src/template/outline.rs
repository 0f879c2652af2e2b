//! What can be told of a template, with all that it includes, without rendering it.

use std::collections::BTreeSet;

use super::{
    Reads,
    glsl::{declares_bindings, without_comments, words},
    instrument,
};
use crate::source::Source;

/// It holds for every branch at once, so it serves only to be careful. What fuses is read from the rendered kernel.
#[derive(Debug)]
pub(crate) struct Outline {
    pub reads: Reads,
    /// Whether some rendering may declare bindings of its own.
    pub may_be_plain: bool,
    /// Whether a macro may make words that are not among `words`.
    pub pastes_words: bool,
    /// The words of its GLSL.
    pub words: BTreeSet<String>,
}

impl Outline {
    pub(super) fn new(sources: &[&Source]) -> Outline {
        let (mut reads, mut glsl) = (Reads::default(), String::new());
        for Source { text, .. } in sources {
            instrument::code_of_tags(text).for_each(|code| reads.add(code));
            glsl += &without_comments(&instrument::without_tags(text));
            glsl.push('\n');
        }
        let (may_be_plain, pastes_words) = (declares_bindings(&glsl), glsl.contains("##"));
        Outline { reads, may_be_plain, pastes_words, words: words(&glsl).map(str::to_owned).collect() }
    }
}
