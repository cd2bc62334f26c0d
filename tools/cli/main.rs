use std::{io, panic, process::ExitCode};

use clap::Parser;

#[tokio::main]
async fn main() -> ExitCode {
    install_broken_pipe_hook();
    match switchboard::Command::parse().run_command().await {
        Ok(()) => ExitCode::SUCCESS,
        // The reader closed the pipe, as with `| head`.
        Err(error)
            if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Rust ignores SIGPIPE, so `println!` panics on a closed pipe. The command may be incomplete, so
/// this exits with the status that a shell reports for that signal, 128 + 13.
fn install_broken_pipe_hook() {
    let default_hook = panic::take_hook();
    panic::set_hook(Box::new(move |panic| match panic.payload_as_str() {
        Some(message) if message.starts_with("failed printing to stdout: Broken pipe") => {
            std::process::exit(141)
        }
        _ => default_hook(panic),
    }));
}
