//! Seeded property tests of the request body and configuration parsers.

use fastrand::Rng;
use serde_json::{Value, json};
use shared::config::ConfigDocument;
use switchboard::{check::validate_config, demo};

use crate::support::{self, build_post};

const CONFIG: &str = r#"
[lookup.caller]
key = "ani"
phone_region = "US"

[messages]
preset = "none"
conversation = { burst = 200 }

[action.crm]
url = "{sandbox}/hooks/{id}?q={id}"
method = "POST"
headers.X-Id = "{id}"
json = { id = "{id}" }

[chain.pop]
steps = ["crm"]
"#;

/// Fragments with a special meaning in JSON, a form, a URL, a header or a parser of numbers.
const FRAGMENTS: [&str; 36] = [
    "\"",
    "\\",
    "{",
    "}",
    "[",
    "]",
    ":",
    ",",
    "&",
    "=",
    "+",
    "%",
    "%00",
    "%ff",
    "\\u",
    "\\ud800",
    "\0",
    "\r\n",
    "\t",
    " ",
    "..",
    "/",
    "#",
    "é",
    "🙂",
    "\u{feff}",
    "\u{ffff}",
    "\u{202e}",
    "null",
    "-",
    "1e999",
    "9223372036854775808",
    "0",
    "٣",
    "data",
    "a",
];

fn generate_text(rng: &mut Rng) -> String {
    (0..rng.usize(1..8)).map(|_| FRAGMENTS[rng.usize(..FRAGMENTS.len())]).collect()
}

fn generate_value(rng: &mut Rng) -> Value {
    let text = generate_text(rng);
    let values =
        json!([null, true, -1, 0, 1.5, 1e308, u64::MAX, "", [], {}, [text], {"data": text}]);
    values.get(rng.usize(..24)).cloned().unwrap_or(text.into())
}

/// Replaces random bytes, including within a multi-byte UTF-8 sequence.
fn corrupt_bytes(text: &str, rng: &mut Rng) -> Vec<u8> {
    let (mut bytes, start) = (text.as_bytes().to_vec(), rng.usize(..text.len()));
    bytes.splice(start..text.len().min(start + rng.usize(..6)), generate_text(rng).bytes());
    bytes
}

fn encode_form(fields: &Value) -> String {
    let pairs = fields.as_object().unwrap().iter();
    let pairs =
        pairs.map(|(name, value)| (name, value.as_str().map_or(value.to_string(), str::to_owned)));
    let url = reqwest::Url::parse_with_params("http://127.0.0.1", pairs).unwrap();
    url.query().unwrap().to_owned()
}

#[tokio::test]
async fn any_body_returns_envelope_and_never_500() {
    let (sandbox, mut rng) = (support::start_sandbox(CONFIG).await, Rng::with_seed(1));
    let valid_requests = [
        ("cxone/eds/lookup", json!({"lookup": "caller", "ani": "4155550100", "contactId": "7"})),
        (
            "messages",
            json!({"channelId": "a", "threadId": "b", "text": "c", "expiresInSeconds": 9}),
        ),
        ("chains", json!({"chain": "pop", "id": "a", "chainId": "b"})),
        ("chains", json!({"endpoints": ["/a"], "concurrency": 2, "timeoutMs": 1000})),
    ];
    let mut rejected_count = 0;
    for case_index in 0..320 {
        let (path, mut fields) = valid_requests[case_index % valid_requests.len()].clone();
        let field_index = rng.usize(..fields.as_object().unwrap().len());
        *fields.as_object_mut().unwrap().values_mut().nth(field_index).unwrap() =
            generate_value(&mut rng);
        let text = if rng.bool() { fields.to_string() } else { encode_form(&fields) };
        let body = if rng.bool() { corrupt_bytes(&text, &mut rng) } else { text.into_bytes() };

        let request = build_post(&sandbox, &format!("/api/v1/{path}"), Value::Null)
            .with_request_id(&case_index.to_string());
        let response = request
            .with_body("application/x-www-form-urlencoded", body.clone())
            .send_request()
            .await;
        let (body, data) = (String::from_utf8_lossy(&body), response.json["data"].as_object());
        let is_scalar = |value: &Value| !(value.is_null() || value.is_object() || value.is_array());
        assert!(data.is_some_and(|data| data.values().all(is_scalar)), "{body}: {}", response.text);
        assert_ne!(response.status_code, 500, "{body}: {}", response.text);
        rejected_count += usize::from(response.status_code == 400);
    }
    assert!(
        (80..270).contains(&rejected_count),
        "{rejected_count} were rejected, so little was tested"
    );
}

#[tokio::test]
async fn any_text_is_delivered_unchanged_from_every_body_encoding() {
    let (sandbox, mut rng) = (support::start_sandbox(CONFIG).await, Rng::with_seed(2));
    let texts: Vec<_> =
        (0..40).map(|_| generate_text(&mut rng) + "x" + &generate_text(&mut rng)).collect();
    for (case_index, text) in texts.iter().enumerate() {
        let fields = json!({"channelId": "chat", "threadId": "one", "text": text});
        let body = match case_index % 4 {
            0 => fields.to_string(),
            1 => json!({"data": fields}).to_string(),
            2 => encode_form(&fields),
            _ => encode_form(&json!({"data": fields})),
        };
        let request = build_post(&sandbox, "/api/v1/messages", Value::Null)
            .with_request_id(&case_index.to_string());
        request.with_body("application/x-www-form-urlencoded", body).send_request().await;
    }
    sandbox.run_for(super::simulation::MINUTE).await;
    assert_eq!(
        Vec::from_iter(sandbox.get_cxone().get_messages().into_iter().map(|message| message.text)),
        texts
    );
}

/// TOML values to substitute for a setting: valid and near-valid values of each type.
const VALUES: [&str; 26] = [
    "0",
    "-1",
    "9223372036854775807",
    "1e400",
    "nan",
    "0.5",
    "true",
    "1979-05-27",
    "[]",
    "{}",
    "[[]]",
    "['', '']",
    "{ a = 1 }",
    "''",
    "'0s'",
    "'1e30h'",
    "'99999999999999999999d'",
    "'0/s'",
    "'{'",
    "'{a}{'",
    "'$..['",
    "'(?'",
    "'https://'",
    "'é'",
    "'crm'",
    "'string'",
];

#[test]
fn mutated_configuration_is_accepted_or_rejected_with_its_line_number() {
    let simulation_config = include_str!("simulation/switchboard.toml");
    let configs = [demo::CONFIG, simulation_config]
        .map(|config| config.replace("{sandbox}", "http://127.0.0.1"));
    let (mut rng, mut rejected_count) = (Rng::with_seed(3), 0);
    for case_index in 0..160 {
        let mut lines: Vec<_> = configs[case_index % 2].lines().map(str::to_owned).collect();
        lines.retain(|line| !line.is_empty() && !line.starts_with('#'));
        let line_index = rng.usize(..lines.len());
        let mutated_line = match lines[line_index].rsplit_once(" = ") {
            Some((key, old)) if rng.u8(..4) > 0 => {
                let closing_brace =
                    if old.ends_with(" }") && key.contains('{') { " }" } else { "" };
                format!("{key} = {}{closing_brace}", VALUES[rng.usize(..VALUES.len())])
            }
            _ if rng.bool() => String::new(),
            _ => String::from_utf8_lossy(&corrupt_bytes(&lines[line_index], &mut rng)).into_owned(),
        };
        lines[line_index].clone_from(&mutated_line);

        let parse_result =
            ConfigDocument::from_text("f.toml", &lines.join("\n")).map_err(anyhow::Error::from);
        if let Err(error) = parse_result.and_then(|config| validate_config(&config)) {
            let error = error.to_string();
            let line = error.strip_prefix("f.toml:").and_then(|suffix| suffix.split(':').next());
            assert!(
                line.is_some_and(|line| line.parse::<usize>().is_ok()),
                "{mutated_line}: {error}"
            );
            rejected_count += 1;
        }
    }
    assert!(
        (80..156).contains(&rejected_count),
        "{rejected_count} were rejected, so little was tested"
    );
}
