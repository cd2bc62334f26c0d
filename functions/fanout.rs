//! Runs a chain of HTTP data actions in parallel.

fn main() -> std::process::ExitCode {
    shared::runtime::handler::run_function(fanout::initialize_fanout)
}
