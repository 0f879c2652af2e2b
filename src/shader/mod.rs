//! `compile_shader`: renders a template, compiles it, reflects it, checks it against the target, and caches it.

mod glsl;
mod glslang;
mod link;
mod operands;
mod slots;

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use foldhash::HashMap;
use serde_json::{Map, Value};

pub(crate) use operands::{Memory, Number, Scalar};
pub(crate) use slots::Slot;

use crate::{
    Result, Target,
    lower::Node,
    ops::Ops,
    spirv::{self, Binding, PushConstant, Reflection},
    target::Feature,
    template::{Scope, Source, suggestion},
};

/// The cache starts afresh at this many shaders, which bounds a long-lived compiler's memory.
const MAX_CACHED: usize = 4096;

/// The pushed number of workgroups, where the grid is folded.
const FOLDED_GROUPS: &str = "ks_GROUPS";

/// Rewrites a kernel's SPIR-V.
pub(crate) type Hook = dyn Fn(Vec<u32>) -> Result<Vec<u32>> + Send + Sync;

/// A compiled kernel.
#[derive(Clone, Debug)]
pub struct Shader {
    pub(crate) binary: Arc<Binary>,
    pub(crate) context: Map<String, Value>,
    pub(crate) wiring: Wiring,
}

#[derive(Debug)]
pub(crate) struct Binary {
    pub glsl: String,
    pub words: Arc<[u32]>,
    pub reflection: Arc<Reflection>,
    pub workgroup_size: [u32; 3],
}

/// How a node's operands and sizes meet a shader's bindings and push constants.
#[derive(Clone, Debug)]
pub(crate) struct Wiring {
    pub memories: Vec<Memory>,
    /// By binding number.
    pub slots: Vec<Slot>,
    pub scalars: Vec<Scalar>,
    /// The scalars that did not fit the push constants, in a uniform buffer after the last slot.
    pub spilled: Vec<String>,
    /// Whether the template reads its place in the grid from GLSL's own variables.
    pub uses_grid: bool,
    pub is_plain: bool,
}

impl Wiring {
    /// The same wiring for another turn of a repeated pass.
    pub fn at_turn(&self, turn: usize, folded_groups: Option<u32>) -> Wiring {
        let mut wiring = self.clone();
        for scalar in &mut wiring.scalars {
            match (scalar.name.as_str(), folded_groups) {
                ("STEP", _) => scalar.value = Number::Whole(turn as i64),
                (FOLDED_GROUPS, Some(count)) => scalar.value = Number::Whole(count.into()),
                _ => {}
            }
        }
        wiring
    }
}

impl Shader {
    /// The SPIR-V module, whose entry point is `main`.
    pub fn spirv(&self) -> &[u32] {
        &self.binary.words
    }

    /// The GLSL that was compiled.
    pub fn glsl(&self) -> &str {
        &self.binary.glsl
    }

    /// The SPIR-V as text that `spirv-as` accepts.
    pub fn assembly(&self) -> Result<String> {
        spirv::disassemble(self.spirv())
    }

    /// The context that the template was rendered with.
    pub fn context(&self) -> &Map<String, Value> {
        &self.context
    }

    /// Each buffer variable, with the access that the instructions make. Several may share a binding number.
    pub fn bindings(&self) -> &[Binding] {
        &self.binary.reflection.bindings
    }

    /// The layout of the push constants.
    pub fn push_constants(&self) -> &[PushConstant] {
        &self.binary.reflection.push_constants
    }

    /// The threads in a workgroup, along each axis.
    pub fn workgroup_size(&self) -> [u32; 3] {
        self.binary.workgroup_size
    }

    /// All else that the SPIR-V says of itself.
    pub fn reflection(&self) -> &Reflection {
        &self.binary.reflection
    }
}

/// Locked while it compiles, so that threads which want one shader compile it once.
type Cached = Mutex<Option<Arc<Binary>>>;

/// Compiles shaders for one target and one set of ops.
pub(crate) struct Shaders {
    pub hook: Option<Box<Hook>>,
    pub strip_names: bool,
    renderer: glsl::Renderer,
    /// By GLSL, which with the fields above and the target is all that a binary depends on.
    cache: Mutex<HashMap<blake3::Hash, Arc<Cached>>>,
}

impl Shaders {
    pub fn new(target: &Target) -> Shaders {
        Shaders { hook: None, strip_names: false, renderer: glsl::Renderer::new(target), cache: Mutex::default() }
    }

    /// Forgets what was compiled, after a change to the ops or the settings.
    pub fn reset(&mut self, target: &Target) {
        (self.renderer, self.cache) = (glsl::Renderer::new(target), Mutex::default());
    }

    #[cfg(feature = "runtime")]
    pub fn take_cache(&mut self, other: Shaders) {
        self.cache = other.cache;
    }

    pub fn compile(&self, node: &Node, template: &str, ctx: &Value, ops: &Ops, target: &Target) -> Result<Shader> {
        node.check()?;
        let given;
        let (source, name) = match ops.templates.source(template) {
            Some(source) => (source.as_ref(), Some(template)),
            None if template.contains(['{', ';', '\n']) => {
                given = Source { path: "<template>".to_owned(), text: crate::files::plain_text(template) };
                (&given, None)
            }
            None => bail!(Template, "no template is named {template:?}{}", suggestion(template, ops.templates.names())),
        };
        let glsl::Rendered { lines, context, wiring } = self.renderer.render(node, source, name, ctx, ops, target)?;
        let glsl: String = lines.iter().flat_map(|line| [line.text.as_str(), "\n"]).collect();

        let entry = {
            let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
            if cache.len() >= MAX_CACHED {
                cache.clear();
            }
            cache.entry(blake3::hash(glsl.as_bytes())).or_default().clone()
        };
        let mut cached = entry.lock().unwrap_or_else(PoisonError::into_inner);
        let binary = match &*cached {
            Some(binary) => binary.clone(),
            None => {
                log::debug!("compiling {} for the node {:?}", source.path, node.name);
                let source_at =
                    |path: &str| if path == source.path { Some(source) } else { ops.source_at(path).map(Arc::as_ref) };
                let words = glslang::compile(&glsl, target)
                    .map_err(|log| glslang::explain(&log, &lines, offered(node, ops), source_at))?;
                let binary = self.finish(glsl, words, target).map_err(|error| error.within(&source.path))?;
                cached.insert(Arc::new(binary)).clone()
            }
        };
        wiring.check(&binary.reflection).map_err(|error| error.within(&source.path))?;
        Ok(Shader { binary, context, wiring })
    }

    fn finish(&self, glsl: String, words: Vec<u32>, target: &Target) -> Result<Binary> {
        let mut words = spirv::hide_specials(words)?;
        let compiled = spirv::reflect(&words)?;
        if let Some(hook) = &self.hook {
            words = hook(words).map_err(|error| error.within("the SPIR-V hook failed"))?;
        }
        if self.strip_names {
            words = spirv::strip_names(&words)?;
        }
        let is_changed = self.hook.is_some() || self.strip_names;
        let mut reflection = if is_changed { spirv::reflect(&words)? } else { compiled.clone() };
        // Push constants are filled by name, and names may be gone by now.
        for constant in &mut reflection.push_constants {
            let original = compiled.push_constants.iter().find(|original| original.offset == constant.offset);
            constant.name = original.map_or_else(|| constant.name.clone(), |original| original.name.clone());
        }
        target.check(&reflection)?;
        let [spirv::EntryPoint { workgroup_size: Some(workgroup_size), .. }] = reflection.entry_points[..] else {
            bail!(Template, "a kernel has one entry point, with a fixed workgroup size");
        };
        Ok(Binary { glsl, words: words.into(), reflection: reflection.into(), workgroup_size })
    }
}

/// Names that the generator would have supplied, for suggestions.
fn offered(node: &Node, ops: &Ops) -> Vec<String> {
    let loads = node.inputs.iter().flat_map(|x| ["load_", "load4_"].map(|verb| format!("{verb}{}", x.name)));
    let stores =
        node.outputs.iter().flat_map(|y| ["store_", "store4_", "finish_"].map(|verb| format!("{verb}{}", y.name)));
    let lengths = node.inputs.iter().chain(&node.outputs).map(|operand| format!("{}_LEN", operand.name));
    let indices = ["THREAD_INDEX", "GROUP_INDEX"].map(str::to_owned);
    let library = ops.templates.sources().filter(|source| source.path.starts_with("templates/lib/"));
    let words = library.flat_map(|source| source.text.split(|next: char| !next.is_alphanumeric() && next != '_'));
    let functions = words.filter(|word| word.starts_with("ks_") && !word.ends_with('_')).map(str::to_owned);
    loads.chain(stores).chain(lengths).chain(indices).chain(functions).chain(node.sizes.keys().cloned()).collect()
}

impl Wiring {
    /// Checks what the instructions really do against what the node says.
    fn check(&self, reflection: &Reflection) -> Result<()> {
        let written = |slot: &Slot| slot.parts.iter().any(|&(memory, _)| self.memories[memory].written);
        for (number, slot) in self.slots.iter().enumerate() {
            let name = &self.memories[slot.parts[0].0].name;
            ensure!(
                written(slot) || !reflection.access(number as u32).1,
                Template,
                "it writes `{name}`, which is an input"
            );
        }
        let outputs = self.memories.iter().enumerate().filter(|(_, memory)| memory.written && memory.value.is_some());
        for (place, Memory { name, .. }) in outputs.filter(|(_, memory)| !memory.windows.is_empty()) {
            let slot = self.slots.iter().position(|slot| slot.parts.contains(&(place, 0)));
            let how = if self.is_plain { format!("at binding {place}") } else { format!("with store_{name}") };
            let is_written = slot.is_some_and(|number| reflection.access(number as u32).1);
            ensure!(is_written, Template, "it never writes the output `{name}`; write it {how}");
        }
        Ok(())
    }
}

/// The features that the linked shaderc is too old to write kernels for.
pub(crate) fn beyond_shaderc(ops: &Ops, target: &Target) -> Vec<Feature> {
    static KNOWN: [OnceLock<bool>; 2] = [const { OnceLock::new() }; 2];
    let probes = [
        (Feature::CooperativeMatrix, "GL_KHR_cooperative_matrix"),
        (Feature::CooperativeMatrix2, "GL_NV_cooperative_matrix2"),
    ];
    let compiles = |extension: &str| {
        let mut scope = Scope::default();
        scope.set("extension", &extension);
        let lines = ops.templates.render("generated/probe.glsl", &scope).unwrap_or_default();
        glslang::compile(&lines.iter().flat_map(|line| [line.text.as_str(), "\n"]).collect::<String>(), target).is_ok()
    };
    let wanted = probes.into_iter().zip(&KNOWN).filter(|((feature, _), _)| target.has(*feature));
    wanted
        .filter(|((_, extension), known)| !known.get_or_init(|| compiles(extension)))
        .map(|((feature, _), _)| feature)
        .collect()
}
