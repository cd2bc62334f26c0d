//! Parses the parts of a SAM template that the sandbox uses, and ignores the rest.

pub(crate) mod account;
pub(crate) mod intrinsics;

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;

use crate::{
    json::JsonExt,
    template::{account::STACK_NAME, intrinsics::resolve_template},
};

/// A template with its parameters, conditions and intrinsic functions resolved.
pub(crate) struct Template {
    pub document: Value,
}

pub(crate) struct FunctionDefinition {
    /// The function name without the stack's prefix.
    pub name: String,
    pub binary: String,
    pub timeout: Duration,
    /// The document of the role's `code` policy, or null if the function has no role.
    pub policy: Value,
    events: Value,
}

impl Template {
    pub fn from_yaml(
        text: &str,
        parameters: &BTreeMap<String, String>,
        aws_url: &str,
    ) -> anyhow::Result<Self> {
        Ok(Self { document: resolve_template(text, parameters, aws_url)? })
    }

    fn iter_resources(&self, kind: &'static str) -> impl Iterator<Item = &Value> {
        let resources = self.document["Resources"].iter_entries().map(|(_, resource)| resource);
        resources.filter(move |resource| resource["Type"] == kind)
    }

    pub fn iter_properties(&self, kind: &'static str) -> impl Iterator<Item = &Value> {
        self.iter_resources(kind).map(|resource| &resource["Properties"])
    }

    /// The global environment variables, excluding paths into the layer, which is not deployed.
    pub fn get_global_env(&self) -> BTreeMap<String, String> {
        let variables =
            self.document["Globals"]["Function"]["Environment"]["Variables"].iter_entries();
        let variables = variables.filter(|(_, value)| !value.as_text().starts_with("/opt/"));
        variables.map(|(name, value)| (name.clone(), value.to_plain_string())).collect()
    }

    pub fn iter_functions(&self) -> impl Iterator<Item = FunctionDefinition> {
        let globals = &self.document["Globals"]["Function"];
        self.iter_resources("AWS::Serverless::Function").map(move |resource| {
            let properties = &resource["Properties"];
            let timeout = properties["Timeout"].parse_u64().or(globals["Timeout"].parse_u64());
            let name = properties["FunctionName"].as_text();
            let role =
                &self.document["Resources"][properties["Role"].as_text().trim_end_matches(".Arn")];
            let mut policies = role["Properties"]["Policies"].as_list().iter();
            let policy = policies.find(|policy| policy["PolicyName"] == "code");
            assert_eq!(
                policy.is_some(),
                properties["Role"].is_string(),
                "{name} has no policy `code`"
            );
            FunctionDefinition {
                name: name.strip_prefix(&format!("{STACK_NAME}-")).unwrap_or(name).to_owned(),
                binary: resource["Metadata"]["BuildProperties"]["Binary"].as_text().to_owned(),
                timeout: Duration::from_secs(timeout.unwrap_or(3)),
                policy: policy.map(|policy| policy["PolicyDocument"].clone()).unwrap_or_default(),
                events: properties["Events"].clone(),
            }
        })
    }
}

impl FunctionDefinition {
    /// The properties of the function's events of type `kind`.
    pub fn iter_events(&self, kind: &'static str) -> impl Iterator<Item = &Value> {
        let events = self.events.iter_entries().filter(move |(_, event)| event["Type"] == kind);
        events.map(|(_, event)| &event["Properties"])
    }
}

/// The name at the end of a queue's ARN or URL.
pub(crate) fn parse_queue_name(arn_or_url: &str) -> &str {
    arn_or_url.rsplit([':', '/']).next().unwrap_or_default()
}
