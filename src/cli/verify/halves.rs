//! `kernsmith verify --against-f32`: compares a model in half precision with itself in f32.

use super::{Judge, compare::ToleranceArgs};
use crate::{Precision, Result, cli::load::LoadArgs};

/// The relative error that passes, unless a tolerance is given.
const NORM: f64 = 2e-2;

pub(super) fn against_f32(load: &LoadArgs, tolerance: &ToleranceArgs, judge: &mut Judge) -> Result<()> {
    let (model, (device, compiler, options, inputs)) = (load.model()?, load.parts()?);
    let options = options.with_shapes_of(&model, &inputs);
    ensure!(options.functions().nth(1).is_none(), Invalid, "--against-f32 takes one value for each dimension");
    let run = |precision: Precision| {
        let compiled = compiler.compile(&model, &options.clone().precision(precision))?;
        device.load(compiled.module())?.run(&inputs)
    };
    let (want, got) = (run(Precision::Original)?, run(Precision::F16)?);

    let mut problems = Vec::new();
    for (name, want) in &want {
        let problem = judge.judge(&got, name, want, &tolerance.or_norm(NORM))?;
        problems.extend(problem.map(|problem| format!("\n  {name:?} {problem}")));
    }
    ensure!(problems.is_empty(), Data, "no tensor overflows f16, but its rounding is too much:{}", problems.concat());
    Ok(())
}
