//! `kernsmith op new`.

use std::{fs, path::PathBuf};

use crate::{Error, Result, build::built_in_ops, files, ops::Ops};

const ENTRY: &str = include_str!("../../../templates/scaffold/entry.def");
const KERNEL: &str = include_str!("../../../templates/scaffold/new_op.comp");

/// Writes a small working op to start from: an entry, its reference and a template
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kernsmith op new acme.RowScale --ops my_ops")]
pub(super) struct OpNewCommand {
    /// `domain.Type` for an op of that ONNX domain, or `Type` alone in ONNX's own
    name: String,
    /// The folder of ops, which is made if need be. The op gets a folder of its own in it
    #[arg(long = "ops", value_name = "DIR")]
    folder: PathBuf,
}

impl OpNewCommand {
    pub fn run(self) -> Result<()> {
        let OpNewCommand { name, folder } = self;
        let is_word = |part: &str| {
            part.starts_with(|first: char| first.is_ascii_alphabetic())
                && part.chars().all(|next| next.is_ascii_alphanumeric() || "_-".contains(next))
        };
        let is_name = name.split('.').all(is_word) && !["include", "helpers"].contains(&&*name);
        ensure!(is_name, Invalid, "{name:?} is not a name for an op; one that is: acme.RowScale");
        let stem = snake_case(name.rsplit('.').next().unwrap_or_default());
        let own_folder = folder.join(&stem);
        ensure!(!own_folder.exists(), Invalid, "{} exists already, and stays as it is", own_folder.display());
        let mut ops = Ops::clone(&*built_in_ops()?);
        if ops.get(&name).is_some() {
            note!("note: {name} is built in; with --ops {}, yours replaces it", folder.display());
        }
        if let Some(known) = ops.add_folder(&folder).ok().and(ops.get(&name)).filter(|op| !op.origin.is_built_in) {
            bail!(Invalid, "{name} is already defined in {}", known.origin.file.path);
        }

        fs::create_dir_all(&own_folder).map_err(|cause| Error::io("create", &own_folder, cause))?;
        for (file, text) in [("ops.def".to_owned(), ENTRY), (format!("{stem}.comp"), KERNEL)] {
            let path = own_folder.join(file);
            files::write(&path, text.replace("new_op", &stem).replace("acme.NewOp", &name))?;
            say!("wrote {}", path.display())?;
        }
        let shown = folder.display().to_string();
        let quote = if shown.contains(' ') { "\"" } else { "" };
        say!("next: kernsmith op check {name} --ops {quote}{shown}{quote} --watch")
    }
}

/// `RMSNorm` gives `rms_norm`.
fn snake_case(name: &str) -> String {
    let letters: Vec<char> = name.chars().collect();
    let mut snake = String::new();
    for (at, letter) in letters.iter().enumerate() {
        let (before, after) = (at.checked_sub(1).map(|at| letters[at]), letters.get(at + 1));
        let ends_word =
            |before: char| before.is_lowercase() || before.is_alphanumeric() && after.is_some_and(|c| c.is_lowercase());
        snake.extend((letter.is_uppercase() && before.is_some_and(ends_word)).then_some('_'));
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}
