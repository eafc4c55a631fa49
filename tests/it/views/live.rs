use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tickwright::prelude::*;
use tickwright::view::{About, Film, Listener};

use super::browser::{Browser, client};
use crate::cli::{assert_exit, command, result};
use crate::support::*;

/// A run of the command line that is being served.
struct Served {
    child: Option<Child>,
    api: Api,
}

struct Api(String);

impl Served {
    fn start(command: &mut Command) -> Self {
        let command = command.args(["--json", "--serve", "0"]).stdout(Stdio::piped());
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
        let url = line.trim().strip_prefix("the live page is at ").expect(&line).to_owned();
        Self { child: Some(child), api: Api(url) }
    }

    fn result(mut self) -> Value {
        serde_json::from_slice(&self.child.take().unwrap().wait_with_output().unwrap().stdout)
            .unwrap()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.child.iter_mut().for_each(|child| _ = child.kill().and_then(|()| child.wait()));
    }
}

impl Api {
    fn call(&self, path: &str, body: Option<Value>, headers: &[(&str, &str)]) -> (u16, Value) {
        let url = format!("{}api/{path}", self.0.split('#').next().unwrap());
        let request = ureq::http::Request::builder().uri(url);
        let request = request.method(if body.is_some() { "POST" } else { "GET" });
        let request = headers.iter().fold(request, |it, &(name, value)| it.header(name, value));
        let body = body.map_or(String::new(), |body| body.to_string());
        let mut response = client().run(request.body(body).unwrap()).unwrap();
        (response.status().as_u16(), response.body_mut().read_json().unwrap())
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        let (status, answer) = self.call(path, None, &[]);
        assert_eq!(status, 200, "{answer}");
        answer
    }

    fn post(&self, path: &str, body: Value) -> u16 {
        self.call(path, Some(body), &[]).0
    }

    fn wait_until_paused_at(&self, nanos: u64) {
        let is_there = |status: Value| status["activity"] == "paused" && status["now_ns"] == nanos;
        eventually(|| is_there(self.get("status")));
    }
}

#[test]
fn the_live_page_pauses_steps_and_follows_the_run_to_its_end() {
    let Some(browser) = Browser::start() else { return };
    let line = "run warehouse --set robots=2 --for 30s";
    let served = Served::start(command(line).arg("--paused"));
    browser.open(&served.api.0);
    browser.wait_for_text("#activity", "paused");
    browser.wait_for_text("#layers", "bodies");
    let first = browser.picture("#map");
    browser.click("#pause");
    eventually(|| served.api.get("status")["now_ns"].as_u64() > Some(500_000_000));
    browser.wait_for_text("#pause", "Pause");
    browser.click("#pause");
    browser.wait_for_text("#activity", "paused");
    assert_ne!(browser.picture("#map"), first);

    let paused = served.api.get("status");
    browser.click("#agent option[value='0:3']");
    browser.click("#inspector summary");
    browser.wait_for_text("#state", "Courier");
    assert_eq!(served.api.get("status"), paused);
    browser.click("#step");
    eventually(|| served.api.get("status")["now_ns"].as_u64() > paused["now_ns"].as_u64());

    browser.click("#pace option[value='100']");
    eventually(|| served.api.get("status")["speed"] == 100.0);
    browser.wait_for_text("#pause", "Resume");
    browser.click("#inspector summary");
    browser.click("#pause");
    let (url, digest) = (served.api.0.clone(), served.result()["digest"].take());
    assert_eq!(digest, result(&mut command(line))["digest"]);
    browser.wait_for_text("#facts", digest.as_str().unwrap());
    browser.wait_for_text("#clock", "30.000 s");
    browser.assert_clean(&url);
}

#[test]
fn the_api_looks_up_agents_and_sends_input_that_replays() {
    let folder = tempfile::tempdir().unwrap();
    let journal = folder.path().join("run.journal");
    let served = Served::start(command("run cartpole --for 1s --paused --record").arg(&journal));
    let api = &served.api;
    assert_eq!(api.post("step", json!({})), 200);
    api.wait_until_paused_at(1_000_000);
    let agent = api.get("agents/0:0");
    assert_eq!((&agent["now_ns"], &agent["state"]["Force"]), (&json!(1_000_000), &json!(0.0)));
    assert_eq!(api.call("agents/nobody", None, &[]).0, 404);

    for (path, body, cause) in [
        ("input", json!({"type": "Shove", "body": 1}), "Knock"),
        ("input", json!({"type": "Knock", "body": "hard"}), "expected f64"),
        ("speed", json!({"speed": 0}), "above zero"),
        ("speed", json!({}), "missing field"),
    ] {
        let (status, answer) = api.call(path, Some(body), &[]);
        assert!(status == 400 && answer["error"].as_str().unwrap().contains(cause), "{answer}");
    }
    assert_eq!(api.post("input", json!({"to": "0:0", "type": "Knock", "body": 0.2})), 200);
    assert_eq!(
        (api.post("speed", json!({"speed": null})), api.post("resume", json!({}))),
        (200, 200)
    );
    let knocked = served.result();
    assert_eq!(knocked["counts"]["messages"], 1);
    assert_ne!(knocked["digest"], result(&mut command("run cartpole --for 1s"))["digest"]);

    let replay = Served::start(command("replay --paused").arg(&journal));
    assert_eq!(replay.api.post("input", json!({"type": "Knock", "body": 0.2})), 400);
    replay.api.post("resume", json!({}));
    assert_eq!(replay.result()["digest"], knocked["digest"]);
}

#[test]
fn a_paused_run_of_several_sites_finds_an_agent_by_name_or_id() {
    let served = Served::start(&mut command("run warehouse --set robots=1 sites=2 --paused"));
    assert_eq!(served.api.get("agents/dispatcher")["id"], "0:0");
    assert_eq!(served.api.get("agents/1:1")["name"], "robot 1");
    served.api.post("stop", json!({}));
    assert_eq!(served.result()["stopped"], "interrupted");
}

#[test]
fn another_web_page_cannot_use_the_api_and_a_token_is_enforced() {
    let served = Served::start(&mut command("run cartpole --paused"));
    for header in [
        ("Origin", "http://example.test"),
        ("Origin", "http://127.0.0.1:1"),
        ("Origin", "null"),
        ("Sec-Fetch-Site", "cross-site"),
        ("Host", "example.test"),
    ] {
        assert_eq!(served.api.call("resume", Some(json!({})), &[header]).0, 403, "{header:?}");
        assert_eq!(served.api.call("status", None, &[header]).0, 403, "{header:?}");
    }
    served.api.wait_until_paused_at(0);
    assert_eq!(served.api.call("pause", None, &[]).0, 405);
    let taken = served.api.0.trim_start_matches("http://").trim_end_matches('/');
    assert_exit(command("run cartpole --serve").arg(taken), 2, &["cannot listen", "free port"]);
    assert_exit(
        command("run cartpole --serve 0").env("TICKWRIGHT_TOKEN", "abc"),
        2,
        &["too short"],
    );

    let token = "correct-horse-battery";
    let served = Served::start(command("run cartpole --paused").env("TICKWRIGHT_TOKEN", token));
    let with = |given: &str| served.api.call("status", None, &[("Authorization", given)]).0;
    assert_eq!(
        [with(""), with("Bearer correct"), with(&format!("Bearer {token}"))],
        [401, 401, 200]
    );
    assert!(!served.api.0.contains(token));
    let Some(browser) = Browser::start() else { return };
    browser.open(&served.api.0.replace("$TICKWRIGHT_TOKEN", token));
    browser.wait_for_text("#activity", "paused");
}

#[test]
fn the_api_answers_while_a_job_is_stuck_and_a_stalled_client_holds_nothing_up() {
    let (latch, listener) =
        (Latch::default(), Listener::bind("127.0.0.1:0".parse().unwrap(), None));
    let (listener, held) = (listener.unwrap(), latch.clone());
    let api = Api(listener.url());
    let run = std::thread::spawn(move || {
        let mut app = sim();
        app.add_job((move || held.wait()).every(ms(7))).spawn_agent(());
        let film = Film::start([&mut app], ms(1));
        let server = listener.serve([&mut app], &film, About::default()).unwrap();
        app.run_for(secs(10)).unwrap();
        server.finish([&mut app], About::default()).unwrap();
        app.now()
    });
    eventually(|| api.get("status")["now_ns"] == 7_000_000);
    assert_eq!(api.call("agents/0:0", None, &[]).0, 503);

    // It asks for the page many times over, and reads nothing.
    let mut stalled =
        TcpStream::connect(api.0.trim_start_matches("http://").trim_end_matches('/')).unwrap();
    stalled.write_all(&b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n".repeat(100)).unwrap();
    latch.open();
    assert_eq!(run.join().unwrap(), secs(10));
}
