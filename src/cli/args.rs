//! The flags, as clap reads them.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, Parser, ValueEnum};

use super::Format;
use super::values::{self, Pods, Words};
use crate::connect::{ConnectionFlags, GoBool};
use crate::plan::turns::Limit;
use crate::policy::{LeaveRule, Rule};
use crate::snapshot::{Key, Selector};

const ABOUT: &str = "\
Plans a node drain, lists every blocker, asks, and drains without an outage.

  kubectl safe-drain node-a             Plan, ask, drain
  kubectl safe-drain node-a --plan      Check PodDisruptionBudgets and the rest
  kubectl safe-drain node-a --verify    Is it drained right now?
  kubectl safe-drain node-a --restore   Put it back in service
  kubectl safe-drain --audit            Which nodes could be drained?
  kubectl safe-drain --status           What is out of service, and why?
  kubectl safe-drain -l pool=web --wait-for-reboot -- ssh {node} sudo reboot";

const USAGE: &str = "kubectl safe-drain (TARGET... | -l SELECTOR) [FLAGS] [-- COMMAND...]";

const EXITS: &str = "\
Exit status:
  0    Done, the plan has no open blocker, or --verify holds
  1    Error before anything was evicted
  2    Usage
  3    Blocked; nothing was changed
  4    Started and not finished, --verify does not hold, or --status found something
  5    Declined
  130  Interrupted";

const BRIEF_END: &str = "\
Exit: 0 done, 1 error, 2 usage, 3 blocked, 4 unfinished, 5 declined, 130 signal
--help lists every flag. Those of kubectl drain, and --context, work as there.";

/// What `-h` shows, in words that fit beside the flag at 80 columns. The modes are in its examples.
const BRIEF: [(&str, &str); 16] = [
    ("selector", "Choose the nodes by label"),
    ("output", "wide, json, yaml, jsonl or markdown"),
    ("reason", "Why, for colleagues and the report"),
    ("yes", "Skip the question; accepts no blocker"),
    ("allow", "Accept CODE[=NAMESPACE/KIND/NAME]"),
    ("deny", "Make a warning a blocker"),
    ("leave", "Leave those pods, to reboot in place"),
    ("policy", "Read rules and flags from YAML"),
    ("save_policy", "Write this run's answers as a policy"),
    ("surge", "New pod first, even if a PDB allows 0"),
    ("no_surge", "Never start a replacement first"),
    ("wait_for_jobs", "Let Jobs finish"),
    ("timeout", "The deadline for a node's drain"),
    ("max_unavailable", "How many nodes may be out at once"),
    ("wait_for_reboot", "After the command, await a new boot ID"),
    ("resume", "Carry on a colleague's roll"),
];

fn brief(flag: Arg) -> Arg {
    match BRIEF.iter().find(|(id, _)| flag.get_id() == id) {
        Some((_, help)) => {
            let full = flag.get_help().cloned().unwrap_or_default();
            flag.long_help(full).help(help)
        }
        None => flag.hide_short_help(true),
    }
}

const MODES: &str = "Modes";
const CONSENT: &str = "Consent";
const MOVING: &str = "Moving pods";
const MANY: &str = "Many nodes";
const KUBECTL: &str = "As in kubectl drain";

#[derive(Parser, Debug)]
#[command(name = "kubectl-safe_drain", bin_name = "kubectl safe-drain", version, args_override_self = true)]
#[command(about = ABOUT, override_usage = USAGE, after_help = BRIEF_END, after_long_help = EXITS)]
#[command(max_term_width = 110, mut_args = brief)]
pub struct Args {
    /// A node: NAME, node/NAME or an address. One argument may hold several
    #[arg(value_name = "TARGET")]
    pub targets: Vec<String>,
    /// Run on each node once it is drained, without a shell; {node} is replaced
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<String>,
    /// Choose the nodes by label
    #[arg(short = 'l', long, value_name = "SELECTOR", value_parser = values::selector)]
    pub selector: Option<Selector>,
    /// Count a missing node as drained
    #[arg(long, go_bool())]
    pub ignore_not_found: bool,
    /// table, wide, json, yaml, jsonl or markdown. Only the result goes to stdout; jsonl streams events before it, and markdown is for a ticket
    #[arg(
        short,
        long,
        value_name = "FORMAT",
        value_enum,
        default_value_t,
        hide_default_value = true,
        hide_possible_values = true
    )]
    pub output: Format,

    /// Why, for the node's record, its Events and the report
    #[arg(long, value_name = "TEXT", value_parser = values::reason)]
    pub reason: Option<String>,

    /// Show the plan and change nothing
    #[arg(long, go_bool(), help_heading = MODES)]
    pub plan: bool,
    /// Check that the nodes are drained right now
    #[arg(long, go_bool(), help_heading = MODES)]
    pub verify: bool,
    /// Undo what this tool did to the nodes, and only that
    #[arg(long, go_bool(), help_heading = MODES)]
    pub restore: bool,
    /// Judge every node as if it alone were drained
    #[arg(long, go_bool(), help_heading = MODES)]
    pub audit: bool,
    /// Show what is out of service or unfinished, and why
    #[arg(long, go_bool(), help_heading = MODES)]
    pub status: bool,
    /// Plan or audit from a dump: a file, a folder, or - for stdin
    #[arg(long, value_name = "PATH", help_heading = MODES)]
    pub from_file: Option<PathBuf>,
    /// Read every pod, even on a large cluster
    #[arg(long, go_bool(), help_heading = MODES)]
    pub full_read: bool,

    /// Skip the question; this accepts no blocker
    #[arg(short, long, go_bool(), help_heading = CONSENT)]
    pub yes: bool,
    /// Accept a blocker: CODE, or CODE=PATTERN where PATTERN is NAMESPACE/KIND/NAME or NAMESPACE/POD-GLOB
    #[arg(long, value_name = "RULE", value_delimiter = ',', help_heading = CONSENT)]
    pub allow: Vec<Rule>,
    /// Make a warning a blocker
    #[arg(long, value_name = "RULE", value_delimiter = ',', help_heading = CONSENT)]
    pub deny: Vec<Rule>,
    /// Leave the pods with that finding, or those of a bare PATTERN, for a reboot in place
    #[arg(long, value_name = "RULE", value_delimiter = ',', help_heading = CONSENT)]
    pub leave: Vec<LeaveRule>,
    /// Read rules, an order and the flags for moving pods from a YAML file; flags win over it
    #[arg(long, value_name = "FILE", help_heading = CONSENT)]
    pub policy: Vec<PathBuf>,
    /// Write the policy that gives this run's answers; with --plan or --audit, one that accepts each local-* blocker
    #[arg(long, value_name = "FILE", help_heading = CONSENT)]
    pub save_policy: Option<PathBuf>,

    /// Start replacements first, also where a PDB allows no disruption and to go faster
    #[arg(long, value_name = "PATTERN", num_args = 0..=1, require_equals = true, value_delimiter = ',')]
    #[arg(default_missing_value = "true", help_heading = MOVING)]
    pub surge: Vec<Pods>,
    /// Never start a replacement first, even to avoid an outage
    #[arg(long, value_name = "PATTERN", num_args = 0..=1, require_equals = true, value_delimiter = ',')]
    #[arg(default_missing_value = "true", help_heading = MOVING)]
    pub no_surge: Vec<Pods>,
    /// How long a pod is out of its Services before it stops; 0 for not at all [default: 2s]
    #[arg(long, value_name = "DURATION", value_parser = values::duration, help_heading = MOVING)]
    pub traffic_delay: Option<Duration>,
    /// The machine goes in this long whatever happens: nothing blocks, and every pod is stopped in time
    #[arg(long, value_name = "DURATION", value_parser = values::duration, help_heading = MOVING)]
    pub node_dies_in: Option<Duration>,
    /// Let pods that run to completion finish
    #[arg(long, go_bool(), default_value = None, help_heading = MOVING)]
    pub wait_for_jobs: Option<bool>,
    /// Do not wait for the last replacements to be ready
    #[arg(long, go_bool(), default_value = None, help_heading = MOVING)]
    pub no_wait_ready: Option<bool>,
    /// The deadline for a node's drain, such as 15m; 0 for none
    #[arg(long, value_name = "DURATION", value_parser = values::duration, help_heading = MOVING)]
    pub timeout: Option<Duration>,
    /// Give up after this long with no progress; 0 for never [default: 10m]
    #[arg(long, value_name = "DURATION", value_parser = values::duration, help_heading = MOVING)]
    pub stall_timeout: Option<Duration>,
    /// Put the nodes back in service after a failed drain
    #[arg(long, go_bool(), default_value = None, help_heading = MOVING)]
    pub restore_on_failure: Option<bool>,
    /// Label the node out of external load balancers, and wait this long
    #[arg(long, value_name = "DURATION", value_parser = values::duration, help_heading = MOVING)]
    pub leave_load_balancers: Option<Duration>,

    /// How many nodes may be out of service at once [default: 1 with a command]
    #[arg(long, value_name = "N|N%|auto", help_heading = MANY)]
    pub max_unavailable: Option<Limit>,
    /// After the command, insist on a new boot ID
    #[arg(long, go_bool(), help_heading = MANY)]
    pub wait_for_reboot: bool,
    /// How long a node that did not reboot must keep its heartbeat [default: 60s]
    #[arg(long, value_name = "DURATION", value_parser = values::duration, help_heading = MANY)]
    pub settle: Option<Duration>,
    /// The deadline for the command; 0 for none [default: --timeout, or 1h]
    #[arg(long, value_name = "DURATION", value_parser = values::duration, help_heading = MANY)]
    pub command_timeout: Option<Duration>,
    /// The command destroys the node; wait for a new one to take its place
    #[arg(long, go_bool(), help_heading = MANY)]
    pub replace: bool,
    /// Must succeed before each node is cordoned; retried until the stall timeout
    #[arg(long, value_name = "COMMAND", help_heading = MANY)]
    pub gate: Option<Words>,
    /// Start no further node after this long
    #[arg(long, value_name = "DURATION", value_parser = values::duration, help_heading = MANY)]
    pub window: Option<Duration>,
    /// Carry on an unfinished roll that had another command
    #[arg(long, go_bool(), help_heading = MANY)]
    pub resume: bool,
    /// Begin a roll anew and skip no node
    #[arg(long, go_bool(), help_heading = MANY)]
    pub restart: bool,
    /// The Lease that lets one run at a time change the cluster
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = values::key, default_value = "kube-system/safe-drain", help_heading = MANY)]
    pub lock: Key,

    /// client and server both mean --plan
    #[arg(long, value_name = "HOW", value_enum, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "none", default_missing_value = "client", hide_default_value = true, help_heading = KUBECTL)]
    pub dry_run: DryRun,
    /// Allow unmanaged-pod
    #[arg(long, go_bool(), help_heading = KUBECTL)]
    pub force: bool,
    /// Allow local-storage and local-scratch
    #[arg(long, alias = "delete-local-data", go_bool(), help_heading = KUBECTL)]
    pub delete_emptydir_data: bool,
    /// Delete pods instead of evicting them, which bypasses their PDBs
    #[arg(long, go_bool(), help_heading = KUBECTL)]
    pub disable_eviction: bool,
    /// Changes nothing: DaemonSet pods always stay
    #[arg(long, go_bool(), help_heading = KUBECTL)]
    pub ignore_daemonsets: bool,
    /// Each pod's time to stop; negative for its own, and 0 is sent as 1
    #[arg(long, value_name = "SECONDS", allow_negative_numbers = true, help_heading = KUBECTL)]
    pub grace_period: Option<i64>,
    /// Drain only the pods that match; the others are left, unjudged
    #[arg(long, value_name = "SELECTOR", value_parser = values::selector, help_heading = KUBECTL)]
    pub pod_selector: Option<Selector>,
    /// Do not wait for a pod that is this far past its grace period
    #[arg(long, value_name = "SECONDS", allow_negative_numbers = true, help_heading = KUBECTL)]
    pub skip_wait_for_delete_timeout: Option<i64>,
    /// The page size of long lists; 0 for one page
    #[arg(long, value_name = "N", default_value_t = 500, help_heading = KUBECTL)]
    pub chunk_size: u32,

    #[command(flatten)]
    pub connection: ConnectionFlags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum DryRun {
    #[value(alias = "false")]
    None,
    #[value(alias = "true")]
    Client,
    Server,
}
