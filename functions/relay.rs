//! Appends each outbox record to the audit trail, and enqueues its webhooks.

fn main() -> std::process::ExitCode {
    shared::runtime::handler::run_function(notify::initialize_relay)
}
