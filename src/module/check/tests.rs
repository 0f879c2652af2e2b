use proptest::prelude::*;

use super::*;
use crate::module::{Carried, Command, Stages, testing::*};

#[track_caller]
fn assert_refused(module: &Module, expected: &str) {
    let message = module.check().expect_err(expected).to_string();
    assert!(message.contains(expected), "expected {expected:?} in {message:?}");
}

fn first_dispatch(function: &mut Function) -> &mut Dispatch {
    let mut commands = function.commands.iter_mut();
    commands.find_map(|command| if let Command::Dispatch(found) = command { Some(found) } else { None }).unwrap()
}

#[test]
fn every_barrier_is_needed_and_so_is_each_side_of_it() {
    for function in [diamond("main", 64), lookup()] {
        module([function.clone()]).check().unwrap();
        for (index, command) in function.commands.iter().enumerate() {
            let Command::Barrier { after, before, .. } = *command else { continue };
            let other = |stages| if stages == COMPUTE { TRANSFER } else { COMPUTE };
            for weaker in [Command::Submit, barrier(other(after), before), barrier(after, other(before))] {
                let mut broken = function.clone();
                broken.commands[index] = weaker;
                assert_refused(&module([broken]), "barrier follows command");
            }
        }
    }
}

#[test]
fn a_hazard_names_both_commands() {
    let mut function = diamond("main", 64);
    function.commands.remove(4);
    assert_refused(
        &module([function]),
        "function \"main\": command 4 (dispatch of \"node2\"): read after write of scratch 0[256..512]: \
         no compute to compute barrier follows command 2 (dispatch of \"node0\")",
    );
}

#[test]
fn malformed_functions_are_refused() {
    type Damage = fn(&mut Function);
    let cases: &[(Damage, &str)] = &[
        (|f| f.pool.storage_buffers += 1, "its pool is"),
        (|f| f.inputs.push(port("x", "f32[]")), "two inputs are named"),
        (|f| f.outputs[0] = port("y", "i32[65]"), "not written whole"),
        (|f| f.faults.push(crate::module::Fault::new("unheard")), "nothing writes the status word"),
        (|f| f.scratch[0] = 767, "runs past its 767 bytes"),
        (|f| f.scratch[0] = 1 << 40, "a buffer's size is"),
        (|f| f.sets[0][0].region.offset = 16, "not aligned"),
        (|f| f.sets[0][0].region.offset = u64::MAX - 255, "runs past"),
        (|f| f.sets[0][0].region = cell(3), "which nothing has written"),
        (|f| f.sets[0][0].region.space = Space::Input(0), "only copies may use"),
        (|f| f.sets[0][0].region.space = Space::State(0), "there is no state 0"),
        (|f| f.sets[0][2].region = f.sets[0][1].region, "writes weight 0[0..256], which is read-only"),
        (|f| f.sets[0][0].slot = 1, "bound twice"),
        (|f| f.sets[0][0].slot = 9, "nothing is bound"),
        (|f| f.sets[0][0].slot = u32::MAX, "the slot number is"),
        (|f| f.sets[0].extend([3, 4].map(|slot| storage(slot, cell(0)))), "storage buffers is 5"),
        (|f| (f.sets[0][0].uniform, f.pool.storage_buffers, f.pool.uniform_buffers) = (true, 8, 1), "wrong kind"),
        (|f| first_dispatch(f).set = 3, "no descriptor set 3"),
        (|f| first_dispatch(f).groups[1] = 65_536, "workgroups along an axis"),
        (|f| first_dispatch(f).push.truncate(1), "pushes 4 bytes"),
        (|f| first_dispatch(f).push.resize(33, 0), "pushed bytes is 132"),
        (|f| f.commands.push(copy(cell(0), start(Space::Input(0), 256))), "read-only"),
        (|f| f.commands.push(copy(start(Space::Output(0), 256), cell(3))), "only the host may read"),
        (|f| f.commands.push(copy(cell(0), start(Space::Output(0), 4))), "copies 256 bytes into 4"),
        (|f| f.commands.push(copy(cell(0), Region { offset: 255, ..cell(0) })), "overlaps"),
        (|f| f.commands.push(Command::Zero(Region { len: 6, ..cell(3) })), "not whole words"),
        (|f| f.commands.push(Command::Zero(cell(0))), "write after read"),
        (|f| f.commands.insert(0, Command::Zero(cell(0))), "write after write"),
        (|f| f.commands.push(barrier(HOST, COMPUTE)), "both sides"),
        (|f| f.setup = vec![f.commands[0].clone()], "only a run may use"),
        (|f| f.setup = vec![Command::Zero(cell(3)); 2], "setup: command 1 (zero): write after write"),
    ];
    for (damage, expected) in cases {
        let mut function = diamond("main", 64);
        damage(&mut function);
        assert_refused(&module([function]), expected);
    }
}

#[test]
fn a_carried_buffer_is_used_only_between_its_two_copies() {
    let carrying = || {
        let carried = vec![Carried { input: 0, output: 0, scratch: 1 }];
        let mut f = Function { scratch: vec![1024, 512], carried, ..Function::unary("main", "i32[64]") };
        let x = start(Space::Scratch(1), 256);
        f.commands = vec![
            copy(start(Space::Input(0), 256), x),
            barrier(TRANSFER, COMPUTE),
            f.add(x, x, 1, start(Space::Weight(0), 256)),
            barrier(COMPUTE, TRANSFER),
            copy(x, start(Space::Output(0), 256)),
            barrier(TRANSFER, HOST),
        ];
        f
    };
    module([carrying()]).check().unwrap();
    type Damage = fn(&mut Function);
    let cases: &[(Damage, &str)] = &[
        (|f| f.carried[0].output = 1, "no input 0 or no output 1"),
        (|f| f.carried[0].scratch = 2, "there is no scratch 2"),
        (|f| f.carried[0].scratch = 0, "outside its two copies"),
        (|f| f.carried.push(f.carried[0]), "carried twice"),
        (|f| f.sets[0][0].region.len = 512, "runs past the tensor"),
        (|f| f.commands.push(copy(start(Space::Input(0), 4), start(Space::Scratch(0), 4))), "outside its two copies"),
        (|f| f.commands.extend([barrier(TRANSFER, TRANSFER), Command::Zero(start(Space::Scratch(1), 4))]), "outside"),
        (|f| f.setup.push(Command::Zero(start(Space::Scratch(1), 4))), "its setup uses"),
    ];
    for (damage, expected) in cases {
        let mut function = carrying();
        damage(&mut function);
        assert_refused(&module([function]), expected);
    }
}

#[test]
fn a_lendable_buffer_holds_only_its_port() {
    let lending = || {
        let lendable = vec![(0, 0), (1, 1)];
        let mut f = Function { scratch: vec![512, 512], lendable, ..Function::unary("main", "i32[64]") };
        let [x, y] = [0, 1].map(|index| start(Space::Scratch(index), 256));
        f.commands = vec![
            copy(start(Space::Input(0), 256), x),
            barrier(TRANSFER, COMPUTE),
            f.add(y, x, 1, start(Space::Weight(0), 256)),
            barrier(COMPUTE, TRANSFER),
            copy(y, start(Space::Output(0), 256)),
            barrier(TRANSFER, HOST),
        ];
        f
    };
    module([lending()]).check().unwrap();
    fn clear(f: &mut Function, scratch: u32) {
        f.commands.extend([barrier(TRANSFER, TRANSFER), Command::Zero(start(Space::Scratch(scratch), 4))]);
    }
    type Damage = fn(&mut Function);
    let cases: &[(Damage, &str)] = &[
        (|f| f.lendable[1].0 = 2, "no port 2"),
        (|f| f.lendable[1].1 = 2, "there is no scratch 2"),
        (|f| f.lendable[1].1 = 0, "lent twice"),
        (|f| f.lendable = vec![(0, 1)], "out of turn"),
        (|f| f.lendable = vec![(1, 0)], "out of turn"),
        (|f| f.sets[0][0].region.len = 512, "runs past the tensor"),
        (|f| clear(f, 0), "out of turn"),
        (|f| clear(f, 1), "out of turn"),
        (|f| f.setup.push(Command::Zero(start(Space::Scratch(1), 4))), "its setup uses"),
    ];
    for (damage, expected) in cases {
        let mut function = lending();
        damage(&mut function);
        assert_refused(&module([function]), expected);
    }
}

#[test]
fn kernels_and_programs_must_fit_their_needs() {
    type Damage = fn(&mut Module);
    let cases: &[(Damage, &str)] = &[
        (|m| m.kernels[0] = ModuleKernel::new("add".into(), m.kernels[0].words[..7].into(), None), "kernel \"add\""),
        (|m| m.kernels[0].subgroup_size = Some(32), "requires subgroups of 32"),
        (|m| m.programs[0].needs.limits.workgroup_threads = 32, "workgroup_threads"),
        (|m| m.programs[0].needs.limits.storage_buffer_bytes = 255, "its size is 256"),
        (|m| m.programs[0].functions.push(diamond("main", 1)), "two functions are named"),
        (|m| m.programs.extend(module([lookup()]).programs), "its functions differ"),
        (|m| m.weights.clear(), "there is no weight 0"),
    ];
    for (damage, expected) in cases {
        let mut module = module([diamond("main", 64)]);
        damage(&mut module);
        assert_refused(&module, expected);
    }
}

#[test]
fn a_hundred_thousand_dispatches_in_one_interval_are_checked() {
    let mut function = Function { scratch: vec![100_000 * 512], ..Function::default() };
    let ramp = start(Space::Weight(0), 256);
    function.commands = (0..100_000).map(|index| function.add(cell(2 * index), ramp, 1, ramp)).collect();
    function.commands.push(function.commands[70_000].clone());
    assert_refused(&module([function]), "command 100000 (dispatch of \"node70000\"): write after write");
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Barrier(Stages, Stages),
    /// Reads one cell and writes another, by a dispatch or by a copy.
    Move {
        compute: bool,
        from: u64,
        to: u64,
    },
}

/// Whether, for each cell, every access has a barrier after the last write, and every write after each read since.
fn is_safe(steps: &[Step]) -> bool {
    let covers = |stages: Stages, compute| if compute { stages.compute } else { stages.transfer };
    steps.iter().enumerate().all(|(index, step)| {
        let Step::Move { compute, from, to } = *step else { return true };
        [(from, false), (to, true)].into_iter().all(|(cell, writes)| {
            for earlier in (0..index).rev() {
                let Step::Move { compute: was_compute, from, to } = steps[earlier] else { continue };
                let guarded = steps[earlier..index].iter().any(|step| {
                    matches!(*step, Step::Barrier(after, before) if covers(after, was_compute) && covers(before, compute))
                });
                if to == cell || writes && from == cell && !guarded {
                    return guarded;
                }
            }
            true
        })
    })
}

fn step() -> impl Strategy<Value = Step> {
    let stages = || prop::sample::select(vec![COMPUTE, TRANSFER, Stages { transfer: true, ..COMPUTE }]);
    prop_oneof![
        (stages(), stages()).prop_map(|(after, before)| Step::Barrier(after, before)),
        (any::<bool>(), 0..4u64, 1..4u64).prop_map(|(compute, from, by)| Step::Move {
            compute,
            from,
            to: (from + by) % 4
        }),
    ]
}

proptest! {
    #[test]
    fn hazards_agree_with_a_search_of_every_pair(steps in prop::collection::vec(step(), 0..10)) {
        let mut function = Function { state: vec![1024], ..Function::default() };
        let cell = |index| Region { space: Space::State(0), ..cell(index) };
        function.commands = steps.iter().map(|step| match *step {
            Step::Barrier(after, before) => barrier(after, before),
            Step::Move { compute: true, from, to } => function.add(cell(to), cell(from), 1, cell(from)),
            Step::Move { compute: false, from, to } => copy(cell(from), cell(to)),
        }).collect();
        prop_assert_eq!(module([function]).check().is_ok(), is_safe(&steps));
    }
}
