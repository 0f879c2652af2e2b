//! Runs the stages in order, from a model to a module.

mod dump;
mod needs;
mod options;
mod tasks;

use std::{
    collections::BTreeSet,
    path::Path,
    sync::{Arc, LazyLock, Mutex, PoisonError},
};

use serde_json::Value;

pub(crate) use dump::Dump;
pub use options::{Options, Precision};

use crate::{
    Error, Model, Module, Node, Result, Shader, Target,
    build::{Bindings, build},
    fuse::fuse,
    graph::Graph,
    lower::lower,
    module::Program,
    ops::Ops,
    plan::{Plan, Store, plan},
    rewrite,
    select::{Chooser, Problem, Selector},
    shader::{Shaders, beyond_shaderc},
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

/// Renders `template`, a built-in template's name or a template's own text, for `node`, and compiles it for the least
/// Vulkan 1.1 device. The keys of `ctx` join the generated context. [`Compiler::compile_shader`] does the same for any
/// target and ops.
pub fn compile_shader(node: &Node, template: &str, ctx: &Value) -> Result<Shader> {
    static DEFAULT: LazyLock<Result<Compiler>> = LazyLock::new(|| Compiler::new(Target::minimum()));
    DEFAULT.as_ref().map_err(Error::clone)?.compile_shader(node, template, ctx)
}

impl Compiler {
    /// A compiler with the built-in ops.
    pub fn new(mut target: Target) -> Result<Compiler> {
        let ops = Ops::built_in()?;
        let mut warnings = Vec::new();
        for feature in beyond_shaderc(&ops, &target) {
            target.features.remove(&feature);
            warnings.push(format!(
                "this shaderc is too old for {feature}, so slower kernels take its place; update shaderc"
            ));
        }
        Ok(Compiler { shaders: Shaders::new(&target), target, ops, warnings })
    }

    /// Adds the entries and templates in `folder`, which replace any of the same names.
    pub fn with_ops(mut self, folder: impl AsRef<Path>) -> Result<Compiler> {
        Arc::make_mut(&mut self.ops).add_folder(folder.as_ref())?;
        self.shaders.reset(&self.target);
        Ok(self)
    }

    /// Passes each kernel's SPIR-V through `hook`. What it returns is reflected and checked like any kernel.
    pub fn with_hook(mut self, hook: impl Fn(Vec<u32>) -> Result<Vec<u32>> + Send + Sync + 'static) -> Compiler {
        self.shaders.hook = Some(Box::new(hook));
        self.shaders.reset(&self.target);
        self
    }

    /// Drops debug names from the SPIR-V.
    pub fn without_names(mut self) -> Compiler {
        self.shaders.strip_names = true;
        self.shaders.reset(&self.target);
        self
    }

    /// Takes over what another compiler, of the same target and settings, has compiled.
    #[cfg(feature = "runtime")]
    pub(crate) fn with_shaders_of(mut self, other: Option<Compiler>) -> Compiler {
        other.into_iter().for_each(|other| self.shaders.take_cache(other.shaders));
        self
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
        let shader = self.shaders.compile(node, template, ctx, &self.ops, &self.target);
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
        crate::process::claim_thread_pool()?;
        let compilers = Vec::from_iter(compilers);
        let count = options.function_count();
        ensure!(count > 0, Invalid, "a dimension is given no value");
        ensure!(count <= MAX_FUNCTIONS, Limit, "the dimensions make {count} functions; the limit is {MAX_FUNCTIONS}");
        let options = &if count > 1 { options.clone().remembering_weights() } else { options.clone() };
        let (mut store, mut dump) = (Store::default(), Dump::default());
        let stale = Mutex::new(BTreeSet::new());
        let tuned =
            |problem: &Problem| match options.tuning.as_ref().map(|tuning| tuning.find(problem)).transpose()?.flatten()
            {
                Some(Err(why)) => {
                    let warning =
                        format!("ignored tuning for {}, since {why}; run `kernsmith tune` again", problem.op.name);
                    stale.lock().unwrap_or_else(PoisonError::into_inner).insert(warning);
                    Ok(None)
                }
                found => Ok(found.and_then(Result::ok).map(|(_, choice)| choice)),
            };
        for (programs, compiler) in compilers.iter().enumerate() {
            let mut functions = Vec::new();
            for (name, bindings) in options.functions() {
                report(programs * count + functions.len(), compilers.len() * count);
                log::info!("compiling the function {name:?} for the target {:?}", compiler.target.name);
                let graph = compiler.graph(model, &bindings, options)?;
                functions.push(compiler.function(graph, name, options, Some(&tuned), &mut store, &mut dump)?.function);
            }
            compiler.add_program(&mut store, functions)?;
        }
        ensure!(!store.module.programs.is_empty(), Invalid, "there is no target to compile for");
        store.module.programs.sort_by_key(|program| needs::rank(&program.needs));
        store.module.check().map_err(|error| error.within("the generated module fails its check"))?;
        let warnings = stale.into_inner().unwrap_or_else(PoisonError::into_inner).into_iter().collect();
        Ok(Compiled { module: store.module, dump, warnings })
    }

    /// The model as a typed graph, rewritten and ready for kernels.
    pub(crate) fn graph(&self, model: &Model, bindings: &Bindings, options: &Options) -> Result<Graph> {
        let graph = build(model, bindings, &self.ops)?;
        let stays_f32 = |label: &_| options.precision == Precision::F16 && options.keeps_f32(label);
        let graph = rewrite::match_patterns(graph, &self.ops, stays_f32)?;
        let graph = match options.precision {
            Precision::Original => graph,
            Precision::F16 => rewrite::halve(graph, &self.ops, |label| options.keeps_f32(label))?,
        };
        if options.no_fusion {
            return Ok(graph);
        }
        let selector = Selector::new(&self.ops, &self.target, None).with_pushed_sizes(options.push_sizes);
        let is_fast = |graph: &Graph, fused: &_| {
            selector.choose(graph, fused).is_ok_and(|choice| !choice.kernel.needs.is_empty())
        };
        let graph = rewrite::fuse_attention(graph, &self.ops, is_fast)?;
        rewrite::merge_siblings(graph, &self.ops)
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
    ) -> Result<Plan> {
        log::info!("built a graph of {} operations", graph.operations.len());
        let selector = Selector::new(&self.ops, &self.target, chooser).with_pushed_sizes(options.push_sizes);
        let graph = rewrite::cut_to_fit(graph, &self.ops, &self.target)?;
        let (mut graph, work) = selector.select(graph)?;
        let fused = fuse(&mut graph, &work, &selector, &self.ops, &self.target.limits, !options.no_fusion)?;
        let lowered = lower(&graph, fused, &self.target, options.push_sizes)?;
        log::info!("chose kernels, and fused them into {} dispatches", lowered.len());
        let (tasks, shaders) = self.tasks(&lowered, options.dump)?;
        log::info!("compiled their shaders");
        let mut plan = plan(&graph, &tasks, &self.target, options.layout, store)?;
        log::info!("planned them in {} bytes of scratch", plan.function.scratch.iter().sum::<u64>());
        if options.dump {
            let matches: String = graph.matches.iter().map(|found| format!("\n  matched {found}")).collect();
            let title = format!("function {name:?} for the target {:?}{matches}", self.target.name);
            dump.add(&title, &plan, &tasks, shaders);
        }
        plan.function.name = name;
        drop_aside((graph, work, lowered, tasks));
        Ok(plan)
    }

    pub(crate) fn add_program(&self, store: &mut Store, functions: Vec<crate::module::Function>) -> Result<()> {
        let needs = needs::least_target(&self.target, &store.module, &functions)?;
        store.module.programs.push(Program { needs, functions });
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
