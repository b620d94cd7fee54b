//! The program that runs inside real nodes and their pods. The lab builds it when it needs it.

fn main() -> anyhow::Result<()> {
    lab::run_as_guest()
}
