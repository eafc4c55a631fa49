//! An output never costs the user another file.

use std::path::Path;

use crate::cli::{assert_exit, command, stdout};

#[test]
fn an_output_that_cannot_or_must_not_be_written_is_refused_before_the_run() {
    let folder = tempfile::tempdir().unwrap();
    let notes = folder.path().join("notes.txt");
    std::fs::write(&notes, "do not lose me").unwrap();
    let endless = "run multirate --for 100years";
    for option in ["--record", "--save"] {
        assert_exit(command(endless).arg(option).arg(&notes), 2, &["notes.txt", "it exists"]);
    }
    for option in ["--record", "--save", "--csv"] {
        assert_exit(
            command(endless).arg(option).arg(folder.path().join("no/folder")),
            2,
            &["cannot write"],
        );
        for path in [folder.path(), &folder.path().join("new/")] {
            assert_exit(command(endless).arg(option).arg(path), 2, &["cannot write"]);
        }
    }
    let twice = folder.path().join("twice");
    assert_exit(
        command(endless).arg("--record").arg(&twice).arg("--save").arg(&twice),
        2,
        &["named twice"],
    );
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
    assert_eq!(std::fs::read_to_string(notes).unwrap(), "do not lose me");
}

#[test]
fn a_refused_run_leaves_the_last_runs_files_alone() {
    let folder = tempfile::tempdir().unwrap();
    let (journal, csv, nowhere) =
        ["journal", "csv", "no/folder"].map(|it| folder.path().join(it)).into();
    let run = |span: &str, journal: &Path, csv: &Path| {
        let mut command = command("run cartpole --for");
        command.arg(span).arg("--record").arg(journal).arg("--csv").arg(csv);
        command
    };
    stdout(&mut run("1s", &journal, &csv));
    let contents = || [&journal, &csv].map(|path| std::fs::read(path).unwrap());
    let before = contents();
    assert_exit(&mut run("2s", &journal, &nowhere), 2, &["cannot write"]);
    assert_exit(&mut run("2s", &nowhere, &csv), 2, &["cannot write"]);
    assert_exit(&mut run("600years", &journal, &csv), 2, &["584 years"]);
    assert_eq!(contents(), before);
}

#[test]
fn no_output_replaces_an_input_or_another_output_however_it_is_spelled() {
    let folder = tempfile::tempdir().unwrap();
    let files = [
        ("run.toml", "scenario = 'patrol'\nfor = '1s'\n[set]\nrobots = 1\nmap = 'floor.map'"),
        ("floor.map", "type octile\nheight 3\nwidth 3\nmap\n...\n...\n...\n"),
    ];
    files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    std::fs::create_dir(folder.path().join("sub")).unwrap();
    for line in [
        "run run.toml --csv run.toml",
        "run run.toml --report ./floor.map",
        "run run.toml --trace sub/../new --report new",
        "sweep run.toml --out a.csv --report floor.map",
        "sweep run.toml --out a.csv --report a.csv.sweep",
    ] {
        assert_exit(command(line).current_dir(&folder), 2, &["named twice"]);
    }
    for (name, text) in files {
        assert_eq!(std::fs::read_to_string(folder.path().join(name)).unwrap(), text);
    }
}

#[test]
#[cfg(unix)]
fn a_replaced_file_keeps_its_links_and_permissions_and_a_read_only_one_stays() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = tempfile::tempdir().unwrap();
    let [file, link] = ["file", "link"].map(|name| folder.path().join(name));
    let set_mode = |mode| std::fs::set_permissions(&file, PermissionsExt::from_mode(mode)).unwrap();
    std::fs::write(&file, "").and_then(|()| symlink(&file, &link)).unwrap();
    set_mode(0o600);
    stdout(command("run cartpole --for 1s --csv").arg(&link));
    assert!(link.is_symlink() && std::fs::read_to_string(&file).unwrap().starts_with("time_s"));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    set_mode(0o400);
    assert_exit(command("run cartpole --for 1s --csv").arg(&link), 2, &["read-only"]);
}
