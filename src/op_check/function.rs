//! `op check` from a program, with a function of its own as the reference.

use std::path::PathBuf;

use super::{
    OpChecker, Settings,
    cases::{Case, CaseInput},
    report::Verdict,
    truth::Expectation,
};
use crate::{
    Attr, Compiler, DType, Device, Kernel, Result, Tensor, TensorType,
    compiler::Dump,
    ops::{InlineOp, Op},
    runtime::Workbench,
    sanitiser::leaving_room,
    tensor::Scalar,
};

pub(super) const SOURCE: &str = "the reference function";

pub(super) type ReferenceFunction<'a> = dyn FnMut(&CheckCase) -> Result<Vec<Tensor>> + 'a;

/// Runs an op or a [`Kernel`] on all the cases of `op check`, under the sanitiser.
///
/// ```
/// use kernsmith::{Check, Tensor};
///
/// Check::op("Neg").against(|case| {
///     let x = case.input("x")?;
///     let negated = Vec::from_iter(x.to_f64().into_iter().map(|value| -value));
///     Ok(vec![Tensor::new(x.shape(), &negated)?])
/// })?;
/// # Ok::<(), kernsmith::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Check {
    op: String,
    folders: Vec<PathBuf>,
    kernel: Option<InlineOp>,
    device: Option<Device>,
    is_strict: bool,
    is_exhaustive: bool,
}

/// What a reference is given. Floats of 16 bits come as f32.
#[derive(Debug)]
pub struct CheckCase {
    inputs: Vec<(String, Option<Tensor>)>,
    attrs: Vec<(String, Attr)>,
}

impl Check {
    /// Checks the op of this name.
    pub fn op(name: impl Into<String>) -> Check {
        Check { op: name.into(), ..Check::default() }
    }

    /// Checks a kernel as the op that it is, on its own device.
    pub fn kernel(kernel: &Kernel) -> Check {
        Check { kernel: Some(kernel.op.clone()), ..Check::op(&kernel.op.name).device(kernel.device().clone()) }
    }

    /// Adds a folder of ops, as [`Compiler::with_ops`] does.
    pub fn ops(mut self, folder: impl Into<PathBuf>) -> Check {
        self.folders.push(folder.into());
        self
    }

    /// Runs on this device, in place of the best.
    pub fn device(self, device: Device) -> Check {
        Check { device: Some(device), ..self }
    }

    /// Fails if any kernel, variant or optional input is unverified.
    pub fn strict(self) -> Check {
        Check { is_strict: true, ..self }
    }

    /// Runs every combination of tuning values on every case.
    pub fn exhaustive(self) -> Check {
        Check { is_exhaustive: true, ..self }
    }

    /// Compares with the references in the op's entry, and returns the report. If the op fails, that is the message of
    /// an error of kind [`Check`](crate::ErrorKind::Check).
    pub fn run(&self) -> Result<String> {
        self.with_reference(None)
    }

    /// As [`run`](Self::run), with `reference` too. It gives the outputs in order, in any type that holds their values.
    /// Where it fails on a shape that was made up, that case is left out.
    pub fn against(&self, mut reference: impl FnMut(&CheckCase) -> Result<Vec<Tensor>>) -> Result<String> {
        self.with_reference(Some(&mut reference))
    }

    fn with_reference(&self, reference: Option<&mut ReferenceFunction>) -> Result<String> {
        crate::process::claim_thread_pool()?;
        let device = self.device.clone().map_or_else(Device::open, Ok)?;
        let compiler = Compiler::new(leaving_room(device.target().clone(), &device))?;
        let compiler = self.folders.iter().try_fold(compiler, Compiler::with_ops)?;
        let compiler = self.kernel.iter().try_fold(compiler, Compiler::with_inline_op)?;
        let op = compiler.ops.find(&self.op).map_err(|error| error!(Invalid, "{}", error.message()))?.clone();

        let settings = Settings { exhaustive: self.is_exhaustive, other_targets: true, ..Settings::default() };
        let must_verify = reference.is_some();
        let bench = Workbench::new(&device);
        let report = OpChecker::new(compiler, &bench, &settings).check(&op, reference, &mut Dump::default())?;
        let report = report.ok_or_else(|| op.error(format!("{} has no `example` to run on", op.name)))?;
        let text = report.text(&op.name, &settings);
        let passes = match report.verdict() {
            Verdict::Ok => !self.is_strict || report.is_all_verified(),
            Verdict::Unverified => !self.is_strict && !must_verify,
            Verdict::Failed => false,
        };
        if passes { Ok(text) } else { Err(error!(Check, "{text}")) }
    }
}

impl CheckCase {
    /// Each of the op's inputs in order, with none for one that is left out.
    pub fn inputs(&self) -> impl Iterator<Item = (&str, Option<&Tensor>)> {
        self.inputs.iter().map(|(name, tensor)| (name.as_str(), tensor.as_ref()))
    }

    /// The input of this name, unless the case lacks it.
    pub fn input(&self, name: &str) -> Result<&Tensor> {
        let found = self.inputs().find(|&(known, _)| known == name).and_then(|(_, tensor)| tensor);
        found.ok_or_else(|| error!(Invalid, "this case has no input `{name}`"))
    }

    /// The attributes that have a value.
    pub fn attrs(&self) -> impl Iterator<Item = (&str, &Attr)> {
        self.attrs.iter().map(|(name, attr)| (name.as_str(), attr))
    }
}

/// What `reference` says that the case's graph gives.
pub(super) fn expectation(op: &Op, case: &Case, reference: &mut ReferenceFunction) -> Result<Expectation> {
    let declared = op.inputs.iter().filter(|input| !input.variadic).count();
    let mut inputs = Vec::new();
    for position in 0..declared.max(case.inputs.len()) {
        let given = case.inputs.get(position).and_then(Option::as_ref);
        inputs.push((op.operand_name(position), given.map(|input| as_seen(input, case.is_fused)).transpose()?));
    }
    let mut outputs = reference(&CheckCase { inputs, attrs: case.attrs.clone().into_iter().collect() })?;
    ensure!(outputs.len() >= case.outputs, Invalid, "it gives {} outputs, not {}", outputs.len(), case.outputs);
    outputs.truncate(case.outputs);
    Ok(Expectation { source: SOURCE, outputs })
}

/// The input as the op sees it, in at least f32.
fn as_seen(CaseInput { tensor, is_constant, .. }: &CaseInput, is_fused: bool) -> Result<Tensor> {
    let dtype = if matches!(tensor.dtype(), DType::F16 | DType::BF16) { DType::F32 } else { tensor.dtype() };
    let (ty, stored) = (TensorType::new(dtype, tensor.shape())?, Vec::from_iter(tensor.scalars()));
    match *tensor.shape() {
        [.., rows, columns] if is_fused && !is_constant => {
            let plane = rows * columns;
            let at = |i: usize| stored[i / plane * plane + i % columns * rows + i % plane / columns];
            Tensor::from_scalars(ty, (0..stored.len()).map(at))
        }
        _ => Tensor::from_scalars(ty, stored),
    }
}

/// `want`, which a function gave, as `got` would hold it: as a float if that is one, and after any fused epilogue.
pub(super) fn as_stored(want: &Tensor, got: &Tensor, is_fused: bool) -> Result<Tensor> {
    if !got.dtype().is_float() {
        return Ok(want.clone());
    }
    let value = |value: Scalar| Scalar::Float(if is_fused { 1.0 - value.float() } else { value.float() });
    let dtype = if got.dtype() == DType::F64 { DType::F64 } else { DType::F32 };
    Tensor::from_scalars(TensorType::new(dtype, want.shape())?, want.scalars().map(value))
}
