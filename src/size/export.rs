//! A trace's sizes and guards, in the form that a module stores.

use super::{
    Size, Trace,
    polynomial::{Atom, Polynomial},
};
use crate::module::{Guard, SizeExpr, SizeId, SizeTable, SizeTest, Symbol};

/// A size that changes by no more than this may be fixed: each of its values can have a trace.
const FEW_VALUES: i64 = 16;
/// How far a symbol is moved to see that. These keep its alignment.
const STRIDES: [i64; 4] = [32, 128, 512, 2048];

/// The largest value at which a symbol is searched for coincidences.
const FARTHEST_ROOT: i64 = 1 << 20;

/// The values of a trace's symbols for which its guards hold.
pub(crate) struct Domain {
    sizes: SizeTable,
    guards: Vec<Guard>,
}

/// A node that takes a symbol as a number, so that each value needs a trace of its own.
pub(crate) struct FixedSymbol {
    pub symbol: String,
    pub node: String,
}

impl Size {
    pub(crate) fn export(self, table: &mut SizeTable) -> SizeId {
        let exported = self.with_forms(self, |record, form, _| export(&form.without_steps(&record.steps), table));
        exported.unwrap_or_else(|| table.intern(SizeExpr::Constant(self.example)))
    }

    /// The inverse of [`export`](Self::export), given a size for each of the table's symbols.
    pub(crate) fn import(size: SizeId, table: &SizeTable, symbols: &[Size]) -> Option<Size> {
        let operand = |size: SizeId| Size::import(size, table, symbols);
        Some(match table.get(size)? {
            SizeExpr::Constant(value) => value.into(),
            SizeExpr::Symbol(place) => *symbols.get(place as usize)?,
            SizeExpr::Add(a, b) => operand(a)? + operand(b)?,
            SizeExpr::Mul(a, b) => operand(a)? * operand(b)?,
            SizeExpr::Div(a, b) => operand(a)? / operand(b)?,
        })
    }

    /// The places of the symbols that it depends on.
    pub(crate) fn symbols(self) -> Vec<usize> {
        let mut table = SizeTable::default();
        let size = self.export(&mut table);
        Vec::from_iter(table.symbols_in(size))
    }
}

impl Trace {
    pub fn symbols(&self) -> Vec<Symbol> {
        self.with(|record| record.symbols.clone()).unwrap_or_default()
    }

    /// All that it has assumed so far.
    pub fn guards(&self, table: &mut SizeTable) -> Vec<Guard> {
        self.export_guards(table, true)
    }

    /// Without the sizes that it fixed, this is where the compiler would take the same way with other numbers.
    pub fn domain(&self, includes_fixed: bool) -> Domain {
        let mut sizes = SizeTable::default();
        Domain { guards: self.export_guards(&mut sizes, includes_fixed), sizes }
    }

    pub fn fixed_symbol(&self) -> Option<FixedSymbol> {
        let fixed = self.with(|record| {
            let fixed = record.guards().into_iter().filter(|(_, assumption)| !assumption.is_comparison);
            Vec::from_iter(fixed.map(|((form, _), assumption)| (form.clone(), assumption.node.to_string())))
        });
        let fixed = fixed.filter(|fixed| !fixed.is_empty())?;
        let (symbols, domain) = (self.symbols(), self.domain(false));
        // A fixed size is harmless if it changes little, as far as the other guards let a symbol grow or shrink.
        for (place, symbol) in symbols.iter().enumerate() {
            for value in STRIDES.iter().flat_map(|stride| [symbol.example + stride, symbol.example - stride]) {
                let mut point = Vec::from_iter(symbols.iter().map(|symbol| symbol.example));
                point[place] = value;
                let is_far = |form: &Polynomial| evaluate(form, &point).is_some_and(|change| change.abs() > FEW_VALUES);
                if let Some((_, node)) = fixed.iter().find(|(form, _)| is_far(form))
                    && (symbol.min..=symbol.max).contains(&value)
                    && domain.contains(&point)
                {
                    return Some(FixedSymbol { symbol: symbol.name.clone(), node: node.clone() });
                }
            }
        }
        None
    }

    fn export_guards(&self, table: &mut SizeTable, includes_fixed: bool) -> Vec<Guard> {
        let mut guards = Vec::new();
        self.with(|record| {
            for ((form, test), assumption) in record.guards() {
                if includes_fixed || assumption.is_comparison {
                    guards.push(Guard {
                        size: export(form, table),
                        test: *test,
                        node: assumption.node.to_string(),
                        reason: None,
                    });
                }
            }
        });
        guards
    }
}

impl Domain {
    pub fn contains(&self, symbols: &[i64]) -> bool {
        self.failed_guard(symbols).is_none()
    }

    /// Points that differ from `symbols` in one place, and at which two sizes are equal that were not at `symbols`. Such
    /// points are too rare to be met by chance.
    pub fn coincidences(&self, symbols: &[i64]) -> Vec<Vec<i64>> {
        let mut points = Vec::new();
        for guard in self.guards.iter().filter(|guard| guard.test == SizeTest::NotZero) {
            for place in 0..symbols.len() {
                let moved = |value: i64| [&symbols[..place], &[value], &symbols[place + 1..]].concat();
                let sign = |value: i64| self.sizes.evaluate(&moved(value)).get(guard.size).map(i64::signum);
                let roots = [1, FARTHEST_ROOT].into_iter().filter_map(|end| root_between(symbols[place], end, sign));
                points.extend(roots.map(moved));
            }
        }
        points
    }

    pub fn failed_guard(&self, symbols: &[i64]) -> Option<&Guard> {
        let values = self.sizes.evaluate(symbols);
        self.guards.iter().find(|guard| !guard.holds(&values))
    }
}

/// By bisection, which finds the root of a size that only grows or only shrinks.
fn root_between(mut near: i64, mut far: i64, sign: impl Fn(i64) -> Option<i64>) -> Option<i64> {
    let start = sign(near)?;
    if sign(far)? == start {
        return None;
    }
    while near.abs_diff(far) > 1 {
        let middle = near.midpoint(far);
        if sign(middle)? == start { near = middle } else { far = middle }
    }
    (sign(far)? == 0).then_some(far)
}

fn export(form: &Polynomial, table: &mut SizeTable) -> SizeId {
    let mut sum = None;
    for (monomial, coefficient) in form.terms() {
        let mut factors = Vec::from_iter(monomial.0.iter().map(|atom| export_atom(atom, table)));
        if coefficient != 1 || factors.is_empty() {
            let coefficient = coefficient.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
            factors.push(table.intern(SizeExpr::Constant(coefficient)));
        }
        let term = factors.into_iter().reduce(|product, factor| table.intern(SizeExpr::Mul(product, factor)));
        sum = sum.into_iter().chain(term).reduce(|sum, term| table.intern(SizeExpr::Add(sum, term)));
    }
    sum.unwrap_or_else(|| table.intern(SizeExpr::Constant(0)))
}

fn export_atom(atom: &Atom, table: &mut SizeTable) -> SizeId {
    let expr = match atom {
        &Atom::Symbol(place) => SizeExpr::Symbol(place),
        Atom::Quotient(parts) => SizeExpr::Div(export(&parts[0], table), export(&parts[1], table)),
    };
    table.intern(expr)
}

pub(super) fn evaluate(form: &Polynomial, symbols: &[i64]) -> Option<i64> {
    let mut table = SizeTable::default();
    let size = export(form, &mut table);
    table.evaluate(symbols).get(size)
}
