//! The outputs that show a run: the report, the live page, and files for other tools.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use tickwright_engine::{SimError, Simulation};
use tickwright_record::check_writable;
use tickwright_view::{About, Film, Trace};

use crate::scenario::BadInput;

/// Enough for smooth play, and few enough to cost the run little.
const FRAMES: u32 = 2000;

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub(super) struct ViewOptions {
    /// Write a page that plays the run, with each agent's timeline and the metrics
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Serve that page live, with a JSON API, in real time unless `--speed` says otherwise. Any
    /// address but loopback needs a token, which is made up unless TICKWRIGHT_TOKEN gives one
    #[arg(long, value_name = "[HOST:]PORT", num_args = 0..=1, default_missing_value = "8642")]
    #[arg(value_parser = parse_address, hide = cfg!(not(feature = "serve")))]
    serve: Option<SocketAddr>,
    /// Start paused, until the live page or the API resumes the run
    #[arg(long, requires = "serve", hide = cfg!(not(feature = "serve")))]
    paused: bool,
    /// Write poses, scans, paths and the map for Foxglove
    #[arg(long, value_name = "FILE.mcap", hide = cfg!(not(feature = "mcap")))]
    mcap: Option<PathBuf>,
    /// Write every firing, task and message for Perfetto
    #[arg(long, value_name = "FILE.json")]
    trace: Option<PathBuf>,
}

fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim();
    if let Ok(port) = text.trim_start_matches(':').parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let found = text.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| "give a port, or an address and a port, such as 127.0.0.1:8642".into())
}

impl ViewOptions {
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.report.iter().chain(&self.mcap).chain(&self.trace)
    }
}

/// The views of a run that is under way.
#[derive(Default)]
pub(super) struct Views {
    about: About,
    film: Option<Film>,
    report: Option<PathBuf>,
    trace: Option<Trace>,
    #[cfg(feature = "mcap")]
    mcap: Option<tickwright_view::Mcap>,
    #[cfg(feature = "serve")]
    server: Option<tickwright_view::Server>,
}

impl Views {
    /// Starts watching a run of this span. No file is replaced yet.
    pub fn start(
        options: &ViewOptions,
        about: About,
        span: Duration,
        takes_input: bool,
        simulation: &mut Simulation,
    ) -> Result<Self, BadInput> {
        options.report.iter().try_for_each(|path| check_writable(path))?;
        let mut views = Self { about, report: options.report.clone(), ..Self::default() };
        if options.report.is_some() || options.serve.is_some() {
            views.film = Some(Film::start(simulation.sites_mut(), round_up(span / FRAMES)));
        }
        if let Some(path) = &options.trace {
            views.trace = Some(Trace::start(simulation.sites_mut(), path)?);
        }
        if let Some(path) = &options.mcap {
            views.start_mcap(path, simulation)?;
        }
        if let Some(address) = options.serve {
            let control = simulation.control();
            control.set_speed(control.status().pace.map_or(1.0, |pace| pace.speed));
            if options.paused {
                control.pause();
            }
            views.serve(address, takes_input, simulation)?;
        }
        Ok(views)
    }

    #[cfg(feature = "mcap")]
    fn start_mcap(&mut self, path: &std::path::Path, run: &mut Simulation) -> Result<(), BadInput> {
        self.mcap =
            Some(tickwright_view::Mcap::start(run.sites_mut(), path, Duration::from_millis(100))?);
        Ok(())
    }

    #[cfg(not(feature = "mcap"))]
    fn start_mcap(&mut self, _: &std::path::Path, _: &mut Simulation) -> Result<(), BadInput> {
        Err(super::lacks_feature("--mcap", "mcap"))
    }

    #[cfg(feature = "serve")]
    fn serve(
        &mut self,
        address: SocketAddr,
        takes_input: bool,
        simulation: &mut Simulation,
    ) -> Result<(), BadInput> {
        let token = std::env::var("TICKWRIGHT_TOKEN").ok().filter(|token| !token.is_empty());
        let listener = tickwright_view::Listener::bind(address, token.as_deref())?;
        let listener = if takes_input { listener } else { listener.without_input() };
        let (url, film) = (listener.url(), self.film.as_ref().expect("a served run is filmed"));
        self.server = Some(listener.serve(simulation.sites_mut(), film, self.about.clone())?);
        // The user's own token may be used again, so it stays out of logs.
        let url = token.map_or(url.clone(), |it| url.replace(&it, "$TICKWRIGHT_TOKEN"));
        super::tell(format_args!("the live page is at {url}"));
        Ok(())
    }

    #[cfg(not(feature = "serve"))]
    fn serve(&mut self, _: SocketAddr, _: bool, _: &mut Simulation) -> Result<(), BadInput> {
        Err(super::lacks_feature("--serve", "serve"))
    }

    /// Finishes every view, even of a failed run, and returns the first error.
    pub fn close(self, simulation: &mut Simulation, error: Option<String>) -> Result<(), SimError> {
        let mut closed = self.trace.map_or(Ok(()), |trace| trace.close(simulation.sites_mut()));
        #[cfg(feature = "mcap")]
        if let Some(mcap) = self.mcap {
            closed = closed.and(mcap.close(simulation.sites_mut()));
        }
        let Some(film) = self.film else { return closed };
        closed = closed.and(film.stop(simulation.sites_mut()));
        let about = About { summary: simulation.summary().ok(), error, ..self.about };
        #[cfg(feature = "serve")]
        if let Some(server) = self.server {
            closed = closed.and(server.finish(simulation.sites_mut(), about.clone()));
        }
        closed.and(self.report.map_or(Ok(()), |path| film.write_report(&path, &about)))
    }
}

/// To 1, 2 or 5 times a power of ten nanoseconds, since most jobs fire at such times.
fn round_up(span: Duration) -> Duration {
    let decades = std::iter::successors(Some(Duration::from_nanos(1)), |it| it.checked_mul(10));
    let mut steps = decades.flat_map(|decade| [1, 2, 5].map(|it| decade.saturating_mul(it)));
    steps.find(|&step| step >= span).unwrap_or(span)
}
