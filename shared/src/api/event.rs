//! Parses an API Gateway event into an HTTP request.

use base64::prelude::*;
use lambda_http::{
    Request, RequestExt,
    aws_lambda_events::apigw::ApiGatewayV2httpRequest,
    request::{LambdaRequest, RequestContext},
};

use super::ApiError;

/// Twice API Gateway's limit on the request line. Percent-encoding can triple it, and the `http`
/// crate accepts a URI of 64 KB.
const MAX_URI_BYTES: usize = 20 * 1024;

/// Parses an HTTP API or REST API event, and returns its decoded body separately.
///
/// `lambda_http` panics on a URI or a base64 body that it cannot parse, and the client controls
/// both. So the host is removed, the query is percent-encoded again, and the length is checked.
pub(super) fn parse_event(json: &str) -> Result<(LambdaRequest, Vec<u8>), ApiError> {
    let invalid_event = || ApiError::bad_request("the event is not a valid API Gateway request");
    // The deserializer of `LambdaRequest` copies the event, and tries the REST API format first.
    let mut event = match serde_json::from_str::<ApiGatewayV2httpRequest>(json) {
        Ok(event) if event.version.as_deref() == Some("2.0") => LambdaRequest::ApiGatewayV2(event),
        _ => serde_json::from_str(json).map_err(|_| invalid_event())?,
    };
    let (path, query_length, body, is_base64_encoded) = match &mut event {
        LambdaRequest::ApiGatewayV1(event) => {
            event.headers.remove(http::header::HOST);
            event.request_context.domain_name = None;
            let query_length = (event.multi_value_query_string_parameters.iter())
                .chain(event.query_string_parameters.iter())
                .map(|(name, value)| name.len() + value.len() + 1)
                .sum();
            (&event.path, query_length, event.body.take(), event.is_base64_encoded)
        }
        LambdaRequest::ApiGatewayV2(event) => {
            event.headers.remove(http::header::HOST);
            event.request_context.domain_name = None;
            let query = event.raw_query_string.take().unwrap_or_default();
            let mut serializer = form_urlencoded::Serializer::new(String::new());
            serializer.extend_pairs(form_urlencoded::parse(query.as_bytes()));
            let query = event.raw_query_string.insert(serializer.finish());
            (&event.raw_path, query.len(), event.body.take(), event.is_base64_encoded)
        }
        _ => return Err(invalid_event()),
    };
    let path = path.as_ref().filter(|path| path.starts_with('/')).ok_or_else(invalid_event)?;
    if path.len() + query_length > MAX_URI_BYTES {
        return Err(ApiError::too_large("the path and query are longer than the limit of 20 KB"));
    }
    let body = match body {
        Some(body) if is_base64_encoded => (BASE64_STANDARD.decode(body)).map_err(|_| {
            ApiError::bad_request("isBase64Encoded is true, but the body is not base64")
        })?,
        body => body.unwrap_or_default().into_bytes(),
    };
    Ok((event, body))
}

/// The request's path without its stage.
pub(super) fn get_route_path(request: &Request) -> &str {
    let path = request.raw_http_path();
    let Some(RequestContext::ApiGatewayV2(context)) = request.request_context_ref() else {
        return path;
    };
    // An HTTP API puts a named stage in the path, but the route itself may have the same prefix.
    let count_segments = |path: &str| path.matches('/').count();
    let route_key = context.route_key.as_deref().unwrap_or_default();
    (context.stage.as_ref())
        .and_then(|stage| path.strip_prefix('/')?.strip_prefix(stage))
        .filter(|suffix| {
            suffix.starts_with('/') && count_segments(path) > count_segments(route_key)
        })
        .unwrap_or(path)
}

pub(super) fn get_source_ip(request: &Request) -> Option<std::net::IpAddr> {
    let source_ip = match request.request_context_ref()? {
        RequestContext::ApiGatewayV1(context) => &context.identity.source_ip,
        RequestContext::ApiGatewayV2(context) => &context.http.source_ip,
        _ => return None,
    };
    source_ip.as_ref()?.parse().ok()
}

/// The trimmed value of the header `name`, unless it is blank.
pub(super) fn get_header<'a>(request: &'a Request, name: &str) -> Option<&'a str> {
    let value = str::from_utf8(request.headers().get(name)?.as_bytes()).ok()?;
    Some(value.trim()).filter(|value| !value.is_empty())
}
