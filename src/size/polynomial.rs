//! The canonical form of a size: a sum of products of symbols and rounded quotients. Equal forms are equal sizes.

use std::{cmp::Ordering, collections::BTreeMap, sync::Arc};

use smallvec::SmallVec;

use crate::module::Symbol;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Atom {
    Symbol(u32),
    /// Rounded down. The divisor is positive.
    Quotient(Arc<[Polynomial; 2]>),
}

/// A product of atoms, which are sorted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Monomial(pub SmallVec<[Atom; 3]>);

/// Each monomial's coefficient, none of which is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Polynomial(BTreeMap<Monomial, i128>);

/// The least and the greatest value.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bounds {
    pub min: i128,
    pub max: i128,
}

/// By degree first. Multiplying keeps this order, which long division needs.
impl Ord for Monomial {
    fn cmp(&self, other: &Monomial) -> Ordering {
        self.0.len().cmp(&other.0.len()).then_with(|| self.0.cmp(&other.0))
    }
}

impl PartialOrd for Monomial {
    fn partial_cmp(&self, other: &Monomial) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Monomial {
    fn times(&self, other: &Monomial) -> Monomial {
        let mut atoms: SmallVec<_> = self.0.iter().chain(&other.0).cloned().collect();
        atoms.sort();
        Monomial(atoms)
    }

    fn without(&self, factor: &Monomial) -> Option<Monomial> {
        let mut rest = self.clone();
        for atom in &factor.0 {
            rest.0.remove(rest.0.iter().position(|own| own == atom)?);
        }
        Some(rest)
    }
}

impl From<i128> for Polynomial {
    fn from(value: i128) -> Polynomial {
        Polynomial::term(Monomial::default(), value)
    }
}

impl From<Atom> for Polynomial {
    fn from(atom: Atom) -> Polynomial {
        Polynomial::term(Monomial([atom].into_iter().collect()), 1)
    }
}

impl Polynomial {
    fn term(monomial: Monomial, coefficient: i128) -> Polynomial {
        let mut term = Polynomial::default();
        term.add_term(monomial, coefficient);
        term
    }

    fn add_term(&mut self, monomial: Monomial, coefficient: i128) {
        match self.0.remove(&monomial).unwrap_or(0).saturating_add(coefficient) {
            0 => {}
            sum => drop(self.0.insert(monomial, sum)),
        }
    }

    /// From the highest degree down.
    pub fn terms(&self) -> impl Iterator<Item = (&Monomial, i128)> {
        self.0.iter().rev().map(|(monomial, &coefficient)| (monomial, coefficient))
    }

    pub fn constant(&self) -> Option<i128> {
        match self.terms().next() {
            None => Some(0),
            Some((monomial, value)) => monomial.0.is_empty().then_some(value),
        }
    }

    /// How many terms and atoms it has, however deep.
    pub fn weight(&self) -> usize {
        let of_atom = |atom: &Atom| match atom {
            Atom::Symbol(_) => 1,
            Atom::Quotient(parts) => parts[0].weight() + parts[1].weight(),
        };
        self.terms().map(|(monomial, _)| 1 + monomial.0.iter().map(of_atom).sum::<usize>()).sum()
    }

    /// The greatest number that divides every coefficient.
    pub fn content(&self) -> i128 {
        self.terms().fold(0, |divisor, (_, coefficient)| gcd(divisor, coefficient))
    }

    pub fn plus(&self, other: &Polynomial) -> Polynomial {
        let mut sum = self.clone();
        other.terms().for_each(|(monomial, coefficient)| sum.add_term(monomial.clone(), coefficient));
        sum
    }

    pub fn minus(&self, other: &Polynomial) -> Polynomial {
        self.plus(&other.times(&(-1).into()))
    }

    pub fn times(&self, other: &Polynomial) -> Polynomial {
        let mut product = Polynomial::default();
        for (ours, our_coefficient) in self.terms() {
            for (theirs, their_coefficient) in other.terms() {
                product.add_term(ours.times(theirs), our_coefficient.saturating_mul(their_coefficient));
            }
        }
        product
    }

    /// Long division: a quotient, with its coefficients rounded towards zero, and the remainder.
    pub fn divide(&self, divisor: &Polynomial) -> (Polynomial, Polynomial) {
        let (mut quotient, mut remainder, mut rest) = (Polynomial::default(), Polynomial::default(), self.clone());
        let Some((lead, lead_coefficient)) = divisor.terms().next() else { return (quotient, rest) };
        while let Some((monomial, &coefficient)) = rest.0.last_key_value() {
            let (monomial, times) = (monomial.clone(), coefficient.saturating_div(lead_coefficient));
            if let Some(factor) = monomial.without(lead) {
                let term = Polynomial::term(factor, times);
                rest = rest.minus(&term.times(divisor));
                quotient = quotient.plus(&term);
            }
            if let Some(left) = rest.0.remove(&monomial) {
                remainder.add_term(monomial, left);
            }
        }
        (quotient, remainder)
    }

    /// The quotient by a positive `divisor`, rounded down.
    pub fn floor_div(&self, divisor: &Polynomial) -> Polynomial {
        if let Some(divisor) = divisor.constant() {
            return self.floor_div_by_constant(divisor.max(1));
        }
        match self.divide(divisor) {
            (quotient, remainder) if remainder.constant() == Some(0) => quotient,
            _ => Atom::Quotient([self.clone(), divisor.clone()].into()).into(),
        }
    }

    fn floor_div_by_constant(&self, divisor: i128) -> Polynomial {
        let (mut whole, mut rest) = (Polynomial::default(), Polynomial::default());
        for (monomial, coefficient) in self.terms() {
            whole.add_term(monomial.clone(), coefficient.div_euclid(divisor));
            rest.add_term(monomial.clone(), coefficient.rem_euclid(divisor));
        }
        let addend = rest.0.remove(&Monomial::default()).unwrap_or(0);
        if rest.0.is_empty() {
            return whole;
        }
        let common = gcd(rest.content(), divisor);
        let (rest, addend, divisor) = (rest.divide(&common.into()).0, addend / common, divisor / common);
        // Two divisions in a row are one, so the sizes behind a stack of strided layers stay short.
        let fraction = match rest.as_quotient_by_constant() {
            Some((inner, first)) => {
                inner.plus(&addend.saturating_mul(first).into()).floor_div_by_constant(first.saturating_mul(divisor))
            }
            None => Atom::Quotient([rest.plus(&addend.into()), divisor.into()].into()).into(),
        };
        whole.plus(&fraction)
    }

    fn as_quotient_by_constant(&self) -> Option<(&Polynomial, i128)> {
        let (monomial, 1) = self.terms().next().filter(|_| self.0.len() == 1)? else { return None };
        let [Atom::Quotient(parts)] = &monomial.0[..] else { return None };
        Some((&parts[0], parts[1].constant()?))
    }

    /// With `n` in place of `step * (n // step)`, for each symbol and the step that it is a multiple of.
    pub fn without_steps(&self, steps: &[i128]) -> Polynomial {
        let mut plain = Polynomial::default();
        for (monomial, mut coefficient) in self.terms() {
            let mut atoms = monomial.0.clone();
            for atom in &mut atoms {
                for (place, &step) in (0..).zip(steps).filter(|&(_, &step)| step > 1) {
                    let multiple = Atom::Quotient([Atom::Symbol(place).into(), step.into()].into());
                    if *atom == multiple && coefficient % step == 0 {
                        (*atom, coefficient) = (Atom::Symbol(place), coefficient / step);
                    }
                }
            }
            atoms.sort();
            plain.add_term(Monomial(atoms), coefficient);
        }
        plain
    }

    /// The same test against zero, with the common factor taken out: it is not negative just where `self` is not.
    pub fn reduced(&self) -> Polynomial {
        let varying = self.terms().filter(|(monomial, _)| !monomial.0.is_empty());
        self.floor_div_by_constant(varying.fold(0, |divisor, (_, coefficient)| gcd(divisor, coefficient)).max(1))
    }

    pub fn bounds(&self, symbols: &[Symbol]) -> Bounds {
        let mut sum = Bounds { min: 0, max: 0 };
        for (monomial, coefficient) in self.terms() {
            let start = Bounds { min: coefficient, max: coefficient };
            let term = monomial.0.iter().fold(start, |product, atom| product.times(atom.bounds(symbols)));
            // A bound that has overflowed stays unbounded.
            sum.min = if sum.min.min(term.min) == i128::MIN { i128::MIN } else { sum.min.saturating_add(term.min) };
            sum.max = if sum.max.max(term.max) == i128::MAX { i128::MAX } else { sum.max.saturating_add(term.max) };
        }
        sum
    }

    /// Whether it is surely not negative. Beside its bounds, this counts each atom from its least value, which shows
    /// such facts as `a * b >= a`.
    pub fn is_never_negative(&self, symbols: &[Symbol]) -> bool {
        if self.bounds(symbols).min >= 0 {
            return true;
        }
        let mut shifted = Polynomial::default();
        for (monomial, coefficient) in self.terms() {
            let mut term = Polynomial::from(coefficient);
            for atom in &monomial.0 {
                let Ok(least) = i32::try_from(atom.bounds(symbols).min) else { return false };
                term = term.times(&Polynomial::from(atom.clone()).plus(&i128::from(least).into()));
            }
            shifted = shifted.plus(&term);
        }
        shifted.terms().all(|(_, coefficient)| coefficient > 0)
    }

    pub fn text(&self, symbols: &[Symbol]) -> String {
        let mut text = String::new();
        for (monomial, coefficient) in self.terms() {
            let number = (coefficient.unsigned_abs() != 1 || monomial.0.is_empty()).then(|| coefficient.unsigned_abs());
            let atoms = monomial.0.iter().map(|atom| atom.text(symbols));
            let factors = Vec::from_iter(number.map(|number| number.to_string()).into_iter().chain(atoms));
            text += match (coefficient < 0, text.is_empty()) {
                (true, _) => "-",
                (false, true) => "",
                (false, false) => "+",
            };
            text += &factors.join("*");
        }
        text
    }
}

impl Atom {
    fn bounds(&self, symbols: &[Symbol]) -> Bounds {
        match self {
            &Atom::Symbol(place) => {
                let Symbol { min, max, .. } = symbols[place as usize];
                Bounds { min: min.into(), max: max.into() }
            }
            Atom::Quotient(parts) => {
                let (dividend, divisor) = (parts[0].bounds(symbols), parts[1].bounds(symbols));
                let divisors = [divisor.min.max(1), divisor.max.max(1)];
                let ([low, other_low], [high, other_high]) =
                    (divisors.map(|by| dividend.min.div_euclid(by)), divisors.map(|by| dividend.max.div_euclid(by)));
                Bounds { min: low.min(other_low), max: high.max(other_high) }
            }
        }
    }

    fn text(&self, symbols: &[Symbol]) -> String {
        let operand = |part: &Polynomial| match part.weight() {
            ..=2 if part.constant().is_some() || part.content() == 1 => part.text(symbols),
            _ => format!("({})", part.text(symbols)),
        };
        match self {
            &Atom::Symbol(place) => symbols[place as usize].name.clone(),
            Atom::Quotient(parts) => format!("({}//{})", operand(&parts[0]), operand(&parts[1])),
        }
    }
}

impl Bounds {
    fn times(self, other: Bounds) -> Bounds {
        let ends = [self.min, self.max].map(|ours| [other.min, other.max].map(|theirs| ours.saturating_mul(theirs)));
        let start = Bounds { min: i128::MAX, max: i128::MIN };
        ends.into_iter()
            .flatten()
            .fold(start, |Bounds { min, max }, end| Bounds { min: min.min(end), max: max.max(end) })
    }
}

fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a.saturating_abs() } else { gcd(b, a.wrapping_rem(b)) }
}
