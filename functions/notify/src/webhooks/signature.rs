//! Signatures as Standard Webhooks specifies them.

use base64::prelude::*;
use ring::{
    hmac,
    rand::{SystemRandom, generate},
};
use shared::{Error, runtime::time::UnixSeconds};

const KEY_PREFIX: &str = "whsec_";

/// One signing key, or several during a rotation. A receiver accepts any one valid signature.
pub struct WebhookSigner(Vec<hmac::Key>);

impl WebhookSigner {
    pub const KEY_FORMAT: &str = "a whsec_ key in base64, or two with a space between them";

    pub fn from_secret(secret: &str) -> Option<Self> {
        let parse_key = |text: &str| {
            let bytes =
                BASE64_STANDARD.decode(text.strip_prefix(KEY_PREFIX).unwrap_or(text)).ok()?;
            (!bytes.is_empty()).then(|| hmac::Key::new(hmac::HMAC_SHA256, &bytes))
        };
        let keys: Vec<_> = secret.split_whitespace().map(parse_key).collect::<Option<_>>()?;
        (!keys.is_empty()).then_some(Self(keys))
    }

    pub fn generate_secret() -> Result<String, Error> {
        let key = generate::<[u8; 32]>(&SystemRandom::new())
            .map_err(|_| "the system random number generator failed")?;
        Ok(format!("{KEY_PREFIX}{}", BASE64_STANDARD.encode(key.expose())))
    }

    /// The value of `webhook-signature`.
    pub(super) fn compute_signature(&self, id: &str, timestamp: UnixSeconds, body: &str) -> String {
        let content = format!("{id}.{timestamp}.{body}");
        let sign_with_key =
            |key| format!("v1,{}", BASE64_STANDARD.encode(hmac::sign(key, content.as_bytes())));
        self.0.iter().map(sign_with_key).collect::<Vec<_>>().join(" ")
    }
}

#[cfg(test)]
mod tests {
    use shared::runtime::time::UnixTime;

    use super::WebhookSigner;

    #[test]
    fn signature_matches_standard_webhooks_test_vectors() {
        let signer =
            WebhookSigner::from_secret("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw\n").unwrap();
        assert_eq!(
            signer.compute_signature(
                "msg_p5jXN8AQM9LWM0D4loKWxJek",
                UnixTime(1614265330),
                r#"{"test": 2432232314}"#
            ),
            "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
        );
        assert_eq!(
            WebhookSigner::from_secret("whsec_C2FVsBQIhrscChlQIMV+b5sSYspob7oD")
                .unwrap()
                .compute_signature(
                    "msg_27UH4WbU6Z5A5EzD8u03UvzRbpk",
                    UnixTime(1649367553),
                    r#"{"email":"test@example.com","username":"test_user"}"#
                ),
            "v1,tZ1I4/hDygAJgO5TYxiSd6Sd0kDW6hPenDe+bTa3Kkw="
        );
    }

    #[test]
    fn malformed_secret_is_rejected() {
        for secret in ["", " ", "whsec_", "whsec_not base64!", r#"{"key": "a"}"#] {
            assert!(WebhookSigner::from_secret(secret).is_none(), "{secret}");
        }
    }
}
