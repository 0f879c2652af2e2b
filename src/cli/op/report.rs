//! What `op check` prints of one op.

use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    Result,
    cli::hints,
    op_check::{OpReport, Settings, Timing, Unreached, VariantReport},
    ops::Op,
};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Verdict {
    Ok,
    Unverified,
    Failed,
}

pub(super) fn print(op: &Op, checked: &Result<Option<OpReport>>, settings: &Settings) -> Result<Verdict> {
    let name = &op.name;
    let report = match checked {
        Ok(Some(report)) => report,
        Ok(None) => return say!("{name}: unverified: it has no example").map(|()| Verdict::Unverified),
        Err(error) => return say!("{name}: FAILED\n{}", indented(&hints::worded(error))).map(|()| Verdict::Failed),
    };
    let (verdict, word) = match &report.variants {
        _ if report.has_failed() => (Verdict::Failed, "FAILED"),
        variants if variants.iter().any(|variant| variant.verified > 0) => (Verdict::Ok, "ok"),
        _ => (Verdict::Unverified, "unverified"),
    };
    say!("{name}: {word}: {}", summary(report))?;

    let names = report.variants.iter().map(|variant| &variant.name).chain(report.unreached.iter().map(|it| &it.name));
    let width = names.map(String::len).max().unwrap_or(0);
    let (mut timed_on, mut told) = (None, None);
    for variant in &report.variants {
        let timing = variant.timing.as_ref().filter(|_| variant.failure.is_none());
        let case = timing.map(|timing| &timing.case).filter(|case| timed_on.replace(*case) != Some(case));
        let case = case.map(|case| format!(" on {case}")).unwrap_or_default();
        say!("  {:width$}  {}{}{case}", variant.name, outcome(variant), timing.map(speed).unwrap_or_default())?;
        if let Some(failure @ (case, problem)) = &variant.failure {
            match told.replace(failure) == Some(failure) {
                true => say!("    in the same way")?,
                false => say!("    on {case}:\n{}", indented(problem))?,
            }
        } else if let Some(refusal) = variant.refusal.as_ref().filter(|_| variant.cases > 0) {
            say!("    not run on some cases: {refusal}")?;
        }
        if let Some(why) = &variant.unsanitised {
            say!("    not sanitised: {why}")?;
        }
        if settings.statistics && variant.cases > 0 && !variant.is_elsewhere {
            let figures: Vec<String> =
                variant.statistics.iter().map(|one| format!("{} {}", one.name, one.value)).collect();
            say!(
                "    {}",
                if figures.is_empty() { "the driver reports no statistics".into() } else { figures.join(", ") }
            )?;
        }
    }
    for Unreached { name, why, is_wrong } in &report.unreached {
        match is_wrong {
            true => say!("  {name:width$}  FAILED\n{}", indented(why))?,
            false => say!("  {name:width$}  unverified: {why}")?,
        }
    }
    if let Some(prints) = &report.prints {
        say!("  printed on {}:\n{}", prints.case, indented(&prints.lines.join("\n")))?;
    }
    if report.sampled < report.combinations {
        let (ran, all) = (report.sampled, report.combinations);
        say!("  these {ran} of {all} variants hold every tuning value; --exhaustive runs all")?;
    }
    Ok(verdict)
}

pub(super) fn describe(op: &Op, checked: &Result<Option<OpReport>>, verdict: Verdict) -> Value {
    let variant = |variant: &VariantReport| {
        json!({
            "name": variant.name,
            "cases": variant.cases,
            "verified": variant.verified,
            "failure": variant.failure.as_ref().map(|(case, problem)| json!({ "case": case, "problem": problem })),
            "refusal": variant.refusal,
            "unsanitised": variant.unsanitised,
            "us": variant.timing.as_ref().map(|timing| timing.time.as_secs_f64() * 1e6),
        })
    };
    let variants: Vec<Value> = checked.iter().flatten().flat_map(|report| &report.variants).map(variant).collect();
    let error = checked.as_ref().err().map(hints::worded);
    let unreached = checked.iter().flatten().flat_map(|report| &report.unreached);
    let unreached =
        Vec::from_iter(unreached.map(|it| json!({ "name": it.name, "why": it.why, "failed": it.is_wrong })));
    json!({ "op": op.name, "verdict": verdict, "error": error, "variants": variants, "unreached": unreached })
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
    format!("{} under the sanitiser; {truths}{peers}", cases(report.cases))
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

fn indented(text: &str) -> String {
    text.lines().map(|line| format!("    {line}")).collect::<Vec<_>>().join("\n")
}
