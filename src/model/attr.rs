//! A node's attributes.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value as Json;

use super::Subgraph;
use crate::{DType, Tensor, expr::Value, size::Size};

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
    /// In place of `Int` and `Ints`, where a rule passes on what depends on a free dimension.
    #[doc(hidden)]
    Size(Size),
    #[doc(hidden)]
    Sizes(Vec<Size>),
}

/// `attrs! { axis: 1, mode: "max" }` makes [`Attrs`].
macro_rules! attrs {
    ($($name:ident: $value:expr),* $(,)?) => {
        $crate::model::Attrs::from([$((stringify!($name).to_owned(), $crate::model::Attr::from($value))),*])
    };
}
pub(crate) use attrs;

macro_rules! conversions {
    ($($from:ty => |$value:ident| $attr:expr,)*) => {$(
        impl From<$from> for Attr {
            fn from($value: $from) -> Attr {
                $attr
            }
        }
    )*};
}

conversions! {
    i64 => |value| Attr::Int(value),
    i32 => |value| Attr::Int(value.into()),
    usize => |value| Attr::Int(value as i64),
    bool => |value| Attr::Int(value.into()),
    DType => |value| Attr::Int(value.onnx_code()),
    f64 => |value| Attr::Float(value),
    f32 => |value| Attr::Float(value.into()),
    &str => |value| Attr::Text(value.to_owned()),
    Vec<i64> => |value| Attr::Ints(value),
    Vec<usize> => |value| Attr::from(&value[..]),
    &[usize] => |value| Attr::Ints(value.iter().map(|&size| size as i64).collect()),
    Size => |size| size.constant().map_or(Attr::Size(size), Attr::Int),
    Vec<Size> => |sizes| sizes.iter().map(|size| size.constant()).collect::<Option<_>>().map_or(Attr::Sizes(sizes), Attr::Ints),
    Vec<f64> => |value| Attr::Floats(value),
    Tensor => |value| Attr::Tensor(value),
}

impl Attr {
    /// The attribute that a JSON value spells; an empty list is one of integers.
    pub(crate) fn from_value(value: &Json) -> Option<Attr> {
        Attr::computed(&value.into())
    }

    /// The attribute that an expression's value stands for.
    pub(crate) fn computed(value: &Value) -> Option<Attr> {
        let text = |value: &Value| value.as_text().map(str::to_owned);
        match value {
            Value::Bool(flag) => Some((*flag).into()),
            Value::List(items) => (items.iter().map(Value::as_integer).collect::<Option<_>>().map(Attr::Ints))
                .or_else(|| items.iter().map(Value::as_float).collect::<Option<_>>().map(Attr::Floats))
                .or_else(|| items.iter().map(text).collect::<Option<_>>().map(Attr::Texts)),
            _ => {
                value.as_integer().map(Attr::Int).or(value.as_float().map(Attr::Float)).or(text(value).map(Attr::Text))
            }
        }
    }

    /// The attribute as expressions and templates see it.
    pub(crate) fn to_value(&self) -> Value {
        match self {
            Attr::Int(value) => (*value).into(),
            Attr::Float(value) => (*value).into(),
            Attr::Text(value) => value.clone().into(),
            Attr::Ints(values) => values.iter().copied().collect(),
            Attr::Floats(values) => values.iter().copied().collect(),
            Attr::Texts(values) => values.iter().cloned().collect(),
            Attr::Tensor(tensor) if tensor.dtype().is_float() => tensor.to_f64().into_iter().collect(),
            Attr::Tensor(tensor) => tensor.scalars().map(|value| value.int() as i64).collect(),
            Attr::Graph(_) => Value::None,
            Attr::Size(size) => (*size).into(),
            Attr::Sizes(sizes) => sizes.iter().copied().collect(),
        }
    }
}
