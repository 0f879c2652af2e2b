//! Moves elementwise operations into the loads and stores of kernels. It reads the graph, and never edits it.
//!
//! Operations first gather into clusters, each with one result that anything else reads. A cluster then becomes,
//! in order of preference: the epilogue of a kernel whose output only it reads; part of the loads that read it; or
//! the load of a `Copy` of its own. Nothing fuses into a dispatch that would then need more bindings than there are.

mod clusters;
mod fuser;
mod in_place;
mod updates;

use std::sync::Arc;

use foldhash::HashSet;

use self::{clusters::Clusters, fuser::Fuser};
use crate::{
    Result,
    ir::{Graph, Operation},
    launch::{Launch, Launcher},
    shader::Formula,
    target::Limits,
};

enum Work<'a> {
    Elementwise(&'a Arc<Operation>),
    Kernel(Box<Launch>),
}

/// The graph's launches, in order. Unless `is_enabled`, each elementwise operation has one of its own.
pub(crate) fn fuse(graph: &Graph, launcher: &Launcher, limits: &Limits, is_enabled: bool) -> Result<Vec<Launch>> {
    let mut work = Vec::new();
    for operation in &graph.operations {
        match operation.op.is_elementwise() {
            true => work.push(Work::Elementwise(operation)),
            false => work.extend(launcher.launches(operation)?.into_iter().map(Box::new).map(Work::Kernel)),
        }
    }
    // The values that must be written to memory and read from it. Each round adds those in crowded launches.
    let mut stored = HashSet::default();
    loop {
        let clusters = Clusters::gather(graph, &work, &stored, is_enabled);
        let launches = Fuser::new(graph, launcher, clusters, &stored, is_enabled).run(&work)?;
        let count = stored.len();
        let crowded = launches.iter().filter(|launch| !launch.fits(graph, limits));
        for operation in crowded.flat_map(Launch::formulas).flat_map(Formula::operations) {
            stored.extend(operation.operands().map(|id| graph.base(id)));
        }
        if stored.len() == count {
            if !is_enabled {
                return Ok(launches);
            }
            return Ok(updates::drop_needless_copies(graph, in_place::store_parts_in_place(graph, launches, limits)));
        }
    }
}
