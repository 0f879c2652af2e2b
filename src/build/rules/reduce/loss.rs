//! Classification losses.

use crate::{
    DType, Result, Tensor,
    build::rules::{Args, Builder, Rules},
    ir::{Size, ValueId, attrs},
};

pub(super) const RULES: Rules = &[
    ("cross_entropy_loss", cross_entropy_loss),
    ("likelihood_loss", |b, args| Ok(vec![loss(b, args, args.input(0)?)?])),
];

fn cross_entropy_loss(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let x = args.input(0)?;
    let wide = b.widen(x)?;
    let logs = b.op("LogSoftmax", &[wide], attrs! { axis: 1 })?;
    Ok(vec![loss(b, args, logs)?, b.store_as(logs, b.dtype(x))?])
}

/// `logs` holds log-probabilities, with the classes on axis 1.
fn loss(b: &mut Builder, args: &Args, logs: ValueId) -> Result<ValueId> {
    let (labels, own) = (args.input(1)?, b.dims(logs).to_vec());
    let shape = b.dims(labels).to_vec();
    let fits = own.len() > 1 && [&own[..1], &own[2..]].concat() == shape;
    ensure!(fits, Invalid, "the labels {} do not fit the scores {}", b[labels].ty, b[logs].ty);
    let mut labels = b.cast(labels, DType::I64)?;
    let ignored = match args.int("ignore_index") {
        Ok(index) => {
            let index = b.add_constant(Tensor::new([], &[index])?);
            Some(b.op("Equal", &[labels, index], attrs! {})?)
        }
        Err(_) => None,
    };
    labels = zero_where(b, ignored, labels)?;

    let classes = b.reshape(labels, &[&own[..1], &[Size::ONE], &own[2..]].concat())?;
    let picked = b.op("GatherElements", &[logs, classes], attrs! { axis: 1 })?;
    let picked = b.reshape(picked, &shape).and_then(|picked| b.widen(picked))?;
    let weights = match args.optional(2) {
        Some(weight) => {
            ensure!(b.dims(weight) == [own[1]], Invalid, "the weights {} do not fit {} classes", b[weight].ty, own[1]);
            b.op("Gather", &[weight, labels], attrs! {}).and_then(|weights| b.widen(weights))?
        }
        None => b.filled(b.dtype(picked), &shape, 1.0)?,
    };
    let weighted = b.op("Mul", &[picked, weights], attrs! {})?;
    let losses = b.op("Neg", &[weighted], attrs! {})?;
    let mut loss = zero_where(b, ignored, losses)?;

    let total = |b: &mut Builder, x: ValueId| b.op("ReduceSum", &[x], attrs! { keepdims: false });
    if args.text("reduction")? != "none" {
        loss = total(b, loss)?;
    }
    if args.text("reduction")? == "mean" {
        let weight = zero_where(b, ignored, weights).and_then(|weights| total(b, weights))?;
        loss = b.op("Div", &[loss, weight], attrs! {})?;
    }
    b.store_as(loss, b.dtype(args.input(0)?))
}

fn zero_where(b: &mut Builder, condition: Option<ValueId>, x: ValueId) -> Result<ValueId> {
    let Some(condition) = condition else { return Ok(x) };
    let zero = b.scalar(b.dtype(x), 0.0)?;
    b.op("Where", &[condition, zero, x], attrs! {})
}
