//! The process of a roll's command: no terminal, and no life beyond the run's.

use std::fs;
use std::process::Command;

use lab::*;

/// Starts a child that ignores SIGTERM, and notes both process IDs.
const STUBBORN: &str = "trap '' TERM; sleep 600 & echo $$ $! > new; mv new pids; wait";

fn roll(lab: &Lab, flags: &str, script: &str) -> Invocation {
    lab.drain("node-a").args(flags).args("-- sh -c").arg(script)
}

fn await_pids(lab: &Lab, run: &mut Run) -> String {
    run.await_until("the command has begun", || lab.home().join("pids").exists());
    fs::read_to_string(lab.home().join("pids")).unwrap()
}

fn await_death(pids: &str) {
    let is_alive = |pid: &str| {
        let state = Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout;
        state.trim_ascii().first().is_some_and(|state| *state != b'Z')
    };
    wait_until("the command's processes to end", || !pids.split_whitespace().any(is_alive));
}

#[test]
fn it_dies_with_a_run_that_is_killed() {
    let lab = Lab::with([node("node-a")]);
    let mut run = roll(&lab, "", STUBBORN).start();
    let pids = await_pids(&lab, &mut run);
    run.signal(Signal::KILL);
    await_death(&pids);
}

#[test]
fn a_timeout_stops_all_that_it_started() {
    let lab = Lab::with([node("node-a")]);
    let mut run = roll(&lab, "--command-timeout 2s", STUBBORN).start();
    let pids = await_pids(&lab, &mut run);
    run.exits(Exit::Incomplete).says("timed out after 2s");
    await_death(&pids);
}

#[test]
fn it_is_asked_to_stop_before_it_is_killed() {
    let lab = Lab::with([node("node-a")]);
    roll(&lab, "--command-timeout 2s", "trap 'echo tidied; exit' TERM; sleep 600 & wait")
        .exits(Exit::Incomplete)
        .says("tidied");
}

#[test]
fn a_prompt_fails_at_once() {
    let lab = Lab::with([node("node-a")]);
    roll(&lab, "", "read -r answer < /dev/tty").start_on_terminal(100).exits(Exit::Incomplete).says("/dev/tty");
}

#[test]
fn a_first_ctrl_c_at_the_terminal_does_not_reach_it() {
    let lab = Lab::with([node("node-a")]);
    let mut run =
        roll(&lab, "", "touch pids; until test -e go; do sleep 0.1; done; touch patched").start_on_terminal(100);
    await_pids(&lab, &mut run);
    run.press("\x03").await_output("^C");
    lab.write("go", "");
    run.finish_within(PATIENCE);
    assert!(lab.home().join("patched").exists());
}

#[test]
fn its_ending_is_passed_on() {
    let lab = Lab::with([node("node-a")]);
    roll(&lab, "", "printf 'no newline'; exit 7").exits(Exit::Incomplete).says("exit status: 7").says("no newline");
    roll(&lab, "--restart", "kill -s USR1 $$").exits(Exit::Incomplete).says("SIGUSR1");
    lab.drain("node-a --restart -- no-such-program-for-{node}")
        .exits(Exit::Incomplete)
        .says("could not start")
        .says("no-such-program");
}
