//! What `op check` prints of one op.

use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    Result,
    cli::hints,
    op_check::{OpReport, Settings, Timing, VariantReport},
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
        variants if variants.iter().any(|variant| variant.failure.is_some()) => (Verdict::Failed, "FAILED"),
        variants if variants.iter().any(|variant| variant.verified > 0) => (Verdict::Ok, "ok"),
        _ => (Verdict::Unverified, "unverified"),
    };
    say!("{name}: {word}: {}", summary(report))?;

    let names = report.variants.iter().map(|variant| &variant.name).chain(report.idle.iter().map(|(name, _)| name));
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
        if settings.statistics && variant.cases > 0 {
            let figures: Vec<String> =
                variant.statistics.iter().map(|one| format!("{} {}", one.name, one.value)).collect();
            say!(
                "    {}",
                if figures.is_empty() { "the driver reports no statistics".into() } else { figures.join(", ") }
            )?;
        }
    }
    report.idle.iter().try_for_each(|(name, why)| say!("  {name:width$}  unverified: {why}"))?;
    if report.variants.len() < report.combinations {
        let (ran, all) = (report.variants.len(), report.combinations);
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
            "us": variant.timing.as_ref().map(|timing| timing.time.as_secs_f64() * 1e6),
        })
    };
    let variants: Vec<Value> = checked.iter().flatten().flat_map(|report| &report.variants).map(variant).collect();
    let error = checked.as_ref().err().map(hints::worded);
    json!({ "op": op.name, "verdict": verdict, "error": error, "variants": variants })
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
    format!("{} between guard bytes; {truths}{peers}", cases(report.cases))
}

fn outcome(variant: &VariantReport) -> String {
    match variant {
        VariantReport { failure: Some(_), .. } => "FAILED".to_owned(),
        VariantReport { cases: 0, refusal, .. } => format!("unverified: {}", refusal.as_deref().unwrap_or_default()),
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
