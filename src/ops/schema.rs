//! A JSON Schema of `ops.def`, for editors.
//!
//! Which keys and words there are is asked of the types that read them, so the schema never refuses one that loads.

use serde::{
    Deserialize, Deserializer,
    de::{self, Visitor},
};
use serde_json::{Map, Value, json};

use super::{
    AttrKind, CheckSettings, Fold, Primitive,
    entry::{CountedEntry, Entry, KernelEntry, PassEntry, RequirementEntry, TensorEntry},
};
use crate::target::Feature;

/// A key, the schema of its value, and what it means.
type Key = (&'static str, Value, &'static str);

pub(crate) fn schema() -> Value {
    let tensor = [
        ("shape", expression(), "An expression for the shape."),
        ("type", expression(), "The element type, or an expression for it."),
        ("zeroed", of("boolean"), "It holds zeros at the start."),
        ("wide", of("boolean"), "Half precision leaves it in f32."),
        ("updates", of("string"), "The input whose elements it starts with, and whose memory it may take."),
        ("counted", counted(), "The shape is only a capacity, and the kernel counts how much is filled."),
    ];
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "kernsmith's ops.def",
        "type": "object",
        "properties": {
            "include": described(names(), "Other .def files, beside or below this one."),
            "helpers": described(by_name(expression()), "Constants and functions for the folder's expressions."),
        },
        "additionalProperties": link("op"),
        "definitions": {
            "op": table::<Entry>(op_keys(), &[]),
            "kernel": table::<KernelEntry>(kernel_keys(), &[]),
            "pass": table::<PassEntry>(pass_keys(), &["template"]),
            "tensor": table::<TensorEntry>(tensor, &["shape", "type"]),
        },
    })
}

fn op_keys() -> Vec<Key> {
    let requirement = [("that", expression(), "What must hold."), ("else", of("string"), "Why a node is refused.")];
    let hook = json!({ "anyOf": [expression(), { "type": "object", "required": ["template"] }] });
    let texts = json!({ "anyOf": [of("string"), by_name(of("string"))] });
    let references = json!({ "anyOf": [of("object"), list(of("object"))] });
    vec![
        ("since", of("integer"), "The first opset in which one of ONNX's ops has this meaning."),
        ("inputs", names(), "The inputs' names: `x`, `bias?` if optional, and last `xs...` for several."),
        ("types", texts.clone(), "Types or classes with `|` between them, for all inputs or by input."),
        ("attrs", by_name(attribute()), "Each attribute's default, or its declaration."),
        ("require", list(table::<RequirementEntry>(requirement, &["that", "else"])), "What a node must meet."),
        ("sizes", by_name(expression()), "Expressions by name, which GLSL sees too."),
        ("constant", names(), "Inputs that must be known at generation."),
        ("example", of("object"), "Each input's type or value, and attributes, for `op check`."),
        ("reference", references, "A graph, or the name of a `file` of arrays, that states the results."),
        ("check", check(), "How `op check` treats it."),
        ("computes", words::<Primitive>(), "What passes may assume that it computes."),
        ("commutative", of("boolean"), "Its two inputs may be swapped."),
        ("fold", words::<Fold>(), "The host function that takes its place on constants."),
        ("narrow", names(), "Inputs that half precision converts to f16."),
        ("activations", names(), "Inputs of a layer, for which f16 serves."),
        ("exact", names(), "Inputs that stay f32 under half precision."),
        ("factors", names(), "Inputs and attributes that scale the result."),
        ("divisors", names(), "Inputs that scale the result inversely."),
        ("expr", texts, "One GLSL expression of the inputs, or a table of them by type."),
        ("result", expression(), "The type of an `expr`'s result."),
        ("chain", of("boolean"), "It takes any number of inputs, and combines them from the left."),
        ("cheap", of("boolean"), "Each reader computes it again."),
        ("wide", of("boolean"), "Half precision leaves its result in f32."),
        ("graph", of("object"), "A JSON graph of other ops."),
        ("rule", of("string"), "The built-in function that writes it in terms of other ops."),
        ("outputs", by_name(link("tensor")), "The outputs, in order."),
        ("fixed", names(), "Sizes that are always constants in GLSL."),
        ("signed", names(), "Sizes that GLSL sees as `int`."),
        ("hooks", by_name(hook), "Parts of shared kernels that differ between ops."),
        ("separable", list(by_name(expression())), "Ways to cut a large node: an axis of each operand."),
        ("fault", of("string"), "What `report_fault()` means."),
        ("flops", expression(), "The arithmetic done."),
        ("kernels", list(link("kernel")), "Ways to compute it, of which the first that fits is taken."),
        ("kernels_from", of("string"), "Another op, whose kernels follow this one's."),
    ]
}

fn kernel_keys() -> Vec<Key> {
    let features = json!({ "enum": Vec::from_iter(Feature::ALL.iter().map(|feature| feature.name())) });
    let mut keys = vec![
        ("name", of("string"), "By default, its first template's."),
        ("needs", list(features), "Features that the target must have."),
        ("when", expression(), "What must hold for the node."),
        ("pays", expression(), "Where this is false, the kernels after it are tried first."),
        ("tune", by_name(list(of("integer"))), "Each tuning parameter's values."),
        ("shortlist", list(by_name(of("integer"))), "The combinations of tuning values to keep."),
        ("let", by_name(expression()), "Expressions by name. Integers in capitals are constants in GLSL."),
        ("where", expression(), "What must hold for a combination."),
        ("cost", expression(), "Untuned, the combination for which this is least is taken."),
        ("direct", by_name(of("integer")), "Inputs that it addresses by strides, with their rows' alignment."),
        ("inline", names(), "Inputs whose elements it loads about once each."),
        ("split", expression(), "How many partial results it writes, which the generator adds."),
        ("subgroup_size", expression(), "The subgroup size that it requires."),
        ("scratch", by_name(link("tensor")), "Tensors between its passes."),
        ("passes", list(link("pass")), "Its dispatches, where it has more than a `template`."),
    ];
    keys.extend(pass_keys());
    keys
}

fn pass_keys() -> Vec<Key> {
    vec![
        ("template", of("string"), "A file beside the entry, or a path from the root of an op folder."),
        ("groups", expression(), "The number of workgroups, or a list of up to three."),
        ("threads", expression(), "The number of threads. By default, the first written tensor's length."),
        ("reads", names(), "The tensors that it reads. By default, the inputs."),
        ("writes", names(), "The tensors that it writes. By default, the outputs."),
        ("repeat", expression(), "How many times it runs, with `STEP` counting from 0."),
        ("sizes", by_name(expression()), "More sizes, which may depend on `STEP`."),
    ]
}

fn check() -> Value {
    let range = json!({ "type": "array", "items": of("number"), "minItems": 2, "maxItems": 2 });
    let keys = [
        ("vary", list(of("integer")), "The example's sizes that it may change. By default, all."),
        ("examples", list(of("object")), "More examples, which run as they are."),
        ("tolerance", of("number"), "The relative error that floats may have."),
        ("integer_tolerance", of("integer"), "How far integers may be off."),
        ("ranges", by_name(range), "The least and the greatest value of inputs."),
    ];
    table::<CheckSettings>(keys, &[])
}

fn counted() -> Value {
    let keys = [("axis", expression(), "The axis that is filled."), ("by", of("string"), "The output with the count.")];
    table::<CountedEntry>(keys, &["axis", "by"])
}

fn attribute() -> Value {
    let keys = json!({ "default": {}, "type": words::<AttrKind>(), "optional": of("boolean"), "one_of": of("array") });
    let declared = json!({ "type": "object", "properties": keys, "additionalProperties": false });
    json!({ "anyOf": [{ "type": ["number", "boolean", "string", "array"] }, declared] })
}

/// A table with exactly the fields of `T`. One that `keys` lacks may hold anything.
fn table<'de, T: Deserialize<'de>>(keys: impl IntoIterator<Item = Key>, required: &[&str]) -> Value {
    let mut properties = Map::from_iter(spellings::<T>().iter().map(|&name| (name.to_owned(), json!({}))));
    for (name, schema, meaning) in keys {
        if let Some(property) = properties.get_mut(name) {
            *property = described(schema, meaning);
        }
    }
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

fn described(mut schema: Value, meaning: &str) -> Value {
    schema["description"] = meaning.into();
    schema
}

fn of(kind: &str) -> Value {
    json!({ "type": kind })
}

fn expression() -> Value {
    json!({ "type": ["string", "number", "boolean", "array"] })
}

fn list(items: Value) -> Value {
    json!({ "type": "array", "items": items })
}

fn names() -> Value {
    list(of("string"))
}

fn by_name(values: Value) -> Value {
    json!({ "type": "object", "additionalProperties": values })
}

fn link(definition: &str) -> Value {
    json!({ "$ref": format!("#/definitions/{definition}") })
}

fn words<'de, T: Deserialize<'de>>() -> Value {
    json!({ "enum": spellings::<T>() })
}

/// The names of a struct's fields, or of an enum's variants, as a file spells them.
fn spellings<'de, T: Deserialize<'de>>() -> &'static [&'static str] {
    let mut found: &[&str] = &[];
    let _ = T::deserialize(SpellingsFinder(&mut found));
    found
}

/// Notes what a type asks for, and gives it nothing.
struct SpellingsFinder<'a>(&'a mut &'static [&'static str]);

impl<'de> Deserializer<'de> for SpellingsFinder<'_> {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("there is no value"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        *self.0 = fields;
        self.deserialize_any(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        self.deserialize_struct(name, variants, visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map identifier ignored_any
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_key_is_described() {
        let text = format!("{:#}", super::schema());
        let bare = Vec::from_iter(text.lines().filter(|line| line.contains(": {}") && !line.contains("\"default\"")));
        assert!(bare.is_empty(), "src/ops/schema.rs lacks {bare:?}");
    }
}
