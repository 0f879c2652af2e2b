//! Outlines the values that a stage gives, from the shapes in its function's variants.

use std::collections::HashMap;

use indexmap::IndexSet;

use super::{
    StageGraph,
    ahead::{Frame, axis_of, find},
    outline::{DataSizes, Items, Outline, Outlines, TensorOutline},
};
use crate::{
    Result,
    model::DeclaredDim,
    module::{FreeFunction, SizeExpr, SizeId, ValuePiece, steps::StageCall},
};

/// A longer expression gets a name of its own, so that none grows from stage to stage.
const MAX_EXPRESSION_LEN: usize = 60;

struct Outliner<'a> {
    function: &'a FreeFunction,
    sizes: &'a mut DataSizes,
    /// The name of each axis that has no expression, by its size in each variant that has it.
    unexpressed: HashMap<Vec<Option<SizeId>>, DeclaredDim>,
}

/// An outline for each of the call's outputs. Its inputs are in `frame`.
pub(super) fn outlines_of(
    function: &FreeFunction,
    call: &StageCall<StageGraph>,
    frame: &Frame,
    sizes: &mut DataSizes,
) -> Result<Vec<Outlines>> {
    let mut outliner = Outliner { function, sizes, unexpressed: HashMap::new() };
    call.outputs.iter().map(|name| outliner.value(name, &call.inputs, frame)).collect()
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
        let FreeFunction { dims, sizes, outputs, variants, .. } = self.function;
        if let Some(size) = outputs[port].shape.as_ref().and_then(|shape| shape[axis]) {
            match axis_of(size, sizes, &Vec::from_iter(dims.iter().map(|dim| dim.name.as_str()))) {
                DeclaredDim::Named(text) if text.len() > MAX_EXPRESSION_LEN => {}
                expressed => return expressed,
            }
        }
        let shapes = variants.iter().map(|variant| &variant.schedule.outputs[port].port.shape);
        let in_each = Vec::from_iter(shapes.map(|shape| (shape.len() == rank).then(|| shape[axis])));
        let exprs = variants.iter().zip(&in_each).filter_map(|(variant, &size)| variant.sizes.get(size?));
        if let [SizeExpr::Constant(size)] = Vec::from_iter(IndexSet::<SizeExpr>::from_iter(exprs))[..] {
            return DeclaredDim::Fixed(size.max(0) as usize);
        }
        self.unexpressed.entry(in_each).or_insert_with(|| DeclaredDim::Named(self.sizes.fresh())).clone()
    }
}
