//! Works out a node's memories, formulas and scalars: the data from which `templates/generated` writes GLSL.

use std::ops::Range;

use serde_json::{Value, json};

use crate::{
    DType, Result, Target,
    fuse::{Kind, Term},
    graph::{Access, MAX_ELEMENTS, Operation, ValueId, View},
    lower::{Home, Node, Operand},
    module::ALIGNMENT,
    ops::{Ops, classes, describe, describe_attrs, glsl_type},
    template::{Scope, Source},
    tensor::Scalar as Element,
};

/// Elements of one value that a kernel reads or writes.
#[derive(Clone, Debug)]
pub(crate) struct Memory {
    pub name: String,
    /// `None` is the words through which it reports faults.
    pub value: Option<ValueId>,
    pub home: Home,
    pub written: bool,
    pub element_bytes: u64,
    /// The bytes of the value that each of its bindings covers: one range, unless it is past the binding limit.
    pub windows: Vec<Range<u64>>,
    /// The index of the view's first element, counted from the first window.
    pub first: u64,
}

/// A number that GLSL can name.
#[derive(Clone, Debug)]
pub(crate) struct Scalar {
    pub name: String,
    pub value: Number,
    pub pushed: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Number {
    /// Negative values wrap, as they do in GLSL's `uint`.
    Whole(i64),
    Float(f32),
    /// The first element of this memory, which depends on where the planner puts it.
    Offset(usize),
}

/// What a kernel does with a memory.
#[derive(Clone, Copy, PartialEq)]
enum Usage {
    Read,
    Write,
    /// It writes f16 where the model has f32, and watches for overflow.
    WriteNarrowed,
}

pub(super) struct Operands<'a> {
    node: &'a Node,
    ops: &'a Ops,
    window_bytes: u64,
    pub memories: Vec<Memory>,
    pub scalars: Vec<Scalar>,
    described: Vec<Value>,
    functions: Vec<Value>,
}

impl<'a> Operands<'a> {
    /// Returns them with the `generated` part of the context.
    pub fn new(node: &'a Node, ops: &'a Ops, target: &Target) -> Result<(Operands<'a>, Value)> {
        let window_bytes = target.limits.window_bytes();
        let (memories, scalars, described, functions) = Default::default();
        let mut this = Operands { node, ops, window_bytes, memories, scalars, described, functions };
        for (name, value) in &node.sizes {
            this.named_size(name, name, value)?;
        }
        let inputs = node.inputs.iter().map(|input| this.operand(input, false)).collect::<Result<Vec<_>>>()?;
        let outputs = node.outputs.iter().map(|output| this.operand(output, true)).collect::<Result<Vec<_>>>()?;
        // Each fault has a word, an alignment after the one before: the op's own comes first, and then overflow.
        let spacing = ALIGNMENT as usize / DType::U32.size();
        let overflow_word = node.checks_overflow().then_some(usize::from(node.has_fault) * spacing);
        if let Some(home) = node.status {
            let words = View::whole(overflow_word.unwrap_or(0) + 1);
            this.memory("ks_fault", None, &words, DType::U32, home, Usage::Write)?;
        }
        let generated = json!({
            "memories": std::mem::take(&mut this.described),
            "functions": std::mem::take(&mut this.functions),
            "inputs": inputs,
            "outputs": outputs,
            "has_fault": node.has_fault,
            "overflow_word": overflow_word,
            "window_bytes": window_bytes,
        });
        Ok((this, generated))
    }

    /// Declares a size; a list `PADS` gives `PADS0`, `PADS1` and so on. `key` is its name in the entry.
    fn named_size(&mut self, key: &str, name: &str, value: &Value) -> Result<()> {
        let value = match value {
            Value::Array(items) => {
                return items
                    .iter()
                    .enumerate()
                    .try_for_each(|(k, item)| self.named_size(key, &format!("{name}{k}"), item));
            }
            Value::Bool(flag) => Number::Whole((*flag).into()),
            Value::Number(number) if number.is_f64() => Number::Float(number.as_f64().unwrap_or_default() as f32),
            Value::Number(number) => Number::Whole(number.as_i64().unwrap_or(i64::MAX)),
            _ => bail!(Template, "the size `{key}` is {value}, which is not a number or a list of numbers"),
        };
        let pushed = self.node.pushed.by_default != self.node.pushed.except.iter().any(|other| other == key);
        self.scalars.push(Scalar { name: name.to_owned(), value, pushed });
        Ok(())
    }

    fn size(&mut self, name: String, value: i64) -> String {
        self.scalars.push(Scalar {
            name: name.clone(),
            value: Number::Whole(value),
            pushed: self.node.pushed.by_default,
        });
        name
    }

    fn operand(&mut self, operand: &Operand, written: bool) -> Result<Value> {
        let Operand { name, ty, formula, homes, memory, is_narrowed } = operand;
        ensure!(ty.len() < MAX_ELEMENTS, Limit, "`{name}` is {ty}, past the limit of 2^31 elements");
        self.size(format!("{name}_LEN"), ty.len() as i64);
        for (axis, &size) in ty.shape().iter().enumerate() {
            self.size(format!("{name}_DIM{axis}"), size as i64);
        }
        if let Some((Access { base, view }, home)) = memory {
            let usage = match (written, is_narrowed) {
                (false, _) => Usage::Read,
                (true, false) => Usage::Write,
                (true, true) => Usage::WriteNarrowed,
            };
            self.memory(name, Some(*base), view, formula.dtype(), *home, usage)?;
            let strides = if ty.is_empty() { Some(vec![0; ty.shape().len()]) } else { view.strides(ty.shape()) };
            for (axis, stride) in strides.into_iter().flatten().enumerate() {
                self.size(format!("{name}_STRIDE{axis}"), stride);
            }
        }
        let (mut homes, mut terms) = (homes.iter(), Vec::new());
        for (place, Term { dtype, kind }) in formula.terms.iter().enumerate() {
            let (glsl, glsl4) = glsl_type(*dtype);
            let mut term = json!({ "type": dtype, "glsl": glsl, "glsl4": glsl4, "own": false, "read": null, "literal": null, "call": null });
            match kind {
                Kind::Read(_) if memory.is_some() && !written => term["read"] = name.as_str().into(),
                Kind::Read(Access { base, view }) => {
                    let memory = if formula.terms.len() == 1 { name.clone() } else { format!("{name}_in{place}") };
                    self.memory(
                        &memory,
                        Some(*base),
                        view,
                        *dtype,
                        homes.next().copied().unwrap_or(Home::Scratch),
                        Usage::Read,
                    )?;
                    term["read"] = memory.into();
                }
                Kind::Literal(value) => term["literal"] = literal(*dtype, *value).into(),
                Kind::Own => term["own"] = true.into(),
                Kind::Apply(operation, arguments) => {
                    let types: Vec<DType> = arguments.iter().map(|&argument| formula.terms[argument].dtype).collect();
                    term["call"] =
                        json!({ "function": self.function(operation, &types, *dtype)?, "arguments": arguments });
                }
            }
            terms.push(term);
        }
        let (glsl, glsl4) = glsl_type(ty.dtype());
        Ok(json!({
            "name": name, "glsl": glsl, "glsl4": glsl4, "direct": memory.is_some(), "is_narrowed": is_narrowed,
            "terms": terms,
        }))
    }

    fn memory(
        &mut self,
        name: &str,
        value: Option<ValueId>,
        view: &View,
        dtype: DType,
        home: Home,
        usage: Usage,
    ) -> Result<()> {
        let written = usage != Usage::Read;
        let (extent, size) = (view.extent(), dtype.size() as u64);
        ensure!(extent.end < MAX_ELEMENTS, Limit, "`{name}` lies in a tensor past the limit of 2^31 elements");
        let Range { start, end } = view.bound_bytes(dtype);
        let window = |from: u64| from..end.min(from + self.window_bytes);
        let windows: Vec<_> = (start..end).step_by(self.window_bytes as usize).map(window).collect();

        let mut axes = Vec::new();
        for (k, axis) in view.axes().iter().enumerate() {
            let size = (k > 0).then(|| self.size(format!("ks_{name}_size{k}"), axis.size as i64));
            let step = match axis.stride {
                0 | 1 => json!(axis.stride),
                stride => self.size(format!("ks_{name}_step{k}"), stride).into(),
            };
            axes.push(json!({ "size": size, "step": step }));
        }
        let runs = match () {
            _ if view.keeps_runs_of(4) => "contiguous",
            _ if view.repeats_runs_of(4) => "repeated",
            _ => "scattered",
        };
        let (glsl, glsl4) = glsl_type(dtype);
        self.described.push(json!({
            "name": name, "type": dtype, "glsl": glsl, "glsl4": glsl4, "bytes": size, "written": written,
            "windows": windows.len(), "axes": axes, "runs": runs, "is_narrowed": usage == Usage::WriteNarrowed,
        }));
        self.scalars.push(Scalar {
            name: format!("{name}_OFFSET"),
            value: Number::Offset(self.memories.len()),
            pushed: true,
        });
        let first = view.offset() as u64 - start / size;
        self.memories.push(Memory { name: name.to_owned(), value, home, written, element_bytes: size, windows, first });
        Ok(())
    }

    /// The name of a GLSL function that computes an elementwise operation on arguments of `types`.
    fn function(&mut self, operation: &Operation, types: &[DType], result: DType) -> Result<String> {
        let op = self.ops.find(&operation.op)?;
        let given = op.inputs.iter().zip(&operation.inputs).filter(|(_, id)| id.is_some());
        let parameters: Vec<(&String, DType)> =
            given.map(|(input, _)| &input.name).zip(types.iter().copied()).collect();
        let key =
            parameters.iter().find(|(name, _)| op.types_of(name) != "bool").map_or(DType::Bool, |(_, dtype)| *dtype);
        let code = op.expr.as_ref().and_then(|expr| match expr.get_ref() {
            toml::Value::Table(table) => {
                Some((classes(key).iter().find_map(|class| table.get(*class))?.as_str()?, expr.span()))
            }
            text => Some((text.as_str()?, expr.span())),
        });
        let Some((code, span)) = code else { return Err(op.error(format!("{} has no `expr` for {key}", op.name))) };
        let first_line = code.trim_start().lines().next().unwrap_or_default();
        let line = op.file.line_at(span.start + op.file.text[span.start..].find(first_line).unwrap_or(0));

        let attrs = describe_attrs(&operation.attrs, op.attrs.keys())?;
        let mut code = code.trim().to_owned();
        if code.contains('{') {
            let mut scope = Scope::default();
            scope.set("attrs", &attrs);
            op.inputs.iter().for_each(|input| scope.set(&input.name, &Value::Null));
            for (name, dtype) in
                parameters.iter().map(|(name, dtype)| (name.as_str(), *dtype)).chain([("result", result)])
            {
                scope.set(name, &describe(name, &crate::TensorType::new(dtype, [])?, &View::whole(1)));
            }
            let source = Source { path: op.file.path.clone(), text: "\n".repeat(line - 1) + &code };
            let lines = self.ops.templates.render_source(&source, &scope)?;
            code = lines.iter().map(|line| line.text.trim()).collect::<Vec<_>>().join(" ").trim().to_owned();
        }
        let mentions =
            |name: &str| code.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').any(|word| word == name);
        let constants = operation.attrs.iter().filter(|(name, _)| mentions(name)).filter_map(|(name, attr)| {
            let (dtype, value) = match *attr {
                crate::Attr::Float(value) => {
                    (if result == DType::F64 { result } else { DType::F32 }, Element::Float(value))
                }
                crate::Attr::Int(value) => {
                    (DType::I32, Element::Int(value.clamp(i32::MIN.into(), i32::MAX.into()).into()))
                }
                _ => return None,
            };
            Some(json!({ "glsl": glsl_type(dtype).0, "name": name, "literal": literal(dtype, value) }))
        });
        let function = json!({
            "op": op.name.replace(|c: char| !c.is_ascii_alphanumeric(), ""),
            "type": result,
            "glsl": glsl_type(result).0,
            "parameters": parameters.iter().map(|(name, dtype)| format!("{} {name}", glsl_type(*dtype).0)).collect::<Vec<_>>(),
            "constants": constants.collect::<Vec<_>>(),
            "code": code.replace('\n', " "),
            "origin": format!("{}:{line}", op.file.path),
        });
        let place = self.functions.iter().position(|known| *known == function).unwrap_or(self.functions.len());
        let name = format!("ks_{}{place}", function["op"].as_str().unwrap_or_default());
        self.functions.extend((place == self.functions.len()).then_some(function));
        Ok(name)
    }
}

/// GLSL for exactly `value`, in the type in which `dtype` is computed.
pub(super) fn literal(dtype: DType, value: Element) -> String {
    let words = |bits: u64| format!("uvec2({:#x}u, {:#x}u)", bits as u32, bits >> 32);
    let float = value.float();
    match dtype {
        DType::Bool => value.is_true().to_string(),
        DType::F64 => format!("ks_decode_f64({})", words(float.to_bits())),
        DType::I64 | DType::U64 => format!("ks_decode_{dtype}({})", words(value.int() as u64)),
        // The shortest decimal of the double that this float is: a parser of doubles then rounds only once.
        _ if dtype.is_float() && ((float as f32).is_normal() || float.to_bits() == 0) => {
            format!("{:?}", f64::from(float as f32))
        }
        _ if dtype.is_float() => format!("uintBitsToFloat({:#x}u)", (float as f32).to_bits()),
        _ if dtype.is_signed() && value.int() == i32::MIN.into() => "int(0x80000000u)".to_owned(),
        _ if dtype.is_signed() => value.int().to_string(),
        _ => format!("{}u", value.int() as u32),
    }
}
