//! Sizes that are known only when a function is called, as expressions of its symbols.

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use crate::Result;

/// No tensor comes near this, and sums of such sizes cannot overflow.
const MAX_BYTES: u64 = 1 << 40;
/// Expressions share their parts, so a short table can hold one whose text is vast.
const MAX_PRINTED_PARTS: usize = 64;

/// An expression, by its place in a [`SizeTable`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct SizeId(u32);

/// Its operands come before it in the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SizeExpr {
    Constant(i64),
    /// By its place among the function's symbols.
    Symbol(u32),
    Add(SizeId, SizeId),
    Mul(SizeId, SizeId),
    /// Rounded down.
    Div(SizeId, SizeId),
}

/// Each expression stands in it once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct SizeTable(IndexSet<SizeExpr>);

/// A free dimension.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Symbol {
    pub name: String,
    pub min: i64,
    pub max: i64,
    /// Its value in the trace.
    pub example: i64,
}

impl Symbol {
    /// For an axis that nothing depends on.
    #[cfg(feature = "compiler")]
    pub fn idle(name: String) -> Symbol {
        Symbol { name, min: 0, max: i64::MAX, example: 1 }
    }

    /// Any other size of 0 is a constant in its variant.
    pub fn is_idle(&self) -> bool {
        self.min == 0
    }
}

/// What the compiler assumed of a size.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Guard {
    pub size: SizeId,
    pub test: SizeTest,
    /// The node that assumed it, as errors name it.
    pub node: String,
    /// What it means if it fails, where its expression would not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SizeTest {
    Zero,
    NotZero,
    NotNegative,
}

impl SizeTable {
    pub fn intern(&mut self, expr: SizeExpr) -> SizeId {
        SizeId(self.0.insert_full(expr).0 as u32)
    }

    pub fn get(&self, size: SizeId) -> Option<SizeExpr> {
        self.0.get_index(size.0 as usize).copied()
    }

    /// The places of the symbols that `size` depends on.
    #[cfg(feature = "compiler")]
    pub fn symbols_in(&self, size: SizeId) -> std::collections::BTreeSet<usize> {
        match self.get(size) {
            Some(SizeExpr::Symbol(place)) => [place as usize].into(),
            Some(SizeExpr::Add(a, b) | SizeExpr::Mul(a, b) | SizeExpr::Div(a, b)) => {
                &self.symbols_in(a) | &self.symbols_in(b)
            }
            Some(SizeExpr::Constant(_)) | None => Default::default(),
        }
    }

    /// Fails unless each expression uses only earlier ones, and symbols below this count.
    pub fn check(&self, symbol_count: usize) -> Result<()> {
        for (index, expr) in self.0.iter().enumerate() {
            let is_sound = match *expr {
                SizeExpr::Constant(_) => true,
                SizeExpr::Symbol(place) => (place as usize) < symbol_count,
                SizeExpr::Add(a, b) | SizeExpr::Mul(a, b) | SizeExpr::Div(a, b) => (a.0.max(b.0) as usize) < index,
            };
            ensure!(is_sound, Invalid, "size {index} uses a later size, or a symbol that is not there");
        }
        Ok(())
    }

    /// As `batch * seq + 1`, given the name of each symbol.
    pub fn text(&self, size: SizeId, names: &[&str]) -> String {
        SizePrinter { table: self, names, parts_left: MAX_PRINTED_PARTS }.print(size, SizePrecedence::Sum)
    }

    /// The value of each expression. One that overflows, divides by zero or is malformed has none.
    pub fn evaluate(&self, symbols: &[i64]) -> SizeValues {
        self.evaluate_some(&Vec::from_iter(symbols.iter().copied().map(Some)))
    }

    /// As [`evaluate`](Self::evaluate), where some symbols may have no value.
    pub fn evaluate_some(&self, symbols: &[Option<i64>]) -> SizeValues {
        let mut values = SizeValues(Vec::with_capacity(self.0.len()));
        for expr in &self.0 {
            let both = |a: SizeId, b: SizeId| values.get(a).zip(values.get(b));
            let value = match *expr {
                SizeExpr::Constant(value) => Some(value),
                SizeExpr::Symbol(place) => symbols.get(place as usize).copied().flatten(),
                SizeExpr::Add(a, b) => both(a, b).and_then(|(a, b)| a.checked_add(b)),
                SizeExpr::Mul(a, b) => both(a, b).and_then(|(a, b)| a.checked_mul(b)),
                SizeExpr::Div(a, b) => both(a, b).and_then(|(a, b)| a.checked_div_euclid(b)),
            };
            values.0.push(value);
        }
        values
    }
}

/// A table's expressions, for one value of each symbol.
pub(crate) struct SizeValues(Vec<Option<i64>>);

impl SizeValues {
    pub fn get(&self, size: SizeId) -> Option<i64> {
        *self.0.get(size.0 as usize)?
    }

    /// A value that must not be negative.
    pub fn count<T: TryFrom<i64>>(&self, size: SizeId) -> Result<T> {
        let value = self.known(size)?;
        ensure!(value >= 0, Invalid, "a size is {value}");
        T::try_from(value).map_err(|_| error!(Limit, "a size of {value} is too large"))
    }

    pub fn bytes(&self, size: SizeId) -> Result<u64> {
        let bytes = self.count(size)?;
        ensure!(bytes <= MAX_BYTES, Limit, "{bytes} bytes are past the limit of {MAX_BYTES}");
        Ok(bytes)
    }

    /// The bits of an `int` or a `uint`.
    pub fn word(&self, size: SizeId) -> Result<u32> {
        let value = self.known(size)?;
        let fits = i32::try_from(value).is_ok() || u32::try_from(value).is_ok();
        ensure!(fits, Limit, "a size of {value} is past what 32 bits hold");
        Ok(value as u32)
    }

    fn known(&self, size: SizeId) -> Result<i64> {
        self.get(size).ok_or_else(|| error!(Limit, "a size overflows, or divides by zero"))
    }
}

impl Guard {
    /// As `seq >= past + 1`, with each term on the side where it is positive.
    pub fn text(&self, table: &SizeTable, names: &[&str]) -> String {
        let mut printer = SizePrinter { table, names, parts_left: MAX_PRINTED_PARTS };
        let (mut left, mut right, mut pending) = (Vec::new(), Vec::new(), vec![self.size]);
        while let Some(size) = pending.pop() {
            if let Some(SizeExpr::Add(a, b)) = table.get(size).filter(|_| printer.parts_left > 0) {
                printer.parts_left -= 1;
                pending.extend([b, a]);
                continue;
            }
            let term = printer.print(size, SizePrecedence::Sum);
            match term.strip_prefix('-') {
                Some(negated) => right.push(negated.to_owned()),
                None => left.push(term),
            }
        }
        let sum = |terms: Vec<String>| if terms.is_empty() { "0".to_owned() } else { terms.join(" + ") };
        let relation = match self.test {
            SizeTest::Zero => "=",
            SizeTest::NotZero => "!=",
            SizeTest::NotNegative => ">=",
        };
        format!("{} {relation} {}", sum(left), sum(right))
    }

    pub fn holds(&self, values: &SizeValues) -> bool {
        values.get(self.size).is_some_and(|value| self.test.holds(value))
    }
}

impl SizeTest {
    pub fn holds(self, value: i64) -> bool {
        match self {
            SizeTest::Zero => value == 0,
            SizeTest::NotZero => value != 0,
            SizeTest::NotNegative => value >= 0,
        }
    }
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum SizePrecedence {
    Sum,
    Product,
    Atom,
}

struct SizePrinter<'a> {
    table: &'a SizeTable,
    names: &'a [&'a str],
    parts_left: usize,
}

impl SizePrinter<'_> {
    /// In brackets if it binds less tightly than `least`.
    fn print(&mut self, size: SizeId, least: SizePrecedence) -> String {
        use SizePrecedence::{Atom, Product, Sum};
        let Some(expr) = self.table.get(size).filter(|_| self.parts_left > 0) else { return "..".into() };
        self.parts_left -= 1;
        let (text, precedence) = match expr {
            SizeExpr::Constant(value) => (value.to_string(), Atom),
            SizeExpr::Symbol(place) => {
                (self.names.get(place as usize).unwrap_or(&"?").escape_debug().to_string(), Atom)
            }
            SizeExpr::Add(a, b) => {
                let (a, b) = (self.print(a, Sum), self.print(b, Sum));
                match (a.strip_prefix('-'), b.strip_prefix('-')) {
                    (_, Some(b)) => (format!("{a} - {b}"), Sum),
                    (Some(a), None) => (format!("{b} - {a}"), Sum),
                    (None, None) => (format!("{a} + {b}"), Sum),
                }
            }
            SizeExpr::Mul(a, b) => {
                let is_constant = |size: SizeId| matches!(self.table.get(size), Some(SizeExpr::Constant(_)));
                let (a, b) = if is_constant(b) { (b, a) } else { (a, b) };
                match (self.factor(a), self.factor(b)) {
                    (a, b) if a == "-1" => (format!("-{b}"), Product),
                    (a, b) => (format!("{a} * {b}"), Product),
                }
            }
            SizeExpr::Div(a, b) => {
                // A sign before a quotient is that of the whole, which rounds the other way.
                let dividend = self.print(a, Product);
                let dividend = if dividend.starts_with('-') { format!("({dividend})") } else { dividend };
                (format!("{dividend} // {}", self.print(b, Atom)), Product)
            }
        };
        if precedence < least { format!("({text})") } else { text }
    }

    fn factor(&mut self, size: SizeId) -> String {
        let is_quotient = matches!(self.table.get(size), Some(SizeExpr::Div(..)));
        self.print(size, if is_quotient { SizePrecedence::Atom } else { SizePrecedence::Product })
    }
}

#[cfg(test)]
mod tests {
    use super::{SizeExpr::*, *};

    #[test]
    fn expressions_are_printed_with_the_brackets_that_they_need() {
        let mut table = SizeTable::default();
        let [batch, seq, one, minus_one, four] =
            [Symbol(0), Symbol(1), Constant(1), Constant(-1), Constant(4)].map(|expr| table.intern(expr));
        let [product, less, negated, quarter] =
            [Mul(batch, seq), Add(seq, minus_one), Mul(seq, minus_one), Div(seq, four)].map(|expr| table.intern(expr));
        let cases = [
            (Add(product, one), "batch * seq + 1"),
            (Mul(less, four), "4 * (seq - 1)"),
            (Add(negated, batch), "batch - seq"),
            (Div(negated, four), "(-seq) // 4"),
            (Mul(batch, quarter), "batch * (seq // 4)"),
            (Div(less, product), "(seq - 1) // (batch * seq)"),
        ];
        for (expr, text) in cases {
            let size = table.intern(expr);
            assert_eq!(table.text(size, &["batch", "seq"]), text);
        }
    }

    #[test]
    fn a_vast_expression_has_a_short_text_and_no_value() {
        let mut table = SizeTable::default();
        let mut size = table.intern(Symbol(0));
        for _ in 0..100_000 {
            size = table.intern(Add(size, size));
        }
        assert!(table.text(size, &["n"]).len() < 1000);
        assert_eq!(table.evaluate(&[1]).get(size), None);
    }
}
