//! One step of an optimizer. A node gives the rate and the steps so far, and then all its weights, all their gradients
//! and all of each kind of state. Its results are the new weights, and then the new states.

use crate::{
    Result,
    build::rules::{Args, Builder, Rules},
    ir::{ValueId, attrs},
};

pub(super) const RULES: Rules = &[
    ("adagrad", |b, args| update_each(b, args, 1, adagrad)),
    ("adam", |b, args| update_each(b, args, 2, adam)),
    ("momentum", |b, args| update_each(b, args, 1, momentum)),
];

/// What the update of one tensor starts from, all in the type that it is computed in.
struct Update {
    rate: ValueId,
    steps: ValueId,
    weight: ValueId,
    /// With that of the penalty on the weight's norm.
    gradient: ValueId,
    states: Vec<ValueId>,
}

type Optimizer = fn(&mut Builder, &Args, &Update) -> Result<Vec<ValueId>>;

fn update_each(b: &mut Builder, args: &Args, states: usize, optimizer: Optimizer) -> Result<Vec<ValueId>> {
    let tensors = (2..args.inputs.len()).map(|position| args.input(position)).collect::<Result<Vec<_>>>()?;
    let kinds = 2 + states;
    ensure!(tensors.len() % kinds == 0, Invalid, "it has {} tensors, and each weight takes {kinds}", tensors.len());
    let weights = tensors.len() / kinds;

    let mut results = vec![Vec::new(); 1 + states];
    for first in 0..weights {
        let own = tensors[first..].iter().step_by(weights).map(|&x| b.widen(x)).collect::<Result<Vec<_>>>()?;
        let mut scalar = |x: ValueId| b.without_axes(x).and_then(|x| b.cast(x, b.dtype(own[0])));
        let (rate, steps) = (scalar(args.input(0)?)?, scalar(args.input(1)?)?);
        let gradient = weighted_sum(b, (args.float("norm_coefficient")?, own[0]), (1.0, own[1]))?;
        let update = Update { rate, steps, weight: own[0], gradient, states: own[2..].to_vec() };
        for (kind, result) in results.iter_mut().zip(optimizer(b, args, &update)?) {
            kind.push(b.store_as(result, b.dtype(tensors[first]))?);
        }
    }
    Ok(results.concat())
}

fn weighted_sum(b: &mut Builder, first: (f64, ValueId), second: (f64, ValueId)) -> Result<ValueId> {
    let terms = [b.with_number("Mul", first.1, first.0)?, b.with_number("Mul", second.1, second.0)?];
    b.op("Add", &terms, attrs! {})
}

/// `x / (sqrt(squares) + epsilon)`.
fn normalized(b: &mut Builder, args: &Args, x: ValueId, squares: ValueId) -> Result<ValueId> {
    let root = b.op("Sqrt", &[squares], attrs! {})?;
    let divisor = b.with_number("Add", root, args.float("epsilon")?)?;
    b.op("Div", &[x, divisor], attrs! {})
}

impl Update {
    /// The weight, less the rate times `direction`.
    fn descend(&self, b: &mut Builder, direction: ValueId) -> Result<ValueId> {
        let change = b.op("Mul", &[self.rate, direction], attrs! {})?;
        b.op("Sub", &[self.weight, change], attrs! {})
    }

    /// `factor`, but 1 at the first step.
    fn after_first_step(&self, b: &mut Builder, factor: ValueId) -> Result<ValueId> {
        let operands = [b.with_number("Greater", self.steps, 0.0)?, factor, b.scalar(b.dtype(factor), 1.0)?];
        b.op("Where", &operands, attrs! {})
    }

    /// `1 - decay ^ steps`: how much of an average that started at zero is filled.
    fn filled_share(&self, b: &mut Builder, decay: f64) -> Result<ValueId> {
        let (one, decay) = (b.scalar(b.dtype(self.steps), 1.0)?, b.scalar(b.dtype(self.steps), decay)?);
        let power = b.op("Pow", &[decay, self.steps], attrs! {})?;
        b.op("Sub", &[one, power], attrs! {})
    }
}

fn adagrad(b: &mut Builder, args: &Args, update: &Update) -> Result<Vec<ValueId>> {
    let square = b.op("Mul", &[update.gradient, update.gradient], attrs! {})?;
    let squares = b.op("Add", &[update.states[0], square], attrs! {})?;
    let direction = normalized(b, args, update.gradient, squares)?;

    let decay = b.with_number("Mul", update.steps, args.float("decay_factor")?)?;
    let decay = b.with_number("Add", decay, 1.0)?;
    let direction = b.op("Div", &[direction, decay], attrs! {})?;
    Ok(vec![update.descend(b, direction)?, squares])
}

fn adam(b: &mut Builder, args: &Args, update: &Update) -> Result<Vec<ValueId>> {
    let (alpha, beta) = (args.float("alpha")?, args.float("beta")?);
    let square = b.op("Mul", &[update.gradient, update.gradient], attrs! {})?;
    let mean = weighted_sum(b, (alpha, update.states[0]), (1.0 - alpha, update.gradient))?;
    let squares = weighted_sum(b, (beta, update.states[1]), (1.0 - beta, square))?;
    let direction = normalized(b, args, mean, squares)?;

    let (of_mean, of_squares) = (update.filled_share(b, alpha)?, update.filled_share(b, beta)?);
    let root = b.op("Sqrt", &[of_squares], attrs! {})?;
    let correction = b.op("Div", &[root, of_mean], attrs! {})?;
    let correction = update.after_first_step(b, correction)?;
    let direction = b.op("Mul", &[direction, correction], attrs! {})?;

    let weight = update.descend(b, direction)?;
    Ok(vec![b.with_number("Mul", weight, 1.0 - args.float("norm_coefficient_post")?)?, mean, squares])
}

fn momentum(b: &mut Builder, args: &Args, update: &Update) -> Result<Vec<ValueId>> {
    let alpha = args.float("alpha")?;
    let beta = b.scalar(b.dtype(update.weight), args.float("beta")?)?;
    let beta = update.after_first_step(b, beta)?;
    let push = b.op("Mul", &[beta, update.gradient], attrs! {})?;
    let velocity = weighted_sum(b, (alpha, update.states[0]), (1.0, push))?;
    let direction = match args.text("mode")? {
        "nesterov" => weighted_sum(b, (1.0, update.gradient), (alpha, velocity))?,
        _ => velocity,
    };
    Ok(vec![update.descend(b, direction)?, velocity])
}
