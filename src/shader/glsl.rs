//! Renders a template, and puts before it the declarations, library functions and accessors that it uses.

use std::sync::{Arc, OnceLock};

use foldhash::HashSet;
use serde_json::{Map, Value, json};

use super::{
    FOLDED_GROUPS, Number, Scalar, Slot, Wiring,
    link::{Item, defined_name, identifiers, items, link},
    operands::{Operands, literal},
    slots,
};
use crate::{
    DType, Result, Target,
    graph::View,
    lower::Node,
    ops::{Ops, describe, describe_attrs},
    select::describe_target,
    template::{Cache, Line, Scope, Source, Weigh},
    tensor::Scalar as Element,
};

const LIBRARY: &str = "lib/library.glsl";
const ACCESSORS: &str = "generated/accessors.glsl";
const HEADER: &str = "generated/header.glsl";
/// Built-in variables that tell a workgroup's place only while the grid is not folded.
const GRID_VARIABLES: [&str; 3] = ["gl_GlobalInvocationID", "gl_WorkGroupID", "gl_NumWorkGroups"];

pub(super) struct Rendered {
    pub lines: Vec<Line>,
    pub context: Map<String, Value>,
    pub wiring: Wiring,
}

/// A rendered template with all that it reaches, but for the header, where sizes have their values.
struct Linked {
    extensions: Vec<Line>,
    /// The library's functions and the accessors.
    support: Vec<Line>,
    body: Vec<Line>,
    /// The identifiers in all of these.
    used: HashSet<String>,
    uses_grid: bool,
}

impl Weigh for Arc<Linked> {
    fn bytes(&self) -> usize {
        self.support.bytes() + self.body.bytes()
    }
}

/// Renders kernels for one target and one set of templates.
pub(super) struct Renderer {
    described_target: Value,
    /// The library, by whether it has 64-bit integers and whether it has doubles.
    libraries: [[OnceLock<Vec<Item>>; 2]; 2],
    /// Both by what their templates read, which equal layers and near shapes have in common.
    linked: Cache<Arc<Linked>, 32>,
    headers: Cache<Vec<Line>, 4>,
}

impl Renderer {
    pub fn new(target: &Target) -> Renderer {
        let (libraries, linked, headers) = Default::default();
        Renderer { described_target: describe_target(target), libraries, linked, headers }
    }

    pub fn render(
        &self,
        node: &Node,
        source: &Source,
        name: Option<&str>,
        ctx: &Value,
        ops: &Ops,
        target: &Target,
    ) -> Result<Rendered> {
        let (operands, generated) = Operands::new(node, ops, target)?;
        let mut context = self.context(node, ctx)?;
        context.insert("generated".into(), generated);
        let mut scope = Scope::of(&context);
        let templates = &ops.templates;
        let outline = name.map_or_else(|| Ok(templates.outline_of(source)), |name| templates.outline(name).cloned())?;
        let render_body =
            || name.map_or_else(|| templates.render_source(source, &scope), |name| templates.render(name, &scope));
        let Operands { memories, mut scalars, .. } = operands;

        if outline.is_plain {
            let lines = render_body()?;
            let bound = memories.iter().enumerate().filter(|(_, memory)| memory.value.is_some());
            let slots = bound.map(|(place, _)| Slot { parts: vec![(place, 0)] }).collect();
            let uses_grid = reads_grid(&lines);
            let wiring = Wiring { memories, slots, scalars, spilled: Vec::new(), uses_grid, is_plain: true };
            return Ok(Rendered { lines, context, wiring });
        }
        let is_folded = node.folded_groups.is_some();
        // What the generated `main` calls around the template's own.
        let mut wrapper = Vec::new();
        wrapper.extend(is_folded.then_some("GROUP_INDEX"));
        wrapper.extend(node.checks_overflow().then_some("ks_report_overflow"));
        let mut key = vec![u8::from(is_folded), u8::from(name.is_some())];
        key.extend(blake3::hash(name.unwrap_or(&source.text).as_bytes()).as_bytes());
        outline.reads.write_key(&scope, &mut key);
        templates.outline(ACCESSORS)?.reads.write_key(&scope, &mut key);
        let linked = self.linked.get(&key, || self.link(render_body()?, &wrapper, &scope, ops).map(Arc::new))?;
        let Linked { extensions, support, body, used, uses_grid } = &*linked;
        check_use(node, body, used, ops)?;

        let is_used = |place: &usize| used.contains(format!("ks_{}_SLOT0", memories[*place].name).as_str());
        let slots = slots::assign(&memories, &Vec::from_iter((0..memories.len()).filter(is_used)), target)?;
        let tuned = ctx
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(name, _)| name.starts_with(|c: char| c.is_ascii_uppercase()));
        scalars.extend(tuned.filter_map(|(name, value)| {
            Some(Scalar { name: name.clone(), value: Number::Whole(value.as_i64()?), pushed: false })
        }));
        scalars.retain(|scalar| used.contains(scalar.name.as_str()));
        scalars.extend(node.folded_groups.map(|count| Scalar {
            name: FOLDED_GROUPS.into(),
            value: Number::Whole(count.into()),
            pushed: true,
        }));

        let declarations = scalars.iter().map(declaration).collect::<Result<Vec<_>>>()?;
        let by_kind =
            |pushed: bool| scalars.iter().zip(&declarations).filter(move |(scalar, _)| scalar.pushed == pushed);
        let room = target.limits.push_constant_bytes as usize / 4;
        let bindings = slots.iter().enumerate().flat_map(|(number, slot)| {
            let memories = &memories;
            slot.parts.iter().map(
                move |&(memory, window)| json!({ "memory": memories[memory].name, "window": window, "slot": number }),
            )
        });
        let header = json!({
            "constants": Vec::from_iter(by_kind(false).map(|(_, declared)| declared)),
            "pushed": Vec::from_iter(by_kind(true).take(room).map(|(_, declared)| declared)),
            "spilled": Vec::from_iter(by_kind(true).skip(room).map(|(_, declared)| declared)),
            "bindings": Vec::from_iter(bindings),
            "slots": slots.len(),
            "is_folded": is_folded,
            "wraps_main": !wrapper.is_empty(),
            "uses_f16": used.contains("float16_t") || used.contains("f16vec2") || used.contains("unpackHalf2x16"),
            "uses_f64": used.contains("double"),
        });
        let spilled = by_kind(true).skip(room).map(|(scalar, _)| scalar.name.clone()).collect();
        scope.set("header", &header);
        context.insert("header".into(), header);

        let mut key = Vec::new();
        templates.outline(HEADER)?.reads.write_key(&scope, &mut key);
        let mut lines = self.headers.get(&key, || templates.render(HEADER, &scope))?;
        lines.splice(1.min(lines.len())..1.min(lines.len()), extensions.iter().cloned());
        lines.extend(support.iter().cloned());
        lines.extend(body.iter().cloned());
        if !wrapper.is_empty() {
            lines.extend(templates.render("generated/main.glsl", &scope)?);
        }
        lines.dedup_by(|next, previous| next.text.is_empty() && previous.text.is_empty());
        Ok(Rendered {
            lines,
            context,
            wiring: Wiring { memories, slots, scalars, spilled, uses_grid: *uses_grid, is_plain: false },
        })
    }

    fn link(&self, mut body: Vec<Line>, wrapper: &[&str], scope: &Scope, ops: &Ops) -> Result<Linked> {
        body.retain(|line| !line.text.trim_start().starts_with("#version"));
        let (extensions, body): (Vec<Line>, Vec<Line>) =
            body.into_iter().partition(|line| line.text.starts_with("#extension"));
        let own: HashSet<&str> = body.iter().filter_map(|line| defined_name(&line.text)).collect();
        let roots = || identifiers(&body).filter(|word| !own.contains(word)).chain(wrapper.iter().copied());

        let mut scope = scope.clone();
        scope.set("named_buffers", &Vec::from_iter(roots().filter(|word| word.ends_with("_data"))));
        let accessors = items(ops.templates.render(ACCESSORS, &scope)?);
        let (accessors, reached) = link(&Vec::from_iter(&accessors), roots());
        let library = self.library(ops, &reached)?;
        let (library, used) = link(&Vec::from_iter(library), reached.iter().copied());

        let (blank, mut support) = (Line { text: String::new(), origin: None }, Vec::new());
        for item in library.iter().chain(&accessors) {
            let gap = || (item.lines.len() > 1).then(|| blank.clone());
            support.extend(gap().into_iter().chain(item.lines.iter().cloned()).chain(gap()));
        }
        support.push(blank);
        let used = used.into_iter().map(str::to_owned).collect();
        Ok(Linked { extensions, support, uses_grid: reads_grid(&body), body, used })
    }

    fn context(&self, node: &Node, ctx: &Value) -> Result<Map<String, Value>> {
        let mut context = Map::new();
        context.insert("op".into(), node.op.clone().into());
        context.insert("attrs".into(), describe_attrs(&node.attrs, [])?);
        for operand in node.inputs.iter().chain(&node.outputs) {
            let whole = View::whole(operand.ty.len());
            let view = operand.memory.as_ref().map_or(&whole, |(access, _)| &access.view);
            context.insert(operand.name.clone(), json!(describe(&operand.name, &operand.ty, view)));
        }
        // An input that was copied for the kernel is described above as the kernel finds it.
        context.extend(node.context.to_json());
        context.extend(node.sizes.clone());
        context.insert("target".into(), self.described_target.clone());
        ensure!(ctx.is_object() || ctx.is_null(), Invalid, "the context must be a JSON object, not {ctx}");
        for (key, value) in ctx.as_object().into_iter().flatten() {
            let is_free = context.insert(key.clone(), value.clone()).is_none() && key != "generated" && key != "header";
            ensure!(is_free, Invalid, "the context's key {key:?} clashes with a generated one; rename it");
        }
        Ok(context)
    }

    fn library(&self, ops: &Ops, used: &HashSet<&str>) -> Result<&Vec<Item>> {
        let mentions = |parts: &[&str]| used.iter().any(|word| parts.iter().any(|part| word.contains(part)));
        let (int64, float64) = (mentions(&["_i64", "_u64"]), mentions(&["double", "dvec", "_f64"]));
        let cell = &self.libraries[usize::from(int64)][usize::from(float64)];
        if let Some(library) = cell.get() {
            return Ok(library);
        }
        let mut scope = Scope::default();
        scope.set("target", &self.described_target);
        scope.set("with", &json!({ "int64": int64, "float64": float64 }));
        let library = items(ops.templates.render(LIBRARY, &scope)?);
        Ok(cell.get_or_init(|| library))
    }
}

fn reads_grid(body: &[Line]) -> bool {
    identifiers(body).any(|word| GRID_VARIABLES.contains(&word))
}

fn declaration(scalar: &Scalar) -> Result<Value> {
    let (glsl, value) = match scalar.value {
        Number::Whole(value) => {
            let fits = (i32::MIN.into()..=u32::MAX.into()).contains(&value);
            ensure!(fits, Limit, "the size `{}` is {value}, past what 32 bits hold", scalar.name);
            ("uint", literal(DType::U32, Element::Int(value.into())))
        }
        Number::Float(value) => ("float", literal(DType::F32, Element::Float(value.into()))),
        Number::Offset(_) => ("uint", String::new()),
    };
    Ok(json!({ "glsl": glsl, "name": scalar.name, "literal": (!scalar.pushed).then_some(value) }))
}

/// Refuses the misuses of accessors that GLSL would report obscurely, or not at all.
fn check_use(node: &Node, body: &[Line], used: &HashSet<String>, ops: &Ops) -> Result<()> {
    let refuse = |word: String, problem: String| {
        let line = body.iter().find(|line| identifiers(std::slice::from_ref(line)).any(|found| found == word));
        let origin = line.map(|line| line.origin.as_ref().and_then(|(path, line)| Some((ops.source_at(path)?, *line))));
        match origin {
            Some(Some((source, line))) => Err(source.error(line, problem)),
            Some(None) => Err(error!(Template, "{problem}")),
            None => Ok(()),
        }
    };
    for name in node.inputs.iter().map(|input| &input.name) {
        for verb in ["store", "store4", "atomic_add", "atomic_min", "atomic_max"] {
            let word = format!("{verb}_{name}");
            if used.contains(word.as_str()) {
                refuse(word, format!("the template writes `{name}`, which is an input"))?;
            }
        }
    }
    for name in node.outputs.iter().filter(|output| output.formula.terms.len() > 1).map(|output| &output.name) {
        if used.contains(format!("{name}_data").as_str()) && !used.contains(format!("finish_{name}").as_str()) {
            refuse(format!("{name}_data"), format!("what goes into `{name}_data` must pass through `finish_{name}`"))?;
        }
    }
    Ok(())
}
