//! The pipeline behind each of a function's dispatches.

use std::{borrow::Cow, sync::Arc};

use foldhash::{HashMap, fast::RandomState};
use indexmap::IndexSet;

use super::{
    gpu::{DeviceContext, Pipeline, PipelineInterface},
    submits::Tile,
};
use crate::{
    Result,
    module::{Dispatch, Function, ModuleKernel},
    spirv,
};

pub(super) struct Pipelines {
    /// In the order of `built`.
    keys: IndexSet<PipelineKey, RandomState>,
    built: Vec<Arc<Pipeline>>,
    submit_budget: u64,
}

/// The pipelines that serve any shape. Keeping them spares a new shape from even hashing their kernels.
#[derive(Default)]
pub(super) struct PipelineCache(HashMap<PipelineKey, Arc<Pipeline>>);

#[derive(Clone, PartialEq, Eq, Hash)]
struct PipelineKey {
    kernel: u32,
    layout: PipelineInterface,
    /// The whole grid of a dispatch that is cut into tiles, which its kernel must still see.
    tiled_grid: Option<[u32; 3]>,
}

impl PipelineKey {
    fn of(function: &Function, dispatch: &Dispatch, submit_budget: u64) -> Self {
        let mut layout = PipelineInterface::of(function, dispatch);
        layout.has_base = Tile::whole(dispatch).outlasts(submit_budget);
        Self { kernel: dispatch.kernel, tiled_grid: layout.has_base.then_some(dispatch.groups), layout }
    }

    fn kernel<'a>(&self, kernels: &'a [ModuleKernel]) -> Result<Cow<'a, ModuleKernel>> {
        let kernel = &kernels[self.kernel as usize];
        let Some(grid) = self.tiled_grid else { return Ok(Cow::Borrowed(kernel)) };
        let words = spirv::pin_workgroup_count(&kernel.words, grid)?;
        Ok(Cow::Owned(ModuleKernel::new(kernel.name.clone(), words.into(), kernel.subgroup_size)))
    }
}

impl Pipelines {
    pub fn new(
        context: &Arc<DeviceContext>,
        kernels: &[ModuleKernel],
        cache: &mut PipelineCache,
        function: &Function,
    ) -> Result<Self> {
        let submit_budget = context.submit_budget;
        let keys: IndexSet<_, RandomState> =
            IndexSet::from_iter(function.dispatches().map(|each| PipelineKey::of(function, each, submit_budget)));
        let missing = Vec::from_iter(keys.iter().filter(|key| !cache.0.contains_key(key)));
        let kernels = missing.iter().map(|key| key.kernel(kernels)).collect::<Result<Vec<_>>>()?;
        let wanted = Vec::from_iter(kernels.iter().zip(&missing).map(|(kernel, key)| (&**kernel, &key.layout)));
        let new = if wanted.is_empty() { Vec::new() } else { context.pipelines(&wanted)? };
        let new: HashMap<_, _> = missing.into_iter().cloned().zip(new).collect();

        let built = keys.iter().map(|key| new.get(key).unwrap_or_else(|| &cache.0[key]).clone()).collect();
        cache.0.extend(new.into_iter().filter(|(key, _)| key.tiled_grid.is_none()));
        Ok(Self { built, keys, submit_budget })
    }

    pub fn get(&self, function: &Function, dispatch: &Dispatch) -> &Pipeline {
        let index = self.keys.get_index_of(&PipelineKey::of(function, dispatch, self.submit_budget));
        &self.built[index.expect("every dispatch of the function has a pipeline")]
    }
}
