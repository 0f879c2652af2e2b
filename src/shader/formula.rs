//! Elementwise arithmetic that runs inside a kernel's load or store.

use std::sync::Arc;

use crate::{
    DType,
    ir::{Access, Graph, Operation, View},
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
    pub kind: TermKind,
}

#[derive(Clone, Debug)]
pub(crate) enum TermKind {
    Read(Access),
    Literal(Scalar),
    /// In an epilogue: the value that the kernel stores.
    Stored,
    /// An elementwise operation on earlier terms, one for each input that it is given.
    Apply(Arc<Operation>, Vec<usize>),
}

impl Formula {
    pub fn of(dtype: DType, kind: TermKind) -> Formula {
        Formula { terms: vec![Term { dtype, kind }] }
    }

    /// Reads `access`, or spells it out if it is one constant everywhere.
    pub fn leaf(graph: &Graph, access: Access) -> Formula {
        let dtype = graph.dtype(access.base);
        Formula::of(dtype, graph.splat(&access).map_or(TermKind::Read(access), TermKind::Literal))
    }

    /// The type of the result.
    pub fn dtype(&self) -> DType {
        self.terms.last().map_or(DType::F32, |term| term.dtype)
    }

    /// Whether it applies any operation, and does not just read or pass on a value.
    pub fn computes(&self) -> bool {
        self.terms.len() > 1
    }

    pub fn reads(&self) -> impl Iterator<Item = &Access> {
        self.terms.iter().filter_map(|term| match &term.kind {
            TermKind::Read(access) => Some(access),
            _ => None,
        })
    }

    pub fn operations(&self) -> impl Iterator<Item = &Arc<Operation>> {
        self.terms.iter().filter_map(|term| match &term.kind {
            TermKind::Apply(operation, _) => Some(operation),
            _ => None,
        })
    }

    /// Appends `other`'s terms, and returns the place of its result.
    pub fn append(&mut self, other: Formula) -> usize {
        let shift = self.terms.len();
        for mut term in other.terms {
            if let TermKind::Apply(_, arguments) = &mut term.kind {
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
            if let TermKind::Read(access) = &mut term.kind {
                access.view = view.through(&access.view)?;
            }
        }
        Some(viewed)
    }
}
