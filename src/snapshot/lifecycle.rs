//! A container's preStop hook, of which only the time that it sleeps is kept: a command can hold secrets.

use itertools::Itertools;
use serde::Deserialize;

use super::{List, Str};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "Hooks")]
pub struct Lifecycle {
    pub pre_stop_sleep_seconds: u64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Hooks {
    pre_stop: Option<Handler>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Handler {
    sleep: Option<Sleep>,
    exec: Option<Exec>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sleep {
    seconds: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Exec {
    command: List<Str>,
}

impl From<Hooks> for Lifecycle {
    fn from(hooks: Hooks) -> Self {
        let Handler { sleep, exec } = hooks.pre_stop.unwrap_or_default();
        let seconds = sleep.map(|sleep| sleep.seconds).or_else(|| opening_sleep(&exec?.command));
        Self { pre_stop_sleep_seconds: seconds.unwrap_or(0) }
    }
}

/// Only a sleep that comes first counts: whatever runs before it may already stop the server.
fn opening_sleep(command: &[Str]) -> Option<u64> {
    let script = match command {
        [shell, flag, script] if shell.ends_with("sh") && flag.starts_with('-') && flag.ends_with('c') => {
            script.replace("&&", ";").split([';', '\n']).find(|line| !line.trim().is_empty())?.to_owned()
        }
        words => words.iter().join(" "),
    };
    let (program, time) = script.split_whitespace().collect_tuple()?;
    (program.rsplit('/').next() == Some("sleep")).then(|| time.trim_end_matches('s').parse().ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_sleep_that_comes_first_counts() {
        let cases = [
            ("sleep: {seconds: 5}", 5),
            ("exec: {command: [/bin/sleep, '7']}", 7),
            ("exec: {command: [sh, -c, 'sleep 15s && nginx -s quit']}", 15),
            ("exec: {command: [sh, -c, 'nginx -s quit; sleep 15']}", 0),
            ("exec: {command: [sh, -c, 'sleep 15 & quit']}", 0),
            ("httpGet: {path: /drain}", 0),
        ];
        for (hook, seconds) in cases {
            let lifecycle: Lifecycle = serde_yaml::from_str(&format!("preStop: {{{hook}}}")).unwrap();
            assert_eq!(lifecycle.pre_stop_sleep_seconds, seconds, "{hook}");
        }
    }
}
