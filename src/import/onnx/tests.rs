use std::{fs, path::PathBuf};

use prost::encoding::{WireType, encode_key, encode_varint};

use super::*;
use crate::{ErrorKind, tensor::proto::StringEntryProto};

fn fixture(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/fixtures/files", name].iter().collect()
}

fn encoded(graph: GraphProto) -> Vec<u8> {
    let opset_import = vec![OperatorSetIdProto { domain: String::new(), version: 21 }];
    [&[0x08, 10], &ModelProto { graph: Some(graph), opset_import, ..ModelProto::default() }.encode_to_vec()[..]]
        .concat()
}

#[track_caller]
fn assert_refused(model: Result<Model>, kind: ErrorKind, words: &str) {
    let failure = model.unwrap_err();
    assert!(failure.kind() == kind && failure.to_string().contains(words), "{failure:?}");
}

fn values(model: &Model, name: &str) -> Vec<f64> {
    model.graph.constants.iter().find(|(found, _)| found == name).unwrap().1.to_f64()
}

#[test]
fn narrow_weights_stay_bytes_beside_the_node_that_widens_them() {
    let int4 = |name: &str| TensorProto { name: name.into(), dims: vec![3], data_type: 22, ..TensorProto::default() };
    let attribute = AttributeProto {
        name: "value".into(),
        t: Some(TensorProto { int32_data: vec![0xf7, 0x08], ..int4("") }.into()),
        ..AttributeProto::default()
    };
    let graph = |raw_data: &'static [u8]| GraphProto {
        initializer: vec![TensorProto { raw_data: raw_data.into(), ..int4("w") }],
        ..GraphProto::default()
    };
    let node = NodeProto {
        op_type: "Constant".into(),
        output: vec!["c".into()],
        attribute: vec![attribute],
        ..NodeProto::default()
    };
    let model = Model::from_bytes(encoded(GraphProto { node: vec![node], ..graph(&[0x21, 0x03]) })).unwrap();
    assert_eq!([values(&model, "w (bytes)"), values(&model, "c (bytes)")], [[33.0, 3.0], [247.0, 8.0]]);
    assert_eq!(values(&model, "w (levels)")[7..9], [7.0, -8.0]);
    assert_eq!(Vec::from_iter(model.graph.nodes.iter().map(|node| node.op.as_str())), ["ks.Widen"; 2]);
    assert_refused(Model::from_bytes(encoded(graph(&[0x21]))), ErrorKind::Invalid, "initializer \"w\"");
}

#[test]
fn inputs_and_initializers_are_read_as_onnx_wrote_them() {
    let model = Model::open(fixture("features.onnx")).unwrap();
    assert_eq!(model.opsets, [("".into(), 21), ("acme".into(), 2)].into());
    let declared = |name: &str, dtype, shape| Declared {
        name: name.into(),
        dtype: Some(dtype),
        shape: Some(shape),
        obstacle: None,
    };
    let x = declared(
        "x",
        DType::F32,
        vec![DeclaredDim::Named("batch".into()), DeclaredDim::Unknown, DeclaredDim::Fixed(3)],
    );
    assert_eq!(model.graph.inputs, [x, declared("flag", DType::Bool, vec![])]);
    for dtype in DType::all() {
        let last = if dtype == DType::Bool { 1.0 } else { 100.0 };
        assert_eq!(values(&model, dtype.numpy_name()), [0.0, 1.0, last], "{dtype}");
    }
    for sparse in ["offsets", "coordinates"] {
        assert_eq!(values(&model, sparse), [0.0, 7.0, 0.0, 0.0, 0.0, 8.0]);
    }
}

#[test]
fn nodes_and_functions_are_read_and_sorted() {
    let model = Model::open(fixture("features.onnx")).unwrap();
    let [scale, branch] = &model.graph.nodes[..] else { panic!("{:?}", model.graph.nodes) };
    assert_eq!([&scale.name, &scale.op, &branch.op], ["scale", "acme.Scale:fast", "If"]);
    assert_eq!(scale.inputs, ["x", "", "gain"]);
    let attrs = [
        ("i", Attr::Int(-3)),
        ("f", Attr::Float(0.5)),
        ("s", Attr::Text("text".into())),
        ("ints", Attr::Ints(vec![1, 2])),
        ("floats", Attr::Floats(vec![0.25, 4.0])),
        ("texts", Attr::Texts(vec!["a".into(), "b".into()])),
        ("t", Attr::Tensor(Tensor::new([2], &[5i64, 6]).unwrap())),
    ];
    assert_eq!(scale.attrs, attrs.map(|(name, value)| (name.into(), value)).into());
    assert!(matches!(&branch.attrs["then_branch"], Attr::Graph(graph) if graph.nodes[0].op == "Relu"));

    let function = &model.functions[&scale.op];
    assert_eq!((&function.defaults["f"], function.opsets[""]), (&Attr::Float(2.0), 19));
    assert_eq!(function.body.nodes[1].forwarded["alpha"], "f");
}

#[test]
fn raw_weights_are_slices_of_the_file() {
    let weight = TensorProto { dims: vec![4], data_type: 2, raw_data: vec![9; 4].into(), ..TensorProto::default() };
    let file = Bytes::from(encoded(GraphProto { initializer: vec![weight], ..GraphProto::default() }));
    let model = read(file.clone(), ModelFolder::default()).unwrap();
    assert!(file.as_ptr_range().contains(&model.graph.constants[0].1.bytes().as_ptr()));
}

#[test]
fn external_weights_share_one_reading_of_their_file() {
    let model = Model::open(fixture("external.onnx")).unwrap();
    assert_eq!([values(&model, "w0"), values(&model, "w2")], [[0.0, 1.0], [2.0, 3.0]]);
    assert_eq!(model.graph.constants[0].1.bytes().as_ptr_range().end, model.graph.constants[1].1.bytes().as_ptr());
    assert_refused(Model::from_bytes(fs::read(fixture("external.onnx")).unwrap()), ErrorKind::Invalid, "by its path");
}

#[cfg(unix)]
#[test]
fn external_weights_stay_in_the_folder_or_among_its_blobs() {
    use std::os::unix::fs::symlink;

    let root = tempfile::tempdir().unwrap();
    let at = |path: &str| root.path().join(path);
    ["blobs", "model"].iter().for_each(|folder| fs::create_dir(at(folder)).unwrap());
    ["blobs/data", "outside"].iter().for_each(|file| fs::write(at(file), [1, 2, 3, 4]).unwrap());
    fs::write(at("model/short"), [1]).unwrap();
    symlink(at("outside"), at("model/link")).unwrap();
    symlink("../blobs/data", at("model/blob")).unwrap();
    symlink("../blobs/model", at("model/cached.onnx")).unwrap();
    let open = |model: &str, location: &str| {
        let external_data = vec![StringEntryProto { key: "location".into(), value: location.into() }];
        let weight = TensorProto { dims: vec![4], data_type: 2, data_location: 1, external_data, ..Default::default() };
        fs::write(at(model), encoded(GraphProto { initializer: vec![weight], ..GraphProto::default() })).unwrap();
        Model::open(at(model))
    };
    for location in ["../outside", at("outside").to_str().unwrap(), "link", "blob"] {
        assert_refused(open("model/plain.onnx", location), ErrorKind::Invalid, "leads out of the model's folder");
    }
    assert_refused(open("model/plain.onnx", "short"), ErrorKind::Invalid, "\"short\" is truncated");
    assert_refused(open("model/plain.onnx", "absent"), ErrorKind::Io, "absent");
    assert_refused(open("model/cached.onnx", "link"), ErrorKind::Invalid, "leads out");
    assert_eq!(values(&open("model/cached.onnx", "blob").unwrap(), ""), [1.0, 2.0, 3.0, 4.0]);
}

#[test]
fn what_is_not_a_tensor_of_numbers_is_kept_with_its_obstacle() {
    let of =
        |elem_type| TypeProto { tensor_type: Some(TensorTypeProto { elem_type, shape: None }), ..Default::default() };
    let types = [
        (TypeProto { sequence_type: Some(Bytes::new()), ..TypeProto::default() }, "is a sequence"),
        (TypeProto { map_type: Some(Bytes::new()), ..TypeProto::default() }, "is a map"),
        (TypeProto { optional_type: Some(Bytes::new()), ..TypeProto::default() }, "is an optional"),
        (of(8), "ONNX element type 8 (string)"),
        (of(99), "ONNX element type 99"),
    ];
    for (ty, words) in types {
        let input = vec![ValueInfoProto { name: "x".into(), ty: Some(ty.into()) }];
        let file = encoded(GraphProto { input, ..GraphProto::default() });
        let obstacle = Model::from_bytes(file).unwrap().graph.inputs.remove(0).obstacle.unwrap();
        assert!(obstacle.contains(words), "{obstacle}");
    }
}

#[test]
fn other_files_are_recognised() {
    let files: [(&[u8], &str); 6] = [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><html>", "HTML page"),
        (b"PK\x03\x04", "PyTorch checkpoint"),
        (b"\xff\xfe{\0", "UTF-16"),
        (b"Not Found", "neither an ONNX model nor a JSON graph"),
    ];
    files.iter().for_each(|&(file, words)| assert_refused(Model::from_bytes(file), ErrorKind::Invalid, words));
}

#[test]
fn a_cut_model_is_called_truncated_and_a_changed_one_causes_no_panic() {
    let file = fs::read(fixture("features.onnx")).unwrap();
    let mut whole_records = 0;
    for at in 1..file.len() {
        match Model::from_bytes(&file[..at]) {
            Ok(_) => whole_records += 1,
            cut => assert_refused(cut, ErrorKind::Invalid, "truncated"),
        }
        let mut changed = file.clone();
        changed[at] ^= 1 << (at % 8);
        drop(Model::from_bytes(changed));
    }
    // A cut just after either opset leaves a valid file.
    assert_eq!(whole_records, 2);
}

fn field(tag: u32, body: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_key(tag, WireType::LengthDelimited, &mut bytes);
    encode_varint(body.len() as u64, &mut bytes);
    [&bytes, body].concat()
}

#[test]
fn limits_are_met_before_memory_is_taken() {
    let refused = |graph: &[u8], words| assert_refused(Model::from_bytes(field(7, graph)), ErrorKind::Limit, words);
    refused(&field(1, &[]).repeat(500_001), "500000 nodes");
    refused(&(0..1000).fold(Vec::new(), |graph, _| field(1, &field(5, &field(6, &graph)))), "24 levels");

    let values = Some(TensorProto { dims: vec![0], data_type: 1, ..TensorProto::default() }.into());
    let sparse_initializer = vec![SparseTensorProto { values, indices: None, dims: vec![1 << 30] }];
    let file = encoded(GraphProto { sparse_initializer, ..GraphProto::default() });
    assert_refused(Model::from_bytes(file), ErrorKind::Limit, "past 1 GiB");
}
