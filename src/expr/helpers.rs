//! Named constants and functions, which an op folder defines for its own expressions.

use std::{ops::Range, sync::Arc};

use indexmap::IndexMap;

use super::{
    Names, Snippet,
    builtins::BUILTINS,
    check::TypeChecker,
    parse::parse,
    tree::{CallArgument, CallStyle, Expr, Form},
};
use crate::Result;

#[derive(Debug, Default)]
pub(crate) struct Helpers(IndexMap<String, Helper>);

#[derive(Debug)]
pub(super) struct Helper {
    /// A constant has none.
    pub parameters: Vec<String>,
    pub snippet: Arc<Snippet>,
    /// Unchecked, since each call checks it for the types of its own arguments.
    pub body: Expr,
}

impl Helpers {
    /// `head`, which stands at `place` in the same file as `body`, is `name` or `name(parameter, ..)`.
    pub fn define(&mut self, head: &str, place: Range<usize>, body: Arc<Snippet>) -> Result<()> {
        let head = Snippet::new(head.to_owned(), &body.file, place);
        let Expr { form, span } = parse(&head)?;
        let parameter = |argument: CallArgument| match (argument.keyword, argument.value.form) {
            (None, Form::Name(name)) => Some(name),
            _ => None,
        };
        let declared = match form {
            Form::Name(name) => Some((name, Vec::new())),
            Form::Call(call) if call.style == CallStyle::Function => {
                Some(call.name).zip(call.arguments.into_iter().map(parameter).collect())
            }
            _ => None,
        };
        let Some((name, parameters)) = declared else {
            return Err(head.error(span, "a helper is `name`, or `\"name(parameter, ..)\"` in quotes"));
        };
        if self.0.contains_key(&name) || BUILTINS.iter().any(|builtin| builtin.name == name) {
            return Err(head.error(span, format!("`{name}` is already defined")));
        }
        self.0.insert(name, Helper { parameters, body: parse(&body)?, snippet: body });
        Ok(())
    }

    /// Finds the mistakes that show whatever the arguments are, so also those in a helper that nothing calls.
    pub fn check(&self) -> Result<()> {
        let names = Names::default();
        self.0.values().try_for_each(|helper| TypeChecker::new(&helper.snippet, &names, self).any_call_of(helper))
    }

    pub(super) fn get(&self, name: &str) -> Option<&Helper> {
        self.0.get(name)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}
