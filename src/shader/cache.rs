//! The one cache of shaders. Each is rendered, and then compiled, when that is first needed.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::{
    Binary, BodyUsage, Interface, Node, Shader, Slot, SpirvHook,
    edits::{self, Edits},
    glslang,
    key::ShaderKey,
    link::identifiers,
    preconditions,
    render::{Linked, RenderedBody, Renderer, slot_macro},
};
use crate::{Result, Target, expr::Scope, ops::Ops, source::Source, spirv, template::Line};

/// The cache starts afresh at this many shaders, which bounds a long-lived compiler's memory.
const MAX_CACHED: usize = 2048;

/// What happens to each kernel's SPIR-V after shaderc.
#[derive(Clone, Default)]
pub(crate) struct Finishing {
    pub hook: Option<Arc<SpirvHook>>,
    pub strips_names: bool,
    pub edits: Edits,
}

/// Compiles shaders for one target and one set of ops.
pub(crate) struct Shaders {
    target: Target,
    finishing: Finishing,
    renderer: Renderer,
    cache: Mutex<HashMap<Arc<ShaderKey>, Arc<Cached>>>,
}

/// Each part is locked while it is made, so that threads which want one shader make it once.
struct Cached {
    key: Arc<ShaderKey>,
    body: Mutex<Option<Arc<RenderedBody>>>,
    kernel: Mutex<Option<Arc<CompiledKernel>>>,
}

/// All that the shaders of one key have in common.
#[derive(Debug)]
pub(super) struct CompiledKernel {
    pub body: Arc<RenderedBody>,
    pub binary: Binary,
    pub header: Value,
    pub lines: Vec<Line>,
    pub is_edited: bool,
    used: HashSet<String>,
    spilled: Vec<String>,
}

impl Shaders {
    pub fn new(ops: Arc<Ops>, target: &Target, finishing: Finishing) -> Shaders {
        Shaders { target: target.clone(), finishing, renderer: Renderer::new(ops, target), cache: Mutex::default() }
    }

    pub fn finishing(&self) -> &Finishing {
        &self.finishing
    }

    /// What `inspect` makes of the names that `template` uses for `node`. That needs no shaderc.
    pub fn usage<T>(&self, node: &Node, template: &str, inspect: impl FnOnce(&BodyUsage) -> T) -> Result<T> {
        let (cached, _) = self.find(node, template)?;
        Ok(inspect(&self.body(&cached, &node.context)?.usage))
    }

    pub fn compile(&self, mut node: Node, template: &str, ctx: &Value) -> Result<Shader> {
        node.complete(ctx, &self.renderer.target)?;
        let (cached, interface) = self.find(&node, template)?;
        let mut kernel = once(&cached.kernel, || self.build(&cached, &node))?;
        let mut source = cached.key.body.template.source(&self.renderer.ops.templates)?;
        if let Some(edited) = self.finishing.edits.find(&node.name, &kernel.binary.glsl) {
            (kernel, source) = (self.build_edited(&kernel, edited)?.into(), edited);
        }
        let interface = kernel.narrow(interface);
        interface.check(&kernel.binary.reflection).map_err(|error| error.within(&source.path))?;
        Ok(Shader {
            kernel,
            interface,
            node: node.name,
            scope: node.context,
            context: Default::default(),
            launch: None,
        })
    }

    fn find(&self, node: &Node, template: &str) -> Result<(Arc<Cached>, Interface)> {
        let (key, interface) = ShaderKey::new(node, template, &self.renderer.ops.templates, &self.target)?;
        let mut cache = lock(&self.cache);
        if cache.len() >= MAX_CACHED {
            cache.clear();
        }
        let empty =
            |key: &Arc<ShaderKey>| Arc::new(Cached { key: key.clone(), body: None.into(), kernel: None.into() });
        Ok((cache.entry(key.into()).or_insert_with_key(empty).clone(), interface))
    }

    fn body(&self, cached: &Cached, whole_context: &Scope) -> Result<Arc<RenderedBody>> {
        once(&cached.body, || self.renderer.body(&cached.key, whole_context))
    }

    /// `node` serves only to word errors.
    fn build(&self, cached: &Cached, node: &Node) -> Result<CompiledKernel> {
        let (key, ops) = (&*cached.key, &self.renderer.ops);
        let (source, body) = (key.body.template.source(&ops.templates)?, self.body(cached, &node.context)?);
        let Linked { lines, used, spilled, header } = self.renderer.link(key, &body)?;
        self.check_binding_count(key, &used)?;
        log::debug!("compiling {} for the node {:?}", source.path, node.name);
        let glsl = glslang::text_of(&lines);
        let source_at = |path: &str| self.renderer.source_at(key, path);
        preconditions::check(key, &body, None, source_at)?;
        let words = glslang::compile(&glsl, &self.target)
            .map_err(|log| glslang::explain(&log, &lines, glslang::offered(node, ops), source_at))?;
        let binary = self.finish(glsl, words).map_err(|error| error.within(&source.path))?;
        preconditions::check(key, &body, Some(binary.workgroup_size), source_at)?;
        Ok(CompiledKernel { body, binary, header, lines, is_edited: false, used, spilled })
    }

    fn build_edited(&self, original: &CompiledKernel, edited: &Source) -> Result<CompiledKernel> {
        let words = glslang::compile(&edited.text, &self.target)
            .map_err(|log| glslang::explain(&log, &edits::lines_of(edited, &[]), Vec::new(), |_| Some(edited)))?;
        let lines = edits::lines_of(edited, &original.lines);
        Ok(CompiledKernel {
            body: original.body.clone(),
            binary: self.finish(edited.text.clone(), words).map_err(|error| error.within(&edited.path))?,
            header: original.header.clone(),
            used: identifiers(&lines).map(str::to_owned).collect(),
            lines,
            is_edited: true,
            spilled: original.spilled.clone(),
        })
    }

    fn check_binding_count(&self, key: &ShaderKey, used: &HashSet<String>) -> Result<()> {
        let bindings = key.bindings.iter().filter(|binding| used.contains(&slot_macro(&binding.memory)));
        let count = HashSet::from_iter(bindings.map(|binding| binding.slot)).len();
        let (name, limits) = (&self.target.name, &self.target.limits);
        let (bytes, available) = (limits.storage_buffer_bytes, limits.storage_buffers as usize);
        ensure!(
            count <= available,
            Limit,
            "its operands need {count} bindings of {bytes} bytes, and the target {name} has {available}"
        );
        Ok(())
    }

    fn finish(&self, glsl: String, words: Vec<u32>) -> Result<Binary> {
        let mut words = spirv::hide_specials(words)?;
        let Finishing { hook, strips_names, .. } = &self.finishing;
        let compiled = spirv::reflect(&words)?;
        if let Some(hook) = hook {
            words = hook(words).map_err(|error| error.within("the SPIR-V hook failed"))?;
        }
        if *strips_names {
            words = spirv::strip_names(&words)?;
        }
        let mut reflection = if hook.is_some() || *strips_names { spirv::reflect(&words)? } else { compiled.clone() };
        // Push constants are filled by name, and names may be gone by now.
        for constant in &mut reflection.push_constants {
            if let Some(original) = compiled.push_constants.iter().find(|original| original.offset == constant.offset) {
                constant.name.clone_from(&original.name);
            }
        }
        self.target.check(&reflection)?;
        let [spirv::EntryPoint { workgroup_size: Some(workgroup_size), .. }] = reflection.entry_points[..] else {
            bail!(Template, "a kernel has one entry point, with a fixed workgroup size");
        };
        Ok(Binary { glsl, words: words.into(), reflection: reflection.into(), workgroup_size })
    }
}

impl CompiledKernel {
    /// Leaves in `interface` only what this kernel binds and names.
    fn narrow(&self, mut interface: Interface) -> Interface {
        let Interface { memories, slots, parameters, .. } = &mut interface;
        if self.body.usage.is_plain {
            let operands = memories.iter().enumerate().filter(|(_, memory)| memory.value.is_some());
            *slots = operands.map(|(place, _)| Slot { parts: vec![(place, 0)] }).collect();
        } else {
            for slot in slots {
                slot.parts.retain(|&(memory, _)| self.used.contains(&slot_macro(&memories[memory].name)));
            }
            parameters.retain(|parameter| self.used.contains(&parameter.name));
        }
        Interface { spilled: self.spilled.clone(), is_plain: self.body.usage.is_plain, ..interface }
    }
}

/// What `cell` holds, or else what `make` gives. A failure is not kept.
fn once<T>(cell: &Mutex<Option<Arc<T>>>, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
    let mut cell = lock(cell);
    match &*cell {
        Some(made) => Ok(made.clone()),
        None => Ok(cell.insert(Arc::new(make()?)).clone()),
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
