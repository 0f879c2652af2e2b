//! Works out a node's memories, formulas and parameters: the data from which `templates/generated` writes GLSL.

use std::ops::Range;

use serde::Serialize;

use super::{
    Interface, Memory, NamedSize, Node, Operand, Parameter, ParameterValue, Passing, Storage, Term, TermKind,
    WORKING_GROUPS, function::FunctionKey, literal,
};
use crate::{
    DType, Result, Target,
    expr::Value,
    ir::{MAX_ELEMENTS, Size, ValueId, View},
    module::ALIGNMENT,
    ops::{Primitive, glsl_type},
    target::Feature,
};

/// The context's `generated`.
#[derive(Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Generated {
    pub memories: Vec<MemoryLayout>,
    /// Rendering puts their GLSL here.
    #[serde(skip)]
    pub functions: Vec<FunctionKey>,
    pub inputs: Vec<Accessor>,
    pub outputs: Vec<Accessor>,
    pub has_fault: bool,
    /// Which of the status words tells of an overflow.
    pub overflow_word: Option<usize>,
    pub window_bytes: u64,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub(super) struct MemoryLayout {
    name: String,
    #[serde(flatten)]
    element: ElementType,
    written: bool,
    is_narrowed: bool,
    windows: usize,
    axes: Vec<AxisLayout>,
    /// How an aligned run of four elements lies: `contiguous`, `repeated` or `scattered`.
    runs: &'static str,
    /// Whether no run is cut short, whatever the sizes. A driver cannot tell that of a length that is pushed.
    has_whole_runs: bool,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct ElementType {
    r#type: DType,
    glsl: &'static str,
    glsl4: &'static str,
    bytes: usize,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct AxisLayout {
    /// The parameter that holds its size. The outermost axis needs none.
    size: Option<String>,
    /// 0, 1, or the parameter that holds its stride.
    step: Value,
}

/// An operand's load, or its epilogue and store.
#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Accessor {
    pub name: String,
    #[serde(flatten)]
    element: ElementType,
    direct: bool,
    is_narrowed: bool,
    terms: Vec<Statement>,
}

/// A term of a formula. Exactly one of the last four fields says what it is.
#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Statement {
    #[serde(flatten)]
    element: ElementType,
    /// For an epilogue's read that takes a run in one load: the index that it depends on, `i` or just `column`.
    prefetch: Option<&'static str>,
    own: bool,
    read: Option<String>,
    literal: Option<String>,
    call: Option<FunctionCall>,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct FunctionCall {
    function: String,
    arguments: Vec<usize>,
    /// Whether the driver must not see how its result came about.
    is_opaque: bool,
}

/// What a kernel does with a memory.
#[derive(Clone, Copy, PartialEq)]
enum MemoryUse {
    Read,
    Write,
    /// It writes f16 where the model has f32, and watches for overflow.
    WriteNarrowed,
}

struct Collector {
    generated: Generated,
    interface: Interface,
    pushes_sizes: bool,
}

impl Generated {
    /// Returns it with the memories and parameters that it names.
    pub fn new(node: &Node, target: &Target) -> Result<(Generated, Interface)> {
        // Each fault has a word, an alignment after the one before: the op's own comes first, and then overflow.
        let spacing = ALIGNMENT as usize / DType::U32.size();
        let overflow_word = node.checks_overflow().then_some(usize::from(node.has_fault) * spacing);
        let window_bytes = target.limits.window_bytes();
        let generated = Generated { has_fault: node.has_fault, overflow_word, window_bytes, ..Generated::default() };
        let mut collector = Collector { generated, interface: Interface::default(), pushes_sizes: node.pushes_sizes };

        for size in &node.sizes {
            collector.named_size(size, size.name.to_string(), &size.value)?;
        }
        for input in &node.inputs {
            let mut accessor = collector.operand(input, MemoryUse::Read)?;
            if !node.only_moves {
                accessor.hide_result(target);
            }
            collector.generated.inputs.push(accessor);
        }
        for output in &node.outputs {
            let accessor = collector
                .operand(output, if output.is_narrowed { MemoryUse::WriteNarrowed } else { MemoryUse::Write })?;
            collector.generated.outputs.push(accessor);
        }
        if let Some(storage) = node.status {
            let words = View::whole(overflow_word.unwrap_or(0) + 1);
            collector.memory("ks_fault", None, &words, DType::U32, storage, MemoryUse::Write)?;
        }
        if node.wraps_grid {
            collector.parameter(WORKING_GROUPS.to_owned(), ParameterValue::Unsigned(Size::ZERO), true);
        }
        Ok((collector.generated, collector.interface))
    }
}

impl Accessor {
    pub fn computes(&self) -> bool {
        self.terms.len() > 1
    }

    /// A kernel's own arithmetic is not `precise`. Unless it must keep infinities, NVIDIA's compiler regroups a load's
    /// last step with that: it takes a sum of `x - c` for the sum of `x` less a multiple of `c`.
    fn hide_result(&mut self, target: &Target) {
        let Some(Statement { element, call: Some(call), .. }) = self.terms.last_mut() else { return };
        let dtype = element.r#type;
        let strict = if dtype == DType::F64 { Feature::PreserveSpecials64 } else { Feature::PreserveSpecials32 };
        call.is_opaque |= dtype.is_float() && !target.has(strict);
    }
}

impl From<DType> for ElementType {
    fn from(dtype: DType) -> ElementType {
        let (glsl, glsl4) = glsl_type(dtype);
        ElementType { r#type: dtype, glsl, glsl4, bytes: dtype.size() }
    }
}

impl Collector {
    /// Declares `value`, which is `size` or an item of it: a list `PADS` gives `PADS0`, `PADS1` and so on.
    fn named_size(&mut self, size: &NamedSize, name: String, value: &Value) -> Result<()> {
        let whole = if size.is_signed { ParameterValue::Signed } else { ParameterValue::Unsigned };
        let number = match *value {
            Value::List(ref items) => {
                let mut items = items.iter().enumerate();
                return items.try_for_each(|(k, item)| self.named_size(size, format!("{name}{k}"), item));
            }
            Value::Bool(flag) => whole(i64::from(flag).into()),
            Value::Int(value) => whole((value.clamp(i64::MIN.into(), i64::MAX.into()) as i64).into()),
            Value::Symbolic(value) if size.passing == Passing::Constant => whole(value.fixed().into()),
            Value::Symbolic(value) => whole(value),
            Value::Float(value) => ParameterValue::Float(value as f32),
            _ => bail!(Template, "the size `{}` is {value:#}, which is not a number or a list of numbers", size.name),
        };
        let is_pushed = size.passing == Passing::Pushed || size.passing == Passing::Default && self.pushes_sizes;
        self.parameter(name, number, is_pushed);
        Ok(())
    }

    fn parameter(&mut self, name: String, value: ParameterValue, is_pushed: bool) {
        let is_pushed = is_pushed || value.size().is_some_and(Size::is_symbolic);
        self.interface.parameters.push(Parameter { name, value, is_pushed });
    }

    fn size(&mut self, name: String, size: Size) {
        self.parameter(name, ParameterValue::Unsigned(size), self.pushes_sizes);
    }

    /// A negative stride wraps, as does the arithmetic on indices that uses it.
    fn stride(&mut self, name: String, stride: Size) {
        self.size(name, if stride < 0 { stride + (1i64 << 32) } else { stride });
    }

    fn operand(&mut self, operand: &Operand, usage: MemoryUse) -> Result<Accessor> {
        let Operand { name, ty, formula, storages, memory, is_narrowed } = operand;
        ensure!(ty.numel() < MAX_ELEMENTS, Limit, "`{name}` is {ty}, past the limit of 2^31 elements");
        self.size(format!("{name}_LEN"), ty.numel());
        for (axis, &size) in ty.dims().iter().enumerate() {
            self.size(format!("{name}_DIM{axis}"), size);
        }
        if let Some((access, storage)) = memory {
            self.memory(name, Some(access.base), &access.view, formula.dtype(), *storage, usage)?;
            let strides =
                if ty.is_empty() { Some(vec![Size::ZERO; ty.dims().len()]) } else { access.view.strides(ty.dims()) };
            for (axis, stride) in strides.into_iter().flatten().enumerate() {
                self.stride(format!("{name}_STRIDE{axis}"), stride);
            }
        }

        let (mut storages, mut terms) = (storages.iter().copied(), Vec::new());
        for (place, &Term { dtype, ref kind }) in formula.terms.iter().enumerate() {
            let mut statement =
                Statement { element: dtype.into(), prefetch: None, own: false, read: None, literal: None, call: None };
            match kind {
                TermKind::Read(_) if memory.is_some() && usage == MemoryUse::Read => {
                    statement.read = Some(name.clone())
                }
                TermKind::Read(access) => {
                    let memory = if formula.computes() { format!("{name}_in{place}") } else { name.clone() };
                    let storage = storages.next().unwrap_or(Storage::Scratch);
                    self.memory(&memory, Some(access.base), &access.view, dtype, storage, MemoryUse::Read)?;
                    statement.read = Some(memory);
                    if usage != MemoryUse::Read && access.view.keeps_runs_of(4) && dtype.size() <= 4 {
                        let is_by_column = ty.dims().last().is_some_and(|&columns| access.view.has_period(columns));
                        statement.prefetch = Some(if is_by_column { "column" } else { "i" });
                    }
                }
                TermKind::Literal(value) => statement.literal = Some(literal(dtype, *value)),
                TermKind::Stored => statement.own = true,
                TermKind::Apply(operation, arguments) => {
                    let types = arguments.iter().map(|&argument| formula.terms[argument].dtype);
                    let function = self.function(FunctionKey::new(operation, types, dtype)?);
                    let scales = operation.op.computes(Primitive::Mul) || operation.op.computes(Primitive::Div);
                    let is_opaque = scales && arguments.iter().any(|&argument| is_extreme(&formula.terms[argument]));
                    statement.call = Some(FunctionCall { function, arguments: arguments.clone(), is_opaque });
                }
            }
            terms.push(statement);
        }
        let (element, direct) = (ty.dtype().into(), memory.is_some());
        Ok(Accessor { name: name.clone(), element, direct, is_narrowed: *is_narrowed, terms })
    }

    fn memory(
        &mut self,
        name: &str,
        value: Option<ValueId>,
        view: &View,
        dtype: DType,
        storage: Storage,
        usage: MemoryUse,
    ) -> Result<()> {
        ensure!(view.extent().end < MAX_ELEMENTS, Limit, "`{name}` lies in a tensor past the limit of 2^31 elements");
        let bytes = view.bound_bytes(dtype);
        let (start, windows) = (bytes.start, windows(bytes, self.generated.window_bytes));

        let mut axes = Vec::new();
        for (k, axis) in view.axes().iter().enumerate() {
            let (size, step) = (format!("ks_{name}_size{k}"), format!("ks_{name}_step{k}"));
            let is_strided = !matches!(axis.stride.constant(), Some(0 | 1));
            if k > 0 {
                self.size(size.clone(), axis.size);
            }
            if is_strided {
                self.stride(step.clone(), axis.stride);
            }
            axes.push(AxisLayout {
                size: (k > 0).then_some(size),
                step: if is_strided { step.into() } else { axis.stride.into() },
            });
        }
        let runs = if view.keeps_runs_of(4) {
            "contiguous"
        } else if view.repeats_runs_of(4) {
            "repeated"
        } else {
            "scattered"
        };
        let (written, element_bytes) = (usage != MemoryUse::Read, dtype.size() as u64);
        self.generated.memories.push(MemoryLayout {
            name: name.to_owned(),
            element: dtype.into(),
            written,
            is_narrowed: usage == MemoryUse::WriteNarrowed,
            windows: windows.len(),
            axes,
            runs,
            has_whole_runs: view.axes().iter().map(|axis| axis.size).product::<Size>().exact_div(4).is_some(),
        });
        self.parameter(format!("{name}_OFFSET"), ParameterValue::Offset(self.interface.memories.len()), true);
        let (name, first) = (name.to_owned(), view.offset() - start / element_bytes);
        self.interface.memories.push(Memory { name, value, storage, written, element_bytes, windows, first });
        Ok(())
    }

    /// The name of the GLSL function for `key`.
    fn function(&mut self, key: FunctionKey) -> String {
        let functions = &mut self.generated.functions;
        let place = functions.iter().position(|known| *known == key).unwrap_or_else(|| {
            functions.push(key);
            functions.len() - 1
        });
        functions[place].name(place)
    }
}

/// Whether it is a number whose product with a few others may leave the range of f32. `precise` does not keep NVIDIA's
/// compiler from forming that product, where a kernel goes on to add the result to something.
fn is_extreme(term: &Term) -> bool {
    let TermKind::Literal(value) = term.kind else { return false };
    matches!(term.dtype, DType::F32 | DType::BF16)
        && value.float().is_normal()
        && value.float().abs().log2().abs() > 40.0
}

/// `bytes`, cut into pieces of at most `limit`.
fn windows(Range { mut start, end }: Range<Size>, limit: u64) -> Vec<Range<Size>> {
    let mut windows = Vec::new();
    while end > start + limit {
        windows.push(start..start + limit);
        start += limit;
    }
    windows.extend((start < end).then_some(start..end));
    windows
}
