//! A blocking connection to JetStream, which rides out a restart of the server or a cut link.

use std::fmt::Display;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::{self, Context, stream};
use async_nats::{Client, ConnectErrorKind};
use tickwright_engine::{ErrorKind, SimError, ms, secs};
use tokio::runtime::{Builder, Runtime};
use tokio::time::{sleep, timeout};

use crate::via::Place;
use crate::{SimResult, Via};

/// Whatever went wrong with one attempt.
pub(super) type Fault = async_nats::Error;

/// A request that a dying server took is never answered. The limit doubles with each attempt, in
/// case the link is merely slow.
const FIRST_ATTEMPT: Duration = secs(1);
const PAUSE_BETWEEN_ATTEMPTS: Duration = ms(50);
/// The client takes a link for cut after a few pings go unanswered.
const PING_INTERVAL: Duration = secs(3);
/// Keeps what a reader has asked for well under the 64 MiB that a server buffers for it.
const MAX_PART_BYTES: usize = 256 << 10;

pub(super) struct Connection {
    pub via: Via,
    pub client: Client,
    pub jetstream: Context,
    /// It has no threads: the socket is served by whoever waits on it, which spares two wakings.
    pub runtime: Runtime,
}

impl Connection {
    pub fn open(via: &Via) -> SimResult<Self> {
        let refuse = |fault: &dyn Display| {
            SimError::new(ErrorKind::Input, format!("cannot use {via}: {fault}"))
        };
        let Place::Nats(server) = &via.place else {
            return Err(refuse(&"it has no work queue").help("name a NATS server"));
        };
        let runtime =
            Builder::new_current_thread().enable_all().build().map_err(|it| refuse(&it))?;
        let connect = async || {
            let options = match server.options() {
                Ok(options) => options.name("tickwright").ping_interval(PING_INTERVAL),
                Err(refusal) => return Ok(Err(refusal)),
            };
            // The client pauses before its first attempt too.
            let pause = |attempt: usize| {
                (PAUSE_BETWEEN_ATTEMPTS * attempt.saturating_sub(1) as u32).min(secs(1))
            };
            match options.reconnect_delay_callback(pause).connect(&server.address).await {
                Ok(client) => Ok(Ok(client)),
                Err(fault) => match remedy(&fault) {
                    Some(help) => Ok(Err(refuse(&fault).help(help))),
                    None => Err(fault.into()),
                },
            }
        };
        let client = runtime.block_on(persist(via, Duration::ZERO, connect))??;
        if !client.server_info().jetstream {
            return Err(refuse(&"JetStream is off").help("start the server with `-js`"));
        }
        let mut jetstream = runtime.block_on(async { jetstream::new(client.clone()) });
        jetstream.set_timeout(via.timeout);
        Ok(Self { via: via.clone(), client, jetstream, runtime })
    }

    /// Repeats something that is safe to repeat until it works, or the timeout has passed.
    pub fn persist<T>(&self, attempt: impl AsyncFnMut() -> Result<T, Fault>) -> SimResult<T> {
        self.persist_waiting(Duration::ZERO, attempt)
    }

    /// Like [`Self::persist`], for an attempt that may spend this long waiting.
    pub fn persist_waiting<T>(
        &self,
        wait: Duration,
        attempt: impl AsyncFnMut() -> Result<T, Fault>,
    ) -> SimResult<T> {
        self.runtime.block_on(persist(&self.via, wait, attempt))
    }

    /// Changes with each reconnection, after which the server may have forgotten things.
    pub fn generation(&self) -> u64 {
        self.client.statistics().connects.load(Relaxed)
    }

    /// How much fits in one message, with room for headers and for Base64 on the way back.
    pub fn part_bytes(&self) -> usize {
        (self.client.max_payload() / 2).clamp(1, MAX_PART_BYTES)
    }

    pub fn create_stream(&self, config: &stream::Config) -> SimResult {
        self.persist(async || Ok(_ = self.jetstream.get_or_create_stream(config.clone()).await?))
    }

    /// Returns once the server has stored the message, or found that a condition on it fails.
    pub fn publish(&self, subject: &str, message: &PublishMessage) -> SimResult {
        use jetstream::context::PublishErrorKind::WrongLastSequence;
        self.persist(async || {
            match self.jetstream.send_publish(subject.to_owned(), message.clone()).await?.await {
                Err(fault) if fault.kind() != WrongLastSequence => Err(fault.into()),
                _ => Ok(()),
            }
        })
    }
}

pub(super) fn message(payload: &[u8]) -> PublishMessage {
    PublishMessage::build().payload(payload.to_vec().into())
}

/// What to do about a failure to connect that waiting will not mend.
fn remedy(fault: &async_nats::ConnectError) -> Option<&'static str> {
    const TLS: &str = "have NATS_CA name the authority that signed the server's certificate for \
                       this host, and NATS_CERT and NATS_KEY the client's if the server asks for one";
    let source =
        std::error::Error::source(fault).and_then(|it| it.downcast_ref::<std::io::Error>());
    match fault.kind() {
        ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => Some(
            "set NATS_USER and NATS_PASSWORD, or NATS_TOKEN, or put them in the address before `@`",
        ),
        ConnectErrorKind::Tls | ConnectErrorKind::Configuration => Some(TLS),
        // A failed handshake.
        _ if source.is_some_and(|it| it.kind() == std::io::ErrorKind::InvalidData) => Some(TLS),
        _ => None,
    }
}

async fn persist<T>(
    via: &Via,
    wait: Duration,
    mut attempt: impl AsyncFnMut() -> Result<T, Fault>,
) -> SimResult<T> {
    let (began, mut limit, mut has_told) = (Instant::now(), FIRST_ATTEMPT, false);
    let left = || via.timeout.saturating_sub(began.elapsed());
    loop {
        let fault = match timeout(wait + limit, attempt()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(fault)) => fault.to_string(),
            Err(_) => {
                limit = (limit * 2).min(left().max(FIRST_ATTEMPT));
                "it does not answer".to_owned()
            }
        };
        if left().is_zero() {
            let cause = format!("{via} has been of no use for {:?}: {fault}", via.timeout);
            return Err(SimError::new(ErrorKind::Unreachable, cause).help(
                "see that the server runs, has room and can be reached, and that the run has not \
                 been deleted; then start this again",
            ));
        }
        if began.elapsed() >= Via::LONG_WAIT && !std::mem::replace(&mut has_told, true) {
            via.tell(format_args!("waiting for {via}, for up to {:?}: {fault}", via.timeout));
        }
        sleep(PAUSE_BETWEEN_ATTEMPTS).await;
    }
}
