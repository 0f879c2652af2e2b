//! RNN, GRU and LSTM: one matmul over all inputs, and then `ks.Recur`.

use crate::{
    Result,
    build::rules::{Args, Builder, Rules},
    ir::{Attr, Attrs, Size, ValueId, attrs},
};

pub(super) const RULES: Rules = &[
    ("gru", |b, args| {
        let name = if args.flag("linear_before_reset")? { "gru" } else { "gru_reset_first" };
        layer(b, args, Cell { name, gates: 3, activations: &["sigmoid", "tanh"] })
    }),
    ("lstm", |b, args| {
        let name = if args.flag("input_forget")? { "lstm_coupled" } else { "lstm" };
        layer(b, args, Cell { name, gates: 4, activations: &["sigmoid", "tanh", "tanh"] })
    }),
    ("rnn", |b, args| layer(b, args, Cell { name: "plain", gates: 1, activations: &["tanh"] })),
];

struct Cell {
    name: &'static str,
    gates: usize,
    /// The defaults, for one direction.
    activations: &'static [&'static str],
}

/// Each activation with the defaults of alpha and of beta, where it takes them.
const ACTIVATIONS: [(&str, Option<f64>, Option<f64>); 11] = [
    ("relu", None, None),
    ("tanh", None, None),
    ("sigmoid", None, None),
    ("affine", Some(1.0), Some(0.0)),
    ("leakyrelu", Some(0.01), None),
    ("thresholdedrelu", Some(1.0), None),
    ("scaledtanh", Some(1.0), Some(1.0)),
    ("hardsigmoid", Some(0.2), Some(0.5)),
    ("elu", Some(1.0), None),
    ("softsign", None, None),
    ("softplus", None, None),
];

fn layer(b: &mut Builder, args: &Args, cell: Cell) -> Result<Vec<ValueId>> {
    let (x, w, r, batch_first) = (args.input(0)?, args.input(1)?, args.input(2)?, args.flag("layout")?);
    let x = b.transpose(x, if batch_first { &[1, 0, 2] } else { &[0, 1, 2] })?;
    let (&[times, batch, features], &[_, _, units]) = (b.dims(x), b.fixed_shape(r)) else {
        bail!(Invalid, "the recurrent weights {} need three axes", b[r].ty);
    };
    let features = features.fixed() as usize;
    let stated = args.int("hidden_size").unwrap_or(units as i64);
    ensure!(stated == units as i64, Invalid, "`hidden_size` is {stated}, and the weights have {units} units");
    let (dtype, direction, gates) = (b.dtype(x), args.text("direction")?, cell.gates);
    let directions = if direction == "bidirectional" { 2 } else { 1 };
    b.expect_shape(w, &[directions, gates * units, features])?;
    b.expect_shape(r, &[directions, gates * units, units])?;
    let [directions, gates, units] = [directions, gates, units].map(Size::from);
    let lengths = args.optional(4).map(|lengths| b.expect_shape(lengths, &[batch])).transpose()?;
    let mut extra =
        args.optional(7).map(|peepholes| b.expect_shape(peepholes, &[directions, units * 3])).transpose()?;

    // States are [batch, direction, unit] here, as in the layout that has the batch first.
    let (state_shape, state_order) = match batch_first {
        true => ([batch, directions, units], [0, 1, 2]),
        false => ([directions, batch, units], [1, 0, 2]),
    };
    let mut initial = |position: usize| {
        let state = b.given_or_zeros(args.optional(position), dtype, &state_shape)?;
        b.transpose(state, &state_order)
    };
    let (h, c) = (initial(5)?, initial(6)?);

    let w = b.reshape(w, &[directions * gates * units, features.into()])?;
    let w = b.transpose(w, &[1, 0])?;
    let fed = b.op("MatMul", &[x, w], attrs! {})?;
    let mut fed = b.reshape(fed, &[times, batch, directions, gates, units])?;
    if let Some(bias) = args.optional(3) {
        b.expect_shape(bias, &[directions, gates * 2 * units])?;
        let bias = b.reshape(bias, &[directions, gates * 2, units])?;
        let (own, mut recurrent) = (b.slice(bias, 1, 0, gates, 1)?, b.slice(bias, 1, gates, gates, 1)?);
        if cell.name == "gru" {
            // The reset gate scales the last recurrent bias, so that one stays apart.
            extra = Some(b.slice(recurrent, 1, 2, 1, 1)?);
            let parts = [b.slice(recurrent, 1, 0, 2, 1)?, b.filled(dtype, &[directions, Size::ONE, units], 0.0)?];
            recurrent = b.op("Concat", &parts, attrs! { axis: 1 })?;
        }
        let bias = b.op("Add", &[own, recurrent], attrs! {})?;
        fed = b.op("Add", &[fed, bias], attrs! {})?;
    }

    let mut attrs = activations(args, &cell, directions.fixed() as usize)?;
    attrs.extend(attrs! { cell: cell.name, reverse: direction == "reverse" });
    if let Ok(clip) = args.float("clip") {
        ensure!(clip >= 0.0, Invalid, "`clip` is {clip}");
        attrs.extend(clip.is_finite().then(|| ("clip".to_owned(), clip.into())));
    }
    let r = b.reshape(r, &[directions, gates, units, units])?;
    let (y, states) = if times == 0 {
        (
            b.filled(dtype, &[times, batch, directions, units], 0.0)?,
            [b.filled(dtype, &[batch, directions, units], 0.0)?; 2],
        )
    } else {
        let results = b.apply("ks.Recur", vec![Some(fed), Some(r), Some(h), Some(c), lengths, extra], attrs, 3)?;
        (results[0], [b.slice(results[1], 0, (times - 1) % 2, 1, 1)?, results[2]])
    };
    let mut outputs = vec![b.transpose(y, if batch_first { &[1, 0, 2, 3] } else { &[0, 2, 1, 3] })?];
    for &state in &states[..if gates == 4 { 2 } else { 1 }] {
        let state = b.reshape(state, &[batch, directions, units])?;
        let state = b.store_as(state, dtype)?;
        outputs.push(b.transpose(state, &state_order)?);
    }
    Ok(outputs)
}

/// Each direction's activations, with an alpha and a beta for every one. Only those that take one consume one.
fn activations(args: &Args, cell: &Cell, directions: usize) -> Result<Attrs> {
    let count = directions * cell.activations.len();
    let mut names: Vec<String> = match args.attrs.get("activations") {
        Some(Attr::Texts(names)) => names.iter().map(|name| name.to_lowercase()).collect(),
        _ => cell.activations.repeat(directions).into_iter().map(str::to_owned).collect(),
    };
    // RNN's own default lists two directions, whatever it has.
    let fits = names.len() == count || cell.gates == 1 && names.len() == 2;
    ensure!(fits, Invalid, "there are {} activations, not {count}", names.len());
    names.truncate(count);
    let given = |name: &str| if let Some(Attr::Floats(values)) = args.attrs.get(name) { &values[..] } else { &[] };
    let (mut given_alphas, mut given_betas) = (given("activation_alpha").iter(), given("activation_beta").iter());
    let (mut alphas, mut betas) = (Vec::new(), Vec::new());
    for name in &names {
        let Some((_, alpha, beta)) = ACTIVATIONS.iter().find(|(known, ..)| known == name) else {
            bail!(Unsupported, "the activation {name:?} is not one of {:?}", ACTIVATIONS.map(|(known, ..)| known));
        };
        alphas.push(alpha.map_or(0.0, |default| *given_alphas.next().unwrap_or(&default)));
        betas.push(beta.map_or(0.0, |default| *given_betas.next().unwrap_or(&default)));
    }
    ensure!(alphas.iter().chain(&betas).all(|value| value.is_finite()), Invalid, "an alpha or a beta is not finite");
    Ok(attrs! { activations: Attr::Texts(names), alpha: alphas, beta: betas })
}
