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

use foldhash::{HashMap, fast::RandomState};
use indexmap::{IndexMap, IndexSet};

use super::{
    Arithmetic, Size, SizeKey,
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
    forms: IndexSet<Polynomial, RandomState>,
    /// Equal layers do the same arithmetic and make the same comparisons. Each of those has its guard's place here.
    pub results: HashMap<(SizeKey, Arithmetic, SizeKey), Option<Size>>,
    comparisons: HashMap<(SizeKey, SizeKey, i128, SizeTest), Option<usize>>,
    guards: IndexMap<(Polynomial, SizeTest), Option<Assumption>, RandomState>,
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
        let (symbols, steps, forms, results, comparisons, guards) = Default::default();
        let record = Record { trace, symbols, steps, forms, results, comparisons, guards };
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
        if let Some(place) = self.place_of(form, test) {
            self.assume(place, is_comparison);
        }
    }

    /// Records that `ours - theirs - margin` passes `test`.
    pub fn compare(&mut self, ours: Size, theirs: Size, margin: i128, test: SizeTest) {
        let key = (ours.key(), theirs.key(), margin, test);
        let place = self.comparisons.get(&key).copied().unwrap_or_else(|| {
            let place = self.place_of(self.form(ours).minus(&self.form(theirs)).minus(&margin.into()), test);
            self.comparisons.insert(key, place);
            place
        });
        if let Some(place) = place {
            self.assume(place, true);
        }
    }

    /// Sorted, so that no race between threads shows in a module.
    pub fn guards(&self) -> BTreeMap<&(Polynomial, SizeTest), &Assumption> {
        self.guards.iter().filter_map(|(guard, assumption)| Some((guard, assumption.as_ref()?))).collect()
    }

    /// Where a guard lies, unless it always holds.
    fn place_of(&mut self, form: Polynomial, test: SizeTest) -> Option<usize> {
        let guard = (if test == SizeTest::NotNegative { form.reduced() } else { form }, test);
        if let Some(place) = self.guards.get_index_of(&guard) {
            return Some(place);
        }
        let is_needed = guard.0.constant().is_none() && !self.always_holds(&guard.0, test);
        is_needed.then(|| self.guards.insert_full(guard, None).0)
    }

    fn assume(&mut self, place: usize, is_comparison: bool) {
        let is_racing = rayon::current_thread_index().is_some();
        let new = Assumption { is_comparison, is_racing, node: NODE.with_borrow(Arc::clone) };
        let yields =
            |known: &Assumption| new < *known && (is_racing || is_comparison != known.is_comparison || known.is_racing);
        if self.guards[place].as_ref().is_none_or(yields) {
            self.guards[place] = Some(new);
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
