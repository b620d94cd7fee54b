//! `--status`: what is out of service or unfinished, and why.

use super::{Run, Stop};
use crate::cluster::{Query, nodes};
use crate::output::Verdict;
use crate::plan::overview::Overview;
use crate::snapshot::{Kind, RELEASED_LABEL, Snapshot};

pub async fn run(run: &mut Run<'_>) -> Result<Verdict, Stop> {
    let (api, lock, targets) = (&run.api, &mut run.lock, &run.options.targets);
    let look = async {
        // A consistent list would have etcd read every pod. The nodes are read afresh, and show any drain under way.
        let released = Query::labelled(Kind::Pod, "", RELEASED_LABEL).cached(true);
        let (nodes, pods, holder) = tokio::join!(nodes::all(api, false), api.list(&released), lock.look());
        let (mut snapshot, mut unchecked) = (Snapshot { nodes: nodes?, ..Snapshot::default() }, Vec::new());
        match pods {
            Ok(pods) => snapshot.pods = pods.into_items().into_iter().collect(),
            Err(error) => unchecked.push(format!("Released pods could not be looked for: {error}")),
        }
        let lock_holder = holder.unwrap_or_else(|error| {
            unchecked.push(format!("The lock {} could not be read: {error}", lock.key()));
            None
        });
        let names = targets.resolve(&snapshot.nodes)?.nodes;
        Ok(Overview { lock_holder, unchecked, ..Overview::of(&snapshot, &names, api.now()) })
    };
    let overview = run.watchdog.while_reading(look).await?;
    let verdict = if overview.is_clear() { Verdict::Done } else { Verdict::Incomplete };
    run.account.next = overview.next(&run.settings);
    run.account.overview = Some(overview);
    Ok(verdict)
}
