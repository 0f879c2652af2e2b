//! Elementwise arithmetic that runs inside a kernel's load or store.

use std::sync::Arc;

use crate::{
    DType,
    graph::{Access, Graph, Operation, View},
    tensor::Scalar,
};

/// Computes one element from its row-major index. Each term uses only those before it; the last is the result.
#[derive(Clone, Debug, Default)]
pub(crate) struct Formula {
    pub terms: Vec<Term>,
}

#[derive(Clone, Debug)]
pub(crate) struct Term {
    pub dtype: DType,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Read(Access),
    Literal(Scalar),
    /// In a tail: the value that the kernel stores.
    Own,
    /// An elementwise operation on earlier terms, one for each input that it is given.
    Apply(Arc<Operation>, Vec<usize>),
}

impl Formula {
    pub fn of(dtype: DType, kind: Kind) -> Formula {
        Formula { terms: vec![Term { dtype, kind }] }
    }

    /// Reads `access`, or spells it out if it is one constant everywhere.
    pub fn leaf(graph: &Graph, access: Access) -> Formula {
        Formula::of(graph.dtype(access.base), graph.splat(&access).map_or(Kind::Read(access), Kind::Literal))
    }

    /// The type of the result.
    pub fn dtype(&self) -> DType {
        self.terms.last().map_or(DType::F32, |term| term.dtype)
    }

    pub fn reads(&self) -> impl Iterator<Item = &Access> {
        self.terms.iter().filter_map(|term| if let Kind::Read(access) = &term.kind { Some(access) } else { None })
    }

    pub fn operations(&self) -> impl Iterator<Item = &Arc<Operation>> {
        self.terms
            .iter()
            .filter_map(|term| if let Kind::Apply(operation, _) = &term.kind { Some(operation) } else { None })
    }

    /// Appends `other`'s terms, and returns the place of its result.
    pub fn append(&mut self, other: Formula) -> usize {
        let shift = self.terms.len();
        for mut term in other.terms {
            if let Kind::Apply(_, arguments) = &mut term.kind {
                arguments.iter_mut().for_each(|argument| *argument += shift);
            }
            self.terms.push(term);
        }
        self.terms.len() - 1
    }

    /// The formula for the elements that `view` picks from this one's, if every read can follow it.
    pub fn viewed(&self, view: &View) -> Option<Formula> {
        let mut viewed = self.clone();
        for term in &mut viewed.terms {
            if let Kind::Read(access) = &mut term.kind {
                access.view = view.through(&access.view)?;
            }
        }
        Some(viewed)
    }
}
