//! Codes of a few bits, packed into bytes and words.

use super::weights::Dequantized;
use crate::{
    DType, Result,
    build::rules::{Args, Builder, Rules, around, axis, dims, product, sizes},
    ir::{Attrs, Size, ValueId, attrs},
};

pub(super) const RULES: Rules = &[("dequantize_packed", dequantize_packed), ("pack", pack), ("unpack", unpack)];

fn dequantize_packed(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, given) = (args.input(0)?, args.text("format")?);
    let Some(format) = given.strip_prefix("gguf:") else {
        bail!(Unsupported, "the format is {given:?}, and only those that start with `gguf:` are supported");
    };
    let shape = sizes(args.ints("shape").unwrap_or_default())?;
    let y = b.op("ks.DecodeBlocks", &[x], attrs! { format: format })?;
    let &[blocks, count] = b.fixed_shape(y) else { bail!(Invalid, "the blocks decode to {}", b[y].ty) };
    let fits = shape.last().is_some_and(|last| last.is_multiple_of(count));
    ensure!(fits, Invalid, "the last axis of {shape:?} is not whole blocks of {count}");
    ensure!(blocks == product(&shape) / count, Invalid, "{} is not the blocks of {shape:?} in {format}", b[x].ty);
    let y = b.cast(y, DType::from_onnx(args.int("output_dtype")?)?)?;
    let y = b.reshape(y, &shape)?;
    b.note_dequantized(y, Dequantized::Blocks { bytes: x, format: format.to_owned() });
    Ok(vec![y])
}

/// `group` digits in base `radix` form a number of `width` bits.
struct Coding {
    radix: usize,
    group: usize,
    width: usize,
}

impl Coding {
    fn new(args: &Args) -> Result<Coding> {
        let (radix, group) = match (args.int("bits").ok(), args.int("radix").ok(), args.int("group_size").ok()) {
            (Some(bits @ 1..=8), None, None) => (1 << bits, 1),
            (None, Some(radix @ 2..=256), Some(group @ 1..=62)) => (radix, group),
            _ => bail!(Invalid, "it needs `bits` from 1 to 8, or else `radix` from 2 to 256 and `group_size`"),
        };
        let numbers = radix.checked_pow(group as u32).ok_or_else(|| error!(Invalid, "{radix}^{group} is past 2^63"))?;
        Ok(Coding { radix: radix as usize, group: group as usize, width: (numbers - 1).ilog2() as usize + 1 })
    }

    fn words(&self, digits: Size, word: DType) -> Size {
        (digits.div_ceil(self.group) * self.width).div_ceil(8 * word.size())
    }

    /// The kernel `op` along `axis`, which gets `count` elements.
    fn apply(&self, b: &mut Builder, op: &str, x: ValueId, axis: usize, count: Size, more: Attrs) -> Result<ValueId> {
        let mut shape = b.dims(x).to_vec();
        let lines = b.reshape(x, &around(b.dims(x), axis..axis + 1))?;
        let own = attrs! { radix: self.radix, group: self.group, width: self.width, count: count };
        let y = b.op(op, &[lines], own.into_iter().chain(more).collect())?;
        shape[axis] = count;
        b.reshape(y, &shape)
    }
}

fn pack(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, coding, word) = (args.input(0)?, Coding::new(args)?, DType::from_onnx(args.int("output_type")?)?);
    let axis = axis(args.int("axis")?, b.rank(x))?;
    let words = coding.words(b.dims(x)[axis], word);
    Ok(vec![coding.apply(b, "ks.Pack", x, axis, words, attrs! { to: word })?])
}

fn unpack(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (x, coding) = (args.input(0)?, Coding::new(args)?);
    let axis = axis(args.int("axis")?, b.rank(x))?;
    let [count] = dims(b.sizes(args.input(1)?)?)?[..] else {
        bail!(Invalid, "the count {} is not one element", b[args.input(1)?].ty);
    };
    let words = coding.words(count, b.dtype(x));
    ensure!(b.dims(x)[axis] == words, Invalid, "{count} codes take {words} words, unlike axis {axis} of {}", b[x].ty);
    Ok(vec![coding.apply(b, "ks.Unpack", x, axis, count, attrs! {})?])
}
