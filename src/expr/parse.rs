//! Parses an expression by precedence climbing. The grammar and the precedences are those of Tera's expressions.

use super::{
    Snippet, Value,
    lex::{Lexeme, tokens},
    operators::Operator,
    tree::{CallArgument, CallStyle, Comprehension, Expr, Form, Member, NamedCall},
};
use crate::{Error, Result};

/// How deep brackets and operands may nest.
const MAX_NESTING: usize = 48;
const KEYWORDS: [&str; 8] = ["and", "or", "not", "is", "in", "if", "else", "for"];

/// How tightly an operator binds, the loosest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    Conditional,
    Or,
    And,
    Membership,
    Comparison,
    Sum,
    Product,
    Power,
    Filter,
    Sign,
}

pub(super) fn parse(snippet: &Snippet) -> Result<Expr> {
    let mut parser = Parser { snippet, tokens: tokens(snippet)?, next: 0, nesting: 0 };
    let root = parser.expression()?;
    if parser.peek().is_empty() { Ok(root) } else { Err(parser.unexpected("an operator")) }
}

/// The precedence of the operator that starts with `token`, and the least that an operator in its right operand has.
fn precedences(token: &str) -> Option<(Precedence, Precedence)> {
    use Precedence::*;
    Some(match token {
        "if" => (Conditional, Conditional),
        "or" => (Or, And),
        "and" => (And, Membership),
        "in" | "not" | "is" => (Membership, Comparison),
        "==" | "!=" | "<" | "<=" | ">" | ">=" => (Comparison, Sum),
        "+" | "-" => (Sum, Product),
        "*" | "/" | "//" | "%" | "~" => (Product, Power),
        "**" => (Power, Power),
        "|" => (Filter, Sign),
        _ => return None,
    })
}

struct Parser<'a> {
    snippet: &'a Snippet,
    tokens: Vec<Lexeme<'a>>,
    next: usize,
    nesting: usize,
}

impl<'a> Parser<'a> {
    fn expression(&mut self) -> Result<Expr> {
        self.binding_at_least(Precedence::Conditional)
    }

    fn binding_at_least(&mut self, least: Precedence) -> Result<Expr> {
        if self.nesting == MAX_NESTING {
            return Err(self.snippet.error(self.token().span.clone(), "the expression nests too deep"));
        }
        self.nesting += 1;
        let start = self.token().span.start;
        let mut left = self.operand()?;
        loop {
            let form = match precedences(self.peek()) {
                Some((own, right)) if own >= least => self.infix(left, right)?,
                None if matches!(self.peek(), "." | "?." | "[" | "?[") => self.access(left)?,
                _ => break,
            };
            left = self.finish(start, form);
        }
        self.nesting -= 1;
        Ok(left)
    }

    fn operand(&mut self) -> Result<Expr> {
        let token = self.token().clone();
        let is_name = token.is_word() && !KEYWORDS.contains(&token.text);
        if !is_name && token.literal.is_none() && !matches!(token.text, "-" | "not" | "(" | "[" | "{") {
            return Err(self.unexpected("a value"));
        }
        self.next += 1;
        let form = match (token.text, token.literal) {
            (_, Some(value)) => Form::Constant(value),
            ("true" | "True", _) => Form::Constant(true.into()),
            ("false" | "False", _) => Form::Constant(false.into()),
            ("none" | "None" | "null", _) => Form::Constant(Value::None),
            ("-", _) => Form::Negate(self.binding_at_least(Precedence::Sign)?.into()),
            ("not", _) => Form::Not(self.binding_at_least(Precedence::Membership)?.into()),
            ("[", _) => self.list()?,
            ("{", _) => Form::Table(self.separated("}", Self::table_element)?),
            ("(", _) => {
                let inner = self.expression()?;
                self.expect(")")?;
                return Ok(inner);
            }
            (name, _) if self.peek() == "(" => self.call(CallStyle::Function, name, None)?,
            (name, _) => Form::Name(name.to_owned()),
        };
        Ok(self.finish(token.span.start, form))
    }

    fn infix(&mut self, left: Expr, right: Precedence) -> Result<Form> {
        let (start, symbol) = (left.span.start, self.peek());
        self.next += 1;
        Ok(match symbol {
            "if" => {
                let condition = self.expression()?;
                self.expect("else")?;
                Form::Conditional([condition, left, self.expression()?].into())
            }
            "or" => Form::Or([left, self.binding_at_least(right)?].into()),
            "and" => Form::And([left, self.binding_at_least(right)?].into()),
            "not" => {
                self.expect("in")?;
                let membership = Form::Binary(Operator::In, [left, self.binding_at_least(right)?].into());
                Form::Not(self.finish(start, membership).into())
            }
            "is" => {
                let (is_negated, name) = (self.accept("not"), self.word("the name of a test")?);
                let test = self.call(CallStyle::Test, name, Some(left))?;
                if is_negated { Form::Not(self.finish(start, test).into()) } else { test }
            }
            "|" => {
                let name = self.word("the name of a filter")?;
                self.call(CallStyle::Filter, name, Some(left))?
            }
            _ => {
                let operator = Operator::spelt(symbol).ok_or_else(|| self.unexpected("an operator"))?;
                Form::Binary(operator, [left, self.binding_at_least(right)?].into())
            }
        })
    }

    /// A field, an index or a slice.
    fn access(&mut self, of: Expr) -> Result<Form> {
        let (of, opener) = (Box::new(of), self.peek());
        let is_optional = opener.starts_with('?');
        self.next += 1;
        if opener.ends_with('.') {
            return Ok(Form::Field { of, name: self.word("the name of a field")?.to_owned(), is_optional });
        }
        if self.peek() == "]" {
            return Err(self.unexpected("an index"));
        }
        let start = self.bound()?;
        if self.accept("]") {
            return Ok(Form::Index { of, index: start.into(), is_optional });
        }
        if !self.accept(":") {
            return Err(self.unexpected("`]`"));
        }
        let end = self.bound()?;
        self.accept(":");
        let step = self.bound()?;
        self.expect("]")?;
        Ok(Form::Slice { of, bounds: [start, end, step].into(), is_optional })
    }

    fn bound(&mut self) -> Result<Expr> {
        match self.peek() {
            ":" | "]" => Ok(Expr { span: self.token().span.clone(), form: Form::Constant(Value::None) }),
            _ => self.expression(),
        }
    }

    /// The rest of a call, whose name was the last token.
    fn call(&mut self, style: CallStyle, name: &str, subject: Option<Expr>) -> Result<Form> {
        let name_span = self.tokens[self.next - 1].span.clone();
        let mut arguments = Vec::from_iter(subject.map(|value| CallArgument { keyword: None, value }));
        if self.accept("(") {
            arguments.extend(self.separated(")", Self::argument)?);
        }
        Ok(Form::Call(NamedCall { style, name: name.to_owned(), name_span, arguments }.into()))
    }

    fn argument(&mut self) -> Result<CallArgument> {
        let mut keyword = None;
        if self.token().is_word() && self.tokens[self.next + 1].text == "=" {
            keyword = Some(self.peek().to_owned());
            self.next += 2;
        }
        Ok(CallArgument { keyword, value: self.expression()? })
    }

    fn list(&mut self) -> Result<Form> {
        if matches!(self.peek(), "]" | "...") {
            return Ok(Form::List(self.separated("]", Self::list_element)?));
        }
        let first = self.expression()?;
        if self.accept("for") {
            return self.comprehension(first);
        }
        let mut elements = vec![Member::Item(first)];
        match self.accept(",") {
            true => elements.extend(self.separated("]", Self::list_element)?),
            false => self.expect("]")?,
        }
        Ok(Form::List(elements))
    }

    fn comprehension(&mut self, item: Expr) -> Result<Form> {
        let mut variables = vec![self.word("a name")?.to_owned()];
        if self.accept(",") {
            variables.push(self.word("a name")?.to_owned());
        }
        self.expect("in")?;
        let source = self.binding_at_least(Precedence::Or)?;
        let condition = if self.accept("if") { Some(self.expression()?) } else { None };
        self.expect("]")?;
        Ok(Form::Comprehension(Comprehension { item, variables, source, condition }.into()))
    }

    fn list_element(&mut self) -> Result<Member> {
        let element = if self.accept("...") { Member::Spread } else { Member::Item };
        self.expression().map(element)
    }

    fn table_element(&mut self) -> Result<Member> {
        if self.accept("...") {
            return self.expression().map(Member::Spread);
        }
        let Expr { form: Form::Constant(key), .. } = self.operand()? else {
            return Err(self.snippet.error(self.tokens[self.next - 1].span.clone(), "a key is a text or an integer"));
        };
        self.expect(":")?;
        Ok(Member::Entry(key, self.expression()?))
    }

    /// Items with commas between them, and perhaps one after them, and then `closer`.
    fn separated<T>(&mut self, closer: &str, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while self.peek() != closer {
            items.push(item(self)?);
            if !self.accept(",") {
                break;
            }
        }
        self.expect(closer)?;
        Ok(items)
    }

    fn finish(&self, start: usize, form: Form) -> Expr {
        Expr { span: start..self.tokens[self.next - 1].span.end, form }
    }

    fn token(&self) -> &Lexeme<'a> {
        &self.tokens[self.next]
    }

    fn peek(&self) -> &'a str {
        self.token().text
    }

    fn accept(&mut self, text: &str) -> bool {
        let is_next = self.peek() == text;
        self.next += usize::from(is_next);
        is_next
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.accept(text) { Ok(()) } else { Err(self.unexpected(&format!("`{text}`"))) }
    }

    fn word(&mut self, wanted: &str) -> Result<&'a str> {
        if !self.token().is_word() {
            return Err(self.unexpected(wanted));
        }
        self.next += 1;
        Ok(self.tokens[self.next - 1].text)
    }

    fn unexpected(&self, wanted: &str) -> Error {
        let problem = match self.peek() {
            "" => format!("the expression ends where {wanted} should follow"),
            found => format!("found `{found}` where {wanted} should be"),
        };
        self.snippet.error(self.token().span.clone(), problem)
    }
}
