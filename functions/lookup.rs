//! Looks up a customer for a Studio script, synchronously.

fn main() -> std::process::ExitCode {
    shared::runtime::handler::run_function(lookup::initialize_lookup)
}
