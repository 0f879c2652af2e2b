//! An expression as a tree.

use std::{ops::Range, sync::Arc};

use super::{Snippet, Value, builtins::Builtin, operators::Operator};

#[derive(Clone, Debug)]
pub(super) struct Expr {
    /// Where it stands in its snippet.
    pub span: Range<usize>,
    pub form: Form,
}

#[derive(Clone, Debug)]
pub(super) enum Form {
    Constant(Value),
    List(Vec<Member>),
    Table(Vec<Member>),
    Comprehension(Box<Comprehension>),
    /// `of.name`, or with `is_optional`, `of?.name`.
    Field {
        of: Box<Expr>,
        name: String,
        is_optional: bool,
    },
    /// `of[index]`, or with `is_optional`, `of?[index]`.
    Index {
        of: Box<Expr>,
        index: Box<Expr>,
        is_optional: bool,
    },
    /// `of[start:end:step]`. A bound that is left out is none.
    Slice {
        of: Box<Expr>,
        bounds: Box<[Expr; 3]>,
        is_optional: bool,
    },
    Negate(Box<Expr>),
    Not(Box<Expr>),
    And(Box<[Expr; 2]>),
    Or(Box<[Expr; 2]>),
    Binary(Operator, Box<[Expr; 2]>),
    /// The condition, the value if it holds, and the value if not.
    Conditional(Box<[Expr; 3]>),

    // Checking replaces these two by those below.
    Name(String),
    Call(Box<NamedCall>),

    /// A name, with its place in the scope.
    Global(usize, String),
    /// A variable of a comprehension or a helper, by its place among those in reach.
    Local(usize),
    /// With an argument for each of its parameters, of which a filter's or a test's first is its subject.
    Builtin(&'static Builtin, Vec<Expr>),
    /// A helper's body, checked for these arguments.
    Helper {
        arguments: Vec<Expr>,
        body: Box<Expr>,
        snippet: Arc<Snippet>,
    },
}

/// A part of a list or of a table.
#[derive(Clone, Debug)]
pub(super) enum Member {
    Item(Expr),
    Entry(Value, Expr),
    /// `...other`
    Spread(Expr),
}

/// `[item for variables in source if condition]`
#[derive(Clone, Debug)]
pub(super) struct Comprehension {
    pub item: Expr,
    /// One for a list, and two for a table's keys and values.
    pub variables: Vec<String>,
    pub source: Expr,
    pub condition: Option<Expr>,
}

#[derive(Clone, Debug)]
pub(super) struct NamedCall {
    pub style: CallStyle,
    pub name: String,
    pub name_span: Range<usize>,
    /// A filter's or a test's first is its subject.
    pub arguments: Vec<CallArgument>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CallStyle {
    /// `name(..)`
    Function,
    /// `subject | name(..)`
    Filter,
    /// `subject is name(..)`
    Test,
}

#[derive(Clone, Debug)]
pub(super) struct CallArgument {
    pub keyword: Option<String>,
    pub value: Expr,
}

impl Expr {
    /// The list of which this is the least or the greatest item, if `self operator BOUND` says the same of every item.
    pub fn bounded_list(&self, operator: Operator) -> Option<&Expr> {
        let Form::Builtin(builtin, arguments) = &self.form else { return None };
        match (builtin.name, operator) {
            ("min", Operator::Greater | Operator::GreaterOrEqual) | ("max", Operator::Less | Operator::LessOrEqual) => {
                arguments.first()
            }
            _ => None,
        }
    }
}
