use clap::CommandFactory;
use safe_drain::cli::Args;
use safe_drain::output::report::Report;
use safe_drain::plan::Code;
use strum::IntoEnumIterator;

use super::*;

const SCHEMA: &str = "docs/report.schema.json";

#[test]
fn every_code_has_its_row() {
    let page = read("docs/findings.md");
    let missing: Vec<_> = Code::iter().filter(|code| !page.contains(&format!("| `{code}` |"))).collect();
    assert_eq!(missing, []);
}

#[test]
fn every_flag_is_documented() {
    let pages = read("docs/usage.md") + &read("docs/connection.md");
    let words: Vec<_> = pages.split(|c: char| !c.is_alphanumeric() && c != '-').collect();
    let command = Args::command();
    let flags = command.get_arguments().filter_map(|argument| argument.get_long()).map(|name| format!("--{name}"));
    let missing: Vec<_> = flags.filter(|flag| !words.contains(&flag.as_str())).collect();
    assert_eq!(missing, [""; 0]);
}

#[test]
fn the_readme_shows_what_the_plugin_prints() {
    let arguments = format!("node-a --plan --from-file {SAMPLE}");
    let shown = format!("$ kubectl safe-drain {arguments}\n{}", run(&arguments, "").stdout);
    assert!(read("README.md").contains(&shown), "the README should show:\n{shown}");
}

#[test]
fn the_schema_is_that_of_the_report() {
    let generator = schemars::generate::SchemaSettings::default().for_serialize().into_generator();
    let schema = format!("{:#}\n", generator.into_root_schema_for::<Report>().as_value());
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        fs::write(SCHEMA, &schema).unwrap();
    }
    assert!(read(SCHEMA) == schema, "{SCHEMA} is out of date: run this test with UPDATE_SCHEMA=1");
}

#[test]
fn the_documented_policy_opens() {
    let page = read("docs/policy.md");
    let policy = page.split("```yaml\n").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, policy).unwrap();
    let ran = run(&format!("node-a --plan --from-file {SAMPLE} --policy {}", file.path().display()), "");
    assert_eq!(ran.code, 0, "{}{}", ran.stdout, ran.stderr);
}
