//! OpenID discovery, the three grant types, and token validation.

use axum::{
    Json,
    extract::{Query, State},
    response::IntoResponse,
};
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    external::cxone::{
        protocol::{CxoneError, HandlerResult, build_bad_request, generate_id, parse_json_body},
        simulator::{Cxone, IssuedToken, ReceivedTokenRequest, SimulatorState},
        tenant::{ClientAuth, Credentials},
    },
    http_util::get_header,
    json::JsonExt,
};

const TENANT_ID: &str = "11e00000-0000-4000-8000-000000000001";

impl Cxone {
    /// Invalidates every token issued so far.
    pub fn revoke_tokens(&self) {
        self.tokens.lock().clear();
    }

    /// Validates the bearer token in `headers`. A token requested with scopes must include `scope`.
    pub(super) fn authorize_request(
        &self,
        headers: &HeaderMap,
        scope: Option<&str>,
    ) -> Result<(), CxoneError> {
        let token =
            get_header(headers, "authorization").strip_prefix("Bearer ").unwrap_or_default();
        let tokens = self.tokens.lock();
        let grant = tokens.get(token).filter(|grant| grant.expires_at > self.clock.now());
        let grant = grant.ok_or(CxoneError(StatusCode::UNAUTHORIZED, "invalid_token"))?;
        match (scope, &grant.scope) {
            (Some(required_scope), Some(granted_scopes))
                if !granted_scopes.split(' ').any(|scope| scope == required_scope) =>
            {
                Err(CxoneError(StatusCode::FORBIDDEN, "insufficient_scope"))
            }
            _ => Ok(()),
        }
    }

    fn issue_token(
        &self,
        grant: &'static str,
        request: &TokenRequest,
        validation: Result<(), CxoneError>,
    ) -> HandlerResult {
        let (now, lifetime) = (self.clock.now(), self.tenant.lock().token_lifetime);
        let expires_at = now + lifetime;
        let scope = request.fields["scope"].as_str().map(str::to_owned);
        // The access token is opaque, so a client must read the tenant id from the ID token.
        let token = generate_id();
        self.token_requests
            .push(ReceivedTokenRequest { grant, token: validation.is_ok().then(|| token.clone()) });
        validation?;
        let mut response = json!({ "access_token": token, "token_type": "bearer", "expires_in": lifetime.as_secs() });
        if grant != "client_credentials" {
            response["id_token"] = json!(build_id_token(expires_at));
            response["refresh_token"] = json!(generate_id());
        } else if let Some(scope) = &scope {
            response["scope"] = json!(scope);
        }
        let mut tokens = self.tokens.lock();
        tokens.retain(|_, grant| grant.expires_at > now);
        tokens.insert(token, IssuedToken { expires_at, scope });
        Ok(Json(response).into_response())
    }

    fn check_client(&self, request: &TokenRequest, grant: &str) -> Result<(), CxoneError> {
        let tenant = self.tenant.lock();
        let Credentials { client_id, client_secret, .. } = &tenant.credentials;
        // NICE's documents disagree on whether Basic credentials are form-encoded, so both are
        // accepted.
        let matches_credential = |actual: &Value, expected: &str| {
            let encoded_credential =
                || form_urlencoded::byte_serialize(expected.as_bytes()).collect::<String>();
            actual == expected
                || request.client_auth == Some(ClientAuth::Basic) && *actual == encoded_credential()
        };
        let is_valid = matches_credential(&request.fields["client_id"], client_id)
            && matches_credential(&request.fields["client_secret"], client_secret)
            && tenant.client_auth.is_none_or(|method| request.client_auth == Some(method));
        require_condition(is_valid, CxoneError(StatusCode::UNAUTHORIZED, "invalid_client"))?;
        require_condition(
            request.fields["grant_type"] == grant,
            build_bad_request("unsupported_grant_type"),
        )
    }

    fn is_valid_access_key(&self, id: &Value, secret: &Value) -> bool {
        let credentials = self.get_credentials();
        *id == credentials.access_key_id && *secret == credentials.access_key_secret
    }
}

fn require_condition(condition: bool, error: CxoneError) -> Result<(), CxoneError> {
    condition.then_some(()).ok_or(error)
}

fn build_id_token(expires_at: Timestamp) -> String {
    let encode_segment = |json: Value| BASE64_URL_SAFE_NO_PAD.encode(json.to_string());
    let header = encode_segment(json!({ "alg": "RS256", "typ": "JWT" }));
    let claims = encode_segment(json!({ "tenantId": TENANT_ID, "exp": expires_at.as_second() }));
    format!("{header}.{claims}.{}", generate_id())
}

struct TokenRequest {
    fields: Value,
    client_auth: Option<ClientAuth>,
}

impl TokenRequest {
    fn from_http(headers: &HeaderMap, body: &str) -> Self {
        let is_form =
            get_header(headers, "content-type").starts_with("application/x-www-form-urlencoded");
        let (mut fields, method) = match is_form {
            true => (form_urlencoded::parse(body.as_bytes()).collect(), ClientAuth::Form),
            false => (parse_json_body(headers, body).unwrap_or_default(), ClientAuth::Json),
        };
        let mut client_auth = fields.get("client_id").map(|_| method);
        if let Some(pair) = get_header(headers, "authorization").strip_prefix("Basic ") {
            let pair = BASE64_STANDARD.decode(pair).unwrap_or_default();
            let pair = String::from_utf8_lossy(&pair);
            let (id, secret) = pair.split_once(':').unwrap_or_default();
            (fields["client_id"], fields["client_secret"]) = (json!(id), json!(secret));
            client_auth = Some(ClientAuth::Basic);
        }
        Self { fields, client_auth }
    }
}

pub(super) async fn get_openid_configuration(State(cxone): SimulatorState) -> Json<Value> {
    Json(json!({ "issuer": cxone.url, "token_endpoint": format!("{}/auth/token", cxone.url) }))
}

pub(super) async fn get_cxone_configuration(
    State(cxone): SimulatorState,
    Query(query): Query<Value>,
) -> HandlerResult {
    require_condition(
        query["tenantId"] == TENANT_ID,
        CxoneError(StatusCode::NOT_FOUND, "unknown tenant"),
    )?;
    // Hosts that a client derives from this domain stay on loopback.
    let configuration = json!({ "area": "na1", "domain": "localhost", "api_endpoint": cxone.url });
    Ok(Json(configuration).into_response())
}

pub(super) async fn handle_password_grant(
    State(cxone): SimulatorState,
    headers: HeaderMap,
    body: String,
) -> HandlerResult {
    let request = TokenRequest::from_http(&headers, &body);
    let fields = &request.fields;
    let validation = require_condition(
        parse_json_body(&headers, &body).is_err(),
        build_bad_request("invalid_request"),
    )
    .and(cxone.check_client(&request, "password"))
    .and(require_condition(
        fields["scope"].as_text().is_empty(),
        build_bad_request("invalid_scope"),
    ))
    .and(require_condition(
        cxone.is_valid_access_key(&fields["username"], &fields["password"]),
        build_bad_request("invalid_grant"),
    ));
    cxone.issue_token("password", &request, validation)
}

pub(super) async fn handle_access_key_grant(
    State(cxone): SimulatorState,
    headers: HeaderMap,
    body: String,
) -> HandlerResult {
    let validation = parse_json_body(&headers, &body).and_then(|key| {
        let is_valid = cxone.is_valid_access_key(&key["accessKeyId"], &key["accessKeySecret"]);
        require_condition(is_valid, CxoneError(StatusCode::UNAUTHORIZED, "invalid_grant"))
    });
    cxone.issue_token("access_key", &TokenRequest::from_http(&headers, &body), validation)
}

pub(super) async fn handle_client_credentials_grant(
    State(cxone): SimulatorState,
    headers: HeaderMap,
    body: String,
) -> HandlerResult {
    let request = TokenRequest::from_http(&headers, &body);
    let validation = cxone.check_client(&request, "client_credentials");
    cxone.issue_token("client_credentials", &request, validation)
}
