//! Ops whose results are known at generation, and casts to another tensor's type.

use crate::{
    DType, Result, Tensor, TensorType,
    build::fold::MAX_LEN,
    build::rules::{Args, Builder, Rules, dims, measured::Measurer},
    ir::{Attr, Size, ValueId, attrs},
    tensor::Scalar::{Float, Int},
};

pub(super) const RULES: Rules = &[
    ("cast_like", |b, args| Ok(vec![b.cast(args.input(0)?, b.dtype(args.input(1)?))?])),
    ("constant", constant),
    ("constant_of_shape", constant_of_shape),
    ("range", range),
    ("shape", shape),
    ("size", |b, args| Ok(vec![b.size_scalar(b.numel(args.input(0)?))?])),
];

pub(in crate::build::rules) const RANGE: Measurer = Measurer {
    rules: &["range"],
    operands: &[0, 1, 2],
    axes: |b, args| {
        ensure!(b.dtype(args.input(0)?).is_float(), Unsupported, "its integers are sizes already");
        Ok(vec![0])
    },
    measure: measure_range,
    compute: |b, args, sizes| Ok(computed_range(b, args, sizes[0].1)?[0]),
};

fn constant(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let tensor = match Vec::from_iter(args.attrs.values())[..] {
        [Attr::Tensor(tensor)] => tensor.clone(),
        [Attr::Int(value)] => Tensor::new([], &[*value])?,
        [Attr::Float(value)] => Tensor::new([], &[*value as f32])?,
        [Attr::Ints(values)] => Tensor::new([values.len()], values)?,
        [Attr::Floats(values)] => Tensor::new([values.len()], &values.iter().map(|&v| v as f32).collect::<Vec<_>>())?,
        _ => bail!(Invalid, "a constant has exactly one value attribute"),
    };
    Ok(vec![b.add_constant(tensor)])
}

fn constant_of_shape(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let value = match args.attrs.get("value") {
        Some(Attr::Tensor(tensor)) => b.add_constant(tensor.clone()),
        _ => b.scalar(DType::F32, 0.0)?,
    };
    let (value, shape) = (b.without_axes(value)?, dims(b.sizes(args.input(0)?)?)?);
    Ok(vec![b.broadcast(value, &shape)?])
}

fn shape(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let shape = b.dims(args.input(0)?).to_vec();
    let rank = shape.len() as i64;
    let place = |given: i64| (if given < 0 { given + rank } else { given }).clamp(0, rank) as usize;
    let (start, end) = (place(args.int("start")?), place(args.int("end").unwrap_or(rank)));
    Ok(vec![b.size_list(shape[start..end.max(start)].to_vec())?])
}

/// The one element of `id`, unless that is a float that need not be whole.
fn whole(b: &Builder, id: ValueId) -> Result<Option<Size>> {
    ensure!(b.numel(id) == 1, Invalid, "{:?} is {}, not one element", b[id].name, b[id].ty);
    let id = b.before_cast(id);
    if !b.dtype(id).is_float() {
        return Ok(Some(b.sizes(id)?[0]));
    }
    let value = b.single(id)?.float();
    Ok((value.fract() == 0.0 && value.abs() <= f64::from(i32::MAX)).then(|| Size::from(value as i64)))
}

fn range(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let [start, limit, delta] = [args.input(0)?, args.input(1)?, args.input(2)?];
    if [start, limit].iter().any(|&end| b.listed_sizes(b.before_cast(end)).is_some())
        && let (Some(first), Some(last), Some(step)) = (whole(b, start)?, whole(b, limit)?, whole(b, delta)?)
    {
        let step = step.fixed();
        ensure!(step != 0, Invalid, "`delta` is 0");
        let count = ((last - first) * step.signum()).max(0).div_ceil(step.saturating_abs());
        return computed_range(b, args, count);
    }
    let (dtype, first, last, step) = (b.dtype(start), b.single(start)?, b.single(limit)?, b.single(delta)?);
    let count = match (first, last, step) {
        _ if !step.is_true() => bail!(Invalid, "`delta` is 0"),
        (Int(first), Int(last), Int(step)) => ((last - first + step - step.signum()) / step) as f64,
        _ => ((last.float() - first.float()) / step.float()).ceil(),
    };
    ensure!(count <= f64::from(i32::MAX), Limit, "the range has {count} elements; the limit is 2^31");
    let count = count.max(0.0) as usize;
    if count <= MAX_LEN {
        let value = |k: usize| match (first, step) {
            (Int(first), Int(step)) => Int(first + k as i128 * step),
            _ => Float(first.float() + k as f64 * step.float()),
        };
        return Ok(vec![
            b.add_constant(Tensor::from_scalars(TensorType::new(dtype, [count])?, (0..count).map(value))?),
        ]);
    }
    computed_range(b, args, count.into())
}

/// A rounded quotient could be whole where the true one is not, so the remainder decides the length.
fn measure_range(b: &mut Builder, args: &Args, _: &[usize]) -> Result<Vec<ValueId>> {
    let mut operand = |position| b.without_axes(args.input(position)?).and_then(|given| b.widen(given));
    let (start, limit, delta) = (operand(0)?, operand(1)?, operand(2)?);
    let forward = [b.op("Sub", &[limit, start], attrs! {})?, b.op("Sign", &[delta], attrs! {})?];
    let span = b.op("Mul", &forward, attrs! {})?;
    let (span, step) = (b.with_number("Max", span, 0.0)?, b.op("Abs", &[delta], attrs! {})?);
    let rest = b.op("Mod", &[span, step], attrs! { fmod: 1 })?;
    let covered = b.op("Sub", &[span, rest], attrs! {})?;
    let whole = b.op("Div", &[covered, step], attrs! {})?;
    let part = b.op("Div", &[rest, step], attrs! {})?;
    let counts = [b.op("Round", &[whole], attrs! {})?, b.op("Sign", &[part], attrs! {})?];
    let count = b.op("Add", &counts, attrs! {})?;
    let tests = [b.with_number("Greater", step, 0.0)?, b.with_number("GreaterOrEqual", count, 0.0)?];
    let is_sound = b.op("And", &tests, attrs! {})?;
    Ok(vec![b.size_if(is_sound, count)?])
}

fn computed_range(b: &mut Builder, args: &Args, count: Size) -> Result<Vec<ValueId>> {
    let (start, delta, dtype) = (args.input(0)?, args.input(2)?, b.dtype(args.input(0)?));
    let wide = match dtype {
        DType::F16 | DType::BF16 => DType::from_onnx(args.int("stash_type")?)?,
        _ => dtype,
    };
    let mut y = b.op("ks.Iota", &[], attrs! { count: count })?;
    y = b.cast(y, wide)?;
    for (op, operand) in [("Mul", delta), ("Add", start)] {
        let operand = b.without_axes(operand)?;
        let operand = b.cast(operand, wide)?;
        y = b.op(op, &[y, operand], attrs! {})?;
    }
    Ok(vec![b.cast(y, dtype)?])
}
