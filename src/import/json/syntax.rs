//! A JSON graph as it is written. Mistakes found here come with a line and a column.

use std::{collections::HashSet, fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, SeqAccess, Visitor, value::MapAccessDeserializer},
};

use crate::{
    DType, Error, Result, TensorType,
    model::DeclaredDim,
    tensor::{Scalar, split_type},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a graph: an object with \"inputs\", \"nodes\" and \"outputs\"")]
pub(super) struct JsonGraph {
    #[serde(default)]
    pub inputs: JsonEntries<PortType>,
    #[serde(default)]
    pub constants: JsonEntries<Literal>,
    #[serde(default)]
    pub nodes: Vec<JsonNode>,
    pub outputs: JsonEntries<PortType>,
    pub opset: Option<i64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a node: an object with \"op\", \"inputs\" and \"outputs\"")]
pub(super) struct JsonNode {
    pub op: String,
    #[serde(default)]
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    #[serde(default)]
    pub attrs: JsonEntries<Literal>,
    #[serde(default)]
    pub name: String,
}

/// The value of a constant or an attribute.
pub(super) enum Literal {
    Number(Scalar),
    Bool(bool),
    Text(String),
    List(Vec<Literal>),
    Object(Box<Described>),
}

/// A tensor, or a subgraph.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Described {
    #[serde(rename = "type")]
    pub ty: Option<TensorType>,
    pub values: Option<Literal>,
    pub random: Option<u64>,
    pub scale: Option<f64>,
    pub file: Option<String>,
    pub graph: Option<JsonGraph>,
}

/// A type whose sizes may be names, such as `f32[batch,4]`.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct PortType(pub DType, pub Vec<DeclaredDim>);

impl TryFrom<String> for PortType {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let dim = |size: &str| match size.parse() {
            Ok(size) => Ok(DeclaredDim::Fixed(size)),
            _ if size == "?" => Ok(DeclaredDim::Unknown),
            _ if size.starts_with(|first: char| first.is_alphabetic() || first == '_') => {
                Ok(DeclaredDim::Named(size.into()))
            }
            _ => Err(error!(Invalid, "{size:?} in {text:?} is not a size, a name or \"?\"")),
        };
        let (dtype, sizes) = split_type(&text)?;
        Ok(PortType(dtype, sizes.into_iter().map(dim).collect::<Result<_>>()?))
    }
}

/// An object's entries in order, or a list of names without values.
pub(super) struct JsonEntries<T>(pub Vec<(String, Option<T>)>);

impl<T> Default for JsonEntries<T> {
    fn default() -> Self {
        JsonEntries(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for JsonEntries<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(EntriesVisitor(PhantomData))
    }
}

struct EntriesVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for EntriesVisitor<T> {
    type Value = JsonEntries<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object keyed by name or, for inputs and outputs, a list of names")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut names: A) -> Result<JsonEntries<T>, A::Error> {
        let entries = std::iter::from_fn(|| names.next_element().transpose()).map(|name| Ok((name?, None)));
        entries.collect::<Result<_, _>>().map(JsonEntries)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<JsonEntries<T>, A::Error> {
        let (mut entries, mut seen) = (Vec::new(), HashSet::new());
        while let Some(name) = object.next_key::<String>()? {
            if !seen.insert(name.clone()) {
                return Err(de::Error::custom(format_args!("{name:?} is given twice")));
            }
            entries.push((name, Some(object.next_value()?)));
        }
        Ok(JsonEntries(entries))
    }
}

impl<'de> Deserialize<'de> for Literal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(LiteralVisitor)
    }
}

struct LiteralVisitor;

impl<'de> Visitor<'de> for LiteralVisitor {
    type Value = Literal;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number, a boolean, a string, a list or an object")
    }

    fn visit_bool<E>(self, value: bool) -> Result<Literal, E> {
        Ok(Literal::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Literal, E> {
        Ok(Literal::Number(Scalar::Int(value.into())))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Literal, E> {
        Ok(Literal::Number(Scalar::Int(value.into())))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Literal, E> {
        Ok(Literal::Number(Scalar::Float(value)))
    }

    fn visit_str<E>(self, text: &str) -> Result<Literal, E> {
        Ok(match text {
            "inf" => Literal::Number(Scalar::Float(f64::INFINITY)),
            "-inf" => Literal::Number(Scalar::Float(f64::NEG_INFINITY)),
            "nan" => Literal::Number(Scalar::Float(f64::NAN)),
            _ => Literal::Text(text.into()),
        })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Literal, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose()).collect::<Result<_, _>>().map(Literal::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<Literal, A::Error> {
        Deserialize::deserialize(MapAccessDeserializer::new(object)).map(Literal::Object)
    }
}
