//! `Decoder`, against the same model run on a whole sequence at once.

mod models;
mod sampling;

use std::{fmt::Debug, fs, sync::LazyLock};

use kernsmith::{
    Compiler,
    DType::{F32, I64},
    Decoder, ErrorKind, Module, Options, Precision, Result, Sampling, Session, Tensor,
};
use serde_json::{Value, json};

use self::models::{DEPTH, Form, KEY_HEADS, LAYERS, POSITIONS, WORDS, graph};
use crate::harness::{DEVICE, FULL, LEAST, LOG, assert_close, model, tensor};

/// Its context is as long as its tables.
static GROUPED: LazyLock<Module> = LazyLock::new(|| compile(&FULL, &graph(Form::Grouped), None).unwrap());

fn compile(compiler: &Compiler, graph: &Value, context: Option<usize>) -> Result<Module> {
    Ok(compiler.compile(&model(graph), &Options::new().decoder(context))?.into_module())
}

fn grouped() -> Decoder {
    Decoder::load(&DEVICE, &GROUPED, None).unwrap()
}

fn some_tokens(count: usize) -> Vec<u32> {
    (0..count).map(|index| (index * index * 7 + 3) as u32 % WORDS as u32).collect()
}

/// The logits after each of `tokens`, from a session with no past.
fn all_logits(form: Form, tokens: &[u32]) -> Vec<Tensor> {
    let row = |values: Vec<f64>| tensor(I64, &[1, tokens.len()], values);
    let mut inputs = vec![
        ("input_ids".to_owned(), row(tokens.iter().map(|&token| token.into()).collect())),
        ("attention_mask".to_owned(), row(vec![1.0; tokens.len()])),
    ];
    if matches!(form, Form::WrittenOut | Form::MultiHead) {
        inputs.push(("position_ids".to_owned(), row((0..tokens.len()).map(|position| position as f64).collect())));
    }
    let pasts = (0..LAYERS).flat_map(|layer| ["key", "value"].map(|part| format!("past.{layer}.{part}")));
    inputs.extend(pasts.map(|name| (name, tensor(F32, &[1, KEY_HEADS, 0, DEPTH], []))));
    let session = Session::options().device(DEVICE.clone()).open_bytes(graph(form).to_string()).unwrap();
    let logits = session.run(inputs).unwrap()["logits"].to_f64();
    logits.chunks(WORDS).map(|row| tensor(F32, &[WORDS], row.iter().copied())).collect()
}

fn fed(decoder: &mut Decoder, tokens: &[u32]) -> Tensor {
    Tensor::new([WORDS], &decoder.feed(tokens).unwrap()).unwrap()
}

fn generated(decoder: &mut Decoder, count: usize, sampling: &Sampling) -> Vec<u32> {
    decoder.generate(count, sampling).collect::<Result<_>>().unwrap()
}

fn likeliest(logits: &Tensor) -> u32 {
    let logits = logits.to_f64();
    (0..logits.len()).max_by(|&a, &b| logits[a].total_cmp(&logits[b])).unwrap() as u32
}

#[track_caller]
fn assert_error<T: Debug>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "expected {words:?} in {error:?}");
}

/// Feeds pieces of these lengths, which fill the context.
fn check_pieces(mut decoder: Decoder, form: Form, pieces: &[usize]) {
    let tokens = some_tokens(decoder.context());
    let (want, mut end) = (all_logits(form, &tokens), 0);
    for piece in pieces {
        end += piece;
        assert_close(&fed(&mut decoder, &tokens[end - piece..end]), &want[end - 1]);
    }
    assert_eq!(decoder.tokens(), tokens);
    drop(decoder);
    assert_eq!(LOG.take(), [""; 0]);
}

#[test]
fn a_prompt_in_any_pieces_gives_the_logits_of_the_whole() {
    assert_eq!(grouped().context(), POSITIONS);
    // The last pieces are padded past the cache's end, and so start earlier.
    for pieces in [&[44][..], &[1, 1, 2, 20, 13, 4, 3]] {
        check_pieces(grouped(), Form::Grouped, pieces);
    }
}

#[test]
fn a_cache_that_the_model_concatenates_is_updated_in_place() {
    for (form, compiler) in [(Form::WrittenOut, &LEAST), (Form::MultiHead, &FULL), (Form::Unrecognised, &FULL)] {
        let compiled =
            compiler.compile(&model(&graph(form)), &Options::new().decoder(Some(14)).keep_sources()).unwrap();
        assert!(!compiled.plan().contains("ks.Duplicate"), "{form:?} copies its cache");
        assert_eq!(compiled.plan().contains("ks.LatestRows"), form == Form::Unrecognised, "{form:?}");
        check_pieces(Decoder::load(&DEVICE, compiled.module(), None).unwrap(), form, &[1, 7, 1, 5]);
    }
}

#[test]
fn half_precision_halves_the_cache() {
    let options = Options::new().decoder(Some(8)).precision(Precision::F16);
    let module = LEAST.compile(&model(&graph(Form::Grouped)), &options).unwrap().into_module();
    let step = module.functions().next().unwrap().to_string();
    assert!(step.contains("past.1.key: f16[1,2,8,8]"), "{step}");
    let tokens = some_tokens(6);
    let got = fed(&mut Decoder::load(&DEVICE, &module, None).unwrap(), &tokens).to_f64();
    let want = fed(&mut grouped(), &tokens).to_f64();
    assert!(got.iter().zip(&want).all(|(got, want)| (got - want).abs() < 0.03), "{got:?} against {want:?}");
}

#[test]
fn generated_tokens_count_as_fed_wherever_the_iterator_is_left() {
    let (mut decoder, greedy) = (grouped(), Sampling::greedy());
    decoder.feed(&some_tokens(3)).unwrap();
    let first = generated(&mut decoder, 5, &greedy);
    // A step beyond the second is on the device when these are dropped.
    assert_eq!(decoder.generate(9, &greedy).take(2).count(), 2);
    assert_eq!(decoder.generate(9, &greedy).take(2).count(), 2);
    let (last, tokens) = (fed(&mut decoder, &[7]), decoder.tokens().to_vec());
    assert_eq!((&tokens[3..8], tokens.len()), (&first[..], 13));

    // The session has seen this length.
    let want = all_logits(Form::Grouped, &[&tokens[..], &[0; POSITIONS - 13]].concat());
    assert_eq!(tokens[3..12], Vec::from_iter(want[2..11].iter().map(likeliest)));
    assert_close(&last, &want[12]);

    decoder.rewind(4).unwrap();
    let end = first[1..].iter().position(|&token| token == first[3]).unwrap() + 2;
    assert_eq!(generated(&mut decoder, 9, &greedy.clone().stop([first[3]])), first[1..end]);
    assert_close(&fed(&mut decoder, &[]), &want[2 + end]);
    assert_eq!(decoder.generate(9, &greedy).take(1).count(), 1);
    drop(decoder);
    assert_eq!(LOG.take(), [""; 0]);
}

#[test]
fn bad_input_names_the_limit_and_changes_nothing() {
    let (mut decoder, greedy) = (Decoder::load(&DEVICE, &GROUPED, Some(10)).unwrap(), Sampling::greedy());
    assert_error(decoder.feed(&[]), ErrorKind::Invalid, "fed no token");
    assert_error(decoder.generate(1, &greedy).next().unwrap(), ErrorKind::Invalid, "fed no token");
    let logits = decoder.feed(&some_tokens(7)).unwrap();
    assert_error(decoder.feed(&[1, 50]), ErrorKind::Invalid, "the token 50 is outside the vocabulary of 50");
    assert_error(decoder.feed(&[1; 4]), ErrorKind::Limit, "the context of 10 tokens holds 7");
    assert_error(decoder.rewind(8), ErrorKind::Invalid, "it holds 7 tokens");
    for (sampling, words) in
        [(Sampling::new().temperature(f32::NAN), "temperature"), (Sampling::new().top_p(1.5), "top_p")]
    {
        assert_error(decoder.generate(1, &sampling).next().unwrap(), ErrorKind::Invalid, words);
    }
    assert_eq!(decoder.feed(&[]).unwrap(), logits);

    let mut results = Vec::from_iter(decoder.generate(9, &greedy));
    assert_error(results.pop().unwrap(), ErrorKind::Limit, "the context of 10 tokens");
    assert_eq!((results.len(), decoder.tokens().len()), (3, 10));
    decoder.reset();
    assert_eq!(decoder.feed(&some_tokens(7)).unwrap(), logits);
}

#[test]
fn what_is_no_decoder_is_refused() {
    let refused = |form: Form, change: fn(&mut Value), words: &str| {
        let mut graph = graph(form);
        change(&mut graph);
        let message = compile(&LEAST, &graph, Some(8)).unwrap_err().to_string();
        assert!(message.contains(words), "expected {words:?} in {message:?}");
    };
    refused(Form::Grouped, |graph| graph["inputs"]["pixels"] = json!("f32[1,3]"), "\"pixels\" is no cache");
    refused(Form::Grouped, |graph| graph["outputs"] = json!(["logits"]), "takes 4 caches, and gives 0");
    refused(Form::WrittenOut, |graph| graph["outputs"][1] = json!("past.1.key"), "so it is no cache");
    let without_positions = |graph: &mut Value| {
        graph["inputs"].as_object_mut().unwrap().remove("position_ids");
        graph["constants"]["position_ids"] = json!([[0]]);
    };
    refused(Form::WrittenOut, without_positions, "exported with the input \"position_ids\"");
    assert_error(compile(&LEAST, &graph(Form::Grouped), Some(45)), ErrorKind::Limit, "tables end at 44");
    assert_error(Decoder::load(&DEVICE, &GROUPED, Some(45)), ErrorKind::Limit, "cache holds 44");

    let options = Session::options().device(DEVICE.clone());
    assert_error(options.open_decoder("examples/classifier.json", None), ErrorKind::Invalid, "it is no decoder");
    assert_error(options.open_decoder("examples/embed/model.ksm", None), ErrorKind::Invalid, "gen --decoder");
    assert_error(options.open_decoder("examples/ops", None), ErrorKind::Invalid, "no genai_config.json");
}

#[test]
fn a_folder_becomes_a_module_that_runs_and_is_timed() {
    let folder = tempfile::tempdir().unwrap();
    let (config, module) = (
        json!({ "model": { "context_length": 6, "decoder": { "filename": "own.json" } } }),
        folder.path().join("out.ksm"),
    );
    fs::write(folder.path().join("genai_config.json"), config.to_string()).unwrap();
    fs::write(folder.path().join("own.json"), graph(Form::Grouped).to_string()).unwrap();
    let mut generate = crate::kernsmith();
    generate
        .args(["gen", "--decoder", "--target", "vulkan1.1", "-o"])
        .arg(&module)
        .arg(folder.path())
        .assert()
        .success();

    let mut decoder = Session::options().device(DEVICE.clone()).open_decoder(&module, None).unwrap();
    assert_eq!((decoder.context(), decoder.vocabulary()), (6, WORDS));
    assert_close(&fed(&mut decoder, &some_tokens(5)), &fed(&mut grouped(), &some_tokens(5)));

    let mut bench = crate::kernsmith();
    bench.args(["bench", "--decoder", "--json", "--seconds", "0", "--prompt", "0", "--profile"]);
    let done = bench.arg(folder.path().join("trace.json")).arg(&module).assert().success();
    let report: Value = serde_json::from_slice(&done.get_output().stdout).unwrap();
    assert!(report["generate"]["tokens"] == 5 && report["generate"]["tokens_per_s"].as_f64() > Some(0.0), "{report}");
    assert!(report["kernels"].to_string().contains("ks.AppendAttention"), "{report}");
}
