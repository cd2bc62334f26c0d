//! A Lambda function as a value, so that Lambda and the sandbox run the same code.

use std::{process::ExitCode, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use lambda_runtime::{LambdaEvent, service_fn};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};
use tracing::{Instrument, field::Empty, instrument::WithSubscriber};

use super::{telemetry::Logger, time::UnixMillis};
use crate::{AppContext, AppOptions, Clock, Deadline, Error};

/// Subtracted from the invocation's deadline, so that the response reaches Lambda before it.
const RESPONSE_MARGIN: Duration = Duration::from_millis(250);

/// Lambda's init phase has a full CPU, so functions open connections and fetch secrets in it.
pub const WARM_UP_TIMEOUT: Duration = Duration::from_secs(1);

pub trait Function: Send + Sync + 'static {
    type Event: DeserializeOwned + Send;
    type Response: Serialize;

    fn handle_event(
        &self,
        event: Self::Event,
        deadline: Deadline,
    ) -> impl Future<Output = Result<Self::Response, Error>> + Send;
}

/// Initialises a function on a cold instance.
pub type InitFn = fn(AppContext) -> InitFuture;
pub type InitFuture = BoxFuture<'static, Result<Handler, Error>>;

/// An initialised function with its event and response types erased.
pub struct Handler {
    function: Arc<dyn JsonFunction>,
    function_name: String,
    subscriber: tracing::Dispatch,
}

impl Handler {
    pub fn new(context: &AppContext, function: impl Function) -> Self {
        Self::from_json_function(context, function)
    }

    pub(crate) fn from_json_function(
        context: &AppContext,
        function: impl JsonFunction + 'static,
    ) -> Self {
        Self {
            function: Arc::new(function),
            function_name: context.get_env_var("AWS_LAMBDA_FUNCTION_NAME").unwrap_or("").into(),
            subscriber: context.log.create_subscriber(),
        }
    }

    /// Runs one event inside a span, whose fields every log line of the invocation carries. The API
    /// middleware records `request_id` and `contact_id` in it.
    pub async fn invoke_function(
        &self,
        event: &str,
        aws_request_id: &str,
        deadline: Deadline,
    ) -> Result<Value, Error> {
        let invocation = async {
            let span = tracing::info_span!(
                "invocation",
                function = self.function_name,
                aws_request_id,
                request_id = Empty,
                contact_id = Empty,
            );
            let response = self.function.handle_json(event, deadline.with_margin(RESPONSE_MARGIN));
            let response = response.instrument(span.clone()).await;
            response
                .inspect_err(|error| span.in_scope(|| tracing::error!(%error, "invocation failed")))
        };
        invocation.with_subscriber(self.subscriber.clone()).await
    }
}

pub(crate) trait JsonFunction: Send + Sync {
    fn handle_json<'a>(
        &'a self,
        event: &'a str,
        deadline: Deadline,
    ) -> BoxFuture<'a, Result<Value, Error>>;
}

impl<F: Function> JsonFunction for F {
    fn handle_json<'a>(
        &'a self,
        event: &'a str,
        deadline: Deadline,
    ) -> BoxFuture<'a, Result<Value, Error>> {
        Box::pin(async move {
            let event = serde_json::from_str(event).map_err(|error| {
                format!("the event does not match this function's schema: {error}")
            })?;
            Ok(serde_json::to_value(self.handle_event(event, deadline).await?)?)
        })
    }
}

/// Serves a function to the Lambda runtime. This is the whole `main` of every Lambda binary.
#[tokio::main(flavor = "current_thread")]
pub async fn run_function(init: InitFn) -> ExitCode {
    Logger::stdout().install_globally();
    let (message, result) = match initialize_handler(init).await {
        Ok((handler, clock)) => ("runtime failed", serve_events(&handler, &clock).await),
        Err(error) => ("initialisation failed", Err(error)),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    tracing::error!(%error, "{message}");
    ExitCode::FAILURE
}

async fn initialize_handler(init: InitFn) -> Result<(Handler, Clock), Error> {
    let options = AppOptions::from_process()?;
    let clock = options.clock.clone();
    Ok((init(AppContext::new(options)?).await?, clock))
}

async fn serve_events(handler: &Handler, clock: &Clock) -> Result<(), Error> {
    lambda_runtime::run(service_fn(|event: LambdaEvent<Box<RawValue>>| async move {
        let LambdaEvent { payload, context } = event;
        let timeout = get_remaining_time(context.deadline, clock.now_millis());
        let deadline = clock.create_deadline(timeout);
        handler.invoke_function(payload.get(), &context.request_id, deadline).await
    }))
    .await
}

/// Lambda passes `deadline_ms` as a Unix time, but `cargo lambda watch` passes a duration.
fn get_remaining_time(deadline_ms: u64, now: UnixMillis) -> Duration {
    const MAX_INVOCATION_TIME: Duration = Duration::from_mins(15);
    match Duration::from_millis(deadline_ms) {
        timeout if timeout <= MAX_INVOCATION_TIME => timeout,
        since_epoch => (UnixMillis::EPOCH + since_epoch).duration_since(now),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deadline_is_read_as_a_unix_time_or_a_duration() {
        let now = UnixMillis::EPOCH + Duration::from_secs(1_800_000_000);
        assert_eq!(get_remaining_time(1_800_000_029_000, now).as_secs(), 29);
        assert_eq!(get_remaining_time(1_799_999_999_000, now).as_secs(), 0);
        assert_eq!(get_remaining_time(600_000, now).as_secs(), 600);
    }
}
