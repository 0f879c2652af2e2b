//! What an ONNX file says beside its graph.

use std::collections::HashSet;

use super::{
    declared,
    proto::{GraphProto, ModelProto},
    text,
};
use crate::model::{Declared, Denotation, Metadata, Origin};

/// Before this version of the format, every initializer had to be listed among the inputs, so that meant nothing.
const FIRST_IR_WITH_DEFAULTS: i64 = 4;

/// All but the files.
pub(super) fn describe(model: &ModelProto) -> Origin {
    let Some(graph) = &model.graph else { return Origin::default() };
    let metadata = Metadata {
        producer_name: text(&model.producer_name),
        domain: text(&model.domain),
        version: model.model_version,
        description: text(&model.doc_string),
        graph_name: text(&graph.name),
        graph_description: text(&graph.doc_string),
        properties: model.metadata_props.iter().map(|property| (text(&property.key), text(&property.value))).collect(),
    };
    let defaulted = if model.ir_version >= FIRST_IR_WITH_DEFAULTS { defaulted(graph) } else { Vec::new() };
    Origin { metadata, defaulted, denotations: denotations(graph), ..Origin::default() }
}

fn defaulted(graph: &GraphProto) -> Vec<Declared> {
    let initialized: HashSet<&str> = graph.initializer.iter().map(|tensor| tensor.name.as_str()).collect();
    graph.input.iter().filter(|input| initialized.contains(input.name.as_str())).cloned().map(declared).collect()
}

fn denotations(graph: &GraphProto) -> Vec<Denotation> {
    let mut found = Vec::new();
    for input in &graph.input {
        let Some(shape) = input.ty.as_ref().and_then(|ty| ty.tensor_type.as_ref()?.shape.as_ref()) else { continue };
        for (axis, dim) in shape.dim.iter().enumerate().filter(|(_, dim)| !dim.denotation.is_empty()) {
            found.push(Denotation { meaning: text(&dim.denotation), input: input.name.clone(), axis });
        }
    }
    found
}
