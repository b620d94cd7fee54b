//! Plans for node `a`, each boiled down to its findings.

mod availability;
mod ecosystem;
mod nodes;
mod pdbs;
mod pods;

use clap::Parser;
use itertools::Itertools;

use super::*;
use crate::cli::{Args, Options};
use crate::fixtures::{Cluster, noon};

const BIG: &str = "spec: {containers: [{name: main, resources: {requests: {cpu: 3}}}]}";

impl Cluster {
    fn plan(&self, arguments: &str) -> Plan {
        let words = ["safe-drain", "a"].into_iter().chain(arguments.split_whitespace());
        let options = Options::resolve(Args::parse_from(words), std::iter::empty()).unwrap();
        let inputs = Inputs { snapshot: &self.0, settings: &options.settings, access: None, now: noon() };
        Planner::new(inputs).plan(&options.targets.resolve(&self.0.nodes).unwrap().nodes)
    }

    /// Each finding as `code(pod)`, after `!` if it blocks, `+` if it is accepted, or `.` if it is only info.
    fn finds(&self, arguments: &str) -> String {
        let brief = |finding: &Finding| {
            let sign = match finding.severity {
                _ if finding.allowed => "+",
                Severity::Blocker => "!",
                Severity::Warning => "",
                Severity::Info => ".",
            };
            format!("{sign}{}{}", finding.code, finding.pod_key().map_or_default(|pod| format!("({})", pod.name)))
        };
        let plan = self.plan(arguments);
        assert!(plan.findings.iter().filter(|finding| finding.is_open()).all(|finding| !finding.remedy().is_empty()));
        plan.findings.iter().filter(|finding| finding.code != Code::PdbPaced).map(brief).sorted().join(" ")
    }

    fn says(&self, arguments: &str, words: &str) {
        let messages = self.plan(arguments).findings.into_iter().map(|finding| finding.message).join("\n");
        assert!(messages.contains(words), "{messages}");
    }

    fn actions(&self, arguments: &str) -> String {
        self.plan(arguments).pods.iter().map(|entry| entry.action).join(" ")
    }
}
