//! What an op takes: its inputs, their types and its attributes.

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, de::Error as _};

use super::Op;
use crate::{
    DType, Result,
    model::{Attr, Attrs},
    spelling::suggestion,
};

/// `x` is required, `x?` optional, and `x...` takes all the remaining inputs: at least one, unless it is `x...?`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct InputDecl {
    pub name: String,
    pub optional: bool,
    pub variadic: bool,
}

impl TryFrom<String> for InputDecl {
    type Error = String;

    fn try_from(text: String) -> Result<InputDecl, String> {
        let (optional, variadic) = (text.ends_with('?'), text.trim_end_matches('?').ends_with("..."));
        let name = text.trim_end_matches(['?', '.']);
        super::check_name(name)?;
        Ok(InputDecl { name: name.to_owned(), optional, variadic })
    }
}

impl std::fmt::Display for InputDecl {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}{}", self.name, if self.variadic { "..." } else { "" }, if self.optional { "?" } else { "" })
    }
}

/// The names that a type goes by, the narrowest first.
pub(crate) fn classes(dtype: DType) -> Vec<&'static str> {
    let wider: &[&str] = match dtype {
        DType::Bool => &[],
        _ if dtype.is_float() => &["float", "number"],
        _ if dtype.is_signed() => &["signed", "int", "number"],
        _ => &["unsigned", "int", "number"],
    };
    [&[dtype.name()], wider, &["any"]].concat()
}

pub(super) fn class_names() -> Vec<&'static str> {
    DType::all().flat_map(classes).collect()
}

/// Types and classes of type with `|` between them, or the name of another input whose type it shares.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "types such as \"float|i32\", or a table of them by input")]
pub(crate) enum Types {
    /// All inputs have one type.
    Shared(String),
    ByInput(IndexMap<String, String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum AttrKind {
    Int,
    Float,
    Text,
    Ints,
    Floats,
    Texts,
    Tensor,
    Graph,
}

impl AttrKind {
    fn of(attr: &Attr) -> AttrKind {
        match attr {
            Attr::Int(_) | Attr::Size(_) => AttrKind::Int,
            Attr::Float(_) => AttrKind::Float,
            Attr::Text(_) => AttrKind::Text,
            Attr::Ints(_) | Attr::Sizes(_) => AttrKind::Ints,
            Attr::Floats(_) => AttrKind::Floats,
            Attr::Texts(_) => AttrKind::Texts,
            Attr::Tensor(_) => AttrKind::Tensor,
            Attr::Graph(_) => AttrKind::Graph,
        }
    }

    /// `attr` as this kind: whole numbers serve as floats, and an empty list as any list.
    fn admit(self, attr: Attr) -> Option<Attr> {
        match (self, attr) {
            (AttrKind::Float, Attr::Int(value)) => Some(Attr::Float(value as f64)),
            (AttrKind::Floats, Attr::Ints(values)) => Some(Attr::Floats(values.iter().map(|&v| v as f64).collect())),
            (AttrKind::Texts, Attr::Ints(values)) if values.is_empty() => Some(Attr::Texts(Vec::new())),
            (_, attr) => (AttrKind::of(&attr) == self).then_some(attr),
        }
    }
}

/// An attribute: its default alone, or a table of `default`, `type`, `optional` and `one_of`.
#[derive(Clone, Debug)]
pub(crate) struct AttrDecl {
    pub kind: AttrKind,
    pub default: Option<Attr>,
    pub optional: bool,
    pub one_of: Vec<Attr>,
}

impl<'de> Deserialize<'de> for AttrDecl {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        struct AttrTable {
            default: Option<toml::Value>,
            r#type: Option<AttrKind>,
            optional: bool,
            one_of: Vec<toml::Value>,
        }
        let attr = |value: &toml::Value| match value {
            toml::Value::Float(value) => Ok(Attr::Float(*value)),
            _ => (serde_json::to_value(value).ok().as_ref().and_then(Attr::from_value))
                .ok_or_else(|| D::Error::custom(format!("{value} is not a number, a text or a list of one of those"))),
        };
        let table = match toml::Value::deserialize(deserializer)? {
            toml::Value::Table(table) => table.try_into().map_err(|cause| D::Error::custom(cause.message()))?,
            default => AttrTable { default: Some(default), ..AttrTable::default() },
        };
        let default = table.default.as_ref().map(attr).transpose()?;
        let one_of = table.one_of.iter().map(attr).collect::<Result<Vec<_>, _>>()?;
        let kind = table.r#type.or(default.as_ref().or(one_of.first()).map(AttrKind::of));
        let kind = kind.ok_or_else(|| D::Error::custom("an attribute needs a `default` or a `type`"))?;
        let default =
            default.map(|value| kind.admit(value).ok_or_else(|| D::Error::custom("the default has another type")));
        Ok(AttrDecl { kind, default: default.transpose()?, optional: table.optional, one_of })
    }
}

impl Op {
    /// The declaration of the input at `position`.
    pub fn input_at(&self, position: usize) -> Option<&InputDecl> {
        self.inputs.get(position).or(self.inputs.last().filter(|last| last.variadic))
    }

    /// The position of the input that an op's graph calls `name`, in a node that has `count` inputs.
    pub fn position_of(&self, name: &str, count: usize) -> Option<usize> {
        let declared = self.inputs.iter().position(|input| input.name == name);
        declared.or_else(|| (0..count).find(|&at| self.operand_name(at) == name))
    }

    /// The types that an input may have, or the name of the input whose type it must have.
    pub fn types_of<'a>(&'a self, input: &str) -> &'a str {
        let first = self.inputs.first().map_or("", |first| first.name.as_str());
        match &self.types {
            Some(Types::ByInput(types)) => types.get(input).map_or("any", String::as_str),
            None if !self.is_elementwise() => "any",
            _ if input != first => first,
            Some(Types::Shared(types)) => types,
            None => "float",
        }
    }

    /// Checks the number of inputs and their types; `None` is an input left out.
    pub fn check_inputs(&self, given: &[Option<DType>]) -> Result<()> {
        for (position, input) in self.inputs.iter().enumerate() {
            let present = given.get(position).is_some_and(Option::is_some);
            ensure!(present || input.optional, Invalid, "input {position} (`{}`) is missing", input.name);
        }
        let first_of = |name: &str| Some(*given.get(self.inputs.iter().position(|input| input.name == name)?)?);
        for (position, dtype) in given.iter().enumerate().filter_map(|(at, dtype)| Some((at, (*dtype)?))) {
            let Some(InputDecl { name, variadic, .. }) = self.input_at(position) else {
                bail!(Invalid, "there are {} inputs, and the op takes at most {}", given.len(), self.inputs.len());
            };
            let types = self.types_of(name);
            let is_followed = *variadic && (types != "any" || self.types.is_some());
            if let Some(leader) = first_of(types).or(first_of(name).filter(|_| is_followed)).flatten() {
                ensure!(dtype == leader, Invalid, "input {position} (`{name}`) is {dtype}, where {leader} is needed");
            }
            let allowed = first_of(types).is_some()
                || self.inputs.iter().any(|input| input.name == types)
                || types.split('|').any(|class| classes(dtype).contains(&class.trim()));
            ensure!(allowed, Unsupported, "input {position} (`{name}`) is {dtype}, and the op takes {types}");
        }
        Ok(())
    }

    /// Checks the given attributes and adds the defaults. None is ever ignored.
    pub fn complete_attrs(&self, mut given: Attrs) -> Result<Attrs> {
        if let Some(name) = given.keys().find(|name| !self.attrs.contains_key(*name)) {
            bail!(Unsupported, "the attribute {name:?} is not supported{}", suggestion(name, self.attrs.keys()));
        }
        for (name, decl) in &self.attrs {
            let Some(attr) = given.remove(name).or_else(|| decl.default.clone()) else {
                ensure!(decl.optional, Invalid, "the attribute `{name}` is missing");
                continue;
            };
            let kind = || format!("{:?}", decl.kind).to_lowercase();
            let attr =
                decl.kind.admit(attr).ok_or_else(|| error!(Invalid, "the attribute `{name}` must be {}", kind()))?;
            if !decl.one_of.is_empty() && !decl.one_of.contains(&attr) {
                let known: crate::expr::Value = decl.one_of.iter().map(Attr::to_value).collect();
                bail!(Unsupported, "the attribute `{name}` is {:#}; the supported values are {known}", attr.to_value());
            }
            given.insert(name.clone(), attr);
        }
        Ok(given)
    }
}
