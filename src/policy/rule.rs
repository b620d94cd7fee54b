//! The rules of `--allow`, `--deny` and `--leave`.

use std::fmt;
use std::str::FromStr;

use strum::IntoEnumIterator;

use crate::finding::{Code, Subject};

use crate::text::nearest;

/// kubectl's other names for the kinds that own pods, besides the plural.
const SHORT_NAMES: [(&str, &str); 8] = [
    ("deploy", "deployment"),
    ("sts", "statefulset"),
    ("ds", "daemonset"),
    ("rs", "replicaset"),
    ("rc", "replicationcontroller"),
    ("job", "job"),
    ("cj", "cronjob"),
    ("po", "pod"),
];

/// `NAMESPACE/POD-GLOB`, or `NAMESPACE/KIND/NAME` for a workload's pods, now and after rollouts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pattern {
    namespace: glob::Pattern,
    /// In lower case.
    kind: Option<String>,
    name: glob::Pattern,
}

impl Pattern {
    /// The text of the pattern for one workload. An owner reference may hold any name, and none must widen a rule.
    pub fn naming(namespace: &str, kind: &str, name: &str) -> String {
        let is_separator = |c: char| "/,".contains(c) || c.is_whitespace();
        let part = |text: &str| glob::Pattern::escape(text).replace(is_separator, "?");
        format!("{}/{}/{}", part(namespace), part(&kind.to_lowercase()), part(name))
    }

    pub fn matches(&self, pod: &Subject) -> bool {
        self.matches_namespace(&pod.key.namespace)
            && match self.kind {
                Some(_) => {
                    self.matches_workload(&pod.workload.kind, &pod.workload.name)
                        || pod.cron_job.as_ref().is_some_and(|name| self.matches_workload("CronJob", name))
                }
                None => self.name.matches(&pod.key.name),
            }
    }

    pub fn matches_namespace(&self, namespace: &str) -> bool {
        self.namespace.matches(namespace)
    }

    pub fn matches_workload(&self, kind: &str, name: &str) -> bool {
        self.kind.as_ref().is_some_and(|own| own == "*" || own.eq_ignore_ascii_case(kind)) && self.name.matches(name)
    }

    pub fn is_of(&self, kind: impl ToString) -> bool {
        self.kind.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(&kind.to_string()))
    }

    pub fn namespace(&self) -> &str {
        self.namespace.as_str()
    }

    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    /// Its text with another namespace.
    pub fn in_namespace(&self, namespace: &str) -> String {
        format!("{namespace}/{}{}", self.kind.as_ref().map_or_default(|kind| format!("{kind}/")), self.name)
    }
}

/// As kubectl prints and takes them: `deployment.apps`, `deployments`, `deploy`.
fn kind_named(text: &str) -> String {
    let text = text.to_lowercase();
    let word = [".apps", ".batch"].iter().find_map(|group| text.strip_suffix(group)).unwrap_or(&text);
    let known = SHORT_NAMES.iter().find(|(short, kind)| word == *short || word.strip_suffix('s') == Some(kind));
    known.map_or(word, |(_, kind)| kind).to_owned()
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let glob = |part| glob::Pattern::new(part).map_err(|error| format!("{text:?} is not a glob: {}", error.msg));
        match text.trim().split('/').collect::<Vec<_>>()[..] {
            [namespace, ref kind @ .., name]
                if kind.len() < 2 && [namespace, name].iter().chain(kind).all(|it| !it.is_empty()) =>
            {
                Ok(Self { namespace: glob(namespace)?, kind: kind.first().copied().map(kind_named), name: glob(name)? })
            }
            _ => Err(format!("{text:?} is not NAMESPACE/KIND/NAME or NAMESPACE/POD-GLOB, such as shop/deployment/web")),
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.in_namespace(self.namespace()))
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
        let is_named = |pattern: &Pattern| pod.is_some_and(|pod| pattern.matches(pod));
        self.code == code && self.pods.as_ref().is_none_or(is_named)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.code)?;
        self.pods.iter().try_for_each(|pods| write!(f, "={pods}"))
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

impl fmt::Display for LeaveRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Finding(rule) => rule.fmt(f),
            Self::Pods(pattern) => pattern.fmt(f),
        }
    }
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
    use crate::fixtures::Cluster;
    use crate::snapshot::{Key, WorkloadId};

    fn matches(rule: &str, code: Code, pod: &str) -> bool {
        let (namespace, name) = pod.split_once('/').unwrap();
        let [api_version, kind, uid] = ["apps/v1", "Deployment", "u"].map(Into::into);
        let workload = WorkloadId { namespace: namespace.into(), name: "web".into(), api_version, kind, uid };
        let subject = Subject {
            key: Key::new(namespace, name),
            uid: "p".into(),
            workload,
            cron_job: None,
            may_come_again: false,
        };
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
    fn a_kind_has_the_names_that_kubectl_takes() {
        for kind in ["deploy", "Deployments", "deployment.apps", "*"] {
            assert!(matches(&format!("outage=shop/{kind}/web"), Code::Outage, "shop/any"), "{kind}");
        }
    }

    #[test]
    fn no_name_widens_a_printed_rule() {
        assert_eq!(Pattern::naming("shop", "Job", "*,outage"), "shop/job/[*]?outage");
    }

    #[test]
    fn the_pods_of_a_cron_job_go_by_its_name() {
        let owner =
            "metadata: {ownerReferences: [{apiVersion: batch/v1, kind: CronJob, name: backup, controller: true}]}";
        let cluster =
            Cluster::of("a").workload("Job", "backup-1", "a", "", "").workload("Job", "backup-2", "a", "", "");
        let snapshot = cluster.add(|s| &mut s.jobs, "backup-1", owner).0;
        let pods: Vec<_> = snapshot.pods.iter().map(|pod| Subject::of(&snapshot, pod)).collect();
        assert_eq!([pods[0].pattern(), pods[1].pattern()], ["shop/cronjob/backup", "shop/job/backup-2"]);
        let pattern: Pattern = pods[0].pattern().parse().unwrap();
        assert!(pattern.matches(&pods[0]) && !pattern.matches(&pods[1]));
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
