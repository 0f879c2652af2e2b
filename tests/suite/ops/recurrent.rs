//! RNN, GRU and LSTM.

use kernsmith::{
    DType::{self, F32, F64},
    ErrorKind, Options, Tensor,
};
use proptest::{prelude::*, sample::select};

use super::attention::reader;
use crate::harness::{Case, FULL, flat, indices, random, seeded, tensor};

/// With the default alpha and beta of each, which are f32 as all of ONNX's float attributes are.
fn activate(name: &str, x: f64) -> f64 {
    match name {
        "Sigmoid" => 1.0 / (1.0 + (-x).exp()),
        "Tanh" | "ScaledTanh" => x.tanh(),
        "HardSigmoid" => (f64::from(0.2_f32) * x + 0.5).clamp(0.0, 1.0),
        "Softsign" => x / (1.0 + x.abs()),
        "Softplus" => x.exp().ln_1p(),
        "Elu" => x.max(0.0) + x.min(0.0).exp_m1(),
        "LeakyRelu" => x.max(f64::from(0.01_f32) * x),
        other => panic!("no reference for {other}"),
    }
}

#[derive(Debug)]
struct Layer {
    /// The op, its gates, and its activations in each direction.
    cell: (&'static str, usize, usize),
    times: usize,
    units: usize,
    direction: &'static str,
    names: [&'static str; 6],
    /// GRU's `linear_before_reset`, and LSTM's `input_forget`.
    variant: bool,
    clip: f64,
}

prop_compose! {
    fn layer()(
        cell in select(vec![("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3)]),
        (times, units) in (1..5usize, select(vec![1, 5, 40, 132])),
        direction in select(vec!["forward", "reverse", "bidirectional"]),
        names in select(vec![
            ["Sigmoid", "Tanh", "Tanh", "HardSigmoid", "Softsign", "Elu"],
            ["HardSigmoid", "ScaledTanh", "Softplus", "Sigmoid", "LeakyRelu", "Softsign"],
        ]),
        (variant, clip) in (any::<bool>(), select(vec![f64::INFINITY, 0.75])),
    ) -> Layer {
        Layer { cell, times, units, direction, names, variant, clip }
    }
}

fn check(dtype: DType, layer: Layer) {
    let Layer { cell: (op, gates, activations), times, units, direction, names, variant, clip } = layer;
    let (directions, lengths) = (if direction == "bidirectional" { 2 } else { 1 }, [times, times / 2, 0]);
    let (rows, state_shape, y_shape) = (gates * units, [directions, 3, units], [times, directions, 3, units]);
    let shapes: [&[usize]; 7] = [
        &[times, 3, 2],
        &[directions, rows, 2],
        &[directions, rows, units],
        &[directions, 2 * rows],
        &state_shape,
        &state_shape,
        &[directions, 3 * units],
    ];
    let operands: [Tensor; 7] = std::array::from_fn(|at| random(dtype, shapes[at], at as u64 + 1));
    let [x, w, r, bias, _, _, peephole] = operands.each_ref().map(reader);
    let (mut y, mut hs, mut cs) = (vec![0.0; y_shape.iter().product()], operands[4].to_f64(), operands[5].to_f64());
    for (index, (h, c)) in indices(&[directions, 3]).zip(hs.chunks_mut(units).zip(cs.chunks_mut(units))) {
        let (way, member) = (index[0], index[1]);
        let f = |which: usize, sum: f64| activate(names[way * activations + which], sum.clamp(-clip, clip));
        for turn in 0..lengths[member] {
            let time = if way == 1 || direction == "reverse" { lengths[member] - 1 - turn } else { turn };
            let fed = |row| bias(&[way, row]) + (0..2).map(|k| x(&[time, member, k]) * w(&[way, row, k])).sum::<f64>();
            let echo =
                |row, h: &[f64]| bias(&[way, rows + row]) + (0..units).map(|k| h[k] * r(&[way, row, k])).sum::<f64>();
            let old = h.to_vec();
            let sum = |gate: usize, unit: usize| fed(gate * units + unit) + echo(gate * units + unit, &old);
            let reset = Vec::from_iter((0..units).filter(|_| op == "GRU").map(|unit| f(0, sum(1, unit)) * old[unit]));
            for unit in 0..units {
                let last = 2 * units + unit;
                h[unit] = match op {
                    "RNN" => f(0, sum(0, unit)),
                    "GRU" => {
                        let recalled = if variant { f(0, sum(1, unit)) * echo(last, &old) } else { echo(last, &reset) };
                        let update = f(0, sum(0, unit));
                        (1.0 - update) * f(1, fed(last) + recalled) + update * old[unit]
                    }
                    _ => {
                        let gate = |gate: usize, held: f64| {
                            f(0, sum(gate, unit) + peephole(&[way, gate * units + unit]) * held)
                        };
                        let keep = if variant { 1.0 - gate(0, c[unit]) } else { gate(2, c[unit]) };
                        c[unit] = keep * c[unit] + gate(0, c[unit]) * f(1, sum(3, unit));
                        gate(1, c[unit]) * activate(names[way * 3 + 2], c[unit])
                    }
                };
                y[flat(&y_shape, &[time, way, member, unit])] = h[unit];
            }
        }
        if lengths[member] == 0 {
            h.fill(0.0);
            c.fill(0.0);
        }
    }
    let case = Case::new(op).input(&operands[0]).constant(&operands[1]).constant(&operands[2]).input(&operands[3]);
    let case = case.input(&Tensor::new([3], &lengths.map(|length| length as i32)).unwrap()).input(&operands[4]);
    let case = match op {
        "GRU" => case.attr("linear_before_reset", variant),
        "LSTM" => case.attr("input_forget", variant).input(&operands[5]).input(&operands[6]),
        _ => case,
    };
    let case = if clip.is_finite() { case.attr("clip", clip) } else { case };
    let want = [tensor(dtype, &y_shape, y), tensor(dtype, &state_shape, hs), tensor(dtype, &state_shape, cs)];
    let case = case.attr("direction", direction).attr("activations", &names[..directions * activations]);
    case.check(&want[..if op == "LSTM" { 3 } else { 2 }]);
}

proptest! {
    #![proptest_config(seeded(6))]

    #[test]
    fn layers(layer in layer()) {
        check(F32, layer);
    }

    #[test]
    fn layers_of_doubles(layer in layer()) {
        check(F64, layer);
    }
}

fn counter(times: usize) -> Case {
    let one = tensor(F32, &[1, 1, 1], [1.0]);
    let case = Case::new("RNN").input(&tensor(F32, &[times, 1, 1], vec![1.0; times])).constant(&one).constant(&one);
    case.attr("activations", ["Affine"])
}

#[test]
fn a_long_sequence_takes_every_step() {
    counter(300).check(&[tensor(F32, &[300, 1, 1, 1], (1..=300).map(f64::from))]);
}

#[test]
fn activations_take_their_alpha_and_beta() {
    let case = counter(2).attr("activation_alpha", [2.0]).attr("activation_beta", [0.5]);
    case.check(&[tensor(F32, &[2, 1, 1, 1], [2.5, 7.5])]);
}

#[test]
fn a_length_out_of_range_is_reported() {
    for length in [3, -1] {
        let case = counter(2).skip().input(&Tensor::new([1], &[length]).unwrap());
        assert_eq!(case.run(&FULL, Options::new(), 1).unwrap_err().kind(), ErrorKind::Data);
    }
}
