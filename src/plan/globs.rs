//! The globs in flags to paste. One that also matched another workload would be consent that nobody gave,
//! so none is as wide as `web-*`, which would take in `web-db-0`.

use itertools::Itertools;

use super::Subject;
use crate::snapshot::Kind;

/// The server ends a generated name with five of these.
const RANDOM_LETTERS: &str = "bcdfghjklmnpqrstvwxz2456789";
const ANY_RANDOM_END: &str = "?????";
/// Beyond this a glob does not fit one line with its flag.
const LONG: usize = 48;
/// The template's hash and the random end, which tell a Deployment's pods from all others.
const TELLING_END: usize = "-0123456789-abcde".len();

impl Subject {
    /// The pod, and those that its controller makes from the same template.
    pub fn glob_with_replacements(&self) -> String {
        let name = &self.key.name;
        let is_generated = |&(stem, end): &(&str, &str)| {
            stem.starts_with(&format!("{}-", self.workload.name)) && end.chars().all(|it| RANDOM_LETTERS.contains(it))
        };
        match name.split_at_checked(name.len().saturating_sub(ANY_RANDOM_END.len())).filter(is_generated) {
            Some((stem, _)) => format!("{}/{stem}{ANY_RANDOM_END}", self.key.namespace),
            None => self.key.to_string(),
        }
    }

    /// The pod, and its replacement where a roll may meet that.
    pub fn glob(&self) -> String {
        if self.may_come_again { self.glob_with_replacements() } else { self.key.to_string() }
    }
}

/// Few and short globs for some pods of one workload.
pub fn for_pods(pods: &[&Subject]) -> Vec<String> {
    let globs = match pods {
        [pod] => vec![pod.glob()],
        _ => merge_ordinals(pods.iter().map(|pod| pod.glob_with_replacements())),
    };
    let has_hash = pods.iter().all(|pod| pod.workload.is(Kind::Deployment));
    globs.into_iter().map(|glob| shortened(&glob).filter(|_| has_hash).unwrap_or(glob)).collect()
}

/// `db-0` and `db-2` become `db-[02]`.
fn merge_ordinals(globs: impl Iterator<Item = String>) -> Vec<String> {
    let split = |glob: String| match glob.strip_suffix(|last: char| last.is_ascii_digit()) {
        Some(stem) => (stem.to_owned(), glob[stem.len()..].to_owned()),
        None => (glob, String::new()),
    };
    let by_stem = globs.map(split).sorted().dedup().chunk_by(|(stem, digit)| (stem.clone(), digit.is_empty()));
    let merged = by_stem.into_iter().map(|((stem, _), group)| match group.map(|(_, digit)| digit).join("") {
        digits if digits.len() > 1 => format!("{stem}[{digits}]"),
        digit => stem + &digit,
    });
    merged.collect()
}

fn shortened(glob: &str) -> Option<String> {
    let head = (LONG - TELLING_END - 1).max(glob.find('/')? + 1);
    let end = glob.len().checked_sub(TELLING_END).filter(|&end| end > head + 1)?;
    Some(format!("{}*{}", glob.get(..head)?, glob.get(end..)?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::{Key, WorkloadId};

    fn globs(kind: &str, workload: &str, names: &str) -> String {
        let (namespace, api_version) = ("shop".into(), "apps/v1".into());
        let workload = WorkloadId { namespace, name: workload.into(), api_version, kind: kind.into(), uid: "w".into() };
        let subject = |name: &str| Subject {
            key: Key::new("shop", name),
            uid: name.into(),
            workload: workload.clone(),
            may_come_again: false,
        };
        let pods: Vec<_> = names.split(' ').map(subject).collect();
        for_pods(&pods.iter().collect_vec()).join(" ")
    }

    #[test]
    fn generated_names_share_a_glob_for_each_template() {
        assert_eq!(globs("Deployment", "web", "web-7d9c-x2x2x"), "shop/web-7d9c-x2x2x");
        assert_eq!(
            globs("Deployment", "web", "web-7d9c-x2x2x web-58cd-h7v2c web-7d9c-t6g5w"),
            "shop/web-58cd-????? shop/web-7d9c-?????"
        );
    }

    #[test]
    fn other_names_are_matched_exactly() {
        assert_eq!(globs("StatefulSet", "db", "db-2 db-0 db-10 db-11 db-20"), "shop/db-[02] shop/db-1[01] shop/db-20");
        assert_eq!(globs("Cluster", "pg", "primary pg-standby"), "shop/pg-standby shop/primary");
    }

    #[test]
    fn only_a_name_that_ends_in_a_hash_is_shortened() {
        let name = "kube-prometheus-stack-grafana-renderer";
        let short = globs("Deployment", name, &format!("{name}-5fd976f947-n666h"));
        assert_eq!(short, "shop/kube-prometheus-stack-gra*-5fd976f947-n666h");
        assert_eq!(globs("StatefulSet", name, &format!("{name}-replica-0")), format!("shop/{name}-replica-0"));
    }
}
