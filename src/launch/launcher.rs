//! Evaluates a selected kernel's passes for one operation.

use std::sync::Arc;

use super::{Grid, Launch, Loading, Read, Write};
use crate::{
    Result, Target,
    expr::{Scope, Value},
    ir::{Graph, Operation, Selection, Size, ValueId},
    module::MAX_REPEAT,
    ops::{Choice, Definition, KernelPass, Ops, TensorDecl, describe_target},
    shader::{BodyUsage, Formula, NamedSize, Passing, STEP, Shaders, Storage, TermKind},
    size::blame,
};

/// What a pass prepares at load, such as packed weights, is held beside its source. That would double a large model's
/// memory, and its layers have enough work that preparing on each run adds little.
const MOST_PREPARED_BYTES: usize = 16 << 20;

pub(crate) struct Launcher<'a> {
    graph: &'a Graph,
    ops: &'a Ops,
    shaders: &'a Shaders,
    target: &'a Target,
    described_target: Value,
    pushes_sizes: bool,
}

/// An operation, and all that the passes of its kernel share.
struct KernelCall<'a> {
    operation: &'a Arc<Operation>,
    choice: &'a Choice,
    /// The outputs, and then the scratch tensors.
    written: Vec<(&'a TensorDecl, ValueId)>,
    /// It ends with those.
    scope: Scope,
}

impl<'a> Launcher<'a> {
    pub fn new(graph: &'a Graph, ops: &'a Ops, shaders: &'a Shaders, target: &'a Target, pushes_sizes: bool) -> Self {
        Launcher { graph, ops, shaders, target, described_target: describe_target(target), pushes_sizes }
    }

    /// The launches of an operation with kernels, with nothing fused into them.
    pub fn launches(&self, operation: &Arc<Operation>) -> Result<Vec<Launch>> {
        blame(&operation.label);
        self.launches_of(operation).map_err(|error| error.within(&operation.label))
    }

    /// The launch of a `Copy` that stores what `load` computes as the result of an elementwise `operation`.
    pub fn copy(&self, operation: &Operation, load: Formula) -> Result<Launch> {
        let copy = Arc::new(operation.as_copy_of_result(self.ops)?);
        let Ok([mut launch]) = <[Launch; 1]>::try_from(self.launches(&copy)?) else {
            return Err(copy.op.error("this op must be one dispatch, since elementwise ops run in it"));
        };
        let ([read @ Read { loading: Loading::Once, .. }], [write]) = (&mut launch.reads[..], &mut launch.writes[..])
        else {
            return Err(copy.op.error("this op must list its input in `inline`, since elementwise ops run in it"));
        };
        (read.load, write.takes_epilogue) = (load, false);
        Ok(launch)
    }

    fn launches_of(&self, operation: &Arc<Operation>) -> Result<Vec<Launch>> {
        let (graph, op) = (self.graph, &operation.op);
        let Some(Selection { choice, scratch }) = &operation.selection else { bail!(Internal, "it has no kernel") };
        let outputs = op.outputs().iter().zip(operation.outputs.iter().copied());
        let written: Vec<_> = outputs.chain(choice.kernel.scratch.iter().zip(scratch.iter().copied())).collect();
        let mut scope = graph.kernel_scope(operation, choice, &self.described_target)?;
        for &(declared, id) in &written {
            scope.push(declared.name.clone(), graph.describe(&declared.name, id));
        }
        let call = KernelCall { operation, choice, written, scope };

        let mut launches = Vec::new();
        for pass in &choice.kernel.passes {
            launches.extend(self.iterations(&call, pass)?);
        }
        let writes_result =
            |launch: &Launch| launch.writes.iter().any(|write| operation.outputs.contains(&write.value));
        let first_at_work = launches.iter().position(writes_result).unwrap_or(0);
        if let Some(launch) = launches.get_mut(first_at_work) {
            launch.flops = graph.flops(operation)?;
        }
        Ok(launches)
    }

    /// An iteration joins the launch before it unless it needs other sizes or another shader.
    fn iterations(&self, call: &KernelCall, pass: &KernelPass) -> Result<Vec<Launch>> {
        let count = pass.repeat.as_ref().map_or(Ok(Size::ONE), |repeat| repeat.size(&call.scope))?;
        ensure!(count <= MAX_REPEAT, Limit, "a pass repeats {count} times; the limit is {MAX_REPEAT}");
        let renders_step = !count.is(1) && self.ops.templates.outline(&pass.template)?.reads.includes(STEP);
        // Iterations that differ only in the `STEP` that is pushed are one launch, whose count can stay free.
        let repeat = (count.is_symbolic() && !renders_step && !pass.mentions(STEP)).then_some(count);
        let count = if repeat.is_some() { 1 } else { count.fixed() as usize };
        let elements = call.written_by(pass).next().map_or(Size::ZERO, |(_, id)| self.graph.numel(id));
        let is_wrapped = |grid: Grid| grid.is_wrapped(self.target.limits.workgroup_count);

        let (mut launches, mut scope) = (Vec::<Launch>::new(), call.scope.clone());
        for step in 0..count {
            scope.truncate(call.scope.len());
            scope.push(STEP, step);
            scope.define(&pass.sizes)?;
            let grid = Grid::evaluate(&pass.extent, &scope, elements)?;
            let has_same_sizes =
                |launch: &Launch| pass.sizes.iter().all(|size| launch.context.get(&size.name) == scope.get(&size.name));
            match launches.last_mut() {
                Some(last)
                    if !renders_step && has_same_sizes(last) && is_wrapped(last.grids[0]) == is_wrapped(grid) =>
                {
                    last.grids.push(grid);
                }
                _ => launches.push(Launch { repeat, ..self.launch(call, pass, scope.clone(), step, grid)? }),
            }
        }
        Ok(launches)
    }

    fn launch(&self, call: &KernelCall, pass: &KernelPass, context: Scope, step: usize, grid: Grid) -> Result<Launch> {
        let (graph, KernelCall { operation, choice, .. }) = (self.graph, call);
        let is_one_dispatch = choice.kernel.passes.len() == 1 && pass.repeat.is_none();
        let writes_part = operation.outputs.iter().any(|&output| graph.is_assembled(output));
        let mut launch = Launch {
            operation: Arc::clone(operation),
            choice: Choice::clone(choice),
            template: pass.template.clone(),
            reads: self.reads(call, pass),
            writes: self.writes(call, pass),
            sizes: call.sizes(pass, &context, is_one_dispatch),
            subgroup_size: choice.kernel.subgroup_size.as_ref().map(|size| size.integer(&context)).transpose()?,
            context,
            pushes_sizes: self.pushes_sizes,
            first_step: step,
            grids: vec![grid],
            repeat: None,
            wraps_grid: false,
            flops: Size::ZERO,
            may_run_at_load: is_one_dispatch && !writes_part || self.prepares_little(call, pass),
        };
        // The items of a variadic input also go by their own names.
        for read in &launch.reads {
            if launch.context.get(&read.name).is_none() {
                launch.context.push(read.name.as_str(), graph.describe(&read.name, read.value));
            }
        }
        let unfused = launch.node(graph, |_| Storage::Scratch);
        self.shaders.usage(&unfused, &pass.template, |usage| self.restrict(&mut launch, usage))??;
        let writes_anywhere = launch.writes.iter().all(|write| write.takes_view);
        ensure!(
            writes_anywhere || !writes_part,
            Limit,
            "it is too large to bind, and cannot be cut unless it uses `store_`"
        );
        launch.writes.iter_mut().for_each(|write| write.takes_epilogue &= !writes_part);
        Ok(launch)
    }

    /// Whether `pass` only fills small scratch tensors, which no other writes.
    fn prepares_little(&self, call: &KernelCall, pass: &KernelPass) -> bool {
        let is_small_scratch = |(declared, id): (&TensorDecl, ValueId)| {
            !call.operation.outputs.contains(&id)
                && call.writers_of(declared) == 1
                && self.graph[id].ty.example().byte_len() <= MOST_PREPARED_BYTES
        };
        pass.repeat.is_none() && call.written_by(pass).all(is_small_scratch)
    }

    /// Withdraws what the entry allows and the template does not.
    fn restrict(&self, launch: &mut Launch, usage: &BodyUsage) -> Result<()> {
        let (grid, limits) = (launch.grids[0], self.target.limits.workgroup_count);
        launch.wraps_grid = usage.allows_wrapped_grid() && grid.may_wrap(limits) || grid.is_wrapped(limits);
        for write in &mut launch.writes {
            write.takes_epilogue &= usage.applies_epilogue(&write.name);
            write.takes_view = write.takes_epilogue && !usage.addresses(&write.name);
        }
        for read in launch.reads.iter_mut().filter(|_| usage.is_plain) {
            ensure!(self.graph.is_whole(read.value), Template, "write `layout(binding = ..)` out, and not with Tera");
            *read = self.read(read.name.clone(), read.value, Loading::Direct);
        }
        Ok(())
    }

    fn reads(&self, call: &KernelCall, pass: &KernelPass) -> Vec<Read> {
        let (op, kernel) = (&call.operation.op, &call.choice.kernel);
        let mut reads = Vec::new();
        for (position, input) in call.operation.inputs.iter().enumerate() {
            let (Some(value), Some(declared)) = (input, op.input_at(position)) else { continue };
            let loading = if kernel.direct.contains_key(&declared.name) {
                Loading::Direct
            } else if kernel.inline.contains(&declared.name) {
                Loading::Once
            } else {
                Loading::Repeated
            };
            if pass.reads.contains(&declared.name) && !op.needs_value_of(position) && !op.updates(position) {
                reads.push(self.read(op.operand_name(position), *value, loading));
            }
        }
        for &(declared, value) in &call.written {
            if lists(&pass.reads, declared) && !lists(&pass.writes, declared) {
                reads.push(self.read(declared.name.to_string(), value, Loading::Repeated));
            }
        }
        reads
    }

    fn read(&self, name: String, value: ValueId, loading: Loading) -> Read {
        let access = self.graph.access(value);
        let load = match loading {
            Loading::Direct => Formula::of(self.graph.dtype(value), TermKind::Read(access)),
            Loading::Once | Loading::Repeated => Formula::leaf(self.graph, access),
        };
        Read { name, value, loading, load }
    }

    fn writes(&self, call: &KernelCall, pass: &KernelPass) -> Vec<Write> {
        let passes = &call.choice.kernel.passes;
        let is_last = passes.last().is_some_and(|last| std::ptr::eq(last, pass)) && pass.repeat.is_none();
        let write = |(declared, value): (&TensorDecl, ValueId)| {
            let is_only_writer = call.writers_of(declared) == 1;
            let starts_filled = declared.is_zeroed || declared.updates.is_some();
            let is_written_once = is_last && is_only_writer && !starts_filled && !lists(&pass.reads, declared);
            Write {
                name: declared.name.to_string(),
                value,
                epilogue: Formula::of(self.graph.dtype(value), TermKind::Stored),
                destination: self.graph.access(value),
                is_zeroed: declared.is_zeroed,
                takes_epilogue: is_written_once,
                takes_view: is_written_once,
            }
        };
        call.written_by(pass).map(write).collect()
    }
}

impl KernelCall<'_> {
    fn written_by<'s>(&'s self, pass: &'s KernelPass) -> impl Iterator<Item = (&'s TensorDecl, ValueId)> {
        self.written.iter().copied().filter(|(declared, _)| lists(&pass.writes, declared))
    }

    fn writers_of(&self, tensor: &TensorDecl) -> usize {
        self.choice.kernel.passes.iter().filter(|pass| lists(&pass.writes, tensor)).count()
    }

    /// All that GLSL can name: the op's sizes, the pass's, `STEP`, and the tuning values.
    fn sizes(&self, pass: &KernelPass, scope: &Scope, is_one_dispatch: bool) -> Vec<NamedSize> {
        let (op, kernel) = (&self.operation.op, &self.choice.kernel);
        let Some(body) = op.kernel_op() else { return Vec::new() };
        let is_signed = |name: &str| body.signed.iter().any(|signed| signed == name);
        let size = |name: &Arc<str>, passing: Passing| {
            let value = scope.get(name)?.clone();
            Some(NamedSize { name: name.clone(), value, passing, is_signed: is_signed(name) })
        };
        let mut sizes = Vec::new();
        for Definition { name, .. } in &op.sizes {
            let is_fixed = body.fixed.iter().any(|fixed| **fixed == **name);
            sizes.extend(size(name, if is_fixed { Passing::Constant } else { Passing::Default }));
        }
        // All the iterations of a pass share one pipeline, so what may differ between them is pushed.
        let by_iteration = if pass.repeat.is_some() { Passing::Pushed } else { Passing::Default };
        sizes.extend(pass.sizes.iter().filter_map(|defined| size(&defined.name, by_iteration)));
        if !is_one_dispatch {
            sizes.extend(size(&STEP.into(), by_iteration));
        }
        let tuned = kernel.parameters.keys().chain(kernel.derived.iter().map(|defined| &defined.name));
        sizes.extend(tuned.filter_map(|name| NamedSize::of_constant(name, scope.get(name)?, is_signed(name))));
        sizes
    }
}

fn lists(names: &[String], tensor: &TensorDecl) -> bool {
    names.iter().any(|name| **name == *tensor.name)
}
