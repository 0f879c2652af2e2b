//! What a [`Kernel`] is made from, and the entry of `ops.def` that says the same.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{CallOptions, Kernel};
use crate::{
    DType, Device, Result, files,
    ops::{InlineOp, check_name},
    source::Source,
};

/// The sizes that an example gives to named axes, in turn, and its shape where none is declared.
const EXAMPLE_SIZES: [usize; 6] = [5, 33, 7, 3, 11, 2];
const EXAMPLE_SHAPE: [usize; 2] = [3, 67];

pub(super) type Printer = dyn Fn(&str) + Send + Sync;

/// How to make a [`Kernel`]. [`Kernel::define`] starts one.
#[derive(Clone)]
#[must_use]
pub struct KernelOptions {
    pub(super) name: String,
    template: String,
    pub(super) inputs: Vec<Parameter>,
    pub(super) outputs: Vec<Parameter>,
    context: Value,
    /// `threads` or `groups`, and its expression.
    grid: Option<(&'static str, String)>,
    entry: String,
    pub(super) device: Option<Device>,
    pub(super) printer: Option<Arc<Printer>>,
}

/// An input or an output, as in `x`, `x: f32` or `x: f32[M, 4]`.
#[derive(Clone)]
pub(super) struct Parameter {
    pub name: String,
    /// All that follows the colon.
    pub declared: Option<String>,
}

impl KernelOptions {
    pub(super) fn new(template: String) -> KernelOptions {
        let (inputs, outputs, context, grid, entry, device, printer) = Default::default();
        KernelOptions { name: "kernel".to_owned(), template, inputs, outputs, context, grid, entry, device, printer }
    }

    /// Names it in errors, and as an op in models, where `domain.Type` serves nodes of that domain and type.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Adds an input: `x` takes any tensor, `x: f32|f16` those types, and `x: float[M, 4]` such a shape too. An axis's
    /// name is a size in GLSL, and axes of one name must be equal.
    pub fn input(mut self, declaration: &str) -> Self {
        self.inputs.push(Parameter::new(declaration));
        self
    }

    /// Adds an output. `y` is like the first input, unless a call says otherwise. In `y: x.type[M, 2 * N]`, the type
    /// and the axes are expressions.
    pub fn output(mut self, declaration: &str) -> Self {
        self.outputs.push(Parameter::new(declaration));
        self
    }

    /// The keys of this object join the template's context. Integers with capital names are constants in GLSL too.
    pub fn context(self, context: Value) -> Self {
        Self { context, ..self }
    }

    /// An expression for the number of threads, where a call gives none. By default, the first output's length.
    pub fn threads(self, expression: impl Into<String>) -> Self {
        Self { grid: Some(("threads", expression.into())), ..self }
    }

    /// As [`threads`](Self::threads), for the number of workgroups or a list of up to three.
    pub fn groups(self, expression: impl Into<String>) -> Self {
        Self { grid: Some(("groups", expression.into())), ..self }
    }

    /// More keys of its entry in `ops.def`, as TOML, such as `outputs.y.zeroed = true`.
    pub fn entry(self, keys: impl Into<String>) -> Self {
        Self { entry: keys.into(), ..self }
    }

    /// Runs on this device, in place of the best.
    pub fn device(self, device: Device) -> Self {
        Self { device: Some(device), ..self }
    }

    /// Runs each call under the sanitiser first, whose finding is then an error. `print` gets the lines of `ks_print`.
    pub fn debug(self, print: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { printer: Some(Arc::new(print)), ..self }
    }

    /// Checks the declarations and the template's Tera. Its GLSL is compiled by the first call.
    pub fn build(self) -> Result<Kernel> {
        Kernel::new(self)
    }

    /// The op that it is, where `call` has the last word on its outputs and its grid.
    pub(super) fn op(&self, call: &CallOptions) -> Result<InlineOp> {
        ensure!(!self.outputs.is_empty(), Invalid, "a kernel needs an output");
        let path = format!("<{}>", self.name);
        let mut entry = json!({
            "inputs": Vec::from_iter(self.inputs.iter().map(|input| &input.name)),
            "types": {}, "require": [], "sizes": {}, "fixed": [], "signed": [], "outputs": {}, "example": {},
            "kernels": [{ "template": path, "let": {} }],
        });
        let mut names = Vec::from_iter(self.inputs.iter().chain(&self.outputs).map(|operand| operand.name.as_str()));
        names.extend(self.context.as_object().into_iter().flat_map(|context| context.keys().map(String::as_str)));
        for (place, name) in names.iter().enumerate() {
            check_name(name).map_err(|problem| error!(Invalid, "{problem}"))?;
            ensure!(!names[..place].contains(name), Invalid, "`{name}` names two of its operands and context's keys");
        }
        let values = self.add_context(&mut entry)?;
        self.add_inputs(&mut entry)?;
        self.add_outputs(&mut entry, call)?;
        if let Some((key, expression)) = call.grid.as_ref().or(self.grid.as_ref()) {
            entry["kernels"][0][key] = expression.as_str().into();
        }
        let more = toml::from_str(&files::plain_text(&self.entry));
        merge(&mut entry, more.map_err(|cause| error!(Invalid, "its entry is not TOML").caused_by(cause))?);

        let text =
            toml::to_string(&entry).map_err(|cause| error!(Internal, "its entry is no TOML").caused_by(cause))?;
        Ok(InlineOp {
            name: self.name.clone(),
            entry: Source { path: format!("<the entry of {}>", self.name), text }.into(),
            template: Source { path, text: files::plain_text(&self.template) }.into(),
            values,
        })
    }

    /// Constants of GLSL become sizes, so that shapes can name them. Returns the other values.
    fn add_context(&self, entry: &mut Value) -> Result<Vec<(String, crate::expr::Value)>> {
        let context = &self.context;
        ensure!(context.is_object() || context.is_null(), Invalid, "the context must be a JSON object, not {context}");
        let mut values = Vec::new();
        for (name, value) in context.as_object().into_iter().flatten() {
            match value.as_i64().filter(|_| name.starts_with(|first: char| first.is_ascii_uppercase())) {
                Some(number) => {
                    entry["sizes"][name] = number.into();
                    push(&mut entry["fixed"], name.as_str().into());
                    if number < 0 {
                        push(&mut entry["signed"], name.as_str().into());
                    }
                }
                None => {
                    entry["kernels"][0]["let"][name] = 0.into();
                    values.push((name.clone(), value.into()));
                }
            }
        }
        Ok(values)
    }

    fn add_inputs(&self, entry: &mut Value) -> Result<()> {
        // By name: the input and the axis that first have it.
        let mut named = IndexMap::new();
        for input @ Parameter { name, .. } in &self.inputs {
            let (types, axes) = input.type_and_axes()?;
            entry["types"][name] = types.unwrap_or("any").into();
            let mut example = Vec::from(EXAMPLE_SHAPE);
            if let Some(axes) = axes {
                let axes = Vec::from_iter(axes.split(',').map(str::trim).filter(|axis| !axis.is_empty()));
                let must = format!("`{name}` must be {}", input.declared.as_deref().unwrap_or_default());
                let mut require = |that: String, why: String| {
                    push(&mut entry["require"], json!({ "that": that, "else": format!("{must}{why}") }));
                };
                require(format!("{name}.rank == {}", axes.len()), String::new());
                example.clear();
                for (axis, &size) in axes.iter().enumerate() {
                    let stated = size.parse().ok().or(self.context.get(size).and_then(Value::as_u64));
                    if let Some(number) = stated {
                        require(
                            format!("{name}.shape[{axis}] == {number}"),
                            format!(", with {number} along axis {axis}"),
                        );
                        example.push(number as usize);
                        continue;
                    }
                    check_name(size).map_err(|problem| error!(Invalid, "in the type of `{name}`, {problem}"))?;
                    let known = named.entry(size);
                    example.push(EXAMPLE_SIZES[known.index() % EXAMPLE_SIZES.len()]);
                    let (first, first_axis) = *known.or_insert((name, axis));
                    if (first, first_axis) != (name, axis) {
                        let that = format!("{name}.shape[{axis}] == {first}.shape[{first_axis}]");
                        require(that, format!(", where {size} is axis {first_axis} of `{first}`"));
                    }
                }
            }
            entry["example"][name] = format!("{}{example:?}", example_type(types)).into();
        }
        for (size, (input, axis)) in named {
            entry["sizes"][size] = format!("{input}.shape[{axis}]").into();
        }
        Ok(())
    }

    fn add_outputs(&self, entry: &mut Value, call: &CallOptions) -> Result<()> {
        for (position, output) in self.outputs.iter().enumerate() {
            let (types, axes) = output.type_and_axes()?;
            let given = call.outputs.get(position);
            // With no input to be like, only a call can tell; until then it is one number.
            let like = |field: &str| self.inputs.first().map(|first| format!("{}.{field}", first.name));
            let dtype = types.map(str::to_owned).or(given.map(|ty| ty.dtype().to_string())).or(like("type"));
            let shape = axes.map(|axes| format!("[{axes}]")).or(given.map(|ty| format!("{:?}", ty.shape())));
            let shape = shape.or(like("shape")).unwrap_or_else(|| "[]".to_owned());
            entry["outputs"][&output.name] = json!({ "shape": shape, "type": dtype.as_deref().unwrap_or("f32") });
        }
        Ok(())
    }
}

impl Parameter {
    fn new(declaration: &str) -> Parameter {
        let (name, declared) = declaration.split_once(':').map_or((declaration, None), |(name, ty)| (name, Some(ty)));
        Parameter { name: name.trim().to_owned(), declared: declared.map(|ty| ty.trim().to_owned()) }
    }

    /// What stands before the brackets, and what stands in them.
    pub fn type_and_axes(&self) -> Result<(Option<&str>, Option<&str>)> {
        let Some((types, rest)) = self.declared.as_deref().and_then(|declared| declared.split_once('[')) else {
            return Ok((self.declared.as_deref(), None));
        };
        let axes = rest.strip_suffix(']').ok_or_else(|| error!(Invalid, "the type of `{}` lacks a `]`", self.name))?;
        Ok((Some(types.trim()).filter(|types| !types.is_empty()), Some(axes)))
    }
}

/// One of the types that `types` allows.
fn example_type(types: Option<&str>) -> DType {
    match types.and_then(|types| types.split('|').next()).map(str::trim) {
        Some("int" | "signed") => DType::I32,
        Some("unsigned") => DType::U32,
        first => first.and_then(|first| first.parse().ok()).unwrap_or(DType::F32),
    }
}

fn push(list: &mut Value, item: Value) {
    if let Some(items) = list.as_array_mut() {
        items.push(item);
    }
}

/// Tables merge, lists join, and anything else in `more` wins.
fn merge(known: &mut Value, more: Value) {
    match (known, more) {
        (Value::Object(known), Value::Object(more)) => {
            more.into_iter().for_each(|(key, value)| merge(known.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(known), Value::Array(more)) => known.extend(more),
        (known, more) => *known = more,
    }
}
