//! The values that expressions compute, and that templates see.

use std::{
    borrow::Cow,
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

use serde::{Serialize, Serializer};

use crate::size::Size;

/// `multiple_of` stops here, so that sizes which differ in nothing that matters render the same text.
const MAX_MULTIPLE: i128 = 128;

/// `==` tells apart whatever a template could, such as 1 from 1.0. The language's own is [`Value::equals`].
#[derive(Clone, Debug)]
pub(crate) enum Value {
    /// What an index past the end gives. Only tests and `default` can use it.
    Undefined,
    None,
    Bool(bool),
    Int(i128),
    /// An integer that depends on a free dimension. To an expression it is like any other.
    Symbolic(Size),
    Float(f64),
    Text(Cow<'static, str>),
    List(Arc<[Value]>),
    Table(Arc<[(Value, Value)]>),
}

impl Value {
    pub fn table<K: Into<Value>>(fields: impl IntoIterator<Item = (K, Value)>) -> Value {
        Value::Table(fields.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }

    /// What may be known of an integer by code that also serves those near it: powers of two below and above.
    /// `about` is `max` with no promise, for choices of speed.
    pub fn size_fact(&self, fact: &str) -> Option<i128> {
        let power_above = |size: i128| (size.max(1) as u128).checked_next_power_of_two()?.try_into().ok();
        let power_within = |size: i128| Some(1 << (size | MAX_MULTIPLE).trailing_zeros());
        match (self, fact) {
            (&Value::Int(size), "max" | "about") => power_above(size),
            (&Value::Symbolic(size), "about") => power_above(size.example().into()),
            (&Value::Int(size), "multiple_of") => power_within(size),
            (&Value::Symbolic(size), "max") => {
                power_above(size.example().into()).filter(|&max| size <= i64::try_from(max).unwrap_or(i64::MAX))
            }
            (&Value::Symbolic(size), "multiple_of") => power_within(size.known_divisor()),
            _ => None,
        }
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Value::Int(_) | Value::Symbolic(_))
    }

    pub fn is_symbolic(&self) -> bool {
        match self {
            Value::Symbolic(_) => true,
            Value::List(items) => items.iter().any(Value::is_symbolic),
            Value::Table(fields) => fields.iter().any(|(_, value)| value.is_symbolic()),
            _ => false,
        }
    }

    /// The value with `number` of each symbolic size in that one's place.
    pub fn with_numbers(&self, number: fn(Size) -> i64) -> Value {
        match self {
            _ if !self.is_symbolic() => self.clone(),
            &Value::Symbolic(size) => number(size).into(),
            Value::List(items) => items.iter().map(|item| item.with_numbers(number)).collect(),
            Value::Table(fields) => {
                Value::table(fields.iter().map(|(k, value)| (k.clone(), value.with_numbers(number))))
            }
            _ => self.clone(),
        }
    }

    pub fn is_true(&self) -> bool {
        match self {
            Value::Undefined | Value::None => false,
            Value::Bool(flag) => *flag,
            Value::Int(value) => *value != 0,
            Value::Symbolic(size) => *size != 0,
            Value::Float(value) => *value != 0.0,
            Value::Text(text) => !text.is_empty(),
            Value::List(items) => !items.is_empty(),
            Value::Table(fields) => !fields.is_empty(),
        }
    }

    pub fn as_size(&self) -> Option<Size> {
        match *self {
            Value::Int(value) => i64::try_from(value).ok().map(Size::from),
            Value::Symbolic(size) => Some(size),
            _ => None,
        }
    }

    /// This [fixes](Size::fixed) a symbolic size.
    pub fn as_integer<T: TryFrom<i128>>(&self) -> Option<T> {
        match *self {
            Value::Int(value) => value.try_into().ok(),
            Value::Symbolic(size) => i128::from(size.fixed()).try_into().ok(),
            _ => None,
        }
    }

    /// And so does this.
    pub fn as_float(&self) -> Option<f64> {
        if let Value::Float(value) = *self { Some(value) } else { self.as_integer::<i128>().map(|value| value as f64) }
    }

    /// Both as sizes, if both are integers and either is symbolic.
    pub(super) fn symbolic_pair(&self, other: &Value) -> Option<(Size, Size)> {
        let is_symbolic = |value: &Value| matches!(value, Value::Symbolic(_));
        if is_symbolic(self) || is_symbolic(other) { self.as_size().zip(other.as_size()) } else { None }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Value::Text(text) = self { Some(text) } else { None }
    }

    pub fn as_list(&self) -> Option<&[Value]> {
        if let Value::List(items) = self { Some(items) } else { None }
    }

    pub fn as_table(&self) -> Option<&[(Value, Value)]> {
        if let Value::Table(fields) = self { Some(fields) } else { None }
    }

    pub fn field(&self, name: &str) -> Option<&Value> {
        self.as_table()?.iter().rfind(|(key, _)| key.as_text() == Some(name)).map(|(_, value)| value)
    }

    /// Equality as expressions have it: numbers are compared by value.
    pub(super) fn equals(&self, other: &Value) -> bool {
        if let Some((ours, theirs)) = self.symbolic_pair(other) {
            return ours == theirs;
        }
        match (self, other) {
            (Value::Table(ours), Value::Table(theirs)) => {
                let is_shared = |(key, value): &(Value, Value)| {
                    theirs.iter().any(|(their_key, their_value)| key == their_key && value.equals(their_value))
                };
                ours.len() == theirs.len() && ours.iter().all(is_shared)
            }
            (Value::List(ours), Value::List(theirs)) => {
                ours.len() == theirs.len() && ours.iter().zip(theirs.iter()).all(|(ours, theirs)| ours.equals(theirs))
            }
            _ => self.compare(other) == Some(Ordering::Equal),
        }
    }

    /// `None` for values of unlike sorts. NaN is the greatest number.
    pub(super) fn compare(&self, other: &Value) -> Option<Ordering> {
        if let Some((ours, theirs)) = self.symbolic_pair(other) {
            return ours.partial_cmp(&theirs);
        }
        match (self, other) {
            (Value::Int(ours), Value::Int(theirs)) => Some(ours.cmp(theirs)),
            (Value::Undefined, Value::Undefined) | (Value::None, Value::None) => Some(Ordering::Equal),
            (Value::Bool(ours), Value::Bool(theirs)) => Some(ours.cmp(theirs)),
            (Value::Text(ours), Value::Text(theirs)) => Some(ours.cmp(theirs)),
            (Value::List(ours), Value::List(theirs)) => {
                let mut orders = ours.iter().zip(theirs.iter()).map(|(ours, theirs)| ours.compare(theirs));
                orders.find(|order| *order != Some(Ordering::Equal)).unwrap_or(Some(ours.len().cmp(&theirs.len())))
            }
            (Value::Symbolic(_), Value::Undefined | Value::None) => None,
            _ => {
                let (ours, theirs) = (self.as_float()?, other.as_float()?);
                ours.partial_cmp(&theirs).or(Some(ours.is_nan().cmp(&theirs.is_nan())))
            }
        }
    }

    /// How many values and characters it holds, however deep.
    pub(super) fn weight(&self) -> usize {
        match self {
            Value::Text(text) => 1 + text.len(),
            Value::List(items) => 1 + items.iter().map(Value::weight).sum::<usize>(),
            Value::Table(fields) => 1 + fields.iter().map(|(_, value)| value.weight()).sum::<usize>(),
            _ => 1,
        }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Value) -> bool {
        match (self, other) {
            (Value::Undefined, Value::Undefined) | (Value::None, Value::None) => true,
            (Value::Bool(ours), Value::Bool(theirs)) => ours == theirs,
            (Value::Int(ours), Value::Int(theirs)) => ours == theirs,
            (Value::Symbolic(ours), Value::Symbolic(theirs)) => ours.is(*theirs),
            (Value::Float(ours), Value::Float(theirs)) => ours.to_bits() == theirs.to_bits(),
            (Value::Text(ours), Value::Text(theirs)) => ours == theirs,
            (Value::List(ours), Value::List(theirs)) => ours == theirs,
            (Value::Table(ours), Value::Table(theirs)) => ours == theirs,
            _ => false,
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::mem::discriminant(self).hash(state);
        match self {
            Value::Undefined | Value::None => {}
            Value::Bool(flag) => flag.hash(state),
            Value::Int(value) => value.hash(state),
            Value::Symbolic(size) => size.key().hash(state),
            Value::Float(value) => value.to_bits().hash(state),
            Value::Text(text) => text.hash(state),
            Value::List(items) => items.hash(state),
            Value::Table(fields) => fields.hash(state),
        }
    }
}

/// As `~` joins it. With `{:#}`, as an error shows it.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Undefined if f.alternate() => f.write_str("no value"),
            Value::None if f.alternate() => f.write_str("none"),
            Value::Text(text) if f.alternate() => write!(f, "{text:?}"),
            Value::Undefined | Value::None => Ok(()),
            Value::Bool(flag) => write!(f, "{flag}"),
            Value::Int(value) => write!(f, "{value}"),
            Value::Symbolic(size) if f.alternate() => write!(f, "{size}"),
            Value::Symbolic(size) => write!(f, "{}", size.fixed()),
            Value::Float(value) => write!(f, "{value:?}"),
            Value::Text(text) => f.write_str(text),
            Value::List(items) => {
                let items: Vec<String> = items.iter().map(|item| format!("{item:#}")).collect();
                write!(f, "[{}]", items.join(", "))
            }
            Value::Table(fields) => {
                let fields: Vec<String> = fields.iter().map(|(key, value)| format!("{key:#}: {value:#}")).collect();
                write!(f, "{{{}}}", fields.join(", "))
            }
        }
    }
}

/// As templates see it. JSON has no infinity or NaN, so those are the GLSL for their bits.
impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Value::Undefined | Value::None => serializer.serialize_none(),
            Value::Bool(flag) => serializer.serialize_bool(flag),
            Value::Int(value) => match (i64::try_from(value), u64::try_from(value)) {
                (Ok(value), _) => serializer.serialize_i64(value),
                (_, Ok(value)) => serializer.serialize_u64(value),
                _ => serializer.serialize_f64(value as f64),
            },
            Value::Symbolic(size) => serializer.serialize_i64(size.fixed()),
            Value::Float(value) if value.is_finite() => serializer.serialize_f64(value),
            Value::Float(value) => {
                serializer.collect_str(&format_args!("uintBitsToFloat({:#x}u)", (value as f32).to_bits()))
            }
            Value::Text(ref text) => serializer.serialize_str(text),
            Value::List(ref items) => serializer.collect_seq(items.iter()),
            Value::Table(ref fields) => {
                serializer.collect_map(fields.iter().map(|(key, value)| (key.to_string(), value)))
            }
        }
    }
}

impl From<&serde_json::Value> for Value {
    fn from(json: &serde_json::Value) -> Value {
        use serde_json::Value as Json;
        match json {
            Json::Null => Value::None,
            Json::Bool(flag) => Value::Bool(*flag),
            Json::Number(number) => number.as_i128().map_or_else(|| number.as_f64().into(), Value::Int),
            Json::String(text) => text.clone().into(),
            Json::Array(items) => items.iter().collect(),
            Json::Object(fields) => Value::table(fields.iter().map(|(key, value)| (key.clone(), value.into()))),
        }
    }
}

macro_rules! conversions {
    ($($from:ty => |$value:ident| $converted:expr,)*) => {$(
        impl From<$from> for Value {
            fn from($value: $from) -> Value {
                $converted
            }
        }
    )*};
}

conversions! {
    bool => |flag| Value::Bool(flag),
    i64 => |value| Value::Int(value.into()),
    i128 => |value| Value::Int(value),
    usize => |value| Value::Int(value as i128),
    Size => |size| size.constant().map_or(Value::Symbolic(size), Value::from),
    f64 => |value| Value::Float(value),
    &'static str => |text| Value::Text(text.into()),
    String => |text| Value::Text(text.into()),
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Value {
        value.map_or(Value::None, Into::into)
    }
}

impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Value {
        Value::List(items.into_iter().map(Into::into).collect())
    }
}
