//! Moves the nodes of a function or a subgraph into the graph around it.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::{Attr, Attrs, Callee, ModelNode, Subgraph};

impl ModelNode {
    /// The constants and nodes that do what this one does by calling `body` with `attrs`.
    pub(crate) fn inlined(&self, body: &Subgraph, attrs: &Attrs, callee: &Callee) -> Subgraph {
        let given = self.inputs.iter().map(String::as_str).chain(std::iter::repeat(""));
        let arguments: HashMap<&str, &str> = body.inputs.iter().map(|input| input.name.as_str()).zip(given).collect();
        let stem = self.results().next().unwrap_or_default();
        let rename =
            |name: &str| arguments.get(name).map_or_else(|| format!("{stem}#/{name}"), |&given| given.to_owned());
        let adopt = |node: &mut ModelNode| {
            for (name, from) in std::mem::take(&mut node.forwarded) {
                node.attrs.extend(attrs.get(&from).map(|attr| (name, attr.clone())));
            }
            node.inlined_from = Some(callee.clone());
        };
        let Subgraph { constants, mut nodes, outputs, .. } = body.rewritten(&rename, &adopt);
        for (inner, outer) in outputs.into_iter().zip(&self.outputs).filter(|(_, outer)| !outer.is_empty()) {
            nodes.push(ModelNode::new("Identity", vec![inner.name], outer));
        }
        Subgraph { constants, nodes, ..Subgraph::default() }
    }
}

impl Subgraph {
    /// This subgraph, with a new name for each of its own that `outer` has too.
    pub(crate) fn apart_from(&self, outer: &Subgraph) -> Subgraph {
        let own: HashSet<&str> = self.definitions().map(|(name, _)| name).collect();
        let taken: HashSet<&str> = outer.definitions().map(|(name, _)| name).collect();
        let rename = |name: &str| {
            let mut new = name.to_owned();
            while own.contains(name) && (taken.contains(new.as_str()) || new != name && own.contains(new.as_str())) {
                new.push('#');
            }
            new
        };
        self.rewritten(&rename, &|_| ())
    }

    /// With each name renamed and each node edited, in its subgraphs too.
    fn rewritten(&self, rename: &impl Fn(&str) -> String, edit: &impl Fn(&mut ModelNode)) -> Subgraph {
        let mut graph = self.clone();
        let mut names = Vec::from_iter(graph.inputs.iter_mut().chain(&mut graph.outputs).map(|port| &mut port.name));
        names.extend(graph.constants.iter_mut().map(|(name, _)| name));
        for node in &mut graph.nodes {
            for attr in node.attrs.values_mut() {
                if let Attr::Graph(inner) = attr {
                    *inner = Arc::new(inner.rewritten(rename, edit));
                }
            }
            edit(node);
            names.extend(node.inputs.iter_mut().chain(&mut node.outputs));
        }
        names.into_iter().filter(|name| !name.is_empty()).for_each(|name| *name = rename(name));
        graph
    }
}
