//! Modules built by hand, for testing the checker, the file and the runtime without the compiler.

mod free;

use std::sync::LazyLock;

pub use free::{blend, free_module};

use super::{
    Command, Descriptor, Dispatch, Fault, Function, Module, ModuleKernel, Port, Program, Region, Space, Stages, Weight,
};
use crate::Target;

pub const COMPUTE: Stages = Stages { compute: true, transfer: false, host: false };
pub const TRANSFER: Stages = Stages { compute: false, transfer: true, host: false };
pub const HOST: Stages = Stages { compute: false, transfer: false, host: true };

pub const ADD: u32 = 0;
pub const LOOKUP: u32 = 1;
pub const SUBGROUP: u32 = 2;

static KERNELS: LazyLock<[ModuleKernel; 3]> = LazyLock::new(|| {
    let sources = [
        ("add", include_str!("../../../tests/fixtures/kernels/add.comp")),
        ("lookup", include_str!("../../../tests/fixtures/kernels/lookup.comp")),
        ("subgroup", include_str!("../../../tests/fixtures/kernels/subgroup.comp")),
    ];
    sources.map(|(name, source)| kernel(name, source, shaderc::EnvVersion::Vulkan1_1))
});

pub fn kernel(name: &str, source: &str, vulkan: shaderc::EnvVersion) -> ModuleKernel {
    let mut options = shaderc::CompileOptions::new().unwrap();
    options.set_target_env(shaderc::TargetEnv::Vulkan, vulkan as u32);
    let (compiler, stage) = (shaderc::Compiler::new().unwrap(), shaderc::ShaderKind::Compute);
    let code = compiler.compile_into_spirv(source, stage, name, "main", Some(&options));
    ModuleKernel::new(name.into(), code.unwrap().as_binary().into(), None)
}

/// A module for the least device, whose weight 0 holds 0, 1, .., 63, and whose weight 1 holds 10, 20 and 30.
pub fn module(functions: impl Into<Vec<Function>>) -> Module {
    Module {
        kernels: KERNELS.to_vec(),
        weights: vec![weight(0..64), weight([10, 20, 30])],
        programs: vec![Program { needs: Target::minimum(), functions: functions.into(), free_functions: Vec::new() }],
    }
}

pub fn weight(values: impl IntoIterator<Item = i32>) -> Weight {
    Weight::new(values.into_iter().flat_map(i32::to_le_bytes).collect())
}

pub fn port(name: &str, ty: &str) -> Port {
    Port { name: name.into(), ty: ty.parse().unwrap() }
}

/// The first `len` bytes of a space.
pub fn start(space: Space, len: u64) -> Region {
    Region { space, offset: 0, len }
}

/// The room for 64 integers at this index in scratch 0.
pub fn cell(index: u64) -> Region {
    Region { space: Space::Scratch(0), offset: index * 256, len: 256 }
}

pub fn copy(from: Region, to: Region) -> Command {
    Command::Copy { from, to }
}

pub fn barrier(after: Stages, before: Stages) -> Command {
    Command::Barrier { after, before, hazard: String::new() }
}

pub fn storage(slot: u32, region: Region) -> Descriptor {
    Descriptor { slot, uniform: false, region }
}

impl Function {
    /// A function from `x` to `y`, both of type `ty`, with four cells of scratch and no commands.
    pub fn unary(name: &str, ty: &str) -> Self {
        let (inputs, outputs) = (vec![port("x", ty)], vec![port("y", ty)]);
        Self { name: name.into(), inputs, outputs, scratch: vec![1024], ..Self::default() }
    }

    /// Adds a descriptor set, and returns a dispatch of one workgroup over it.
    pub fn dispatch(&mut self, kernel: u32, set: &[Descriptor], push: &[u32]) -> Command {
        let index = self.pool.sets;
        self.sets.push(set.to_vec());
        self.pool.sets += 1;
        for binding in set {
            *if binding.uniform { &mut self.pool.uniform_buffers } else { &mut self.pool.storage_buffers } += 1;
        }
        let nodes = [format!("node{index}")].into();
        Command::Dispatch(Dispatch {
            nodes,
            kernel,
            set: index,
            push: push.to_vec(),
            groups: [1; 3],
            flops: 0,
            bytes: 0,
        })
    }

    /// `y = a + gain * b`
    pub fn add(&mut self, y: Region, a: Region, gain: u32, b: Region) -> Command {
        self.dispatch(ADD, &[storage(0, a), storage(1, b), storage(2, y)], &[y.len as u32 / 4, gain])
    }
}

/// `y[i] = (x[i] + i) + 10 * (x[i] + 2 * i)`, whose two branches share a barrier.
pub fn diamond(name: &str, len: u64) -> Function {
    let mut f = Function::unary(name, &format!("i32[{len}]"));
    let [x, left, right] = [0, 1, 2].map(|index| Region { len: len * 4, ..cell(index) });
    let ramp = start(Space::Weight(0), 256);
    f.commands = vec![
        copy(start(Space::Input(0), len * 4), x),
        barrier(TRANSFER, COMPUTE),
        f.add(left, x, 1, ramp),
        f.add(right, x, 2, ramp),
        barrier(COMPUTE, COMPUTE),
        f.add(x, left, 10, right),
        barrier(COMPUTE, TRANSFER),
        copy(x, start(Space::Output(0), len * 4)),
        barrier(TRANSFER, HOST),
    ];
    f
}

/// `y = [10, 20, 30, 0][x]`, with a fault for any other index.
pub fn lookup() -> Function {
    let mut f = Function::unary("lookup", "i32[64]");
    f.faults = vec![Fault::new("node \"pick\": an index is out of range")];
    let table = Descriptor { slot: 0, uniform: true, region: start(Space::Weight(1), 16) };
    f.commands = vec![
        copy(start(Space::Input(0), 256), cell(0)),
        Command::Zero(cell(1)),
        barrier(TRANSFER, COMPUTE),
        f.dispatch(LOOKUP, &[table, storage(1, cell(0)), storage(5, cell(1))], &[]),
        barrier(COMPUTE, TRANSFER),
        copy(cell(0), start(Space::Output(0), 256)),
        copy(cell(1), start(Space::Status, 256)),
        barrier(TRANSFER, HOST),
    ];
    f
}
