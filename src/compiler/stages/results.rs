//! Outlines the values that a stage gives, from the shapes in its function's variants.

use std::collections::HashMap;

use indexmap::IndexSet;

use super::{
    StageGraph,
    ahead::{Frame, axis_of, find},
    outline::{DataSizes, Items, Merger, Outline, Outlines, TensorOutline},
};
use crate::{
    Result,
    compiler::FreeDims,
    model::DeclaredDim,
    module::{FreeFunction, SizeExpr, SizeId, ValuePiece, Variant, steps::StageCall},
    size::{Size, Trace},
};

/// A longer expression gets a name of its own, so that none grows from stage to stage.
const MAX_EXPRESSION_LEN: usize = 60;

struct Outliner<'a> {
    function: &'a FreeFunction,
    /// Those of its dimensions, as outlines have them.
    names: Vec<&'a str>,
    sizes: &'a mut DataSizes,
    /// The name of each axis that has no expression, by its size in each variant that has it.
    unexpressed: HashMap<Vec<Option<SizeId>>, DeclaredDim>,
}

/// What is known of a call's outputs.
pub(super) struct StageOutputs {
    pub outlines: Vec<Outlines>,
    /// The places of an earlier and a later output that are always equal, as two counts of one mask are.
    pub twins: Vec<(usize, usize)>,
}

impl StageOutputs {
    /// The call's inputs are in `frame`.
    pub fn of(
        function: &FreeFunction,
        free: &FreeDims,
        call: &StageCall<StageGraph>,
        frame: &Frame,
        sizes: &mut DataSizes,
    ) -> Result<Self> {
        let names = free.dims.iter().map(|dim| dim.name.as_str()).collect();
        let mut outliner = Outliner { function, names, sizes, unexpressed: HashMap::new() };
        let outlines =
            call.outputs.iter().map(|name| outliner.value(name, &call.inputs, frame)).collect::<Result<_>>()?;
        let ports = Vec::from_iter(call.outputs.iter().map(|name| outliner.port(name)));
        let pairs = (0..ports.len()).flat_map(|later| (0..later).map(move |earlier| (earlier, later)));
        let are_twins =
            |&(a, b): &(usize, usize)| ports[a].zip(ports[b]).is_some_and(|(a, b)| are_equal(function, a, b));
        Ok(StageOutputs { outlines, twins: pairs.filter(are_twins).collect() })
    }

    /// What holds whichever of two functions runs.
    pub fn or(mut self, other: StageOutputs, sizes: &mut DataSizes) -> StageOutputs {
        self.twins.retain(|pair| other.twins.contains(pair));
        StageOutputs { outlines: Merger::merge_once(&self.outlines, &other.outlines, sizes), ..self }
    }
}

fn are_equal(function: &FreeFunction, a: usize, b: usize) -> bool {
    function.variants.iter().all(|variant| {
        let [a, b] = [a, b].map(|port| &variant.schedule.outputs[port]);
        (a.source, a.port.dtype, &a.port.shape) == (b.source, b.port.dtype, &b.port.shape)
    })
}

/// A number that `size` does not exceed.
fn upper_bound(variant: &Variant, size: SizeId) -> usize {
    let trace = Trace::begin();
    let symbols = Vec::from_iter(variant.symbols.iter().map(|symbol| trace.symbol(symbol.clone(), 1)));
    Size::import(size, &variant.sizes, &symbols)
        .and_then(|size| size.upper_bound().try_into().ok())
        .unwrap_or(usize::MAX)
}

impl Outliner<'_> {
    fn port(&self, name: &str) -> Option<usize> {
        self.function.outputs.iter().position(|port| port.name == name)
    }

    fn value(&mut self, name: &str, inputs: &[String], frame: &Frame) -> Result<Outlines> {
        if let Some(port) = self.port(name) {
            return Ok(Outlines(self.tensors(port).into_iter().map(Outline::Tensor).collect()));
        }
        let Some(mark) = self.port(&ValuePiece::Sequence.name_in(name)) else {
            return Ok(Outlines(vec![Outline::EmptyOptional]));
        };
        let mut items = Items::None;
        for input in inputs.iter().filter(|input| self.port(&ValuePiece::Extends(input).name_in(name)).is_some()) {
            for outline in &find(frame, input)?.outlines.0 {
                if let Outline::Sequence { items: earlier, .. } = outline {
                    items = items.and(earlier.clone());
                }
            }
        }
        let ports = Vec::from_iter((0..).map_while(|position| self.port(&ValuePiece::Item(position).name_in(name))));
        for item in ports.into_iter().flat_map(|port| self.tensors(port)) {
            items = items.and(Items::Alike(item.axes));
        }
        Ok(Outlines(vec![Outline::Sequence { dtype: self.function.outputs[mark].dtype, items }]))
    }

    /// One for each rank that the output has in some variant.
    fn tensors(&mut self, port: usize) -> Vec<TensorOutline> {
        let function = self.function;
        let ranks = function.variants.iter().map(|variant| variant.schedule.outputs[port].port.shape.len());
        let outline = |rank: usize| TensorOutline {
            dtype: function.outputs[port].dtype,
            axes: (0..rank).map(|axis| self.axis(port, rank, axis)).collect(),
        };
        IndexSet::<usize>::from_iter(ranks).into_iter().map(outline).collect()
    }

    fn axis(&mut self, port: usize, rank: usize, axis: usize) -> DeclaredDim {
        let FreeFunction { outputs, variants, .. } = self.function;
        let shapes = variants.iter().map(|variant| &variant.schedule.outputs[port].port.shape);
        let in_each = Vec::from_iter(shapes.map(|shape| (shape.len() == rank).then(|| shape[axis])));
        let name = self.name(outputs[port].shape.as_ref().and_then(|shape| shape[axis]), &in_each);
        let is_dim = |name: &String| self.names.contains(&name.as_str());
        if matches!(&name, DeclaredDim::Named(name) if !is_dim(name)) {
            let bounds = variants.iter().zip(in_each).filter_map(|(variant, size)| Some(upper_bound(variant, size?)));
            self.sizes.bound(&name, 0..=bounds.max().unwrap_or(0));
        }
        name
    }

    /// For an axis that has these sizes in the variants, and that the function may have one expression for.
    fn name(&mut self, declared: Option<SizeId>, in_each: &[Option<SizeId>]) -> DeclaredDim {
        let FreeFunction { sizes, variants, .. } = self.function;
        match declared.map(|size| axis_of(size, sizes, &self.names)) {
            Some(DeclaredDim::Named(text)) if text.len() > MAX_EXPRESSION_LEN => {}
            Some(expressed) => return expressed,
            None => {}
        }
        let exprs = variants.iter().zip(in_each).filter_map(|(variant, &size)| variant.sizes.get(size?));
        if let [SizeExpr::Constant(size)] = Vec::from_iter(IndexSet::<SizeExpr>::from_iter(exprs))[..] {
            return DeclaredDim::Fixed(size.max(0) as usize);
        }
        self.unexpressed.entry(in_each.to_vec()).or_insert_with(|| self.sizes.fresh()).clone()
    }
}
