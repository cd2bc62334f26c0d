//! Runs function binaries as processes under a Lambda Runtime API, with TLS to the sandbox's AWS
//! services.

mod process;
mod tls_proxy;
pub mod warm;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::ensure;
pub use process::Process;
use sandbox::Sandbox;
use serde_json::Value;
pub use tls_proxy::TlsProxy;

/// Makes this binary run as the bare lookup.
pub const BARE_LOOKUP_FLAG: &str = "--bare-lookup";

pub fn get_project_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

#[derive(Clone, Copy)]
pub enum Program {
    Switchboard(&'static str),
    TypeScript(&'static str),
    Python(&'static str),
    DefaultRust,
    Bare,
}

impl Program {
    fn build_command(self) -> anyhow::Result<Command> {
        let resolve_artifact = |path: String| {
            let path = get_project_root().join("target").join(path);
            ensure!(path.exists(), "{} is not built; run scripts/bench", path.display());
            Ok(path)
        };
        let (program, arguments) = match self {
            Self::Switchboard(name) => {
                (resolve_artifact(format!("lambda/{name}/bootstrap"))?, vec![])
            }
            Self::DefaultRust => {
                (resolve_artifact("peers/rust/release/examples/lookup".into())?, vec![])
            }
            Self::Bare => (std::env::current_exe()?, vec![BARE_LOOKUP_FLAG.into()]),
            Self::TypeScript(name) => {
                ("node".into(), vec![resolve_artifact(format!("peers/{name}.cjs"))?])
            }
            Self::Python(name) => {
                let arguments = ["-m", "awslambdaric", &format!("{name}.handler")].map(Into::into);
                (resolve_artifact("peers/python/bin/python".into())?, arguments.into())
            }
        };
        let mut command = Command::new(program);
        command.args(arguments).current_dir(get_project_root().join("bench/peers"));
        Ok(command)
    }
}

/// A sandbox whose AWS endpoint is behind a TLS proxy, and the environment variables to connect to
/// it.
pub struct Harness {
    pub sandbox: Sandbox,
    pub proxy: TlsProxy,
    pub env: BTreeMap<String, String>,
}

impl Harness {
    pub async fn new(sandbox: Sandbox, delay: Duration) -> anyhow::Result<Self> {
        // Background functions would otherwise compete for CPU with the process under test.
        for function in ["relay", "drain", "deliver"] {
            sandbox.set_triggers_enabled(function, false)?;
        }
        let mut env = sandbox.get_env();
        let proxy = TlsProxy::start_proxy(&env["AWS_ENDPOINT_URL"], delay).await?;
        let certificate = proxy.certificate.path().display().to_string();
        for name in ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "AWS_CA_BUNDLE"] {
            env.insert(name.into(), certificate.clone());
        }
        let lambda_variables = [
            ("AWS_ENDPOINT_URL", proxy.url.as_str()),
            ("AWS_DEFAULT_REGION", "us-east-1"),
            ("AWS_LAMBDA_FUNCTION_NAME", "bench"),
            ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "256"),
            ("AWS_LAMBDA_FUNCTION_VERSION", "1"),
            ("AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED", "true"),
            ("PATH", &std::env::var("PATH")?),
        ];
        env.extend(lambda_variables.map(|(name, value)| (name.to_owned(), value.to_owned())));
        Ok(Self { sandbox, proxy, env })
    }

    pub async fn launch_program(&self, program: Program) -> anyhow::Result<Process> {
        self.launch_command(program.build_command()?).await
    }

    pub async fn launch_command(&self, mut command: Command) -> anyhow::Result<Process> {
        Process::spawn(command.env_clear().envs(&self.env)).await
    }
}

/// API Gateway's event for a `route` such as `GET /a?b=c`, with a valid key and a new request id.
pub fn build_api_event(sandbox: &Sandbox, route: &str, body: &Value) -> Value {
    let (route, query) = route.split_once('?').unwrap_or((route, ""));
    let (method, path) = route.split_once(' ').expect("a method and a path");
    let mut event: Value = include_str!("../../events/lookup.json").parse().expect("JSON");
    for (json_pointer, value) in [
        ("/routeKey", route),
        ("/rawPath", path),
        ("/rawQueryString", query),
        ("/requestContext/routeKey", route),
        ("/requestContext/http/method", method),
        ("/headers/x-api-key", sandbox.api_key()),
        ("/headers/x-cxone-request-id", &shared::ids::generate_random()),
        ("/body", &body.to_string()),
    ] {
        *event.pointer_mut(json_pointer).expect(json_pointer) = value.into();
    }
    event["isBase64Encoded"] = false.into();
    event
}
