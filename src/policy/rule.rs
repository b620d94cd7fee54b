//! The rules of `--allow`, `--deny` and `--leave`.

use std::fmt;
use std::str::FromStr;

use strum::IntoEnumIterator;

use crate::finding::{Code, Subject};
use crate::snapshot::{Key, WorkloadId};
use crate::text::nearest;

/// `NAMESPACE/POD-GLOB`, or `NAMESPACE/KIND/NAME` for a workload's pods, now and after rollouts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    namespace: glob::Pattern,
    /// In lower case.
    kind: Option<String>,
    name: glob::Pattern,
}

impl Pattern {
    pub fn matches(&self, pod: &Key, workload: &WorkloadId) -> bool {
        self.namespace.matches(&pod.namespace)
            && match &self.kind {
                Some(kind) => workload.kind.eq_ignore_ascii_case(kind) && self.name.matches(&workload.name),
                None => self.name.matches(&pod.name),
            }
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let glob = |part| glob::Pattern::new(part).map_err(|error| format!("{text:?} is not a glob: {}", error.msg));
        match text.trim().split('/').collect::<Vec<_>>()[..] {
            [namespace, ref kind @ .., name]
                if kind.len() < 2 && [namespace, name].iter().chain(kind).all(|it| !it.is_empty()) =>
            {
                Ok(Self {
                    namespace: glob(namespace)?,
                    kind: kind.first().map(|kind| kind.to_lowercase()),
                    name: glob(name)?,
                })
            }
            _ => Err(format!("{text:?} is not NAMESPACE/KIND/NAME or NAMESPACE/POD-GLOB, such as shop/deployment/web")),
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Some(kind) => write!(f, "{}/{kind}/{}", self.namespace, self.name),
            None => write!(f, "{}/{}", self.namespace, self.name),
        }
    }
}

/// `CODE` or `CODE=PATTERN`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    pub code: Code,
    pub pods: Option<Pattern>,
}

impl Rule {
    pub fn matches(&self, code: Code, pod: Option<&Subject>) -> bool {
        let is_named = |pattern: &Pattern| pod.is_some_and(|pod| pattern.matches(&pod.key, &pod.workload));
        self.code == code && self.pods.as_ref().is_none_or(is_named)
    }
}

impl From<Code> for Rule {
    fn from(code: Code) -> Self {
        Self { code, pods: None }
    }
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, pods) = text.split_once('=').map_or((text, None), |(name, pods)| (name, Some(pods)));
        let code: Code = name.trim().parse().map_err(|_| unknown_code(name.trim()))?;
        if pods.is_some() && !code.is_about_pods() {
            return Err(format!("{code} is not about pods, so it takes no pattern"));
        }
        Ok(Self { code, pods: pods.map(str::parse).transpose()? })
    }
}

fn unknown_code(name: &str) -> String {
    let codes = || Code::iter().map(<&str>::from);
    match nearest(name, codes()).as_slice() {
        [] => format!("{name:?} is not a finding code; the codes are {}", codes().collect::<Vec<_>>().join(", ")),
        near => format!("{name:?} is not a finding code; did you mean {}?", near.join(" or ")),
    }
}

/// Pods can be left for a finding that they have, or by name alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LeaveRule {
    Finding(Rule),
    Pods(Pattern),
}

impl FromStr for LeaveRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains('/') && !text.contains('=') {
            return text.parse().map(Self::Pods);
        }
        let rule: Rule = text.parse()?;
        match rule.code.is_about_pods() {
            true => Ok(Self::Finding(rule)),
            false => Err(format!("{} is not about pods, so there is nothing to leave", rule.code)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(rule: &str, code: Code, pod: &str) -> bool {
        let (namespace, name) = pod.split_once('/').unwrap();
        let [api_version, kind, uid] = ["apps/v1", "Deployment", "u"].map(Into::into);
        let workload = WorkloadId { namespace: namespace.into(), name: "web".into(), api_version, kind, uid };
        let subject = Subject { key: Key::new(namespace, name), uid: "p".into(), workload, may_come_again: false };
        rule.parse::<Rule>().unwrap().matches(code, Some(&subject))
    }

    #[test]
    fn a_pattern_narrows_a_rule_to_its_pods() {
        let rule = "local-storage=shop/web-*";
        assert!(matches(rule, Code::LocalStorage, "shop/web-1"));
        assert!(!matches(rule, Code::LocalStorage, "shopping/web-1"));
        assert!(!matches(rule, Code::LocalStorage, "shop/my-web-1"));
        assert!(!matches(rule, Code::LocalScratch, "shop/web-1"));
        assert!(!rule.parse::<Rule>().unwrap().matches(Code::LocalStorage, None));
        assert!(matches("outage=shop/Deployment/web", Code::Outage, "shop/any"));
        assert!(!matches("outage=shop/statefulset/web", Code::Outage, "shop/web-0"));
    }

    #[test]
    fn a_rule_that_could_never_match_is_refused() {
        for text in ["", "local-storage=", "local-storage=web", "local-storage=/web", "duplicate-ip=a/b", "outage=a/["]
        {
            assert!(text.parse::<Rule>().is_err(), "{text}");
        }
        assert!("duplicate-ip".parse::<LeaveRule>().is_err());
        assert!("local-storge".parse::<Rule>().unwrap_err().contains("did you mean local-storage"));
    }
}
