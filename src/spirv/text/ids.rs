//! The numbers that the ids of a text get.

use std::collections::{HashMap, HashSet};

use super::tokens::AssemblyToken;
use crate::{Result, spirv::parse::MAX_ID};

/// `%12` is id 12. Any other name gets the lowest number that is free when it first appears.
pub(super) struct Ids<'t>(HashMap<&'t str, u32>);

impl<'t> Ids<'t> {
    pub fn new(tokens: &[AssemblyToken<'t>]) -> Result<Ids<'t>> {
        let ids = || tokens.iter().filter(|token| token.text.starts_with('%'));
        let written = |token: &AssemblyToken| {
            token.text[1..].parse().ok().filter(|&id: &u32| id > 0 && token.text == format!("%{id}"))
        };
        let taken: HashSet<u32> = ids().filter_map(written).collect();
        let mut free = (1..=MAX_ID).filter(|id| !taken.contains(id));
        let mut numbers = HashMap::new();
        for token in ids() {
            if !numbers.contains_key(token.text) {
                let number = written(token).or_else(|| free.next()).filter(|&id| id <= MAX_ID);
                let past = || error!(Limit, "line {}: {token} is past SPIR-V's limit of {MAX_ID} ids", token.line);
                numbers.insert(token.text, number.ok_or_else(past)?);
            }
        }
        Ok(Ids(numbers))
    }

    pub fn number(&self, token: &AssemblyToken) -> Option<u32> {
        self.0.get(token.text).copied().filter(|_| token.text != "%")
    }

    pub fn bound(&self) -> u32 {
        self.0.values().max().map_or(1, |last| last + 1)
    }
}
