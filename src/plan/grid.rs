//! Fits a dispatch's workgroups into the device's limits.

use crate::{
    Result,
    module::{SizeValues, Workgroups},
};

pub(super) struct FittedGrid {
    pub groups: [u32; 3],
    /// How many of them have work, where they were a line.
    pub line: u32,
}

pub(super) fn fit(grid: Workgroups, values: &SizeValues, limits: [u32; 3]) -> Result<FittedGrid> {
    match grid {
        Workgroups::Line { count, indices_each, may_wrap } => {
            let line: u64 = values.count(count)?;
            let rows = line.div_ceil(limits[0].max(1).into()).max(1);
            let width = line.div_ceil(rows);
            let indices = u64::from(indices_each.max(1)).saturating_mul(width.saturating_mul(rows));
            ensure!(
                rows <= limits[1].into() && indices <= u32::MAX.into(),
                Limit,
                "{line} workgroups are past what 32-bit indices reach"
            );
            ensure!(
                rows == 1 || may_wrap,
                Limit,
                "its workgroups are past the target's {}; only a template that uses THREAD_INDEX or GROUP_INDEX, in \
                 place of GLSL's own variables, can have more",
                limits[0]
            );
            Ok(FittedGrid { groups: [width as u32, rows as u32, 1], line: line as u32 })
        }
        Workgroups::Exactly([x, y, z]) => {
            let counts: [u64; 3] = [values.count(x)?, values.count(y)?, values.count(z)?];
            let fits = counts.iter().zip(limits).all(|(&count, limit)| count <= limit.into());
            ensure!(fits, Limit, "{counts:?} workgroups are past {limits:?}; one number in `groups` is wrapped to fit");
            Ok(FittedGrid { groups: counts.map(|count| count as u32), line: 0 })
        }
    }
}
