//! Environment variables as a value, so that each sandbox instance can have its own.

use std::collections::BTreeMap;

use crate::Error;

pub(crate) fn get_env_var<'a>(
    env: &'a BTreeMap<String, String>,
    name: &str,
) -> Result<&'a str, Error> {
    Ok(env.get(name).ok_or_else(|| format!("the environment variable {name} is not set"))?)
}
