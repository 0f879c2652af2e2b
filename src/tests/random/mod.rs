//! The differential test. Each random graph runs fused in reused memory, and again unfused with guard bytes around
//! every tensor, both over poisoned scratch. Both must agree with a naive reference. A second test runs it [with free
//! dimensions](free).

mod array;
mod draft;
mod free;
mod steps;

use std::{
    ops::Range,
    process::Command,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed, TestError, TestRunner},
};

use self::draft::{Arithmetic, GraphDraft};
use super::Dice;
use crate::{
    Compiler, Device, ErrorKind, Model, Options, Precision, Result, Target,
    build::Bindings,
    compiler::Dump,
    lower::Store,
    module::{ALIGNMENT, Space},
    ops::Choice,
    plan::Layout,
    runtime::ValidationLog,
    select::{Chooser, Problem},
    target::Feature,
};

/// `N` or `FIRST..END`: the numbers of the graphs to run, in place of the first few.
const LONG_MODE: &str = "KERNSMITH_GRAPHS";
const FEW: u64 = 24;
/// NaN as f32 and as f16, and far from any value of the graphs as an integer.
const POISON: u32 = 0x7fc1_7fc1;
const GUARDED: Layout = Layout { no_reuse: true, guard_blocks: 1, least_lendable_bytes: None };

/// The least device, shrunk until small tensors meet each of its limits.
fn cramped() -> Target {
    let mut target = Target { name: "cramped".into(), ..Target::minimum() };
    let limits = &mut target.limits;
    (limits.storage_buffer_bytes, limits.allocation_bytes) = (2048, 64 << 10);
    (limits.workgroup_count[0], limits.push_constant_bytes) = (3, 16);
    target
}

#[derive(Clone, Copy, PartialEq)]
enum Dimensions {
    Fixed,
    Free,
}

struct Bench {
    device: Device,
    log: ValidationLog,
    compilers: [Compiler; 3],
    /// Graphs that the cramped target could not take.
    refused: AtomicUsize,
    /// Graphs that need fixed sizes.
    not_free: AtomicUsize,
    /// Runs of a variant on other shapes than it was traced at.
    other_shapes: AtomicUsize,
}

impl Bench {
    /// A long run goes without the validation layer on a machine that lacks it.
    fn new(is_long: bool) -> Bench {
        let log = ValidationLog::default();
        let validated = Device::options().validate(&log).open();
        let layer = if validated.is_ok() { "under" } else { "without" };
        let device = validated.or_else(|error| if is_long { Device::open() } else { Err(error) }).unwrap();
        let target = device.target().clone();
        println!("{device:?}, with subgroups of {}, {layer} the validation layer", target.subgroup.size);
        let compilers = [target, Target::minimum(), cramped()].map(|target| Compiler::new(target).unwrap());
        Bench { device, log, compilers, refused: 0.into(), not_free: 0.into(), other_shapes: 0.into() }
    }

    /// Runs the graph of this number, and shrinks it if it fails.
    fn try_graph(&self, number: u64, dimensions: Dimensions) -> Result<(), String> {
        let dice = &mut Dice(number);
        let (compiler, halved) = (&self.compilers[dice.pick(&[0, 0, 1, 2])], dice.one_in(4));
        let has_infinities = compiler.target().has(Feature::PreserveSpecials32);
        let arithmetic = Arithmetic { is_halved: halved, has_infinities, is_extreme: !halved && dice.one_in(3) };
        let mut fused = Options::new().precision(if halved { Precision::F16 } else { Precision::Original });
        let mut unfused = fused.clone();
        (fused.push_sizes, fused.layout) = (dice.one_in(2), if dice.one_in(4) { GUARDED } else { Layout::default() });
        (unfused.push_sizes, unfused.layout, unfused.no_fusion) = (dice.one_in(2), GUARDED, true);

        let at_random = |problem: &Problem| any_choice(problem, number);
        let chooser = dice.one_in(2).then_some::<&Chooser>(&at_random);

        let rng_seed = RngSeed::Fixed(number);
        let config =
            Config { cases: 1, rng_seed, failure_persistence: None, max_shrink_iters: 40, ..Config::default() };
        let seeds = prop::collection::vec(any::<u64>().no_shrink(), 1..20);
        let outcome = TestRunner::new(config).run(&seeds, |seeds| {
            let draft = GraphDraft::grow(&seeds, arithmetic);
            if dimensions == Dimensions::Free {
                let compared = free::compare(self, compiler, &fused, &draft, number);
                return compared.map_err(|error| TestCaseError::fail(format!("free: {error}")));
            }
            for (name, options, chooser) in [("fused", &fused, chooser), ("unfused", &unfused, None)] {
                match self.run(compiler, options, chooser, &draft) {
                    Err(error) if error.kind() == ErrorKind::Limit && compiler.target().name == "cramped" => {
                        println!("graph {number} is refused: {error}");
                        self.refused.fetch_add(1, Ordering::Relaxed);
                        return Ok(());
                    }
                    done => done.map_err(|error| TestCaseError::fail(format!("{name}: {error}")))?,
                }
            }
            Ok(())
        });
        outcome.map_err(|failure| {
            let TestError::Fail(reason, seeds) = failure else { return failure.to_string() };
            let (target, graph) = (&compiler.target().name, GraphDraft::grow(&seeds, arithmetic).json());
            format!("graph {number}, for {target}: {reason}\nfused: {fused:?}\nunfused: {unfused:?}\n{graph}")
        })
    }

    fn run(&self, compiler: &Compiler, options: &Options, chooser: Option<&Chooser>, draft: &GraphDraft) -> Result<()> {
        let graph = compiler.graph(&Model::from_json(&draft.json().to_string())?, &Bindings::default(), options)?;
        let mut store = Store::default();
        let plan = compiler.function(graph, "main".into(), options, chooser, &mut store, &mut Dump::default())?;
        let buffers = plan.function.scratch.len();
        compiler.add_program(&mut store, vec![plan.function], Vec::new())?;

        let mut runner = self.device.load(&store.module)?;
        runner.poison_scratch(POISON);
        let mut call = runner.stage(&draft.inputs)?;
        // The second run finds the state that the first left.
        for _ in 0..2 {
            call.submit()?;
            let outputs = call.outputs()?;
            for want in draft.outputs() {
                if let Some(mismatch) = want.array.mismatch(&outputs[&want.name]) {
                    bail!(Data, "{} is wrong: {mismatch}", want.name);
                }
            }
        }
        for buffer in (0..buffers).filter(|_| options.layout.guard_blocks > 0) {
            let bytes = call.read_scratch(buffer)?;
            for place in plan.places.values().filter(|place| place.space == Space::Scratch(buffer as u32)) {
                let end = place.offset + place.len;
                let mut guards = (place.offset - ALIGNMENT..place.offset).chain(end..end + ALIGNMENT);
                if let Some(at) = guards.find(|&at| bytes[at as usize] != POISON.to_le_bytes()[at as usize % 4]) {
                    bail!(Data, "byte {at} was written, outside {place:?}");
                }
            }
        }
        let messages = self.log.take();
        ensure!(messages.is_empty(), Device, "the validation layer says: {messages:?}");
        Ok(())
    }
}

/// One of the best few variants of any kernel that fits. Tensors this small would otherwise reach only some kernels.
fn any_choice(problem: &Problem, seed: u64) -> Result<Option<Choice>> {
    let mut choices = Vec::new();
    for kernel in problem.kernels()? {
        choices.extend(problem.choices(kernel)?.into_iter().take(3));
    }
    let dice = &mut Dice(problem.signature.bytes().fold(seed, |mixed, byte| mixed.rotate_left(5) ^ u64::from(byte)));
    Ok((!choices.is_empty()).then(|| dice.pick(&choices)))
}

fn long_run() -> Option<Range<u64>> {
    let text = std::env::var(LONG_MODE).ok()?;
    let (first, end) = text.split_once("..").unwrap_or(("0", &text));
    Some(first.parse().expect(LONG_MODE)..end.parse().expect(LONG_MODE))
}

/// Fails unless every graph agrees. Gives the bench, and how many there were.
fn try_graphs(dimensions: Dimensions) -> (Bench, usize) {
    let (bench, numbers) = (Bench::new(long_run().is_some()), long_run().unwrap_or(0..FEW));
    let count = numbers.clone().count();
    let (numbers, failed) = (Mutex::new(numbers), Mutex::new(Vec::new()));
    let next = || numbers.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(number) = next() {
                    if let Err(report) = bench.try_graph(number, dimensions) {
                        println!("{report}");
                        failed.lock().unwrap().push(number);
                    }
                }
            });
        }
    });
    let failed = failed.into_inner().unwrap();
    println!("{count} graphs: {} failed", failed.len());
    assert!(failed.is_empty(), "these graphs failed: {failed:?}");
    (bench, count)
}

#[test]
fn random_graphs_agree() {
    let (bench, count) = try_graphs(Dimensions::Fixed);
    let refused = bench.refused.into_inner();
    println!("the cramped target refused {refused}");
    assert!(refused <= 2 + count / 20);
}

#[test]
fn free_graphs_agree() {
    let (bench, count) = try_graphs(Dimensions::Free);
    let (not_free, other_shapes) = (bench.not_free.into_inner(), bench.other_shapes.into_inner());
    println!("{not_free} need fixed sizes, and the variants of the others ran on {other_shapes} other shapes");
    assert!(not_free <= 2 + count / 5 && other_shapes >= count / 4);
}

/// lavapipe takes its subgroup size from the environment, once in a process. Other drivers run these as they are.
#[test]
fn other_subgroup_sizes_agree() {
    for (size, graphs) in [(4, "100..106"), (16, "200..206")] {
        let mut test = Command::new(std::env::current_exe().unwrap());
        test.args(["_graphs_agree", "--nocapture"]).env(LONG_MODE, graphs);
        let done = test.env("LP_NATIVE_VECTOR_WIDTH", (32 * size).to_string()).output().unwrap();
        let said = String::from_utf8_lossy(&done.stdout);
        assert!(done.status.success() && said.contains("6 graphs: 0 failed"), "{said}");
        assert!(!said.contains("llvmpipe") || said.contains(&format!("subgroups of {size},")), "{said}");
    }
}
