//! The rules of `--allow`, `--deny` and `--leave`.

use std::fmt;
use std::str::FromStr;

use glob::Pattern;
use strum::IntoEnumIterator;

use crate::plan::Code;
use crate::snapshot::Key;
use crate::text::nearest;

/// `NAMESPACE/POD-GLOB`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodGlob {
    namespace: Pattern,
    name: Pattern,
}

impl PodGlob {
    pub fn matches(&self, pod: &Key) -> bool {
        self.namespace.matches(&pod.namespace) && self.name.matches(&pod.name)
    }
}

impl FromStr for PodGlob {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let halves = text.trim().split_once('/').filter(|(a, b)| !a.is_empty() && !b.is_empty() && !b.contains('/'));
        let (namespace, name) =
            halves.ok_or_else(|| format!("{text:?} is not NAMESPACE/POD-GLOB, such as shop/web-*"))?;
        let pattern = |half| Pattern::new(half).map_err(|error| format!("{text:?} is not a glob: {}", error.msg));
        Ok(Self { namespace: pattern(namespace)?, name: pattern(name)? })
    }
}

impl fmt::Display for PodGlob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// `CODE` or `CODE=NAMESPACE/POD-GLOB`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    pub code: Code,
    pub pods: Option<PodGlob>,
}

impl Rule {
    pub fn matches(&self, code: Code, pod: Option<&Key>) -> bool {
        self.code == code && self.pods.as_ref().is_none_or(|glob| pod.is_some_and(|pod| glob.matches(pod)))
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
            return Err(format!("{code} is not about pods, so it takes no NAMESPACE/POD-GLOB"));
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
    Pods(PodGlob),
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

    #[test]
    fn a_glob_narrows_a_rule_to_its_pods() {
        let rule: Rule = "local-storage=shop/web-*".parse().unwrap();
        assert!(rule.matches(Code::LocalStorage, Some(&Key::new("shop", "web-1"))));
        assert!(!rule.matches(Code::LocalStorage, Some(&Key::new("shopping", "web-1"))));
        assert!(!rule.matches(Code::LocalStorage, Some(&Key::new("shop", "my-web-1"))));
        assert!(!rule.matches(Code::LocalScratch, Some(&Key::new("shop", "web-1"))));
        assert!(!rule.matches(Code::LocalStorage, None));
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
