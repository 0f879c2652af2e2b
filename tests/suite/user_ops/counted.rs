//! An op whose kernel counts the length of its output.

use super::{assert_holds, folder, said};

const ENTRY: &str = r#"["acme.Above"]
types = "f32"
attrs.least = 0.0
sizes.LEAST = "attrs.least"
outputs.y = { shape = "[x.len]", type = "f32", counted = { axis = 0, by = "count" } }
outputs.count = { shape = "[]", type = "u32" }
example = { x = "f32[33]" }
kernels = [{ template = "above.comp", threads = 1 }]

["acme.Above".reference]
inputs = ["x", "least"]
nodes = [
    { op = "Greater", inputs = ["x", "least"], outputs = ["mask"] },
    { op = "Compress", inputs = ["x", "mask"], outputs = ["y"] },
]
outputs = ["y"]
"#;

const KERNEL: &str = "layout(local_size_x = 1) in;
void main() {
    uint count = 0u;
    for (uint i = 0u; i < x_LEN; i++) {
        if (load_x(i) > LEAST) store_y(count++, load_x(i));
    }
    store_count(0u, count);
}
";

const MODEL: &str = r#"{
    "constants": { "x": [3.0, -1.0, 0.5, 7.0] },
    "nodes": [{ "op": "acme.Above", "inputs": ["x"], "outputs": ["y"], "attrs": { "least": 1.0 } }],
    "outputs": ["y"]
}"#;

fn said_with(entry: &str, kernel: &str, words: &str, status: i32) -> String {
    said(folder(&[("ops/ops.def", entry), ("ops/above.comp", kernel), ("m.json", MODEL)]), words, status)
}

#[test]
fn it_is_checked_and_runs() {
    assert_holds(&said_with(ENTRY, KERNEL, "op check --ops ops", 0), "1 ok, 0 unverified");
    assert_holds(&said_with(ENTRY, KERNEL, "run m.json --ops ops", 0), "y: f32[2] = [3");
}

#[test]
fn a_wrong_count_is_found() {
    let short = KERNEL.replace("0u, count)", "0u, count / 2u)");
    assert_holds(&said_with(ENTRY, &short, "op check --ops ops", 1), "and its reference graph gives f32[");
    let long = KERNEL.replace("0u, count)", "0u, x_LEN + 1u)");
    let error = said_with(ENTRY, &long, "run m.json --ops ops", 1);
    assert_holds(&error, r#"node "y""#);
    assert_holds(&error, "it counted 5, and has room for 0 to 4");
}

#[test]
fn a_count_must_be_a_last_output_of_one_integer() {
    let mistakes = [
        (r#"by = "count""#, r#"by = "cuont""#, "no output is named `cuont`"),
        ("example =", "outputs.z = { shape = \"[1]\", type = \"f32\" }\nexample =", "counts must come last"),
        (r#"type = "u32""#, r#"type = "f32""#, "not one integer"),
    ];
    for (right, wrong, words) in mistakes {
        assert_holds(&said_with(&ENTRY.replace(right, wrong), KERNEL, "run m.json --ops ops", 1), words);
    }
}
