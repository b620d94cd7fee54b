//! Answers kubectl's completion requests. kubectl runs `kubectl_complete-safe_drain` with the words
//! typed so far, and reads one candidate a line and then a directive for the shell.

use std::ffi::OsString;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use clap::{Arg, Args as _, Command, CommandFactory, FromArgMatches, ValueHint};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Node;
use kube::api::{Api, ListParams};
use kube::config::Kubeconfig;
use strum::IntoEnumIterator;

use super::Args;
use crate::connect::{self, ConnectionFlags};
use crate::plan::Code;

const PROGRAM: &str = "kubectl_complete-safe_drain";
/// For a wrapper script. No node can have this name.
const FIRST_ARGUMENT: &str = "__complete";
/// Enough for a cloud's credential plugin and one request; the shell is frozen meanwhile.
const PATIENCE: Duration = Duration::from_secs(3);

/// The words to complete, if this command line asks for that.
pub fn requested(arguments: &[OsString]) -> Option<Vec<String>> {
    let words = match arguments {
        [program, words @ ..] if Path::new(program).file_stem().is_some_and(|name| name == PROGRAM) => words,
        [_, first, words @ ..] if first == FIRST_ARGUMENT => words,
        _ => return None,
    };
    Some(words.iter().map(|word| word.to_string_lossy().into_owned()).collect())
}

/// The last word is the one under the cursor. Whatever cannot be found out is not offered.
pub async fn complete(words: &[String]) -> Answer {
    let (current, earlier) = words.split_last().map_or(("", &[][..]), |(last, earlier)| (last.as_str(), earlier));
    let mut command = Args::command();
    command.build();
    let Some(line) = Line::read(&command, earlier) else {
        return Answer::Files;
    };
    match (line.awaiting_value, find_flag(&command, current)) {
        (Some(flag), _) => values(flag, current, &line),
        // The shell puts `--flag=` back in front of the candidate.
        (None, Some((flag, Some(value)))) if current.contains('=') => values(flag, value, &line),
        _ if current.starts_with('-') => Answer::matching(current, flags(&command)),
        _ => {
            let names = tokio::time::timeout(PATIENCE, node_names(&line)).await;
            let kind = current.rfind('/').map_or("", |slash| &current[..=slash]);
            let names = names.ok().flatten().into_iter().flatten().filter(|name| !line.names_node(name));
            Answer::matching(current, names.map(|name| Candidate::plain(format!("{kind}{name}"))))
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum Answer {
    /// Left to the shell.
    Files,
    Choices(Vec<Candidate>),
}

#[derive(Debug, PartialEq)]
pub struct Candidate {
    text: String,
    description: Option<String>,
}

impl Candidate {
    fn plain(text: impl Into<String>) -> Self {
        Self { text: text.into(), description: None }
    }
}

impl Answer {
    fn matching(typed: &str, candidates: impl IntoIterator<Item = Candidate>) -> Self {
        let fits = |it: &Candidate| it.text.starts_with(typed) && !it.text.contains(char::is_control);
        Self::Choices(candidates.into_iter().filter(fits).collect())
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The directives are Cobra's: 0 for the shell's default, 4 for no file names.
        let Self::Choices(candidates) = self else {
            return writeln!(f, ":0");
        };
        for Candidate { text, description } in candidates {
            match description.as_deref().and_then(|description| description.lines().next()) {
                Some(description) => writeln!(f, "{text}\t{description}")?,
                None => writeln!(f, "{text}")?,
            }
        }
        writeln!(f, ":4")
    }
}

/// What the finished words say. clap would stop at the first mistake, and miss a later `--context`.
#[derive(Default)]
struct Line<'a> {
    targets: Vec<&'a str>,
    connection_words: Vec<&'a str>,
    awaiting_value: Option<&'a Arg>,
}

impl<'a> Line<'a> {
    /// None after `--`, where the words belong to another program.
    fn read(command: &'a Command, words: &'a [String]) -> Option<Self> {
        let connection = connection_command();
        let mut line = Self::default();
        for word in words {
            let flag = match (line.awaiting_value.take(), find_flag(command, word)) {
                (Some(flag), _) => flag,
                (None, _) if word == "--" => return None,
                (None, Some((flag, attached))) => {
                    let takes_next_word = flag.get_action().takes_values() && !flag.is_require_equals_set();
                    line.awaiting_value = (takes_next_word && attached.is_none()).then_some(flag);
                    flag
                }
                (None, None) => {
                    line.targets.push(word);
                    continue;
                }
            };
            if connection.get_arguments().any(|other| other.get_id() == flag.get_id()) {
                line.connection_words.push(word);
            }
        }
        Some(line)
    }

    fn connection(&self) -> Option<ConnectionFlags> {
        // A flag that still awaits its value gets an empty one, which counts as none.
        let awaited = self.awaiting_value.map(|_| "");
        let words = self.connection_words.iter().copied().chain(awaited);
        ConnectionFlags::from_arg_matches(&connection_command().try_get_matches_from(words).ok()?).ok()
    }

    fn kubeconfig(&self) -> Option<Kubeconfig> {
        Some(connect::read_kubeconfig(&self.connection()?).ok()?.config)
    }

    fn names_node(&self, name: &str) -> bool {
        self.targets.iter().any(|target| target.rsplit('/').next() == Some(name))
    }
}

fn connection_command() -> Command {
    ConnectionFlags::augment_args(Command::new(PROGRAM).no_binary_name(true))
}

/// The flag that a word names, and the value attached to it.
fn find_flag<'a>(command: &'a Command, word: &'a str) -> Option<(&'a Arg, Option<&'a str>)> {
    let mut flags = command.get_arguments();
    if let Some(long) = word.strip_prefix("--") {
        let (name, value) = long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value)));
        return Some((flags.find(|flag| flag.get_long() == Some(name))?, value));
    }
    let mut letters = word.strip_prefix('-')?.chars();
    let (short, rest) = (letters.next()?, letters.as_str());
    let value = (!rest.is_empty()).then(|| rest.trim_start_matches('='));
    Some((flags.find(|flag| flag.get_short() == Some(short))?, value))
}

fn flags(command: &Command) -> impl Iterator<Item = Candidate> {
    let shown = command.get_arguments().filter(|flag| !flag.is_hide_set());
    shown.flat_map(|flag| {
        let long = flag.get_long().map(|name| format!("--{name}"));
        let short = flag.get_short().map(|letter| format!("-{letter}"));
        long.into_iter()
            .chain(short)
            .map(|text| Candidate { text, description: flag.get_help().map(ToString::to_string) })
    })
}

fn values(flag: &Arg, typed: &str, line: &Line) -> Answer {
    let kubeconfig = || line.kubeconfig().unwrap_or_default();
    let names: Vec<String> = match flag.get_long().unwrap_or_default() {
        "allow" | "deny" | "leave" => {
            let earlier_rules = typed.rfind(',').map_or("", |comma| &typed[..=comma]);
            Code::iter().map(|code| format!("{earlier_rules}{code}")).collect()
        }
        "context" => connect::context_names(&kubeconfig()).cloned().collect(),
        "cluster" => connect::cluster_names(&kubeconfig()).cloned().collect(),
        "user" => connect::user_names(&kubeconfig()).cloned().collect(),
        _ if matches!(flag.get_value_hint(), ValueHint::AnyPath | ValueHint::FilePath | ValueHint::DirPath) => {
            return Answer::Files;
        }
        _ => flag.get_possible_values().iter().filter(|it| !it.is_hide_set()).map(|it| it.get_name().into()).collect(),
    };
    Answer::matching(typed, names.into_iter().map(Candidate::plain))
}

async fn node_names(line: &Line<'_>) -> Option<Vec<String>> {
    let connection = connect::connect(&line.connection()?, Arc::new(drop)).await.ok()?;
    let from_cache = ListParams::default().match_any();
    let nodes = Api::<Node>::all(connection.client).list_metadata(&from_cache).await.ok()?;
    Some(nodes.into_iter().filter_map(|node| node.metadata.name).sorted().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn answer(words: &[&str]) -> String {
        complete(&words.iter().map(ToString::to_string).collect::<Vec<_>>()).await.to_string()
    }

    #[test]
    fn it_is_asked_for_by_name_or_by_the_first_argument() {
        let requested = |arguments: &[&str]| requested(&arguments.iter().map(OsString::from).collect::<Vec<_>>());
        assert_eq!(requested(&["/bin/kubectl_complete-safe_drain.exe", "--pl"]).unwrap(), ["--pl"]);
        assert_eq!(requested(&["kubectl-safe_drain", "__complete", "--pl"]).unwrap(), ["--pl"]);
        assert_eq!(requested(&["kubectl-safe_drain", "node-a", "--", "__complete"]), None);
    }

    #[tokio::test]
    async fn flags_come_with_their_help() {
        assert_eq!(answer(&["--tls-s"]).await, "--tls-server-name\tExpect this name in the server's certificate\n:4\n");
    }

    #[tokio::test]
    async fn a_value_is_completed_in_each_spelling() {
        for words in [&["-o", "y"][..], &["-o=y"], &["--output=y"], &["--force", "--unknown", "--output", "y"]] {
            assert_eq!(answer(words).await, "yaml\n:4\n", "{words:?}");
        }
        assert_eq!(answer(&["--disable-compression=f"]).await, "false\n:4\n");
        assert_eq!(answer(&["--token", ""]).await, ":4\n");
    }

    #[tokio::test]
    async fn the_last_rule_of_a_list_is_completed() {
        assert_eq!(answer(&["--allow", "outage,unman"]).await, "outage,unmanaged-pod\n:4\n");
    }

    #[tokio::test]
    async fn files_and_commands_are_left_to_the_shell() {
        for words in [&["--policy", ""][..], &["--from-file=a"], &["--kubeconfig", ""], &["node-a", "--", "ssh", "-"]] {
            assert_eq!(answer(words).await, ":0\n", "{words:?}");
        }
    }

    #[tokio::test]
    async fn contexts_come_from_the_kubeconfig_on_the_line() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "contexts: [{name: dev}, {name: prod}]").unwrap();
        let path = file.path().to_str().unwrap();
        assert_eq!(answer(&["--timeout=soon", "--kubeconfig", path, "--context", "p"]).await, "prod\n:4\n");
    }
}
