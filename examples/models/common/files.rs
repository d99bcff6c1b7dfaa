//! Downloads from the Hugging Face hub, or from the mirror in `HF_ENDPOINT`.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::Result;

const REPOSITORY: &str = "openai-community/gpt2";

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The path of one of the model's files in the user's cache folder. It is downloaded if it is not there.
pub(crate) fn fetch(name: &str) -> Result<PathBuf> {
    let cache = variable("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let folder = cache.ok_or("there is no cache folder: set XDG_CACHE_HOME")?.join("oparg-models").join(REPOSITORY);
    let path = folder.join(name);
    if !path.exists() {
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let url = format!("{}/{REPOSITORY}/resolve/main/{name}", endpoint.trim_end_matches('/'));
        download(&agent(), &url, &folder, name).map_err(|error| {
            format!(
                "cannot download {url} to {}: {error}\n--model DIR reads the files from a folder.",
                folder.display()
            )
        })?;
    }
    Ok(path)
}

/// The file gets its name only once it is whole.
fn download(agent: &ureq::Agent, url: &str, folder: &Path, name: &str) -> Result<()> {
    fs::create_dir_all(folder)?;
    let (path, partial) = (folder.join(name), folder.join(format!("{name}.part")));
    let mut file = File::options().append(true).create(true).open(&partial)?;
    // Another process may be fetching it too.
    file.lock()?;
    if path.exists() {
        return Ok(());
    }
    file.set_len(0)?;

    let body = agent.get(url).call()?.into_body();
    let mut progress = Progress { name, total: body.content_length(), done: 0, shown: None };
    let (mut reader, mut buffer) = (body.into_reader(), vec![0; 1 << 16]);
    while let count @ 1.. = reader.read(&mut buffer)? {
        file.write_all(&buffer[..count])?;
        progress.advance(count as u64);
    }
    file.sync_all()?;
    Ok(fs::rename(partial, path)?)
}

/// It uses the usual proxy variables, and trusts the system's certificates or those in `SSL_CERT_FILE`.
#[allow(deprecated, reason = "the alternative to ring takes far longer to build")]
fn agent() -> ureq::Agent {
    let found = rustls_native_certs::load_native_certs().certs;
    let roots: Vec<_> = found.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .root_certs(RootCerts::new_with_certs(&roots));
    let config = ureq::Agent::config_builder().tls_config(tls.build());
    // A mirror may fetch the whole file before it sends the first byte.
    config
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_per_read(Some(Duration::from_secs(300)))
        .build()
        .into()
}

/// A bar on stderr: redrawn on a terminal, and a line for each quarter elsewhere.
struct Progress<'a> {
    name: &'a str,
    total: Option<u64>,
    done: u64,
    shown: Option<u64>,
}

impl Progress<'_> {
    fn advance(&mut self, bytes: u64) {
        self.done += bytes;
        let percent = self.total.map_or(0, |total| 100 * self.done / total.max(self.done));
        let redraws = io::stderr().is_terminal();
        let stage = if redraws { self.done >> 20 << 7 | percent } else { percent / 25 };
        if self.shown.replace(stage) != Some(stage) {
            let (bar, megabytes) = ("#".repeat(percent as usize / 4), self.done as f64 / 1e6);
            eprint!("{:<18} [{bar:<25}] {megabytes:6.1} MB{}", self.name, if redraws { '\r' } else { '\n' });
        }
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        if self.shown.is_some() && io::stderr().is_terminal() {
            eprintln!();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::BufRead;

    use super::*;

    #[test]
    fn keeps_a_download_only_if_it_is_whole() -> Result<()> {
        let (folder, server) = (tempfile::tempdir()?, std::net::TcpListener::bind("127.0.0.1:0")?);
        let url = format!("http://{}/file", server.local_addr()?);
        std::thread::spawn(move || {
            for (body, connection) in ["cut", "whole"].into_iter().zip(server.incoming()) {
                let connection = connection.unwrap();
                io::BufReader::new(&connection).lines().find(|line| line.as_ref().unwrap().is_empty());
                write!(&connection, "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n{body}").unwrap();
            }
        });
        let direct = ureq::Agent::config_builder().proxy(None).build().into();
        assert!(download(&direct, &url, folder.path(), "file").is_err());
        assert!(!folder.path().join("file").exists());
        download(&direct, &url, folder.path(), "file")?;
        assert_eq!(fs::read(folder.path().join("file"))?, b"whole");
        Ok(())
    }
}
