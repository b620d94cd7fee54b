//! What must fit in the 5 s that cleaning up may take, which it cannot beside other control planes.

use lab::*;

#[test]
fn one_interrupt_undoes_many_surges_from_far_away() {
    let lab = Lab::crowded((0..40).map(|number| deployment(&format!("app{number}"), 1)));
    ["node-b", "node-c"].iter().for_each(|node| lab.kubelets().power_off(node));
    let link = lab.slow_link(std::time::Duration::from_millis(200));
    let released = || lab.try_list(Kind::Pod, "labelSelector=safe-drain/released").expect("list pods").len();
    let mut run = lab.drain("node-a").kubeconfig(link.kubeconfig()).start();
    run.await_until("every pod is released", || released() == 40).signal(Signal::INT);
    run.exits(Exit::Interrupted);
    assert_eq!(released(), 0);
}
