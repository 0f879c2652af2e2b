//! Functions whose sizes are free.

use std::sync::Arc;

use super::{errors::assert_error, *};
use crate::{
    Compiler, ErrorKind, Model, Module, Options, Session, Target,
    module::{Command, Space, testing::*},
};

fn inputs(n: i32, m: i32) -> [(&'static str, Tensor); 2] {
    [("x", integers((0..n).map(|i| n + i))), ("z", integers((0..m).map(|i| 3 * i - 7)))]
}

fn blended(n: i32, gain: i32) -> Tensor {
    integers((0..n).map(|i| n + i + gain * (3 * i - 7) + 2 * (i % 64)))
}

#[track_caller]
fn assert_blend(runner: &mut Runner, n: i32, gain: i32) {
    assert_eq!(runner.run(inputs(n, n)).unwrap()["y"], blended(n, gain), "n = {n}");
}

#[test]
fn each_shape_takes_the_nearest_variant_and_all_share_one_setup() {
    let module = Module::from_bytes(free_module([], [blend(4, 1), blend(400, 2), blend(4, 3)]).to_bytes()).unwrap();
    validated(|device| {
        let mut runner = device.load(&module).unwrap();
        for (n, gain) in [(1, 1), (39, 1), (41, 2), (5000, 2), (39, 1), (64, 2), (1, 1)] {
            assert_blend(&mut runner, n, gain);
        }
        let [short, long] = [1, 5000].map(|n| runner.stage(inputs(n, n)).unwrap().recording.state());
        assert!(Arc::ptr_eq(&short, &long));
    });
}

/// The part of `x` from its middle on, negated and padded with zeros, beside the last of those elements.
fn later_half() -> Module {
    let graph = r#"{
        "inputs": {"x": "i32[n]"},
        "constants": {"two": [2], "pads": [0, 3], "last": [-1]},
        "nodes": [
            {"op": "Neg", "inputs": ["x"], "outputs": ["negated"]},
            {"op": "Shape", "inputs": ["x"], "outputs": ["n"]},
            {"op": "Div", "inputs": ["n", "two"], "outputs": ["middle"]},
            {"op": "Slice", "inputs": ["negated", "middle", "n"], "outputs": ["half"]},
            {"op": "Pad", "inputs": ["half", "pads"], "outputs": ["y"]},
            {"op": "Slice", "inputs": ["negated", "last", "n"], "outputs": ["end"]}
        ],
        "outputs": ["y", "end"]
    }"#;
    let (model, options) = (Model::from_json(graph).unwrap(), Options::new().dim_range("n", 600..=3000));
    Compiler::new(Target::minimum()).unwrap().compile(&model, &options).unwrap().into_module()
}

/// Gives the descriptor sets that the run used.
fn run_later_half(runner: &mut Runner, n: i32) -> Arc<super::super::gpu::DescriptorSets> {
    let mut call = runner.stage([("x", integers(0..n))]).unwrap();
    call.submit().unwrap();
    let outputs = call.outputs().unwrap();
    assert_eq!(outputs["y"], integers((n / 2..n).map(|i| -i).chain([0; 3])), "n = {n}");
    assert_eq!(outputs["end"], integers([1 - n]), "n = {n}");
    call.recording.sets()
}

#[test]
fn smaller_and_larger_shapes_share_a_plan_that_spreads_over_the_scratch() {
    let module = later_half();
    validated(|device| {
        let mut runner = device.load(&module).unwrap();
        runner.limits.shapes = 2;
        runner.poison_scratch(0x7fc1_7fc1);
        run_later_half(&mut runner, 3000);
        let memory = runner.memory_in_use();
        let sets = [701, 603, 1099, 2501, 777, 1801].map(|n| run_later_half(&mut runner, n));
        assert!(sets.iter().all(|each| Arc::ptr_eq(each, &sets[0])));
        assert_eq!(runner.memory_in_use(), memory);

        // 1801 is now kept, with a plan that takes all the scratch. The next shape makes that shrink.
        run_later_half(&mut runner, 1801);
        runner.set_memory_budget(memory * 3 / 4);
        run_later_half(&mut runner, 999);
        run_later_half(&mut runner, 1801);
        assert!(runner.memory_in_use() <= memory * 3 / 4);
    });
}

#[test]
fn shapes_keep_their_recordings_once_they_have_come_twice() {
    validated(|device| {
        let mut runner = device.load(&free_module([], [blend(4, 1)])).unwrap();
        [900, 10, 20, 30].into_iter().for_each(|n| assert_blend(&mut runner, n, 1));
        assert_eq!(runner.recording_count(), 1);
        [10, 20, 40, 50, 10, 20].into_iter().for_each(|n| assert_blend(&mut runner, n, 1));
        assert_eq!(runner.recording_count(), 3);
    });
}

#[test]
fn a_live_runner_takes_more_variants_and_no_second_copy_of_a_weight() {
    validated(|device| {
        let mut runner = device.empty_runner().unwrap();
        let given = inputs(400, 400);
        let types = given.iter().map(|(name, tensor)| (*name, tensor.ty())).collect();
        assert_eq!(runner.distance("main", &types), None);
        runner.extend(&free_module([], [blend(4, 1)])).unwrap();
        assert_eq!(runner.distance("main", &types), Some(1e4));
        assert_blend(&mut runner, 400, 1);

        runner.extend(&free_module([], [blend(400, 2)])).unwrap();
        assert_eq!(runner.distance("main", &types), Some(1.0));
        assert_blend(&mut runner, 400, 2);
        let shared = runner.prepare("n=4,m=4").unwrap().shared;
        assert_eq!((shared.weights.len(), shared.kernels.len()), (1, 2));
    });
}

#[test]
fn operands_are_moved_and_grids_wrapped_as_the_device_requires() {
    let mut module = free_module([], [blend(4, 5)]);
    let mut target = Target::minimum();
    (target.limits.storage_buffer_bytes, target.limits.workgroup_count[0]) = (4096, 3);
    module.programs[0].needs = target.clone();
    validated(|device| {
        let mut runner = Runner::new(device.full_context().unwrap(), &target);
        runner.extend(&module).unwrap();
        for (n, is_moved, groups) in [(100, false, [2, 1, 1]), (440, true, [3, 3, 1])] {
            assert_blend(&mut runner, n, 5);
            let function = runner.stage(inputs(n, n)).unwrap().function;
            let moves =
                |command: &Command| matches!(command, Command::Copy { to, .. } if to.space == Space::Scratch(1));
            assert_eq!(function.commands.iter().any(moves), is_moved);
            assert_eq!(function.dispatches().next().unwrap().groups, groups);
        }
        assert_error(runner.run(inputs(600, 600)), ErrorKind::Limit, "the limit is 4096");
        assert_blend(&mut runner, 1, 5);
    });
}

#[test]
fn names_bind_sizes_and_prepared_inputs_last() {
    validated(|device| {
        let mut runner = device.load(&free_module([diamond("small", 5)], [blend(4, 1)])).unwrap();
        let listed = Vec::from_iter(runner.free_functions().map(|function| function.to_string()));
        assert_eq!(listed, ["main(x: i32[n], z: i32[m]) -> (y: i32[n]) for n=1..100000, m=1..100000"]);
        runner.prepare("n=3,m=4").unwrap().set_inputs(inputs(3, 4)).unwrap();
        for name in ["main", "n=900", "m=900,n=900"] {
            assert_eq!(runner.call(name, inputs(900, 900)).unwrap()["y"], blended(900, 1));
        }
        assert_diamond(&mut runner, 5, 1);

        let mut call = runner.prepare("m=4,n=3").unwrap();
        call.submit().unwrap();
        assert_eq!((call.signature().name(), call.output("y").unwrap()), ("n=3,m=4", blended(3, 1).bytes()));
    });
}

#[test]
fn sizes_that_do_not_fit_say_why_and_leave_the_runner_usable() {
    validated(|device| {
        let mut runner = device.load(&free_module([], [blend(4, 1)])).unwrap();
        let guard = r#"the inputs "x": i32[5], "z": i32[3] do not fit node "blend": it needs m >= n, and has n=5, m=3"#;
        assert_error(runner.run(inputs(5, 3)), ErrorKind::Invalid, guard);
        assert_error(
            runner.run(inputs(0, 3)),
            ErrorKind::Invalid,
            r#""n" is 0, and the function takes only 1..100000"#,
        );
        assert_error(runner.run(&inputs(5, 5)[..1]), ErrorKind::Invalid, r#"input "z" is missing"#);
        assert_error(runner.call("n=4", inputs(5, 5)), ErrorKind::Invalid, "axis 0 must be 4");
        for (name, expected) in [
            ("n=5,m=3", guard),
            ("n=4", r#"no size for "m"; it must be like "n=N,m=N""#),
            ("k=4", r#"the functions are "n=N,m=N""#),
            ("n=four", "no whole number"),
            ("n=4,n=4", "twice"),
            ("n=-1,m=1", "takes only"),
        ] {
            assert_error(runner.prepare(name), ErrorKind::Invalid, expected);
        }
        assert_error(runner.run([("x", integers([-1])), ("z", integers([0]))]), ErrorKind::Data, "x is negative");
        assert_blend(&mut runner, 2, 1);
    });
}

#[test]
fn memory_grows_by_doubling_and_keeps_to_a_budget() {
    let module = free_module([], [blend(4, 1)]);
    validated(|device| {
        let mut alone = device.load(&module).unwrap();
        assert_blend(&mut alone, 4000, 1);
        let largest = alone.memory_in_use();

        let (mut runner, mut sizes) = (device.load(&module).unwrap(), Vec::new());
        runner.limits.shapes = 4;
        for n in (50..=4000).step_by(50) {
            assert_blend(&mut runner, n, 1);
            sizes.push(runner.memory_in_use());
        }
        sizes.dedup();
        assert!(sizes.len() <= 16 && runner.memory_in_use() <= 2 * largest, "{sizes:?}");

        runner.set_memory_budget(largest);
        for n in [1000, 2000, 3000] {
            runner.prepare(&format!("n={n},m={n}")).unwrap();
            assert!(runner.memory_in_use() <= largest);
        }
        assert_blend(&mut runner, 4000, 1);
        assert_eq!(runner.memory_in_use(), largest);
        assert_error(runner.run(inputs(4100, 4100)), ErrorKind::Limit, "past the budget");
        assert_blend(&mut runner, 7, 1);
    });
}

#[test]
fn a_session_names_the_dimensions_and_takes_a_budget() {
    let module = free_module([], [blend(4, 1)]).to_bytes();
    let session = Session::options().memory_budget(10_000).open_bytes(module).unwrap();
    assert_eq!(session.inputs()[1].to_string(), r#""z": i32[m]"#);
    assert_eq!(session.run(inputs(9, 12)).unwrap()["y"], blended(9, 1));
    assert_error(session.run(inputs(1000, 1000)), ErrorKind::Limit, "past the budget of 10000");
}
