//! Plans from large dumps.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use lab::*;

use super::Bench;
use super::fleet::{Fleet, REPLICAS, Shape, TARGET};
use super::measure::Sample;

const MODEL_APP: &str = "model-app";
const MODEL_HOST: &str = "model-host";

#[derive(Clone, Copy, Debug)]
enum Syntax {
    Json,
    Yaml,
}

/// Against the time that jq needs only to read the JSON.
pub fn compare(bench: &Bench, nodes: usize) -> Result<()> {
    let (folder, fleet) = (Scratch::new()?, Fleet { nodes, shape: Shape::Plain });
    let [json, yaml] = [Syntax::Json, Syntax::Yaml].map(|syntax| write_dump(fleet, syntax, folder.path()));
    let (json, yaml) = (json?, yaml?);
    let sizes = (json.metadata()?.len() >> 20, yaml.metadata()?.len() >> 20);
    println!("  {nodes} nodes, {} pods, {} MiB as JSON and {} as YAML", fleet.apps() * REPLICAS, sizes.0, sizes.1);

    let time = |program: &Path, arguments: &str, dump: &Path| {
        let invocation = Invocation::new(program, folder.path()).args(arguments).arg(dump);
        Sample::median(bench.runs, || Sample::of(&invocation))
    };
    let jq = time(Path::new("jq"), "empty", &json).context("this scenario needs jq on PATH")?.print("jq empty");
    let plan = format!("{TARGET} --plan -o json --from-file");
    time(&bench.plugin, &plan, &json)?.print_against("safe-drain --plan", jq);
    time(&bench.plugin, &plan, &yaml)?.print_against("safe-drain --plan, from YAML", jq);
    for output in ["table", "json", "markdown"] {
        time(&bench.plugin, &format!("--audit -o {output} --from-file"), &json)?
            .print(&format!("safe-drain --audit -o {output}"));
    }
    Ok(())
}

pub fn roll_plans(bench: &Bench) -> Result<()> {
    let folder = Scratch::new()?;
    let dumps = [100, 1000].map(|nodes| write_dump(Fleet { nodes, shape: Shape::Plain }, Syntax::Json, folder.path()));
    let dumps = dumps.into_iter().collect::<Result<Vec<_>>>()?;
    for width in ["1", "3", "10%", "auto"] {
        let cpu = |dump: &PathBuf| {
            let plan = Invocation::new(&bench.plugin, folder.path()).arg("--from-file").arg(dump);
            let plan = plan.args(&format!("-l {ZONE} --plan --max-unavailable {width} -- true"));
            Sample::median(bench.runs, || Sample::of(&plan)).map(|sample| sample.cpu_seconds)
        };
        let (small, large) = (cpu(&dumps[0])?, cpu(&dumps[1])?);
        println!("  --max-unavailable {width:<4} {small:.2} s of CPU, then {large:.2} s: {:.1} times", large / small);
    }
    Ok(())
}

impl Syntax {
    /// What kubectl writes before and after the items of a list.
    fn frame(self) -> (&'static str, &'static str) {
        match self {
            Self::Json => (r#"{"apiVersion": "v1", "items": ["#, r#"], "kind": "List"}"#),
            Self::Yaml => ("apiVersion: v1\nitems:\n", "kind: List"),
        }
    }

    /// For an item that follows another.
    fn item(self, object: &Object) -> Result<String> {
        Ok(match self {
            Self::Json => format!(",\n{:#}", **object),
            Self::Yaml => serde_yaml::to_string(&[&**object])?,
        })
    }
}

/// Copies one app as a real API server stores it, with its defaults, under new names and UIDs.
fn write_dump(fleet: Fleet, syntax: Syntax, folder: &Path) -> Result<PathBuf> {
    let lab = Lab::without_controllers()?;
    fleet.add_app(&lab, MODEL_APP, [MODEL_HOST.to_owned()].into_iter());
    // kubectl leaves managed fields out.
    let stored = |kind| lab.list(kind).remove(0).metadata(json!({"managedFields": null}));
    let models = [Kind::Deployment, Kind::ReplicaSet, Kind::Pod].map(stored);
    let (owners, pod) = (syntax.item(&models[0])? + &syntax.item(&models[1])?, syntax.item(&models[2])?);

    let path = folder.join(format!("{}.{syntax:?}", fleet.nodes).to_lowercase());
    let (mut file, (opening, ending)) = (BufWriter::new(File::create(&path)?), syntax.frame());
    write!(file, "{opening}{}", syntax.item(&lab.get(Kind::Namespace, NAMESPACE))?.trim_start_matches(','))?;
    for index in 0..fleet.nodes {
        write!(file, "{}", syntax.item(&Fleet::node(index).metadata(json!({"uid": format!("uid-of-node-{index}")})))?)?;
    }
    for app in 0..fleet.apps() {
        let rename = |text: &str| {
            let renamed = text.replace(MODEL_APP, &format!("app{app}"));
            models.iter().fold(renamed, |text, model| text.replace(model.uid(), &format!("{}-{app}", model.uid())))
        };
        write!(file, "{}", rename(&owners))?;
        let (pod, uid) = (rename(&pod), models[2].uid());
        for replica in 0..REPLICAS {
            let copy = pod
                .replace(&format!("app{app}-0"), &format!("app{app}-{replica}"))
                .replace(uid, &format!("{uid}-{replica}"))
                .replace(MODEL_HOST, &fleet.host(app, replica));
            write!(file, "{copy}")?;
        }
    }
    writeln!(file, "{ending}")?;
    file.flush()?;
    Ok(path)
}
