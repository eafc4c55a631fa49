use tickwright::prelude::*;
use tickwright::view::{About, Film};

use super::browser::Browser;
use super::{HOSTILE, run_drones};
use crate::cli::{command, result, stdout};
use crate::support::*;

#[test]
fn a_report_plays_scrubs_pans_and_shows_the_chosen_agent() {
    let Some(browser) = Browser::start() else { return };
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.html");
    let result =
        result(command("run warehouse --set robots=3 people=1 --for 20s --report").arg(&path));
    browser.open_file(&path);
    assert!(browser.text("#facts").contains(result["digest"].as_str().unwrap()));
    assert_eq!(browser.text("#layers"), "mapscansbodiespathspeople");
    assert_eq!(browser.count("#metrics svg"), result["metrics"].as_object().unwrap().len() as u64);
    assert_eq!((browser.text("#clock").as_str(), browser.text("#notes").as_str()), ("0.000 s", ""));

    let first = browser.picture("#map");
    browser.click("#play");
    eventually(|| browser.picture("#map") != first);
    browser.mouse("#scrubber", (0, 0), Some((0, 0)));
    browser.wait_for_text("#play", "Play");
    let middle: f64 = browser.text("#clock").trim_end_matches(" s").parse().unwrap();
    assert!((middle - 10.0).abs() < 0.1, "{middle}");

    let (map, timeline) = (browser.picture("#map"), browser.picture("#timeline"));
    assert_eq!(browser.text("#agent option:checked"), "robot 1");
    browser.click("#agent option[value='0:3']");
    assert!(browser.picture("#map") != map && browser.picture("#timeline") != timeline);

    let map = browser.picture("#map");
    browser.mouse("#map", (0, 0), Some((40, 30)));
    assert_ne!(browser.picture("#map"), map);
    browser.click("#map-in");
    browser.click("#map-fit");
    assert_eq!(browser.picture("#map"), map);
    browser.assert_clean("file://");
}

#[test]
fn a_models_own_names_stay_text_and_its_timeline_has_the_right_times() {
    let Some(browser) = Browser::start() else { return };
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.html");
    assert_error(run_drones("--set fails_at=200ms --report", &path), &["climb", HOSTILE]);
    browser.open_file(&path);
    for place in ["#agent", "#layers", "#metrics figcaption", "#facts", "#error"] {
        assert!(browser.text(place).contains(HOSTILE), "{place}");
    }
    assert_eq!(browser.count("b:not(.key b)"), 0);

    // The two drones stand at the two sides of the map, and start at its bottom.
    let size = |canvas, side| browser.read(canvas, side).as_i64().unwrap();
    let scale = (size("#map", "it.clientHeight") - 64) as f64 / 30.0;
    let scale = scale.min((size("#map", "it.clientWidth") - 24) as f64 / 110.0);
    browser.mouse("#map", ((50.0 * scale) as i64, (10.0 * scale) as i64), Some((0, 0)));
    assert_eq!(browser.text("#agent option:checked"), HOSTILE);

    // The lane of `plan` is the second, and 120 ms is a little right of the middle.
    let top = -size("#timeline", "it.clientHeight") / 2;
    browser.mouse("#timeline", (size("#timeline", "it.clientWidth") / 6, top + 55), None);
    let detail = "plan: triggered at 100.0 ms, waited 10 ms, computed for 30 ms, committed";
    assert_eq!(browser.text("#detail"), detail);
    browser.assert_clean("file://");
}

#[test]
fn every_built_in_scenario_has_a_report_that_opens() {
    let Some(browser) = Browser::start() else { return };
    let folder = tempfile::tempdir().unwrap();
    for (line, layers) in [
        ("cartpole --for 1s", "cartforce"),
        ("patrol --set robots=4 --for 1s", "mapscansbodies"),
        ("flocking --for 3s", "birds"),
        ("schelling --for 3s", "residents"),
        ("wolfsheep --for 3s", "grasssheepwolves"),
        ("multirate --for 0s", ""),
        ("timers --set agents=10", ""),
        ("beachball --set pairs=2 sites=2", ""),
        ("phold --set agents=10", ""),
    ] {
        let path = folder.path().join(line.replace(' ', "")).with_extension("html");
        stdout(command(&format!("run {line} --report")).arg(&path));
        browser.open_file(&path);
        assert_eq!(
            (browser.text("#layers").as_str(), browser.count("#metrics svg") > 0),
            (layers, true)
        );
        browser.mouse("#scrubber", (0, 0), Some((50, 0)));
        browser.assert_clean("file://");
    }
}

#[test]
fn a_large_run_is_thinned_to_the_stated_size_and_the_page_says_so() {
    let mut app = sim();
    let noise = |pen: &mut Pen, random: &Random| {
        let mut random = random.clone();
        (0..20_000).for_each(|_| pen.dot((random.uniform(0.0..1.0), random.uniform(0.0..1.0))));
    };
    let stir = |mut random: Single<&mut Random>| *random.as_mut() = random.fork();
    app.add_job(stir.every(ms(1))).draw("noise", noise).spawn_agent(());
    let film = Film::start([&mut app], ms(1));
    app.run_for(ms(64)).unwrap();
    film.stop([&mut app]).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.html");
    film.write_report(&path, &About::default()).unwrap();
    let size = path.metadata().unwrap().len() as usize;
    assert!((Film::MAX_REPORT_BYTES / 3..=Film::MAX_REPORT_BYTES).contains(&size), "{size}");

    let Some(browser) = Browser::start() else { return };
    browser.open_file(&path);
    let notes = browser.text("#notes");
    assert!(notes.contains("under 10 MB") && notes.contains("one every 2ms"), "{notes}");
}

#[test]
fn a_sweeps_report_plots_each_metric_against_each_parameter_and_saves_svg() {
    let Some(browser) = Browser::start() else { return };
    let folder = tempfile::tempdir().unwrap();
    let line = "sweep flocking --vary birds=10,20,40 sight=5,20 --seeds 3 --for 5s";
    let table =
        stdout(command(line).args(["--out", "a.csv", "--report", "a.html"]).current_dir(&folder));
    browser.open_file(&folder.path().join("a.html"));
    assert_eq!(browser.count("#sections figure"), 2 * 2);
    let plot = "svg[aria-label='polarisation against birds']";
    assert_eq!(browser.count(&format!("{plot} [aria-label=dot] circle")), 6);
    assert_eq!(browser.count(&format!("{plot} [aria-label=rule] line")), 6);
    let figure = browser.text("#facts tr:last-child td:last-child");
    assert!(figure.contains('±') && table.contains(&figure), "{figure} in {table}");

    browser.click("#sections button");
    let saved = browser.download("neighbours-by-birds.svg");
    browser.assert_clean("file://");
    browser.open(&format!("file://{}", saved.display()));
    assert_eq!((browser.count("svg:root circle"), browser.count("parsererror")), (6, 0));
    assert!(browser.text(":root").contains("sight:"));
}
