//! The live page and its JSON API.
//!
//! The server has a thread of its own. It steers through the simulation's `Control` and copies from
//! the film, and the run never waits for a client.

mod api;
mod clerk;
mod guard;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use bevy_app::App;
use parking_lot::{Condvar, Mutex};
use tickwright_engine::{ErrorKind, SimApp, SimError};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use self::api::{Api, Progress, routes};
use self::clerk::{Clerk, Desk};
use self::guard::Guard;
use crate::app::Inputs;
use crate::{About, Film};

/// How long a finished run waits for an open page to fetch its end. A hidden tab asks once a second.
const LINGER: Duration = Duration::from_secs(2);

/// An address that is ready to be served on.
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    guard: Guard,
    takes_input: bool,
}

/// Serves a run's live page and API until it is finished or dropped.
///
/// ```
/// # use {bevy_app::App, tickwright_engine::*, tickwright_view::*};
/// # let mut app = App::new();
/// let listener = Listener::bind("127.0.0.1:0".parse().unwrap(), None)?;
/// println!("open {}", listener.url());
/// let film = Film::start([&mut app], ms(100));
/// let server = listener.serve([&mut app], &film, About::default())?;
/// app.run_for(secs(10))?;
/// film.stop([&mut app])?;
/// let about = About { summary: Some(app.summary()?), ..About::default() };
/// server.finish([&mut app], about)?;
/// # Ok::<(), SimError>(())
/// ```
pub struct Server {
    api: Arc<Api>,
    stop: oneshot::Sender<()>,
    serving: JoinHandle<()>,
    runtime: Runtime,
}

impl Listener {
    /// Takes the address. Every call needs the token, if there is one. Any address but loopback must
    /// have one, so there one is made up if none is given.
    pub fn bind(address: SocketAddr, token: Option<&str>) -> Result<Self, SimError> {
        let guard = Guard::new(address, token)?;
        let bound = TcpListener::bind(address).and_then(|socket| {
            socket.set_nonblocking(true)?;
            Ok(Self { address: socket.local_addr()?, socket, guard, takes_input: true })
        });
        bound.map_err(|fault| {
            SimError::new(ErrorKind::Output, format!("cannot listen on {address}: {fault}"))
                .help("name an address of this machine and a free port; port 0 takes any")
        })
    }

    /// The page's link, with its token.
    pub fn url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        // A browser does not send what follows `#`, so the token stays out of any proxy's log.
        let token = self.guard.token.as_ref().map_or(String::new(), |it| format!("#token={it}"));
        format!("http://{address}/{token}")
    }

    /// Refuses all input, which would make a replay diverge.
    pub fn without_input(self) -> Self {
        Self { takes_input: false, ..self }
    }

    /// Starts serving the sites of one simulation, which `film` is filming.
    pub fn serve<'a>(
        self,
        sites: impl IntoIterator<Item = &'a mut App>,
        film: &Film,
        about: About,
    ) -> Result<Server, SimError> {
        let (mut control, mut desks, mut inputs) = (None, Vec::new(), Inputs::default().0);
        for site in sites {
            let desk = Arc::new(Desk::default());
            desks.push(Arc::downgrade(&desk));
            control = Some(site.add_watcher(Clerk(desk)).control());
            let accepted = site.world().get_resource::<Inputs>().filter(|_| self.takes_input);
            inputs.extend(accepted.into_iter().flat_map(|it| it.0.clone()));
        }
        let api = Arc::new(Api {
            guard: self.guard,
            control: control.ok_or_else(|| SimError::setup("there is no site to serve"))?,
            film: film.clone(),
            desks,
            inputs,
            progress: Mutex::new(Progress {
                about: about.into(),
                has_ended: false,
                page_seen: None,
            }),
            end_was_sent: Condvar::new(),
        });
        Server::start(self.socket, api)
            .map_err(|fault| SimError::new(ErrorKind::Output, format!("cannot serve: {fault}")))
    }
}

impl Server {
    fn start(socket: TcpListener, api: Arc<Api>) -> std::io::Result<Self> {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let socket = runtime.block_on(async { tokio::net::TcpListener::from_std(socket) })?;
        let (stop, stopped) = oneshot::channel();
        let server = axum::serve(socket, routes(api.clone()));
        let server = server.with_graceful_shutdown(async { _ = stopped.await });
        let serving = runtime.spawn(async { _ = server.await });
        Ok(Self { api, stop, serving, runtime })
    }

    /// Stops serving, after a moment in which an open page can fetch the end of the run.
    pub fn finish<'a>(
        self,
        sites: impl IntoIterator<Item = &'a mut App>,
        about: About,
    ) -> Result<(), SimError> {
        let removed = sites.into_iter().try_for_each(App::remove_watchers::<Clerk>);
        let mut progress = self.api.progress.lock();
        (progress.about, progress.has_ended) = (about.into(), true);
        let is_open = |it: &mut Progress| it.page_seen.is_some_and(|seen| seen.elapsed() < LINGER);
        self.api.end_was_sent.wait_while_for(&mut progress, is_open, LINGER);
        drop((progress, self.stop));
        // A client that does not read its answer is not waited for.
        let _ = self.runtime.block_on(async { tokio::time::timeout(LINGER, self.serving).await });
        removed
    }
}
