//! The tokens that a decoder draws.

use super::*;

const DRAWS: u64 = 400;

/// How often each token comes first, over many seeds.
fn shares(decoder: &mut Decoder, sampling: &Sampling) -> Vec<f64> {
    let (position, mut shares) = (decoder.tokens().len(), vec![0.0; WORDS]);
    for seed in 0..DRAWS {
        shares[generated(decoder, 1, &sampling.clone().seed(seed << 31))[0] as usize] += 1.0 / DRAWS as f64;
        decoder.rewind(position).unwrap();
    }
    shares
}

fn probabilities(logits: &[f32], temperature: f64, top_k: usize, top_p: f64) -> Vec<f64> {
    let weights = Vec::from_iter(logits.iter().map(|&logit| (f64::from(logit) / temperature).exp()));
    let mut order = Vec::from_iter(0..WORDS);
    order.sort_by(|&a, &b| weights[b].total_cmp(&weights[a]));
    let wanted = top_p * order[..top_k].iter().map(|&token| weights[token]).sum::<f64>();
    let (mut kept, mut total) = (vec![0.0; WORDS], 0.0);
    for &token in &order[..top_k] {
        if total < wanted {
            (kept[token], total) = (weights[token], total + weights[token]);
        }
    }
    kept.into_iter().map(|weight| weight / total).collect()
}

#[test]
fn tokens_are_drawn_as_often_as_they_are_likely() {
    let mut decoder = grouped();
    let logits = decoder.feed(&some_tokens(2)).unwrap();
    for (temperature, top_k, top_p) in [(0.6, WORDS, 1.0), (3.0, 4, 1.0), (2.0, 12, 0.5)] {
        let sampling = Sampling::new().temperature(temperature as f32).top_k(top_k).top_p(top_p as f32);
        for (got, want) in
            shares(&mut decoder, &sampling).into_iter().zip(probabilities(&logits, temperature, top_k, top_p))
        {
            // Four standard deviations, and one draw of a rare token.
            let slack = 4.0 * (want * (1.0 - want) / DRAWS as f64).sqrt() + 1.5 / DRAWS as f64;
            let agrees = if want == 0.0 { got == 0.0 } else { (got - want).abs() <= slack };
            assert!(agrees, "{got} against {want} with {sampling:?}");
        }
    }
}

#[test]
fn a_seed_repeats_its_tokens_however_they_are_asked_for() {
    let (mut decoder, sampling) = (grouped(), Sampling::new().temperature(5.0).seed(3));
    decoder.feed(&[1]).unwrap();
    let mut from_the_start = |counts: &[usize], sampling: &Sampling| {
        decoder.rewind(1).unwrap();
        Vec::from_iter(counts.iter().flat_map(|&count| generated(&mut decoder, count, sampling)))
    };
    let first = from_the_start(&[12], &sampling);
    assert_eq!(from_the_start(&[5, 1, 6], &sampling), first);
    assert_ne!(from_the_start(&[12], &sampling.clone().seed(4)), first);
    let greedy = from_the_start(&[12], &Sampling::greedy());
    assert_eq!(from_the_start(&[12], &sampling.clone().top_k(1)), greedy);
    assert_eq!(from_the_start(&[12], &sampling.top_p(0.0)), greedy);
}
