//! Every gather and scatter sees its data as a matrix, and turns its indices into places: numbers of rows.

use crate::{
    Result, Tensor,
    build::rules::{Builder, axis, numel},
    ir::{Size, ValueId, View, attrs, row_major},
};

pub(crate) struct Places {
    /// The data as `[rows, width]`.
    pub matrix: [Size; 2],
    /// A list of i32.
    pub rows: ValueId,
    /// The shape of what the indices pick.
    pub picked: Vec<Size>,
}

impl Places {
    /// Each index replaces its own position along one axis, and picks a slice of the axes that `indices` lacks.
    pub fn along(b: &mut Builder, data: &[Size], indices: ValueId, axis: usize) -> Result<Places> {
        let own = b.dims(indices).to_vec();
        let fits = own.len() <= data.len() && (0..own.len()).all(|k| k == axis || own[k] <= data[k]);
        ensure!(fits, Invalid, "the indices {} do not fit data of shape {data:?}", b[indices].ty);
        let tuples = b.reshape(indices, &[&own[..], &[Size::ONE]].concat())?;
        let mut strides = row_major(&data[..own.len()]);
        let step = std::mem::take(&mut strides[axis]);
        Places::new(b, data.split_at(own.len()), tuples, strides, &data[axis..=axis], vec![step])
    }

    /// As [`Places::along`], for indices of the data's rank.
    pub fn of_elements(b: &mut Builder, data: ValueId, indices: ValueId, given_axis: i64) -> Result<Places> {
        let shape = b.dims(data).to_vec();
        ensure!(b.rank(indices) == shape.len(), Invalid, "{} and {} differ in rank", b[data].ty, b[indices].ty);
        Places::along(b, &shape, indices, axis(given_axis, shape.len())?)
    }

    /// The last axis of `indices` holds positions along the data's first axes after the `batch` that they share.
    pub fn of_tuples(b: &mut Builder, data: ValueId, indices: ValueId, batch: usize) -> Result<Places> {
        let shape = b.dims(data).to_vec();
        let fits = |&(depth, outer): &(usize, &[Size])| {
            batch <= outer.len() && batch + depth <= shape.len() && outer[..batch] == shape[..batch]
        };
        let tuples = b.dims(indices).split_last().map(|(depth, outer)| (depth.fixed() as usize, outer));
        let Some((depth, outer)) = tuples.filter(fits) else {
            bail!(Invalid, "the indices {} do not fit {} with {batch} batch axes", b[indices].ty, b[data].ty);
        };
        let mut strides = row_major(&shape[..batch + depth]);
        let steps = strides.split_off(batch);
        strides.resize(outer.len(), Size::ZERO);
        Places::new(b, shape.split_at(batch + depth), indices, strides, &shape[batch..batch + depth], steps)
    }

    /// A place is a tuple's own position times `strides`, plus its indices, each below its limit, times `steps`.
    fn new(
        b: &mut Builder,
        (addressed, slice): (&[Size], &[Size]),
        tuples: ValueId,
        strides: Vec<Size>,
        limits: &[Size],
        steps: Vec<Size>,
    ) -> Result<Places> {
        let (matrix, outer) = ([numel(addressed), numel(slice)], b.dims(tuples)[..strides.len()].to_vec());
        ensure!(matrix[0] < 1u32 << 31, Limit, "data of {} rows is past the limit of 2^31", matrix[0]);
        let count = numel(&outer);
        let is_known = b.is_known(tuples) && !matrix[0].is_symbolic();
        let rows = if is_known && count <= b.fixed_len(b.base(tuples)).max(1 << 20) {
            let (own, count) = (View::new(&outer, &strides, 0), count.fixed() as usize);
            let mut rows: Vec<i32> = (0..count).map(|tuple| own.locate(tuple) as i32).collect();
            for (k, index) in b.known(tuples)?.scalars().enumerate() {
                let (size, step) = (limits[k % limits.len()].fixed(), steps[k % limits.len()].fixed());
                let (index, size) = (index.int(), i128::from(size));
                ensure!((-size..size).contains(&index), Invalid, "the index {index} is outside an axis of size {size}");
                rows[k / limits.len()] += (index.rem_euclid(size) as i64 * step) as i32;
            }
            b.add_constant(Tensor::new([count], &rows)?)
        } else {
            ensure!(count == 0 || matrix[0] > 0, Invalid, "no index is in range, as the data is empty");
            b.op("ks.Places", &[tuples], attrs! { strides: strides, limits: limits.to_vec(), steps: steps })?
        };
        Ok(Places { matrix, rows, picked: [&outer[..], slice].concat() })
    }

    pub fn gather(&self, b: &mut Builder, data: ValueId) -> Result<ValueId> {
        let matrix = b.reshape(data, &self.matrix)?;
        let rows = b.op("Gather", &[matrix, self.rows], attrs! {})?;
        b.reshape(rows, &self.picked)
    }
}
