//! Serves the statistics, the metrics and the wallboard.

fn main() -> std::process::ExitCode {
    shared::runtime::handler::run_function(console::initialize_console)
}
