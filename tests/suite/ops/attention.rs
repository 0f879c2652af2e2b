//! Attention and its relatives.

use kernsmith::{
    DType::{Bool, F16, F32, I64},
    Tensor,
};
use proptest::{prelude::*, sample::select};

use crate::harness::{Case, flat, indices, random, seeded, tensor};

/// Reads a tensor's elements by index, broadcasting.
pub fn reader(tensor: &Tensor) -> impl Fn(&[usize]) -> f64 + use<> {
    let (values, shape) = (tensor.to_f64(), tensor.shape().to_vec());
    move |index| values[flat(&shape, index)]
}

proptest! {
    #![proptest_config(seeded(5))]

    #[test]
    fn attention(
        (shared, group, queries, keys) in (1..3usize, 1..3usize, 1..6usize, 1..7usize),
        mask_type in select(vec![None, Some(Bool), Some(F32)]),
        (is_causal, has_lengths, behind, ahead) in (any::<bool>(), any::<bool>(), -1..3i64, -1..3i64),
        cap in select(vec![0.0, 0.5]),
    ) {
        let (heads, lengths) = (shared * group, [keys as i64, keys as i64 / 2]);
        let shapes = [[2, heads, queries, 4], [2, shared, keys, 4], [2, shared, keys, 3]];
        let operands = [0, 1, 2].map(|at| random(F32, &shapes[at], at as u64 + 1));
        let mask = mask_type.map(|dtype| random(dtype, &[heads, queries, keys], 4));
        let ([q, k, v], masked) = (operands.each_ref().map(reader), mask.as_ref().map(reader));
        let shape = [2, heads, queries, 3];
        let want = indices(&shape).map(|index| {
            let [batch, head, query, column] = index[..] else { unreachable!() };
            let place = query as i64 + if has_lengths { lengths[batch] - queries as i64 } else { 0 };
            let weight = |key: usize| {
                let gap = key as i64 - place;
                let hidden = is_causal && gap > 0 || (0..gap).contains(&ahead) || (0..-gap).contains(&behind);
                let products = (0..4).map(|at| q(&[batch, head, query, at]) * k(&[batch, head / group, key, at]));
                let score = products.sum::<f64>() / 2.0;
                let weight = if cap > 0.0 { cap * (score / cap).tanh() } else { score }.exp();
                match masked.as_ref().map(|mask| mask(&[head, query, key])) {
                    _ if hidden || has_lengths && key as i64 >= lengths[batch] => 0.0,
                    Some(allowed) if mask_type == Some(Bool) => weight * allowed,
                    added => weight * added.unwrap_or(0.0).exp(),
                }
            };
            let total = (0..keys).map(weight).sum::<f64>().max(f64::MIN_POSITIVE);
            (0..keys).map(|key| weight(key) / total * v(&[batch, head / group, key, column])).sum()
        });
        let case = operands.iter().fold(Case::new("Attention"), Case::input);
        let case = match &mask { Some(mask) => case.input(mask), None => case.skip() }.skip().skip();
        let case = if has_lengths { case.input(&Tensor::new([2], &lengths).unwrap()) } else { case };
        let case = case.attr("is_causal", is_causal).attr("softcap", cap);
        case.attr("left_window_size", behind).attr("right_window_size", ahead).check(&[tensor(F32, &shape, want)]);
    }

    #[test]
    fn rotary_embedding(dtype in select(vec![F32, F16]), pairs in 1..5usize, kept in 0..3usize, interleaved: bool) {
        let shape = [2, 3, 5, 2 * pairs + kept];
        let operands = [random(dtype, &shape, 1), random(dtype, &[6, pairs], 2), random(dtype, &[6, pairs], 3)];
        let positions = tensor(I64, &[2, 5], (0..10).map(|at| f64::from(at * 5 % 6)));
        let ([x, cos, sin], position) = (operands.each_ref().map(reader), reader(&positions));
        let want = indices(&shape).map(|index| {
            let [batch, head, token, at] = index[..] else { unreachable!() };
            let (pair, half, gap) = if interleaved { (at / 2, at % 2, 1) } else { (at % pairs, at / pairs, pairs) };
            let (angle, x) = ([position(&[batch, token]) as usize, pair], |at| x(&[batch, head, token, at]));
            match half {
                _ if at >= 2 * pairs => x(at),
                0 => x(at) * cos(&angle) - x(at + gap) * sin(&angle),
                _ => x(at) * cos(&angle) + x(at - gap) * sin(&angle),
            }
        });
        let case = operands.iter().fold(Case::new("RotaryEmbedding"), Case::input).input(&positions);
        case.attr("interleaved", interleaved).attr("rotary_embedding_dim", 2 * pairs).check(&[tensor(dtype, &shape, want)]);
    }

    #[test]
    fn causal_conv(channels in 1..6usize, length in 0..7usize, taps in 1..4usize, dilation in 1..3usize) {
        let history = (taps - 1) * dilation;
        let shapes = [&[2, channels, length][..], &[channels, 1, taps], &[channels], &[2, channels, history]];
        let operands = [0, 1, 2, 3].map(|at| random(F32, shapes[at], at as u64 + 1));
        let [x, w, bias, past] = operands.each_ref().map(reader);
        let sample = |at: &[usize], later: usize| match at[2] + later {
            time if time < history => past(&[at[0], at[1], time]),
            time => x(&[at[0], at[1], time - history]),
        };
        let y = indices(shapes[0]).map(|at| {
            let sum = bias(&[at[1]]) + (0..taps).map(|tap| w(&[at[1], 0, tap]) * sample(&at, tap * dilation)).sum::<f64>();
            sum / (1.0 + (-sum).exp())
        });
        let want = [tensor(F32, shapes[0], y), tensor(F32, shapes[3], indices(shapes[3]).map(|at| sample(&at, length)))];
        let case = operands.iter().fold(Case::new("CausalConvWithState"), Case::input);
        case.attr("dilation", dilation).attr("activation", "silu").check(&want);
    }

    /// The longest sequence takes several passes.
    #[test]
    fn linear_attention(
        rule in select(vec!["linear", "gated", "delta", "gated_delta"]),
        (tokens, rows) in select(vec![(0, 2), (1, 3), (5, 4), (300, 64)]),
        (heads, queries, columns) in (1..3usize, 1..3usize, 1..4usize),
    ) {
        let small = |shape: &[usize], seed: u64, shift: f64| {
            tensor(F32, shape, random(F32, shape, seed).to_f64().into_iter().map(|value| (value + shift) / 8.0))
        };
        let state_shape = [1, heads, rows, columns];
        let [q, k, v, past, decay, beta] = [
            small(&[1, tokens, heads * queries * rows], 1, 0.0),
            small(&[1, tokens, heads * rows], 2, 0.0),
            random(F32, &[1, tokens, heads * columns], 3),
            random(F32, &state_shape, 4),
            small(&[1, tokens, heads * rows], 5, -1.0),
            small(&[1, tokens, heads], 6, 1.0),
        ];
        let case = Case::new("LinearAttention").input(&q).input(&k).input(&v).input(&past);
        let case = if rule.contains("gated") { case.input(&decay) } else { case.skip() };
        let case = if rule.contains("delta") { case.input(&beta) } else { case };
        let ([q, k, v, decay, beta], mut state) = ([q, k, v, decay, beta].map(|one| one.to_f64()), past.to_f64());
        let (mut y, mut trace) = (vec![0.0; tokens * heads * queries * columns], Vec::new());
        for token in 0..tokens {
            for (head, column) in (0..heads).flat_map(|head| (0..columns).map(move |column| (head, column))) {
                let (at, cell) = (token * heads + head, |row: usize| (head * rows + row) * columns + column);
                let dot = |state: &[f64], with: &[f64]| (0..rows).map(|row| state[cell(row)] * with[row]).sum::<f64>();
                for row in (0..rows).filter(|_| rule.contains("gated")) {
                    state[cell(row)] *= decay[at * rows + row].exp();
                }
                let value = v[at * columns + column];
                let update = if rule.contains("delta") { beta[at] * (value - dot(&state, &k[at * rows..])) } else { value };
                (0..rows).for_each(|row| state[cell(row)] += k[at * rows + row] * update);
                for query in at * queries..(at + 1) * queries {
                    y[query * columns + column] = dot(&state, &q[query * rows..]) / (rows as f64).sqrt();
                }
            }
            trace.extend(&state);
        }
        case.attr("update_rule", rule).attr("q_num_heads", heads * queries).attr("kv_num_heads", heads).check(&[
            tensor(F32, &[1, tokens, heads * queries * columns], y),
            tensor(F32, &state_shape, state),
            tensor(F32, &[1, tokens, heads, rows, columns], trace),
        ]);
    }
}
