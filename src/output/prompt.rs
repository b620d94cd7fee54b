//! The questions. They are asked on a thread of their own, so that a signal is still heard.

use std::io::{self, IsTerminal};
use std::time::Duration;

use console::Term;
use dialoguer::{Input, Select};

use super::Layout;
use super::streams::Stream;
use crate::text::printable;

/// How long a question waits for a separate reader of stdout, such as `tee`, to show what comes before it.
const STDOUT_PATIENCE: Duration = Duration::from_secs(1);
const SHOW_CURSOR: &[u8] = b"\x1b[?25h";

pub fn is_possible() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// The position of the choice; the first is the default, and is what Escape picks.
pub async fn choose(question: &str, choices: &[String]) -> io::Result<usize> {
    let question = printable(question).into_owned();
    let choices: Vec<_> = choices.iter().map(|choice| printable(choice).into_owned()).collect();
    ask(move || Ok(Select::new().with_prompt(question).items(choices).default(0).interact_opt()?.unwrap_or(0))).await
}

/// Takes a whole line, so that a stray key agrees to nothing.
pub async fn proceed(summary: &str) -> io::Result<bool> {
    Stream::Err.line(Layout::of(&Term::stderr(), false).paragraph(summary, ""));
    let answer: String =
        ask(|| Input::new().with_prompt("Proceed? [y/N]").allow_empty(true).report(false).interact()).await?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

async fn ask<T: Send + 'static>(question: impl FnOnce() -> dialoguer::Result<T> + Send + 'static) -> io::Result<T> {
    let flush = || {
        Stream::Out.writer().flush(STDOUT_PATIENCE);
        Stream::Err.writer().flush(Duration::MAX);
    };
    tokio::task::spawn_blocking(flush).await?;
    let _terminal = Terminal::remember();
    Ok(tokio::task::spawn_blocking(question).await??)
}

/// Puts the terminal back when a question is abandoned in raw mode with the cursor hidden.
struct Terminal {
    #[cfg(unix)]
    modes: Option<rustix::termios::Termios>,
}

impl Terminal {
    fn remember() -> Self {
        // What was typed before the question was shown is no answer to it.
        #[cfg(unix)]
        let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
        Self {
            #[cfg(unix)]
            modes: rustix::termios::tcgetattr(io::stdin()).ok(),
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        #[cfg(unix)]
        if let Some(modes) = &self.modes {
            let _ = rustix::termios::tcsetattr(io::stdin(), rustix::termios::OptionalActions::Now, modes);
        }
        Stream::Err.print(|out| out.write_all(SHOW_CURSOR));
    }
}
