//! One run's figures, their medians, and the line that shows them.

use std::io::{self, Seek};
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Result, bail};
use lab::{Invocation, Lab};
use wait4::Wait4;

#[derive(Clone, Copy, Default)]
pub struct Sample {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub requests: Option<f64>,
    pub mebibytes: Option<f64>,
    pub moves_per_pod: Option<f64>,
    pub outages: Option<f64>,
}

impl Sample {
    /// Runs a program, which must succeed.
    pub fn of(invocation: &Invocation) -> Result<Self> {
        let mut log = tempfile::tempfile()?;
        let mut command = invocation.command();
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
        let started = Instant::now();
        let usage = command.spawn()?.wait4()?;
        let seconds = started.elapsed().as_secs_f64();
        if !usage.status.success() {
            log.rewind()?;
            bail!("{:?} ended with {}:\n{}", command.get_program(), usage.status, io::read_to_string(log)?);
        }
        let cpu_seconds = (usage.rusage.utime + usage.rusage.stime).as_secs_f64();
        Ok(Self {
            seconds,
            cpu_seconds,
            mebibytes: Some(usage.rusage.maxrss as f64 / f64::from(1 << 20)),
            ..Self::default()
        })
    }

    /// Also counts the requests that it makes of the lab.
    pub fn on(lab: &Lab, invocation: &Invocation) -> Result<Self> {
        let before = lab.requests().len();
        let sample = Self::of(invocation)?;
        Ok(Self { requests: Some((lab.requests().len() - before) as f64), ..sample })
    }

    /// The median of each figure over that many runs.
    pub fn median(runs: usize, run: impl FnMut() -> Result<Self>) -> Result<Self> {
        let samples: Vec<_> = std::iter::repeat_with(run).take(runs).collect::<Result<_>>()?;
        let median = |figure: fn(&Self) -> Option<f64>| {
            let mut values: Vec<_> = samples.iter().filter_map(figure).collect();
            values.sort_by(f64::total_cmp);
            Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
        };
        Ok(Self {
            seconds: median(|sample| Some(sample.seconds)).unwrap_or_default(),
            cpu_seconds: median(|sample| Some(sample.cpu_seconds)).unwrap_or_default(),
            requests: median(|sample| sample.requests),
            mebibytes: median(|sample| sample.mebibytes),
            moves_per_pod: median(|sample| sample.moves_per_pod),
            outages: median(|sample| sample.outages),
        })
    }

    pub fn print(self, label: &str) -> Self {
        println!("{}", self.line(label));
        self
    }

    pub fn print_against(self, label: &str, peer: Self) -> Self {
        println!("{}  {:.1}x as fast", self.line(label), peer.seconds / self.seconds);
        self
    }

    fn line(self, label: &str) -> String {
        let figures = [
            self.requests.map(|count| format!("{count:>6.0} requests")),
            self.mebibytes.map(|size| format!("{size:>6.0} MiB")),
            self.outages.map(|count| format!("{count:>4.0} outages")),
            self.moves_per_pod.map(|moves| format!("{moves:>6.2} moves a pod")),
        ];
        format!("  {label:<34}{:>8.3} s{}", self.seconds, figures.into_iter().flatten().collect::<String>())
    }
}
