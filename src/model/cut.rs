//! The part of a model that lies between chosen inputs and outputs, as a model of its own.

use std::collections::HashSet;

use super::{Declared, ModelNode, Subgraph};
use crate::Result;

impl Subgraph {
    /// Makes each of `cuts` an input, in place of whatever gave it. Only what `outputs` then depend on stays.
    pub(crate) fn cut(&self, cuts: &[Declared], outputs: &[&str]) -> Result<Subgraph> {
        let mut cut_names = HashSet::new();
        for cut in cuts {
            ensure!(cut_names.insert(cut.name.as_str()), Invalid, "{:?} is made an input twice", cut.name);
        }
        let is_cut = |name: &str| cut_names.contains(name);
        let (needed, read) = self.needed(outputs.iter().copied(), is_cut);
        if let Some(unread) = cuts.iter().find(|cut| !read.contains(cut.name.as_str())) {
            bail!(Invalid, "the outputs do not depend on {:?}, or only through a cut", unread.name);
        }
        let stays = |name: &str| read.contains(name) && !is_cut(name);

        // A node may be needed for one of its outputs while another is cut.
        let mut nodes: Vec<ModelNode> = needed.into_iter().cloned().collect();
        for output in nodes.iter_mut().flat_map(|node| &mut node.outputs).filter(|output| is_cut(output)) {
            output.push_str("#cut");
        }
        Ok(Subgraph {
            inputs: self.inputs.iter().filter(|input| stays(&input.name)).chain(cuts).cloned().collect(),
            constants: self.constants.iter().filter(|(name, _)| stays(name)).cloned().collect(),
            outputs: self.outputs.iter().filter(|output| read.contains(output.name.as_str())).cloned().collect(),
            nodes,
        })
    }
}
