//! Random programs on sizes must give, wherever their guards hold, what the same programs give on numbers.

use proptest::prelude::*;

use super::*;
use crate::module::{SizeTable, Symbol};

fn symbol(trace: &Trace, name: &str, example: i64) -> Size {
    trace.symbol(
        Symbol { name: name.to_owned(), min: 1, max: i32::MAX.into(), example },
        if example % 8 == 0 { 8 } else { 1 },
    )
}

/// Each step appends a function of two earlier results.
fn run(start: [Size; 2], steps: &[[u8; 3]]) -> Vec<Size> {
    let mut results = Vec::from_iter(start.into_iter().chain([-3, 1, 2, 4, 7].map(Size::from)));
    for &[operation, a, b] in steps {
        let [a, b] = [a, b].map(|place| results[usize::from(place) % results.len()]);
        results.push(match operation % 14 {
            0 | 1 => a + b,
            2 => a - b,
            3 | 4 => a * b,
            5 | 6 => a / b,
            7 => a % b,
            8 => a.min(b),
            9 => a.max(b),
            10 => a.div_ceil(b),
            11 if a < b => a + 1,
            12 if a == b => a + 2,
            13 => a.exact_div(b).map_or(a, |quotient| quotient * b),
            _ => b,
        });
    }
    results
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_trace_is_right_wherever_its_guards_hold(n in 1..40i64, m in 1..40i64, steps: [[u8; 3]; 8]) {
        let (trace, mut table) = (Trace::begin(), SizeTable::default());
        let results = run([symbol(&trace, "n", n), symbol(&trace, "m", m)], &steps);
        let ids = Vec::from_iter(results.iter().map(|size| size.export(&mut table)));
        let guards = trace.guards(&mut table);
        for point in [[n, m], [1, 1], [1, m], [m, n], [n, n], [n + 1, m], [n + 4, 2 * m], [3 * n, m + 8]] {
            let values = table.evaluate(&point);
            let is_in_range = trace.symbols().iter().zip(point).all(|(symbol, value)| value >= symbol.min);
            let holds = is_in_range && guards.iter().all(|guard| guard.holds(&values));
            prop_assert!(holds || point != [n, m]);
            for (&id, expected) in ids.iter().zip(run(point.map(Size::from), &steps)).filter(|_| holds) {
                prop_assert!(values.get(id).is_none_or(|value| value == expected.example()), "at {point:?}");
            }
        }
    }
}

#[test]
fn equal_sizes_have_one_form_and_plain_facts_need_no_guard() {
    let trace = Trace::begin();
    let (n, m) = (symbol(&trace, "n", 6), symbol(&trace, "m", 50));
    assert!(((n + m) * 12 * n / (n + m)).is(n * 12));
    assert!((((m + 1) / 2 + 1) / 2).is((m + 3) / 4));
    assert!(n * m >= n && n * m > 0 && (m + 7) / 8 != 0 && m.min(i64::MAX).is(m));
    assert_eq!(((m + 3) / 4 * n - 1).to_string(), "n*((m+3)//4)-1");
    assert_eq!(trace.guards(&mut SizeTable::default()).len(), 0);

    assert!(!m.can_assume_at_most(10) && m.can_assume_at_most(64));
    assert!(trace.fixed_symbol().is_none());
    assert_eq!((m * 2).fixed(), 100);
    assert_eq!(trace.fixed_symbol().unwrap().symbol, "m");
    assert!(trace.domain(false).contains(&[1, 64]) && !trace.domain(false).contains(&[1, 65]));
}
