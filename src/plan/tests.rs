//! Plans of whole graphs, held against the checker.

use serde_json::{Value, json};

use crate::{
    Compiler, Model, Module, Options, Target,
    module::{Command, Function, PoolTotals, Space},
};

fn node(op: &str, inputs: &[&str], output: &str) -> Value {
    json!({ "op": op, "inputs": inputs, "outputs": [output] })
}

fn compile(inputs: Value, nodes: &[Value], outputs: &[&str]) -> Module {
    let constants = json!({ "w": { "type": "f32[32,32]", "random": 1 } });
    let graph = json!({ "inputs": inputs, "constants": constants, "nodes": nodes, "outputs": outputs });
    let model = Model::from_json(&graph.to_string()).unwrap();
    Compiler::new(Target::minimum()).unwrap().compile(&model, &Options::new()).unwrap().into_module()
}

/// Two matmuls and a softmax of one input, which all meet in a third matmul and its epilogue.
fn branches() -> Module {
    let nodes = [
        node("MatMul", &["x", "w"], "a"),
        node("MatMul", &["x", "x"], "b"),
        node("Softmax", &["x"], "c"),
        node("MatMul", &["a", "b"], "d"),
        node("Add", &["d", "c"], "y"),
    ];
    compile(json!({ "x": "f32[32,32]" }), &nodes, &["y"])
}

fn chain(len: usize) -> Module {
    let nodes: Vec<Value> = (0..len).map(|k| node("Softmax", &[&format!("t{k}")], &format!("t{}", k + 1))).collect();
    compile(json!({ "t0": "f32[32,32]" }), &nodes, &[&format!("t{len}")])
}

/// Work at load, a fault, more operands than slots, and an input that is also an output.
fn mixed() -> Module {
    let nodes = [
        node("Softmax", &["w"], "a"),
        node("MatMul", &["a", "w"], "table"),
        node("Gather", &["table", "i"], "b"),
        node("Softmax", &["b"], "c"),
        node("Softmax", &["x"], "d"),
        node("Sum", &["b", "c", "d", "x", "z"], "y"),
    ];
    compile(json!({ "x": "f32[5,32]", "z": "f32[32]", "i": "i64[5]" }), &nodes, &["y", "x", "c"])
}

fn function(module: &mut Module) -> &mut Function {
    &mut module.programs[0].functions[0]
}

/// One letter for each command: a dispatch, a transfer or a barrier.
fn outline(commands: &[Command]) -> String {
    let letter = |command: &Command| match command {
        Command::Dispatch(_) => 'd',
        Command::Barrier { .. } => '|',
        _ => 't',
    };
    commands.iter().map(letter).collect()
}

#[test]
fn removing_any_one_barrier_fails_the_check() {
    let lists: [fn(&mut Function) -> &mut Vec<Command>; 2] = [|f| &mut f.setup, |f| &mut f.commands];
    let mut removed = [0, 0];
    for mut module in [branches(), chain(6), mixed()] {
        for (list, removed) in lists.into_iter().zip(&mut removed) {
            for (index, _) in outline(list(function(&mut module))).match_indices('|') {
                let mut broken = module.clone();
                list(function(&mut broken)).remove(index);
                assert!(broken.check().unwrap_err().to_string().contains("barrier follows"));
                *removed += 1;
            }
        }
    }
    assert!(removed[0] >= 1 && removed[1] >= 16, "{removed:?}");
}

#[test]
fn independent_branches_share_a_barrier() {
    assert_eq!(outline(&function(&mut branches()).commands), "t|ddd|d|t|");
}

#[test]
fn a_chain_takes_two_tensors_of_memory_one_kernel_and_two_sets() {
    let mut module = chain(20);
    assert_eq!(module.kernels.len(), 1);
    assert_eq!(function(&mut module).scratch, [2 * 4096]);
    assert_eq!(function(&mut module).pool, PoolTotals { sets: 2, storage_buffers: 4, uniform_buffers: 0 });
}

#[test]
fn the_pool_holds_exactly_the_descriptors_that_kernels_declare() {
    for mut module in [branches(), mixed()] {
        let kernels = module.kernels.clone();
        let function = function(&mut module);
        let declared = |kernel: u32| {
            let bindings = crate::spirv::reflect(&kernels[kernel as usize].words).unwrap().bindings;
            bindings.iter().map(|binding| binding.binding).collect::<std::collections::HashSet<_>>().len() as u32
        };
        let sets: std::collections::HashMap<u32, u32> =
            function.dispatches().map(|dispatch| (dispatch.set, declared(dispatch.kernel))).collect();
        let exact = PoolTotals { sets: sets.len() as u32, storage_buffers: sets.values().sum(), uniform_buffers: 0 };
        assert_eq!(function.pool, exact);
    }
}

#[test]
fn a_product_that_is_too_long_for_the_target_is_cut() {
    let mut module = compile(json!({ "x": "f32[8192,8192]" }), &[node("MatMul", &["x", "x"], "y")], &["y"]);
    let flops = Vec::from_iter(function(&mut module).dispatches().map(|dispatch| dispatch.flops));
    assert!(flops.len() >= 8 && flops.iter().all(|&flops| flops <= 160_000_000_000), "{flops:?}");
}

#[test]
fn malformed_variants_are_refused() {
    use crate::module::{
        Backing, ScheduledLaunch, SizeExpr, TensorId, Variant, Word,
        testing::{blend, free_module},
    };
    fn launch(variant: &mut Variant) -> &mut ScheduledLaunch {
        &mut variant.schedule.run.launches[0]
    }
    type Damage = fn(&mut Variant);
    let cases: &[(Damage, &str)] = &[
        (|v| _ = v.sizes.intern(SizeExpr::Symbol(2)), "a symbol that is not there"),
        (|v| v.symbols.push(v.symbols[0].clone()), "no axis of an input"),
        (|v| v.symbols[0].min = -1, "has the range -1.."),
        (|v| v.symbols[0].example = 5, "guard 0 fails at its example"),
        (|v| v.schedule.outputs.clear(), "differ from the function's"),
        (|v| v.schedule.run.zeroed.push(TensorId(4)), "no tensor 4"),
        (|v| v.schedule.run.faults.clear(), "no fault 0"),
        (|v| v.schedule.outputs[0].source = None, "not written whole"),
        (|v| v.schedule.tensors[3].bytes = v.schedule.tensors[0].bytes, "the setup, which has no symbols"),
        (|v| v.schedule.tensors[1].bytes = v.guards[0].size, "runs past its tensor"),
        (|v| launch(v).kernel = 9, "no kernel 9"),
        (|v| launch(v).bindings[1].windows.clear(), "has no window"),
        (|v| launch(v).bindings[0].windows.truncate(1), "no window 1"),
        (|v| launch(v).bindings[2].windows[0].of = Backing::Weight(2), "no weight 2"),
        (|v| launch(v).bindings[1].windows[0].start = v.schedule.tensors[3].bytes, "it binds the bytes 256..16"),
        (|v| launch(v).push = vec![Word::Step], "pushes 4 bytes"),
        // The checker goes by the kernel's instructions, and not by what the schedule says of them.
        (|v| launch(v).bindings.iter_mut().for_each(|binding| binding.writes = false), "barrier follows"),
    ];
    super::verify(&free_module([], [blend(4, 1)])).unwrap();
    for (damage, expected) in cases {
        let mut variant = blend(4, 1);
        damage(&mut variant);
        let message = super::verify(&free_module([], [variant])).expect_err(expected).to_string();
        assert!(message.contains(expected), "expected {expected:?} in {message:?}");
    }
}

/// The table and the result fill three bindings, so the indices share the fourth with the status word.
#[test]
fn a_weight_that_is_moved_beside_a_tensor_holds_its_whole_window() {
    let (inputs, constants) = (json!({ "x": "f32[4,8388608]" }), json!({ "rows": [3, 0, 0, 2, 1, 3] }));
    let nodes = [node("Gather", &["x", "rows"], "y")];
    let graph = json!({ "inputs": inputs, "constants": constants, "nodes": nodes, "outputs": ["y"] });
    let model = Model::from_json(&graph.to_string()).unwrap();
    let mut module = Compiler::new(Target::minimum()).unwrap().compile(&model, &Options::new()).unwrap().into_module();
    let weight_lens = module.weight_lens();
    let moved = function(&mut module).commands.iter().find_map(|command| match command {
        Command::Copy { from, .. } if from.space == Space::Weight(0) => Some(from.len),
        _ => None,
    });
    assert!(moved == Some(64) && weight_lens[0] >= 64, "{moved:?} of {weight_lens:?}");
}
