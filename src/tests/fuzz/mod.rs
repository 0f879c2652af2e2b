//! Feeds each parser mutations of good files, and fails if one panics. A mutant is kept, and mutated further, if it
//! reaches a new branch or, in a build that counts none, is refused in new words.

mod coverage;
mod mutate;
mod parsers;

use std::{
    collections::{BTreeMap, HashSet},
    env, fs,
    io::{Seek, Write},
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
    time::{Duration, Instant},
};

use self::coverage::Coverage;
use super::Dice;
use crate::Result;

/// How long each parser is fuzzed for, from a new seed, in place of a few fixed rounds.
const LONG_MODE: &str = "KERNSMITH_FUZZ_SECONDS";
/// A folder with more files to start from. Each parser takes those with its extensions.
const CORPUS: &str = "KERNSMITH_FUZZ_CORPUS";
const FEW: usize = 400;
const MAX_SEED_BYTES: u64 = 16 << 10;
/// Far above what any input takes, on a busy machine too.
const TOO_SLOW: Duration = Duration::from_secs(30);

fn fuzz(name: &str, extensions: &[&str], mut corpus: Vec<Vec<u8>>, parse: impl Fn(&[u8]) -> Result<()>) {
    assert!(parse(&corpus[0]).is_ok(), "the first seed must be good: {:?}", parse(&corpus[0]));
    corpus.extend(env::var_os(CORPUS).into_iter().flat_map(|folder| files_in(folder.as_ref(), extensions)));
    let time = env::var(LONG_MODE).ok().map(|seconds| Duration::from_secs(seconds.parse().expect(LONG_MODE)));
    let seed = time.map_or(1, |_| std::time::UNIX_EPOCH.elapsed().unwrap().as_secs());
    let kept = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/fuzz");
    fs::create_dir_all(&kept).unwrap();
    // It stays open, since a file system may flush a file that is emptied and then closed.
    let mut last = fs::File::create(kept.join(format!("{name}.last"))).unwrap();

    let (dice, start, seeds) = (&mut Dice(seed), Instant::now(), corpus.len());
    let (mut outcomes, mut findings, mut rounds, mut accepted) = (HashSet::new(), BTreeMap::new(), 0, 0);
    let mut coverage = Coverage::default();
    while time.map_or(rounds < FEW, |time| start.elapsed() < time) {
        // Most mutants are refused, and so are most of theirs.
        let parents = if dice.one_in(2) { &corpus[..] } else { &corpus[..seeds] };
        let input = mutate::mutant(dice, parents);
        // An input that ends the process, or never returns, is then found here.
        last.rewind().and_then(|()| last.write_all(&input)).and_then(|()| last.set_len(input.len() as u64)).unwrap();
        let (began, outcome) = (Instant::now(), catch_unwind(AssertUnwindSafe(|| parse(&input))));
        let finding = match outcome {
            Err(panic) => {
                let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
                Some(format!("a panic: {}", text.unwrap_or_default()))
            }
            Ok(_) if began.elapsed() > TOO_SLOW => Some("too slow".to_owned()),
            Ok(result) => {
                accepted += usize::from(result.is_ok());
                let is_new = outcomes.insert(result.err().map(|error| gist(&error.to_string())));
                corpus.extend(coverage.has_grown().unwrap_or(is_new).then(|| input.clone()));
                None
            }
        };
        if let Some(finding) = finding {
            let path = kept.join(format!("{name}.{}", &blake3::hash(&input).to_hex()[..8]));
            fs::write(&path, input).unwrap();
            findings.insert(path, finding);
        }
        rounds += 1;
    }
    let reach = format!("{} kinds of outcome, {} branches", outcomes.len(), coverage.branches());
    println!("{name}: {rounds} inputs from the seed {seed}, {accepted} accepted, {reach}");
    assert!(findings.is_empty(), "{findings:#?}");
    assert!(outcomes.len() > 3, "the mutants do not get far");
}

/// A message without its numbers and quotations, which come from the input.
fn gist(message: &str) -> String {
    let unquoted = message.lines().next().unwrap_or_default().split(['"', '`', '\'']).step_by(2);
    unquoted.flat_map(str::chars).filter(char::is_ascii_alphabetic).collect()
}

fn files_in(folder: &Path, extensions: &[&str]) -> Vec<Vec<u8>> {
    let entries = walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().flatten();
    let wanted = entries.filter(|entry| {
        let is_small = entry.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_SEED_BYTES);
        is_small && entry.path().extension().is_some_and(|own| extensions.iter().any(|wanted| own == *wanted))
    });
    wanted.map(|entry| fs::read(entry.path()).unwrap()).collect()
}
