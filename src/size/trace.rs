//! One compilation's symbols, the forms of its sizes, and the guards that it has recorded.
//!
//! A [`Size`] is `Copy`, so that it can stand wherever a number did. It therefore finds its trace by a number, in a
//! table of those that are under way.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    fmt::Display,
    num::NonZeroU32,
    sync::{
        Arc, Mutex, PoisonError, RwLock,
        atomic::{AtomicU32, Ordering},
    },
};

use indexmap::IndexSet;

use super::{
    Size,
    polynomial::{Atom, Polynomial},
};
use crate::module::{SizeTest, Symbol};

static UNDER_WAY: RwLock<BTreeMap<NonZeroU32, Arc<Mutex<Record>>>> = RwLock::new(BTreeMap::new());

thread_local! {
    static NODE: RefCell<Arc<str>> = RefCell::default();
}

/// Names the node on whose account this thread records guards from now on.
pub(crate) fn blame(node: &impl Display) {
    if !UNDER_WAY.read().unwrap_or_else(PoisonError::into_inner).is_empty() {
        NODE.set(node.to_string().into());
    }
}

/// Where a size's form lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct FormId {
    trace: NonZeroU32,
    place: u32,
}

/// While this lives, its sizes are symbolic. Afterwards each is only its example.
pub(crate) struct Trace(NonZeroU32);

pub(super) struct Record {
    trace: NonZeroU32,
    pub symbols: Vec<Symbol>,
    /// What each symbol is a multiple of.
    pub steps: Vec<i128>,
    forms: IndexSet<Polynomial>,
    /// Sorted, so that no race between threads shows in a module. None is one that always holds.
    pub guards: BTreeMap<(Polynomial, SizeTest), Option<Assumption>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Assumption {
    /// It was only compared, and never taken as a number.
    pub is_comparison: bool,
    /// Of nodes that take turns, the first to assume something is named. Of those that race, the least.
    is_racing: bool,
    pub node: Arc<str>,
}

impl Trace {
    pub fn begin() -> Trace {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let trace = NonZeroU32::MIN.saturating_add(NEXT.fetch_add(1, Ordering::Relaxed));
        let record =
            Record { trace, symbols: Vec::new(), steps: Vec::new(), forms: IndexSet::new(), guards: BTreeMap::new() };
        UNDER_WAY.write().unwrap_or_else(PoisonError::into_inner).insert(trace, Arc::new(record.into()));
        Trace(trace)
    }

    /// A new size that is free within its range, among the multiples of `step`.
    pub fn symbol(&self, symbol: Symbol, step: i64) -> Size {
        let example = symbol.example;
        let add = |record: &mut Record| {
            let (whole, step) = (Polynomial::from(Atom::Symbol(record.symbols.len() as u32)), i128::from(step));
            record
                .symbols
                .push(Symbol { min: if step > 1 { symbol.min.max(step as i64) } else { symbol.min }, ..symbol });
            let [below, above] = [0, step - 1].map(|addend| whole.plus(&addend.into()).floor_div(&step.into()));
            record.guard(above.minus(&below), SizeTest::Zero, true);
            record.steps.push(step);
            record.size(below.times(&step.into()), example)
        };
        self.with(add).unwrap_or(example.into())
    }

    pub(super) fn with<T>(&self, body: impl FnOnce(&mut Record) -> T) -> Option<T> {
        with_record(self.0, body)
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        UNDER_WAY.write().unwrap_or_else(PoisonError::into_inner).remove(&self.0);
    }
}

fn with_record<T>(trace: NonZeroU32, body: impl FnOnce(&mut Record) -> T) -> Option<T> {
    let record = UNDER_WAY.read().unwrap_or_else(PoisonError::into_inner).get(&trace)?.clone();
    let mut record = record.lock().unwrap_or_else(PoisonError::into_inner);
    Some(body(&mut record))
}

impl FormId {
    /// Runs `body` on this form's trace, unless that has ended.
    pub fn with<T>(self, body: impl FnOnce(&mut Record) -> T) -> Option<T> {
        with_record(self.trace, body)
    }
}

impl Record {
    pub fn form(&self, size: Size) -> Polynomial {
        match size.form.filter(|form| form.trace == self.trace) {
            Some(form) => self.forms[form.place as usize].clone(),
            None => i128::from(size.example).into(),
        }
    }

    pub fn size(&mut self, form: Polynomial, example: i64) -> Size {
        if form.constant().is_some() {
            return example.into();
        }
        let place = self.forms.insert_full(form).0 as u32;
        Size { example, form: Some(FormId { trace: self.trace, place }) }
    }

    /// Records that `form` passes `test`, as it does at the example.
    pub fn guard(&mut self, form: Polynomial, test: SizeTest, is_comparison: bool) {
        if form.constant().is_some() {
            return;
        }
        let key = (if test == SizeTest::NotNegative { form.reduced() } else { form }, test);
        let is_racing = rayon::current_thread_index().is_some();
        let assumption = Assumption { is_comparison, is_racing, node: NODE.with_borrow(Arc::clone) };
        match self.guards.get_mut(&key) {
            Some(Some(known))
                if assumption < *known && (is_racing || is_comparison != known.is_comparison || known.is_racing) =>
            {
                *known = assumption
            }
            Some(_) => {}
            None => {
                let is_needed = !self.always_holds(&key.0, test);
                self.guards.insert(key, is_needed.then_some(assumption));
            }
        }
    }

    fn always_holds(&self, form: &Polynomial, test: SizeTest) -> bool {
        let is_positive = |form: &Polynomial| form.minus(&1.into()).is_never_negative(&self.symbols);
        match test {
            SizeTest::NotNegative => form.is_never_negative(&self.symbols),
            SizeTest::NotZero => is_positive(form) || is_positive(&form.times(&(-1).into())),
            SizeTest::Zero => {
                let bounds = form.bounds(&self.symbols);
                bounds.min == bounds.max
            }
        }
    }
}
