//! Tera templates that render to GLSL and remember where each line came from.

mod context;
mod engine;
pub(crate) mod glsl;
mod instrument;
mod outline;
mod reads;

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, OnceLock},
};

use tera::{ErrorKind, Tera};

pub(crate) use context::TeraContext;
pub(crate) use outline::Outline;
pub(crate) use reads::Reads;

use crate::{Error, Result, source::Source, spelling::suggestion};

/// The most text that one rendering may produce, markers included.
const MAX_OUTPUT: usize = 8 << 20;

/// A line of rendered text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Line {
    pub text: String,
    /// The path of the source that it came from, and the line there.
    pub origin: Option<(Arc<str>, usize)>,
}

impl Line {
    /// Whether the generator wrote it, and no kernel's author.
    pub fn is_generated(&self) -> bool {
        self.origin.as_ref().is_some_and(|(path, _)| path.starts_with("templates/generated/"))
    }
}

/// Templates by name: the path below their op folder, with `/` between its parts.
#[derive(Clone, Debug)]
pub(crate) struct Templates {
    tera: Tera,
    sources: BTreeMap<String, Arc<Source>>,
    outlines: BTreeMap<String, OnceLock<Arc<Outline>>>,
}

impl Templates {
    pub fn new() -> Templates {
        Templates { tera: engine::new(), sources: BTreeMap::new(), outlines: BTreeMap::new() }
    }

    /// Adds or replaces templates, which may include one another.
    pub fn add(&mut self, sources: Vec<(String, Arc<Source>)>) -> Result<()> {
        self.sources.extend(sources.iter().cloned());
        self.outlines = self.sources.keys().map(|name| (name.clone(), OnceLock::new())).collect();
        sources.iter().try_for_each(|(_, source)| self.check_includes(source))?;
        let texts = sources.iter().map(|(name, source)| (name, instrument::template(&source.path, &source.text)));
        self.tera.add_raw_templates(texts).map_err(|failure| self.report(&failure, &TeraContext::default(), None))
    }

    pub fn source(&self, name: &str) -> Option<&Arc<Source>> {
        self.sources.get(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.sources.keys()
    }

    pub fn sources(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.sources.values()
    }

    /// `source`, and the templates that it may include, however deep.
    pub fn with_includes<'a>(&'a self, source: &'a Source) -> Vec<&'a Source> {
        let mut found = vec![source];
        let mut next = 0;
        while let Some(&source) = found.get(next) {
            for included in includes(source).filter_map(|(_, name)| self.sources.get(name)) {
                if !found.iter().any(|seen| seen.path == included.path) {
                    found.push(included);
                }
            }
            next += 1;
        }
        found
    }

    pub fn outline(&self, name: &str) -> Result<&Arc<Outline>> {
        let source = self.named(name)?;
        Ok(self.outlines[name].get_or_init(|| self.outline_of(source)))
    }

    /// The outline of a template that is in no folder.
    pub fn outline_of(&self, source: &Source) -> Arc<Outline> {
        Arc::new(Outline::new(&self.with_includes(source)))
    }

    pub fn render(&self, name: &str, context: &TeraContext) -> Result<Vec<Line>> {
        Ok(lines(&self.render_for_insertion(name, context)?))
    }

    /// Text for another template to print. Its lines still know where they came from.
    pub fn render_for_insertion(&self, name: &str, context: &TeraContext) -> Result<String> {
        self.collect(context, self.named(name)?, |output| self.tera.render_to(name, &context.values, output))
    }

    /// Renders a template that is in no folder; it can include those that are.
    pub fn render_source(&self, source: &Source, context: &TeraContext) -> Result<Vec<Line>> {
        self.check_includes(source)?;
        let text = instrument::template(&source.path, &source.text);
        let marked =
            self.collect(context, source, |output| self.tera.render_str_to(&text, &context.values, false, output))?;
        Ok(lines(&marked))
    }

    fn collect(
        &self,
        context: &TeraContext,
        outermost: &Source,
        render: impl FnOnce(&mut Bounded) -> tera::TeraResult<()>,
    ) -> Result<String> {
        let mut output = Bounded(Vec::new());
        engine::begin();
        render(&mut output).map_err(|failure| self.report(&failure, context, Some(outermost)))?;
        Ok(String::from_utf8_lossy(&output.0).into_owned())
    }

    pub fn named(&self, name: &str) -> Result<&Source> {
        let source = self.sources.get(name).map(Arc::as_ref);
        source.ok_or_else(|| error!(Template, "no template is named {name:?}{}", self.nearest(name)))
    }

    fn nearest(&self, name: &str) -> String {
        suggestion(name, self.sources.keys())
    }

    /// Only loaded templates can be included, so no include leaves the op folders.
    fn check_includes(&self, source: &Source) -> Result<()> {
        for (line, name) in includes(source) {
            let Some(included) = self.sources.get(name) else {
                let rule = "an include names a .comp or .glsl file by its path below an op folder";
                return Err(source.error(line, format!("no template is named {name:?} ({rule}){}", self.nearest(name))));
            };
            if self.with_includes(included).iter().any(|reached| reached.path == source.path) {
                return Err(source.error(line, "this template ends up including itself"));
            }
        }
        Ok(())
    }

    fn report(&self, failure: &tera::Error, context: &TeraContext, outermost: Option<&Source>) -> Error {
        let Explanation { message, place } = explain(failure, context);
        let source = place.as_ref().and_then(|(name, _)| self.sources.get(name)).map(Arc::as_ref).or(outermost);
        match (source, place) {
            (Some(source), Some((_, line))) => source.error(line, message),
            (Some(source), None) => error!(Template, "{}: {message}", source.path),
            (None, _) => error!(Template, "{message}"),
        }
    }
}

/// The line and the name of each `{% include ".." %}`.
fn includes(source: &Source) -> impl Iterator<Item = (usize, &str)> {
    source.text.match_indices("{%").filter_map(|(at, _)| {
        let before = &source.text[..at];
        let quoted = source.text[at + 2..].trim_start_matches('-').trim_start().strip_prefix("include")?.trim_start();
        let name = quoted.strip_prefix(['"', '\''])?.split(['"', '\'']).next()?;
        (before.rfind("{#") <= before.rfind("#}")).then(|| (source.line_at(at), name))
    })
}

struct Explanation {
    message: String,
    /// A template's name and a line in it.
    place: Option<(String, usize)>,
}

fn explain(failure: &tera::Error, context: &TeraContext) -> Explanation {
    let (message, place) = match failure.kind() {
        ErrorKind::SyntaxError(report) | ErrorKind::RenderingError(report) => {
            (report.message().to_owned(), Some((report.filename().to_owned(), report.span().start_line)))
        }
        ErrorKind::Io(_) => (format!("the template renders over {} MiB; loop in GLSL instead", MAX_OUTPUT >> 20), None),
        other => {
            // Unknown filters and functions come as a finished report, which quotes the instrumented text.
            let report = other.to_string();
            let place = report.lines().find_map(|line| {
                let mut parts = line.trim_start().strip_prefix("--> ")?.rsplitn(3, ':').skip(1);
                let line = parts.next()?.parse().ok()?;
                Some((parts.next()?.to_owned(), line))
            });
            (report.lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned(), place)
        }
    };
    let unknown = engine::unknown_root(&message);
    let filter = message.strip_prefix("Unknown filter `").map(|rest| rest.trim_end_matches('`'));
    let message = match (unknown, filter) {
        (Some(name), _) => format!("`{name}` is not in the context{}", suggestion(name, &context.offered)),
        (_, Some(name)) => format!("no filter is named `{name}`{}", suggestion(name, engine::FILTERS.split(' '))),
        _ if message == "Unexpected end of input" => format!("{message}: a tag or a block is never closed"),
        _ => message,
    };
    Explanation { message, place }
}

/// Takes the markers out of rendered text. A line comes from its last marker, or else from the one before.
fn lines(text: &str) -> Vec<Line> {
    let mut origin: Option<(Arc<str>, usize)> = None;
    let line = |marked: &str| {
        let mut text = String::with_capacity(marked.len());
        for (index, piece) in marked.split(instrument::MARK).enumerate() {
            if index % 2 == 0 {
                text.push_str(piece);
            } else if let Some((path, line)) = instrument::parse_marker(piece) {
                origin = Some((path.into(), line));
            }
        }
        text.truncate(text.trim_end().len());
        Line { text, origin: origin.clone() }
    };
    text.lines().map(line).collect()
}

struct Bounded(Vec<u8>);

impl io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.0.len() + bytes.len() <= MAX_OUTPUT {
            true => self.0.write(bytes),
            false => Err(io::ErrorKind::FileTooLarge.into()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
