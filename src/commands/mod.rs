//! One file for each mode, and the few steps that they share. Wiring only: the rules are elsewhere.

mod command;
mod consent;
mod drain;
mod driver;
mod preview;
mod restore;
mod roll;
mod run;
mod status;
mod turn;
mod verify;
mod watchdog;

use std::time::Duration;

use jiff::Timestamp;

use crate::cli::{Mode, Options};
use crate::output::{self, Account, Ui, Verdict, saved_policy};

use run::Run;
use watchdog::Watchdog;

/// Why a run ends without success.
#[derive(Debug)]
enum Stop {
    Usage(String),
    /// Something would change, and nobody has said yes.
    Unasked,
    Error(anyhow::Error),
    Blocked,
    Incomplete(String),
    Declined,
    Interrupted,
}

impl<E: Into<anyhow::Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

impl Stop {
    fn verdict(&self) -> Verdict {
        match self {
            Self::Usage(_) | Self::Unasked | Self::Error(_) => Verdict::Error,
            Self::Blocked => Verdict::Blocked,
            Self::Incomplete(_) => Verdict::Incomplete,
            Self::Declined => Verdict::Declined,
            Self::Interrupted => Verdict::Interrupted,
        }
    }

    fn problem(&self) -> Option<String> {
        match self {
            Self::Error(error) => Some(format!("{error:#}")),
            Self::Usage(problem) | Self::Incomplete(problem) => Some(problem.clone()),
            Self::Unasked | Self::Blocked | Self::Declined | Self::Interrupted => None,
        }
    }

    /// For the record, which is read later and by others.
    fn describe(&self) -> String {
        self.problem().unwrap_or_else(|| self.verdict().to_string()).chars().take(LONGEST_FAILURE).collect()
    }

    fn after(self, has_evicted: bool) -> Self {
        match self.verdict().after(has_evicted) == self.verdict() {
            true => self,
            false => Self::Incomplete(self.problem().unwrap_or_else(|| "a blocker has appeared".into())),
        }
    }
}

const LONGEST_FAILURE: usize = 400;
const USAGE: u8 = 2;
/// After a signal, a reader that takes nothing for this long is given up on.
const IDLE_READER: Duration = Duration::from_secs(1);

const WARNED: &str = "the server sent a warning, and --warnings-as-errors is set";

/// Runs the mode, prints the result, and returns the exit status.
pub async fn execute(options: Options) -> u8 {
    let ui = Ui::start(options.format);
    let mut account = Account { started: Timestamp::now(), reason: options.reason.clone(), ..Account::default() };
    let watchdog = Watchdog::start(options.timeout.into_iter().chain(options.dies_in).min(), options.stall_timeout);
    let ending = match &watchdog {
        Ok(watchdog) => dispatch(&options, &ui, watchdog, &mut account).await,
        Err(error) => Err(anyhow::anyhow!("cannot listen for signals: {error}").into()),
    };
    let mut status = conclude(&options, &ui, ending, account);
    // A reader may take its time over the result, unless somebody wants us gone.
    let flushing = async { Ok(ui.flush().await) };
    let flushed = match &watchdog {
        Ok(watchdog) => watchdog.unless_interrupted(flushing).await,
        Err(_) => flushing.await,
    };
    if let Ok(Err(error)) = &flushed {
        ui.say(&format!("error: cannot write the report: {error}"));
        if status == 0 && matches!(options.mode, Mode::Plan | Mode::Audit | Mode::Status) {
            status = Verdict::Error.exit_status();
        }
    }
    output::flush_while_read(IDLE_READER);
    status
}

fn conclude(options: &Options, ui: &Ui, ending: Result<Verdict, Stop>, mut account: Account) -> u8 {
    let refuse = |message: &str| {
        ui.end_progress();
        ui.say(&format!("error: {message}"));
        USAGE
    };
    let (verdict, problem) = match ending {
        Ok(verdict) => (verdict, None),
        Err(Stop::Usage(message)) => return refuse(&message),
        Err(Stop::Unasked) => return refuse("there is no terminal to ask on; add --yes to go ahead"),
        Err(stop) => (stop.verdict(), stop.problem()),
    };
    account.problem = problem;
    ui.finish(&account, options, verdict);
    // A large plan takes longer to free than to print, and the process is about to end.
    std::mem::forget(account);
    verdict.exit_status()
}

async fn dispatch(options: &Options, ui: &Ui, watchdog: &Watchdog, account: &mut Account) -> Result<Verdict, Stop> {
    if let Some(fault) = &options.policy_fault {
        return Err(anyhow::anyhow!("{fault:#}").into());
    }
    options.save_policy.as_deref().map(saved_policy::check).transpose()?;
    if let Some(path) = &options.dump {
        let ending = preview::from_dump(options, ui, watchdog, account, path).await;
        // Planning does not yield, so a signal meanwhile is only noticed now.
        return watchdog.unless_interrupted(async { ending }).await;
    }
    let mut run = Run::connect(options, ui, watchdog, account).await?;
    let ending = match (options.mode, &options.roll) {
        (Mode::Plan | Mode::Audit, _) => preview::live(&mut run).await,
        (Mode::Status, _) => status::run(&mut run).await,
        (Mode::Verify, _) => verify::run(&mut run).await,
        (Mode::Restore, _) => restore::run(&mut run).await,
        (Mode::Drain, None) => drain::run(&mut run).await,
        (Mode::Drain, Some(roll)) => roll::run(&mut run, roll).await,
    };
    watchdog.clean_up(run.lock.release()).await;
    let is_spoiled = options.connection.warnings_as_errors && run.server_warnings.any();
    match ending {
        Ok(Verdict::Ready) if is_spoiled => Err(anyhow::anyhow!(WARNED).into()),
        Ok(Verdict::Done) if is_spoiled => Err(Stop::Incomplete(WARNED.into())),
        ending => ending,
    }
}
