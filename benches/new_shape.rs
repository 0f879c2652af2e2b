//! What a new length costs a session once its pipelines exist: `cargo bench --bench new_shape -- MODEL.onnx`.
//!
//! The model is a text encoder, whose inputs are all `i64[batch,length]`.

use std::{
    env,
    error::Error,
    time::{Duration, Instant},
};

use kernsmith::{Options, Precision, Session, Tensor};

const LIMIT: Duration = Duration::from_millis(50);

fn main() -> Result<(), Box<dyn Error>> {
    let path = env::args().skip(1).find(|word| !word.starts_with("--")).ok_or("name a model after `--`")?;
    let mut worst = Duration::ZERO;
    for precision in [Precision::Original, Precision::F16] {
        let session = Session::options().compile(Options::new().precision(precision)).open(&path)?;
        let time = |length: usize| -> kernsmith::Result<Duration> {
            let ones = Tensor::new([1, length], &vec![1i64; length])?;
            let start = Instant::now();
            session.run(session.inputs().iter().map(|input| (&input.name, &ones)))?;
            Ok(start.elapsed())
        };
        // Each length that is timed lies between two that have built their pipelines.
        (33..=65).step_by(4).try_for_each(|length| time(length).map(drop))?;
        let extra = |length| Ok(time(length)?.saturating_sub(time(length)?));
        let mut times = (35..65).step_by(4).map(extra).collect::<kernsmith::Result<Vec<_>>>()?;
        times.sort();
        let (median, slowest) = (times[times.len() / 2], times[times.len() - 1]);
        println!("{precision:?}: a new length adds a median of {median:.1?}, and at most {slowest:.1?}");
        worst = worst.max(median);
    }
    if worst < LIMIT { Ok(()) } else { Err(format!("that is over {LIMIT:?}").into()) }
}
