//! Sends queued chat messages, in order and within the rate limits.

fn main() -> std::process::ExitCode {
    shared::runtime::handler::run_function(dispatch::initialize_drain)
}
