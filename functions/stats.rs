//! Polls, validates, aggregates and publishes queue statistics.

fn main() -> std::process::ExitCode {
    shared::runtime::handler::run_function(stats::initialize_stats)
}
