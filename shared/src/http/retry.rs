//! The one retry policy.

use std::time::Duration;

use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};

use super::message::{HttpResponse, TransportError};
use crate::runtime::retry::compute_backoff;

const MAX_ATTEMPTS: u32 = 4;
const MAX_SERVER_DELAY: Duration = Duration::from_secs(86_400);

/// Whether a request may be sent again when the server may already have processed it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Idempotency {
    Idempotent,
    NonIdempotent,
}

/// Whether the server processed a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessingStatus {
    /// The server returned a final response, successful or not.
    Processed,
    /// The server did not process the request.
    NotProcessed,
    /// The server may have processed the request.
    Unknown,
}

pub fn classify_result(result: &Result<HttpResponse, TransportError>) -> ProcessingStatus {
    match result {
        Ok(response) => match response.status.as_u16() {
            408 | 429 => ProcessingStatus::NotProcessed,
            // A proxy can forward a request and then return 503. Only `Retry-After` permits a retry.
            503 if parse_retry_after(response, Timestamp::UNIX_EPOCH).is_some() => {
                ProcessingStatus::NotProcessed
            }
            500.. => ProcessingStatus::Unknown,
            _ => ProcessingStatus::Processed,
        },
        Err(TransportError::NotSent(_)) => ProcessingStatus::NotProcessed,
        Err(TransportError::TimedOut | TransportError::ConnectionLost(_)) => {
            ProcessingStatus::Unknown
        }
        Err(TransportError::TooLarge(_)) => ProcessingStatus::Processed,
    }
}

/// The delay before the next attempt after `attempt_count` requests, or `None` if `result` is final.
pub fn get_retry_delay(
    result: &Result<HttpResponse, TransportError>,
    idempotency: Idempotency,
    attempt_count: u32,
    now: Timestamp,
) -> Option<Duration> {
    let is_retryable = match classify_result(result) {
        ProcessingStatus::Processed => false,
        ProcessingStatus::NotProcessed => true,
        ProcessingStatus::Unknown => idempotency == Idempotency::Idempotent,
    };
    let server_delay = result.as_ref().ok().and_then(|response| parse_retry_after(response, now));
    (is_retryable && attempt_count < MAX_ATTEMPTS)
        .then(|| compute_backoff(attempt_count).max(server_delay.unwrap_or_default()))
}

/// The delay in the `Retry-After` header.
pub fn parse_retry_after(response: &HttpResponse, now: Timestamp) -> Option<Duration> {
    parse_delay(response.get_header("retry-after")?, now)
}

/// The delay that `response` specifies before the next request to its host.
pub fn parse_rate_limit_delay(response: &HttpResponse, now: Timestamp) -> Option<Duration> {
    // The IETF drafts also have one header: `remaining=0, reset=7`, and later `"name";r=0;t=7`.
    let get_parameter = |names: [&str; 2]| {
        let reset_delay = ["ratelimit", "x-ratelimit", "x-rate-limit", "rate-limit"]
            .iter()
            .find_map(|prefix| response.get_header(&format!("{prefix}-{}", names[0])));
        reset_delay.or_else(|| {
            let parameters = response.get_header("ratelimit")?.split([',', ';']);
            let mut pairs = parameters.filter_map(|parameter| parameter.trim().split_once('='));
            pairs.find(|(name, _)| names.contains(name)).map(|(_, value)| value)
        })
    };
    let remaining_quota =
        get_parameter(["remaining", "r"]).and_then(|text| text.parse::<f64>().ok());
    let is_exhausted = response.status == 429 || remaining_quota == Some(0.0);
    // On a 202 or a redirect, `Retry-After` applies to that one resource.
    let delay = parse_retry_after(response, now).filter(|_| is_exhausted || response.status == 503);
    delay.or_else(|| parse_delay(get_parameter(["reset", "t"]).filter(|_| is_exhausted)?, now))
}

/// Parses seconds from `now`, a Unix time in seconds or milliseconds, an HTTP date or an RFC 3339
/// timestamp. A time in the past gives zero.
fn parse_delay(text: &str, now: Timestamp) -> Option<Duration> {
    let now_seconds = now.as_duration().as_secs_f64();
    let seconds = match text.parse::<f64>() {
        Ok(number) if !number.is_finite() => return None,
        Ok(unix_ms @ 1e12..) => unix_ms / 1000.0 - now_seconds,
        Ok(unix_seconds @ 1e9..) => unix_seconds - now_seconds,
        Ok(seconds) => seconds,
        Err(_) => {
            let time = DateTimeParser::new().parse_timestamp(text).or_else(|_| text.parse());
            now.duration_until(time.ok()?).as_secs_f64()
        }
    };
    Some(Duration::try_from_secs_f64(seconds.max(0.0)).ok()?.min(MAX_SERVER_DELAY))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2027-01-15T08:00:00Z
    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

    fn build_response(status: u16, headers: &[(&str, &str)]) -> HttpResponse {
        let headers =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        HttpResponse {
            status: status.try_into().unwrap(),
            headers: headers.collect(),
            body: Default::default(),
        }
    }

    fn get_delay(
        status: u16,
        header: &str,
        idempotency: Idempotency,
        attempt_count: u32,
    ) -> Option<Duration> {
        get_retry_delay(
            &Ok(build_response(status, &[("retry-after", header)])),
            idempotency,
            attempt_count,
            NOW,
        )
    }

    #[test]
    fn possibly_processed_request_is_retried_only_if_idempotent() {
        for status in [500, 502, 503, 504] {
            assert!(get_delay(status, "", Idempotency::Idempotent, 1).is_some());
            assert_eq!(get_delay(status, "", Idempotency::NonIdempotent, 1), None);
        }
        assert!(get_delay(429, "", Idempotency::NonIdempotent, 1).is_some());
        assert!(get_delay(503, "0", Idempotency::NonIdempotent, 1).is_some());
        assert_eq!(get_delay(403, "", Idempotency::Idempotent, 1), None);
        assert_eq!(get_delay(429, "", Idempotency::Idempotent, 4), None);
    }

    #[test]
    fn retry_after_is_seconds_a_unix_time_or_a_date() {
        let dates = ["Fri, 15 Jan 2027 08:00:07 GMT", "2027-01-15T08:00:07Z"];
        for text in ["7", "1800000007", "1800000007000"].into_iter().chain(dates) {
            assert_eq!(
                get_delay(429, text, Idempotency::Idempotent, 1),
                Some(Duration::from_secs(7))
            );
        }
        for text in ["-5", "1799999999", "NaN", "inf", "1e300", "soon"] {
            assert!(
                get_delay(429, text, Idempotency::Idempotent, 1).unwrap()
                    <= Duration::from_millis(100),
                "{text}"
            );
        }
    }

    #[test]
    fn reset_header_applies_only_when_the_quota_is_exhausted() {
        for (status, headers, expected_seconds) in [
            (200, &[("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "7")][..], Some(7)),
            (200, &[("x-ratelimit-remaining", "3"), ("x-ratelimit-reset", "7")], None),
            (200, &[("ratelimit-remaining", "0"), ("ratelimit-reset", "1800000007")], Some(7)),
            (429, &[("x-rate-limit-reset", "1800000007000")], Some(7)),
            (429, &[("ratelimit", "limit=9, remaining=0, reset=7")], Some(7)),
            (200, &[("ratelimit", r#""default";r=0;t=7"#)], Some(7)),
            (429, &[("x-ratelimit-reset", "NaN")], None),
            (202, &[("retry-after", "7")], None),
        ] {
            let delay = parse_rate_limit_delay(&build_response(status, headers), NOW);
            assert_eq!(delay, expected_seconds.map(Duration::from_secs), "{headers:?}");
        }
    }
}
