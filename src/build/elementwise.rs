//! Elementwise operations: broadcasting, and choosing the order in which to compute them.

use super::{Args, Builder, fold, sizes, views::broadcast_shapes};
use crate::{
    DType, Result, TensorType,
    ir::{Def, ValueId, ValueType, View, attrs},
    ops::{Elementwise, Primitive},
};

impl Builder<'_> {
    /// `x` converted to `dtype`.
    pub fn cast(&mut self, x: ValueId, dtype: DType) -> Result<ValueId> {
        if self.dtype(x) == dtype { Ok(x) } else { self.op("Cast", &[x], attrs! { to: dtype }) }
    }

    /// Floats `x` stored as `dtype`. Unlike a cast, it rounds only if the result goes to memory.
    pub fn store_as(&mut self, x: ValueId, dtype: DType) -> Result<ValueId> {
        if self.dtype(x) == dtype { Ok(x) } else { self.op("ks.StoreAs", &[x], attrs! { to: dtype }) }
    }

    /// Applies an op of two inputs from the left over any number of them.
    pub(super) fn chain(&mut self, args: &Args) -> Result<ValueId> {
        let mut result = args.input(0)?;
        for position in 1..args.inputs.len() {
            let inputs = vec![Some(result), args.inputs[position]];
            result = self.expand(Args { op: args.op.clone(), attrs: args.attrs.clone(), inputs, ..*args })?[0];
        }
        Ok(result)
    }

    pub(super) fn elementwise(&mut self, body: &Elementwise, mut args: Args) -> Result<ValueId> {
        let dtype = match &body.result {
            Some(result) => result.dtype(&self.scope_of(&args)?)?,
            None => self.check_requirements(&args).and(args.input(0)).map(|first| self.dtype(first))?,
        };
        let given = args.given();
        let converts = args.op.computes(Primitive::Cast) || args.op.computes(Primitive::StoreAs);
        if converts && dtype == self.dtype(given[0]) {
            return Ok(given[0]);
        }
        let shape = broadcast_shapes(&given.iter().map(|&x| self.dims(x)).collect::<Vec<_>>())?;
        if shape.iter().any(|size| size.is(0)) {
            return self.empty(ValueType::new(dtype, &shape)?);
        }
        let given = given.into_iter().map(|x| self.broadcast(x, &shape)).collect::<Result<Vec<_>>>()?;
        let distinct = self.without_repeats(&given)?;
        let distinct_shape = self.dims(distinct[0]).to_vec();
        let (ordered, back) = self.in_memory_order(distinct)?;

        let ty = self[ordered[0]].ty.with_dtype(dtype);
        args.inputs.iter_mut().flatten().zip(ordered).for_each(|(input, x)| *input = x);
        let folded = if ty.is_symbolic() { None } else { self.fold_elementwise(&args, ty.example())? };
        let result = folded.unwrap_or_else(|| self.push(args, vec![ty])[0]);
        let result = self.view(result, &back, &distinct_shape)?;
        self.broadcast(result, &shape)
    }

    fn fold_elementwise(&mut self, args: &Args, ty: &TensorType) -> Result<Option<ValueId>> {
        if let Some(sizes) = sizes::elementwise(self, args, ty.dtype())? {
            return self.size_tensor(ty, sizes).map(Some);
        }
        let folded = if self.budget.can_fold(ty.byte_len()) { fold::elementwise(self, args, ty)? } else { None };
        Ok(folded.map(|tensor| self.add_folded(tensor)))
    }

    /// Moves a transposition from an input to the result: returns the inputs in the order of that one's memory,
    /// and the view that restores the result. So the op can fuse into the kernel before it, and two
    /// transpositions around it meet and cancel.
    fn in_memory_order(&mut self, inputs: Vec<ValueId>) -> Result<(Vec<ValueId>, View)> {
        let unchanged = View::whole(self.numel(inputs[0]));
        let reordering = |&x: &ValueId| {
            let access = self.access(x);
            Some((access.view.inverse(self.numel(access.base))?, access))
        };
        let candidates = inputs.iter().filter(|&&x| !self.is_constant(x)).filter_map(reordering);
        let leader = candidates
            .min_by_key(|(_, access)| (matches!(self[access.base].def, Def::Input), access.view != unchanged));
        let Some((inverse, access)) = leader.filter(|(_, access)| access.view != unchanged) else {
            return Ok((inputs, unchanged));
        };
        if inputs.iter().any(|&x| inverse.through(&self.access(x).view).is_none()) {
            return Ok((inputs, unchanged));
        }
        let shape = self.dims(access.base).to_vec();
        Ok((inputs.into_iter().map(|x| self.view(x, &inverse, &shape)).collect::<Result<_>>()?, access.view))
    }
}
