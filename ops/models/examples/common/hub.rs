//! A model's files, from a folder or from the Hugging Face Hub.
//!
//! `hf-hub` keeps the cache, which Python's tools share. Its own clients are not used: those before
//! 1.0 need headers that mirrors leave out of a partial response, and 1.0 builds over 200 crates.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hf_hub::{Cache, CacheRepo};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const PATIENCE: Option<Duration> = Some(Duration::from_secs(300));

/// The path of the file `name` of `model`, which is a folder or a name on the Hub.
///
/// A download comes from `HF_ENDPOINT`, shows its progress, and lands in the cache under `HF_HOME`.
pub fn file(model: &str, name: &str) -> Result<PathBuf> {
    let folder = Path::new(model);
    if folder.is_dir() {
        let path = folder.join(name);
        return match path.is_file() {
            true => Ok(path),
            false => Err(format!("the folder {model} has no {name}").into()),
        };
    }
    if folder.is_absolute() || model.starts_with('.') {
        return Err(format!("there is no folder {model}").into());
    }
    let cache = Cache::from_env().model(model.to_owned());
    let failure = |error| format!("{model} is no folder, and its {name} did not download: {error}");
    match cache.get(name) {
        Some(path) => Ok(path),
        None => Ok(download(model, name, &cache).map_err(failure)?),
    }
}

fn download(model: &str, name: &str, cache: &CacheRepo) -> Result<PathBuf> {
    let hub = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
    let (hub, agent) = (hub.trim_end_matches('/'), agent());
    let url = format!("{hub}/{model}/resolve/main/{name}");
    let commit = commit(&agent, hub, &url)?;
    let snapshot = cache.pointer_path(&commit);
    std::fs::create_dir_all(&snapshot)?;

    let body = agent.get(url).call()?.into_body();
    let size = body.content_length();
    let note = size.map_or(String::new(), |size| format!(" ({})", HumanBytes(size)));
    eprintln!("downloading {model}/{name}{note}");
    let style = ProgressStyle::with_template("{wide_bar} {bytes}, {bytes_per_sec}, {eta} left")?;
    let bar = size
        .map_or_else(ProgressBar::no_length, ProgressBar::new)
        .with_style(style);
    // Only a whole file gets the name that later runs look for.
    let mut partial = tempfile::NamedTempFile::new_in(&snapshot)?;
    std::io::copy(&mut bar.wrap_read(body.into_reader()), &mut partial)?;
    partial.persist(snapshot.join(name))?;
    cache.create_ref(&commit)?;
    Ok(snapshot.join(name))
}

#[allow(deprecated, reason = "the successor of ring takes minutes to build")]
fn agent() -> Agent {
    // It is already there for the second file.
    _ = rustls::crypto::ring::default_provider().install_default();
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    let config = Agent::config_builder().tls_config(tls.build());
    config
        .timeout_connect(PATIENCE)
        .timeout_recv_response(PATIENCE)
        .build()
        .into()
}

/// The commit that `url` is served from. The Hub says so; the store that it redirects to does not.
fn commit(agent: &Agent, hub: &str, url: &str) -> Result<String> {
    let mut url = url.to_owned();
    for _ in 0..5 {
        let response = agent.head(&url).config().max_redirects(0).build().call()?;
        let header = |name| response.headers().get(name)?.to_str().ok();
        match (header("x-repo-commit"), header("location")) {
            (Some(commit), _) if commit.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                return Ok(commit.to_owned());
            }
            // The model was renamed.
            (None, Some(path)) if path.starts_with('/') => url = format!("{hub}{path}"),
            _ => break,
        }
    }
    Err(format!("{url} names no commit").into())
}
