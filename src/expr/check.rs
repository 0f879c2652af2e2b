//! Resolves an expression's names and calls, and works out its type.

use std::{fmt::Display, ops::Range, sync::Arc};

use super::{
    Expected, Helpers, Names, Snippet, Type, Value,
    builtins::BUILTINS,
    helpers::Helper,
    tree::{CallStyle, Comprehension, Expr, Form, Member, NamedCall},
};
use crate::{Error, Result, spelling::suggestion};

/// With helpers written out: how deep a tree may be, and how many parts it and their types may have.
const MAX_DEPTH: usize = 300;
const MAX_PARTS: usize = 100_000;

pub(super) struct TypeChecker<'a> {
    snippet: &'a Arc<Snippet>,
    globals: &'a Names,
    helpers: &'a Helpers,
    locals: Names,
    /// The helpers whose bodies are being checked, each with its first local. It sees none before that, and no global.
    callers: Vec<(&'a Helper, usize)>,
    /// Whether this is the subject of `is defined` or the like, and so may name what does not exist.
    is_probing: bool,
    /// What such a test has asked about, as it is spelt. The rest of the expression may then use it.
    probed: Vec<&'a str>,
    depth: usize,
    parts: usize,
}

impl<'a> TypeChecker<'a> {
    pub fn new(snippet: &'a Arc<Snippet>, globals: &'a Names, helpers: &'a Helpers) -> TypeChecker<'a> {
        TypeChecker {
            snippet,
            globals,
            helpers,
            locals: Names::default(),
            callers: Vec::new(),
            is_probing: false,
            probed: Vec::new(),
            depth: 0,
            parts: 0,
        }
    }

    pub fn any_call_of(&mut self, helper: &'a Helper) -> Result<()> {
        self.body_of(helper, vec![Type::Any; helper.parameters.len()], &helper.body.span).map(drop)
    }

    pub fn expect(&mut self, expr: &mut Expr, expected: Expected) -> Result<Type> {
        if self.depth == MAX_DEPTH || self.parts > MAX_PARTS {
            return Err(self.error(&expr.span, "the expression is too large"));
        }
        self.depth += 1;
        let ty = self.infer(expr, expected)?;
        self.depth -= 1;
        self.parts += ty.weight();
        if expected.admits(&ty) {
            return Ok(ty);
        }
        let advice = if ty == Type::Float && expected.admits(&Type::Int) { "; `//` divides to an integer" } else { "" };
        let text = self.text(&expr.span);
        Err(self.error(&expr.span, format!("`{text}` is {ty}, where {expected} is needed{advice}")))
    }

    fn any(&mut self, expr: &mut Expr) -> Result<Type> {
        self.expect(expr, Expected::Any)
    }

    /// `expected` reaches into branches and items, whose joint type could hide a wrong one.
    fn infer(&mut self, Expr { span, form }: &mut Expr, expected: Expected) -> Result<Type> {
        let of_items = expected.of_items().unwrap_or(Expected::Any);
        let (resolved, ty) = match form {
            Form::Name(name) => self.name(name, span)?,
            Form::Call(call) => self.call(call)?,
            Form::Constant(value) => return Ok(Type::of(value)),
            Form::List(elements) => return self.list(elements, of_items),
            Form::Table(elements) => return self.table(elements),
            Form::Comprehension(comprehension) => return self.comprehension(comprehension, of_items),
            Form::Field { of, name, is_optional } => {
                *is_optional |= self.is_probing;
                return self.field(of, name, span, *is_optional);
            }
            Form::Index { of, index, is_optional } => {
                *is_optional |= self.is_probing;
                let ty = self.probing(*is_optional, |this| this.expect(of, Expected::Collection))?;
                let key = if matches!(ty, Type::Table(_) | Type::Any) { Expected::Any } else { Expected::Int };
                self.probing(false, |this| this.expect(index, key))?;
                return Ok(ty.item());
            }
            Form::Slice { of, bounds, is_optional } => {
                for bound in bounds.iter_mut().filter(|bound| !matches!(bound.form, Form::Constant(Value::None))) {
                    self.expect(bound, Expected::Int)?;
                }
                return self.probing(*is_optional, |this| this.expect(of, Expected::Collection));
            }
            Form::Negate(operand) => return self.expect(operand, Expected::Number),
            Form::Not(operand) => return self.any(operand).map(|_| Type::Bool),
            Form::And(operands) | Form::Or(operands) => {
                let [left, right] = &mut **operands;
                return Ok(self.any(left)?.or(self.any(right)?));
            }
            Form::Binary(operator, operands) => {
                let ([left, right], [takes_left, takes_right]) = (&mut **operands, operator.operands());
                let (left, right) = (self.expect(left, takes_left)?, self.expect(right, takes_right)?);
                let unlike = || self.error(span, format!("this compares {left} with {right}"));
                return operator.result(left.clone(), right.clone()).ok_or_else(unlike);
            }
            Form::Conditional(parts) => {
                let [condition, then, otherwise] = &mut **parts;
                self.any(condition)?;
                return Ok(self.expect(then, expected)?.or(self.expect(otherwise, expected)?));
            }
            Form::Global(..) | Form::Local(_) | Form::Builtin(..) | Form::Helper { .. } => return Ok(Type::Any),
        };
        *form = resolved;
        Ok(ty)
    }

    fn name(&mut self, name: &str, span: &Range<usize>) -> Result<(Form, Type)> {
        let first_local = self.callers.last().map_or(0, |&(_, first)| first);
        let globals = Some(self.globals).filter(|_| self.callers.is_empty());
        if let Some((place, ty)) = self.locals.find(name).filter(|(place, _)| *place >= first_local) {
            return Ok((Form::Local(place), ty.clone()));
        }
        if let Some((place, ty)) = globals.and_then(|globals| globals.find(name)) {
            return Ok((Form::Global(place, name.to_owned()), ty.clone()));
        }
        if let Some(constant) = self.helpers.get(name).filter(|helper| helper.parameters.is_empty()) {
            return self.helper(constant, Vec::new(), span);
        }
        if self.may_be_missing(span) {
            return Ok((Form::Constant(Value::Undefined), Type::Any));
        }
        let known = self.locals.iter().skip(first_local).chain(globals.into_iter().flat_map(Names::iter));
        let nearest = suggestion(name, known.chain(self.helpers.names()));
        Err(self.error(span, format!("`{name}` is not known here{nearest}")))
    }

    fn field(&mut self, of: &mut Expr, name: &str, span: &Range<usize>, is_optional: bool) -> Result<Type> {
        let known: Vec<(String, Type)> = match self.probing(is_optional, |this| this.any(of))? {
            Type::Any => return Ok(Type::Any),
            Type::Int | Type::Number if Value::Int(1).size_fact(name).is_some() => return Ok(Type::Int),
            Type::Int | Type::Number => ["about", "max", "multiple_of"].map(|fact| (fact.to_owned(), Type::Int)).into(),
            Type::Table(fields) => match fields.iter().rfind(|(known, _)| known == name) {
                Some((_, ty)) => return Ok(ty.clone()),
                None => fields.to_vec(),
            },
            _ => Vec::new(),
        };
        if self.may_be_missing(span) {
            return Ok(Type::Any);
        }
        let (holder, nearest) = (self.text(&of.span), suggestion(name, known.iter().map(|(known, _)| known)));
        Err(self.error(&(span.end - name.len()..span.end), format!("`{holder}` has no `{name}`{nearest}")))
    }

    fn list(&mut self, elements: &mut [Member], expected: Expected) -> Result<Type> {
        let mut item_types = Vec::new();
        for element in elements {
            item_types.push(match element {
                Member::Item(item) | Member::Entry(_, item) => self.expect(item, expected)?,
                Member::Spread(list) => self.expect(list, Expected::List)?.item(),
            });
        }
        Ok(Type::list(item_types.into_iter().reduce(Type::or).unwrap_or(Type::Any)))
    }

    fn table(&mut self, elements: &mut [Member]) -> Result<Type> {
        let mut fields = Vec::new();
        for element in elements {
            fields.push(match element {
                Member::Entry(key, value) => key.as_text().map(str::to_owned).zip(Some(self.any(value)?)),
                Member::Item(other) | Member::Spread(other) => self.expect(other, Expected::Table).map(|_| None)?,
            });
        }
        Ok(fields.into_iter().collect::<Option<_>>().map_or(Type::Any, Type::Table))
    }

    fn comprehension(&mut self, comprehension: &mut Comprehension, expected: Expected) -> Result<Type> {
        let Comprehension { item, variables, source, condition } = comprehension;
        let walked = self.expect(source, if variables.len() == 2 { Expected::Table } else { Expected::Collection })?;
        let outer = self.locals.len();
        for (variable, ty) in variables.iter().zip([Type::Any, walked.item()].into_iter().skip(2 - variables.len())) {
            self.locals.push(variable, ty);
        }
        if let Some(condition) = condition {
            self.any(condition)?;
        }
        let ty = self.expect(item, expected)?;
        self.locals.truncate(outer);
        Ok(Type::list(ty))
    }

    fn call(&mut self, call: &mut NamedCall) -> Result<(Form, Type)> {
        if let Some(helper) = self.helpers.get(&call.name).filter(|_| call.style != CallStyle::Test) {
            let arguments = self.in_order(call, &helper.parameters)?;
            return self.helper(helper, arguments, &call.name_span);
        }
        let of_style = || BUILTINS.iter().filter(|builtin| builtin.style == call.style);
        let Some(builtin) = of_style().find(|builtin| builtin.name == call.name) else {
            let nearest = suggestion(&call.name, of_style().map(|builtin| builtin.name).chain(self.helpers.names()));
            let style = format!("{:?}", call.style).to_lowercase();
            return Err(self.error(&call.name_span, format!("expressions have no {style} `{}`{nearest}", call.name)));
        };
        let names: Vec<&str> = builtin.parameters.iter().map(|(name, _)| *name).collect();
        let (mut arguments, mut types) = (self.in_order(call, &names)?, Vec::new());
        for (argument, &(name, expected)) in arguments.iter_mut().zip(builtin.parameters) {
            types.push(self.probing(name.is_empty() && builtin.probes(), |this| this.expect(argument, expected))?);
        }
        Ok((Form::Builtin(builtin, arguments), (builtin.result)(&types)))
    }

    /// Takes from `call` an argument for each of `parameters`.
    fn in_order(&self, call: &mut NamedCall, parameters: &[impl AsRef<str>]) -> Result<Vec<Expr>> {
        let names: Vec<&str> = parameters.iter().map(|name| name.as_ref().trim_end_matches('?')).collect();
        let mut ordered: Vec<Option<Expr>> = vec![None; names.len()];
        for (position, argument) in std::mem::take(&mut call.arguments).into_iter().enumerate() {
            let place = match &argument.keyword {
                Some(keyword) => names.iter().position(|name| name == keyword),
                None => Some(position),
            };
            let Some(slot @ None) = place.and_then(|place| ordered.get_mut(place)) else {
                let taken = names.join(", ");
                let problem =
                    format!("this argument has no place in `{}({})`", call.name, taken.trim_matches([',', ' ']));
                return Err(self.error(&argument.value.span, problem));
            };
            *slot = Some(argument.value);
        }
        let complete = |(argument, name): (Option<Expr>, &str)| match argument {
            Some(argument) => Ok(argument),
            None if name.ends_with('?') => {
                Ok(Expr { span: call.name_span.clone(), form: Form::Constant(Value::Undefined) })
            }
            None => Err(self.error(&call.name_span, format!("`{}` needs its argument `{name}`", call.name))),
        };
        ordered.into_iter().zip(parameters.iter().map(AsRef::as_ref)).map(complete).collect()
    }

    fn helper(&mut self, helper: &'a Helper, mut arguments: Vec<Expr>, span: &Range<usize>) -> Result<(Form, Type)> {
        let types = arguments.iter_mut().map(|argument| self.any(argument)).collect::<Result<_>>()?;
        let (body, ty) = self.body_of(helper, types, span)?;
        Ok((Form::Helper { arguments, body: body.into(), snippet: helper.snippet.clone() }, ty))
    }

    fn body_of(&mut self, helper: &'a Helper, arguments: Vec<Type>, call: &Range<usize>) -> Result<(Expr, Type)> {
        if self.callers.iter().any(|(caller, _)| std::ptr::eq(*caller, helper)) {
            return Err(self.error(call, "this helper ends up calling itself"));
        }
        let (first_local, caller) = (self.locals.len(), std::mem::replace(&mut self.snippet, &helper.snippet));
        helper.parameters.iter().zip(arguments).for_each(|(name, ty)| self.locals.push(name, ty));
        self.callers.push((helper, first_local));
        let mut body = helper.body.clone();
        let ty = self.probing(false, |this| this.any(&mut body))?;
        self.callers.pop();
        self.locals.truncate(first_local);
        self.snippet = caller;
        Ok((body, ty))
    }

    fn probing<T>(&mut self, is_probing: bool, check: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.is_probing, is_probing);
        let result = check(self);
        self.is_probing = outer;
        result
    }

    fn may_be_missing(&mut self, span: &Range<usize>) -> bool {
        if self.is_probing {
            self.probed.push(self.text(span));
        }
        self.probed.contains(&self.text(span))
    }

    fn text(&self, span: &Range<usize>) -> &'a str {
        &self.snippet.text[span.clone()]
    }

    fn error(&self, span: &Range<usize>, message: impl Display) -> Error {
        self.snippet.error(span.clone(), message)
    }
}
