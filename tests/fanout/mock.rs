//! An HTTP server with scripted responses, keyed by the first path segment.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::{
    Router,
    body::{Body, Bytes},
    http::{HeaderMap, Uri},
    response::Response,
};
use tokio::sync::watch;

#[derive(Clone, Debug)]
pub struct RecordedRequest {
    pub name: String,
    pub uri: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub received_at: Instant,
}

#[derive(Default)]
struct ServerState {
    requests: Vec<RecordedRequest>,
    in_flight_count: usize,
    peak_concurrency: usize,
    is_released: bool,
}

/// How the server delays a response.
#[derive(Clone, Copy, Default)]
pub enum Hold {
    #[default]
    None,
    /// Until this path has received a request.
    UntilRequested(&'static str),
    /// Until this many requests have been in flight simultaneously.
    UntilConcurrency(usize),
    UntilReleased,
    /// The headers are sent immediately, and the body never ends.
    EndlessBody,
}

#[derive(Clone, Default)]
pub struct MockResponse {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: Vec<u8>,
    hold: Hold,
}

impl MockResponse {
    pub fn from_body(body: impl ToString) -> Self {
        Self::from_status(200).with_body(body.to_string())
    }

    pub fn from_status(status: u16) -> Self {
        Self { status, body: "{}".into(), ..Self::default() }
    }

    pub fn with_body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    pub fn create_stalled() -> Self {
        Self::from_status(200).with_hold(Hold::UntilReleased)
    }

    pub fn with_header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    pub fn with_hold(self, hold: Hold) -> Self {
        Self { hold, ..self }
    }
}

#[derive(Clone)]
pub struct MockServer {
    pub url: String,
    scripts: Arc<Mutex<HashMap<String, Vec<MockResponse>>>>,
    state: watch::Sender<ServerState>,
}

impl MockServer {
    pub async fn start_server() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let mock = Self { url, scripts: Arc::default(), state: watch::Sender::default() };
        let server = mock.clone();
        let routes = Router::new().fallback(async move |uri, headers, body| {
            server.handle_request(uri, headers, body).await
        });
        tokio::spawn(axum::serve(listener, routes).into_future());
        mock
    }

    pub fn get_authority(&self) -> &str {
        self.url.trim_start_matches("http://")
    }

    /// Requests consume `responses` in order, and the last one repeats. The default body is `{}`.
    pub fn set_responses(&self, name: &str, responses: impl Into<Vec<MockResponse>>) {
        self.scripts.lock().unwrap().insert(name.into(), responses.into());
    }

    pub fn get_requests(&self, name: &str) -> Vec<RecordedRequest> {
        self.state
            .borrow()
            .requests
            .iter()
            .filter(|request| request.name == name)
            .cloned()
            .collect()
    }

    pub async fn wait_for_request(&self, name: &str) {
        self.wait_until(|state| state.requests.iter().any(|request| request.name == name)).await;
    }

    pub fn get_peak_concurrency(&self) -> usize {
        self.state.borrow().peak_concurrency
    }

    pub fn release_responses(&self) {
        self.state.send_modify(|state| state.is_released = true);
    }

    async fn wait_until(&self, condition: impl Fn(&ServerState) -> bool) {
        let mut state = self.state.subscribe();
        crate::support::create_test_deadline()
            .run_future(state.wait_for(condition))
            .await
            .unwrap()
            .unwrap();
    }

    async fn handle_request(&self, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
        let name = uri.path().split('/').nth(1).unwrap().to_owned();
        let mock_response = match self.scripts.lock().unwrap().get_mut(&name) {
            Some(script) if script.len() > 1 => script.remove(0),
            Some(script) => script[0].clone(),
            None => MockResponse::from_status(200),
        };
        self.state.send_modify(|state| {
            state.requests.push(RecordedRequest {
                name,
                uri: uri.to_string(),
                headers,
                body,
                received_at: Instant::now(),
            });
            state.in_flight_count += 1;
            state.peak_concurrency = state.peak_concurrency.max(state.in_flight_count);
        });
        let sleep_briefly = || tokio::time::sleep(Duration::from_millis(40));
        let mut body = Body::from(mock_response.body);
        match mock_response.hold {
            Hold::None => {}
            Hold::UntilRequested(awaited_name) => self.wait_for_request(awaited_name).await,
            Hold::UntilReleased => self.wait_until(|state| state.is_released).await,
            Hold::UntilConcurrency(concurrency) => {
                self.wait_until(|state| state.peak_concurrency >= concurrency).await;
                // Allows time for a request beyond the limit to arrive.
                sleep_briefly().await;
            }
            Hold::EndlessBody => {
                let generate_chunk = move |()| async move {
                    sleep_briefly().await;
                    Some((Ok::<_, Infallible>(" "), ()))
                };
                body = Body::from_stream(futures::stream::unfold((), generate_chunk));
            }
        }
        self.state.send_modify(|state| state.in_flight_count -= 1);
        let builder = Response::builder().status(mock_response.status);
        mock_response
            .headers
            .iter()
            .fold(builder, |builder, (name, value)| builder.header(*name, value))
            .body(body)
            .unwrap()
    }
}
