//! The functions, filters and tests that every expression has.

use std::cmp::Ordering;

use super::{
    Expected, Type, Value,
    eval::MAX_WEIGHT,
    operators::{self, Operator, contains, integer, number},
    tree::CallStyle::{self, Filter, Function, Test},
};
use crate::{DType, size::Size};

type Applied = Result<Value, String>;

#[derive(Debug)]
pub(super) struct Builtin {
    pub style: CallStyle,
    pub name: &'static str,
    /// A filter's or a test's first is its subject, which has no name. A name that ends in `?` may be left out.
    pub parameters: &'static [(&'static str, Expected)],
    pub result: fn(&[Type]) -> Type,
    /// It gets a value for each parameter, and [`Value::Undefined`] for one that is left out.
    pub apply: fn(&[Value]) -> Applied,
}

impl Builtin {
    /// Whether its purpose is to ask whether its subject exists.
    pub fn probes(&self) -> bool {
        matches!(self.name, "defined" | "undefined" | "default")
    }
}

const ANY: (&str, Expected) = ("", Expected::Any);
const INT: (&str, Expected) = ("", Expected::Int);
const NUMBER: (&str, Expected) = ("", Expected::Number);
const TEXT: (&str, Expected) = ("", Expected::Text);
const LIST: (&str, Expected) = ("", Expected::List);
const INTS: (&str, Expected) = ("", Expected::Ints);
const TABLE: (&str, Expected) = ("", Expected::Table);
const COLLECTION: (&str, Expected) = ("", Expected::Collection);

const fn builtin(
    style: CallStyle,
    name: &'static str,
    parameters: &'static [(&'static str, Expected)],
    result: fn(&[Type]) -> Type,
    apply: fn(&[Value]) -> Applied,
) -> Builtin {
    Builtin { style, name, parameters, result, apply }
}

const fn test(
    name: &'static str,
    parameters: &'static [(&'static str, Expected)],
    apply: fn(&[Value]) -> Applied,
) -> Builtin {
    builtin(Test, name, parameters, |_| Type::Bool, apply)
}

const RANGE: &[(&str, Expected)] = &[("end", Expected::Int), ("start?", Expected::Int), ("step_by?", Expected::Int)];

pub(super) static BUILTINS: &[Builtin] = &[
    builtin(Function, "range", RANGE, |_| Type::list(Type::Int), range),
    builtin(Function, "throw", &[("message", Expected::Text)], |_| Type::Any, |given| Err(given[0].to_string())),
    // Numbers.
    builtin(Filter, "abs", &[NUMBER], subject, abs),
    builtin(Filter, "ceil_div", &[INT, ("by", Expected::Int)], |_| Type::Int, ceil_div),
    builtin(Filter, "float", &[ANY], |_| Type::Float, float),
    builtin(Filter, "int", &[ANY, ("base?", Expected::Int)], |_| Type::Int, int),
    builtin(Filter, "onnx_type", &[INT], |_| Type::Text, onnx_type),
    builtin(
        Filter,
        "round",
        &[NUMBER, ("method?", Expected::Text), ("precision?", Expected::Int)],
        |_| Type::Float,
        round,
    ),
    builtin(Filter, "typical", &[INT], |_| Type::Int, |given| Ok(given[0].with_numbers(Size::example))),
    // Lists.
    builtin(Filter, "concat", &[LIST, ("with", Expected::List)], either, concat),
    builtin(Filter, "first", &[LIST], item, |given| Ok(list(&given[0])?.first().cloned().into())),
    builtin(Filter, "group_by", &[LIST, ("attribute", Expected::Text)], |_| Type::Any, group_by),
    builtin(Filter, "last", &[LIST], item, |given| Ok(list(&given[0])?.last().cloned().into())),
    builtin(Filter, "length", &[COLLECTION], |_| Type::Int, length),
    builtin(Filter, "max", &[LIST], item, |given| extreme(&given[0], Ordering::Greater)),
    builtin(Filter, "min", &[LIST], item, |given| extreme(&given[0], Ordering::Less)),
    builtin(Filter, "nth", &[LIST, ("n", Expected::Int)], item, nth),
    builtin(Filter, "product", &[INTS], |_| Type::Int, |given| total(&given[0], 1, Operator::Multiply)),
    builtin(Filter, "reverse", &[COLLECTION], subject, reverse),
    builtin(Filter, "sort", &[LIST, ("attribute?", Expected::Text)], subject, sort),
    builtin(Filter, "sum", &[INTS], |_| Type::Int, |given| total(&given[0], 0, Operator::Add)),
    builtin(Filter, "unique", &[LIST], subject, unique),
    // Tables.
    builtin(Filter, "get", &[TABLE, ("key", Expected::Text), ("default?", Expected::Any)], |_| Type::Any, get),
    builtin(Filter, "keys", &[TABLE], any_list, |given| each_field(&given[0], |key, _| key)),
    builtin(Filter, "pairs", &[TABLE], any_list, |given| each_field(&given[0], |k, v| Value::from_iter([k, v]))),
    builtin(Filter, "values", &[TABLE], any_list, |given| each_field(&given[0], |_, value| value)),
    // Anything.
    builtin(Filter, "default", &[ANY, ("value", Expected::Any), ("boolean?", Expected::Any)], either, default),
    builtin(Filter, "str", &[ANY], |_| Type::Text, |given| Ok(given[0].to_string().into())),
    test("defined", &[ANY], |given| Ok((given[0] != Value::Undefined).into())),
    test("undefined", &[ANY], |given| Ok((given[0] == Value::Undefined).into())),
    test("none", &[ANY], |given| Ok((given[0] == Value::None).into())),
    test("bool", &[ANY], |given| Ok(matches!(given[0], Value::Bool(_)).into())),
    test("integer", &[ANY], |given| Ok(given[0].is_integer().into())),
    test("float", &[ANY], |given| Ok(matches!(given[0], Value::Float(_)).into())),
    test("number", &[ANY], |given| Ok((given[0].is_integer() || given[0].as_float().is_some()).into())),
    test("string", &[ANY], |given| Ok(given[0].as_text().is_some().into())),
    test("array", &[ANY], |given| Ok(given[0].as_list().is_some().into())),
    test("map", &[ANY], |given| Ok(given[0].as_table().is_some().into())),
    test("iterable", &[ANY], |given| Ok(length(given).is_ok().into())),
    test("even", &[INT], |given| divisible_by(&[given[0].clone(), Value::Int(2)])),
    test("odd", &[INT], |given| Ok((!divisible_by(&[given[0].clone(), Value::Int(2)])?.is_true()).into())),
    test("divisible_by", &[INT, ("divisor", Expected::Int)], divisible_by),
    test("containing", &[COLLECTION, ("pat", Expected::Any)], |given| contains(&given[0], &given[1]).map(Value::Bool)),
    test("starting_with", &[TEXT, ("pat", Expected::Text)], |given| on_texts(given, |text, pat| text.starts_with(pat))),
    test("ending_with", &[TEXT, ("pat", Expected::Text)], |given| on_texts(given, |text, pat| text.ends_with(pat))),
];

fn subject(types: &[Type]) -> Type {
    types[0].clone()
}

fn item(types: &[Type]) -> Type {
    types[0].item()
}

fn either(types: &[Type]) -> Type {
    types[0].clone().or(types[1].clone())
}

fn any_list(_: &[Type]) -> Type {
    Type::list(Type::Any)
}

fn list(value: &Value) -> Result<&[Value], String> {
    value.as_list().ok_or_else(|| format!("this needs a list, and gets {value:#}"))
}

fn integer_or(value: &Value, default: i128) -> Result<i128, String> {
    if *value == Value::Undefined { Ok(default) } else { integer(value) }
}

fn range(given: &[Value]) -> Applied {
    let (end, start, step) = (integer(&given[0])?, integer_or(&given[1], 0)?, integer_or(&given[2], 1)?);
    if step == 0 {
        return Err("`step_by` is 0".to_owned());
    }
    let is_before_end = |value: &i128| if step > 0 { *value < end } else { *value > end };
    // One more than may be, so that it is refused as any other list would be.
    let values = std::iter::successors(Some(start), |value| value.checked_add(step)).take(MAX_WEIGHT + 1);
    Ok(values.take_while(is_before_end).collect())
}

fn abs(given: &[Value]) -> Applied {
    match given[0] {
        Value::Int(value) => Ok(value.saturating_abs().into()),
        Value::Symbolic(size) => Ok(size.max(-size).into()),
        _ => Ok(number(&given[0])?.abs().into()),
    }
}

fn ceil_div(given: &[Value]) -> Applied {
    if let Some((size, by)) = given[0].symbolic_pair(&given[1]).filter(|&(_, by)| by > 0) {
        return Ok(size.div_ceil(by).into());
    }
    let quotient = integer(&given[0])?.saturating_neg().checked_div_euclid(integer(&given[1])?);
    Ok(quotient.ok_or("`ceil_div` divides by zero")?.saturating_neg().into())
}

fn divisible_by(given: &[Value]) -> Applied {
    if let Some((size, divisor)) = given[0].symbolic_pair(&given[1]) {
        return Ok((divisor != 0 && size.is_multiple_of(divisor)).into());
    }
    Ok((integer(&given[0])?.checked_rem(integer(&given[1])?) == Some(0)).into())
}

fn float(given: &[Value]) -> Applied {
    let parsed = given[0].as_text().and_then(|text| text.trim().parse().ok());
    parsed.map_or_else(|| number(&given[0]), Ok).map(Value::Float)
}

fn int(given: &[Value]) -> Applied {
    let base = integer_or(&given[1], 10)?;
    let parsed = given[0].as_text().filter(|_| (2..=36).contains(&base));
    if let Some(value) = given[0].as_integer().or_else(|| i128::from_str_radix(parsed?.trim(), base as u32).ok()) {
        return Ok(Value::Int(value));
    }
    match float(given)? {
        Value::Float(value) if value as i128 as f64 == value => Ok(Value::Int(value as i128)),
        other => Err(format!("{other:#} is not a whole number; round it first")),
    }
}

/// An unsupported type stays a number, so that it is refused as the model's choice and not as the entry's mistake.
fn onnx_type(given: &[Value]) -> Applied {
    let dtype = integer(&given[0])?.try_into().ok().and_then(|code| DType::from_onnx(code).ok());
    Ok(dtype.map_or_else(|| given[0].clone(), |dtype| dtype.name().into()))
}

fn round(given: &[Value]) -> Applied {
    let method = match given[1].as_text() {
        None => f64::round,
        Some("ceil") => f64::ceil,
        Some("floor") => f64::floor,
        Some(other) => return Err(format!("the method is \"ceil\" or \"floor\", not {other:?}")),
    };
    let scale = 10f64.powf(integer_or(&given[2], 0)? as f64);
    Ok((method(number(&given[0])? * scale) / scale).into())
}

fn concat(given: &[Value]) -> Applied {
    Ok(list(&given[0])?.iter().chain(list(&given[1])?).cloned().collect())
}

fn length(given: &[Value]) -> Applied {
    match &given[0] {
        Value::Text(text) => Ok(text.chars().count().into()),
        Value::Table(fields) => Ok(fields.len().into()),
        other => Ok(list(other)?.len().into()),
    }
}

fn nth(given: &[Value]) -> Applied {
    let items = list(&given[0])?;
    Ok(usize::try_from(integer(&given[1])?).ok().and_then(|at| items.get(at)).cloned().into())
}

fn reverse(given: &[Value]) -> Applied {
    operators::slice(&given[0], &[Value::None, Value::None, Value::Int(-1)])
}

fn extreme(items: &Value, better: Ordering) -> Applied {
    let (first, rest) = list(items)?.split_first().ok_or("the list is empty")?;
    let mut best = first.clone();
    for item in rest {
        if let Some((best_size, size)) = best.symbolic_pair(item) {
            best = if better.is_gt() { best_size.max(size) } else { best_size.min(size) }.into();
        } else if item.compare(&best).ok_or_else(|| format!("{best:#} and {item:#} have no order"))? == better {
            best = item.clone();
        }
    }
    Ok(best)
}

fn total(items: &Value, identity: i128, combine: Operator) -> Applied {
    let mut total = Value::Int(identity);
    for item in list(items)? {
        let item = if item.is_integer() { item } else { &integer(item)?.into() };
        total = combine.apply(&total, item)?;
    }
    Ok(total)
}

/// The field of `item` at the dotted path `attribute`, or `item` itself if there is none.
fn attribute_of<'a>(item: &'a Value, attribute: &Value) -> Result<&'a Value, String> {
    let mut path = attribute.as_text().into_iter().flat_map(|path| path.split('.'));
    path.try_fold(item, |value, name| value.field(name)).ok_or_else(|| format!("an item has no {attribute:#}"))
}

/// By insertion, since the standard sort may panic on values that have no total order.
fn sort(given: &[Value]) -> Applied {
    let mut sorted: Vec<(&Value, &Value)> = Vec::new();
    for item in list(&given[0])? {
        let key = attribute_of(item, &given[1])?;
        if sorted.first().is_some_and(|(first, _)| first.compare(key).is_none()) {
            return Err("the items have no order".to_owned());
        }
        let place = sorted.partition_point(|(earlier, _)| earlier.compare(key) != Some(Ordering::Greater));
        sorted.insert(place, (key, item));
    }
    Ok(sorted.into_iter().map(|(_, item)| item.clone()).collect())
}

fn unique(given: &[Value]) -> Applied {
    let items = given[0].with_numbers(Size::fixed);
    Ok(list(&items)?.iter().collect::<indexmap::IndexSet<_>>().into_iter().cloned().collect())
}

fn group_by(given: &[Value]) -> Applied {
    let (items, mut groups) = (given[0].with_numbers(Size::fixed), indexmap::IndexMap::<&Value, Vec<Value>>::new());
    for item in list(&items)? {
        groups.entry(attribute_of(item, &given[1])?).or_default().push(item.clone());
    }
    Ok(Value::table(groups.into_iter().map(|(key, items)| (key.clone(), Value::List(items.into())))))
}

fn get(given: &[Value]) -> Applied {
    match (operators::index(&given[0], &given[1])?, &given[2]) {
        (Value::Undefined, Value::Undefined) => Err(format!("there is no {:#}, and no `default`", given[1])),
        (Value::Undefined, default) => Ok(default.clone()),
        (found, _) => Ok(found),
    }
}

fn each_field(table: &Value, pick: fn(Value, Value) -> Value) -> Applied {
    let fields = table.as_table().ok_or_else(|| format!("this needs a table, and gets {table:#}"))?;
    Ok(fields.iter().map(|(key, value)| pick(key.clone(), value.clone())).collect())
}

fn default(given: &[Value]) -> Applied {
    let is_missing = if given[2].is_true() { !given[0].is_true() } else { given[0] == Value::Undefined };
    Ok(given[usize::from(is_missing)].clone())
}

fn on_texts(given: &[Value], holds: fn(&str, &str) -> bool) -> Applied {
    let (text, pattern) = given[0].as_text().zip(given[1].as_text()).ok_or("this test needs text")?;
    Ok(holds(text, pattern).into())
}
