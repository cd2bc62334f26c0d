//! Sends, enqueues or drops a chat message.

fn main() -> std::process::ExitCode {
    shared::runtime::handler::run_function(dispatch::initialize_dispatch)
}
