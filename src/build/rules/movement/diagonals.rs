//! Diagonals, triangles and one-hot vectors. A matrix that is constant along its diagonals is a view of one line.

use crate::{
    DType, Result,
    build::rules::{Args, Builder, Rules, axis, dims, measured::Measurer},
    ir::{Size, ValueId, attrs},
    size::IntoSize,
};

pub(super) const RULES: Rules = &[("eye_like", eye_like), ("one_hot", one_hot), ("trilu", trilu)];

pub(in crate::build::rules) const ONE_HOT: Measurer = Measurer {
    rules: &["one_hot"],
    operands: &[1],
    axes: |b, args| Ok(vec![axis(args.int("axis")?, b.rank(args.input(0)?) + 1)?]),
    measure: |b, args, _| Ok(vec![b.cast(args.input(1)?, DType::I64)?]),
    compute: |b, args, sizes| one_hot_of(b, args, sizes[0].1),
};

impl Builder<'_> {
    /// A list of `count` i64 from `first` up.
    pub(crate) fn counting(&mut self, first: impl IntoSize, count: impl IntoSize) -> Result<ValueId> {
        let first: Size = first.into();
        let bounds = [self.size_scalar(first)?, self.size_scalar(first + count)?, self.size_scalar(Size::ONE)?];
        self.op("Range", &bounds, attrs! {})
    }
}

/// The matrix of `comparison(column - row, k)`, in `dtype`.
fn diagonals(b: &mut Builder, shape: [Size; 2], comparison: &str, k: ValueId, dtype: DType) -> Result<ValueId> {
    let [rows, columns] = shape;
    let numbers = b.counting(-rows, rows + columns)?;
    let line = b.op(comparison, &[numbers, k], attrs! {})?;
    let line = b.cast(line, dtype)?;
    b.strided(line, &shape, &[-1, 1], rows)
}

fn eye_like(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let &[rows, columns] = b.dims(x) else { bail!(Invalid, "{} is not a matrix", b[x].ty) };
    let dtype = args.int("dtype").map_or(Ok(b.dtype(x)), DType::from_onnx)?;
    let k = b.list([args.int("k")?])?;
    Ok(vec![diagonals(b, [rows, columns], "Equal", k, dtype)?])
}

fn trilu(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let &[.., rows, columns] = b.dims(x) else { bail!(Invalid, "{} has fewer than two axes", b[x].ty) };
    let k = if let Some(k) = args.optional(1) { b.without_axes(k)? } else { b.list([0])? };
    let comparison = if args.flag("upper")? { "GreaterOrEqual" } else { "LessOrEqual" };
    let operands = [diagonals(b, [rows, columns], comparison, k, DType::Bool)?, x, b.scalar(b.dtype(x), 0.0)?];
    Ok(vec![b.op("Where", &operands, attrs! {})?])
}

fn one_hot(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let given = b.before_cast(args.input(1)?);
    ensure!(b.numel(given) == 1, Invalid, "`depth` is {}, not one element", b[given].ty);
    let depth = if b.dtype(given).is_float() { (b.single(given)?.float() as i64).into() } else { b.sizes(given)?[0] };
    Ok(vec![one_hot_of(b, args, dims(vec![depth])?[0])?])
}

fn one_hot_of(b: &mut Builder, args: &Args, depth: Size) -> Result<ValueId> {
    let (indices, values) = (args.input(0)?, args.input(2)?);
    let mut shape = b.dims(indices).to_vec();
    let axis = axis(args.int("axis")?, shape.len() + 1)?;
    shape.insert(axis, Size::ONE);
    let counts_from_the_end = args.opset >= 11 && !b.dtype(indices).is_unsigned();
    let indices = b.cast(indices, DType::I64)?;
    let indices = b.reshape(indices, &shape)?;
    let mut along_axis = vec![Size::ONE; shape.len()];
    along_axis[axis] = depth;
    let mut matches = Vec::new();
    for first in [Size::ZERO].into_iter().chain(counts_from_the_end.then_some(-depth)) {
        let positions = b.counting(first, depth)?;
        let positions = b.reshape(positions, &along_axis)?;
        matches.push(b.op("Equal", &[indices, positions], attrs! {})?);
    }
    let is_hot = if let [only] = matches[..] { only } else { b.op("Or", &matches, attrs! {})? };
    ensure!(b.dims(values) == [2], Invalid, "`values` is {}, not a pair", b[values].ty);
    let operands = [is_hot, b.slice(values, 0, 1, 1, 1)?, b.slice(values, 0, 0, 1, 1)?];
    b.op("Where", &operands, attrs! {})
}
