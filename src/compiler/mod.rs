//! Runs the stages in order, from a model to a module.

mod decoder;
mod dump;
mod free;
mod ir_dump;
mod needs;
mod one_op;
mod options;
mod plan_file;
mod stages;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::{Arc, LazyLock, Mutex, PoisonError},
};

use serde_json::Value;

pub(crate) use dump::Dump;
#[cfg(feature = "runtime")]
pub(crate) use free::FreeRegion;
pub(crate) use free::{FreeDims, Tracer};
pub(crate) use ir_dump::IrDump;
pub(crate) use needs::least_target;
pub use options::{Options, Precision};
pub(crate) use plan_file::{PLAN_FILE, fingerprint};
#[cfg(feature = "runtime")]
pub(crate) use stages::StageGraph;

use crate::{
    Error, Model, Module, Node, Result, Shader, Target,
    build::{Bindings, Blocked, build, built_in_ops},
    fuse::fuse,
    ir::{Graph, Memo, ValueId},
    launch::Launcher,
    lower::{Scheduled, Store, lower, schedule},
    module::{FreeFunction, Function, Program, Region},
    ops::Ops,
    passes::{self, LEGALISE, OPTIMISE, PassContext},
    plan::{Spill, plan, verify},
    select::{Chooser, Problem},
    shader::{Finishing, Shaders, beyond_shaderc, while_starting},
};

/// The most functions in a module.
pub(crate) const MAX_FUNCTIONS: usize = 4096;

/// A target, the ops, and the shaders compiled so far. It can be shared between threads.
///
/// ```
/// use kernsmith::{Compiler, Model, Options, Target};
///
/// let model = Model::open("examples/classifier.json")?;
/// let module = Compiler::new(Target::minimum())?.compile(&model, &Options::new())?.into_module();
/// # Ok::<(), kernsmith::Error>(())
/// ```
pub struct Compiler {
    target: Target,
    pub(crate) ops: Arc<Ops>,
    shaders: Shaders,
    warnings: Vec<String>,
}

/// A module, and how it was made.
#[derive(Debug)]
pub struct Compiled {
    module: Module,
    pub(crate) dump: Dump,
    warnings: Vec<String>,
}

/// A graph of fixed sizes, planned.
pub(crate) struct FixedFunction {
    pub function: Function,
    /// Where each of the graph's tensors lies.
    pub places: BTreeMap<ValueId, Region>,
}

/// What the functions of one compilation share.
pub(crate) struct Sink<'a> {
    pub chooser: Option<&'a Chooser<'a>>,
    pub store: &'a mut Store,
    pub dump: &'a mut Dump,
}

/// A program's functions.
#[derive(Default)]
pub(crate) struct Functions {
    pub fixed: Vec<Function>,
    pub free: Vec<FreeFunction>,
}

/// Renders `template`, a built-in template's name or a template's own text, for `node`, and compiles it for the least
/// Vulkan 1.1 device. The keys of `ctx` join the generated context. [`Compiler::compile_shader`] does the same for any
/// target and ops.
pub fn compile_shader(node: &Node, template: &str, ctx: &Value) -> Result<Shader> {
    static DEFAULT: LazyLock<Result<Compiler>> = LazyLock::new(|| Compiler::new(Target::minimum()));
    DEFAULT.as_ref().map_err(Error::clone)?.compile_shader(node, template, ctx)
}

impl Compiler {
    /// A compiler with the built-in ops.
    pub fn new(target: Target) -> Result<Compiler> {
        Ok(Compiler::of(while_starting(&target, built_in_ops)?, target))
    }

    /// A compiler with these ops, for any target.
    pub(crate) fn of(ops: Arc<Ops>, mut target: Target) -> Compiler {
        let mut warnings = Vec::new();
        for feature in beyond_shaderc(&ops, &target) {
            target.features.remove(&feature);
            warnings.push(format!(
                "this shaderc is too old for {feature}, so slower kernels take its place; update shaderc"
            ));
        }
        Compiler { shaders: Shaders::new(ops.clone(), &target, Finishing::default()), target, ops, warnings }
    }

    /// Adds the entries and templates in `folder`, which replace any of the same names.
    pub fn with_ops(mut self, folder: impl AsRef<Path>) -> Result<Compiler> {
        Arc::make_mut(&mut self.ops).add_folder(folder.as_ref())?;
        Ok(self.with_new_shaders(|_| ()))
    }

    /// Passes each kernel's SPIR-V through `hook`. What it returns is reflected and checked like any kernel.
    pub fn with_hook(self, hook: impl Fn(Vec<u32>) -> Result<Vec<u32>> + Send + Sync + 'static) -> Compiler {
        self.with_new_shaders(|finishing| finishing.hook = Some(Arc::new(hook)))
    }

    /// Drops debug names from the SPIR-V.
    pub fn without_names(self) -> Compiler {
        self.with_new_shaders(|finishing| finishing.strips_names = true)
    }

    /// Takes these edits in place of the GLSL that it generates.
    #[cfg(feature = "runtime")]
    pub(crate) fn with_edits(self, edits: crate::shader::Edits) -> Compiler {
        self.with_new_shaders(|finishing| finishing.edits = edits)
    }

    /// Adds an op that is in no folder.
    #[cfg(feature = "runtime")]
    pub(crate) fn with_inline_op(mut self, op: &crate::ops::InlineOp) -> Result<Compiler> {
        Arc::make_mut(&mut self.ops).add_inline(op)?;
        Ok(self.with_new_shaders(|_| ()))
    }

    /// A cache serves one set of ops and settings, so a change starts another.
    fn with_new_shaders(self, change: impl FnOnce(&mut Finishing)) -> Compiler {
        let mut finishing = self.shaders.finishing().clone();
        change(&mut finishing);
        Compiler { shaders: Shaders::new(self.ops.clone(), &self.target, finishing), ..self }
    }

    /// Another compiler for the same target and ops.
    #[cfg(feature = "runtime")]
    pub(crate) fn with_empty_cache(&self) -> Compiler {
        let shaders = Shaders::new(self.ops.clone(), &self.target, self.shaders.finishing().clone());
        Compiler { target: self.target.clone(), ops: self.ops.clone(), shaders, warnings: self.warnings.clone() }
    }

    /// The target that kernels are chosen for and checked against.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// What is amiss with this compiler, without stopping it.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// As [`compile_shader`], for this compiler's target and with its templates.
    pub fn compile_shader(&self, node: &Node, template: &str, ctx: &Value) -> Result<Shader> {
        let shader = self.shaders.compile(node.clone(), template, ctx);
        shader.map_err(|error| error.within(format!("node {:?}", node.name)))
    }

    /// Compiles `model` into a module for this compiler's target.
    pub fn compile(&self, model: &Model, options: &Options) -> Result<Compiled> {
        Compiler::compile_for_each([self], model, options)
    }

    /// Compiles `model` into one module with a program for each compiler's target, over shared weights.
    pub fn compile_for_each<'a>(
        compilers: impl IntoIterator<Item = &'a Compiler>,
        model: &Model,
        options: &Options,
    ) -> Result<Compiled> {
        Compiler::compile_reporting(compilers, model, options, |_, _| ())
    }

    /// `report` hears how many functions are done, and of how many.
    pub(crate) fn compile_reporting<'a>(
        compilers: impl IntoIterator<Item = &'a Compiler>,
        model: &Model,
        options: &Options,
        report: impl Fn(usize, usize),
    ) -> Result<Compiled> {
        let compilers = Vec::from_iter(compilers);
        if let Some(context) = options.decoder {
            return decoder::compile(&compilers, model, options, context, report);
        }
        let options = if options.has_cuts() { options.clone().listing_ranges() } else { options.clone() };
        let count = options.function_count();
        ensure!(count > 0, Invalid, "a dimension is given no value");
        ensure!(count <= MAX_FUNCTIONS, Limit, "the dimensions make {count} functions; the limit is {MAX_FUNCTIONS}");
        let (memo, mut done) = (options.memo().or_new(), 0);
        Compiler::assemble(&compilers, &options, |compiler, sink| {
            let mut functions = Functions::default();
            for (name, mut bindings) in options.functions() {
                report(done, compilers.len() * count);
                log::info!("compiling the function {name:?} for the target {:?}", compiler.target.name);
                let dims = &options.free_dims(model, &bindings)?;
                if count > 1 || !dims.dims.is_empty() {
                    bindings.memo = memo.clone();
                }
                let tracer =
                    Tracer { compiler, model, options: &options, name: &name, bindings: &bindings, free: dims };
                match tracer.add_function(&mut functions, sink) {
                    Err(error) if options.allows_stages() && error.source_as::<Blocked>().is_some() => {
                        functions.free.extend(stages::staged_functions(&tracer, &error, sink)?);
                    }
                    whole => whole?,
                }
                done += 1;
            }
            Ok(functions)
        })
    }

    /// A module with a program of `functions` for each compiler's target.
    pub(crate) fn assemble(
        compilers: &[&Compiler],
        options: &Options,
        mut functions: impl FnMut(&Compiler, &mut Sink) -> Result<Functions>,
    ) -> Result<Compiled> {
        crate::process::claim_thread_pool()?;
        let (mut store, mut dump) = (Store::default(), Dump::default());
        let stale = Mutex::new(BTreeSet::new());
        let tuned =
            |problem: &Problem| match options.tuning.as_ref().map(|tuning| tuning.find(problem)).transpose()?.flatten()
            {
                Some(Err(why)) => {
                    let warning = format!(
                        "ignored tuning for {}, since {why}; run `kernsmith tune` again",
                        problem.operation.op.name
                    );
                    stale.lock().unwrap_or_else(PoisonError::into_inner).insert(warning);
                    Ok(None)
                }
                found => Ok(found.and_then(Result::ok).map(|(_, choice)| choice)),
            };
        for compiler in compilers {
            let sink = &mut Sink { chooser: Some(&tuned), store: &mut store, dump: &mut dump };
            let Functions { fixed, free } = functions(compiler, sink)?;
            compiler.add_program(&mut store, fixed, free)?;
        }
        ensure!(!store.module.programs.is_empty(), Invalid, "there is no target to compile for");
        store.module.programs.sort_by_key(|program| needs::rank(&program.needs));
        store.module.drop_unused();
        verify(&store.module).map_err(|error| error.within("the generated module fails its check"))?;
        let warnings = stale.into_inner().unwrap_or_else(PoisonError::into_inner).into_iter().collect();
        Ok(Compiled { module: store.module, dump, warnings })
    }

    /// The model as a typed graph, optimised.
    pub(crate) fn graph(&self, model: &Model, bindings: &Bindings, options: &Options) -> Result<Graph> {
        let mut graph = build(model, bindings, &self.ops)?;
        graph.title = format!("for the target {:?}", self.target.name);
        bindings.dims.iter().for_each(|(name, value)| graph.title += &format!(", {name:?} = {value}"));
        options.observe(ir_dump::BUILD, &graph);
        if cfg!(debug_assertions) {
            graph.verify().map_err(|error| error.within("as it was built"))?;
        }
        passes::run(OPTIMISE, graph, &self.pass_context(options, None), |pass, graph| options.observe(pass, graph))
    }

    /// The graph with a kernel for each operation.
    pub(crate) fn legalise(&self, graph: Graph, options: &Options, chooser: Option<&Chooser>) -> Result<Graph> {
        passes::run(LEGALISE, graph, &self.pass_context(options, chooser), |pass, graph| options.observe(pass, graph))
    }

    fn pass_context<'a>(&'a self, options: &'a Options, chooser: Option<&'a Chooser<'a>>) -> PassContext<'a> {
        PassContext {
            ops: &self.ops,
            target: &self.target,
            halves: options.precision == Precision::F16,
            keep_f32: &options.keep_f32,
            fuses: !options.no_fusion,
            pushes_sizes: options.push_sizes,
            chooser,
        }
    }

    /// Chooses, fuses, compiles and plans the kernels of one graph.
    pub(crate) fn function(
        &self,
        graph: Graph,
        name: String,
        options: &Options,
        chooser: Option<&Chooser>,
        store: &mut Store,
        dump: &mut Dump,
    ) -> Result<FixedFunction> {
        self.lower_graph(graph, options, &|| Ok(()), &mut Sink { chooser, store, dump }, |scheduled, matches, sink| {
            let (values, limits) = (scheduled.sizes.evaluate(&[]), &self.target.limits);
            let spill = Spill::ToWeights(&mut |bytes| sink.store.weight(&bytes.into(), &Memo::default()));
            let plan = plan(&scheduled.schedule, &values, limits, options.layout, spill)?;
            log::info!("planned them in {} bytes of scratch", plan.function.scratch.iter().sum::<u64>());
            if options.dump {
                let title = format!("function {name:?} for the target {:?}{matches}", self.target.name);
                sink.dump.add_fixed(&title, &name, &plan, &scheduled, &self.target, &sink.store.module);
            }
            let places = scheduled.values.iter().zip(plan.places).filter_map(|(&value, place)| Some((value, place?)));
            Ok(FixedFunction { function: Function { name, ..plan.function }, places: places.collect() })
        })
    }

    /// What `finish` makes of the graph's schedule, and of a line for each pattern that matched. `check_symbols` may
    /// stop this before the slow steps, and before anything is stored.
    fn lower_graph<T>(
        &self,
        graph: Graph,
        options: &Options,
        check_symbols: &dyn Fn() -> Result<()>,
        sink: &mut Sink,
        finish: impl FnOnce(Scheduled, &str, &mut Sink) -> Result<T>,
    ) -> Result<T> {
        log::info!("built a graph of {} operations", graph.operations.len());
        let graph = self.legalise(graph, options, sink.chooser)?;
        let launcher = Launcher::new(&graph, &self.ops, &self.shaders, &self.target, options.push_sizes);
        let launches = fuse(&graph, &launcher, &self.target.limits, !options.no_fusion)?;
        log::info!("chose kernels, and fused them into {} launches", launches.len());
        check_symbols()?;
        let compiled = lower(&graph, &launches, &self.shaders)?;
        log::info!("compiled their shaders");
        check_symbols()?;
        let matches: String = graph.matches.iter().map(|found| format!("\n  matched {found}")).collect();
        let finished = finish(schedule(&graph, &compiled, sink.store)?, &matches, sink);
        drop_aside((graph, launches, compiled));
        finished
    }

    pub(crate) fn add_program(
        &self,
        store: &mut Store,
        functions: Vec<Function>,
        free_functions: Vec<FreeFunction>,
    ) -> Result<()> {
        let mut program = Program { needs: self.target.clone(), functions, free_functions };
        program.needs = needs::least_target(&store.module, &program)?;
        store.module.programs.push(program);
        Ok(())
    }
}

/// Frees `garbage` on another thread, as that would take a tenth of the time of a session's new shape. One of rayon's
/// own threads frees it at once, since a job that it spawns may wait behind any amount of its caller's work.
fn drop_aside(garbage: impl Send + 'static) {
    if rayon::current_thread_index().is_none() {
        rayon::spawn(move || drop(garbage));
    }
}

impl Compiled {
    /// The module.
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// What was amiss without stopping it, such as stale tuning.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The module, without the sources.
    pub fn into_module(self) -> Module {
        self.module
    }

    /// With [`Options::keep_sources`]: each dispatch's shader, under a name made from its node's.
    pub fn kernels(&self) -> impl Iterator<Item = (&str, &Shader)> {
        self.dump.kernels.iter().map(|(name, shader)| (name.as_str(), shader))
    }

    /// With [`Options::keep_sources`]: the dispatches, what fused into each, their bindings, and the barriers.
    pub fn plan(&self) -> &str {
        &self.dump.plan
    }
}
