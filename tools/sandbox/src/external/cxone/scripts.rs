//! The endpoints that signal and start Studio scripts. Their parameters appear in the call log.

use axum::{
    Json,
    extract::{Path, Query, State},
    response::IntoResponse,
};
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

use crate::{
    external::cxone::{
        protocol::{CxoneError, HandlerResult, build_bad_request},
        simulator::SimulatorState,
    },
    json::JsonExt,
};

pub(super) async fn signal_contact(
    State(cxone): SimulatorState,
    Path((_version, contact_id)): Path<(String, String)>,
    Query(query): Query<Value>,
    headers: HeaderMap,
) -> HandlerResult {
    cxone.authorize_request(&headers, None)?;
    contact_id.parse::<u64>().map_err(|_| CxoneError(StatusCode::NOT_FOUND, "InvalidContactId"))?;
    if !query.iter_entries().all(|(name, _)| matches!(name.as_bytes(), [b'p', b'1'..=b'9'])) {
        return Err(build_bad_request("InvalidParameter"));
    }
    Ok(StatusCode::ACCEPTED.into_response())
}

pub(super) async fn start_script(
    State(cxone): SimulatorState,
    Query(query): Query<Value>,
    headers: HeaderMap,
) -> HandlerResult {
    cxone.authorize_request(&headers, None)?;
    query["skillId"].parse_u64().ok_or(build_bad_request("InvalidSkillId"))?;
    if query["scriptPath"].as_text().is_empty() {
        return Err(build_bad_request("InvalidScriptPath"));
    }
    let contact_id = fastrand::u64(400_000_000_000..500_000_000_000);
    Ok((StatusCode::ACCEPTED, Json(json!({ "contactId": contact_id }))).into_response())
}
