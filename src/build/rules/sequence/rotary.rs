//! Rotary position embeddings.

use super::attention::split_heads;
use crate::{
    Result, Tensor,
    build::rules::{Args, Builder, Rules},
    ir::{Size, ValueId, attrs},
};

pub(super) const RULES: Rules = &[("rotary_embedding", rotary_embedding), ("rotary_by_position", rotary_by_position)];

/// The turn of each token's first channels.
pub(super) struct Rotation {
    /// Each broadcasts to `[batch, token, pair]`.
    pub cos_and_sin: [ValueId; 2],
    /// Whether a pair is two neighbours, or has one channel in each half.
    pub is_interleaved: bool,
}

impl Rotation {
    /// By the rows of `tables` at `positions`, which are `[batch, token]`.
    pub fn at(b: &mut Builder, tables: [ValueId; 2], positions: ValueId, is_interleaved: bool) -> Result<Rotation> {
        let mut rows = |table: ValueId| {
            ensure!(b.rank(table) == 2, Invalid, "{} is no table of angles", b[table].ty);
            b.op("Gather", &[table, positions], attrs! {})
        };
        Ok(Rotation { cos_and_sin: [rows(tables[0])?, rows(tables[1])?], is_interleaved })
    }

    fn channels(&self, b: &Builder) -> Size {
        b.dims(self.cos_and_sin[0]).last().map_or(Size::ZERO, |&pairs| pairs * 2)
    }

    /// Turns `x`, whose last axis has the channels and whose heads are on `head_axis`, which is 1 or 2.
    ///
    /// Each pair (a, b) becomes cos (a, b) + sin (-b, a). The swap is a view, so all of it is elementwise.
    pub fn turn(&self, b: &mut Builder, x: ValueId, head_axis: usize) -> Result<ValueId> {
        let &[batch, second, third, width] = b.dims(x) else { bail!(Invalid, "{} needs three or four axes", b[x].ty) };
        let (turned, pair_axis) = (self.channels(b), if self.is_interleaved { 4 } else { 3 });
        ensure!(turned <= width, Invalid, "{turned} of {width} channels cannot turn");
        let mut paired = [batch, second, third, turned / 2, turned / 2];
        paired[pair_axis] = 2.into();
        let mut per_token = paired;
        (per_token[head_axis], per_token[pair_axis]) = (Size::ONE, Size::ONE);

        let mut spread = |angles: ValueId| {
            let angles = b.cast(angles, b.dtype(x))?;
            let angles = b.broadcast(angles, &[batch, paired[3 - head_axis], turned / 2])?;
            b.reshape(angles, &per_token)
        };
        let (cos, sin) = (spread(self.cos_and_sin[0])?, spread(self.cos_and_sin[1])?);
        let signs = b.add_constant(Tensor::new(&[2, 1][..5 - pair_axis], &[-1f32, 1.0])?);
        let signs = b.cast(signs, b.dtype(x))?;
        // All layers share this.
        let signed_sin = b.op("Mul", &[sin, signs], attrs! {})?;

        let pairs = b.slice(x, 3, 0, turned, 1)?;
        let pairs = b.reshape(pairs, &paired)?;
        let swapped = b.slice(pairs, pair_axis, 1, 2, -1)?;
        let terms = [b.op("Mul", &[pairs, cos], attrs! {})?, b.op("Mul", &[swapped, signed_sin], attrs! {})?];
        let y = b.op("Add", &terms, attrs! {})?;
        let parts = [b.reshape(y, &[batch, second, third, turned])?, b.slice(x, 3, turned, width - turned, 1)?];
        b.op("Concat", &parts, attrs! { axis: 3 })
    }
}

/// The positions of `count` tokens from each of `firsts`, as `[first, token]`.
pub(super) fn positions_from(b: &mut Builder, firsts: ValueId, count: Size) -> Result<ValueId> {
    let firsts = b.reshape(firsts, &[b.numel(firsts), Size::ONE])?;
    if count.is(1) {
        return Ok(firsts);
    }
    let offsets = b.counting(0, count)?;
    let offsets = b.cast(offsets, b.dtype(firsts))?;
    b.op("Add", &[firsts, offsets], attrs! {})
}

fn rotary_embedding(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    let (given, tables, is_interleaved) = (args.input(0)?, [args.input(1)?, args.input(2)?], args.flag("interleaved")?);
    let rotation = match args.optional(3) {
        Some(positions) => Rotation::at(b, tables, positions, is_interleaved)?,
        None => Rotation { cos_and_sin: tables, is_interleaved },
    };
    let x = if b.rank(given) == 3 { split_heads(b, given, args.count("num_heads")?)? } else { given };
    turn_heads(b, args, x, &rotation)
}

/// ONNX Runtime's, in which one position is that of the first token.
fn rotary_by_position(b: &mut Builder, args: &Args) -> Result<Vec<ValueId>> {
    ensure!(args.float("scale")? == 1.0, Unsupported, "a `scale` other than 1 is not implemented");
    let (given, mut positions) = (args.input(0)?, args.input(1)?);
    let (&[_, tokens, _] | &[_, _, tokens, _]) = b.dims(given) else {
        bail!(Invalid, "{} needs three or four axes", b[given].ty)
    };
    if b.rank(positions) < 2 {
        ensure!(b.numel(positions) == 1, Invalid, "{} is not one position, nor [batch, token]", b[positions].ty);
        positions = positions_from(b, positions, tokens)?;
    }
    let rotation = Rotation::at(b, [args.input(2)?, args.input(3)?], positions, args.flag("interleaved")?)?;
    let x = match *b.dims(given) {
        [.., all] if b.rank(given) == 3 && !args.flag("num_heads")? => {
            split_heads(b, given, (all / rotation.channels(b)).fixed().max(1) as usize)?
        }
        [_, _, _] => split_heads(b, given, args.count("num_heads")?)?,
        _ => given,
    };
    turn_heads(b, args, x, &rotation)
}

/// `x` is the node's first input, with an axis for its heads.
fn turn_heads(b: &mut Builder, args: &Args, x: ValueId, rotation: &Rotation) -> Result<Vec<ValueId>> {
    let &[_, second, _, width] = b.dims(x) else { bail!(Invalid, "{} needs three or four axes", b[x].ty) };
    let shape = b.dims(args.input(0)?).to_vec();
    let is_packed = shape.len() == 3;
    let agrees = is_packed || !args.flag("num_heads")? || second == args.int("num_heads")?;
    ensure!(agrees, Invalid, "`num_heads` is not that of {}", b[x].ty);
    let turned = if args.flag("rotary_embedding_dim")? { args.count("rotary_embedding_dim")?.into() } else { width };
    ensure!(turned <= width && turned.is_multiple_of(2), Invalid, "{turned} of {width} elements cannot turn in pairs");
    for angles in rotation.cos_and_sin {
        let fits = b.dims(angles).last().is_some_and(|&pairs| pairs == turned / 2);
        ensure!(fits, Invalid, "{} needs rows of {}", b[angles].ty, turned / 2);
    }
    let y = rotation.turn(b, x, if is_packed { 2 } else { 1 })?;
    Ok(vec![b.reshape(y, &shape)?])
}
