use std::{collections::HashMap, sync::Arc, thread};

use super::*;
use crate::{
    Module, Target,
    module::{Command, Descriptor, Function, Region, Space, testing::*},
    target::Feature,
};

const NO_INPUTS: [(&str, Tensor); 0] = [];

#[test]
fn functions_are_chosen_by_shape_or_name_and_run_again() {
    validated(|device| {
        let module =
            Module::from_bytes(module([diamond("short", 5), diamond("long", 64), diamond("none", 0)]).to_bytes());
        let mut runner = device.load(&module.unwrap()).unwrap();
        for seed in 0..3 {
            [64, 5, 0].into_iter().for_each(|len| assert_diamond(&mut runner, len, seed));
        }
        let inputs = HashMap::from([("x".to_string(), integers([1; 5]))]);
        assert_eq!(runner.call("short", &inputs).unwrap()["y"], integers([11, 32, 53, 74, 95]));

        let mut call = runner.prepare("short").unwrap();
        call.input_mut("x").unwrap()[..4].copy_from_slice(&3i32.to_le_bytes());
        call.submit().unwrap();
        assert_eq!(call.output("y").unwrap(), integers([33, 32, 53, 74, 95]).bytes());
    });
}

#[test]
fn a_function_may_have_no_commands() {
    let mut function = Function::unary("main", "f32[3,0]");
    function.scratch = vec![0];
    validated(|device| {
        let empty = Tensor::new::<f32>([3, 0], &[]).unwrap();
        assert_eq!(device.load(&module([function])).unwrap().run([("x", &empty)]).unwrap()["y"], empty);
    });
}

#[test]
fn bools_become_zero_or_one() {
    let mut function = Function::unary("main", "bool[3]");
    function.commands = vec![copy(start(Space::Input(0), 3), start(Space::Output(0), 3)), barrier(TRANSFER, HOST)];
    validated(|device| {
        let x = Tensor::from_bytes("bool[3]".parse().unwrap(), vec![0, 1, 255]).unwrap();
        assert_eq!(device.load(&module([function])).unwrap().run(&[("x", x)]).unwrap()["y"].bytes(), [0, 1, 1]);
    });
}

#[test]
fn state_starts_at_zero_is_set_up_once_and_lasts() {
    let mut f = Function { inputs: Vec::new(), state: vec![256], ..Function::unary("count", "i32[64]") };
    let (state, ramp) = (start(Space::State(0), 256), start(Space::Weight(0), 256));
    f.setup = vec![f.add(state, state, 100, ramp)];
    f.commands = vec![
        f.add(state, state, 1, ramp),
        barrier(COMPUTE, TRANSFER),
        copy(state, start(Space::Output(0), 256)),
        barrier(TRANSFER, HOST),
    ];
    validated(|device| {
        for _ in 0..2 {
            let mut runner = device.load(&module([f.clone()])).unwrap();
            for total in 101..104 {
                assert_eq!(runner.run(NO_INPUTS).unwrap()["y"], integers((0..64).map(|i| i * total)));
            }
        }
    });
}

#[test]
fn a_uniform_buffer_may_be_written_during_a_run() {
    let mut function = lookup();
    function.sets[0][0] = Descriptor { slot: 0, uniform: true, region: cell(2) };
    function
        .commands
        .insert(0, copy(Region { offset: 20, ..start(Space::Weight(0), 16) }, Region { len: 16, ..cell(2) }));
    validated(|device| {
        let outputs = device.load(&module([function])).unwrap().run([("x", integers([2; 64]))]).unwrap();
        assert_eq!(outputs["y"], integers([7; 64]));
    });
}

#[test]
fn weights_larger_than_the_staging_buffer_arrive_whole_padded_and_once() {
    let len = 5_000_001;
    let mut function = Function { inputs: Vec::new(), ..Function::unary("main", &format!("i32[{}]", len + 3)) };
    let whole = |space| start(space, (len + 3) * 4);
    function.commands = vec![copy(whole(Space::Weight(2)), whole(Space::Output(0))), barrier(TRANSFER, HOST)];
    let mut module = module([function, diamond("other", 64)]);
    let large = crate::module::Weight::new(bytemuck::cast_slice(&Vec::from_iter(1..=len as i32)).to_vec().into());
    module.weights.push(large.clone());
    validated(|device| {
        let mut runners = [device.load(&module).unwrap(), device.load(&module).unwrap()];
        let outputs = runners[1].run(NO_INPUTS).unwrap();
        assert!(outputs["y"].bytes() == [&large.bytes[..], &[0; 12]].concat());
        assert_diamond(&mut runners[0], 64, 1);

        let held = Arc::downgrade(&runners[0].prepare("main").unwrap().shared.weights[0]);
        assert_eq!(held.strong_count(), 2);
        drop(runners);
        assert_eq!(held.strong_count(), 0);
    });
}

#[test]
fn runners_on_one_device_work_from_many_threads() {
    validated(|device| {
        thread::scope(|scope| {
            for len in 1..=4 {
                let mut runner = device.load(&module([diamond("main", len), lookup()])).unwrap();
                scope.spawn(move || (0..20).for_each(|seed| assert_diamond(&mut runner, len as i32, seed)));
            }
        });
    });
}

#[test]
fn the_first_program_that_fits_runs_with_its_features_and_subgroup_size() {
    let mut f = Function { inputs: Vec::new(), ..Function::unary("main", "i32[64]") };
    f.commands = vec![
        f.dispatch(SUBGROUP, &[storage(0, cell(0))], &[]),
        barrier(COMPUTE, TRANSFER),
        copy(cell(0), start(Space::Output(0), 256)),
        barrier(TRANSFER, HOST),
    ];
    validated(|device| {
        let mut module = module([f]);
        let size = device.target().subgroup.min_size;
        module.kernels[SUBGROUP as usize].subgroup_size = Some(size);
        module.programs[0].needs = device.target().clone();
        module.programs.insert(0, module.programs[0].clone());
        module.programs[0].needs.name = "larger".into();
        module.programs[0].needs.limits.shared_bytes = u32::MAX;

        let mut runner = device.load(&module).unwrap();
        assert_eq!(runner.program_name(), "device");
        assert_eq!(runner.run(NO_INPUTS).unwrap()["y"], integers([size as i32; 64]));
    });
}

#[test]
fn the_device_is_at_least_the_minimum_and_each_feature_can_be_enabled_alone() {
    validated(|device| {
        let target = device.target();
        assert_eq!(target.lacks(&Target::minimum()), [""; 0]);
        assert_eq!(target.has(Feature::CooperativeMatrix), !target.matrices.is_empty());
        assert_eq!(Device::select(target.device.as_ref().unwrap().to_uppercase()).unwrap().target(), target);
        for &feature in &target.features {
            let context = device.context(&[feature].into(), false).unwrap();
            assert!(Arc::ptr_eq(&context, &device.context(&[feature].into(), false).unwrap()));
        }
    });
}

#[test]
fn poison_fills_what_a_run_does_not_write() {
    validated(|device| {
        let mut runner = device.load(&module([diamond("main", 2)])).unwrap();
        runner.poison_scratch(0x7fc0_dead);
        assert_diamond(&mut runner, 2, 9);
        let mut expected = [0x7fc0_dead; 256];
        for (at, value) in [(0, 99), (1, 109), (64, 9), (65, 9), (128, 9), (129, 10)] {
            expected[at] = value;
        }
        assert_eq!(runner.prepare("main").unwrap().read_scratch(0).unwrap(), integers(expected).bytes());
    });
}

#[test]
fn a_profile_finds_the_long_dispatch_even_beside_a_short_one() {
    let mut function = diamond("main", 64);
    if let Command::Dispatch(dispatch) = &mut function.commands[2] {
        dispatch.groups[0] = 65_535;
    }
    let module = module([function]);
    validated(|device| {
        let mut runner = device.load(&module).unwrap();
        let mut call = runner.stage([("x", integers([0; 64]))]).unwrap();
        let times = call.profile(5).unwrap();
        let names: Vec<_> =
            times.iter().map(|time| format!("{} {}", time.dispatch.nodes[0], time.kernel_name)).collect();
        assert_eq!(names, ["node0 add", "node1 add", "node2 add"]);
        assert!(times[0].duration > times[1].duration && times[0].start < times[1].start, "{times:?}");
        assert_eq!(call.outputs().unwrap()["y"], integers((0..64).map(|i| 21 * i)));

        let statistics = device.statistics(&module, ADD).unwrap();
        assert!(statistics.is_none() || device.physical().has_statistics());
        assert!(device.statistics(&module, LOOKUP).is_err());
    });
}
