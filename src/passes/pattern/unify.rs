//! The search for ways to lay a pattern's operations over a model's.

use std::collections::BTreeMap;

use super::product::{ProductTerm, ScaledProduct, Side};
use crate::{
    DType,
    ir::{Attr, Def, Operation, ValueId},
    ops::Primitive,
    size::are_same,
};

/// The steps of one search. With this bound, matching takes time in proportion to the size of the model.
const MAX_STEPS: usize = 4096;
/// How many levels of a product are taken in.
const MAX_DEPTH: usize = 6;

#[derive(Clone, Copy)]
pub(super) enum Mode<'a> {
    /// Only ops and their edges count. The pattern's inputs stand for anything, and each of these numbers for the
    /// attribute beside it.
    PatternOutline(&'a [(String, f64)]),
    /// Views, types, attributes and constants count too. The pattern's own values start at this index, and read the
    /// model's.
    Exact(usize),
}

/// One way in which a pattern lies over a model.
#[derive(Clone, Default)]
pub(super) struct Overlay {
    /// The model's value for each of the pattern's.
    pub values: BTreeMap<ValueId, ValueId>,
    /// The model's results that the pattern computes.
    pub covered: Vec<ValueId>,
    /// Each use of one of the pattern's inputs, and the model's operand there.
    pub uses: Vec<(ProductTerm, ProductTerm)>,
    pub attrs: BTreeMap<String, f64>,
    /// Operands still to compare, the pattern's first.
    pending: Vec<(ProductTerm, ProductTerm)>,
    /// The result is f64, so a number's every digit shows in it.
    is_double: bool,
}

pub(super) struct Search<'a> {
    pub pattern: Side<'a>,
    pub model: Side<'a>,
    pub mode: Mode<'a>,
}

impl Search<'_> {
    /// The overlays in which the pattern's result `ours` is the model's `theirs`.
    pub fn overlays(&self, ours: ValueId, theirs: ValueId) -> impl Iterator<Item = Overlay> {
        let pending = vec![(self.pattern.term(ours), self.model.term(theirs))];
        let start = Overlay { pending, is_double: self.model.graph.dtype(theirs) == DType::F64, ..Overlay::default() };
        let (mut stack, mut steps) = (vec![start], 0..MAX_STEPS);
        std::iter::from_fn(move || {
            loop {
                let mut overlay = steps.next().and(stack.pop())?;
                let Some((ours, theirs)) = overlay.pending.pop() else { return Some(overlay) };
                stack.extend(self.operands(overlay, ours, theirs).unwrap_or_default().into_iter().rev());
            }
        })
    }

    fn is_exact(&self) -> bool {
        matches!(self.mode, Mode::Exact(_))
    }

    fn operands(&self, mut overlay: Overlay, ours: ProductTerm, theirs: ProductTerm) -> Option<Vec<Overlay>> {
        let (pattern, model) = (self.pattern.graph, self.model.graph);
        let (our_base, their_base) = (ours.access.base, theirs.access.base);
        require(!self.is_exact() || pattern.dtype(our_base) == model.dtype(their_base))?;
        if let Some(value) = pattern.splat(&ours.access) {
            let (found, dtype) = (model.splat(&theirs.access)?, model.dtype(their_base));
            require(!self.is_exact() || dtype.is_float() || value == found)?;
            self.numbers(&mut overlay, value.float(), found.float(), dtype)?;
            return Some(vec![overlay]);
        }
        require(!self.is_exact() || ours.access.view == theirs.access.view)?;
        let known = overlay.values.insert(our_base, their_base);
        require(known.is_none_or(|known| known == their_base))?;
        match (&pattern[our_base].def, self.mode) {
            (_, Mode::Exact(first)) if our_base.index() < first => require(our_base == their_base)?,
            (Def::Input, _) => overlay.uses.push((ours, theirs)),
            (Def::Constant(tensor), _) => {
                let found = model.constant_base(their_base)?;
                require(!self.is_exact() || found.bytes() == tensor.bytes())?;
            }
            (Def::Result(_), _) if known.is_some() => {}
            (Def::Result(ours), _) => {
                let theirs = model.producer(their_base)?;
                let place = |operation: &Operation, id: ValueId| operation.outputs.iter().position(|&out| out == id);
                require(place(ours, our_base) == place(theirs, their_base))?;
                require(!self.is_exact() || pattern.numel(our_base).is(model.numel(their_base)))?;
                overlay.covered.push(their_base);
                return self.operations(overlay, ours, theirs);
            }
            _ => return None,
        }
        Some(vec![overlay])
    }

    fn operations(&self, mut overlay: Overlay, ours: &Operation, theirs: &Operation) -> Option<Vec<Overlay>> {
        if let Some(product) = self.pattern.product(ours, MAX_DEPTH) {
            // The pattern's input may be a product too, so each depth is a reading of the model.
            let mut found = Vec::new();
            for depth in 0..=MAX_DEPTH {
                let reading = self.model.product(theirs, depth)?;
                let dtype = self.model.graph.dtype(theirs.outputs[0]);
                found.extend(self.products(overlay.clone(), &product, &reading, dtype).unwrap_or_default());
                if !reading.is_cut || reading.factors.len() > product.factors.len() + 2 {
                    break;
                }
            }
            return Some(found);
        }
        let (law, is_commutative) = (ours.op.properties.computes, ours.op.properties.is_commutative);
        require(ours.op == theirs.op || law.is_some_and(|law| theirs.op.computes(law)))?;
        require(ours.attrs.keys().eq(theirs.attrs.keys()))?;
        for pair in ours.attrs.values().zip(theirs.attrs.values()) {
            match pair {
                (&Attr::Float(ours), &Attr::Float(theirs)) => self.numbers(&mut overlay, ours, theirs, DType::F64)?,
                (ours, theirs) => require(!self.is_exact() || ours == theirs)?,
            }
        }
        let theirs = if self.is_exact() { theirs } else { self.first_stage(theirs) };
        require(ours.inputs.iter().map(Option::is_some).eq(theirs.inputs.iter().map(Option::is_some)))?;
        let our_terms: Vec<ProductTerm> = ours.given_inputs().map(|id| self.pattern.term(id)).collect();
        let their_terms: Vec<ProductTerm> = theirs.given_inputs().map(|id| self.model.term(id)).collect();
        let shapes_count = self.is_exact() && !ours.op.is_elementwise();
        require(
            !shapes_count
                || our_terms.iter().zip(&their_terms).all(|(ours, theirs)| are_same(&ours.shape, &theirs.shape)),
        )?;

        let swapped = is_commutative.then(|| their_terms.iter().rev().cloned().collect());
        let extended = |their_terms: Vec<ProductTerm>| {
            let mut overlay = overlay.clone();
            overlay.pending.extend(our_terms.iter().cloned().zip(their_terms));
            overlay
        };
        Some([their_terms].into_iter().chain(swapped).map(extended).collect())
    }

    /// A long reduction has stages that the one in a small example lacks.
    fn first_stage<'o>(&'o self, operation: &'o Operation) -> &'o Operation {
        let is_partial = |stage: &Operation| {
            stage.op.computes(Primitive::Reduce) && matches!(stage.attrs.get("parts"), Some(Attr::Int(2..)))
        };
        match operation.given_inputs().next().and_then(|input| self.model.graph.producer(input)) {
            Some(stage) if stage.op == operation.op && is_partial(stage) => self.first_stage(stage),
            _ => operation,
        }
    }

    /// An overlay for each way to pair factors of equal exponents.
    fn products(
        &self,
        mut overlay: Overlay,
        ours: &ScaledProduct,
        theirs: &ScaledProduct,
        dtype: DType,
    ) -> Option<Vec<Overlay>> {
        require(ours.factors.len() == theirs.factors.len())?;
        let count = ours.constants.len() + theirs.constants.len();
        require(!self.is_exact() || overlay.agree(ours.coefficient(), theirs.coefficient(), dtype, count))?;
        for &(value, exponent) in &ours.constants {
            if let Some(name) = self.attribute(value) {
                let rest = ours.coefficient() / value.powf(exponent);
                overlay.attrs.entry(name.to_owned()).or_insert((theirs.coefficient() / rest).powf(exponent.recip()));
            }
        }
        overlay.covered.extend(&theirs.absorbed);
        let mut pairings = vec![(overlay, theirs.factors.clone())];
        for (term, exponent) in &ours.factors {
            let mut longer = Vec::new();
            for (overlay, free) in pairings.iter().take(MAX_STEPS / 32) {
                for partner in (0..free.len()).filter(|&partner| free[partner].1 == *exponent) {
                    let (mut overlay, mut free) = (overlay.clone(), free.clone());
                    overlay.pending.push((term.clone(), free.remove(partner).0));
                    longer.push((overlay, free));
                }
            }
            pairings = longer;
        }
        Some(pairings.into_iter().map(|(overlay, _)| overlay).collect())
    }

    fn attribute(&self, value: f64) -> Option<&str> {
        let Mode::PatternOutline(markers) = self.mode else { return None };
        markers.iter().find(|(_, marker)| *marker == value).map(|(name, _)| name.as_str())
    }

    fn numbers(&self, overlay: &mut Overlay, ours: f64, theirs: f64, dtype: DType) -> Option<()> {
        overlay.attrs.extend(self.attribute(ours).map(|name| (name.to_owned(), theirs)));
        require(!self.is_exact() || overlay.agree(ours, theirs, dtype, 2))
    }
}

impl Overlay {
    /// Whether two numbers differ by no more than `roundings` to `dtype` explain.
    fn agree(&self, ours: f64, theirs: f64, dtype: DType, roundings: usize) -> bool {
        let digits = match dtype {
            DType::BF16 => 8,
            DType::F16 => 11,
            DType::F64 if self.is_double => 53,
            _ => 24,
        };
        ours == theirs
            || ours.is_finite() && (ours - theirs).abs() <= ours.abs() * roundings as f64 * 0.5f64.powi(digits)
    }
}

fn require(holds: bool) -> Option<()> {
    holds.then_some(())
}
