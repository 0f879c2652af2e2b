//! ONNX Runtime's GroupQueryAttention, MultiHeadAttention and RotaryEmbedding.

use kernsmith::{
    DType::{F32, I32, I64},
    ErrorKind, Options, Tensor,
};

use super::attention::reader;
use crate::harness::{Case, LEAST, indices, random, tensor};

const HEADS: usize = 4;
const KEY_HEADS: usize = 2;
const DEPTH: usize = 8;
/// Half of each head's channels turn.
const PAIRS: usize = 2;

fn tables() -> [Tensor; 2] {
    [7, 8].map(|seed| random(F32, &[310, PAIRS], seed))
}

fn turned(head: &[f64], position: usize, is_interleaved: bool) -> Vec<f64> {
    let ([cos, sin], mut result) = (tables().each_ref().map(reader), head.to_vec());
    for pair in 0..PAIRS {
        let [a, b] = if is_interleaved { [2 * pair, 2 * pair + 1] } else { [pair, pair + PAIRS] };
        let (cos, sin) = (cos(&[position, pair]), sin(&[position, pair]));
        (result[a], result[b]) = (head[a] * cos - head[b] * sin, head[b] * cos + head[a] * sin);
    }
    result
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Two sequences, which have `lengths` keys with their `tokens` new ones, in a cache of `capacity` that had `past` rows.
fn check_grouped(tokens: usize, lengths: [usize; 2], [past, capacity]: [usize; 2], window: usize) {
    let all = HEADS + 2 * KEY_HEADS;
    let (packed, total) = (random(F32, &[2, tokens, all * DEPTH], 1), lengths[0]);
    let pasts = [2, 3].map(|seed| random(F32, &[2, KEY_HEADS, past, DEPTH], seed));
    let (bias, sinks, gain) =
        (random(F32, &[2, 1, tokens, total], 4), random(F32, &[HEADS], 5), random(F32, &[DEPTH], 6));

    let new = |batch: usize, token: usize, head: usize| {
        let mut row = packed.to_f64()[((batch * tokens + token) * all + head) * DEPTH..][..DEPTH].to_vec();
        if head < HEADS + KEY_HEADS {
            let scale = (dot(&row, &row) / DEPTH as f64 + 1e-6).sqrt().recip();
            row = row.iter().zip(gain.to_f64()).map(|(x, gain)| x * scale * gain).collect();
            row = turned(&row, lengths[batch] - tokens + token, false);
        }
        row
    };
    let shape = [2, KEY_HEADS, capacity, DEPTH];
    let presents = [0, 1].map(|which| {
        let old = reader(&pasts[which]);
        let element = |index: Vec<usize>| match (index[2] + tokens).checked_sub(lengths[index[0]]) {
            Some(token) if token < tokens => new(index[0], token, HEADS + which * KEY_HEADS + index[1])[index[3]],
            Some(_) if past < capacity => 0.0,
            _ => old(&index),
        };
        tensor(F32, &shape, indices(&shape).map(element))
    });
    let ([keys, values], added) = (presents.each_ref().map(Tensor::to_f64), reader(&bias));
    let results = indices(&[2, tokens, HEADS]).flat_map(|index| {
        let [batch, token, head] = index[..] else { unreachable!() };
        let (query, end) = (new(batch, token, head), lengths[batch] - tokens + token + 1);
        let (mut sums, mut total) = ([0.0; DEPTH], sinks.to_f64()[head].exp());
        for key in end.saturating_sub(window)..end {
            let row = ((batch * KEY_HEADS + head / 2) * capacity + key) * DEPTH;
            let score = 2.0 * (dot(&query, &keys[row..]) / (DEPTH as f64).sqrt() / 2.0).tanh();
            let weight = (score + added(&[batch, 0, token, key])).exp();
            sums.iter_mut().zip(&values[row..]).for_each(|(sum, value)| *sum += weight * value);
            total += weight;
        }
        sums.map(|sum| sum / total)
    });
    let y = tensor(F32, &[2, tokens, HEADS * DEPTH], results);

    let [cos, sin] = tables();
    let case = Case::new("com.microsoft.GroupQueryAttention").attr("num_heads", HEADS).attr("kv_num_heads", KEY_HEADS);
    let case = case.attr("do_rotary", 1).attr("local_window_size", window).attr("softcap", 2.0);
    let case = case.input(&packed).skip().skip().input(&pasts[0]).input(&pasts[1]);
    let case = case.input(&tensor(I32, &[2], lengths.map(|length| length as f64 - 1.0)));
    let case = case.constant(&tensor(I32, &[], [total as f64])).constant(&cos).constant(&sin).skip();
    let case = case.input(&bias).constant(&sinks).skip().skip().constant(&gain).constant(&gain);
    case.check(&[[y].as_slice(), &presents].concat());
}

#[test]
fn a_step_writes_each_sequence_at_its_own_length() {
    check_grouped(1, [290, 3], [300, 300], 200);
}

#[test]
fn a_prompt_grows_its_past() {
    check_grouped(9, [13, 11], [4, 13], 6);
}

#[test]
fn what_is_not_implemented_is_refused() {
    let (x, one) = (random(F32, &[1, 1, 8 * DEPTH], 1), tensor(I32, &[1], [1.0]));
    let case = Case::new("com.microsoft.GroupQueryAttention").attr("num_heads", HEADS).attr("kv_num_heads", KEY_HEADS);
    let case = case.input(&x).skip().skip().skip().skip().input(&one).constant(&one);
    let with_scale = (7..12).fold(case.clone(), |case, _| case.skip()).input(&x);
    for (case, words) in [(case.attr("k_quant_type", "PER_TENSOR"), "k_quant_type"), (with_scale, "quantised cache")] {
        let error = case.run(&LEAST, Options::new(), 1).unwrap_err();
        assert!(error.kind() == ErrorKind::Unsupported && error.to_string().contains(words), "{error:?}");
    }
}

#[test]
fn cached_keys_of_multi_head_attention_take_no_bias() {
    let (q, bias) = (random(F32, &[2, 3, DEPTH], 1), random(F32, &[3 * DEPTH], 2));
    let ([k, v], lengths) = ([3, 4].map(|seed| random(F32, &[2, 1, 5, DEPTH], seed)), [5, 2]);
    let (queries, keys, values) = (q.to_f64(), k.to_f64(), v.to_f64());
    let results = queries.chunks(DEPTH).enumerate().flat_map(|(row, query)| {
        let query = Vec::from_iter(query.iter().zip(bias.to_f64()).map(|(x, bias)| x + bias));
        let seen = Vec::from_iter((0..lengths[row / 3]).map(|key| (row / 3 * 5 + key) * DEPTH));
        let weights = Vec::from_iter(seen.iter().map(|&at| (0.3 * dot(&query, &keys[at..])).exp()));
        let column = |channel: usize| Vec::from_iter(seen.iter().map(|at| values[at + channel]));
        Vec::from_iter((0..DEPTH).map(|channel| dot(&weights, &column(channel)) / weights.iter().sum::<f64>()))
    });
    let case = Case::new("com.microsoft.MultiHeadAttention").attr("num_heads", 1).attr("scale", 0.3);
    let case =
        case.input(&q).input(&k).input(&v).constant(&bias).input(&tensor(I32, &[2], lengths.map(|it| it as f64)));
    case.check(&[tensor(F32, &[2, 3, DEPTH], results)]);
}

#[test]
fn one_position_of_a_rotary_embedding_is_the_first_tokens() {
    let (x, [cos, sin]) = (random(F32, &[2, 3, 4 * PAIRS], 1), tables());
    let elements = x.to_f64();
    let results = elements.chunks(2 * PAIRS).enumerate().flat_map(|(head, row)| turned(row, 5 + head / 2 % 3, true));
    let case = Case::new("com.microsoft.RotaryEmbedding").attr("interleaved", 1);
    let case = case.input(&x).input(&tensor(I64, &[1], [5.0])).constant(&cos).constant(&sin);
    case.check(&[tensor(F32, x.shape(), results)]);
}
