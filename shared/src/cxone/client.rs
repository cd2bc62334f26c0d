//! The tenant's token provider and URLs.

use super::{
    config::CxoneConfig,
    grant::{API_HOST, DIGITAL_HOST},
};
use crate::{
    AppContext,
    config::ConfigError,
    http,
    http::Url,
    oauth::{Token, TokenProvider},
};

pub struct CxoneClient {
    pub config: CxoneConfig,
    /// Authorizes and sends requests to the URLs that the methods below build.
    pub tokens: TokenProvider<CxoneConfig>,
}

impl CxoneClient {
    pub fn new(context: &AppContext) -> Result<Self, ConfigError> {
        let settings = CxoneConfig::from_document(&context.config)?;
        Ok(Self {
            tokens: TokenProvider::new(context, &settings.secret, settings.clone()),
            config: settings,
        })
    }

    /// A URL on the tenant's API host.
    pub fn build_api_url(&self, token: &Token, path: &[&str]) -> Url {
        http::join_path(self.get_host(token, API_HOST), path.iter().copied())
    }

    /// A URL of the ACD API, which has skills, scripts and interactions.
    pub fn build_acd_url(&self, token: &Token, path: &[&str]) -> Url {
        self.build_api_url(
            token,
            &[&["inContactAPI", "services", &self.config.api_version], path].concat(),
        )
    }

    /// A URL on the tenant's digital host, which has chat.
    pub fn build_digital_url(&self, token: &Token, path: &[&str]) -> Url {
        http::join_path(self.get_host(token, DIGITAL_HOST), path.iter().copied())
    }

    fn get_host<'a>(&'a self, token: &'a Token, name: &str) -> &'a Url {
        token.hosts.get(name).unwrap_or(&self.config.issuer.0)
    }
}
