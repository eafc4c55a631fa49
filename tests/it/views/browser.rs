//! Headless Chromium, driven through ChromeDriver.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{eventually, program};

pub fn client() -> ureq::Agent {
    ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into()
}

pub struct Browser {
    driver: Child,
    session: String,
    folder: TempDir,
}

impl Browser {
    /// `None` if it is not installed.
    pub fn start() -> Option<Self> {
        let (chromium, driver) = (program("chromium")?, program("chromedriver")?);
        let mut driver =
            Command::new(driver).arg("--port=0").stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(driver.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let line = lines.find(|line| line.contains("successfully")).unwrap();
        let port = line.trim_end_matches('.').rsplit(' ').next().unwrap();

        let folder = tempfile::tempdir().unwrap();
        let mut args = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--window-size=1200,1100",
        ];
        // Chromium's sandbox refuses to start as root.
        args.extend((folder.path().metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
        let prefs = json!({"download.default_directory": folder.path()});
        let wishes = json!({"capabilities": {"alwaysMatch": {
            "goog:chromeOptions": {"binary": chromium, "args": args, "prefs": prefs},
            "goog:loggingPrefs": {"browser": "ALL", "performance": "ALL"},
            "timeouts": {"implicit": 30_000},
        }}});
        let mut browser =
            Self { driver, session: format!("http://127.0.0.1:{port}/session"), folder };
        let id = browser.call("", wishes)["sessionId"].take();
        browser.session += &format!("/{}", id.as_str().unwrap());
        browser.open("about:blank");
        browser.log("performance");
        Some(browser)
    }

    fn call(&self, path: &str, body: Value) -> Value {
        let mut response =
            client().post(format!("{}{path}", self.session)).send_json(body).unwrap();
        let answer =
            response.body_mut().with_config().read_json::<Value>().unwrap()["value"].take();
        assert!(response.status().is_success(), "{path}: {answer}");
        answer
    }

    pub fn open(&self, url: &str) {
        self.call("/url", json!({"url": url}));
    }

    pub fn open_file(&self, path: &Path) {
        self.open(&format!("file://{}", path.display()));
        self.element("#facts .card");
    }

    /// Waits for it to appear.
    fn element(&self, selector: &str) -> Value {
        self.call("/element", json!({"using": "css selector", "value": selector}))
    }

    /// The value of a JavaScript expression, in which `it` is the element.
    pub fn read(&self, selector: &str, expression: &str) -> Value {
        let script =
            format!("const it = document.querySelector(arguments[0]); return {expression}");
        self.call("/execute/sync", json!({"script": script, "args": [selector]}))
    }

    pub fn text(&self, selector: &str) -> String {
        self.read(selector, "it?.textContent ?? ''").as_str().unwrap().to_owned()
    }

    pub fn wait_for_text(&self, selector: &str, part: &str) {
        eventually(|| self.text(selector).contains(part));
    }

    pub fn count(&self, selector: &str) -> u64 {
        self.read(selector, "document.querySelectorAll(arguments[0]).length").as_u64().unwrap()
    }

    pub fn picture(&self, canvas: &str) -> Value {
        let script = "const [id, done] = arguments;
            requestAnimationFrame(() => done(document.querySelector(id).toDataURL()))";
        self.call("/execute/async", json!({"script": script, "args": [canvas]}))
    }

    pub fn click(&self, selector: &str) {
        let element = self.element(selector);
        let id = element.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.call(&format!("/element/{id}/click"), json!({}));
    }

    /// Moves the mouse to this many pixels from an element's centre. With `drag`, it then presses,
    /// moves that far, and lets go.
    pub fn mouse(&self, selector: &str, (x, y): (i64, i64), drag: Option<(i64, i64)>) {
        self.read(selector, "it.scrollIntoView({block: 'nearest'})");
        let go =
            |origin: Value, x, y| json!({"type": "pointerMove", "origin": origin, "x": x, "y": y});
        let mut actions = vec![go(self.element(selector), x, y)];
        if let Some((x, y)) = drag {
            let button = |kind| json!({"type": kind, "button": 0});
            actions.extend([
                button("pointerDown"),
                go("pointer".into(), x, y),
                button("pointerUp"),
            ]);
        }
        self.call(
            "/actions",
            json!({"actions": [{"type": "pointer", "id": "mouse", "actions": actions}]}),
        );
    }

    pub fn download(&self, name: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        eventually(|| path.metadata().is_ok_and(|file| file.len() > 0));
        path
    }

    fn log(&self, kind: &str) -> Vec<Value> {
        serde_json::from_value(self.call("/se/log", json!({"type": kind}))).unwrap()
    }

    /// Asserts that the console is empty, and that nothing was fetched from outside this place.
    #[track_caller]
    pub fn assert_clean(&self, place: &str) {
        assert_eq!(self.log("browser"), Vec::<Value>::new());
        let url = |entry: &Value| {
            let event: Value = serde_json::from_str(entry["message"].as_str()?).ok()?;
            Some(event["message"]["params"]["request"]["url"].as_str()?.to_owned())
        };
        let mut urls: Vec<_> = self.log("performance").iter().filter_map(url).collect();
        urls.retain(|url| !url.starts_with("data:"));
        assert!(!urls.is_empty() && urls.iter().all(|url| url.starts_with(place)), "{urls:?}");
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = client().delete(&self.session).call();
        let _ = self.driver.kill().and_then(|()| self.driver.wait());
    }
}
