use std::sync::Arc;

use serde_json::json;

use super::*;

fn snippet(text: &str) -> Arc<Snippet> {
    Snippet::new(text.to_owned(), &Arc::new(Source { path: "ops.def".into(), text: text.into() }), 0..text.len())
}

fn values() -> serde_json::Value {
    json!({
        "x": { "shape": [2, 3, 8], "type": "f16", "strides": [24, 8, 1] },
        "N": 36,
        "gain": 0.5,
        "forms": [{ "m": 16, "on": true }, { "m": 8, "on": false }],
    })
}

fn checked(text: &str, helpers: &[(&str, &str)], expected: Expected) -> Result<(Expression, Scope)> {
    let (mut names, mut scope, mut defined) = (Names::default(), Scope::default(), Helpers::default());
    for (name, value) in values().as_object().unwrap() {
        names.push(name, Type::of(&value.into()));
        scope.push(name.as_str(), value);
    }
    names.push("bias", names.find("x").unwrap().1.clone());
    scope.push("bias", Value::None);
    for (head, body) in helpers {
        defined.define(head, 0..0, snippet(body))?;
    }
    defined.check()?;
    Ok((Expression::new(snippet(text), &names, &defined, expected)?, scope))
}

fn value(text: &str, helpers: &[(&str, &str)]) -> Result<Value> {
    let (expression, scope) = checked(text, helpers, Expected::Any)?;
    expression.evaluate(&scope)
}

/// The syntax is documented as Tera's, so Tera is the reference.
#[test]
fn values_are_those_that_tera_gives() {
    let texts = [
        "1 + 2 * 3 - 4 // 3 % 2",
        "[-7 // 2, -7 % 2, 7 / 2, 2 ** 3 ** 2, 2 ** -1, 1.5 // 1, 3 - 2 - 1, -2 ** 2]",
        "N - 40 | abs + (N - 40) | abs / 8",
        "[N > 3 and 'a' or 'b', not N == 36, not N in [1], 2 not in x.shape, 0 or [], 1 == 1.0]",
        "1 if N < 3 else 2 if N < 99 else 3",
        "[x.shape[-1], x.shape[1:], x.shape[:-1], x.shape[::-1], x.shape[5:], x.shape[-9:2], x['type'], x.type[1:]]",
        "[0, ...x.shape, N,]",
        "[k * N for k in range(start=1, end=9, step_by=3) if k != 4]",
        "[form.m for form in forms if form.on]",
        "[value for key, value in {'a': 1}]",
        "[{'f16': 2, 'f32': 4}[x.type], {2: 'two'}[x.shape[0]], {...{'a': 1}, 'b': 2} | length]",
        "[x.type ~ '_' ~ N ~ gain, 'f' in x.type, 'type' in x, x.shape < [2, 4], 'a' < 'b']",
        "[bias is none, x is not none, other is defined, x.rank is undefined, x.shape[7] is defined, N is even]",
        "[bias?.shape is defined, other | default(value=3), 0 | default(value=3, boolean=true), x.shape[7] or 1]",
        "[N is divisible_by(divisor=9), x.type is starting_with(pat='f'), x.shape is containing(pat=3), N is number]",
        "[x.shape | first, x.shape | last, x.shape | nth(n=1), x.shape | length, x.shape | reverse, [] | first]",
        "[[3, 1, 2] | sort, [1, 1, 2] | unique, forms | sort(attribute='m') | length, x | get(key='z', default=1)]",
        "[2.5 | round, gain | round(method='ceil') | int, 1.26 | round(precision=1), N | float, '12' | int, N | str]",
        "[x | keys | length, {'a': 1} | values, {'a': 1} | pairs | first, forms | group_by(attribute='m') | length]",
    ];
    for text in texts {
        let mut context = tera::Context::from_serialize(&values()).unwrap();
        context.insert("bias", &());
        let ours = tera::Value::from_serializable(&value(text, &[]).unwrap_or_else(|error| panic!("{error}")));
        context.insert_value("ours", ours);
        let both = tera::Tera::one_off(&format!("{{{{ ours }}}}\n{{{{ ({text}) }}}}"), &context, false).unwrap();
        let (ours, teras) = both.split_once('\n').unwrap();
        assert_eq!(ours, teras, "{text}");
    }
}

#[test]
fn what_is_added_to_tera_works() {
    let helpers = [("UNITS", "4"), ("waves(tiles, each)", "tiles | ceil_div(by=UNITS * each)  # rounded up")];
    let text = "[
        waves(N, 2),  # by position
        N | waves(each=1),
        [waves(each=k, tiles=N) for k in x.shape],
        N.max, N.multiple_of, x.shape | product, x.shape | sum, [gain, 2] | max, 1e-3, 10 | onnx_type,
    ]";
    assert_eq!(json!(value(text, &helpers).unwrap()), json!([5, 9, [5, 3, 2], 64, 4, 48, 13, 2, 0.001, "f16"]));
}

#[test]
fn mistakes_show_without_values() {
    let helpers = [("rows(tensor)", "tensor.shape[0]")];
    let mistakes = [
        ("1 if true else x.shap[0]", Expected::Any, "`x` has no `shap`; did you mean `shape`?", "shap"),
        ("false and gian > 1", Expected::Any, "`gian` is not known here; did you mean `gain`?", "gian"),
        ("[k for k in x.shape] | sum + k", Expected::Any, "`k` is not known here", "k"),
        ("[N, 1 if N else N / 2]", Expected::Ints, "`N / 2` is a float, where an integer is needed; `//`", "N / 2"),
        ("x.shape * 2", Expected::Any, "`x.shape` is a list in which each item is an integer, where a", "x.shape"),
        ("x.type == 16", Expected::Any, "this compares text with an integer", "x.type == 16"),
        ("N[0]", Expected::Any, "`N` is an integer, where a list", "N"),
        ("x.type | upper", Expected::Any, "expressions have no filter `upper`", "upper"),
        ("N | ceil_div", Expected::Any, "`ceil_div` needs its argument `by`", "ceil_div"),
        ("N | ceil_div(with=2)", Expected::Any, "this argument has no place in `ceil_div(by)`", "2"),
        ("N > 1 && N < 9", Expected::Any, "'&' has no meaning in an expression; write `and`", "&"),
        ("(N + 1", Expected::Any, "the expression ends where `)` should follow", ""),
    ];
    for (text, expected, message, marked) in mistakes {
        let error = checked(text, &helpers, expected).expect_err(text).to_string();
        let carets = error.lines().last().unwrap().split_once("| ").unwrap().1;
        let under_carets: String =
            text.chars().zip(carets.chars()).filter(|pair| pair.1 == '^').map(|pair| pair.0).collect();
        assert!(error.starts_with(message) && under_carets == marked, "{error}");
    }
    let of_helper = |head, body, text| checked(text, &[(head, body)], Expected::Any).unwrap_err().to_string();
    assert!(of_helper("rows(t)", "t.shap[0]", "rows(x)").starts_with("`t` has no `shap`"));
    assert!(of_helper("twice(n)", "2 * N", "1").starts_with("`N` is not known here"));
    assert!(of_helper("again(n)", "again(n)", "1").starts_with("this helper ends up calling itself"));
}

#[test]
fn runaways_end_in_errors() {
    let doubling: Vec<(String, String)> =
        (0..60).map(|k| (format!("h{k}(n)"), format!("h{0}(n) + h{0}(n)", k + 1))).collect();
    let mut doubling = Vec::from_iter(doubling.iter().map(|(head, body)| (head.as_str(), body.as_str())));
    doubling.push(("h60(n)", "n"));
    assert!(value("1", &doubling).unwrap_err().to_string().contains("too large"));
    for (text, message) in [
        ("(".repeat(500), "nests too deep"),
        (["1"; 400].join(" + "), "too large"),
        (["1"; 4000].join(" + "), "over 2048 tokens"),
        ("range(end=10 ** 30)".to_owned(), "grown past"),
        ("[[1 for a in range(end=9000) if false] for b in range(end=9000)]".to_owned(), "over 1000000 steps"),
        ("10 ** 30 * 10 ** 30".to_owned(), "overflows"),
        ("N // (N - 36)".to_owned(), "divides by zero"),
        ("bias.shape".to_owned(), "`bias` has no `shape`"),
    ] {
        let error = value(&text, &[]).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
    assert_eq!(value(&["1"; 256].join(" + "), &[]).unwrap(), Value::Int(256));
}
