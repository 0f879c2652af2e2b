//! Runs graphs on one shared device, under the validation layer, and compares numbers.

use std::sync::LazyLock;

use half::{bf16, f16};
use kernsmith::{
    Compiler, DType, Device, Model, Module, Options, Session, Target, Tensor,
    runtime::{Outputs, ValidationLog},
};
use serde_json::{Map, Value, json};

pub static LOG: LazyLock<ValidationLog> = LazyLock::new(ValidationLog::default);
pub static DEVICE: LazyLock<Device> = LazyLock::new(|| Device::options().validate(&LOG).open().unwrap());
/// For all that the device offers.
pub static FULL: LazyLock<Compiler> = LazyLock::new(|| Compiler::new(DEVICE.target().clone()).unwrap());
/// For the least device, where narrow and 64-bit types are emulated.
pub static LEAST: LazyLock<Compiler> = LazyLock::new(|| Compiler::new(Target::minimum()).unwrap());

pub fn model(graph: &Value) -> Model {
    Model::from_json(&graph.to_string()).unwrap_or_else(|error| panic!("{error}"))
}

/// Runs a module, and fails on any message from the validation layer.
pub fn run(module: &Module, inputs: &[(impl AsRef<str>, Tensor)]) -> kernsmith::Result<Outputs> {
    let inputs = inputs.iter().map(|(name, tensor)| (name.as_ref(), tensor));
    let outputs = DEVICE.load(module).and_then(|mut runner| runner.run(inputs));
    assert_eq!(LOG.take(), Vec::<String>::new());
    outputs
}

/// `values` in `dtype`, rounded or cut as Rust's `as` does.
pub fn tensor(dtype: DType, shape: &[usize], values: impl IntoIterator<Item = f64>) -> Tensor {
    macro_rules! with {
        ($convert:expr) => {
            Tensor::new(shape, &values.into_iter().map($convert).collect::<Vec<_>>()).unwrap()
        };
    }
    match dtype {
        DType::F16 => with!(f16::from_f64),
        DType::BF16 => with!(bf16::from_f64),
        DType::F32 => with!(|value| value as f32),
        DType::F64 => with!(|value| value),
        DType::I8 => with!(|value| value as i8),
        DType::I16 => with!(|value| value as i16),
        DType::I32 => with!(|value| value as i32),
        DType::I64 => with!(|value| value as i64),
        DType::U8 => with!(|value| value as u8),
        DType::U16 => with!(|value| value as u16),
        DType::U32 => with!(|value| value as u32),
        DType::U64 => with!(|value| value as u64),
        DType::Bool => with!(|value| value > 0.0),
        other => panic!("no test makes {other}"),
    }
}

/// Seeded values: floats within 1 of zero, and integers within 5.
pub fn random(dtype: DType, shape: &[usize], seed: u64) -> Tensor {
    let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let values = (0..shape.iter().product()).map(|_| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        ((state >> 40) as f64 / f64::from(1 << 23) - 1.0) * if dtype.is_float() { 1.0 } else { 6.0 }
    });
    tensor(dtype, shape, values)
}

/// Integers must be equal. Floats may differ by their type's rounding, relative to the largest finite value.
#[track_caller]
pub fn assert_close(got: &Tensor, want: &Tensor) {
    assert_eq!(got.ty(), want.ty());
    let tolerance = match want.dtype() {
        DType::F16 => 2e-3,
        DType::BF16 => 1.6e-2,
        DType::F32 => 1e-5,
        DType::F64 => 1e-13,
        _ => return assert!(got == want, "got {:?}, want {:?}", got.to_f64(), want.to_f64()),
    };
    let (got, want) = (got.to_f64(), want.to_f64());
    let scale = want.iter().filter(|value| value.is_finite()).fold(0.1, |scale, value| value.abs().max(scale));
    for (index, (got, want)) in got.into_iter().zip(want).enumerate() {
        let agrees = got == want || got.is_nan() && want.is_nan() || (got - want).abs() <= tolerance * scale;
        assert!(agrees, "element {index} is {got}, not {want}");
    }
}

/// A graph of one node.
#[derive(Clone, Debug, Default)]
pub struct Case {
    op: String,
    attrs: Map<String, Value>,
    names: Vec<String>,
    inputs: Vec<(String, Tensor)>,
    constants: Vec<(String, Tensor)>,
    opset: Option<i64>,
}

impl Case {
    pub fn new(op: &str) -> Case {
        Case { op: op.to_owned(), ..Case::default() }
    }

    pub fn attr(mut self, name: &str, value: impl serde::Serialize) -> Case {
        self.attrs.insert(name.to_owned(), json!(value));
        self
    }

    pub fn opset(self, opset: i64) -> Case {
        Case { opset: Some(opset), ..self }
    }

    /// Adds an input that is given at run time.
    pub fn input(mut self, tensor: &Tensor) -> Case {
        self.names.push(format!("x{}", self.names.len()));
        self.inputs.push((self.names[self.names.len() - 1].clone(), tensor.clone()));
        self
    }

    /// Adds an input that is known at generation.
    pub fn constant(self, tensor: &Tensor) -> Case {
        let mut case = self.input(tensor);
        case.constants.extend(case.inputs.pop());
        case
    }

    /// Leaves out an optional input.
    pub fn skip(mut self) -> Case {
        self.names.push(String::new());
        self
    }

    fn graph(&self, outputs: usize) -> Value {
        let operands = self.inputs.iter().chain(&self.constants);
        let types: Map<_, _> = operands.map(|(name, tensor)| (name.clone(), tensor.ty().to_string().into())).collect();
        let outputs: Vec<String> = (0..outputs).map(|k| format!("y{k}")).collect();
        let node = json!({ "op": self.op, "inputs": self.names, "outputs": outputs, "attrs": self.attrs });
        let mut graph = json!({ "inputs": types, "nodes": [node], "outputs": outputs });
        if let Some(opset) = self.opset {
            graph["opset"] = opset.into();
        }
        graph
    }

    fn with_constants(&self, options: Options) -> Options {
        self.constants.iter().fold(options, |options, (name, value)| options.constant(name, value.clone()))
    }

    pub fn run(&self, compiler: &Compiler, options: Options, outputs: usize) -> kernsmith::Result<Vec<Tensor>> {
        let compiled = compiler.compile(&model(&self.graph(outputs)), &self.with_constants(options))?;
        Ok(run(compiled.module(), &self.inputs)?.into_values().collect())
    }

    /// Compares with `want` in a session, which can wait for shapes that depend on data.
    #[track_caller]
    pub fn check_in_session(&self, want: &[Tensor]) {
        let options = Session::options().device(DEVICE.clone()).compile(self.with_constants(Options::new()));
        let got = options.open_bytes(self.graph(want.len()).to_string()).and_then(|session| session.run(&self.inputs));
        assert_eq!(LOG.take(), Vec::<String>::new());
        let got = got.unwrap_or_else(|error| panic!("{}: {error}", self.op));
        got.values().zip(want).for_each(|(got, want)| assert_close(got, want));
    }

    /// Compares with `want` twice: with all that the device has, and as the least device with pushed sizes.
    /// The least device has no f64.
    #[track_caller]
    pub fn check(&self, want: &[Tensor]) {
        let operands = self.inputs.iter().chain(&self.constants).map(|(_, tensor)| tensor);
        let has_f64 = operands.chain(want).any(|tensor| tensor.dtype() == DType::F64);
        for (compiler, options) in
            [(&FULL, Options::new()), (if has_f64 { &FULL } else { &LEAST }, Options::new().pushed_sizes())]
        {
            let got = self.run(compiler, options, want.len()).unwrap_or_else(|error| panic!("{}: {error}", self.op));
            got.iter().zip(want).for_each(|(got, want)| assert_close(got, want));
        }
    }
}

/// Each index into `shape`, in row-major order.
pub fn indices(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> + use<> {
    let shape = shape.to_vec();
    (0..shape.iter().product()).map(move |mut flat: usize| {
        let mut index = shape.clone();
        index.iter_mut().rev().for_each(|place| (*place, flat) = (flat % *place, flat / *place));
        index
    })
}

/// The row-major place of `index` in `shape`, which broadcasts to it.
pub fn flat(shape: &[usize], index: &[usize]) -> usize {
    shape.iter().zip(&index[index.len() - shape.len()..]).fold(0, |flat, (size, place)| flat * size + place % size)
}

/// A few cases from a fixed seed. `PROPTEST_CASES` asks for more.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |count| count.parse().unwrap());
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        max_shrink_iters: 40,
        ..Default::default()
    }
}

/// Runs `op check` with these words. It must pass, and must have run `kernels` if the device has matrix units.
pub fn assert_matrix_kernels_pass(words: &str, kernels: &[&str]) {
    let done = crate::kernsmith().args(["op", "check"]).args(words.split(' ')).assert().success();
    let said = String::from_utf8_lossy(&done.get_output().stdout).into_owned();
    for kernel in kernels {
        let has_run = said.lines().any(|line| line.contains(kernel) && line.contains(" ok"));
        assert_eq!(has_run, !DEVICE.target().matrices.is_empty(), "{said}");
    }
}
