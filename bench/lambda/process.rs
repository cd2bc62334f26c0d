//! A function process and its dedicated Runtime API server.

use std::{
    process::{Child, Command, Stdio},
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow};
use axum::{
    Router,
    extract::{DefaultBodyLimit, Path, State},
    http::StatusCode,
    response::IntoResponse,
    routing::{get, post},
    serve::ListenerExt,
};
use serde_json::Value;
use tokio::{
    net::TcpListener,
    sync::{Mutex, mpsc},
    task::JoinHandle,
};

use crate::measurement::ProcessUsage;

const INVOCATION_TIMEOUT: Duration = Duration::from_secs(29);

pub struct Process {
    child: Child,
    api: Arc<RuntimeApi>,
    server: JoinHandle<std::io::Result<()>>,
    events: mpsc::UnboundedSender<String>,
    responses: mpsc::UnboundedReceiver<Result<String, String>>,
    pub started_at: Instant,
    pub usage: ProcessUsage,
}

struct RuntimeApi {
    events: Mutex<mpsc::UnboundedReceiver<String>>,
    responses: mpsc::UnboundedSender<Result<String, String>>,
    ready_at: OnceLock<Instant>,
}

impl Process {
    pub async fn spawn(command: &mut Command) -> anyhow::Result<Self> {
        let ((events, event_receiver), (response_sender, responses)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let api = Arc::new(RuntimeApi {
            events: event_receiver.into(),
            responses: response_sender,
            ready_at: OnceLock::new(),
        });
        let routes = Router::new()
            .route("/2018-06-01/runtime/invocation/next", get(get_next_invocation))
            .route("/2018-06-01/runtime/invocation/{id}/{result}", post(complete_invocation))
            .layer(DefaultBodyLimit::disable());
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        command.env("AWS_LAMBDA_RUNTIME_API", listener.local_addr()?.to_string());
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        let server =
            tokio::spawn(axum::serve(listener, routes.with_state(api.clone())).into_future());
        let started_at = Instant::now();
        let child = command.stdout(Stdio::null()).spawn()?;
        Ok(Self {
            usage: ProcessUsage::from_pid(child.id()),
            child,
            api,
            server,
            events,
            responses,
            started_at,
        })
    }

    pub async fn invoke_function(&mut self, event: String) -> anyhow::Result<Value> {
        self.events.send(event)?;
        let response = tokio::time::timeout(INVOCATION_TIMEOUT, self.responses.recv())
            .await?
            .context("the Runtime API closed without a response")?;
        Ok(serde_json::from_str(
            &response.map_err(|error| anyhow!("function returned an error: {error}"))?,
        )?)
    }

    /// The time from process start to its first request for an event.
    pub fn get_init_duration(&self) -> Option<Duration> {
        self.api.ready_at.get().map(|ready_at| *ready_at - self.started_at)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // The process may have exited already.
        let _ = self.child.kill().and_then(|()| self.child.wait());
        self.server.abort();
    }
}

async fn get_next_invocation(State(api): State<Arc<RuntimeApi>>) -> impl IntoResponse {
    api.ready_at.get_or_init(Instant::now);
    let event = api.events.lock().await.recv().await.unwrap_or_default();
    let headers = [
        ("content-type", "application/json".into()),
        ("lambda-runtime-aws-request-id", shared::ids::generate_random()),
        (
            "lambda-runtime-deadline-ms",
            (jiff::Timestamp::now() + INVOCATION_TIMEOUT).as_millisecond().to_string(),
        ),
        ("lambda-runtime-invoked-function-arn", "arn:aws:lambda:us-east-1:0:function:bench".into()),
    ];
    (headers, event)
}

async fn complete_invocation(
    State(api): State<Arc<RuntimeApi>>,
    Path((_, result)): Path<(String, String)>,
    body: String,
) -> StatusCode {
    let response = if result == "response" { Ok(body) } else { Err(body) };
    api.responses.send(response).map_or(StatusCode::GONE, |()| StatusCode::ACCEPTED)
}
