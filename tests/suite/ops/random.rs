//! Random ops: the generator's words, the distributions, and which draws repeat.

use kernsmith::{
    DType::{BF16, Bool, F16, F32, I64},
    Options, Session, Tensor,
    runtime::Outputs,
};
use serde_json::{Value, json};

use crate::harness::{Case, DEVICE, FULL, LEAST, LOG, model, run, tensor};

const DRAWS: usize = 40_000;

/// The result of a node with a seed of its own, which makes each test repeat.
fn drawn(case: Case) -> Vec<f64> {
    case.attr("seed", 1).run(&LEAST, Options::new(), 1).unwrap()[0].to_f64()
}

/// Allows five standard errors.
#[track_caller]
fn assert_share(values: &[f64], holds: impl Fn(f64) -> bool, chance: f64) {
    let count = values.len() as f64;
    let share = values.iter().filter(|&&value| holds(value)).count() as f64 / count;
    assert!((share - chance).abs() <= 5.0 * (chance * (1.0 - chance) / count).sqrt(), "{share} is not {chance}");
}

/// The known answers that Random123 publishes for philox4x32 of 10 rounds.
#[test]
fn philox_gives_its_published_words() {
    let answers: [([u32; 4], [u32; 2], [u32; 4]); 3] = [
        ([0; 4], [0; 2], [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]),
        ([!0; 4], [!0; 2], [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]),
        (
            [0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344],
            [0xa4093822, 0x299f31d0],
            [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1],
        ),
    ];
    let words = |words: &[u32]| Tensor::new([words.len()], words).unwrap();
    for (counter, key, want) in answers {
        let case = Case::new("ks.Philox").attr("count", 4).input(&words(&key));
        case.input(&words(&counter[..2])).input(&words(&counter[2..])).check(&[words(&want)]);
    }
}

#[test]
fn the_count_of_runs_carries() {
    let words = |words: [u32; 4]| Tensor::new([4], &words).unwrap();
    Case::new("ks.NextRun").input(&words([1, 2, !0, 3])).check(&[words([1, 2, 0, 4])]);
}

#[test]
fn uniform_numbers_fill_their_range_and_never_round_to_its_end() {
    let values = drawn(Case::new("RandomUniform").attr("shape", [DRAWS]).attr("low", -3.0).attr("high", 5.0));
    for (bound, chance) in [(-3.0, 0.0), (-2.0, 0.125), (1.0, 0.5), (4.0, 0.875), (5.0, 1.0)] {
        assert_share(&values, |value| value < bound, chance);
    }
    for (dtype, low, high) in [(F16, 0.0, 1.0), (BF16, -2.0, -1.0)] {
        let like = tensor(dtype, &[DRAWS], vec![0.0; DRAWS]);
        let values = drawn(Case::new("RandomUniformLike").input(&like).attr("low", low).attr("high", high));
        assert_share(&values, |value| (low..high).contains(&value), 1.0);
    }
}

#[test]
fn normal_numbers_have_their_quantiles_and_neighbours_are_independent() {
    let values = drawn(Case::new("RandomNormal").attr("shape", [DRAWS]).attr("mean", 10.0).attr("scale", 2.0));
    for (bound, chance) in [(4.0, 0.00135), (8.0, 0.15866), (10.0, 0.5), (11.0, 0.69146), (14.0, 0.97725)] {
        assert_share(&values, |value| value < bound, chance);
    }
    let products = Vec::from_iter(values.windows(2).map(|pair| (pair[0] - 10.0) * (pair[1] - 10.0)));
    assert_share(&products, |product| product > 0.0, 0.5);
}

#[test]
fn bernoulli_and_multinomial_follow_their_chances() {
    let chances = [0.0, 0.2, 0.8, 1.0];
    let rows = tensor(F32, &[4, DRAWS], chances.iter().flat_map(|&chance| vec![chance; DRAWS]));
    for (row, chance) in drawn(Case::new("Bernoulli").input(&rows)).chunks(DRAWS).zip(chances) {
        assert_share(row, |value| value == 1.0, chance);
    }

    let chances = [[0.1, 0.0, 0.6, 0.3], [0.0, 0.0, 0.0, 1.0]];
    let logits = tensor(F32, &[2, 4], chances.concat().into_iter().map(|chance: f64| chance.ln() + 200.0));
    let samples = drawn(Case::new("Multinomial").input(&logits).attr("sample_size", DRAWS));
    for (row, chances) in samples.chunks(DRAWS).zip(chances) {
        (0..4).for_each(|class| assert_share(row, |value| value == class as f64, chances[class]));
    }
}

#[test]
fn dropout_scales_what_it_keeps_only_while_training() {
    let x = tensor(F32, &[DRAWS], vec![3.0; DRAWS]);
    let case = Case::new("Dropout").attr("seed", 1).input(&x).input(&tensor(F32, &[], [0.25]));
    let results = case.clone().input(&tensor(Bool, &[], [1.0])).run(&LEAST, Options::new(), 2).unwrap();
    let (y, mask) = (results[0].to_f64(), results[1].to_f64());
    assert_share(&mask, |kept| kept == 1.0, 0.75);
    assert!(y.iter().zip(&mask).all(|(y, kept)| (y - 4.0 * kept).abs() < 1e-5));
    case.input(&tensor(Bool, &[], [0.0])).check(&[x, tensor(Bool, &[DRAWS], vec![1.0; DRAWS])]);
}

fn uniform(output: &str, attrs: Value) -> Value {
    json!({ "op": "RandomUniformLike", "inputs": ["x"], "outputs": [output], "attrs": attrs })
}

#[test]
fn equal_nodes_and_the_iterations_of_a_loop_differ() {
    for attrs in [json!({}), json!({ "seed": 5.0 })] {
        let body = json!({ "inputs": ["i", "on"], "nodes": [uniform("c", attrs.clone())], "outputs": ["on", "c"] });
        let repeat =
            json!({ "op": "Loop", "inputs": ["trips"], "outputs": ["cs"], "attrs": { "body": { "graph": body } } });
        let graph = json!({
            "inputs": { "trips": "i64[]" },
            "constants": { "x": [0.5, 0.5] },
            "nodes": [uniform("a", attrs.clone()), uniform("b", attrs), repeat],
            "outputs": ["a", "b", "cs"],
        });
        let compiled = FULL.compile(&model(&graph), &Options::new().constant("trips", tensor(I64, &[], [3.0])));
        let outputs = run(compiled.unwrap().module(), &[] as &[(&str, Tensor)]).unwrap();
        let values = Vec::from_iter(outputs.values().flat_map(Tensor::to_f64));
        let pairs = Vec::from_iter(values.chunks(2));
        assert_eq!(pairs.len(), 5);
        assert!((0..5).all(|k| !pairs[..k].contains(&pairs[k])), "{pairs:?}");
    }
}

#[test]
fn runs_differ_and_a_seed_repeats_them_in_a_runner_and_across_a_sessions_shapes() {
    let nodes = [uniform("free", json!({})), uniform("own", json!({ "seed": 5.0 }))];
    let graph = json!({ "inputs": { "x": "f32[n]" }, "nodes": nodes, "outputs": ["free", "own"] });
    let input = |length: usize| [("x", tensor(F32, &[length], vec![0.0; length]))];
    let starts = |outputs: Outputs| Vec::from_iter(outputs.values().map(|y| y.to_f64()[..4].to_vec()));

    let compiled = LEAST.compile(&model(&graph), &Options::new().shape("x", [4])).unwrap();
    let mut runner = DEVICE.load(compiled.module()).unwrap();
    assert_eq!(runner.functions().next().unwrap().to_string(), "main(x: f32[4]) -> (free: f32[4], own: f32[4])");
    let unseeded = starts(runner.run(input(4)).unwrap());
    let other = starts(run(compiled.module(), &input(4)).unwrap());
    assert!(unseeded[0] != other[0] && unseeded[1] == other[1]);

    runner.set_seed(7).unwrap();
    let seeded = [4, 4].map(|length| starts(runner.run(input(length)).unwrap()));
    assert!(seeded[0][0] != seeded[1][0] && seeded[0][1] != seeded[1][1]);
    runner.set_seed(7 + (1 << 32)).unwrap();
    assert_ne!(starts(runner.run(input(4)).unwrap())[0], seeded[0][0]);

    let session = Session::options().device(DEVICE.clone()).open_bytes(graph.to_string()).unwrap();
    session.set_seed(7).unwrap();
    assert_eq!([4, 9].map(|length| starts(session.run(input(length)).unwrap())), seeded);
    assert_eq!(LOG.take(), Vec::<String>::new());
}

#[test]
fn the_stages_of_a_session_draw_different_numbers() {
    let graph = json!({
        "inputs": { "x": "f32[4]" },
        "nodes": [
            uniform("early", json!({})),
            { "op": "Unique", "inputs": ["early"], "outputs": ["same"], "attrs": { "sorted": 0 } },
            { "op": "RandomUniformLike", "inputs": ["same"], "outputs": ["late"] },
        ],
        "outputs": ["early", "same", "late"],
    });
    let session = Session::options().device(DEVICE.clone()).open_bytes(graph.to_string()).unwrap();
    let [first, again] = [7, 7].map(|seed| {
        session.set_seed(seed).unwrap();
        session.run([("x", tensor(F32, &[4], [0.0; 4]))]).unwrap()
    });
    assert!(first["early"] == first["same"] && first["early"] != first["late"]);
    assert!(first == again);
}
