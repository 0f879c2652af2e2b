//! Outputs that update an input in place.

use std::slice;

use kernsmith::{DeviceTensor, OnDevice};

use super::*;

const CACHE: [usize; 4] = [1, 2, 600, 4];

fn node(op: &str, inputs: &[&str], output: &str) -> Value {
    json!({ "op": op, "inputs": inputs, "outputs": [output] })
}

fn write(cache: &str, row: &str, output: &str) -> Value {
    node("TensorScatter", &[cache, row, "at"], output)
}

fn graph(nodes: &[Value], outputs: &[&str]) -> Value {
    let inputs = json!({ "past": "f32[1,2,600,4]", "row": "f32[1,2,1,4]", "at": "i64[1]" });
    json!({ "inputs": inputs, "constants": { "zero": [0.0], "shape": CACHE }, "nodes": nodes, "outputs": outputs })
}

fn row(value: f64) -> Tensor {
    tensor(F32, &[1, 2, 1, 4], [value; 8])
}

fn step(at: usize, value: f64) -> [(&'static str, Tensor); 2] {
    [("row", row(value)), ("at", tensor(I64, &[1], [at as f64]))]
}

fn written(cache: &Tensor, at: usize, value: f64) -> Tensor {
    let elements = cache.to_f64().into_iter().enumerate();
    tensor(F32, &CACHE, elements.map(|(index, old)| if index / 4 % 600 == at { value } else { old }))
}

fn mapped(x: &Tensor, map: impl Fn(f64) -> f64) -> Tensor {
    tensor(F32, &CACHE, x.to_f64().into_iter().map(map))
}

/// Runs the graph twice, and gives the second run's outputs and how many copies it made to update.
fn run_twice(graph: &Value, past: &Tensor) -> (Vec<Tensor>, usize) {
    let compiled = LEAST.compile(&model(graph), &Options::new().keep_sources()).unwrap();
    let mut outputs = Vec::new();
    validated(|options| {
        let session = options.open_bytes(compiled.module().to_bytes()).unwrap();
        for (at, value) in [(3, 5.0), (7, 2.0)] {
            let inputs = step(at, value).into_iter().chain([("past", past.clone())]);
            outputs = session.run(inputs).unwrap().into_values().collect();
        }
    });
    (outputs, compiled.plan().matches("ks.Duplicate/").count())
}

#[test]
fn an_input_is_copied_only_if_something_later_needs_it() {
    let past = random(F32, &CACHE, 1);
    let present = written(&past, 7, 2.0);
    let check = |nodes: &[Value], outputs: &[&str], want: &[Tensor], copies: usize| {
        assert_eq!(run_twice(&graph(nodes, outputs), &past), (want.to_vec(), copies), "{nodes:?}");
    };
    let (update, negate) = (write("past", "row", "present"), node("Neg", &["past"], "minus"));
    let minus = mapped(&past, |x| -x);
    check(slice::from_ref(&update), &["present"], slice::from_ref(&present), 0);
    check(&[negate.clone(), update.clone()], &["present", "minus"], &[present.clone(), minus.clone()], 0);
    check(&[update.clone(), negate.clone()], &["present", "minus"], &[present.clone(), minus], 1);
    check(slice::from_ref(&update), &["present", "past"], &[present.clone(), past.clone()], 1);

    // Fusion moves this negation to after the update.
    let change = tensor(F32, &CACHE, present.to_f64().iter().zip(past.to_f64()).map(|(new, old)| new - old));
    check(&[negate, update.clone(), node("Add", &["minus", "present"], "change")], &["change"], &[change], 1);

    let [flip, other] = [node("Neg", &["row"], "flipped"), write("past", "flipped", "other")];
    let both = [present.clone(), written(&past, 7, -2.0)];
    check(&[flip.clone(), update.clone(), other], &["present", "other"], &both, 1);
    check(&[flip, update, write("present", "flipped", "again")], &["again"], &both[1..], 0);
}

#[test]
fn what_depends_on_weights_alone_is_updated_afresh_in_each_run() {
    let past = random(F32, &CACHE, 1);
    let nodes =
        [node("Expand", &["zero", "shape"], "zeros"), node("Cos", &["zeros"], "ones"), write("ones", "row", "y")];
    assert_eq!(run_twice(&graph(&nodes, &["y"]), &past).0, [written(&mapped(&past, |_| 1.0), 7, 2.0)]);
}

#[test]
fn a_callers_tensor_changes_only_where_it_stands_for_the_output() {
    let graph = graph(&[write("past", "row", "present")], &["present"]).to_string();
    let first = random(F32, &CACHE, 1);
    validated(|options| {
        let session = options.open_bytes(graph.clone()).unwrap();
        let [mut a, mut b] = [(); 2].map(|()| DeviceTensor::new(session.device(), &first).unwrap());
        session.run_with(step(0, 1.0), OnDevice::new().state("past", "present", &mut a)).unwrap();
        session.run_with(step(599, 2.0), OnDevice::new().state("past", "present", &mut b)).unwrap();
        session.run_with(step(5, 3.0), OnDevice::new().state("past", "present", &mut a)).unwrap();
        let want_a = written(&written(&first, 0, 1.0), 5, 3.0);
        assert_eq!([a.to_host().unwrap(), b.to_host().unwrap()], [want_a.clone(), written(&first, 599, 2.0)]);

        let outputs = session.run_with(step(6, 4.0), OnDevice::new().input("past", &a)).unwrap();
        assert_eq!(outputs["present"], written(&want_a, 6, 4.0));
        session.run_with(step(8, 5.0), OnDevice::new().input("past", &a).output("present", &mut b)).unwrap();
        assert_eq!([b.to_host().unwrap(), a.to_host().unwrap()], [written(&want_a, 8, 5.0), want_a]);

        let past_the_end = session.run_with(step(600, 1.0), OnDevice::new().state("past", "present", &mut a));
        assert_error(past_the_end, ErrorKind::Data, "out of range");
    });
}

#[test]
fn a_tensor_that_is_updated_in_place_takes_no_scratch() {
    let graph = graph(&[write("past", "row", "present")], &["present"]).to_string();
    validated(|options| {
        let session = options.memory_budget(4096).open_bytes(graph.clone()).unwrap();
        let mut cache = DeviceTensor::zeros(session.device(), "f32[1,2,600,4]".parse().unwrap()).unwrap();
        session.run_with(step(1, 1.0), OnDevice::new().state("past", "present", &mut cache)).unwrap();
        let copied = session.run_with(step(1, 1.0), OnDevice::new().input("past", &cache));
        assert_error(copied, ErrorKind::Limit, "budget");
    });
}

#[test]
fn large_scatters_keep_the_last_of_repeated_updates() {
    let (data, updates) = (random(F32, &[300, 6], 1), random(F32, &[4, 6], 2));
    for rows in [[9, 299, 9, 0], [9, 299, 8, 0]] {
        let mut want = data.to_f64();
        for (row, update) in rows.iter().zip(updates.to_f64().chunks(6)) {
            want[row * 6..][..6].copy_from_slice(update);
        }
        let (want, indices) = ([tensor(F32, &[300, 6], want)], tensor(I64, &[4, 1], rows.map(|row| row as f64)));
        let case = crate::harness::Case::new("ScatterND").input(&data);
        case.clone().input(&indices).input(&updates).check(&want);
        case.constant(&indices).input(&updates).check(&want);
    }
}
