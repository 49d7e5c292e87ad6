//! The registry's REST API. A request waits out an outage, and fails only on a refusal.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use curl::easy::{Easy, List};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tracing::warn;
use uuid::Uuid;

use super::framing::SchemaId;
use crate::config::{self, Secret};
use crate::telemetry::metrics::METRICS;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(5);
const LARGEST_ANSWER_BYTES: usize = 16 << 20;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// The registry's codes for an unknown subject, version and schema.
const ABSENT: [u32; 3] = [40401, 40402, 40403];

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Schema {
    /// Avro, if there is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema_type: Option<String>,
    pub schema: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub references: Option<Vec<Reference>>,
    #[serde(default, skip_serializing)]
    pub rule_set: Value,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Reference {
    name: String,
    pub subject: String,
    pub version: i64,
}

/// Registries before Confluent Platform 8 give no GUID.
#[derive(Clone, Copy, Deserialize)]
pub struct Registered {
    pub id: u32,
    pub guid: Option<Uuid>,
}

#[derive(Deserialize)]
struct Complaint {
    error_code: u32,
    message: String,
}

enum Failure {
    Outage(anyhow::Error),
    Refusal(anyhow::Error),
}

pub struct Api {
    options: config::SchemaRegistry,
    keep_waiting: Box<dyn Fn() -> bool + Send + Sync>,
}

impl Api {
    pub fn new(
        options: &config::SchemaRegistry,
        keep_waiting: Box<dyn Fn() -> bool + Send + Sync>,
    ) -> Result<Self> {
        for url in options.url.iter() {
            ensure!(
                !url.contains('@'),
                "schema_registry.url must not hold credentials; use its username and password"
            );
            ensure!(
                url.starts_with("http://") || url.starts_with("https://"),
                "schema_registry.url must start with http:// or https://"
            );
        }
        ensure!(
            options.username.is_some() == options.password.is_some(),
            "schema_registry.username and schema_registry.password go together"
        );
        ensure!(
            options.username.is_none() || options.bearer_token.is_none(),
            "schema_registry takes a password or a bearer token, not both"
        );
        let api = Self { options: options.clone(), keep_waiting };
        // An unreadable secret should not wait for the first record.
        api.client()?;
        Ok(api)
    }

    pub fn schema(&self, id: SchemaId) -> Result<Option<Schema>> {
        match id {
            SchemaId::Number(number) => self.ask(&format!("schemas/ids/{number}"), None),
            SchemaId::Guid(guid) => self.ask(&format!("schemas/guids/{guid}"), None),
        }
    }

    /// Oldest first.
    pub fn versions(&self, subject: &str) -> Result<Vec<i64>> {
        let path = format!("{}/versions", subject_path(subject));
        let mut versions: Vec<i64> = self.ask(&path, None)?.unwrap_or_default();
        versions.sort_unstable();
        Ok(versions)
    }

    pub fn version(&self, subject: &str, version: i64) -> Result<Schema> {
        let found = self.ask(&format!("{}/versions/{version}", subject_path(subject)), None)?;
        found.with_context(|| format!("the registry lacks version {version} of {subject}"))
    }

    pub fn look_up(&self, subject: &str, schema: &Schema) -> Result<Option<Registered>> {
        self.ask(&subject_path(subject), Some(schema))
    }

    pub fn register(&self, subject: &str, schema: &Schema) -> Result<Registered> {
        let registered = self.ask(&format!("{}/versions", subject_path(subject)), Some(schema))?;
        registered.with_context(|| format!("the registry cannot create the subject {subject}"))
    }

    /// None if the registry itself says that there is no such thing.
    fn ask<T: DeserializeOwned>(&self, path: &str, body: Option<&Schema>) -> Result<Option<T>> {
        let body = body.map(serde_json::to_vec).transpose()?;
        let mut delay = FIRST_DELAY;
        loop {
            let mut outage = anyhow!("schema_registry.url is not set");
            for base in self.options.url.iter() {
                let url = format!("{}/{path}", base.trim_end_matches('/'));
                let answer = self.ask_once(&url, body.as_deref());
                let outcome = if answer.is_ok() { "answered" } else { "failed" };
                METRICS.registry_requests.with_label_values(&[outcome]).inc();
                match answer {
                    Ok(answer) => return Ok(answer),
                    Err(Failure::Refusal(cause)) => bail!("Schema Registry, {url}: {cause:#}"),
                    Err(Failure::Outage(cause)) => {
                        outage = anyhow!("Schema Registry, {url}: {cause:#}");
                    }
                }
            }
            ensure!((self.keep_waiting)(), outage);
            warn!("{outage}; still trying");
            thread::sleep(delay);
            delay = (2 * delay).min(LONGEST_DELAY);
        }
    }

    fn ask_once<T: DeserializeOwned>(
        &self,
        url: &str,
        body: Option<&[u8]>,
    ) -> Result<Option<T>, Failure> {
        let client = self.client().map_err(Failure::Refusal)?;
        let (status, answer) = exchange(client, url, body).map_err(transport_failure)?;
        let refusal = |cause| Err(Failure::Refusal(cause));
        match (status, serde_json::from_slice::<Complaint>(&answer)) {
            (200, _) => serde_json::from_slice(&answer)
                .map(Some)
                .map_err(|_| Failure::Outage(anyhow!("the answer is not a registry's"))),
            (404, Ok(complaint)) if ABSENT.contains(&complaint.error_code) => Ok(None),
            // The message of these two could repeat the credentials.
            (401, _) => refusal(anyhow!(
                "the credentials are wrong or missing; \
                 check schema_registry.username and .password, or .bearer_token"
            )),
            (403, _) => refusal(anyhow!("this user lacks the permission")),
            (408 | 429 | 500.., _) => Err(Failure::Outage(anyhow!("HTTP status {status}"))),
            (_, Ok(complaint)) => refusal(anyhow!("HTTP status {status}: {}", complaint.message)),
            (_, Err(_)) => refusal(anyhow!("HTTP status {status}; check schema_registry.url")),
        }
    }

    /// Secrets are read for each request, so a renewed token is picked up.
    fn client(&self) -> Result<Easy> {
        let options = &self.options;
        let read = |secret: &Option<Secret>| secret.as_ref().map(Secret::read).transpose();
        let (mut client, mut headers) = (Easy::new(), List::new());
        headers.append("Content-Type: application/vnd.schemaregistry.v1+json")?;
        if let Some(token) = read(&options.bearer_token)? {
            ensure!(
                token.bytes().all(|byte| byte.is_ascii_graphic()),
                "schema_registry.bearer_token holds a blank or a character that no token has"
            );
            headers.append(&format!("Authorization: Bearer {token}"))?;
        }
        client.http_headers(headers)?;
        client.timeout(REQUEST_TIMEOUT)?;
        client.useragent(concat!("hyperspan/", env!("CARGO_PKG_VERSION")))?;
        read(&options.username)?.map(|name| client.username(&name)).transpose()?;
        read(&options.password)?.map(|word| client.password(&word)).transpose()?;
        read(&options.key_password)?.map(|word| client.key_password(&word)).transpose()?;
        options.ca_file.as_ref().map(|path| client.cainfo(path)).transpose()?;
        options.certificate_file.as_ref().map(|path| client.ssl_cert(path)).transpose()?;
        options.key_file.as_ref().map(|path| client.ssl_key(path)).transpose()?;
        Ok(client)
    }
}

fn subject_path(subject: &str) -> String {
    format!("subjects/{}", utf8_percent_encode(subject, ESCAPED))
}

fn exchange(
    mut client: Easy,
    url: &str,
    body: Option<&[u8]>,
) -> Result<(u32, Vec<u8>), curl::Error> {
    client.url(url)?;
    body.map(|body| client.post_fields_copy(body)).transpose()?;
    let mut answer = Vec::new();
    let mut transfer = client.transfer();
    transfer.write_function(|bytes| {
        answer.extend(bytes);
        Ok(if answer.len() > LARGEST_ANSWER_BYTES { 0 } else { bytes.len() })
    })?;
    transfer.perform()?;
    drop(transfer);
    Ok((client.response_code()?, answer))
}

fn transport_failure(error: curl::Error) -> Failure {
    let cause = error.extra_description().unwrap_or(error.description());
    if error.is_peer_failed_verification() || error.is_ssl_cacert_badfile() {
        Failure::Refusal(anyhow!(
            "its certificate is not trusted; check schema_registry.ca_file ({cause})"
        ))
    } else if error.is_ssl_certproblem() || error.is_url_malformed() {
        Failure::Refusal(anyhow!("{cause}"))
    } else {
        Failure::Outage(anyhow!("{cause}"))
    }
}
