//! Finds variants that between them serve every size, and serve each about as fast as its own would.

use std::collections::{BTreeSet, VecDeque};

use super::{
    FreeRegion, STEPS, Specialise, Tracer,
    samples::{Point, corners, drawn_points, every_point, huge_points, ladder, work},
};
use crate::{
    Error, ErrorKind, Hint, Result,
    build::build,
    compiler::Sink,
    ir::Size,
    module::{FreeFunction, TooLarge, Variant},
};

/// The most variants of a function whose sizes are too many to list.
const MAX_VARIANTS: usize = 192;
/// And the most traces that may find their sizes wrong.
const MAX_FAILURES: usize = 256;

/// Below both, two magnitudes of work may choose the same kernels by chance.
const AMPLE_WORK: f64 = 1000.0;
const AMPLE_BATCH: usize = 64;
/// After so many rungs that changed no kernel, more work changes none either. Nor does it matter past this much.
const MAX_IDLE_RUNGS: usize = 2;
const MOST_TUNED_WORK: f64 = 500_000.0;
const NEGLIGIBLE_BYTES: u64 = 1 << 16;

struct Kept {
    point: Point,
    variant: Variant,
    region: FreeRegion,
    /// It serves only lengths that are aligned.
    is_stepped: bool,
}

struct Coverage<'a> {
    tracer: &'a Tracer<'a>,
    /// Each size is tried, and may have a variant of its own.
    is_listed: bool,
    variants: Vec<Kept>,
    /// Where the sizes contradict the graph.
    refused: Vec<FreeRegion>,
    /// Points that some trace has left out, and that no sample is likely to be.
    coincidences: VecDeque<Point>,
    /// No more is traced from this much work on, as some tensor is then near the target's limits.
    too_large: Option<TooLarge>,
    first_error: Option<Error>,
}

impl Tracer<'_> {
    /// Axes of one name may differ if `is_hint` says so of that name.
    pub fn function(&self, is_hint: &dyn Fn(&str) -> bool, sink: &mut Sink) -> Result<FreeFunction> {
        let dims = &self.free.dims;
        let listed = every_point(dims);
        let (variants, refused, coincidences, first_error) = Default::default();
        let (is_listed, too_large) = (listed.is_some(), None);
        let mut coverage =
            Coverage { tracer: self, is_listed, too_large, variants, refused, coincidences, first_error };
        coverage.climb(sink)?;
        let samples = || drawn_points(dims).into_iter().chain(corners(dims)).chain(huge_points(dims)).collect();
        for point in listed.unwrap_or_else(samples) {
            coverage.settle(point, sink)?;
        }
        // A model that takes only empty inputs is one that fails.
        let takes_data = coverage.variants.iter().any(|kept| !kept.point.contains(&0));
        // Of two that are equally near, the runtime takes the first.
        coverage.variants.sort_by_key(|kept| !kept.is_stepped);
        if let Some(error) = coverage.first_error.filter(|_| !takes_data) {
            return Err(error);
        }
        let examples = Vec::from_iter(coverage.variants.iter().map(|kept| kept.point.clone()));
        let variants = coverage.variants.into_iter().map(|kept| (kept.point, kept.variant));
        let mut function = FreeFunction { too_large: coverage.too_large, ..self.declare(variants.collect())? };
        self.add_spares(&mut function, &examples, is_hint, sink)?;
        Ok(function)
    }
}

impl Coverage<'_> {
    /// Adds variants for each magnitude of work: one for any lengths, and one for those that are aligned.
    fn climb(&mut self, sink: &mut Sink) -> Result<()> {
        let (dims, mut idle_rungs) = (&self.tracer.free.dims, 0);
        // A model has many stages, and their submits cost more than a tile that fits less well.
        let is_stage = self.tracer.bindings.is_stage;
        for point in ladder(dims).into_iter().step_by(if is_stage { 2 } else { 1 }) {
            let count = self.variants.len();
            self.add(&point, sink)?;
            if !is_stage && dims.iter().zip(&point).any(|(dim, value)| !dim.is_batch && value.is_multiple_of(STEPS[1]))
            {
                self.add_faster(&point, Specialise::ToSteps, sink)?;
            }
            self.settle(point.clone(), sink)?;
            let is_idle =
                self.variants.len() == count && (work(&point) > AMPLE_WORK || point.first() > Some(&AMPLE_BATCH));
            idle_rungs = if is_idle { idle_rungs + 1 } else { 0 };
            if idle_rungs == MAX_IDLE_RUNGS || work(&point) > MOST_TUNED_WORK {
                break;
            }
        }
        let least = Vec::from_iter(dims.iter().map(|dim| 1.clamp(*dim.range.start(), *dim.range.end())));
        let is_served = |kept: &Kept| kept.region.contains(&least) && kept.point != least;
        if !is_stage && self.variants.iter().any(is_served) {
            self.add_faster(&least, Specialise::Never, sink)?;
        }
        self.settle(least, sink)
    }

    /// For a point that is served already. No speed is worth a second copy of the weights.
    fn add_faster(&mut self, point: &[usize], specialise: Specialise, sink: &mut Sink) -> Result<()> {
        let (Ok(variant), region) = self.tracer.variant(point, specialise, sink) else { return Ok(()) };
        let known = BTreeSet::from_iter(self.variants.iter().flat_map(|kept| kept.variant.schedule.weights()));
        let bytes = |weights: &BTreeSet<u32>| -> u64 {
            weights.iter().map(|&index| sink.store.module.weights[index as usize].padded_len()).sum()
        };
        let new = &variant.schedule.weights().collect::<BTreeSet<_>>() - &known;
        if known.is_empty() || bytes(&new) <= NEGLIGIBLE_BYTES.max(bytes(&known) / 100) {
            self.keep(Kept { point: point.to_vec(), variant, region, is_stepped: specialise == Specialise::ToSteps })?;
        }
        Ok(())
    }

    /// Drops `new` if an earlier variant serves its sizes with the same kernels.
    fn keep(&mut self, new: Kept) -> Result<()> {
        let kernels = |kept: &Kept| Vec::from_iter(kept.variant.schedule.run.launches.iter().map(|it| it.kernel));
        let mut rivals = self.variants.iter().filter(|known| new.is_stepped || !known.is_stepped);
        if rivals.any(|known| known.region.contains(&new.point) && kernels(known) == kernels(&new)) {
            return Ok(());
        }
        if !self.is_listed && self.variants.len() >= MAX_VARIANTS {
            return Err(self.too_many(&new.point));
        }
        self.variants.push(new);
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

    fn is_too_large(&self, point: &[usize]) -> bool {
        self.too_large.as_ref().is_some_and(|limit| work(point) >= limit.work as f64)
    }

    fn is_settled(&self, point: &[usize]) -> bool {
        let mut regions = self.variants.iter().map(|kept| &kept.region).chain(&self.refused);
        self.is_too_large(point) || regions.any(|region| region.contains(point))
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
            Ok(variant) => self.keep(Kept { point: point.to_vec(), variant, region, is_stepped: false })?,
            Err(error) if self.is_listed && !(tracer.bindings.is_stage && is_contradiction(&error)) => {
                return Err(error);
            }
            Err(error) if error.kind() == ErrorKind::Limit && !point.contains(&0) => {
                if !self.is_too_large(point) {
                    self.too_large = Some(TooLarge { work: (work(point) / 2.0) as u64, reason: error.without_hints() });
                }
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

    /// Names a node for whose sake the latest variant does not serve `point`. There is none if each variant has other
    /// dimensions of 0 or 1.
    fn too_many(&self, point: &[usize]) -> Error {
        let cause = match self.variants.iter().rev().find_map(|kept| kept.region.obstacle(point)) {
            Some(node) => format!("{node} and others"),
            None => format!("{} free sizes, which may each be 0,", point.len()),
        };
        let error = error!(Limit, "{cause} need over {MAX_VARIANTS} variants to serve all sizes");
        // No caller can give the sizes that a stage gets from data.
        error.with_hint(if self.tracer.bindings.is_stage { Hint::RunInSession } else { self.tracer.free.hint(None) })
    }
}

/// Whether the sizes contradict the graph. A stage has dimensions that no run combines, and so meets that even in a range
/// that the caller has asked for.
pub(in crate::compiler) fn is_contradiction(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Data)
}
