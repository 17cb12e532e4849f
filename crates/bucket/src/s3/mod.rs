//! S3, and stores that speak its protocol.

mod credentials;
mod timeouts;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{BackoffConfig, Certificate, ClientConfigKey, ClientOptions, ObjectStore, RetryConfig};
use staffa_model::{Error, Result};

use self::timeouts::{SILENCE_LIMIT, TimedConnector};

// Writers wait on the WAL, so a request gives up early; its caller knows whether to try again.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY: RetryConfig = RetryConfig {
    backoff: BackoffConfig { init_backoff: Duration::from_millis(25), max_backoff: Duration::from_secs(1), base: 3.0 },
    max_retries: 3,
    retry_timeout: Duration::from_secs(5),
};

/// How to reach S3. A directory needs none of it.
#[derive(Clone, Default)]
pub struct Options {
    /// `AWS_*` variables, by name.
    pub variables: BTreeMap<String, String>,
    /// Whether to ask the cloud's instance metadata service when `variables` name no credentials.
    pub instance_credentials: bool,
}

impl Options {
    /// The `AWS_*` variables of this process.
    pub fn from_env() -> Self {
        let text =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Self { variables: text.filter(|(name, _)| name.starts_with("AWS_")).collect(), instance_credentials: false }
    }

    /// For a second bucket: each variable that also has a form with `prefix` before it takes that one's value.
    pub fn from_env_with(prefix: &str) -> Self {
        let text =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let own = text.filter_map(|(name, value)| Some((name.strip_prefix(prefix)?.to_owned(), value)));
        Self { variables: overlaid(Self::from_env().variables, own.collect()), instance_credentials: false }
    }
}

/// Keys and endpoints each go together: the database's session token must not be sent with another bucket's keys.
fn overlaid(mut shared: BTreeMap<String, String>, own: BTreeMap<String, String>) -> BTreeMap<String, String> {
    let groups: [fn(&str) -> bool; 2] =
        [|name| name.contains("ACCESS_KEY") || name.ends_with("_TOKEN"), |name| name.starts_with("AWS_ENDPOINT")];
    for is_in_group in groups.into_iter().filter(|is_in_group| own.keys().any(|name| is_in_group(name))) {
        shared.retain(|name, _| !is_in_group(name));
    }
    shared.extend(own);
    shared
}

/// Opens `BUCKET/PREFIX`, sending no request.
pub fn open(location: &str, options: &Options) -> Result<Arc<dyn ObjectStore>> {
    let invalid = |problem: String| Error::invalid(format!("cannot open s3://{location}: {problem}"));
    let (bucket, prefix) = location.split_once('/').unwrap_or((location, ""));
    if !is_host_label(bucket) {
        return Err(invalid("a bucket's name is made of letters, digits, '.', '-' and '_'".into()));
    }
    let prefix = Path::parse(prefix).map_err(|error| invalid(error.to_string()))?;
    let client = client_options(options).map_err(invalid)?;
    let configure = |client| Ok::<_, Error>(configure(options, client).map_err(invalid)?.with_bucket_name(bucket));
    let mut builder = configure(client.clone().with_timeout_disabled())?.with_http_connector(TimedConnector);

    // This fails only if a provider is already installed, which serves as well.
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but its successor is a large C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    if !has_keys(&builder) {
        let provider = credentials::provider(configure(client.with_timeout(SILENCE_LIMIT))?);
        builder = builder.with_credentials(provider.map_err(|error| invalid(error.to_string()))?);
    }
    let store = builder.build().map_err(|error| invalid(error.to_string()))?;
    Ok(Arc::new(PrefixStore::new(store, prefix)))
}

fn client_options(options: &Options) -> Result<ClientOptions, String> {
    let mut client = ClientOptions::new().with_connect_timeout(CONNECT_TIMEOUT);
    // Beside the system's authorities, since a backup's bucket may be elsewhere.
    if let Some(path) = options.variables.get("AWS_CA_BUNDLE").filter(|path| !path.is_empty()) {
        let pem = std::fs::read(path).map_err(|error| format!("cannot read AWS_CA_BUNDLE, {path}: {error}"))?;
        let found = Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
        let found = found.ok_or_else(|| format!("AWS_CA_BUNDLE, {path}, holds no certificate in PEM"))?;
        client = found.into_iter().fold(client, ClientOptions::with_root_certificate);
    }
    Ok(client)
}

/// Also refuses the values on which `object_store` would panic while making a request.
fn configure(options: &Options, client: ClientOptions) -> Result<AmazonS3Builder, String> {
    let mut builder = AmazonS3Builder::new().with_client_options(client).with_retry(RETRY);
    for (name, value) in options.variables.iter().filter(|(_, value)| !value.is_empty()) {
        // Other tools share the prefix, so a name unknown here is no error.
        let Ok(key) = name.to_ascii_lowercase().parse() else { continue };
        match key {
            Key::AccessKeyId | Key::SecretAccessKey | Key::Token if value.contains(char::is_control) => {
                return Err(format!("{name} holds a line break or another control character"));
            }
            Key::Region | Key::DefaultRegion if !is_host_label(value) => {
                return Err(format!("{name} is '{value}', which is not a region's name"));
            }
            Key::ContainerCredentialsRelativeUri if !is_http_url(&format!("http://host{value}")) => {
                return Err(format!("{name} is '{value}', which is not the path of a URL"));
            }
            Key::Endpoint
            | Key::S3Endpoint
            | Key::StsEndpoint
            | Key::MetadataEndpoint
            | Key::ContainerCredentialsFullUri
                if !is_http_url(value) =>
            {
                return Err(format!("{name} is '{value}'; it must be like https://HOST or http://HOST:PORT"));
            }
            _ => builder = builder.with_config(key, value),
        }
    }

    let value = |key| builder.get_config_value(&key);
    let has = |key| value(key).is_some();
    let has_keys = has_keys(&builder);
    let has_role = has(Key::WebIdentityTokenFile) && has(Key::RoleArn)
        || has(Key::ContainerCredentialsRelativeUri)
        || has(Key::ContainerCredentialsFullUri) && has(Key::ContainerAuthorizationTokenFile);
    if !has_keys && !has_role && !options.instance_credentials {
        return Err("no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, \
                    or choose the machine's own role with --instance-credentials"
            .into());
    }

    let is_plain = value(Key::S3Endpoint).or(value(Key::Endpoint)).is_some_and(|url| url.starts_with("http://"));
    if is_plain && value(Key::Client(ClientConfigKey::AllowHttp)).is_none_or(|allowed| allowed == "false") {
        return Err("the endpoint is not encrypted: use https://, or set AWS_ALLOW_HTTP=true".into());
    }
    if is_plain && has_keys {
        // Nothing will use TLS, so start without reading, or needing, the system's certificates.
        builder = builder.with_config(Key::Client(ClientConfigKey::NoSystemCertificates), "true");
    }
    Ok(builder)
}

fn has_keys(builder: &AmazonS3Builder) -> bool {
    [Key::AccessKeyId, Key::SecretAccessKey].iter().any(|key| builder.get_config_value(key).is_some())
}

fn is_host_label(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
}

fn is_http_url(text: &str) -> bool {
    (text.starts_with("http://") || text.starts_with("https://"))
        && text.parse::<http::Uri>().is_ok()
        && reqwest::Url::parse(text).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_buckets_own_keys_displace_all_of_the_databases() {
        let set = |names: &[&str], value: &str| names.iter().map(|&name| (name.into(), value.into())).collect();
        let shared = set(&["AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL", "AWS_REGION"], "shared");
        let merged = overlaid(shared, set(&["AWS_ACCESS_KEY_ID", "AWS_ENDPOINT"], "own"));
        let merged: Vec<_> = merged.iter().map(|(name, value)| format!("{name}={value}")).collect();
        assert_eq!(merged, ["AWS_ACCESS_KEY_ID=own", "AWS_ENDPOINT=own", "AWS_REGION=shared"]);
    }
}
