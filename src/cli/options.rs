//! The flags, checked against each other and resolved.

use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;

use super::args::{Args, DryRun};
use super::values::Pods;
use crate::connect::ConnectionFlags;
use crate::plan::roll::Start;
use crate::plan::targets::{Choice, Targets};
use crate::plan::turns::Limit;
use crate::plan::{Code, Settings, surge};
use crate::policy::{Moving, Policy, Rule};
use crate::snapshot::{Key, Selector};
use crate::stored::Serviced;

const DEFAULT_SETTLE: Duration = Duration::from_secs(60);
const DEFAULT_STALL_TIMEOUT: Duration = Duration::from_secs(600);
const DEFAULT_TRAFFIC_DELAY: Duration = Duration::from_secs(2);
const DEFAULT_COMMAND_TIMEOUT: Duration = Duration::from_secs(3600);
const SECRET_FLAGS: [&str; 2] = ["--token", "--password"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Wide,
    Json,
    Yaml,
    Jsonl,
    Markdown,
}

impl Format {
    pub fn is_for_people(self) -> bool {
        matches!(self, Self::Table | Self::Wide)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Plan,
    Audit,
    Status,
    Drain,
    Verify,
    Restore,
}

#[derive(Debug)]
pub struct Options {
    pub mode: Mode,
    pub targets: Targets,
    pub format: Format,
    pub yes: bool,
    pub dump: Option<PathBuf>,
    pub full_read: bool,
    pub chunk_size: u32,
    /// Why a policy file could not be read. It is an error with a report, and no usage error.
    pub policy_fault: Option<anyhow::Error>,
    pub save_policy: Option<PathBuf>,
    pub settings: Settings,
    pub reason: Option<String>,
    pub dies_in: Option<Duration>,
    /// A pod whose time has come on a dying node is deleted, past its PDB.
    pub deletes_when_due: bool,
    pub wait_ready: bool,
    pub timeout: Option<Duration>,
    pub stall_timeout: Option<Duration>,
    pub restore_on_failure: bool,
    pub leave_load_balancers: Option<Duration>,
    pub limit: Option<Limit>,
    pub lock: Key,
    pub roll: Option<Roll>,
    pub connection: ConnectionFlags,
    /// The arguments before any command, less secrets, to print as the way to run it again.
    pub typed: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Roll {
    pub command: Vec<String>,
    /// Tells this roll's marks from those of any other.
    pub hash: String,
    pub command_timeout: Option<Duration>,
    pub wait_for_reboot: bool,
    pub settle: Duration,
    pub replace: bool,
    pub gate: Option<Vec<String>>,
    pub window: Option<Duration>,
    pub start: Start,
}

impl Options {
    /// The error is a usage error.
    pub fn resolve(args: Args, typed: impl Iterator<Item = String>) -> Result<Self, String> {
        let mode = mode(&args)?;
        let choice = choice(&args, mode)?;
        let (files, policy_fault) =
            match args.policy.iter().map(|path| Policy::load(path)).collect::<Result<Vec<_>, _>>() {
                Ok(files) => (files, None),
                Err(fault) => (Vec::new(), Some(fault)),
            };
        let policy = policy(&args, mode, files);
        let moving = policy.moving;
        let limit = |duration: Option<Duration>| duration.filter(|duration| !duration.is_zero());
        let roll = (!args.command.is_empty()).then(|| Roll {
            hash: roll_hash(&choice, &args.command),
            command: args.command.clone(),
            command_timeout: limit(args.command_timeout.or(limit(moving.timeout)).or(Some(DEFAULT_COMMAND_TIMEOUT))),
            wait_for_reboot: args.wait_for_reboot,
            settle: args.settle.unwrap_or(DEFAULT_SETTLE),
            replace: args.replace,
            gate: args.gate.clone().map(|words| words.0),
            window: args.window,
            start: match (args.restart, args.resume) {
                (true, _) => Start::Restart,
                (_, true) => Start::Resume,
                _ => Start::ByCommand,
            },
        });
        check_combinations(&args, mode)?;
        Ok(Self {
            mode,
            targets: Targets { choice, ignore_not_found: args.ignore_not_found },
            format: args.output,
            yes: args.yes,
            full_read: args.full_read || mode == Mode::Audit,
            chunk_size: args.chunk_size,
            settings: settings(&args, policy),
            reason: args.reason.filter(|reason| !reason.is_empty()),
            dies_in: args.node_dies_in,
            deletes_when_due: args.disable_eviction,
            wait_ready: moving.no_wait_ready != Some(true),
            timeout: limit(moving.timeout),
            stall_timeout: limit(moving.stall_timeout.or(Some(DEFAULT_STALL_TIMEOUT)))
                .filter(|_| args.node_dies_in.is_none()),
            // A policy is for every run, and a node that dies has nothing to return to.
            restore_on_failure: moving.restore_on_failure == Some(true) && args.node_dies_in.is_none(),
            leave_load_balancers: moving.leave_load_balancers,
            limit: args.max_unavailable.or_else(|| roll.is_some().then(Limit::default)),
            roll,
            lock: args.lock,
            dump: args.from_file,
            policy_fault,
            save_policy: args.save_policy,
            connection: args.connection,
            typed: without_secrets(typed),
        })
    }
}

fn mode(args: &Args) -> Result<Mode, String> {
    let is_preview = args.plan || args.dry_run != DryRun::None;
    let flags = [
        (args.audit, Mode::Audit, "--audit"),
        (is_preview && !args.audit, Mode::Plan, if args.plan { "--plan" } else { "--dry-run" }),
        (args.status, Mode::Status, "--status"),
        (args.verify, Mode::Verify, "--verify"),
        (args.restore, Mode::Restore, "--restore"),
    ];
    match flags.into_iter().filter(|(is_given, ..)| *is_given).collect::<Vec<_>>()[..] {
        [] => Ok(Mode::Drain),
        [(_, mode, _)] => Ok(mode),
        [(.., first), (.., second), ..] => Err(format!("{first} and {second} cannot be used together")),
    }
}

fn choice(args: &Args, mode: Mode) -> Result<Choice, String> {
    let words: Vec<_> = args.targets.iter().flat_map(|target| target.split_whitespace()).map(str::to_owned).collect();
    match (&args.selector, mode) {
        (_, Mode::Audit) if !args.targets.is_empty() => {
            Err("--audit takes no TARGET; narrow it with -l, or use --plan".into())
        }
        (selector, Mode::Audit | Mode::Status) if args.targets.is_empty() => {
            Ok(Choice::Selector(selector.clone().unwrap_or_default()))
        }
        (Some(_), _) if !args.targets.is_empty() => Err("give either a TARGET or -l, not both".into()),
        // An unset shell variable must never mean every node.
        (Some(selector), _) if *selector == Selector::default() => Err("-l is empty".into()),
        (Some(selector), _) => Ok(Choice::Selector(selector.clone())),
        (None, _) if words.is_empty() => Err("name a node, or choose some with -l".into()),
        (None, _) => Ok(Choice::Words(words)),
    }
}

fn check_combinations(args: &Args, mode: Mode) -> Result<(), String> {
    let has_command = !args.command.is_empty();
    let of_a_roll = [
        (args.wait_for_reboot, "--wait-for-reboot"),
        (args.replace, "--replace"),
        (args.settle.is_some(), "--settle"),
        (args.command_timeout.is_some(), "--command-timeout"),
        (args.gate.is_some(), "--gate"),
        (args.window.is_some(), "--window"),
        (args.resume, "--resume"),
        (args.restart, "--restart"),
    ];
    let of_a_roll = of_a_roll.into_iter().find_map(|(is_given, flag)| is_given.then_some(flag));
    let needs_command = format!("{} is for a roll: give its command after --", of_a_roll.unwrap_or_default());
    let waits_or_returns = has_command || args.max_unavailable.is_some() || args.restore_on_failure == Some(true);
    let mistakes = [
        (
            [&args.surge, &args.no_surge].map(|values| Pods::for_all(values)) == [Some(true); 2],
            "--surge and --no-surge cannot be used together",
        ),
        (
            args.save_policy.is_some() && !matches!(mode, Mode::Plan | Mode::Audit | Mode::Drain),
            "--save-policy is for a drain, --plan or --audit",
        ),
        (args.from_file.is_some() && !matches!(mode, Mode::Plan | Mode::Audit), "--from-file needs --plan or --audit"),
        (
            has_command && matches!(mode, Mode::Verify | Mode::Restore | Mode::Status),
            "--verify, --restore and --status run no command",
        ),
        (of_a_roll.is_some() && !has_command, &needs_command),
        (args.resume && args.restart, "--resume and --restart cannot be used together"),
        (
            args.replace && (args.wait_for_reboot || args.settle.is_some()),
            "a node under --replace does not come back, so --wait-for-reboot and --settle do not apply",
        ),
        (
            args.max_unavailable == Some(Limit::Auto) && !has_command && mode != Mode::Audit,
            "--max-unavailable auto needs a command after --, or --audit",
        ),
        (
            args.node_dies_in.is_some() && !matches!(mode, Mode::Drain | Mode::Plan),
            "--node-dies-in is for a drain or its plan",
        ),
        (
            args.node_dies_in.is_some() && waits_or_returns,
            "--node-dies-in cannot be used with a command, --max-unavailable or --restore-on-failure",
        ),
        (args.node_dies_in == Some(Duration::ZERO), "--node-dies-in must be more than 0"),
        (args.command.first().is_some_and(String::is_empty), "the command is empty"),
    ];
    mistakes.into_iter().find(|(is_made, _)| *is_made).map_or(Ok(()), |(_, message)| Err(message.into()))
}

/// The flags add to the files, and win over them.
fn policy(args: &Args, mode: Mode, files: Vec<Policy>) -> Policy {
    let implied: [(bool, &[Code]); 3] = [
        (args.force, &[Code::UnmanagedPod]),
        (args.delete_emptydir_data, &[Code::LocalStorage, Code::LocalScratch]),
        (args.disable_eviction, &[Code::PdbBlocked, Code::PdbOverlap, Code::PdbOperator, Code::PdbPaced]),
    ];
    let implied =
        implied.into_iter().filter(|(is_given, _)| *is_given).flat_map(|(_, codes)| codes).copied().map(Rule::from);
    let flags = Policy {
        allow: args.allow.iter().cloned().chain(implied).collect(),
        deny: args.deny.clone(),
        leave: args.leave.clone(),
        surge: Pods::patterns(&args.surge),
        no_surge: Pods::patterns(&args.no_surge),
        moving: Moving {
            surge: Pods::for_all(&args.surge),
            no_surge: Pods::for_all(&args.no_surge),
            traffic_delay: args.traffic_delay,
            wait_for_jobs: args.wait_for_jobs,
            no_wait_ready: args.no_wait_ready,
            timeout: args.timeout,
            stall_timeout: args.stall_timeout,
            restore_on_failure: args.restore_on_failure,
            leave_load_balancers: args.leave_load_balancers,
        },
        ..Policy::default()
    };
    let mut policy = Policy {
        allows_everything: args.node_dies_in.is_some(),
        must_get_through: mode == Mode::Audit,
        ..Policy::default()
    };
    files.into_iter().chain([flags]).for_each(|part| policy.extend(part));
    policy
}

fn settings(args: &Args, policy: Policy) -> Settings {
    let (moving, skip_wait_after) = (policy.moving, args.skip_wait_for_delete_timeout.filter(|seconds| *seconds > 0));
    Settings {
        policy,
        pod_selector: args.pod_selector.clone(),
        skip_wait_after: skip_wait_after.map(|seconds| Duration::from_secs(seconds.unsigned_abs())),
        surge: match (moving.surge, moving.no_surge) {
            (Some(true), _) => surge::Mode::Always,
            (_, Some(true)) => surge::Mode::Never,
            _ => surge::Mode::AgainstOutage,
        },
        wait_for_jobs: moving.wait_for_jobs == Some(true),
        disable_eviction: args.disable_eviction && args.node_dies_in.is_none(),
        node_returns: !args.command.is_empty() && !args.replace,
        traffic_delay: moving.traffic_delay.unwrap_or(DEFAULT_TRAFFIC_DELAY),
        grace_seconds: args.grace_period.and_then(|seconds| seconds.try_into().ok()),
        started: None,
        connection_args: args.connection.to_args(),
    }
}

/// Other flags are left out, so that a roll still resumes when an `--allow` is added to get past a blocker.
fn roll_hash(choice: &Choice, command: &[String]) -> String {
    let mut targets = match choice {
        Choice::Words(words) => words.clone(),
        Choice::Names(names) => names.iter().map(ToString::to_string).collect(),
        Choice::Selector(selector) => vec![selector.to_string()],
    };
    targets.sort();
    Serviced::hash(targets.iter().map(String::as_str).chain(["--"]).chain(command.iter().map(String::as_str)))
}

fn without_secrets(typed: impl Iterator<Item = String>) -> Vec<String> {
    let mut typed = typed.take_while(|word| word != "--");
    let mut kept = Vec::new();
    while let Some(word) = typed.next() {
        match word.split_once('=') {
            None if SECRET_FLAGS.contains(&word.as_str()) => drop(typed.next()),
            Some((flag, _)) if SECRET_FLAGS.contains(&flag) => {}
            _ => kept.push(
                match word.split_once("://").and_then(|(head, rest)| Some((head, rest.rsplit_once('@')?.1))) {
                    Some((head, host)) => format!("{head}://{host}"),
                    None => word,
                },
            ),
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    fn resolve(line: &str) -> Result<Options, String> {
        let words = shlex::split(line).unwrap();
        let args = Args::try_parse_from(["safe-drain".to_owned()].into_iter().chain(words.clone()));
        Options::resolve(args.map_err(|error| error.to_string())?, words.into_iter())
    }

    #[test]
    fn no_slip_means_every_node() {
        for line in ["", "--yes", "'' --yes", "' '", "-l ''", "-l ' '", "a -l b", "-- reboot", "--audit a"] {
            assert!(resolve(line).is_err(), "{line}");
        }
    }

    #[test]
    fn a_flag_that_would_be_ignored_is_refused() {
        for line in [
            "--settle 1s",
            "--restart",
            "--from-file x",
            "--verify --restore",
            "--restore --dry-run",
            "--verify -- ls",
            "--surge --no-surge",
            "--gate true",
            "--window 1h",
            "--max-unavailable auto",
            "--resume --restart -- ls",
            "--replace --wait-for-reboot -- ls",
            "--node-dies-in 2m -- ls",
        ] {
            assert!(resolve(&format!("a {line}")).is_err(), "{line}");
        }
    }

    #[test]
    fn booleans_take_a_value_as_in_kubectl() {
        let allowed = |line| resolve(line).unwrap().settings.policy.allow.len();
        assert_eq!(
            ["--force a", "a --force=false", "a --force --force=false", "a --delete-local-data=true"].map(allowed),
            [1, 0, 0, 2]
        );
        let mode = |line| resolve(line).unwrap().mode;
        assert_eq!(
            ["--dry-run a", "a --dry-run=server", "a --dry-run=none"].map(mode),
            [Mode::Plan, Mode::Plan, Mode::Drain]
        );
    }

    #[test]
    fn a_flag_wins_over_the_policy_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "surge: true\nwaitForJobs: true\ntimeout: 5m\nstallTimeout: 0").unwrap();
        let with = |flags| {
            let options = resolve(&format!("a --policy {} {flags}", file.path().display())).unwrap();
            let seconds = [options.timeout, options.stall_timeout].map(|limit| limit.map(|limit| limit.as_secs()));
            (options.settings.surge, options.settings.wait_for_jobs, seconds)
        };
        assert_eq!(with(""), (surge::Mode::Always, true, [Some(300), None]));
        let flags = "--no-surge --wait-for-jobs=false --timeout 0 --stall-timeout 9s";
        assert_eq!(with(flags), (surge::Mode::Never, false, [None, Some(9)]));
    }

    #[test]
    fn secrets_are_not_repeated() {
        assert_eq!(resolve("a --token s --password=s --force -- ssh s").unwrap().typed, ["a", "--force"]);
        assert_eq!(resolve("a --server=https://u:s@host").unwrap().typed, ["a", "--server=https://host"]);
    }

    #[test]
    fn a_roll_is_known_by_its_targets_and_command() {
        let hash = |line| resolve(line).unwrap().roll.unwrap().hash;
        assert_eq!(hash("a b -- patch x"), hash("b a --force -- patch x"));
        assert_ne!(hash("a b -- patch x"), hash("a -- patch x"));
        assert_ne!(hash("a b -- patch x"), hash("a b -- 'patch x'"));
    }
}
