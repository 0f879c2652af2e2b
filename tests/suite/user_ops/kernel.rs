//! `Kernel` and `Check`, from Rust. The Python package's tests have the errors of a wrong call.

use kernsmith::{
    CallOptions, Check, Compiler, DType, DeviceTensor, ErrorKind, Kernel, KernelInput, KernelOptions, Options, Session,
    Target, Tensor,
};
use serde_json::json;

use super::{KERNEL, assert_holds, folder, said};
use crate::harness::{self, DEVICE, LOG, assert_close, tensor};

fn twice() -> KernelOptions {
    Kernel::define(KERNEL).name("acme.Twice").input("x").output("y").device(DEVICE.clone())
}

#[test]
fn a_kernel_runs_on_the_host_on_the_device_and_in_a_model() {
    let (kernel, call) = (twice().build().unwrap(), CallOptions::new());
    let times = |factor: f64| tensor(DType::F32, &[3, 50], (0..150).map(|k| f64::from(k) * factor));
    assert_close(&kernel.call([&times(1.0)], &call).unwrap()[0], &times(2.0));

    let [x, mut y] = [1.0, 0.0].map(|factor| DeviceTensor::new(&DEVICE, &times(factor)).unwrap());
    kernel.call_into([&x], &mut [&mut y], &call).unwrap();
    kernel.call_into([KernelInput::Output(0)], &mut [&mut y], &call).unwrap();
    assert_close(&y.to_host().unwrap(), &times(4.0));
    assert_close(&x.to_host().unwrap(), &times(1.0));
    assert_eq!(kernel.call([KernelInput::Output(0)], &call).unwrap_err().kind(), ErrorKind::Invalid);

    let node = json!({ "op": "acme.Twice", "inputs": ["x"], "outputs": ["y"] });
    let graph = json!({ "inputs": { "x": "f32[3,50]" }, "nodes": [node], "outputs": ["y"] });
    let session = Session::options().device(DEVICE.clone()).kernel(&kernel).open_bytes(graph.to_string()).unwrap();
    assert_close(&session.run([("x", times(1.0))]).unwrap()["y"], &times(2.0));
    let compiler = Compiler::new(Target::minimum()).unwrap().with_kernel(&kernel).unwrap();
    let module = compiler.compile(&harness::model(&graph), &Options::new()).unwrap().into_module();
    assert_close(&harness::run(&module, &[("x", times(1.0))]).unwrap()["y"], &times(2.0));
    assert_eq!(LOG.take(), Vec::<String>::new());
}

#[test]
fn large_tensors_are_bound_where_they_lie_unless_one_is_both_read_and_written() {
    const LEN: usize = (1 << 19) + 3;
    let source = KERNEL.replace("2.0 * load_x(i)", "load_x(y_LEN - 1u - i) + 1.0");
    let kernel = Kernel::define(source).input("x").output("y").device(DEVICE.clone()).build().unwrap();
    let (call, counting) = (CallOptions::new(), Vec::from_iter((0..LEN).map(|k| k as f32)));
    let [mut x, mut y] = [(); 2].map(|()| DeviceTensor::new(&DEVICE, &Tensor::new([LEN], &counting).unwrap()).unwrap());
    kernel.call_into([&x], &mut [&mut y], &call).unwrap();
    kernel.call_into([&y], &mut [&mut x], &call).unwrap();
    kernel.call_into([KernelInput::Output(0)], &mut [&mut y], &call).unwrap();
    let want = Vec::from_iter(counting.iter().map(|value| value + 2.0));
    assert!([x, y].iter().all(|got| got.to_host().unwrap().to_vec::<f32>().unwrap() == want));
    assert_eq!(LOG.take(), Vec::<String>::new());
}

#[test]
fn a_closure_is_a_reference() {
    let check = Check::kernel(&twice().entry("check.vary = []").build().unwrap()).strict();
    let scaled = |factor: f64| {
        check.against(|case| {
            let x = case.input("x")?;
            Ok(vec![Tensor::new(x.shape(), &Vec::from_iter(x.to_f64().iter().map(|value| factor * value)))?])
        })
    };
    assert_holds(&scaled(2.0).unwrap(), "compared with the reference function");
    let failure = scaled(2.01).unwrap_err();
    assert_eq!(failure.kind(), ErrorKind::Check);
    assert_holds(failure.message(), "and the reference function gives");
    assert_holds(check.run().unwrap_err().message(), "no reference to compare with");
}

/// Each function of the library, over two workgroups of 64.
#[test]
fn a_workgroup_scans_broadcasts_and_finds_extremes_in_every_type() {
    let source = r#"layout(local_size_x = THREADS) in;
        void main() {
            uint t = gl_LocalInvocationIndex, at = 10u * THREAD_INDEX;
            {{ x.glsl }} v = load_x(THREAD_INDEX);
            {% for call in ["sum(v)", "min(v)", "max(v)", "inclusive_sum(v)", "inclusive_min(v)", "inclusive_max(v)",
                "exclusive_sum(v)", "broadcast(v, 5u)", "argmin(v, t)", "argmax(v, t)"] %}
            store_y(at++, ks_to_{{ x.type }}(group_{{ call }}));
            {% endfor %}
        }"#;
    let options = Kernel::define(source).name("t.Group").input("x: any[N]").output("y: x.type[N, 10]");
    let kernel = options.context(json!({ "THREADS": 64 })).threads("N").device(DEVICE.clone()).build().unwrap();
    let least = Compiler::new(Target::minimum()).unwrap().with_kernel(&kernel).unwrap();
    for (dtype, shift) in [(DType::F32, 9.5), (DType::I32, 9.0), (DType::U32, 0.0), (DType::I64, 9.0)] {
        let values = Vec::from_iter((0..128).map(|k| f64::from((k * 37 + 11) % 23) - shift));
        let mut want = Vec::new();
        for (group, t) in values.chunks(64).flat_map(|group| (0..64).map(move |t| (group, t))) {
            let totals = |part: &[f64]| {
                let extreme = |pick: fn(f64, f64) -> f64| part.iter().copied().reduce(pick).unwrap();
                [part.iter().sum(), extreme(f64::min), extreme(f64::max)]
            };
            let first = |value: f64| group.iter().position(|&other| other == value).unwrap() as f64;
            let (all @ [_, least, most], so_far) = (totals(group), totals(&group[..=t]));
            want.extend(all.into_iter().chain(so_far).chain([
                so_far[0] - group[t],
                group[5],
                first(least),
                first(most),
            ]));
        }
        let (x, want) = (tensor(dtype, &[128], values), tensor(dtype, &[128, 10], want));
        assert_close(&kernel.call([&x], &CallOptions::new()).unwrap()[0], &want);
        assert_close(&harness::Case::new("t.Group").input(&x).run(&least, Options::new(), 1).unwrap()[0], &want);
    }
    let with_nans = tensor(DType::F32, &[64], (0..64).map(|k| if k % 20 == 7 { f64::NAN } else { k.into() }));
    assert_eq!(kernel.call([&with_nans], &CallOptions::new()).unwrap()[0].to_f64()[8..10], [7.0, 7.0]);

    let unsized_group = Kernel::define(source.replace("THREADS", "64")).input("x").output("y").device(DEVICE.clone());
    let refusal = unsized_group.build().unwrap().call([&with_nans], &CallOptions::new()).unwrap_err();
    assert_holds(refusal.message(), "`group_sum` needs a constant THREADS");
}

#[test]
fn a_keyword_as_an_input_of_an_expression_is_refused_at_its_line() {
    let home = folder(&[("ops.def", "[Twice]\ninputs = [\"input\"]\nexpr = \"2.0 * input\"")]);
    let refusal = said(&home, "op list --ops .", 1);
    assert_holds(&refusal, "`input` is a keyword of GLSL");
    assert_holds(&refusal, "ops.def:2\n");
}

#[test]
fn the_schema_has_each_tables_keys_and_words() {
    let schema: serde_json::Value = said(".", "op schema", 0).parse().unwrap();
    let keys = |table: &str| &schema["definitions"][table]["properties"];
    assert_eq!(keys("op")["kernels"]["items"]["$ref"], "#/definitions/kernel");
    assert!(keys("op")["fold"]["enum"].as_array().unwrap().contains(&json!("greater_or_equal")));
    assert!(
        keys("kernel")["let"].is_object() && keys("kernel")["repeat"].is_null() && keys("pass")["repeat"].is_object()
    );
}
