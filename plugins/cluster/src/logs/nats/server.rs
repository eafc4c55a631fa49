//! A server's address, and the credentials that go with it.

use std::fmt;
use std::path::PathBuf;

use async_nats::{ConnectOptions, ServerAddr};
use percent_encoding::percent_decode_str;
use tickwright_engine::{ErrorKind, SimError};

use crate::SimResult;

/// The client library gets only the bare address as a URL, so none of its errors can hold a secret.
#[derive(Clone)]
pub(crate) struct Server {
    pub address: ServerAddr,
    credentials: Option<Credentials>,
}

#[derive(Clone)]
enum Credentials {
    Password { user: String, password: String },
    Token(String),
}

impl Server {
    pub fn parse(url: &str) -> SimResult<Self> {
        let malformed = || {
            SimError::new(ErrorKind::Input, "the address of the NATS server is malformed")
                .help("write nats://HOST:PORT, with USER:PASSWORD@ or TOKEN@ before the host")
        };
        let (scheme, rest) = url.split_once("://").ok_or_else(malformed)?;
        let (secret, host) = rest.rsplit_once('@').map_or((None, rest), |(a, b)| (Some(a), b));
        let host = host.trim_end_matches('/');
        let address: ServerAddr = format!("{scheme}://{host}").parse().map_err(|_| malformed())?;
        if address.host().is_empty() || host.contains(['/', '?', '#', ',']) {
            return Err(malformed());
        }
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let credentials = secret.map(|secret| match secret.split_once(':') {
            Some((user, password)) => {
                Credentials::Password { user: decoded(user), password: decoded(password) }
            }
            None => Credentials::Token(decoded(secret)),
        });
        Ok(Self { address, credentials })
    }

    pub fn options(&self) -> SimResult<ConnectOptions> {
        let from_environment = || match (variable("NATS_USER"), variable("NATS_PASSWORD")) {
            (Some(user), Some(password)) => Some(Credentials::Password { user, password }),
            _ => variable("NATS_TOKEN").map(Credentials::Token),
        };
        let mut options = match self.credentials.clone().or_else(from_environment) {
            Some(Credentials::Password { user, password }) => {
                ConnectOptions::with_user_and_password(user, password)
            }
            Some(Credentials::Token(token)) => ConnectOptions::with_token(token),
            None => ConnectOptions::new(),
        };
        if let Some(authorities) = file("NATS_CA")? {
            options = options.add_root_certificates(authorities);
        }
        match (file("NATS_CERT")?, file("NATS_KEY")?) {
            (Some(certificate), Some(key)) => Ok(options.add_client_certificate(certificate, key)),
            (None, None) => Ok(options),
            _ => Err(SimError::new(ErrorKind::Input, "only one of NATS_CERT and NATS_KEY is set")
                .help("set both, or neither")),
        }
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn file(name: &str) -> SimResult<Option<PathBuf>> {
    let Some(path) = variable(name).map(PathBuf::from) else { return Ok(None) };
    // The value is not repeated, in case it is the key itself.
    std::fs::File::open(&path).map(|_| Some(path)).map_err(|fault| {
        SimError::new(ErrorKind::Input, format!("cannot read the file that {name} names: {fault}"))
            .help("give the path of a PEM file")
    })
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.address.as_url_str())
    }
}
