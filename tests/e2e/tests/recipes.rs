//! The commands in the docs, run as they stand.

use std::fs;

use lab::*;

/// Stand-ins for what a recipe does to a host. A reboot shows as a new boot ID.
const HOST: &str = r#"
hostname() { echo node-a; }
systemctl() { kubectl safe-drain node-a --verify; }
"#;
const SSH: &str = r#"#!/bin/sh
kubectl patch node "$1" --subresource status -p '{"status":{"nodeInfo":{"bootID":"rebooted"}}}'
exit 255
"#;

#[test]
fn every_recipe_succeeds() {
    let page = fs::read_to_string(workspace().join("docs/recipes.md")).unwrap();
    let scripts = page.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
    let plays = page.lines().filter_map(|line| line.trim().strip_prefix("ansible.builtin.command: "));
    let play = plays.collect::<Vec<_>>().join("\n").replace("{{ inventory_hostname }}", "node-a");
    for script in scripts.chain([play.as_str()]) {
        let target = node("node-a").labelled("pool", "workers").internal_ip("198.51.100.7");
        let lab = Lab::with([target, deployment("web", 2)]);
        lab.add([node("node-b"), node("node-c").labelled("pool", "old")]);
        lab.write("drain-policy.yaml", "allow: [local-scratch]");
        lab.write("ssh", SSH);
        let folder = plugin().parent().unwrap().display();
        let script = format!("set -e; chmod +x ssh; PATH=\"$PWD:{folder}:$PATH\"\n{HOST}\n{script}");
        let mut run = lab.program("sh").arg("-c").arg(&script).start_on_terminal(80);
        if !["--yes", "--audit", "--plan"].iter().any(|flag| script.contains(flag)) {
            run.answer("Proceed?", "y\r");
        }
        run.exits(Exit::Done);
    }
}
