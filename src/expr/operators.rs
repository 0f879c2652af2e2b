//! The binary operators, indices and slices: their types and their values.

use super::{Expected, Type, Value};
use crate::size::Size;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Remainder,
    Power,
    Join,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
}

use Operator::*;

impl Operator {
    pub fn spelt(symbol: &str) -> Option<Operator> {
        Some(match symbol {
            "+" => Add,
            "-" => Subtract,
            "*" => Multiply,
            "/" => Divide,
            "//" => FloorDivide,
            "%" => Remainder,
            "**" => Power,
            "~" => Join,
            "==" => Equal,
            "!=" => NotEqual,
            "<" => Less,
            "<=" => LessOrEqual,
            ">" => Greater,
            ">=" => GreaterOrEqual,
            "in" => In,
            _ => return None,
        })
    }

    /// What it takes on its left, and on its right.
    pub fn operands(self) -> [Expected; 2] {
        match self {
            Add | Subtract | Multiply | Divide | FloorDivide | Remainder | Power => [Expected::Number; 2],
            In => [Expected::Any, Expected::Collection],
            _ => [Expected::Any; 2],
        }
    }

    /// `None` if it compares values that could never be equal.
    pub fn result(self, left: Type, right: Type) -> Option<Type> {
        match self {
            Divide => Some(Type::Float),
            Add | Subtract | Multiply | FloorDivide | Remainder | Power => Some(match (left, right) {
                (Type::Float, _) | (_, Type::Float) => Type::Float,
                // A negative power gives a float.
                (Type::Int, Type::Int) if self != Power => Type::Int,
                _ => Type::Number,
            }),
            Join => Some(Type::Text),
            In if matches!(right, Type::List(_)) => are_alike(&left, &right.item()).then_some(Type::Bool),
            In => Some(Type::Bool),
            _ => are_alike(&left, &right).then_some(Type::Bool),
        }
    }

    pub fn apply(self, left: &Value, right: &Value) -> Result<Value, String> {
        if let Some(result) = left.symbolic_pair(right).and_then(|(left, right)| self.on_sizes(left, right)) {
            return Ok(result);
        }
        let order = || left.compare(right).ok_or_else(|| format!("{left:#} and {right:#} have no order"));
        Ok(match self {
            Equal => left.equals(right).into(),
            NotEqual => (!left.equals(right)).into(),
            Less => order()?.is_lt().into(),
            LessOrEqual => order()?.is_le().into(),
            Greater => order()?.is_gt().into(),
            GreaterOrEqual => order()?.is_ge().into(),
            In => contains(right, left)?.into(),
            Join => format!("{left}{right}").into(),
            Divide | FloorDivide | Remainder if right.as_float() == Some(0.0) => {
                return Err("this divides by zero".to_owned());
            }
            _ => match (left.as_integer(), right.as_integer()) {
                (Some(left), Some(right)) if self != Divide && (self != Power || right >= 0) => {
                    self.on_integers(left, right).ok_or("the result overflows")?.into()
                }
                _ => self.on_floats(number(left)?, number(right)?).into(),
            },
        })
    }

    /// `None` where the result is no size, or is an error.
    fn on_sizes(self, left: Size, right: Size) -> Option<Value> {
        Some(match self {
            Add => (left + right).into(),
            Subtract => (left - right).into(),
            Multiply => (left * right).into(),
            FloorDivide if right != 0 => (left / right).into(),
            Remainder if right != 0 => (left % right).into(),
            Less => (left < right).into(),
            LessOrEqual => (left <= right).into(),
            Greater => (left > right).into(),
            GreaterOrEqual => (left >= right).into(),
            _ => return None,
        })
    }

    fn on_integers(self, left: i128, right: i128) -> Option<i128> {
        match self {
            Add => left.checked_add(right),
            Subtract => left.checked_sub(right),
            Multiply => left.checked_mul(right),
            FloorDivide => left.checked_div_euclid(right),
            Remainder => left.checked_rem_euclid(right),
            _ => left.checked_pow(right.try_into().ok()?),
        }
    }

    fn on_floats(self, left: f64, right: f64) -> f64 {
        match self {
            Add => left + right,
            Subtract => left - right,
            Multiply => left * right,
            Divide => left / right,
            FloorDivide => left.div_euclid(right),
            Remainder => left.rem_euclid(right),
            _ => left.powf(right),
        }
    }
}

fn are_alike(left: &Type, right: &Type) -> bool {
    match (left, right) {
        (Type::Any | Type::None, _) | (_, Type::Any | Type::None) | (Type::Table(_), Type::Table(_)) => true,
        (Type::List(left), Type::List(right)) => are_alike(left, right),
        _ => left == right || left.is_number() && right.is_number(),
    }
}

pub(super) fn number(value: &Value) -> Result<f64, String> {
    value.as_float().ok_or_else(|| format!("this needs a number, and gets {value:#}"))
}

pub(super) fn integer(value: &Value) -> Result<i128, String> {
    value.as_integer().ok_or_else(|| format!("this needs an integer, and gets {value:#}"))
}

pub(super) fn contains(collection: &Value, sought: &Value) -> Result<bool, String> {
    match collection {
        Value::List(items) => Ok(items.iter().any(|item| item.equals(sought))),
        Value::Table(fields) => Ok(fields.iter().any(|(key, _)| *key == sought.with_numbers(Size::fixed))),
        Value::Text(text) => Ok(sought.as_text().is_some_and(|part| text.contains(part))),
        other => Err(format!("nothing can be in {other:#}")),
    }
}

pub(super) fn characters(text: &str) -> Vec<Value> {
    text.chars().map(|character| character.to_string().into()).collect()
}

/// `of[index]`. A negative index counts from the end.
pub(super) fn index(of: &Value, index: &Value) -> Result<Value, String> {
    let item = |items: &[Value]| {
        let index = integer(index)?;
        let from_start = if index < 0 { index + items.len() as i128 } else { index };
        Ok(usize::try_from(from_start).ok().and_then(|at| items.get(at)).cloned().unwrap_or(Value::Undefined))
    };
    match of {
        Value::List(items) => item(items),
        Value::Text(text) => item(&characters(text)),
        Value::Table(fields) => {
            let index = index.with_numbers(Size::fixed);
            Ok(fields.iter().rfind(|(key, _)| *key == index).map_or(Value::Undefined, |(_, value)| value.clone()))
        }
        _ => Ok(Value::Undefined),
    }
}

/// `of[start:end:step]`, as in Python.
pub(super) fn slice(of: &Value, [start, end, step]: &[Value; 3]) -> Result<Value, String> {
    let step = if *step == Value::None { 1 } else { integer(step)?.clamp(i32::MIN.into(), i32::MAX.into()) };
    if step == 0 {
        return Err("a slice's step cannot be 0".to_owned());
    }
    let pick = |items: &[Value]| -> Result<Vec<Value>, String> {
        let len = items.len() as i128;
        let (first, past) = if step > 0 { (0, len) } else { (len - 1, -1) };
        let place = |bound: &Value, default: i128| match bound {
            Value::None => Ok(default),
            _ => integer(bound).map(|at| if at < 0 { at + len } else { at }.clamp(first.min(past), first.max(past))),
        };
        let (start, end) = (place(start, first)?, place(end, past)?);
        let places = (0..).map(|count| start + count * step).take_while(|at| (end - at) * step > 0);
        Ok(places.map(|at| items[at as usize].clone()).collect())
    };
    match of {
        Value::List(items) => Ok(Value::List(pick(items)?.into())),
        Value::Text(text) => Ok(pick(&characters(text))?.iter().map(Value::to_string).collect::<String>().into()),
        other => Err(format!("{other:#} cannot be sliced")),
    }
}
