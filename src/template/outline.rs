//! What can be told of a template, with all that it includes, without rendering it.

use std::collections::BTreeSet;

use super::{Reads, Source, instrument};

#[derive(Debug)]
pub(crate) struct Outline {
    pub reads: Reads,
    /// Whether it declares its own bindings, so that the generator supplies nothing.
    pub is_plain: bool,
    /// Its words. `store{{ width }}_y` counts as `store_y` too.
    pub words: BTreeSet<String>,
}

impl Outline {
    pub(super) fn new(sources: &[&Source]) -> Outline {
        let (mut reads, mut words) = (Reads::default(), BTreeSet::new());
        for Source { text, .. } in sources {
            instrument::code_of_tags(text).for_each(|code| reads.add(code));
            let unsubstituted: String =
                text.split("{{").map(|part| part.split_once("}}").map_or(part, |(_, after)| after)).collect();
            let is_apart = |c: char| !c.is_ascii_alphanumeric() && c != '_';
            words.extend(text.split(is_apart).chain(unsubstituted.split(is_apart)).map(str::to_owned));
        }
        let code = sources.iter().flat_map(|source| source.text.lines()).filter_map(|line| line.split("//").next());
        let mut qualifiers = code.filter_map(|line| line.split_once("layout")?.1.split(')').next());
        let is_plain = qualifiers.any(|listed| listed.contains("binding") || listed.contains("push_constant"));
        Outline { reads, is_plain, words }
    }
}
