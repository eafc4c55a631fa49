//! Who may use the API.
//!
//! Any page that the user has open can make their browser send requests to this machine. A browser
//! says where such a request comes from, so those are refused. A page can also point its own domain
//! at this machine, so without a token the `Host` must be one that always means this machine.

use std::net::{IpAddr, SocketAddr};

use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use base64::prelude::*;
use subtle::ConstantTimeEq;
use tickwright_engine::SimError;

use super::api::Refusal;

const MIN_TOKEN_LENGTH: usize = 16;

pub(super) struct Guard {
    pub token: Option<String>,
}

impl Guard {
    /// Makes up a token if the address needs one and none is given.
    pub fn new(address: SocketAddr, token: Option<&str>) -> Result<Self, SimError> {
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_.~".contains(it);
        let token = match token.map(str::trim) {
            Some(token) if token.len() < MIN_TOKEN_LENGTH || !token.chars().all(is_plain) => {
                return Err(SimError::setup("the token is too short, or has odd characters")
                    .help(format!("use {MIN_TOKEN_LENGTH} or more letters, digits, `-` or `_`")));
            }
            Some(token) => Some(token.to_owned()),
            None if address.ip().is_loopback() => None,
            None => {
                let mut bytes = [0; 24];
                getrandom::fill(&mut bytes)
                    .map_err(|fault| SimError::setup(format!("cannot make a token: {fault}")))?;
                Some(BASE64_URL_SAFE_NO_PAD.encode(bytes))
            }
        };
        Ok(Self { token })
    }

    pub fn admit(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or(""));
        let host = header(HOST.as_str()).unwrap_or("");
        let is_own = |origin: &str| origin.split_once("://").is_some_and(|it| it.1 == host);
        if !header(ORIGIN.as_str()).is_none_or(is_own)
            || !matches!(header("sec-fetch-site"), None | Some("same-origin" | "none"))
        {
            return Err(Refusal::new(StatusCode::FORBIDDEN, "other web pages cannot use this API"));
        }
        let given = header(AUTHORIZATION.as_str()).and_then(|it| it.strip_prefix("Bearer "));
        match &self.token {
            Some(token) if given.unwrap_or("").as_bytes().ct_eq(token.as_bytes()).into() => Ok(()),
            Some(_) => Err(Refusal::new(
                StatusCode::UNAUTHORIZED,
                "open the link that the run printed, or send `Authorization: Bearer TOKEN`",
            )),
            None if is_this_machine(host) => Ok(()),
            None => Err(Refusal::new(StatusCode::FORBIDDEN, "use the host 127.0.0.1 or localhost")),
        }
    }
}

fn is_this_machine(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_address_but_loopback_gets_a_token_of_its_own() {
        let token = |address: &str| Guard::new(address.parse().unwrap(), None).unwrap().token;
        assert_eq!((token("127.0.0.1:1"), token("[::1]:1")), (None, None));
        assert!(token("0.0.0.0:1").is_some_and(|token| token.len() >= MIN_TOKEN_LENGTH));
        assert_ne!(token("192.0.2.1:1"), token("192.0.2.1:1"));
    }
}
