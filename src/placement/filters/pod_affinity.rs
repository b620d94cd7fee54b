//! InterPodAffinity: the pod's own required terms, and other pods' anti-affinity towards it.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use crate::placement::census::{Census, Counts, Subject, Topology, Victims};
use crate::placement::cluster::{Cluster, HostId};
use crate::placement::query::Term;
use crate::placement::reason::{Reason, Verdict};
use crate::placement::trial::{Originals, Trial};
use crate::snapshot::{Pod, Tag};

/// Each distinct anti-affinity term in the cluster with the pods that have it, found by what it selects.
pub struct Repellers {
    all: Vec<(Term, Census)>,
    by_target: HashMap<Tag, Vec<usize>>,
}

impl Repellers {
    pub fn new(cluster: &Cluster) -> Self {
        let carried = cluster
            .residents()
            .flat_map(|(host, pod)| Term::shunned_by(pod).into_iter().unique().map(move |term| (term, (host, pod))));
        let mut repellers = Self { all: Vec::new(), by_target: HashMap::new() };
        for (term, carriers) in carried.into_group_map() {
            for tag in targets(&term) {
                repellers.by_target.entry(tag).or_default().push(repellers.all.len());
            }
            let census = carriers_of(cluster, &term, carriers);
            repellers.all.push((term, census));
        }
        repellers
    }

    /// A superset of the terms that match the pod.
    fn aimed_at(&self, pod: &Pod) -> impl Iterator<Item = &(Term, Census)> {
        let labels = || pod.metadata.labels.iter().chain([ANY_LABEL]);
        let scopes = [pod.metadata.namespace.as_str(), ANY_NAMESPACE].into_iter().filter(|_| !self.all.is_empty());
        let tags = scopes.flat_map(move |scope| labels().map(move |(key, value)| Tag::of(&[scope, key, value])));
        tags.filter_map(|tag| self.by_target.get(&tag)).flatten().sorted().dedup().map(|&index| &self.all[index])
    }
}

const ANY_NAMESPACE: &str = "*";
const ANY_LABEL: (&str, &str) = ("", "");

/// Every pod that the term matches has one of these tags.
fn targets(term: &Term) -> Vec<Tag> {
    // Labels that a whole chart shares would make every term a candidate for every pod.
    let is_broad = |key: &str| ["component", "part-of", "managed-by", "tier"].iter().any(|word| key.ends_with(word));
    let anchor = term.pods.selector.anchors().min_by_key(|(key, _)| is_broad(key));
    let (key, values) = anchor.unwrap_or((ANY_LABEL.0, vec![ANY_LABEL.1]));
    let scopes = term.pods.scopes().into_iter().map(|scope| scope.unwrap_or(ANY_NAMESPACE));
    scopes.cartesian_product(values).map(|(scope, value)| Tag::of(&[scope, key, value])).collect()
}

fn carriers_of(cluster: &Cluster, term: &Term, carriers: Vec<(HostId, &Pod)>) -> Census {
    let domains = cluster.domains(&Topology::by(&term.topology_key));
    let counts = Arc::new(Counts::new(&domains, carriers.into_iter()));
    Census::new(Subject::Shunning(term.clone()), domains, counts)
}

#[derive(Clone)]
pub struct PodAffinity {
    /// One for each term, though a pod counts only if it matches all of them.
    sought: Vec<Census>,
    seeks_its_own_kind: bool,
    /// It seeks its own kind and there is none yet, so it may go anywhere.
    pub is_first: bool,
    shunned: Vec<Census>,
    repellers: Vec<Census>,
    /// Some term was passed over for want of the namespaces' labels.
    pub is_undecidable: bool,
}

impl PodAffinity {
    pub fn of(cluster: &Cluster, pod: &Pod, shuns: &[Term]) -> Self {
        let snapshot = cluster.snapshot;
        let (mut seeks, others) = (Term::sought_by(pod), cluster.repellers().aimed_at(pod).collect_vec());
        let is_undecidable = seeks.iter().chain(shuns).any(|term| term.pods.is_undecidable(snapshot))
            || (!snapshot.namespaces.is_known() && others.iter().any(|(term, _)| term.pods.hinges_on_namespace(pod)));
        if seeks.iter().any(|term| term.pods.is_undecidable(snapshot)) {
            seeks.clear();
        }
        let company = Subject::MatchingAll(seeks.iter().map(|term| term.pods.clone()).collect());
        let census = |term: &Term, subject| cluster.census(Topology::by(&term.topology_key), subject);
        let repellers = others.into_iter().filter(|(term, _)| term.pods.matches(snapshot, pod));
        Self {
            sought: seeks.iter().map(|term| census(term, company.clone())).collect(),
            seeks_its_own_kind: company.includes(snapshot, pod),
            is_first: false,
            shunned: shuns.iter().map(|term| census(term, Subject::MatchingAll(vec![term.pods.clone()]))).collect(),
            repellers: repellers.map(|(_, census)| census.clone()).collect(),
            is_undecidable,
        }
    }

    pub fn sought(&self) -> &[Census] {
        &self.sought
    }

    pub fn censuses_mut(&mut self) -> impl Iterator<Item = &mut Census> {
        self.sought.iter_mut().chain(&mut self.shunned).chain(&mut self.repellers)
    }

    pub fn seeks_company(&self) -> bool {
        !self.sought.is_empty()
    }

    pub fn during(&self, trial: &Trial, pod: &Pod, originals: Originals) -> Self {
        let (cluster, snapshot) = (trial.scene.cluster, trial.scene.cluster.snapshot);
        let adjust = |all: &[Census]| all.iter().map(|one| one.after(snapshot, trial.changes(originals))).collect_vec();
        let mut repellers = self.repellers.clone();
        for change in trial.changes(originals) {
            for term in change.shuns.iter().filter(|term| term.pods.matches(snapshot, pod)).unique() {
                let is_its = |census: &Census| matches!(&*census.subject, Subject::Shunning(own) if own == term);
                let position = repellers.iter().position(is_its).unwrap_or_else(|| {
                    repellers.push(carriers_of(cluster, term, Vec::new()));
                    repellers.len() - 1
                });
                repellers[position].shift(&change);
            }
        }
        let sought = adjust(&self.sought);
        let is_first = self.seeks_its_own_kind && sought.iter().all(Census::is_empty);
        Self { sought, is_first, shunned: adjust(&self.shunned), repellers, ..*self }
    }

    pub fn check(&self, host: HostId, victims: Option<&Victims>) -> Verdict<'static> {
        let has_company = |census: &Census| census.around(host, victims).is_some_and(|n| n > 0 || self.is_first);
        let is_clear = |census: &Census| census.around(host, victims).is_none_or(|count| count <= 0);
        Reason::Affinity.unless(self.sought.iter().all(has_company))?;
        Reason::AntiAffinity.unless(self.shunned.iter().all(is_clear))?;
        Reason::OthersAntiAffinity.unless(self.repellers.iter().all(is_clear))
    }
}
