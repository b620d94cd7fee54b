//! The runtime and the exit status.

use std::io::Write;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use safe_drain::cli::{Args, Options, completion};
use safe_drain::{commands, supervisor};

#[tokio::main]
async fn main() {
    supervisor::serve_if_asked().await;
    if let Some(words) = completion::requested(&std::env::args_os().collect::<Vec<_>>()) {
        let answer = completion::complete(&words).await;
        // Returning would wait for a name lookup that has been given up on.
        std::process::exit(write!(std::io::stdout(), "{answer}").is_err().into());
    }
    let typed = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let options = Options::resolve(Args::parse(), typed);
    let options = options.unwrap_or_else(|mistake| Args::command().error(ErrorKind::ArgumentConflict, mistake).exit());
    // Returning would wait for a prompt's thread, which may still be reading the terminal.
    std::process::exit(commands::execute(options).await.into());
}
