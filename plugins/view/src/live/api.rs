//! The routes of the live page and its API.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use parking_lot::{Condvar, Mutex};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tickwright_engine::{Activity, Address, Control};

use super::clerk::{Desk, Found};
use super::guard::Guard;
use crate::app::SendJson;
use crate::film::Cursor;
use crate::page::Page;
use crate::{About, Film};

/// How long a look-up waits for the tick or the compute that is under way.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Api {
    pub guard: Guard,
    pub control: Control,
    pub film: Film,
    pub desks: Vec<Weak<Desk>>,
    pub inputs: BTreeMap<String, SendJson>,
    pub progress: Mutex<Progress>,
    pub end_was_sent: Condvar,
}

pub(super) struct Progress {
    pub about: Arc<About>,
    pub has_ended: bool,
    /// When a page last asked, unless it has been told of the end.
    pub page_seen: Option<Instant>,
}

pub(super) struct Refusal(StatusCode, String);

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self(status, message.into())
    }

    fn bad(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    fn ended() -> Self {
        Self::new(StatusCode::GONE, "the run has ended")
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"error": self.1}))).into_response()
    }
}

type Shared = State<Arc<Api>>;
type Answer = Result<Json<Value>, Refusal>;

pub(super) fn routes(api: Arc<Api>) -> Router {
    let order = |give: fn(&Control)| post(async move |api: Shared| api.order(give));
    let calls = Router::new()
        .route("/status", get(async |api: Shared| Json(api.status())))
        .route("/pause", order(Control::pause))
        .route("/resume", order(Control::resume))
        .route("/step", order(Control::step))
        .route("/stop", order(Control::stop))
        .route("/speed", post(set_speed))
        .route("/agents/{agent}", get(look_up))
        .route("/input", post(send_input))
        .route("/film", post(film))
        .method_not_allowed_fallback(async || {
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "GET status or an agent; POST the rest")
        })
        .layer(from_fn_with_state(api.clone(), admit));
    // The page holds no data. It must not be framed, or another could lure clicks onto it.
    let page = ([(CONTENT_SECURITY_POLICY, "frame-ancestors 'none'")], Html(Page::RUN.html("")));
    Router::new()
        .route("/", get(page))
        .nest("/api", calls)
        .fallback(async || Refusal::new(StatusCode::NOT_FOUND, "no such call; try GET /api/status"))
        .with_state(api)
}

async fn admit(api: Shared, request: Request, next: Next) -> Result<Response, Refusal> {
    api.guard.admit(request.headers())?;
    Ok(([(CACHE_CONTROL, "no-store")], next.run(request).await).into_response())
}

/// Whatever its content type, so that `curl -d` works.
fn read<T: DeserializeOwned>(body: &[u8]) -> Result<T, Refusal> {
    serde_json::from_slice(body).map_err(|fault| Refusal::bad(format!("bad JSON body: {fault}")))
}

async fn set_speed(api: Shared, body: Bytes) -> Answer {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Speed {
        #[serde(deserialize_with = "Option::deserialize")]
        speed: Option<f64>,
    }
    match read::<Speed>(&body)?.speed {
        None => api.order(|control| control.set_pace(None)),
        Some(speed) if speed > 0.0 => api.order(|control| control.set_speed(speed)),
        Some(_) => Err(Refusal::bad("give a speed above zero, or null for flat out")),
    }
}

async fn look_up(api: Shared, Path(agent): Path<String>) -> Answer {
    api.find(&agent).await.map(|(_, description)| Json(description))
}

async fn send_input(api: Shared, body: Bytes) -> Answer {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Input {
        to: Option<String>,
        r#type: String,
        #[serde(default)]
        body: Value,
    }
    let Input { to, r#type: kind, body } = read(&body)?;
    let Some(send) = api.inputs.get(&kind) else {
        let known: Vec<_> = api.inputs.keys().collect();
        return Err(Refusal::bad(format!(
            "this run takes no `{kind}`, only {known:?}; a model declares each with \
             `accept_input`, and a replay takes none"
        )));
    };
    let to = match to.as_deref().map(|to| (to, to.parse::<tickwright_engine::AgentId>())) {
        None => Address::EVERYONE,
        Some((_, Ok(agent))) => agent.into(),
        Some((name, Err(_))) => api.find(name).await?.0.into(),
    };
    let status = api.order(|_| ())?;
    send(&api.control, to, body).map_err(|it| Refusal::bad(format!("bad `{kind}`: {it}")))?;
    Ok(status)
}

/// For the page alone: what it lacks of the film.
async fn film(State(api): Shared, body: Bytes) -> Result<Vec<u8>, Refusal> {
    let cursors: Vec<Cursor> = read(&body)?;
    api.film.ask_for_present();
    api.control.wake();
    let update = tokio::task::spawn_blocking(move || {
        let status = api.status();
        let about = api.progress.lock().about.clone();
        let update = api.film.update(&cursors, &about, &status);
        api.progress.lock().page_seen = (status["activity"] != "ended").then(Instant::now);
        api.end_was_sent.notify_all();
        update
    });
    update.await.map_err(|fault| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, fault.to_string()))
}

impl Api {
    fn status(&self) -> Value {
        let has_ended = self.progress.lock().has_ended;
        let status = self.control.status();
        let (activity, waiting_for) = match status.activity {
            _ if has_ended => ("ended", None),
            Activity::Paused => ("paused", None),
            Activity::WaitingForTask { task, owner } => {
                ("waiting", Some(json!({"task": task, "owner": owner.map(|it| it.to_string())})))
            }
            _ => ("running", None),
        };
        json!({
            "now_ns": status.now,
            "activity": activity,
            "waiting_for": waiting_for,
            "speed": status.pace.map(|pace| pace.speed),
            "inputs": self.inputs.keys().collect::<Vec<_>>(),
        })
    }

    fn order(&self, give: impl FnOnce(&Control)) -> Answer {
        if self.progress.lock().has_ended {
            return Err(Refusal::ended());
        }
        give(&self.control);
        Ok(Json(self.status()))
    }

    /// A name is looked for at each site in turn.
    async fn find(&self, agent: &str) -> Result<Found, Refusal> {
        let answers: Vec<_> = self.desks.iter().map(|desk| Desk::ask(desk, agent)).collect();
        self.control.wake();
        let first = async {
            for answer in answers {
                if let Some(found) = answer.await.map_err(|_| Refusal::ended())? {
                    return Ok(found);
                }
            }
            let message = format!("no living agent has the id or name `{agent}`");
            Err(Refusal::new(StatusCode::NOT_FOUND, message))
        };
        let busy = "a long tick or compute is under way; try again";
        let found = tokio::time::timeout(PATIENCE, first).await;
        found.unwrap_or_else(|_| Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, busy)))
    }
}
