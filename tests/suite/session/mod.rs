//! `Session`, as a program meets it.

mod embedding;
mod files;
mod measured;
mod refusals;
mod shapes;
mod stages;
mod state;
mod updates;

use std::{env, fmt::Debug, process::Command, thread};

use kernsmith::{
    DType::{F32, I64},
    Device, Dim, ErrorKind, Options, Precision, Result, Session, SessionOptions, Tensor,
    runtime::ValidationLog,
};
use serde_json::{Value, json};

use crate::harness::{LEAST, assert_close, model, random, tensor};

const WORDS: usize = 4096;
const WIDTH: usize = 8;

/// Runs `test` on a new device, which must draw no message from the validation layer, up to and including its end.
fn validated(test: impl FnOnce(SessionOptions)) {
    let log = ValidationLog::default();
    test(Session::options().device(Device::options().validate(&log).open().unwrap()));
    assert_eq!(log.take(), [""; 0]);
}

/// Runs the calling test again in a process of its own, and returns what it printed. In that process, returns `None`.
fn in_own_process(variables: &[(&str, &str)]) -> Option<String> {
    const ALONE: &str = "KERNSMITH_TEST_ALONE";
    if env::var_os(ALONE).is_some() {
        return None;
    }
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["--nocapture", "--exact", thread::current().name().unwrap()]);
    let done = child.env(ALONE, "1").envs(variables.iter().copied()).output().unwrap();
    let printed = String::from_utf8_lossy(&[done.stdout, done.stderr].concat()).into_owned();
    assert!(done.status.success() && printed.contains("1 passed"), "{printed}");
    Some(printed)
}

#[track_caller]
fn assert_error<T: Debug>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "expected {words:?} in {error:?}");
}

/// Looks up `ids` in a table whose rows count up from their index, and scales each by its `gain`.
fn lookup() -> Value {
    let table: Vec<usize> = (0..WORDS * WIDTH).map(|at| at / WIDTH + at % WIDTH).collect();
    json!({
        "inputs": { "ids": "i64[batch,seq]", "gain": "f32[batch,seq,1]" },
        "constants": { "table": { "type": format!("f32[{WORDS},{WIDTH}]"), "values": table } },
        "nodes": [
            { "op": "Gather", "inputs": ["table", "ids"], "outputs": ["rows"] },
            { "op": "Mul", "inputs": ["rows", "gain"], "outputs": ["y"] },
        ],
        "outputs": ["y"],
    })
}

#[track_caller]
fn assert_lookup(session: &Session, batch: usize, seq: usize, seed: usize) {
    let ids: Vec<f64> = (0..batch * seq).map(|at| ((at * 37 + seed) % WORDS) as f64).collect();
    let gain = random(F32, &[batch, seq, 1], seed as u64);
    let row = |(id, gain): (f64, f64)| (0..WIDTH).map(move |column| (id + column as f64) * gain);
    let want = tensor(F32, &[batch, seq, WIDTH], ids.iter().copied().zip(gain.to_f64()).flat_map(row));
    assert_close(&session.run([("gain", gain), ("ids", tensor(I64, &[batch, seq], ids))]).unwrap()["y"], &want);
}

#[test]
fn bad_input_says_what_was_expected_and_leaves_the_session_usable() {
    let zeros = |dtype, shape: &[usize]| tensor(dtype, shape, vec![0.0; shape.iter().product()]);
    let (ids, gain) = (zeros(I64, &[1, 3]), zeros(F32, &[1, 3, 1]));
    let cases: &[(&[(&str, &Tensor)], &str)] = &[
        (&[("ids", &ids)], r#"input "gain" is missing; the inputs are "ids": i64[batch,seq], "gain": f32["#),
        (&[("ids", &ids), ("Gain", &gain)], r#"there is no input "Gain""#),
        (&[("ids", &ids), ("ids", &ids)], "given twice"),
        (&[("ids", &zeros(F32, &[1, 3])), ("gain", &gain)], "convert its elements to i64"),
        (&[("ids", &zeros(I64, &[3])), ("gain", &gain)], "its rank must be 2, not 1"),
        (&[("ids", &ids), ("gain", &zeros(F32, &[1, 3, 2]))], "axis 2 must be 1"),
        (&[("ids", &zeros(I64, &[1, 4])), ("gain", &gain)], r#"node "y" (Mul)"#),
    ];
    validated(|options| {
        let session = options.open_bytes(lookup().to_string()).unwrap();
        cases.iter().for_each(|&(inputs, words)| assert_error(session.run(inputs), ErrorKind::Invalid, words));
        let past_the_table = tensor(I64, &[1, 3], [0.0, WORDS as f64, 0.0]);
        assert_error(session.run([("ids", &past_the_table), ("gain", &gain)]), ErrorKind::Data, "Gather");
        assert_lookup(&session, 1, 3, 0);
    });
}

#[test]
fn a_module_serves_its_range_and_names_it() {
    let range = Options::new().dim("batch", [1]).dim("seq", 2..=6).pushed_sizes();
    let module = LEAST.compile(&model(&lookup()), &range).unwrap().into_module().to_bytes();
    validated(|options| {
        let session = options.clone().cached_shapes(2).open_bytes(module.clone()).unwrap();
        assert_eq!(session.inputs()[0].shape, Some(vec![Dim::Fixed(1), Dim::Unknown]));
        assert_eq!(session.outputs()[0].to_string(), r#""y": f32[1,?,8]"#);
        let long = [("ids", tensor(I64, &[1, 7], [0.0; 7])), ("gain", random(F32, &[1, 7, 1], 1))];
        assert_error(session.run(long), ErrorKind::Invalid, r#""ids": i64[1,2..6]"#);
        [2, 6, 3, 2, 3, 4, 5, 6].into_iter().for_each(|seq| assert_lookup(&session, 1, seq, seq));

        let halved = options.compile(Options::new().precision(Precision::F16));
        assert_error(halved.open_bytes(module), ErrorKind::Invalid, "already compiled");
    });
}

#[test]
fn options_fix_dimensions_and_choose_outputs() {
    validated(|options| {
        let open = |compile| options.clone().compile(compile).open_bytes(lookup().to_string());
        assert_error(open(Options::new().dim("seq", [1, 2])), ErrorKind::Invalid, "one value");
        let session = open(Options::new().dim("batch", [2]).output("rows").output("y")).unwrap();
        assert_eq!(session.inputs()[0].to_string(), r#""ids": i64[2,seq]"#);
        assert_eq!(Vec::from_iter(session.outputs().iter().map(|port| &port.name)), ["rows", "y"]);
        assert_lookup(&session, 2, 5, 0);
    });
}

#[test]
fn a_model_of_fixed_shapes_is_refused_when_opened() {
    let graph = json!({
        "inputs": { "x": "f32[2]" },
        "nodes": [{ "op": "acme.Absent", "inputs": ["x"], "outputs": ["y"] }],
        "outputs": ["y"],
    });
    validated(|options| assert_error(options.open_bytes(graph.to_string()), ErrorKind::Unsupported, "acme.Absent"));
}
