//! Renders a key: the template, and before it the declarations, library functions and accessors that it uses.

use std::sync::{Arc, OnceLock};

use foldhash::HashSet;
use serde::Serialize;
use serde_json::json;

use super::{
    BodyUsage,
    key::{Declaration, Invocation, ShaderKey, SlotNumber, Template},
    link::{Item, items, link},
    preconditions::error_at_word,
};
use crate::{
    Error, Result, Target,
    expr::{Scope, Value},
    ops::{Ops, describe_target},
    source::Source,
    template::{Line, TeraContext, glsl::is_keyword},
};

const LIBRARY: &str = "lib/library.glsl";
const ACCESSORS: &str = "generated/accessors.glsl";
const HEADER: &str = "generated/header.glsl";
const MAIN: &str = "generated/main.glsl";

/// The template alone, rendered.
#[derive(Debug)]
pub(super) struct RenderedBody {
    pub lines: Vec<Line>,
    pub usage: BodyUsage,
    /// The context's `generated`.
    pub generated: serde_json::Value,
}

/// A whole kernel.
pub(super) struct Linked {
    pub lines: Vec<Line>,
    /// The identifiers in all that the header precedes.
    pub used: HashSet<String>,
    /// The pushed parameters for which the push constants have no room.
    pub spilled: Vec<String>,
    /// The context's `header`.
    pub header: serde_json::Value,
}

#[derive(Serialize)]
struct KernelHeader<'a> {
    constants: Vec<&'a Declaration>,
    pushed: Vec<&'a Declaration>,
    spilled: Vec<&'a Declaration>,
    bindings: Vec<&'a SlotNumber>,
    slots: usize,
    wraps_grid: bool,
    wraps_main: bool,
    uses_f16: bool,
    uses_f64: bool,
}

/// Renders kernels for one target and one set of templates.
pub(super) struct Renderer {
    pub ops: Arc<Ops>,
    pub target: Value,
    push_constant_words: usize,
    /// The library, by whether it has 64-bit integers and whether it has doubles.
    libraries: [[OnceLock<Result<Vec<Item>>>; 2]; 2],
}

impl Renderer {
    pub fn new(ops: Arc<Ops>, target: &Target) -> Renderer {
        let push_constant_words = target.limits.push_constant_bytes as usize / 4;
        Renderer { ops, target: describe_target(target), push_constant_words, libraries: Default::default() }
    }

    /// `whole` is the context before projection, from which an error offers a name.
    pub fn body(&self, key: &ShaderKey, whole: &Scope) -> Result<RenderedBody> {
        let templates = &self.ops.templates;
        let functions = key.generated.functions.iter().enumerate();
        let functions = functions.map(|(place, function)| function.render(place, templates));
        let mut generated = json!(key.generated);
        generated["functions"] = json!(functions.collect::<Result<Vec<_>>>()?);
        let context_of = |scope: Scope| TeraContext::from(scope).offering(whole).with("generated", &generated);

        let mut scope = key.body.context.clone();
        for (name, Invocation { template, context }) in &key.hooks {
            if let (Template::Named(template), Some(Value::Table(hooks))) = (template, scope.get_mut("hooks")) {
                let text = templates.render_for_insertion(template, &context_of(context.clone()))?;
                *hooks = hooks.iter().cloned().chain([(name.clone().into(), text.into())]).collect();
            }
        }
        let lines = match &key.body.template {
            Template::Named(name) => templates.render(name, &context_of(scope))?,
            Template::Text(source) => templates.render_source(source, &context_of(scope))?,
        };
        Ok(RenderedBody { usage: BodyUsage::of(&lines), lines, generated })
    }

    pub fn link(&self, key: &ShaderKey, body: &RenderedBody) -> Result<Linked> {
        if body.usage.is_plain {
            let (used, spilled, header) = Default::default();
            return Ok(Linked { lines: body.lines.clone(), used, spilled, header });
        }
        self.check_use(key, body)?;
        let templates = &self.ops.templates;
        // What the generated `main` calls around the template's own.
        let mut wrapper = Vec::new();
        wrapper.extend(key.wraps_grid.then_some(["GROUP_INDEX", super::WORKING_GROUPS]).into_iter().flatten());
        wrapper.extend(key.generated.overflow_word.map(|_| "ks_report_overflow"));

        let named_buffers = Vec::from_iter(body.usage.named().filter(|word| word.ends_with("_data")));
        let context = self.context().with("generated", &body.generated).with("named_buffers", &named_buffers);
        let accessors = items(templates.render(ACCESSORS, &context)?);
        let (accessors, reached) = link(&accessors, body.usage.named().chain(wrapper.iter().copied()));
        let (library, used) = link(self.library(&reached)?, reached.iter().copied());
        let header = self.header(key, &used, !wrapper.is_empty());
        let context = context.with("header", &header);

        let own_lines = body.lines.iter().filter(|line| !line.text.trim_start().starts_with("#version")).cloned();
        let (extensions, own_lines): (Vec<Line>, Vec<Line>) =
            own_lines.partition(|line| line.text.starts_with("#extension"));
        let mut lines = templates.render(HEADER, &context)?;
        let after_version = lines.len().min(1);
        lines.splice(after_version..after_version, extensions);
        for item in library.iter().chain(&accessors) {
            let gap = || (item.lines.len() > 1).then(Line::default);
            lines.extend(gap().into_iter().chain(item.lines.iter().cloned()).chain(gap()));
        }
        lines.push(Line::default());
        lines.extend(own_lines);
        if header.wraps_main {
            lines.extend(templates.render(MAIN, &context)?);
        }
        lines.dedup_by(|next, previous| next.text.is_empty() && previous.text.is_empty());

        let spilled = header.spilled.iter().map(|declared| declared.name.clone()).collect();
        Ok(Linked { lines, spilled, header: json!(header), used: used.into_iter().map(str::to_owned).collect() })
    }

    fn header<'a>(&self, key: &'a ShaderKey, used: &HashSet<&str>, wraps_main: bool) -> KernelHeader<'a> {
        // Only Tera can name a size that is a keyword.
        let is_named = |name: &str| used.contains(name) && !is_keyword(name);
        let declarations = key.declarations.iter().filter(|declared| is_named(&declared.name));
        let (constants, mut pushed): (Vec<_>, Vec<_>) = declarations.partition(|declared| declared.literal.is_some());
        let spilled = pushed.split_off(pushed.len().min(self.push_constant_words));
        let is_used = |binding: &&SlotNumber| used.contains(slot_macro(&binding.memory).as_str());
        KernelHeader {
            constants,
            pushed,
            spilled,
            bindings: key.bindings.iter().filter(is_used).collect(),
            slots: key.slots,
            wraps_grid: key.wraps_grid,
            wraps_main,
            uses_f16: used.contains("float16_t") || used.contains("f16vec2") || used.contains("unpackHalf2x16"),
            uses_f64: used.contains("double"),
        }
    }

    /// The file that errors call `path`, which may be the key's own text.
    pub fn source_at<'a>(&'a self, key: &'a ShaderKey, path: &str) -> Option<&'a Source> {
        let own = key.body.template.source(&self.ops.templates).ok().filter(|own| own.path == path);
        own.or_else(|| self.ops.source_at(path).map(Arc::as_ref))
    }

    fn context(&self) -> TeraContext {
        TeraContext::default().with("target", &self.target)
    }

    fn library(&self, used: &HashSet<&str>) -> Result<&[Item]> {
        let mentions = |parts: &[&str]| used.iter().any(|word| parts.iter().any(|part| word.contains(part)));
        let (int64, float64) = (mentions(&["_i64", "_u64"]), mentions(&["double", "dvec", "_f64"]));
        let library = self.libraries[usize::from(int64)][usize::from(float64)].get_or_init(|| {
            let context = self.context().with("with", &json!({ "int64": int64, "float64": float64 }));
            self.ops.templates.render(LIBRARY, &context).map(items)
        });
        library.as_deref().map_err(Error::clone)
    }

    /// Refuses the misuses of accessors that GLSL would report obscurely, or not at all.
    fn check_use(&self, key: &ShaderKey, body: &RenderedBody) -> Result<()> {
        let usage = &body.usage;
        let misuse = |word: String, problem| error_at_word(body, &word, problem, |path| self.source_at(key, path));
        for name in key.generated.inputs.iter().map(|input| &input.name) {
            if let Some(word) = usage.writer_of(name) {
                return Err(misuse(word, format!("the template writes `{name}`, which is an input")));
            }
        }
        for name in key.generated.outputs.iter().filter(|output| output.computes()).map(|output| &output.name) {
            if !usage.applies_epilogue(name) {
                let problem = format!("what goes into `{name}_data` must pass through `finish_{name}`");
                return Err(misuse(format!("{name}_data"), problem));
            }
        }
        Ok(())
    }
}

/// The macro for the binding of a memory's first window. A kernel that uses the memory at all reaches it.
pub(super) fn slot_macro(memory: &str) -> String {
    format!("ks_{memory}_SLOT0")
}
