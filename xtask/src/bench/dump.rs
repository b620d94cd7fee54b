//! Plans from a large JSON dump, against the time that jq needs only to read it.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use lab::*;

use super::Bench;
use super::fleet::{Fleet, REPLICAS, Shape, TARGET};
use super::measure::Sample;

const MODEL_APP: &str = "model-app";
const MODEL_HOST: &str = "model-host";

pub fn compare(bench: &Bench, nodes: usize) -> Result<()> {
    let folder = Scratch::new()?;
    let path = folder.path().join("dump.json");
    let fleet = Fleet { nodes, shape: Shape::Plain };
    write_dump(fleet, &path)?;
    println!("  {nodes} nodes, {} pods, {} MiB", fleet.apps() * REPLICAS, path.metadata()?.len() >> 20);

    let time = |program: &Path, arguments: &str| {
        let invocation = Invocation::new(program, folder.path()).args(arguments).arg(&path);
        Sample::median(bench.runs, || Sample::of(&invocation))
    };
    let jq = time(Path::new("jq"), "empty").context("this scenario needs jq on PATH")?.print("jq empty");
    let plan =
        time(&bench.plugin, &format!("{TARGET} --plan -o json --from-file"))?.print_against("safe-drain --plan", jq);
    let audit = time(&bench.plugin, "--audit -o json --from-file")?.print("safe-drain --audit");
    println!("  the audit takes {:.1}x the time of one plan", audit.seconds / plan.seconds);
    Ok(())
}

/// Copies one app as a real API server stores it, with its defaults, under new names and UIDs.
fn write_dump(fleet: Fleet, path: &Path) -> Result<()> {
    let lab = Lab::without_controllers()?;
    fleet.add_app(&lab, MODEL_APP, [MODEL_HOST.to_owned()].into_iter());
    // kubectl leaves managed fields out.
    let stored = |kind| lab.list(kind).remove(0).metadata(json!({"managedFields": null}));
    let models = [Kind::Deployment, Kind::ReplicaSet, Kind::Pod].map(stored);
    let [deployment, set, pod] = models.each_ref().map(|model| format!("{:#}", **model));

    let mut file = BufWriter::new(File::create(path)?);
    write!(file, r#"{{"apiVersion": "v1", "items": [{:#}"#, *lab.get(Kind::Namespace, NAMESPACE))?;
    for index in 0..fleet.nodes {
        write!(file, ",\n{:#}", *Fleet::node(index).metadata(json!({"uid": format!("uid-of-node-{index}")})))?;
    }
    for app in 0..fleet.apps() {
        let rename = |text: &str| {
            let renamed = text.replace(MODEL_APP, &format!("app{app}"));
            models.iter().fold(renamed, |text, model| text.replace(model.uid(), &format!("{}-{app}", model.uid())))
        };
        write!(file, ",\n{},\n{}", rename(&deployment), rename(&set))?;
        let (pod, uid) = (rename(&pod), models[2].uid());
        for replica in 0..REPLICAS {
            let copy = pod
                .replace(&format!("\"app{app}-0\""), &format!("\"app{app}-{replica}\""))
                .replace(uid, &format!("{uid}-{replica}"))
                .replace(MODEL_HOST, &fleet.host(app, replica));
            write!(file, ",\n{copy}")?;
        }
    }
    writeln!(file, r#"], "kind": "List"}}"#)?;
    Ok(file.flush()?)
}
