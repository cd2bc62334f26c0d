//! Typed reads and conditional writes on a DynamoDB table.
//!
//! In an expression, `#name` is the attribute `name`, and `:name` is a value bound with
//! [`WriteRequest::bind_value`]. The SDK retries, so a write's own first attempt can fail its
//! condition: store an owner id in the item, and check it in [`WriteResult::ConditionFailed`].

use std::collections::HashMap;

use aws_sdk_dynamodb::{
    Client,
    error::SdkError,
    operation::{
        delete_item::DeleteItemError, put_item::PutItemError, query::builders::QueryFluentBuilder,
        update_item::UpdateItemError,
    },
    types::{
        AttributeValue, ReturnValue::AllNew, ReturnValuesOnConditionCheckFailure::AllOld,
        error::ConditionalCheckFailedException,
    },
};
use futures::{Stream, stream};
use serde::{
    Serialize,
    de::{DeserializeOwned, IgnoredAny},
};

use super::{
    item::{Item, Key},
    keys::WARM_UP_KEY,
    version::{self, Version, parse_item},
};
use crate::{Deadline, aws, aws::AwsError};

#[derive(Clone)]
pub struct Table {
    pub client: Client,
    pub name: String,
}

impl Table {
    pub fn new(client: Client, name: String) -> Self {
        Self { client, name }
    }

    /// Opens a connection to DynamoDB, by reading an item that does not exist.
    pub async fn open_connection(&self, deadline: Deadline) {
        let _ = self.get_item::<IgnoredAny>(WARM_UP_KEY, deadline).await;
    }

    /// A strongly consistent read.
    pub async fn get_item<T: DeserializeOwned>(
        &self,
        key: impl Into<Key>,
        deadline: Deadline,
    ) -> Result<Option<T>, AwsError> {
        let get = self.client.get_item().table_name(&self.name).set_key(Some(key.into().0));
        parse_optional_item(
            aws::await_operation(deadline, get.consistent_read(true).send()).await?.item,
        )
    }

    /// Streams the results of `query` on this table, page by page. The caller applies any deadline.
    pub fn query_items<T: DeserializeOwned>(
        &self,
        query: QueryFluentBuilder,
    ) -> impl Stream<Item = Result<T, AwsError>> + use<T> {
        let items = query.table_name(&self.name).into_paginator().items().send();
        stream::try_unfold(items, |mut items| async {
            Ok(parse_optional_item(items.try_next().await?)?.map(|item| (item, items)))
        })
    }

    /// Replaces the item at `key` with the fields of `item`.
    pub fn put_item(&self, key: impl Into<Key>, item: &impl Serialize) -> WriteRequest<'_> {
        self.build_write(key.into(), serde_dynamo::to_item(item).map(WriteOperation::Put))
    }

    pub fn update_item(
        &self,
        key: impl Into<Key>,
        expression: impl Into<String>,
    ) -> WriteRequest<'_> {
        self.build_write(key.into(), Ok(WriteOperation::Update(expression.into())))
    }

    pub fn delete_item(&self, key: impl Into<Key>) -> WriteRequest<'_> {
        self.build_write(key.into(), Ok(WriteOperation::Delete))
    }

    fn build_write(
        &self,
        key: Key,
        operation: serde_dynamo::Result<WriteOperation>,
    ) -> WriteRequest<'_> {
        let (condition, max_version, values) = Default::default();
        WriteRequest { table: self, key: key.0, operation, condition, max_version, values }
    }
}

pub(super) enum WriteOperation {
    Put(Item),
    Update(String),
    Delete,
}

#[must_use]
pub struct WriteRequest<'a> {
    pub(super) table: &'a Table,
    key: Item,
    operation: serde_dynamo::Result<WriteOperation>,
    condition: Option<String>,
    max_version: Option<u32>,
    values: Vec<(&'static str, serde_dynamo::Result<AttributeValue>)>,
}

/// A write with its expressions and values serialised for the SDK.
pub(super) struct PreparedWrite {
    pub key: Item,
    pub operation: WriteOperation,
    pub condition: Option<String>,
    pub names: Option<HashMap<String, String>>,
    pub values: Option<Item>,
}

#[derive(Debug)]
pub enum WriteResult<T> {
    /// After an update, contains the updated item.
    Applied(Option<T>),
    /// Contains the existing item, if there is one.
    ConditionFailed(Option<T>),
}

impl WriteRequest<'_> {
    pub fn with_condition(self, condition: impl Into<String>) -> Self {
        Self { condition: Some(condition.into()), ..self }
    }

    pub fn bind_value(mut self, placeholder: &'static str, value: impl Serialize) -> Self {
        self.values.push((placeholder, serde_dynamo::to_attribute_value(value)));
        self
    }

    /// Fails the write with [`AwsError::Format`] if the existing item is newer than `CURRENT`. In a
    /// transaction, that is a failed condition.
    pub fn with_version_guard<const CURRENT: u32>(self, _: Version<CURRENT>) -> Self {
        Self { max_version: Some(CURRENT), ..self.bind_value(":max_version", CURRENT) }
    }

    /// Sends the write, and returns whether its condition was true.
    pub async fn try_apply(self, deadline: Deadline) -> Result<bool, AwsError> {
        Ok(matches!(self.send_untyped(deadline).await?, WriteResult::Applied(_)))
    }

    /// Sends the write, and returns the updated item or the item that failed the condition.
    pub async fn send_request<T: DeserializeOwned>(
        self,
        deadline: Deadline,
    ) -> Result<WriteResult<T>, AwsError> {
        Ok(match self.send_untyped(deadline).await? {
            WriteResult::Applied(item) => WriteResult::Applied(parse_optional_item(item)?),
            WriteResult::ConditionFailed(item) => {
                WriteResult::ConditionFailed(parse_optional_item(item)?)
            }
        })
    }

    pub(super) fn into_prepared(self) -> Result<PreparedWrite, AwsError> {
        const VERSION_GUARD: &str = "attribute_not_exists(#v) OR #v <= :max_version";
        let Self { key, operation, condition, max_version, values, .. } = self;
        let condition = match (condition, max_version) {
            (condition, None) => condition,
            (None, Some(_)) => Some(VERSION_GUARD.to_owned()),
            (Some(condition), Some(_)) => Some(format!("({condition}) AND ({VERSION_GUARD})")),
        };
        let operation = operation?;
        let update =
            if let WriteOperation::Update(expression) = &operation { expression } else { "" };
        let names = extract_attribute_names(&[update, condition.as_deref().unwrap_or_default()]);
        let values = values.into_iter().map(|(name, value)| Ok((name.to_owned(), value?)));
        let values =
            Some(values.collect::<Result<Item, AwsError>>()?).filter(|values| !values.is_empty());
        Ok(PreparedWrite { key, operation, condition, names, values })
    }

    async fn send_untyped(self, deadline: Deadline) -> Result<WriteResult<Item>, AwsError> {
        let (table, max_version) = (self.table, self.max_version);
        let PreparedWrite { key, operation, condition, names, values } = self.into_prepared()?;

        // The three operations have the same setters and condition error, but no common trait.
        macro_rules! send_conditional {
            ($builder:expr, $Error:ident) => {{
                let request = $builder
                    .table_name(&table.name)
                    .set_condition_expression(condition)
                    .set_expression_attribute_names(names)
                    .set_expression_attribute_values(values)
                    .return_values_on_condition_check_failure(AllOld);
                match deadline.run_future(Box::pin(request.send())).await? {
                    Ok(output) => Ok(WriteResult::Applied(output.attributes)),
                    Err(error) => classify_write_error(error, |error| match error {
                        $Error::ConditionalCheckFailedException(exception) => Some(exception),
                        _ => None,
                    }),
                }
            }};
        }
        let client = &table.client;
        let result = match operation {
            WriteOperation::Put(mut item) => {
                item.extend(key);
                send_conditional!(client.put_item().set_item(Some(item)), PutItemError)
            }
            WriteOperation::Update(expression) => {
                let update = client.update_item().set_key(Some(key)).update_expression(expression);
                send_conditional!(update.return_values(AllNew), UpdateItemError)
            }
            WriteOperation::Delete => {
                send_conditional!(client.delete_item().set_key(Some(key)), DeleteItemError)
            }
        };
        if let (Ok(WriteResult::ConditionFailed(Some(item))), Some(max_version)) =
            (&result, max_version)
        {
            version::check_item_version(item, max_version)?;
        }
        result
    }
}

fn classify_write_error<E>(
    error: SdkError<E>,
    as_condition_failure: fn(&E) -> Option<&ConditionalCheckFailedException>,
) -> Result<WriteResult<Item>, AwsError>
where
    AwsError: From<SdkError<E>>,
{
    match error.as_service_error().and_then(as_condition_failure) {
        Some(exception) => Ok(WriteResult::ConditionFailed(exception.item.clone())),
        None => Err(error.into()),
    }
}

pub fn parse_optional_item<T: DeserializeOwned>(item: Option<Item>) -> Result<Option<T>, AwsError> {
    item.map(parse_item).transpose()
}

fn extract_attribute_names(expressions: &[&str]) -> Option<HashMap<String, String>> {
    let names: HashMap<_, _> = expressions
        .iter()
        .flat_map(|expression| expression.split('#').skip(1))
        .filter_map(|suffix| {
            suffix
                .split(|character: char| !character.is_ascii_alphanumeric() && character != '_')
                .next()
        })
        .map(|name| (format!("#{name}"), name.to_owned()))
        .collect();
    (!names.is_empty()).then_some(names)
}
