//! Makes a function serve the shapes in which [namesakes](super::namesakes) differ.
//!
//! Its own variants take the names at their word, and are chosen for speed. *Spare* variants serve the rest. Their number
//! would multiply with each axis that is set free, so they get a budget of traces.

use std::collections::{BTreeSet, VecDeque};

use super::{
    FreeRegion, Specialise, Tracer,
    dims::InputAxis,
    namesakes::{Parting, VARIATIONS},
    ports::keep_agreeing,
    samples::{Point, drawn_points, every_point, work},
};
use crate::{
    ErrorKind, Result,
    compiler::Sink,
    module::{FreeFunction, SizeExpr, Symbol, Tie},
};

/// A function gets as many traces as have this many launches between them, within these bounds.
const BUDGET_LAUNCHES: usize = 1536;
const MIN_TRACES: usize = 32;
const MAX_TRACES: usize = 192;
/// In a function of more launches, axes that the graph compares are taken to be equal, though one might broadcast.
const FEW_LAUNCHES: usize = 24;

impl Tracer<'_> {
    /// `examples` are those of the function's variants. Only axes whose name `is_hint` are looked at.
    pub(super) fn add_spares(
        &self,
        function: &mut FreeFunction,
        examples: &[Point],
        is_hint: &dyn Fn(&str) -> bool,
        sink: &mut Sink,
    ) -> Result<()> {
        // Axes of 0 and 1 show little of what a graph needs.
        let rank = |point: &&Point| (point.iter().filter(|&&value| value <= 1).count(), work(point) as u64);
        let Some(point) = examples.iter().min_by_key(rank) else { return Ok(()) };
        let unread = self.unread_inputs(point);
        let namesakes = self.free.namesakes(|input, name| !unread.contains(input) && is_hint(name));
        if !namesakes.is_empty()
            && let Some(found) = self.compare(&namesakes, point)
        {
            let launches = function.variants.iter().map(|variant| variant.schedule.run.launches.len()).max();
            let launches = launches.unwrap_or(0).max(1);
            let mut budget = (BUDGET_LAUNCHES / launches).clamp(MIN_TRACES, MAX_TRACES);
            for parting in self.partings(&found, point, launches <= FEW_LAUNCHES) {
                self.cover(&parting, examples, function, &mut budget, sink)?;
            }
            for (axes, node) in found.ties {
                if let [Some(a), Some(b)] = axes.map(|axis| place_in(function, &axis)) {
                    function.ties.push(Tie { axes: [a, b], node });
                }
            }
        }
        self.loosen(function, &unread);
        Ok(())
    }

    fn cover(
        &self,
        parting: &Parting,
        examples: &[Point],
        function: &mut FreeFunction,
        budget: &mut usize,
        sink: &mut Sink,
    ) -> Result<()> {
        let (tracer, dims) = (Tracer { free: &parting.free, ..*self }, &parting.free.dims);
        // What the function's own variants needed comes first, and sizes with no elements last.
        let mut points = Vec::new();
        for vary in &VARIATIONS[..2] {
            points.extend(examples.iter().filter_map(|example| parting.extend(self.free, example, vary).ok()));
        }
        points.extend(every_point(dims).unwrap_or_else(|| drawn_points(dims)));
        points.sort_by_key(|point| point.contains(&0));

        let (mut pending, mut regions, mut too_much_work) =
            (VecDeque::from(points), Vec::<FreeRegion>::new(), f64::MAX);
        while let Some(point) = pending.pop_front().filter(|_| *budget > 0) {
            let is_in_range = dims.iter().zip(&point).all(|(dim, value)| dim.range.contains(value));
            let is_settled = work(&point) >= too_much_work || regions.iter().any(|region| region.contains(&point));
            if !is_in_range || is_settled || !self.differs(parting, &point) {
                continue;
            }
            *budget -= 1;
            let (variant, region) = tracer.variant(&point, Specialise::Never, sink);
            pending.extend(region.coincidences(&point));
            regions.push(region);
            match variant {
                Ok(mut variant) => {
                    keep_agreeing(&mut function.outputs, &function.sizes, &point[..function.dims.len()], &variant);
                    variant.is_spare = true;
                    function.variants.push(variant);
                }
                Err(error) if error.kind() == ErrorKind::OutOfMemory => return Err(error),
                Err(error) if error.kind() == ErrorKind::Limit && !point.contains(&0) => too_much_work = work(&point),
                Err(_) => {}
            }
        }
        Ok(())
    }

    /// Lets each free axis of the inputs that nothing reads have any size, in every variant.
    fn loosen(&self, function: &mut FreeFunction, unread: &BTreeSet<String>) {
        for own in self.free.idle_axes(unread) {
            let Some((input, axis)) = place_in(function, &own) else { continue };
            for variant in &mut function.variants {
                let size = variant.sizes.intern(SizeExpr::Symbol(variant.symbols.len() as u32));
                variant.symbols.push(Symbol::idle(own.to_string()));
                variant.schedule.inputs[input].port.shape[axis] = size;
            }
        }
    }
}

/// The input's place and the axis, unless the function does without that input.
fn place_in(function: &FreeFunction, axis: &InputAxis) -> Option<(usize, usize)> {
    Some((function.inputs.iter().position(|port| port.name == axis.input)?, axis.axis))
}
