use super::*;
use crate::{ErrorKind, module::testing::*};

fn sample() -> Vec<u8> {
    let mut module = module([diamond("main", 5)]);
    module.kernels.truncate(1);
    module.weights.insert(1, weight([]));
    module.to_bytes()
}

/// The file with its index edited, and its checksum made right again.
pub(crate) fn with_index(file: &[u8], edit: impl Fn(&str) -> String) -> Vec<u8> {
    let (old, mut inflater) = read_header(file).unwrap();
    let index = edit(str::from_utf8(&inflater.inflate(old).unwrap()).unwrap()).into_bytes();
    let index = if inflater.room.is_some() { deflate(&index).unwrap() } else { index };
    let sections = &file[aligned(HEADER_LEN + old.len())..];
    let start = aligned(HEADER_LEN + index.len());
    let fields = [&file[..16], &to_field(start + sections.len()), &to_field(index.len())].concat();
    let mut edited = [&fields[..], checksum(&fields, &index).as_bytes(), &index].concat();
    edited.resize(start, 0);
    [&edited, sections].concat()
}

fn refusal(file: Vec<u8>) -> String {
    Module::from_bytes(file).unwrap_err().to_string()
}

#[test]
fn a_saved_module_opens_as_it_was_with_aligned_weights() {
    let mut saved = module([diamond("main", 5), lookup()]);
    saved.weights.push(weight(0..300_000));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a module.ksm");
    saved.save(&path).unwrap();

    let opened = Module::open(&path).unwrap();
    assert_eq!(opened.to_bytes(), saved.to_bytes());
    assert_eq!(opened.to_bytes(), std::fs::read(&path).unwrap());
    assert_eq!(opened.programs[0].functions[1].commands, saved.programs[0].functions[1].commands);
    assert!(opened.weights.iter().all(|weight| weight.bytes.as_ptr().addr() % ALIGNMENT as usize == 0));
    assert_eq!(opened.functions().next().unwrap().to_string(), "main(x: i32[5]) -> (y: i32[5])");
}

#[test]
fn any_cut_and_any_changed_byte_is_refused() {
    let file = sample();
    Module::from_bytes(file.clone()).unwrap();
    for at in 0..file.len() {
        assert!(at == 0 || refusal(file[..at].to_vec()).contains("cut short"), "cut at {at}");
        let mut changed = file.clone();
        changed[at] ^= 1 << (at % 8);
        assert!(Module::from_bytes(changed).is_err(), "change at {at}");
    }
    assert!(refusal([&file[..], &[0]].concat()).contains("where its header says"));
}

#[test]
fn other_files_and_newer_versions_are_named() {
    assert!(refusal(Vec::new()).contains("not a kernsmith module"));
    assert!(refusal(b"<!DOCTYPE html>".to_vec()).contains("not a kernsmith module"));
    let mut newer = sample();
    newer[8] += 1;
    let error = Module::from_bytes(newer).unwrap_err();
    assert!(error.kind() == ErrorKind::Unsupported && error.to_string().contains("version 3, which is newer"));
}

#[test]
fn a_right_checksum_does_not_excuse_a_wrong_index() {
    let file = sample();
    Module::from_bytes(with_index(&file, |index| format!("{index} "))).unwrap();
    let replaced = |old: &str, new: &str| refusal(with_index(&file, |index| index.replacen(old, new, 1)));
    assert!(replaced(r#"{"len":256,"#, &format!(r#"{{"len":{},"#, u64::MAX)).contains("past the end of the file"));
    assert!(replaced("[1024]", &format!("[{}]", u64::MAX)).contains("the limit is"));
    assert!(replaced("i32[5]", "i32[99999999,99999999]").contains("past the limit"));
    assert!(replaced(r#""kernel":0"#, r#""kernel":7"#).contains("no kernel 7"));
    assert!(replaced(r#""kernels":"#, &format!(r#""kernels":{}"#, "[".repeat(100_000))).contains("malformed"));
}

/// A change to what is written needs a new version, and a new version needs a fixture.
#[test]
fn the_fixture_of_this_version_is_written_back_as_it_is() {
    let path = format!("{}/tests/fixtures/modules/v{VERSION}.ksm", env!("CARGO_MANIFEST_DIR"));
    let Ok(fixture) = std::fs::read(&path) else {
        free_module([diamond("diamond", 3), lookup()], [blend(4, 10)]).save(&path).unwrap();
        panic!("{path} was missing, and is now written; commit it, and use it in tests/suite/modules.rs");
    };
    // Another release of zlib may deflate otherwise.
    let index = |file: &[u8]| {
        let (index, mut inflater) = read_header(file).unwrap();
        let mut index: serde_json::Value = serde_json::from_slice(&inflater.inflate(index).unwrap()).unwrap();
        index["kernels"].as_array_mut().unwrap().iter_mut().for_each(|kernel| _ = kernel["code"].take());
        index
    };
    assert_eq!(
        index(&Module::from_bytes(fixture.clone()).unwrap().to_bytes()),
        index(&fixture),
        "the format has changed"
    );
}
