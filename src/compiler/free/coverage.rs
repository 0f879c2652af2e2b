//! Finds variants that between them serve every size, and serve each about as fast as its own would.

use std::collections::VecDeque;

use super::{
    FreeRegion, STEPS, Specialise, Tracer,
    samples::{Point, drawn_points, every_point, ladder, work},
};
use crate::{
    Error, ErrorKind, Result,
    build::build,
    compiler::Sink,
    ir::Size,
    module::{FreeFunction, Variant},
};

/// The most variants of a function whose sizes are too many to list.
const MAX_VARIANTS: usize = 96;
/// And the most traces that may find their sizes wrong.
const MAX_FAILURES: usize = 256;

/// Below this, two magnitudes of work may choose the same kernels by chance.
const AMPLE_WORK: f64 = 1000.0;

struct Coverage<'a> {
    tracer: &'a Tracer<'a>,
    /// Each size is tried, and may have a variant of its own.
    is_listed: bool,
    variants: Vec<(Point, Variant)>,
    served: Vec<FreeRegion>,
    /// Where the sizes contradict the graph.
    refused: Vec<FreeRegion>,
    /// Points that some trace has left out, and that no sample is likely to be.
    coincidences: VecDeque<Point>,
    /// No more is traced from this much work on, as some tensor is then near the target's limits.
    too_much_work: f64,
    first_error: Option<Error>,
}

impl Tracer<'_> {
    pub fn function(&self, sink: &mut Sink) -> Result<FreeFunction> {
        let listed = every_point(&self.free.dims);
        let (variants, served, refused, coincidences, first_error) = Default::default();
        let (is_listed, too_much_work) = (listed.is_some(), f64::INFINITY);
        let mut coverage =
            Coverage { tracer: self, is_listed, too_much_work, variants, served, refused, coincidences, first_error };
        coverage.climb(sink)?;
        for point in listed.unwrap_or_else(|| drawn_points(&self.free.dims)) {
            coverage.settle(point, sink)?;
        }
        // A model that takes only empty inputs is one that fails.
        let takes_data = coverage.variants.iter().any(|(point, _)| !point.contains(&0));
        match coverage.first_error {
            Some(error) if !takes_data => Err(error),
            _ => self.declare(coverage.variants),
        }
    }
}

impl Coverage<'_> {
    /// Adds variants for each magnitude of work: one for lengths that are aligned, and one for any.
    fn climb(&mut self, sink: &mut Sink) -> Result<()> {
        let dims = &self.tracer.free.dims;
        for point in ladder(dims) {
            let count = self.variants.len();
            let is_aligned =
                dims.iter().zip(&point).any(|(dim, value)| !dim.is_batch && value.is_multiple_of(STEPS[1]));
            if is_aligned && let (Ok(variant), region) = self.tracer.variant(&point, Specialise::ToSteps, sink) {
                self.keep(&point, variant, region)?;
            }
            self.add(&point, sink)?;
            self.settle(point.clone(), sink)?;
            // More work then changes no kernel either.
            let is_served = self.served.iter().any(|region| region.contains(&point));
            if self.variants.len() == count && is_served && point.first() > Some(&1) && work(&point) > AMPLE_WORK {
                break;
            }
        }
        Ok(())
    }

    /// Drops `variant` if an earlier one serves its example with the same kernels.
    fn keep(&mut self, point: &[usize], variant: Variant, region: FreeRegion) -> Result<()> {
        let kernels = |variant: &Variant| Vec::from_iter(variant.schedule.run.launches.iter().map(|it| it.kernel));
        let mut earlier = self.variants.iter().zip(&self.served);
        if earlier.any(|((_, known), served)| served.contains(point) && kernels(known) == kernels(&variant)) {
            return Ok(());
        }
        if !self.is_listed && self.variants.len() >= MAX_VARIANTS {
            return Err(self.too_many(point));
        }
        self.variants.push((point.to_vec(), variant));
        self.served.push(region);
        Ok(())
    }

    /// Traces `point` and the coincidences so far, but for those that need no trace.
    fn settle(&mut self, point: Point, sink: &mut Sink) -> Result<()> {
        self.coincidences.push_front(point);
        while let Some(point) = self.coincidences.pop_front() {
            let is_in_range = self.tracer.free.dims.iter().zip(&point).all(|(dim, value)| dim.range.contains(value));
            if is_in_range && !self.is_settled(&point) {
                self.add(&point, sink)?;
            }
        }
        Ok(())
    }

    fn is_settled(&self, point: &[usize]) -> bool {
        work(point) >= self.too_much_work
            || self.served.iter().chain(&self.refused).any(|region| region.contains(point))
    }

    fn add(&mut self, point: &[usize], sink: &mut Sink) -> Result<()> {
        let tracer = self.tracer;
        let specialise = if self.is_listed { Specialise::WhereNeeded } else { Specialise::Never };
        let (mut variant, mut region) = tracer.variant(point, specialise, sink);
        if variant.is_err() && self.is_listed {
            (variant, region) = tracer.variant(point, Specialise::Wholly, sink);
        }
        if !self.is_listed {
            self.coincidences.extend(region.coincidences(point));
        }
        match variant {
            Ok(variant) => self.keep(point, variant, region)?,
            Err(error) if self.is_listed && !(tracer.bindings.is_stage && is_contradiction(&error)) => {
                return Err(error);
            }
            Err(error) if error.kind() == ErrorKind::Limit && !point.contains(&0) => {
                self.too_much_work = self.too_much_work.min(work(point) / 2.0);
                self.first_error.get_or_insert(error);
            }
            Err(error) => {
                self.check_blame(point, &error)?;
                if self.refused.len() >= MAX_FAILURES {
                    return Err(error.within("most sizes do not fit the model").with_hint(tracer.free.hint(None)));
                }
                self.refused.push(region);
                self.first_error.get_or_insert(error);
            }
        }
        Ok(())
    }

    /// Fails unless `error` is the fault of these sizes, and would stop a fixed function for them too.
    fn check_blame(&self, point: &[usize], error: &Error) -> Result<()> {
        let tracer = self.tracer;
        let bindings = tracer.bindings_at(&Vec::from_iter(point.iter().map(|&value| Size::from(value))));
        match bindings.and_then(|bindings| build(tracer.model, &bindings, &tracer.compiler.ops)) {
            Err(fixed) if is_contradiction(&fixed) || point.contains(&0) => Ok(()),
            Err(fixed) => Err(fixed),
            Ok(_) if error.kind() == ErrorKind::Limit => Ok(()),
            Ok(_) if error.kind() == ErrorKind::Template || !error.hints().is_empty() => Err(error.clone()),
            Ok(_) => Err(error.clone().within("with free dimensions").with_hint(tracer.free.hint(None))),
        }
    }

    /// Names a node for whose sake the latest variant does not serve `point`.
    fn too_many(&self, point: &[usize]) -> Error {
        let node = self.served.iter().rev().find_map(|region| region.obstacle(point)).unwrap_or_default();
        let error = error!(Limit, "{node} and others need over {MAX_VARIANTS} variants to serve all sizes");
        error.with_hint(self.tracer.free.hint(None))
    }
}

/// Whether the sizes contradict the graph. A stage has dimensions that no run combines, and so meets that even in a range
/// that the caller has asked for.
pub(in crate::compiler) fn is_contradiction(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Data)
}
