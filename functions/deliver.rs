//! Signs and delivers webhooks.

fn main() -> std::process::ExitCode {
    shared::runtime::handler::run_function(notify::initialize_deliver)
}
