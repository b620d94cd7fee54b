//! The JSON report as a script sees it. These types share nothing with the plugin's own.

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub api_version: String,
    pub verdict: Verdict,
    pub nodes: Vec<NodeReport>,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ready,
    Blocked,
    Done,
    Incomplete,
    Declined,
    Interrupted,
    Error,
}

#[derive(Clone, Debug, Deserialize)]
pub struct NodeReport {
    pub name: String,
    pub verdict: Verdict,
    pub pods: Vec<PodReport>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct PodReport {
    pub pod: String,
    pub action: Action,
    pub step: Option<u32>,
    pub destination: Option<String>,
    #[serde(rename = "movedTo")]
    pub moved_to: Option<String>,
    pub outcome: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Evict,
    Surge,
    Wait,
    Leave,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Finding {
    pub code: String,
    pub severity: Severity,
    pub allowed: bool,
    pub node: Option<String>,
    pub pod: Option<String>,
    pub message: String,
    pub remedy: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Info,
    Warning,
    Blocker,
}

impl Finding {
    /// Whether its node, pod, message or remedy holds the text.
    pub fn mentions(&self, text: &str) -> bool {
        let fields = [self.node.as_ref(), self.pod.as_ref(), Some(&self.message), self.remedy.as_ref()];
        fields.into_iter().flatten().any(|field| field.contains(text))
    }
}

impl Report {
    pub fn pods(&self) -> impl Iterator<Item = &PodReport> {
        self.nodes.iter().flat_map(|node| &node.pods)
    }

    /// The first pod whose `NAMESPACE/NAME` starts with the prefix.
    #[track_caller]
    pub fn pod(&self, prefix: &str) -> &PodReport {
        let found = self.pods().find(|pod| pod.pod.starts_with(prefix));
        found.unwrap_or_else(|| panic!("the report lists no pod {prefix}*: {:#?}", self.nodes))
    }

    pub fn node_names(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.nodes.iter().map(|node| node.name.as_str()).collect();
        names.sort_unstable();
        names
    }

    pub fn findings_of(&self, code: &str) -> Vec<&Finding> {
        self.findings.iter().filter(|finding| finding.code == code).collect()
    }

    /// The blockers that nothing has accepted.
    pub fn open_blockers(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.severity == Severity::Blocker && !finding.allowed)
    }
}
