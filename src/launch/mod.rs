//! A pass of a selected kernel, with its operands and its grid: what `fuse` moves elementwise work into.

mod grid;
mod launcher;

use std::sync::Arc;

pub(crate) use grid::Grid;
pub(crate) use launcher::Launcher;

use crate::{
    expr::Scope,
    ir::{Access, Graph, Label, Operation, Size, ValueId},
    module::ALIGNMENT,
    ops::Choice,
    shader::{Formula, NamedSize, Node, Operand, Storage},
    target::Limits,
};

/// One dispatch, or the successive iterations of a repeated pass that one shader serves.
#[derive(Clone, Debug)]
pub(crate) struct Launch {
    pub operation: Arc<Operation>,
    pub choice: Choice,
    pub template: String,
    pub reads: Vec<Read>,
    pub writes: Vec<Write>,

    /// What its template sees in its first iteration.
    context: Scope,
    sizes: Vec<NamedSize>,
    pushes_sizes: bool,
    pub subgroup_size: Option<u32>,

    /// The `STEP` of its first iteration, and the grid of each.
    pub first_step: usize,
    pub grids: Vec<Grid>,
    /// How many times its one grid is dispatched, if that depends on a symbol.
    pub repeat: Option<Size>,
    /// Whether its shader expects a line of workgroups that is wrapped, with some to spare.
    pub wraps_grid: bool,
    /// Those of the whole operation, which the first launch that writes a result accounts for.
    pub flops: Size,
    /// Whether its results could be kept from one run to the next: nothing else computes a part of them.
    pub may_run_at_load: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Read {
    pub name: String,
    pub value: ValueId,
    pub loading: Loading,
    /// What `load_x` computes.
    pub load: Formula,
}

/// How a kernel reads an input, which decides what can fuse into the load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Loading {
    /// From memory, by strides.
    Direct,
    /// Through `load_x`, perhaps many times an element.
    Repeated,
    /// Through `load_x`, about once an element.
    Once,
}

#[derive(Clone, Debug)]
pub(crate) struct Write {
    pub name: String,
    /// What the kernel itself computes.
    pub value: ValueId,
    /// What `store_y` makes of that, and where it puts it.
    pub epilogue: Formula,
    pub destination: Access,
    /// It is zeroed before the first dispatch that writes it.
    pub is_zeroed: bool,
    /// Each element is written once, through `store_y` or `finish_y`.
    pub takes_epilogue: bool,
    /// And never through `y_data`, so the elements may lie anywhere.
    pub takes_view: bool,
}

impl Launch {
    pub fn label(&self) -> &Label {
        &self.operation.label
    }

    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        self.reads.iter().map(|read| &read.load).chain(self.writes.iter().map(|write| &write.epilogue))
    }

    /// All that its loads and epilogues read from memory.
    pub fn sources(&self) -> impl Iterator<Item = &Access> {
        self.formulas().flat_map(Formula::reads)
    }

    /// Whether any of its sizes depends on a free dimension.
    pub fn is_symbolic(&self) -> bool {
        let mut accesses = self.sources().chain(self.writes.iter().map(|write| &write.destination));
        self.context.is_symbolic() || accesses.any(|access| access.view.is_symbolic())
    }

    /// The node whose result `write` stores.
    pub fn label_of<'a>(&'a self, write: &'a Write) -> &'a Label {
        write.epilogue.operations().last().map_or(self.label(), |operation| &operation.label)
    }

    /// Whether `write` stores f16 only because of half precision.
    pub fn narrows(&self, graph: &Graph, write: &Write) -> bool {
        graph.is_narrowed(write.destination.base, self.label_of(write))
    }

    /// One for the op's own fault, and one for overflow.
    fn status_words(&self, graph: &Graph) -> u64 {
        let can_overflow = self.writes.iter().any(|write| self.narrows(graph, write));
        u64::from(self.operation.op.fault().is_some()) + u64::from(can_overflow)
    }

    /// Whether its operands are sure to find bindings.
    pub fn fits(&self, graph: &Graph, limits: &Limits) -> bool {
        let accesses = self.sources().chain(self.writes.iter().map(|write| &write.destination));
        let spans = accesses.map(|access| access.view.span(graph.dtype(access.base)));
        limits.can_bind(spans.chain([(self.status_words(graph) * ALIGNMENT).into()]))
    }

    /// The argument of `compile_shader`. `storage` tells where a value with memory of its own lies.
    pub fn node(&self, graph: &Graph, storage: impl Fn(ValueId) -> Storage) -> Node {
        let operand = |name: &str, value: ValueId, formula: &Formula, memory: Option<Access>| Operand {
            name: name.to_owned(),
            ty: graph[value].ty.clone(),
            formula: formula.clone(),
            storages: formula.reads().map(|read| storage(read.base)).collect(),
            memory: memory.map(|access| (access.clone(), storage(access.base))),
            is_narrowed: false,
        };
        let input = |Read { name, value, loading, load }: &Read| {
            operand(name, *value, load, (*loading == Loading::Direct).then(|| graph.access(*value)))
        };
        let output = |write: &Write| Operand {
            is_narrowed: self.narrows(graph, write),
            ..operand(&write.name, write.value, &write.epilogue, Some(write.destination.clone()))
        };
        let op = &self.operation.op;
        let status = self.writes.first().filter(|_| self.status_words(graph) > 0);
        Node {
            name: self.label().name.to_string(),
            inputs: self.reads.iter().map(input).collect(),
            outputs: self.writes.iter().map(output).collect(),
            sizes: self.sizes.clone(),
            context: self.context.clone(),
            hooks: op.template_hooks().map(|(name, template)| (name.clone(), template.clone())).collect(),
            pushes_sizes: self.pushes_sizes,
            wraps_grid: self.wraps_grid,
            only_moves: op.only_moves(),
            has_fault: op.fault().is_some(),
            status: status.map(|write| storage(write.destination.base)),
            ..Node::default()
        }
    }
}
