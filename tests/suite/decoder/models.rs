//! Small language models, in each of the ways in which exporters write a cache.

use serde_json::{Map, Value, json};

pub const WORDS: usize = 50;
/// The rows of the tables that positions look up.
pub const POSITIONS: usize = 44;
pub const LAYERS: usize = 2;
pub const KEY_HEADS: usize = 2;
pub const DEPTH: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// GroupQueryAttention with a rotation, a window in its second layer, and a cache whose depth is not declared.
    Grouped,
    /// Concat, two matmuls and a softmax, with learned positions and two masks, one made from shapes.
    WrittenOut,
    /// The same with a needless Min, so that it is not found to be attention, and with angles that count from its past.
    Unrecognised,
    /// MultiHeadAttention, which appends to its past itself.
    MultiHead,
}

#[derive(Default)]
struct Writer {
    inputs: Map<String, Value>,
    constants: Map<String, Value>,
    nodes: Vec<Value>,
    outputs: Vec<String>,
}

impl Writer {
    fn constant(&mut self, value: Value) -> String {
        let name = format!("c{}", self.constants.len());
        self.constants.insert(name.clone(), value);
        name
    }

    fn weight(&mut self, rows: usize, columns: usize, scale: f64) -> String {
        self.constant(
            json!({ "type": format!("f32[{rows},{columns}]"), "random": self.constants.len(), "scale": scale }),
        )
    }

    fn named(&mut self, op: &str, inputs: &[&str], outputs: &[&str], attrs: Value) -> String {
        self.nodes.push(json!({ "op": op, "inputs": inputs, "outputs": outputs, "attrs": attrs }));
        outputs[0].to_owned()
    }

    fn with_attrs(&mut self, op: &str, inputs: &[&str], attrs: Value) -> String {
        self.named(op, inputs, &[&format!("t{}", self.nodes.len())], attrs)
    }

    fn node(&mut self, op: &str, inputs: &[&str]) -> String {
        self.with_attrs(op, inputs, json!({}))
    }

    fn with_constant(&mut self, op: &str, x: &str, value: Value) -> String {
        let constant = self.constant(value);
        self.node(op, &[x, &constant])
    }

    fn linear(&mut self, x: &str, rows: usize, columns: usize) -> String {
        let weight = self.weight(rows, columns, 0.4);
        self.node("MatMul", &[x, &weight])
    }

    fn length_of(&mut self, x: &str) -> String {
        let shape = self.node("Shape", &[x]);
        self.with_constant("Gather", &shape, json!(1))
    }

    /// As `[batch, head, token, channel]`.
    fn by_head(&mut self, x: &str) -> String {
        let split = self.with_constant("Reshape", x, json!([0, 0, KEY_HEADS, DEPTH]));
        self.with_attrs("Transpose", &[&split], json!({ "perm": [0, 2, 1, 3] }))
    }

    /// The positions of the keys, and as a column those of the queries.
    fn ranges(&mut self) -> [String; 2] {
        let (total, new) = (self.length_of("attention_mask"), self.length_of("input_ids"));
        let (past, [zero, one]) = (self.node("Sub", &[&total, &new]), [0, 1].map(|value| self.constant(json!(value))));
        let (keys, queries) = (self.node("Range", &[&zero, &total, &one]), self.node("Range", &[&past, &total, &one]));
        [keys, self.with_constant("Unsqueeze", &queries, json!([1]))]
    }

    /// What is added to the scores for causality, and for padding.
    fn masks(&mut self) -> [String; 2] {
        let ([keys, queries], one) = (self.ranges(), self.constant(json!(1)));
        let flags = self.with_constant("Unsqueeze", "attention_mask", json!([1, 2]));
        let seen = [self.node("LessOrEqual", &[&keys, &queries]), self.node("Equal", &[&flags, &one])];
        let [nothing, low] = [0.0, -1e30].map(|value| self.constant(json!(value)));
        seen.map(|is_seen| self.node("Where", &[&is_seen, &nothing, &low]))
    }

    fn written_out(&mut self, form: Form, [q, k, v]: [&str; 3], past: [&str; 2], present: [&str; 2]) -> String {
        let [q, k, v] = [q, k, v].map(|x| self.by_head(x));
        self.named("Concat", &[past[0], &k], &present[..1], json!({ "axis": -2 }));
        self.named("Concat", &[past[1], &v], &present[1..], json!({ "axis": -2 }));
        let keys = self.with_attrs("Transpose", &[present[0]], json!({ "perm": [0, 1, 3, 2] }));
        let (scores, [causal, padding]) = (self.node("MatMul", &[&q, &keys]), self.masks());
        let mut masked = self.node("Add", &[&scores, &causal]);
        if form == Form::Unrecognised {
            masked = self.node("Min", &[&masked, &scores]);
        }
        let masked = self.node("Add", &[&masked, &padding]);
        let weights = self.node("Softmax", &[&masked]);
        let mixed = self.node("MatMul", &[&weights, present[1]]);
        let by_token = self.with_attrs("Transpose", &[&mixed], json!({ "perm": [0, 2, 1, 3] }));
        self.with_constant("Reshape", &by_token, json!([0, 0, -1]))
    }

    fn grouped(&mut self, layer: usize, qkv: [&str; 3], past: [&str; 2], present: [&str; 2]) -> String {
        let axes = self.constant(json!([1]));
        let length = self.with_attrs("ReduceSum", &["attention_mask", &axes], json!({ "keepdims": 0 }));
        let lengths = [self.with_constant("Sub", &length, json!(1)), self.length_of("attention_mask")];
        let [last, total] = lengths.map(|length| self.with_attrs("Cast", &[&length], json!({ "to": 6 })));
        let [cos, sin] = [(); 2].map(|()| self.weight(POSITIONS, DEPTH / 2, 1.0));
        let window = if layer == 1 { 5 } else { -1 };
        let attrs = json!({ "num_heads": 2 * KEY_HEADS, "kv_num_heads": KEY_HEADS, "do_rotary": 1, "local_window_size": window });
        let inputs = [&qkv[..], &past, &[&last, &total, &cos, &sin]].concat();
        self.named(
            "com.microsoft.GroupQueryAttention",
            &inputs,
            &[&format!("heads{layer}"), present[0], present[1]],
            attrs,
        )
    }

    fn layer(&mut self, form: Form, layer: usize, x: &str) -> String {
        let [past, present] =
            ["past", "present"].map(|when| ["key", "value"].map(|part| format!("{when}.{layer}.{part}")));
        let depth = if form == Form::Grouped { "depth".to_owned() } else { DEPTH.to_string() };
        self.inputs.extend(past.clone().map(|name| (name, json!(format!("f32[batch,{KEY_HEADS},past,{depth}]")))));
        // Not in the order of the inputs.
        self.outputs.splice(..0, present.clone());
        let (past, present) = (past.each_ref().map(String::as_str), present.each_ref().map(String::as_str));

        let width = KEY_HEADS * DEPTH;
        let query_width = if form == Form::Grouped { 2 * width } else { width };
        let qkv = [query_width, width, width].map(|columns| self.linear(x, width, columns));
        let qkv = qkv.each_ref().map(String::as_str);
        let heads = match form {
            Form::Grouped => self.grouped(layer, qkv, past, present),
            Form::WrittenOut | Form::Unrecognised => self.written_out(form, qkv, past, present),
            Form::MultiHead => {
                let mask = self.with_attrs("Cast", &["attention_mask"], json!({ "to": 6 }));
                let (inputs, heads) = ([&qkv[..], &["", &mask, ""], &past].concat(), format!("heads{layer}"));
                let attrs = json!({ "num_heads": KEY_HEADS, "unidirectional": 1 });
                self.named("com.microsoft.MultiHeadAttention", &inputs, &[&heads, present[0], present[1]], attrs)
            }
        };
        let change = self.linear(&heads, query_width, width);
        self.node("Add", &[x, &change])
    }
}

pub fn graph(form: Form) -> Value {
    let (mut writer, width) = (Writer::default(), KEY_HEADS * DEPTH);
    writer.inputs.insert("input_ids".into(), "i64[batch,new]".into());
    writer.inputs.insert("attention_mask".into(), "i64[batch,total]".into());
    let table = writer.weight(WORDS, width, 1.0);
    let mut x = writer.node("Gather", &[&table, "input_ids"]);
    if form == Form::Unrecognised {
        let [_, positions] = writer.ranges();
        let angles = writer.with_attrs("Cast", &[&positions], json!({ "to": 1 }));
        let places = writer.node("Sin", &[&angles]);
        x = writer.node("Add", &[&x, &places]);
    } else if form != Form::Grouped {
        writer.inputs.insert("position_ids".into(), "i64[batch,new]".into());
        let table = writer.weight(POSITIONS, width, 1.0);
        let places = writer.node("Gather", &[&table, "position_ids"]);
        x = writer.node("Add", &[&x, &places]);
    }
    for layer in 0..LAYERS {
        x = writer.layer(form, layer, &x);
    }
    let head = writer.weight(width, WORDS, 0.4);
    let logits = writer.named("MatMul", &[&x, &head], &["logits"], json!({}));
    writer.outputs.insert(0, logits);
    let Writer { inputs, constants, nodes, outputs } = writer;
    json!({ "inputs": inputs, "constants": constants, "nodes": nodes, "outputs": outputs })
}
