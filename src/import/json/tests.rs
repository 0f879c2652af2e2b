use super::*;
use crate::{DType, model::DeclaredDim};

fn constant(value: &str) -> String {
    match Model::from_json(&format!(r#"{{"constants": {{"c": {value}}}, "outputs": ["c"]}}"#)) {
        Ok(model) => format!("{:?}", model.graph.constants[0].1),
        Err(failure) => failure.to_string().replace("constant \"c\": ", ""),
    }
}

fn with_nodes(nodes: &str) -> Result<Model> {
    Model::from_json(&format!(r#"{{"inputs": ["image"], "outputs": ["y"], "nodes": [{nodes}]}}"#))
}

#[test]
fn the_manual_s_graphs_are_read() {
    let graphs = include_str!("../../../docs/json-graphs.md").split("```json\n").skip(1);
    let models: Vec<_> = graphs.map(|rest| Model::from_json(rest.split("```").next().unwrap()).unwrap()).collect();
    assert_eq!(models[0].opsets[""], NEWEST_OPSET);
    assert_eq!(models[0].graph.inputs[0].shape, Some(vec![DeclaredDim::Named("batch".into()), DeclaredDim::Fixed(4)]));
    assert!(matches!(models[1].graph.nodes[0].attrs["then_branch"], Attr::Graph(_)));
}

#[test]
fn constants_take_their_type_from_their_spelling_or_are_refused() {
    let cases = [
        ("0.5", "f32[] [0.5]"),
        ("1e2", "f32[] [100.0]"),
        ("[[1, 2], [3, 4]]", "i64[2,2] [1.0, 2.0, 3.0, 4.0]"),
        (r#"[1, "-inf", "nan"]"#, "f32[3] [1.0, -inf, NaN]"),
        ("[true, false]", "bool[2] [1.0, 0.0]"),
        ("[[], []]", "i64[2,0] []"),
        (r#"{"type": "Float16[2,2]", "values": [1, 2, 3, 4]}"#, "f16[2,2] [1.0, 2.0, 3.0, 4.0]"),
        (r#"{"type": "u8[3]", "values": 7}"#, "u8[3] [7.0, 7.0, 7.0]"),
        (r#"{"type": "f32[1]", "random": 0, "scale": 2}"#, "f32[1] [1.533243179321289]"),
        ("[[1, 2], [3]]", "its lists differ in length or depth; the first make the shape [2, 2]"),
        (r#"{"type": "f32[2,1]", "values": [[1, 2]]}"#, "values of shape [1, 2] do not fill f32[2,1]"),
        (r#"{"type": "u8[]", "values": 256}"#, "256 does not fit in u8"),
        (r#"{"type": "i32[]", "values": 1.5}"#, "1.5 does not fit in i32"),
        (r#"{"type": "i32[]", "values": "nan"}"#, "NaN does not fit in i32"),
        (r#"{"type": "f16[]", "values": 1e5}"#, "100000.0 does not fit in f16"),
        ("9223372036854775808", "9223372036854775808 does not fit in i64"),
        (r#"{"values": 1, "random": 1}"#, r#"give exactly one of "values", "random" and "file""#),
        (r#"{"type": "i8[2]", "random": 1, "scale": 2}"#, r#""scale" applies only to "random" floats"#),
    ];
    cases.iter().for_each(|(value, expected)| assert_eq!(constant(value), *expected));
    assert!(constant(r#"{"type": "f32[100000,100000]", "random": 1}"#).contains("past 1 GiB"));
    assert!(constant(&"[".repeat(100_000)).contains("recursion limit"));
}

#[test]
fn attributes_take_their_kind_from_their_spelling() {
    let attrs = r#"{"a": 1, "b": 1.0, "c": "x", "d": [1, 2], "e": [1, 2.5], "f": ["x"], "g": true, "h": []}"#;
    let model = with_nodes(&format!(r#"{{"op": "acme.nn.Op", "outputs": ["y"], "attrs": {attrs}}}"#)).unwrap();
    assert_eq!(
        format!("{:?}", model.graph.nodes[0].attrs.values()),
        r#"[Int(1), Float(1.0), Text("x"), Ints([1, 2]), Floats([1.0, 2.5]), Texts(["x"]), Int(1), Ints([])]"#
    );
    assert_eq!(model.opsets["acme.nn"], 1);
}

#[test]
fn mistakes_have_a_line_a_column_and_a_suggestion() {
    let cases = [
        ("\u{feff}{\r\n  \"ouputs\": []}", r#"line 2, column 10: unknown key "ouputs"; did you mean "outputs"?"#),
        (r#"{"zzz": 1}"#, r#"line 1, column 6: unknown key "zzz"; the keys here are inputs, constants, nodes"#),
        (r#"{"nodes": [{"attr": {}}]}"#, r#"line 1, column 18: unknown key "attr"; did you mean "attrs"?"#),
        (r#"{"constants": {"a": 1, "a": 2}}"#, r#"line 1, column 26: "a" is given twice"#),
        (r#"{"inputs": {"x": "f32[-1]"}}"#, r#"line 1, column 27: "-1" in "f32[-1]" is not a size"#),
        ("{\n\"outputs\": [\"y\",]}", "line 2, column 17: trailing comma"),
    ];
    for (text, start) in cases {
        let message = Model::from_bytes(text).unwrap_err().to_string();
        assert!(message.starts_with(start), "{message}");
    }
}

#[test]
fn names_are_defined_once_and_without_cycles() {
    let neg = |from: &str, to: &str| format!(r#"{{"op": "Neg", "inputs": ["{from}"], "outputs": ["{to}"]}}"#);
    let read = |nodes: &[String]| with_nodes(&nodes.join(",")).map_err(|failure| failure.to_string());
    let sorted = read(&[neg("b", "y"), neg("image", "a"), neg("image", "b")]).unwrap();
    assert_eq!(sorted.graph.nodes.iter().map(|node| &node.outputs[0]).collect::<Vec<_>>(), ["a", "b", "y"]);
    assert!(
        read(&[neg("a", "y"), neg("b", "a"), neg("a", "b")]).unwrap_err().contains(r#"makes "a" depends on its own"#)
    );
    assert!(read(&[neg("imgae", "y")]).unwrap_err().ends_with(r#"did you mean "image"?"#));
    assert!(read(&[neg("image", "y"), neg("image", "y")]).unwrap_err().starts_with(r#""y" is defined twice"#));
    assert!(read(&[]).unwrap_err().starts_with(r#"the outputs: "y" is not"#));
}

#[test]
fn a_graph_in_toml_forwards_attributes_and_reads_files_beside_it() {
    let text = r#"
        inputs = ["x"]
        outputs = ["y"]
        constants.c.file = "counting.npy"
        nodes = [{ op = "Elu", inputs = ["x"], outputs = ["y"], attrs.alpha = "@slope" }]
    "#;
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/files/ops.def");
    let model = Model::from_value(toml::from_str::<toml::Value>(text).unwrap(), Some(source.as_ref())).unwrap();
    assert_eq!(model.graph.nodes[0].forwarded["alpha"], "slope");
    assert_eq!(model.graph.constants[0].1.dtype(), DType::I16);
}
