//! Credentials and TLS.

use std::path::Path;

use super::rig::*;

const SECRET: &str = "s3cr3t";
const RUN: &str = "run phold --set sites=2 agents=8 --for 5ms --nodes 2 --run a";

#[track_caller]
fn ends(line: &str, variables: &[(&str, &str)], code: i32, part: &str) {
    let mut process = Process::start_with(line, variables);
    let output = process.ends(code, &[part]) + &process.messages();
    assert!(!output.contains(SECRET), "{output}");
}

fn holds_secret(path: &Path) -> bool {
    match std::fs::read_dir(path) {
        Ok(mut entries) => entries.any(|entry| holds_secret(&entry.unwrap().path())),
        Err(_) => String::from_utf8_lossy(&std::fs::read(path).unwrap()).contains(SECRET),
    }
}

#[test]
fn a_password_is_used_and_never_shown_or_stored() {
    let settings = format!(r#"authorization {{ user: ada, password: "{SECRET}@/+" }}"#);
    let Some(mut server) = Server::start(&settings) else { return };
    let via = |credentials: &str| format!("--via nats://{credentials}127.0.0.1:{}", server.port);
    let (right, password) = (via(&format!("ada:{SECRET}%40/+@")), format!("{SECRET}@/+"));
    ends(&format!("{RUN} {right}"), &[], 0, "");
    ends(
        &format!("{RUN} {}", via("")),
        &[("NATS_USER", "ada"), ("NATS_PASSWORD", &password)],
        0,
        "",
    );
    ends(&format!("{RUN} {}", via("")), &[], 2, "NATS_PASSWORD");
    ends(&format!("{RUN} {}", via(&format!("ada:{SECRET}@"))), &[], 2, "authorization violation");
    ends(&format!("{RUN} {right} --seed 1"), &[], 2, "cannot join");

    let folder = tempfile::tempdir().unwrap();
    let worker = Process::start(&format!("worker {right} --threads 1"));
    let out = folder.path().join("out.csv");
    ends(&format!("sweep phold --for 1ms --out {} {right}", out.display()), &[], 0, "");
    assert!(!worker.messages().contains(SECRET));
    server.kill();
    assert!(!holds_secret(folder.path()) && !holds_secret(&server.store()));
}

#[test]
fn a_token_is_used() {
    let Some(server) = Server::start(&format!("authorization {{ token: {SECRET} }}")) else {
        return;
    };
    ends(&format!("{RUN} --via nats://{SECRET}@127.0.0.1:{}", server.port), &[], 0, "");
    ends(&format!("{RUN} --via {}", server.url()), &[("NATS_TOKEN", SECRET)], 0, "");
    ends(&format!("{RUN} --via {}", server.url()), &[("NATS_TOKEN", "other")], 2, "NATS_TOKEN");
}

#[test]
fn a_mistake_on_the_command_line_does_not_show_the_password() {
    let port = free_port();
    let url = format!("nats://ada:{SECRET}@127.0.0.1:{port}");
    for (line, code, part) in [
        (format!("{RUN} --via {url} --timeout 1s"), 1, format!("nats://127.0.0.1:{port}")),
        (format!("{RUN} --via {url}x"), 2, "malformed".into()),
        (format!("{RUN} --via x{url}"), 2, "no known kind".into()),
        (format!("{RUN} --via ada:{SECRET}@127.0.0.1"), 2, "no known kind".into()),
        (format!("{RUN} --seed {url}"), 2, "invalid value".into()),
        (format!("worker {url}"), 2, "unexpected argument".into()),
        (format!("run {url}"), 2, "there is no scenario".into()),
    ] {
        ends(&line, &[], code, &part);
    }
}

#[test]
fn tls_verifies_the_server_and_can_show_a_certificate() {
    let folder = tempfile::tempdir().unwrap();
    let issue = |name: &str| {
        let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        [("pem", issued.cert.pem()), ("key", issued.signing_key.serialize_pem())].map(
            |(kind, text)| {
                let path = folder.path().join(name).with_extension(kind);
                std::fs::write(&path, text).unwrap();
                path.display().to_string()
            },
        )
    };
    let [[certificate, key], [client, client_key]] = ["server", "client"].map(issue);
    let settings = format!(
        r#"tls {{ cert_file: "{certificate}", key_file: "{key}", ca_file: "{client}", verify: true, timeout: 30 }}"#
    );
    let Some((server, plain)) = Server::start(&settings).zip(Server::start("")) else { return };
    let line = |server: &Server| format!("{RUN} --via tls://127.0.0.1:{}", server.port);
    let trusting =
        |authority| [("NATS_CA", authority), ("NATS_CERT", &*client), ("NATS_KEY", &client_key)];
    ends(&line(&server), &trusting(&certificate), 0, "");
    ends(&line(&server), &trusting(&client), 2, "NATS_CA");
    ends(&line(&server), &trusting(&certificate)[..1], 2, "NATS_CERT");
    ends(&line(&server), &trusting("nowhere.pem"), 2, "cannot read the file that NATS_CA names");
    ends(&line(&plain), &trusting(&certificate), 2, "TLS");
}
