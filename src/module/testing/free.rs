//! A free function built by hand.

use std::sync::LazyLock;

use super::{ADD, kernel, module};
use crate::{
    DType, Module,
    module::{
        Backing, DeclaredPort, Fault, FreeFunction, Function, Guard, ModuleKernel, NamedDim, Phase, Schedule,
        ScheduledBinding, ScheduledInput, ScheduledLaunch, ScheduledOutput, ScheduledTensor, ScheduledWindow, SizeExpr,
        SizeId, SizeTable, SizeTest, SizedPort, Spilled, Symbol, TensorId, Variant, Word, Workgroups,
    },
};

const BLEND: u32 = 2;
const MAX_LEN: i64 = 100_000;

/// A module with these fixed functions, and with `main(x: i32[n], z: i32[m]) -> (y: i32[n])` in these variants.
pub fn free_module(fixed: impl Into<Vec<Function>>, variants: impl Into<Vec<Variant>>) -> Module {
    static KERNEL: LazyLock<ModuleKernel> = LazyLock::new(|| {
        kernel("blend", include_str!("../../../tests/fixtures/kernels/blend.comp"), shaderc::EnvVersion::Vulkan1_1)
    });
    let mut sizes = SizeTable::default();
    let [n, m] = [0, 1].map(|place| sizes.intern(SizeExpr::Symbol(place)));
    let port = |name: &str, len| DeclaredPort { name: name.into(), dtype: DType::I32, shape: Some(vec![Some(len)]) };
    let function = FreeFunction {
        name: "main".into(),
        dims: ["n", "m"].map(|name| NamedDim { name: name.into(), range: 1..=MAX_LEN }).into(),
        inputs: vec![port("x", n), port("z", m)],
        outputs: vec![port("y", n)],
        sizes,
        variants: variants.into(),
        ..FreeFunction::default()
    };
    let mut module = module(fixed);
    module.kernels[BLEND as usize] = KERNEL.clone();
    module.programs[0].free_functions.push(function);
    module
}

/// `y[i] = x[i] + gain * z[i] + 2 * (i % 64)`, where `z` is at least as long as `x`.
///
/// The last term is computed at load. The count and the gain are spilled. `x` and `z` share a binding, with `y` between
/// them, so they are moved where the three are past the binding limit.
pub fn blend(example: i64, gain: u32) -> Variant {
    use SizeExpr::{Add, Constant, Div, Mul};
    let mut sizes = SizeTable::default();
    let [n, m] = [0, 1].map(|place| sizes.intern(SizeExpr::Symbol(place)));
    let [minus_one, zero, one, four, almost_a_group, group, table_bytes] =
        [-1, 0, 1, 4, 63, 64, 256].map(|value| sizes.intern(Constant(value)));
    let [n_bytes, m_bytes, minus_n, padded] =
        [Mul(n, four), Mul(m, four), Mul(n, minus_one), Add(n, almost_a_group)].map(|expr| sizes.intern(expr));
    let [spare, groups] = [Add(m, minus_n), Div(padded, group)].map(|expr| sizes.intern(expr));

    let [x, y, z, table] = [0, 1, 2, 3].map(TensorId);
    let binding = |slot: u32, writes: bool, windows: &[(Backing, SizeId)]| {
        let windows =
            windows.iter().map(|&(of, end)| ScheduledWindow { of, start: zero, end, is_written: writes }).collect();
        ScheduledBinding { slot, reads: !writes, writes, is_exact: false, windows }
    };
    let launch = |kernel: u32, count: SizeId, bindings: Vec<ScheduledBinding>, push: Vec<Word>| ScheduledLaunch {
        label: format!("node \"n{kernel}\""),
        nodes: [format!("n{kernel}")].into(),
        kernel,
        bindings,
        push,
        spilled: None,
        first_step: 0,
        repeat: None,
        grids: vec![Workgroups::Line { count, indices_each: 64, may_wrap: true }],
        flops: zero,
    };
    let (ramp, doubled) = ([(Backing::Weight(0), table_bytes)], [(Backing::Tensor(table), table_bytes)]);
    let bindings = vec![binding(0, false, &ramp), binding(1, false, &ramp), binding(2, true, &doubled)];
    let double = launch(ADD, one, bindings, vec![Word::Size(group), Word::Bits(1)]);
    let bindings = vec![
        binding(0, false, &[(Backing::Tensor(x), n_bytes), (Backing::Tensor(z), n_bytes)]),
        binding(1, true, &[(Backing::Tensor(y), n_bytes)]),
        binding(2, false, &doubled),
        binding(3, true, &[(Backing::Status(0), four)]),
    ];
    let offsets = [0, 1].map(|window| Word::Offset { binding: 0, window, first: zero, element_bytes: 4 });
    let spilled = Some(Spilled { slot: 4, words: vec![Word::Size(n), Word::Bits(gain)] });
    let blend = ScheduledLaunch { spilled, ..launch(BLEND, groups, bindings, offsets.into()) };

    let port = |name: &str, len: SizeId| SizedPort { name: name.into(), dtype: DType::I32, shape: vec![len] };
    let input = |name: &str, len: SizeId, tensor| ScheduledInput { port: port(name, len), tensor: Some(tensor) };
    let tensors = [("x", n_bytes), ("y", n_bytes), ("z", m_bytes), ("table", table_bytes)];
    let schedule = Schedule {
        inputs: vec![input("x", n, x), input("z", m, z)],
        outputs: vec![ScheduledOutput { port: port("y", n), source: Some((Backing::Tensor(y), zero)) }],
        tensors: tensors.map(|(name, bytes)| ScheduledTensor { name: name.into(), bytes }).into(),
        setup: Phase { launches: vec![double], ..Phase::default() },
        run: Phase { launches: vec![blend], zeroed: vec![y], faults: vec![Fault::new("x is negative")] },
        generator: None,
    };
    Variant {
        is_spare: false,
        symbols: ["n", "m"].map(|name| Symbol { name: name.into(), min: 1, max: MAX_LEN, example }).into(),
        guards: vec![Guard { size: spare, test: SizeTest::NotNegative, node: "node \"blend\"".into(), reason: None }],
        sizes,
        schedule,
    }
}
