//! Compiles each of an op's kernels as `gen` would tune it, and runs none.

use std::{collections::HashSet, sync::Arc};

use super::{OpChecker, cases, graph::apply, is_refusal};
use crate::{ErrorKind, Module, Result, ops::Op};

impl OpChecker<'_> {
    /// A module for each kernel, with each default tuning and type that the op's cases lead to, and the names of the
    /// kernels that none of them takes on this target.
    pub fn modules(&self, op: &Arc<Op>) -> Result<(Vec<Module>, Vec<String>)> {
        let (mut modules, mut built, mut unreached) = (Vec::new(), HashSet::new(), op.kernels().to_vec());
        for case in cases::cases(op, self.settings)? {
            let mut choices = match self.choices(op, &case) {
                // The op may well refuse a shape that was made up, or a type that the target lacks.
                Err(error) if is_refusal(&error) || case.is_made_up && error.kind() != ErrorKind::Template => continue,
                choices => choices?,
            };
            choices.dedup_by_key(|choice| choice.as_ref().map(|choice| Arc::as_ptr(&choice.kernel)));
            let types = Vec::from_iter(case.inputs.iter().map(|input| Some(input.as_ref()?.tensor.dtype())));
            for choice in choices {
                if !built.insert((choice.as_ref().map(ToString::to_string), types.clone())) {
                    continue;
                }
                let graph = case.graph(op, &self.compiler.ops, false, apply).map(|built| built.graph);
                match graph.and_then(|graph| self.compile(graph, &case, choice.as_ref().map(|it| (&**op, it)), None)) {
                    Ok((module, _)) => {
                        modules.push(module);
                        unreached.retain(|kernel| choice.as_ref().is_none_or(|it| !Arc::ptr_eq(&it.kernel, kernel)));
                    }
                    Err(error) if is_refusal(&error) => {}
                    Err(error) => return Err(error.within(format!("on {case}"))),
                }
            }
        }
        Ok((modules, unreached.iter().map(|kernel| kernel.name.clone()).collect()))
    }
}
