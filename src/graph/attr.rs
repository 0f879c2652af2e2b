//! A node's attributes.

use std::{collections::BTreeMap, sync::Arc};

use super::model::Subgraph;
use crate::Tensor;

pub(crate) type Attrs = BTreeMap<String, Attr>;

/// The value of a node's attribute.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "these are ONNX's kinds of attribute")]
pub enum Attr {
    Int(i64),
    Float(f64),
    Text(String),
    Ints(Vec<i64>),
    Floats(Vec<f64>),
    Texts(Vec<String>),
    Tensor(Tensor),
    #[doc(hidden)]
    Graph(Arc<Subgraph>),
}
