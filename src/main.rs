//! The runtime and the exit status.

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use safe_drain::cli::{Args, Options};
use safe_drain::commands;

#[tokio::main]
async fn main() {
    let typed = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let options = Options::resolve(Args::parse(), typed);
    let options = options.unwrap_or_else(|mistake| Args::command().error(ErrorKind::ArgumentConflict, mistake).exit());
    // Returning would wait for a prompt's thread, which may still be reading the terminal.
    std::process::exit(commands::execute(options).await.into());
}
