//! Data and results that an eviction would destroy.

use lab::Severity::Blocker;
use lab::*;

use crate::support::*;

fn with_claim(more: impl IntoIterator<Item = Object>) -> Lab {
    // The lab leaves out the admission plugin that adds this.
    let [volume, claim] = disk("disk");
    let claim = claim.metadata(json!({"finalizers": ["kubernetes.io/pvc-protection"]}));
    Lab::crowded([volume, claim].into_iter().chain(more))
}

#[test]
fn the_pod_that_keeps_a_deleted_claim_alive_stays() {
    let lab = with_claim([stateful_set("db", 1).claiming("disk")]);
    lab.delete(Kind::PersistentVolumeClaim, "disk");
    lab.drain("node-a").exits(Exit::Blocked).finds("pvc-deleting", Blocker, "shop/db-0");
    assert_untouched(&lab);
}

#[test]
fn a_claim_that_is_deleted_midway_is_seen_before_the_eviction() {
    let lab = with_claim([pod("slow", "node-a").slow_to_stop(), stateful_set("db", 1).claiming("disk").critical()]);
    let mut run = start_evicting(&lab, &lab.drain("node-a --force"));
    lab.delete(Kind::PersistentVolumeClaim, "disk");
    stop_at_once(&lab, "slow");
    run.exits(Exit::Incomplete).finds("pvc-deleting", Blocker, "shop/db-0");
    assert_eq!(lab.apps_on("node-a"), ["db"]);
}

#[test]
fn a_pod_that_finishes_midway_is_left_for_its_controller() {
    let step = pod("step", "node-a").pod_spec(json!({"restartPolicy": "Never"}));
    let lab = Lab::crowded([step.controlled_by_custom("example.com/v1", "Workflow")]);
    let mut run = lab.drain("node-a --wait-for-jobs").start();
    run.await_until("the cordon", || lab.is_cordoned("node-a"));
    lab.kubelets().finish(&only_pod(&lab, "step"));
    run.exits(Exit::Done);
    assert_eq!(lab.apps_on("node-a"), ["step"]);
}

#[test]
fn a_state_folder_that_cannot_be_written_is_found_before_the_cordon() {
    let lab = Lab::crowded([pod("bare", "node-a")]);
    let below_a_file = lab.write("file", "").join("state");
    lab.drain("node-a --force").env("XDG_STATE_HOME", below_a_file).exits(Exit::Blocked);
    assert_untouched(&lab);
}
