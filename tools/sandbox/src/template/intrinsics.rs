//! CloudFormation's parameters and conditions, and the intrinsic functions that the template uses.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use serde_json::{Map, Value, json};
use serde_norway::Value as Yaml;

use crate::{
    json::JsonExt,
    template::account::{ACCOUNT_ID, REGION, STACK_NAME},
};

/// The name property of each resource type that the sandbox creates.
const NAME_PROPERTIES: [(&str, &str); 4] = [
    ("AWS::DynamoDB::Table", "TableName"),
    ("AWS::SQS::Queue", "QueueName"),
    ("AWS::SecretsManager::Secret", "Name"),
    ("AWS::Serverless::Function", "FunctionName"),
];

pub(super) fn resolve_template(
    text: &str,
    parameters: &BTreeMap<String, String>,
    aws_url: &str,
) -> anyhow::Result<Value> {
    let mut template =
        expand_short_form(serde_norway::from_str(text).context("the template is not valid YAML")?);
    for name in parameters.keys() {
        ensure!(template["Parameters"][name].is_object(), "the template has no parameter {name}");
    }
    let resources = template.get_mut("Resources").and_then(Value::as_object_mut);
    for (id, resource) in resources.context("the template has no resources")? {
        let name_property =
            NAME_PROPERTIES.iter().find(|(resource_type, _)| resource["Type"] == *resource_type);
        if let Some((_, name)) =
            name_property.filter(|(_, name)| resource["Properties"][name].is_null())
        {
            resource["Properties"][name] = json!(format!("{STACK_NAME}-{id}"));
        }
    }
    let evaluator = Evaluator { template: &template, parameters, aws_url };
    let is_enabled = |resource: &Value| {
        resource["Condition"].as_str().is_none_or(|name| evaluator.evaluate_condition(name))
    };
    let resources: Map<_, _> = (template["Resources"].iter_entries())
        .filter(|(_, resource)| is_enabled(resource))
        .map(|(id, resource)| (id.clone(), evaluator.evaluate_value(resource)))
        .collect();
    Ok(json!({ "Globals": evaluator.evaluate_value(&template["Globals"]), "Resources": resources }))
}

/// Converts YAML to JSON, expanding `!Sub x` to `{"Fn::Sub": x}` and applying `<<` merge keys.
fn expand_short_form(yaml: Yaml) -> Value {
    match yaml {
        Yaml::Tagged(tagged) => {
            let name = match tagged.tag.to_string().trim_start_matches('!') {
                name @ ("Ref" | "Condition") => name.to_owned(),
                name => format!("Fn::{name}"),
            };
            json!({ name: expand_short_form(tagged.value) })
        }
        Yaml::Sequence(items) => items.into_iter().map(expand_short_form).collect(),
        Yaml::Mapping(mut entries) => {
            // The mapping's own keys come later, and so override the merged ones.
            let merged_entries =
                entries.shift_remove("<<").map(expand_short_form).unwrap_or_default();
            let merged_entries =
                merged_entries.iter_entries().map(|(key, value)| (key.clone(), value.clone()));
            let explicit_entries = entries.into_iter().map(|(key, value)| {
                (expand_short_form(key).to_plain_string(), expand_short_form(value))
            });
            merged_entries.chain(explicit_entries).collect()
        }
        scalar => json!(scalar),
    }
}

struct Evaluator<'a> {
    template: &'a Value,
    parameters: &'a BTreeMap<String, String>,
    aws_url: &'a str,
}

impl Evaluator<'_> {
    /// Evaluates `value` recursively. Null represents `AWS::NoValue`, which removes its key or
    /// element.
    fn evaluate_value(&self, value: &Value) -> Value {
        match value {
            Value::Array(items) => items
                .iter()
                .map(|item| self.evaluate_value(item))
                .filter(|item| !item.is_null())
                .collect(),
            Value::Object(entries) => (entries.iter().next())
                .filter(|_| entries.len() == 1)
                .and_then(|(name, argument)| self.evaluate_intrinsic(name, argument))
                .unwrap_or_else(|| {
                    let resolved_entries = entries
                        .iter()
                        .map(|(key, value)| (key.clone(), self.evaluate_value(value)));
                    resolved_entries.filter(|(_, value)| !value.is_null()).collect()
                }),
            scalar => scalar.clone(),
        }
    }

    fn evaluate_intrinsic(&self, name: &str, argument: &Value) -> Option<Value> {
        let evaluate_argument = |index: usize| self.evaluate_value(&argument[index]);
        Some(match name {
            "Ref" | "Fn::GetAtt" => self.resolve_reference(argument.as_str()?),
            "Condition" => json!(self.evaluate_condition(argument.as_str()?)),
            "Fn::Sub" if argument.is_string() => {
                json!(self.substitute_variables(argument.as_text(), &Value::Null))
            }
            "Fn::Sub" => json!(self.substitute_variables(argument[0].as_text(), &argument[1])),
            "Fn::If" => evaluate_argument(if self.evaluate_condition(argument[0].as_text()) {
                1
            } else {
                2
            }),
            "Fn::Equals" => json!(
                evaluate_argument(0).to_plain_string() == evaluate_argument(1).to_plain_string()
            ),
            "Fn::Not" => json!(evaluate_argument(0) != true),
            "Fn::And" => {
                json!(argument.as_list().iter().all(|operand| self.evaluate_value(operand) == true))
            }
            "Fn::Or" => {
                json!(argument.as_list().iter().any(|operand| self.evaluate_value(operand) == true))
            }
            "Fn::Split" => evaluate_argument(1).as_text().split(argument[0].as_text()).collect(),
            _ => return None,
        })
    }

    fn evaluate_condition(&self, condition: &str) -> bool {
        self.evaluate_value(&self.template["Conditions"][condition]) == true
    }

    fn substitute_variables(&self, text: &str, variables: &Value) -> String {
        let mut segments = text.split("${");
        let mut result = segments.next().unwrap_or_default().to_owned();
        for segment in segments {
            let (name, suffix) = segment.split_once('}').unwrap_or((segment, ""));
            result += &variables
                .get(name)
                .map_or_else(|| self.resolve_reference(name), |value| self.evaluate_value(value))
                .to_plain_string();
            result += suffix;
        }
        result
    }

    /// The value of a parameter, a resource, or a resource's `Id.Attribute`.
    fn resolve_reference(&self, name: &str) -> Value {
        if let Some(parameter) = self.template["Parameters"].get(name) {
            let default =
                || parameter.get("Default").map(JsonExt::to_plain_string).unwrap_or_default();
            return json!(self.parameters.get(name).cloned().unwrap_or_else(default));
        }
        match name {
            "AWS::NoValue" => Value::Null,
            "AWS::StackName" => json!(STACK_NAME),
            "AWS::Region" => json!(REGION),
            "AWS::AccountId" => json!(ACCOUNT_ID),
            "AWS::Partition" => json!("aws"),
            "AWS::URLSuffix" => json!("localhost"),
            _ => json!(self.resolve_attribute(name).unwrap_or_else(|| name.to_owned())),
        }
    }

    fn resolve_attribute(&self, path: &str) -> Option<String> {
        let (id, attribute) = path.split_once('.').unwrap_or((path, "Ref"));
        let resource = &self.template["Resources"][id];
        let (_, name_property) =
            NAME_PROPERTIES.iter().find(|(resource_type, _)| resource["Type"] == *resource_type)?;
        let name = self.evaluate_value(&resource["Properties"][name_property]).to_plain_string();
        let format_arn = |service, resource_type| {
            format!("arn:aws:{service}:{REGION}:{ACCOUNT_ID}:{resource_type}{name}")
        };
        Some(match (*name_property, attribute) {
            ("TableName", "Arn") => format_arn("dynamodb", "table/"),
            ("TableName", "StreamArn") => format_arn("dynamodb", "table/") + "/stream/sandbox",
            ("QueueName", "Arn") => format_arn("sqs", ""),
            ("QueueName", "Ref" | "QueueUrl") => format!("{}/{ACCOUNT_ID}/{name}", self.aws_url),
            ("Name", _) => format_arn("secretsmanager", "secret:"),
            ("FunctionName", "Arn") => format_arn("lambda", "function:"),
            _ => name,
        })
    }
}
