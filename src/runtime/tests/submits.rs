use super::*;
use crate::{
    Module, Target,
    module::{Command, Function, Space, testing::*},
};

fn budget(device: &Device) -> u64 {
    device.context(&Target::minimum().features, false).unwrap().submit_budget
}

fn with_flops(mut function: Function, flops: u64) -> Function {
    for command in &mut function.commands {
        if let Command::Dispatch(dispatch) = command {
            dispatch.flops = flops;
        }
    }
    function
}

fn submits(runner: &mut Runner) -> usize {
    runner.prepare("main").unwrap().recording.batch.submit_count()
}

#[test]
fn the_device_decides_the_cuts_whatever_the_file_says() {
    let mut cut_everywhere = diamond("main", 64);
    cut_everywhere.commands = cut_everywhere.commands.into_iter().flat_map(|it| [it, Command::Submit]).collect();
    validated(|device| {
        let each_taking = |percent: u64| with_flops(diamond("main", 64), budget(device) / 100 * percent);
        for (function, expected) in
            [(cut_everywhere, 1), (each_taking(30), 1), (each_taking(40), 2), (each_taking(90), 3)]
        {
            let mut runner = device.load(&Module::from_bytes(module([function]).to_bytes()).unwrap()).unwrap();
            assert_eq!(submits(&mut runner), expected);
            (0..2).for_each(|seed| assert_diamond(&mut runner, 64, seed));
        }
    });
}

#[test]
fn a_dispatch_that_is_too_long_runs_in_tiles_that_see_the_whole_grid() {
    let source = include_str!("../../../tests/fixtures/kernels/grid.comp");
    let mut function = Function::unary("main", "i32[64]");
    let Command::Dispatch(mut dispatch) = function.dispatch(0, &[storage(0, cell(0))], &[]) else { unreachable!() };
    dispatch.groups = [5, 4, 3];
    function.commands = vec![
        copy(start(Space::Input(0), 256), cell(0)),
        barrier(TRANSFER, COMPUTE),
        Command::Dispatch(dispatch),
        barrier(COMPUTE, TRANSFER),
        copy(cell(0), start(Space::Output(0), 256)),
        barrier(TRANSFER, HOST),
    ];
    let want = integers((0..64).map(|at| if at < 60 { 60_001 + at } else { 1 }));
    validated(|device| {
        // The two differ in which variables an entry point lists.
        for vulkan in [shaderc::EnvVersion::Vulkan1_1, shaderc::EnvVersion::Vulkan1_2] {
            let kernel = kernel("grid", source, vulkan);
            // Cut into planes, into rows, and within rows.
            for budgets in [2, 5, 25] {
                let mut module = module([with_flops(function.clone(), budgets * budget(device))]);
                (module.kernels, module.programs[0].needs) = (vec![kernel.clone()], device.target().clone());
                let mut runner = device.load(&module).unwrap();
                assert!(submits(&mut runner) as u64 > budgets);
                assert_eq!(runner.run([("x", integers([1; 64]))]).unwrap()["y"], want);
            }
        }
    });
}
