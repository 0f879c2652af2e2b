//! `.npy`, `.npz` and `.pb` files. tests/fixtures/files/make.py wrote those read here, with NumPy and ONNX.

use std::{fs, path::PathBuf};

use kernsmith::{DType, Tensor, npz};

fn fixture(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/fixtures/files", name].iter().collect()
}

fn counting() -> Tensor {
    Tensor::new([2, 3, 4], &(0..24).collect::<Vec<i16>>()).unwrap()
}

#[test]
fn every_type_is_read_from_a_compressed_archive() {
    let tensors = npz::read(fixture("types.npz")).unwrap();
    assert_eq!(tensors.len(), 13);
    for (name, tensor) in tensors {
        let most = if tensor.dtype() == DType::Bool { 1 } else { 23 };
        assert_eq!((tensor.dtype(), tensor.shape()), (name.parse().unwrap(), &[2, 3, 4][..]));
        assert_eq!(tensor.to_f64(), (0..24).map(|value| f64::from(value.min(most))).collect::<Vec<_>>(), "{name}");
    }
}

#[test]
fn every_layout_gives_the_same_tensor() {
    let tensors: Vec<Tensor> = npz::read(fixture("layouts.npz")).unwrap().into_iter().map(|entry| entry.1).collect();
    let (scalar, empty) = (Tensor::new([], &[2.5f32]).unwrap(), Tensor::new::<f32>([0, 3], &[]).unwrap());
    assert_eq!(tensors, [counting(), counting(), counting(), scalar, empty]);
    assert_eq!(Tensor::open(fixture("counting.npy")).unwrap(), counting());
    assert_eq!(Tensor::open(fixture("counting.pb")).unwrap(), counting());
}

#[test]
fn what_is_written_is_read_back_under_any_name() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.npz");
    let mut tensors = [npz::read(fixture("types.npz")).unwrap(), npz::read(fixture("layouts.npz")).unwrap()].concat();
    tensors.extend(["", "../up", "/a\\b/", "x.npy", "é\n\"名\""].map(|name| (name.to_string(), counting())));
    npz::write(&path, tensors.iter().map(|(name, tensor)| (name, tensor))).unwrap();
    assert_eq!(npz::read(&path).unwrap(), tensors);

    let failure = npz::write(&path, [("a", &counting()), ("a", &counting())]).unwrap_err();
    assert_eq!(failure.to_string(), "two tensors are named \"a\"");
    assert_eq!(npz::read(&path).unwrap(), tensors);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_damaged_archive_never_gives_other_numbers() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("damaged.npz");
    npz::write(&path, [("x", &counting())]).unwrap();
    let whole = fs::read(&path).unwrap();
    for at in 0..whole.len() {
        fs::write(&path, &whole[..at]).unwrap();
        assert!(npz::read(&path).is_err(), "cut at {at}");
        let mut changed = whole.clone();
        changed[at] ^= 0x55;
        fs::write(&path, changed).unwrap();
        assert!(npz::read(&path).iter().flatten().all(|entry| entry.1 == counting()), "changed at {at}");
    }
}

#[test]
fn a_header_that_cannot_be_used_is_explained() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.npy");
    let cases = [
        ("'<f4'", "(1000000, 1000000)", "the array is truncated"),
        ("'<f4'", "(4294967296, 4294967296)", "past the limit"),
        ("'<f4'", "(-1,)", "the header is damaged"),
        ("'|O'", "(1,)", "Python objects"),
        ("'<U3'", "(1,)", "strings"),
        ("[('a', '<f4')]", "(1,)", "records"),
    ];
    for (descr, shape, words) in cases {
        let header = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}\n");
        fs::write(&path, [b"\x93NUMPY\x01\0", &[header.len() as u8, 0][..], header.as_bytes()].concat()).unwrap();
        let message = Tensor::open(&path).unwrap_err().to_string();
        assert!(message.contains("x.npy: ") && message.contains(words), "{message}");
    }
    fs::write(&path, [&b"\x93NUMPY\x02\0"[..], &u32::MAX.to_le_bytes()].concat()).unwrap();
    assert!(Tensor::open(&path).unwrap_err().to_string().contains("the limit is 10000"));
}
