//! Tera as kernsmith sets it up: strict about names, with a budget, and with a few filters for sizes.

use std::cell::Cell;

use tera::{Error, Kwargs, State, Tera, TeraResult, Value};

use crate::{DType, expr, spelling::suggestion};

/// Names read plus iterations of loops in one rendering. The largest built-in kernel takes a few thousand.
const STEP_BUDGET: usize = 1_000_000;
/// The longest list or text that a variable may hold.
const MAX_LEN: usize = 1 << 16;

/// For suggestions: the filters that are added here, and those of Tera's that a kernel may want.
pub(super) const FILTERS: &str = "ceil_div product sum min max concat onnx_type \
    abs default first float int join last length lower replace reverse round sort str unique upper";

thread_local! {
    static STEPS: Cell<usize> = const { Cell::new(0) };
}

pub(super) fn new() -> Tera {
    let mut tera = Tera::default();
    tera.autoescape_on(Vec::<&str>::new());
    tera.register_function("iter", |_: Kwargs, _: &State| spend(1).map(|()| ""));
    tera.register_function("range", range);
    tera.register_filter("known", known);
    tera.register_filter("size_fact", size_fact);
    tera.register_filter("marker", |origin: &str, _: Kwargs, _: &State| {
        let (path, line) = origin.rsplit_once(':').unwrap_or_default();
        super::instrument::marker(path, line.parse().unwrap_or_default())
    });
    tera.register_filter("ceil_div", |value: i128, arguments: Kwargs, _: &State| -> TeraResult<i128> {
        let quotient = value.saturating_neg().checked_div_euclid(arguments.must_get("by")?);
        quotient.map(i128::saturating_neg).ok_or_else(|| Error::message("`ceil_div` divides by zero"))
    });
    tera.register_filter("product", |items: Vec<i128>, _: Kwargs, _: &State| -> TeraResult<i128> {
        items.into_iter().try_fold(1, i128::checked_mul).ok_or_else(|| Error::message("the product overflows"))
    });
    tera.register_filter("sum", |items: Vec<i128>, _: Kwargs, _: &State| -> TeraResult<i128> {
        items.into_iter().try_fold(0, i128::checked_add).ok_or_else(|| Error::message("the sum overflows"))
    });
    tera.register_filter("min", |items: &[Value], _: Kwargs, _: &State| items.iter().min().cloned().ok_or_else(empty));
    tera.register_filter("max", |items: &[Value], _: Kwargs, _: &State| items.iter().max().cloned().ok_or_else(empty));
    tera.register_filter("concat", |items: &[Value], arguments: Kwargs, _: &State| -> TeraResult<Vec<Value>> {
        Ok([items, arguments.must_get::<&[Value]>("with")?].concat())
    });
    tera.register_filter("onnx_type", |code: i64, _: Kwargs, _: &State| {
        // An unsupported type stays a number, so that it is refused as the model's choice and not as our mistake.
        DType::from_onnx(code).map_or(Value::from(code), |dtype| dtype.name().into())
    });
    tera
}

/// Starts a rendering's budget.
pub(super) fn begin() {
    STEPS.set(0);
}

fn spend(steps: usize) -> TeraResult<()> {
    STEPS.set(STEPS.get().saturating_add(steps));
    match STEPS.get() <= STEP_BUDGET {
        true => Ok(()),
        false => Err(Error::message(format!("the template runs for over {STEP_BUDGET} steps; loop in GLSL instead"))),
    }
}

fn empty() -> Error {
    Error::message("the list is empty")
}

fn range(arguments: Kwargs, _: &State) -> TeraResult<Vec<i64>> {
    let (start, end) = (arguments.get::<i64>("start")?.unwrap_or(0), arguments.must_get::<i64>("end")?);
    let step = arguments.get::<i64>("step_by")?.unwrap_or(1);
    if step == 0 {
        return Err(Error::message("`step_by` is 0"));
    }
    let (span, step) = (i128::from(end) - i128::from(start), i128::from(step));
    let count = ((span + step - step.signum()) / step).max(0);
    spend(usize::try_from(count).unwrap_or(usize::MAX))?;
    Ok((0..count).map(|iter| (i128::from(start) + iter * step) as i64).collect())
}

/// Passes a value through if it is defined. [`unknown_root`] finds a top-level name in the error.
fn known(value: Value, arguments: Kwargs, state: &State) -> TeraResult<Value> {
    // A comprehension walks a list without iterations of its own.
    spend(1 + value.len().unwrap_or(0) / 16)?;
    if !value.is_undefined() && value.len().is_none_or(|len| len <= MAX_LEN) {
        return Ok(value);
    }
    let name = arguments.must_get::<&str>("name")?;
    if !value.is_undefined() {
        return Err(Error::message(format!("`{name}` has grown past {MAX_LEN} items")));
    }
    let Some((parent, key)) = name.rsplit_once('.') else {
        return Err(Error::message(format!("Variable `{name}` is not defined")));
    };
    let (root, path) = parent.split_once('.').unwrap_or((parent, ""));
    let root = state.get::<Value>(root)?.unwrap_or_else(Value::none);
    let holder = if path.is_empty() { Some(&root) } else { root.get_from_path(path) };
    Err(no_key(parent, holder, key))
}

fn no_key(name: &str, holder: Option<&Value>, key: &str) -> Error {
    let keys = holder.and_then(Value::as_map).into_iter().flat_map(|map| map.keys().filter_map(|key| key.as_str()));
    let facts = holder.filter(|value| value.is_number()).into_iter().flat_map(|_| ["multiple_of", "max"]);
    Error::message(format!("`{name}` has no `{key}`{}", suggestion(key, keys.chain(facts))))
}

/// The top-level name that an error of Tera's, or of [`known`], says is not defined.
pub(super) fn unknown_root(message: &str) -> Option<&str> {
    Some(message.strip_prefix("Variable `")?.split_once("` is not defined")?.0)
}

fn size_fact(value: Value, arguments: Kwargs, _: &State) -> TeraResult<Value> {
    let fact = arguments.must_get::<&str>("name")?;
    let size = value.as_i128().filter(|_| !value.is_f64());
    let found = size
        .and_then(|size| expr::Value::Int(size).size_fact(fact))
        .map(Value::from)
        .or_else(|| value.get_from_path(fact).cloned());
    found.ok_or_else(|| no_key("the value", Some(&value), fact))
}
