//! The time from saving a template to the verdict of `op check --watch`: `cargo bench --bench watch`.

use std::{
    error::Error,
    fs,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

const PROGRAM: &str = env!("CARGO_BIN_EXE_kernsmith");
const SAVES: usize = 9;
const LIMIT: Duration = Duration::from_secs(1);

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let kernsmith = |words: &str| {
        let mut command = Command::new(PROGRAM);
        // With empty caches, no driver has met these kernels.
        command.args(words.split(' ')).current_dir(&folder).env("XDG_CACHE_HOME", folder.path().join("cache"));
        command
    };
    kernsmith("op new acme.RowScale --ops ops").output()?;
    let template = folder.path().join("ops/row_scale/row_scale.comp");
    let text = fs::read_to_string(&template)?;

    let mut watcher = kernsmith("op check --ops ops --watch").stdout(Stdio::piped()).spawn()?;
    let lines = BufReader::new(watcher.stdout.take().ok_or("no stdout")?).lines().map_while(Result::ok);
    let mut verdicts = lines.filter(|line| line.ends_with(" failed"));
    let mut measure = || {
        verdicts.next().ok_or("the watcher has ended")?;
        let save = |count: usize| -> Result<Duration, Box<dyn Error>> {
            let start = Instant::now();
            // Each save changes the instructions, and none the result.
            fs::write(&template, text.replace("i >= y_LEN", &format!("i >= y_LEN || i == {}u", 1_000_000 + count)))?;
            let verdict = verdicts.next().unwrap_or_default();
            if verdict.starts_with("1 ok") { Ok(start.elapsed()) } else { Err(verdict.into()) }
        };
        (0..SAVES).map(save).collect::<Result<Vec<_>, _>>()
    };
    let times = measure();
    watcher.kill()?;
    watcher.wait()?;

    let mut times = times?;
    times.sort();
    let (median, slowest) = (times[SAVES / 2], times[SAVES - 1]);
    println!("from save to verdict: median {median:.0?}, slowest {slowest:.0?}");
    if median < LIMIT { Ok(()) } else { Err(format!("that is over {LIMIT:?}").into()) }
}
