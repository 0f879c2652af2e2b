//! Reads multiplications, divisions and constant powers as one product, however they were grouped.

use foldhash::HashSet;

use crate::{
    ir::{Access, Attr, Graph, Operation, Size, ValueId, View},
    ops::Primitive,
};

/// An operand, perhaps seen through the views of several operations.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct ProductTerm {
    pub access: Access,
    pub shape: Vec<Size>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct ScaledProduct {
    /// Scalar constants and their exponents.
    pub constants: Vec<(f64, f64)>,
    pub factors: Vec<(ProductTerm, f64)>,
    /// The inner products that it took in.
    pub absorbed: Vec<ValueId>,
    /// With more depth it would have taken in more.
    pub is_cut: bool,
}

impl ScaledProduct {
    pub fn coefficient(&self) -> f64 {
        self.constants.iter().map(|(value, exponent)| value.powf(*exponent)).product()
    }
}

/// One operation's constant factor, and each of its operands with an exponent.
type Powers = (Option<f64>, Vec<(ValueId, f64)>);

/// A model or a pattern.
#[derive(Clone, Copy)]
pub(super) struct Side<'a> {
    pub graph: &'a Graph,
    /// The results that just one operation reads.
    pub private: &'a HashSet<ValueId>,
}

impl Side<'_> {
    pub fn term(&self, id: ValueId) -> ProductTerm {
        ProductTerm { access: self.graph.access(id), shape: self.graph.dims(id).to_vec() }
    }

    /// The product that `operation` computes, with the private products under it taken in to `depth` levels.
    pub fn product(&self, operation: &Operation, depth: usize) -> Option<ScaledProduct> {
        self.powers(operation)?;
        let (mut product, result) = (ScaledProduct::default(), operation.outputs[0]);
        self.absorb(operation, &View::whole(self.graph.numel(result)), 1.0, depth, &mut product)?;
        product.factors.iter_mut().for_each(|(term, _)| term.shape = self.graph.dims(result).to_vec());
        Some(product)
    }

    fn powers(&self, operation: &Operation) -> Option<Powers> {
        if !self.graph.dtype(*operation.outputs.first()?).is_float() {
            return None;
        }
        let (factor, exponents) = match (operation.op.properties.computes?, operation.attrs.get("factor")) {
            (Primitive::Mul, _) => (None, vec![1.0, 1.0]),
            (Primitive::Div, _) => (None, vec![1.0, -1.0]),
            (Primitive::Reciprocal, _) => (None, vec![-1.0]),
            (Primitive::Square, _) => (None, vec![2.0]),
            (Primitive::Sqrt, _) => (None, vec![0.5]),
            (Primitive::Rsqrt, _) => (None, vec![-0.5]),
            (Primitive::Pow, _) => {
                (None, vec![self.graph.splat(&self.graph.access(operation.given_inputs().nth(1)?))?.float()])
            }
            (Primitive::Neg, _) => (Some(-1.0), vec![1.0]),
            (Primitive::Scale, Some(&Attr::Float(factor))) => (Some(factor), vec![1.0]),
            _ => return None,
        };
        Some((factor, operation.given_inputs().zip(exponents).collect()))
    }

    fn absorb(
        &self,
        operation: &Operation,
        seen: &View,
        outer: f64,
        depth: usize,
        into: &mut ScaledProduct,
    ) -> Option<()> {
        let (factor, powers) = self.powers(operation)?;
        into.constants.extend(factor.map(|factor| (factor, outer)));
        for (operand, exponent) in powers {
            let Access { base, view } = self.graph.access(operand);
            let (access, exponent) = (Access { base, view: seen.through(&view)? }, exponent * outer);
            if let Some(value) = self.graph.splat(&access) {
                into.constants.push((value.float(), exponent));
                continue;
            }
            // Under any other power the laws bend: the root of a square is not the number itself.
            let opens = exponent.abs() == 1.0 && self.private.contains(&base);
            if let Some(inner) = self.graph.producer(base).filter(|inner| opens && self.powers(inner).is_some()) {
                let mut wider = into.clone();
                if depth == 0 {
                    into.is_cut = true;
                } else if self.absorb(inner, &access.view, exponent, depth - 1, &mut wider).is_some() {
                    wider.absorbed.push(base);
                    *into = wider;
                    continue;
                }
            }
            let counts = |exponent: f64| exponent > 0.0 && exponent.fract() == 0.0;
            let same =
                |(term, known): &&mut (ProductTerm, f64)| term.access == access && counts(*known) && counts(exponent);
            match into.factors.iter_mut().find(same) {
                Some((_, known)) => *known += exponent,
                None => into.factors.push((ProductTerm { access, shape: Vec::new() }, exponent)),
            }
        }
        Some(())
    }
}
