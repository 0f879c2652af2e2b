//! What a check says of one op.

use serde::Serialize;

use super::{OpReport, Settings, Timing, Unreached, VariantReport};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    Ok,
    Unverified,
    Failed,
}

impl OpReport {
    pub fn verdict(&self) -> Verdict {
        if self.has_failed() {
            Verdict::Failed
        } else if self.variants.iter().any(|variant| variant.verified > 0) {
            Verdict::Ok
        } else {
            Verdict::Unverified
        }
    }

    pub fn text(&self, op: &str, settings: &Settings) -> String {
        let word = match self.verdict() {
            Verdict::Ok => "ok",
            Verdict::Unverified => "unverified",
            Verdict::Failed => "FAILED",
        };
        let mut lines = vec![format!("{op}: {word}: {}", summary(self))];
        let names = self.variants.iter().map(|variant| &variant.name).chain(self.unreached.iter().map(|it| &it.name));
        let width = names.map(String::len).max().unwrap_or(0);
        let (mut timed_on, mut told) = (None, None);
        for variant @ VariantReport { name, .. } in &self.variants {
            let timing = variant.timing.as_ref().filter(|_| variant.failure.is_none());
            let case = timing.map(|timing| &timing.case).filter(|case| timed_on.replace(*case) != Some(case));
            let case = case.map(|case| format!(" on {case}")).unwrap_or_default();
            lines.push(format!("  {name:width$}  {}{}{case}", outcome(variant), timing.map(speed).unwrap_or_default()));
            if let Some(failure @ (case, problem)) = &variant.failure {
                lines.push(match told.replace(failure) == Some(failure) {
                    true => "    in the same way".to_owned(),
                    false => format!("    on {case}:\n{}", indented(problem)),
                });
            } else if let Some(refusal) = variant.refusal.as_ref().filter(|_| variant.cases > 0) {
                lines.push(format!("    not run on some cases: {refusal}"));
            }
            lines.extend(variant.unsanitised.iter().map(|why| format!("    not sanitised: {why}")));
            if settings.statistics && variant.cases > 0 && !variant.is_elsewhere {
                lines.push(format!("    {}", statistics(variant)));
            }
        }
        for Unreached { name, why, is_wrong } in &self.unreached {
            lines.push(match is_wrong {
                true => format!("  {name:width$}  FAILED\n{}", indented(why)),
                false => format!("  {name:width$}  unverified: {why}"),
            });
        }
        if let Some(prints) = &self.prints {
            lines.push(format!("  printed on {}:\n{}", prints.case, indented(&prints.lines.join("\n"))));
        }
        if self.sampled < self.combinations {
            let (ran, all) = (self.sampled, self.combinations);
            lines
                .push(format!("  these {ran} of {all} variants hold every tuning value; an exhaustive check runs all"));
        }
        lines.join("\n")
    }
}

fn statistics(variant: &VariantReport) -> String {
    let figures = Vec::from_iter(variant.statistics.iter().map(|one| format!("{} {}", one.name, one.value)));
    if figures.is_empty() { "the driver reports no statistics".to_owned() } else { figures.join(", ") }
}

fn summary(report: &OpReport) -> String {
    if report.variants.iter().all(|variant| variant.cases == 0) {
        return "nothing ran".to_owned();
    }
    let truths = match Vec::from_iter(report.truths.iter().copied()).join(" and ") {
        none if none.is_empty() => "no reference to compare with".to_owned(),
        truths => format!("compared with {truths}"),
    };
    let peers = if report.compared_variants { "; variants compared with one another" } else { "" };
    let refused = match report.refused_by_function {
        0 => String::new(),
        count => format!("; {} left out, on which the function fails", cases(count)),
    };
    format!("{} under the sanitiser; {truths}{peers}{refused}", cases(report.cases))
}

fn outcome(variant: &VariantReport) -> String {
    match variant {
        VariantReport { failure: Some(_), .. } => "FAILED".to_owned(),
        VariantReport { cases: 0, refusal, is_elsewhere, .. } => {
            let why = refusal.iter().flat_map(|refusal| refusal.lines()).next().unwrap_or_default();
            format!("{}: {why}", if *is_elsewhere { "not run" } else { "unverified" })
        }
        VariantReport { verified: 0, .. } => format!("ran on {}", cases(variant.cases)),
        VariantReport { verified, .. } if *verified == variant.cases => format!("ok on {}", cases(*verified)),
        VariantReport { verified, .. } => {
            format!("ok on {}, ran on {} more", cases(*verified), variant.cases - verified)
        }
    }
}

fn cases(count: usize) -> String {
    format!("{count} case{}", if count == 1 { "" } else { "s" })
}

fn speed(timing: &Timing) -> String {
    let seconds = timing.time.as_secs_f64();
    format!("; {:.1} us, {:.2} GB/s", seconds * 1e6, timing.bytes as f64 / seconds / 1e9)
}

pub(crate) fn indented(text: &str) -> String {
    text.lines().map(|line| format!("    {line}")).collect::<Vec<_>>().join("\n")
}
