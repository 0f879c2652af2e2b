//! Evaluates a checked expression.

use std::{borrow::Cow, fmt::Display};

use smallvec::SmallVec;

use super::{
    Scope, Snippet, Value,
    operators::{self, Operator},
    tree::{Comprehension, Expr, Form, Member},
};
use crate::{Error, Result};

/// The most values and characters that one value may hold.
pub(super) const MAX_WEIGHT: usize = 1 << 16;
/// The most parts evaluated, plus the weight of what is built, in one evaluation.
const MAX_STEPS: usize = 1_000_000;

pub(super) struct Evaluator<'a> {
    snippet: &'a Snippet,
    scope: &'a Scope,
    locals: Vec<Value>,
    steps: usize,
}

impl<'a> Evaluator<'a> {
    pub fn new(snippet: &'a Snippet, scope: &'a Scope) -> Evaluator<'a> {
        Evaluator { snippet, scope, locals: Vec::new(), steps: 0 }
    }

    pub fn evaluate(&mut self, expr: &'a Expr) -> Result<Value> {
        self.value_of(expr).map(Cow::into_owned)
    }

    /// Constants, names and their fields are borrowed, as ranking a kernel's tuning values reads thousands of them.
    fn value_of(&mut self, expr: &'a Expr) -> Result<Cow<'a, Value>> {
        self.steps += 1;
        let computed = match &expr.form {
            Form::Constant(value) => return Ok(Cow::Borrowed(value)),
            Form::Global(place, name) => return self.global(*place, name).map(Cow::Borrowed),
            Form::Local(place) => return Ok(Cow::Owned(self.locals[*place].clone())),
            Form::Field { of, name, is_optional } => return self.field(expr, of, name, *is_optional),
            Form::Conditional(parts) => {
                let [condition, then, otherwise] = &**parts;
                let holds = self.value_of(condition)?.is_true();
                return self.value_of(if holds { then } else { otherwise });
            }
            Form::And(operands) | Form::Or(operands) => {
                let left = self.value_of(&operands[0])?;
                let decides = left.is_true() == matches!(expr.form, Form::Or(_));
                return if decides { Ok(left) } else { self.value_of(&operands[1]) };
            }
            Form::Helper { arguments, body, snippet } => return self.helper(arguments, body, snippet),
            Form::Not(operand) => Ok((!self.value_of(operand)?.is_true()).into()),
            Form::Negate(operand) => Operator::Multiply.apply(&Value::Int(-1), &*self.value_of(operand)?),
            Form::Binary(operator, operands) => self.binary(*operator, operands)?,
            Form::Builtin(builtin, arguments) => (builtin.apply)(&self.all(arguments)?),
            Form::Index { of, index, is_optional } => match self.holder(of, *is_optional)? {
                Some(of) => operators::index(&of, &*self.value_of(index)?),
                None => Ok(Value::Undefined),
            },
            Form::Slice { of, bounds, is_optional } => match self.holder(of, *is_optional)? {
                Some(of) => {
                    let [start, end, step] = &**bounds;
                    operators::slice(&of, &[self.evaluate(start)?, self.evaluate(end)?, self.evaluate(step)?])
                }
                None => Ok(Value::Undefined),
            },
            Form::List(elements) => Ok(self.list(elements)?),
            Form::Table(elements) => Ok(self.table(elements)?),
            Form::Comprehension(comprehension) => Ok(self.comprehension(comprehension)?),
            Form::Name(_) | Form::Call(_) => bail!(Internal, "an expression was evaluated before it was checked"),
        };
        let value = computed.map_err(|problem| self.error(expr, problem))?;
        if matches!(value, Value::Text(_) | Value::List(_) | Value::Table(_)) {
            self.spend(expr, value.weight())?;
        }
        Ok(Cow::Owned(value))
    }

    fn binary(&mut self, operator: Operator, [left, right]: &'a [Expr; 2]) -> Result<Result<Value, String>> {
        // To find the least of free sizes would guard on their order, which a bound on all of them does not need.
        if let Some(list) = left.bounded_list(operator)
            && let Some(items) = self.evaluate(list)?.as_list().filter(|items| items.iter().any(Value::is_symbolic))
        {
            let bound = self.evaluate(right)?;
            let mut answers = items.iter().map(|item| operator.apply(item, &bound));
            return Ok(answers.find(|answer| !answer.as_ref().is_ok_and(Value::is_true)).unwrap_or(Ok(true.into())));
        }
        Ok(operator.apply(&*self.value_of(left)?, &*self.value_of(right)?))
    }

    fn global(&self, place: usize, name: &str) -> Result<&'a Value> {
        match self.scope.at(place) {
            Some((found, value)) if **found == *name => Ok(value),
            _ => bail!(Internal, "`{name}` is not where its expression expects it"),
        }
    }

    /// What a field, an index or a slice is taken of. `None` if that is missing, and may be.
    fn holder(&mut self, of: &'a Expr, is_optional: bool) -> Result<Option<Cow<'a, Value>>> {
        let value = self.value_of(of)?;
        match *value {
            Value::Undefined | Value::None if is_optional => Ok(None),
            Value::Undefined => Err(self.error(of, format!("`{}` has no value", self.text(of)))),
            _ => Ok(Some(value)),
        }
    }

    fn field(&mut self, whole: &Expr, of: &'a Expr, name: &str, is_optional: bool) -> Result<Cow<'a, Value>> {
        let found = self.holder(of, is_optional)?.and_then(|holder| match holder {
            size if size.is_integer() => size.size_fact(name).map(|fact| Cow::Owned(fact.into())),
            Cow::Borrowed(table) => table.field(name).map(Cow::Borrowed),
            Cow::Owned(table) => table.field(name).cloned().map(Cow::Owned),
        });
        let found = found.or(is_optional.then_some(Cow::Owned(Value::Undefined)));
        found.ok_or_else(|| self.error(whole, format!("`{}` has no `{name}`", self.text(of))))
    }

    fn helper(&mut self, arguments: &'a [Expr], body: &'a Expr, snippet: &'a Snippet) -> Result<Cow<'a, Value>> {
        let (arguments, outer) = (self.all(arguments)?, self.locals.len());
        self.locals.extend(arguments);
        let caller = std::mem::replace(&mut self.snippet, snippet);
        let value = self.value_of(body)?;
        self.snippet = caller;
        self.locals.truncate(outer);
        Ok(value)
    }

    /// Whatever walks an argument pays for it here.
    fn all(&mut self, arguments: &'a [Expr]) -> Result<SmallVec<[Value; 3]>> {
        let mut values = SmallVec::new();
        for argument in arguments {
            let value = self.evaluate(argument)?;
            self.spend(argument, value.weight())?;
            values.push(value);
        }
        Ok(values)
    }

    fn list(&mut self, elements: &'a [Member]) -> Result<Value> {
        let mut items = Vec::with_capacity(elements.len());
        for element in elements {
            match element {
                Member::Item(item) | Member::Entry(_, item) => items.push(self.defined(item)?),
                Member::Spread(other) => match &*self.value_of(other)? {
                    Value::List(more) => items.extend_from_slice(more),
                    value => return Err(self.error(other, format!("{value:#} is not a list"))),
                },
            }
        }
        Ok(Value::List(items.into()))
    }

    fn table(&mut self, elements: &'a [Member]) -> Result<Value> {
        let mut fields = indexmap::IndexMap::new();
        for element in elements {
            match element {
                Member::Entry(key, value) => fields.extend([(key.clone(), self.defined(value)?)]),
                Member::Item(other) | Member::Spread(other) => match &*self.value_of(other)? {
                    Value::Table(more) => fields.extend(more.iter().cloned()),
                    value => return Err(self.error(other, format!("{value:#} is not a table"))),
                },
            }
        }
        Ok(Value::table(fields))
    }

    fn comprehension(&mut self, comprehension: &'a Comprehension) -> Result<Value> {
        let Comprehension { item, variables, source, condition } = comprehension;
        let bindings: Vec<Value> = match (&*self.value_of(source)?, variables.len()) {
            (Value::List(items), 1) => items.to_vec(),
            (Value::Text(text), 1) => operators::characters(text),
            (Value::Table(fields), 1) => fields.iter().map(|(_, value)| value.clone()).collect(),
            (Value::Table(fields), _) => fields.iter().flat_map(|(key, value)| [key.clone(), value.clone()]).collect(),
            (other, _) => return Err(self.error(source, format!("{other:#} cannot be iterated over"))),
        };
        let (outer, mut items) = (self.locals.len(), Vec::new());
        for bound in bindings.chunks(variables.len()) {
            self.spend(source, 1)?;
            self.locals.extend_from_slice(bound);
            if condition.as_ref().map_or(Ok(true), |condition| self.value_of(condition).map(|it| it.is_true()))? {
                items.push(self.defined(item)?);
            }
            self.locals.truncate(outer);
        }
        Ok(Value::List(items.into()))
    }

    /// A value that goes into a list or a table.
    fn defined(&mut self, expr: &'a Expr) -> Result<Value> {
        match self.evaluate(expr)? {
            Value::Undefined => Err(self.error(expr, format!("`{}` has no value", self.text(expr)))),
            value => self.spend(expr, value.weight()).map(|()| value),
        }
    }

    fn spend(&mut self, expr: &Expr, weight: usize) -> Result<()> {
        self.steps += weight;
        if weight > MAX_WEIGHT {
            Err(self.error(expr, format!("this has grown past {MAX_WEIGHT} items")))
        } else if self.steps > MAX_STEPS {
            Err(self.error(expr, format!("the expression runs for over {MAX_STEPS} steps")))
        } else {
            Ok(())
        }
    }

    fn text(&self, expr: &Expr) -> &'a str {
        &self.snippet.text[expr.span.clone()]
    }

    fn error(&self, expr: &Expr, message: impl Display) -> Error {
        self.snippet.error(expr.span.clone(), message)
    }
}
