use std::path::{Path, PathBuf};

use image::{DynamicImage, GrayImage, ImageBuffer, Luma, Rgba, RgbaImage};
use serde_json::json;
use tempfile::{TempDir, tempdir};
use tickwright::environments::{load_map, load_path_problems};
use tickwright::prelude::*;
use tickwright::space::Occupancy::{self, *};

use super::real_map;
use crate::cli::{assert_exit, command, result, stdout};
use crate::support::assert_error;

const YAML: &str = "image: floor.pgm\nresolution: 0.5\norigin: [2.0, 3.0, 0.0]\nnegate: 0\n\
                    occupied_thresh: 0.65\nfree_thresh: 0.196\n";
/// The top row, then the bottom row.
const GREYS: [u8; 6] = [0, 205, 254, 89, 90, 206];
const PGM: &str = "P2\n# made by hand\n3 2\n255\n0 205 254\n89 90 206\n";
const MAP: &str = "type octile\nheight 3\nwidth 4\nmap\n.T..\nG@.W\nS..O\n";
const SCEN: &str = "version 1\n0\tother/a b.map\t4\t3\t0\t0\t3\t0\t7.00\n0 x 4 3 0 2 2 2 0\n";

fn write(folder: &TempDir, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.path().join(name);
    std::fs::write(&path, content).unwrap();
    path
}

fn cells(path: &Path) -> Vec<Occupancy> {
    load_map(path, 1.0).unwrap().values().to_vec()
}

/// The same text as editors on any system save it.
fn as_saved(text: &str) -> [Vec<u8>; 5] {
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        text.replace('\n', "\r\n"),
        format!("\u{feff}{text}"),
        text.replace('\n', " \t\n\n"),
        text.trim_end().into(),
    ];
    let [crlf, bom, spaced, unended] = texts.map(String::into_bytes);
    [crlf, bom, spaced, unended, utf16]
}

#[test]
fn a_ros_map_follows_its_thresholds_and_its_mode() {
    let folder = tempdir().unwrap();
    write(&folder, "floor.pgm", PGM);
    for (from, to, bottom_row_first) in [
        ("", "", [Occupied, Unknown, Free, Occupied, Unknown, Free]),
        ("0.196", "0.25", [Occupied, Unknown, Free, Occupied, Free, Free]),
        ("negate: 0", "negate: 1", [Unknown, Unknown, Occupied, Free, Occupied, Occupied]),
        ("negate: 0", "negate: True", [Unknown, Unknown, Occupied, Free, Occupied, Occupied]),
        ("image", "mode: Scale\nimage", [Occupied, Costly(99), Free, Occupied, Costly(1), Free]),
        ("image", "mode: RAW\nimage", [Costly(89), Costly(90), Unknown, Free, Unknown, Unknown]),
    ] {
        let yaml = write(&folder, "floor.YAML", YAML.replacen(from, to, 1));
        assert_eq!(cells(&yaml), bottom_row_first, "{to}");
    }

    let turned = write(&folder, "turned.yml", YAML.replace("0.0]", "1.5707963267948966]"));
    let grid = load_map(turned, 1.0).unwrap();
    assert_eq!(grid.at(DVec2::new(1.9, 4.4)), Some(&Free));
    assert_eq!(grid.at(DVec2::new(1.1, 3.1)), Some(&Occupied));
    assert_eq!(grid.at(DVec2::new(2.1, 3.1)), None);
}

#[test]
fn every_kind_of_image_reads_the_same() {
    let folder = tempdir().unwrap();
    let load = |name: &str| cells(&write(&folder, "floor.yaml", YAML.replace("floor.pgm", name)));
    let load_image = |name: &str, image: DynamicImage| {
        image.save(folder.path().join(name)).unwrap();
        load(name)
    };
    write(&folder, "floor.pgm", PGM);
    write(&folder, "binary.pgm", [b"P5 3 2 255\n", &GREYS[..]].concat());
    let (expected, grey) = (load("floor.pgm"), GrayImage::from_raw(3, 2, GREYS.into()).unwrap());
    let deep =
        ImageBuffer::<Luma<u16>, _>::from_raw(3, 2, GREYS.map(|it| u16::from(it) * 257).into());
    let grey = DynamicImage::from(grey);
    assert_eq!(load("binary.pgm"), expected);
    assert_eq!(load_image("deep.png", DynamicImage::ImageLuma16(deep.unwrap())), expected);
    assert_eq!(load_image("colour.bmp", grey.to_rgb8().into()), expected);
    assert_eq!(load_image("alpha.png", grey.to_luma_alpha8().into()), expected);
    assert_eq!(load_image("grey.png", grey), expected);

    let pixels = [[255, 255, 255, 254], [0, 255, 0, 255], [255, 255, 120, 255]];
    let coloured = RgbaImage::from_fn(3, 1, |x, _| Rgba(pixels[x as usize]));
    assert_eq!(load_image("coloured.png", coloured.into()), [Unknown, Occupied, Free]);
}

#[test]
fn files_as_people_save_them_read_the_same() {
    let folder = tempdir().unwrap();
    write(&folder, "floor.pgm", PGM);
    for (name, text) in [("floor.yaml", YAML), ("floor.map", MAP)] {
        let clean = load_map(write(&folder, name, text), 1.0).unwrap();
        for saved in as_saved(text) {
            assert_eq!(load_map(write(&folder, name, saved), 1.0).unwrap(), clean);
        }
    }
    let grid = load_map(write(&folder, "shouted.MAP", MAP.to_uppercase()), 1.0).unwrap();
    let problems = |text: &[u8]| load_path_problems(write(&folder, "a.scen", text), &grid).unwrap();
    for saved in as_saved(&SCEN.replace("version 1", "Version\t1.0")) {
        assert_eq!(problems(&saved), problems(SCEN.as_bytes()));
    }
}

#[test]
fn a_bad_file_is_refused_with_its_cause() {
    let folder = tempdir().unwrap();
    write(&folder, "floor.pgm", PGM);
    write(&folder, "huge.pgm", "P5 60000 60000 255\n");
    write(&folder, "cut.pgm", "P5 3 2 255\nab");
    let grid = load_map(write(&folder, "good.map", MAP), 1.0).unwrap();
    for (name, text, from, to, cause) in [
        ("a.yaml", YAML, "floor", "absent", "absent.pgm: cannot read"),
        ("a.yaml", YAML, "floor", "huge", "60000 x 60000"),
        ("a.yaml", YAML, "floor", "cut", "cut.pgm: cannot decode"),
        ("a.yaml", YAML, "resolution: 0.5\n", "", "resolution"),
        ("a.yaml", YAML, "0.5", "0", "`resolution` is 0"),
        ("a.yaml", YAML, "2.0,", "1e300,", "`origin`"),
        ("a.yaml", YAML, "0.65", "65", "`occupied_thresh` is 65"),
        ("a.yaml", YAML, "0.196", "0.9", "`free_thresh` is 0.9"),
        ("a.yaml", YAML, "image", "mode: binary\nimage", "trinary, scale or raw"),
        ("a.map", MAP, "octile", "hex", "line 1: expected `type octile`"),
        ("a.map", MAP, "3", "99999999999", "99999999999 cells"),
        ("a.map", MAP, "3", "4", "expected 4 rows, found only 3"),
        ("a.map", MAP, "3", "2", "line 7: expected 2 rows"),
        ("a.map", MAP, "G@.W", "G@.", "line 6: expected a row of 4 cells"),
        ("a.map", MAP, "@", "#", "'#' in column 2"),
        ("a.png", MAP, "", "", ".yaml file"),
        ("a.scen", SCEN, "version 1", "version 2", "`version 1`"),
        ("a.scen", SCEN, "x 4 3", "x 8 8", "line 3: expected a problem for this 4 x 3 map"),
        ("a.scen", SCEN, "0 2 2 2", "0 3 2 2", "a cell on the map, found (0, 3)"),
        ("a.scen", SCEN, "0 2 2 2", "1 1 2 2", "a wall at (1, 1)"),
        ("a.scen", SCEN, "7.00", "7,00", "a length"),
    ] {
        let file = write(&folder, name, text.replacen(from, to, 1));
        let loaded = match text {
            SCEN => load_path_problems(file, &grid).map(drop),
            _ => load_map(file, 1.0).map(drop),
        };
        assert_error(loaded, &[cause]);
    }
}

#[test]
fn the_map_command_counts_cells_and_solves_problems() {
    let folder = tempdir().unwrap();
    let (map, scen) = (write(&folder, "a.map", MAP), write(&folder, "a.scen", SCEN));
    let found = result(command("map").arg(&map).arg("--scen").arg(&scen));
    let keys = ["width", "height", "free", "occupied", "unknown", "lengths"];
    assert_eq!(json!(keys.map(|key| &found[key])), json!([4, 3, 8, 4, 0, [7.0, 2.0]]));
    assert!(
        stdout(command("map").arg(&map).arg("--scen").arg(&scen)).contains("1 agree with the 1")
    );
    assert_exit(command("map").arg(scen), 2, &["a.scen", "not a known kind of map"]);
}

#[test]
fn real_ros_maps_have_their_known_counts() {
    for (name, counts) in [
        ("tb3_sandbox", [384, 384, 870, 7_903, 138_683]),
        ("depot", [604, 307, 5_947, 179_481, 0]),
        ("testmap", [10, 10, 29, 71, 0]),
        ("stata_basement", [1730, 1300, 1_939_279, 309_721, 0]),
    ] {
        let Some(file) = real_map(&format!("ros/{name}.yaml")) else { return };
        let found = result(command("map").arg(file));
        let keys = ["width", "height", "occupied", "free", "unknown"];
        assert_eq!(json!(keys.map(|key| &found[key])), json!(counts), "{name}");
    }
}

#[test]
fn every_row_of_the_real_scenario_files_has_its_length() {
    for (name, free) in [
        ("random-32-32-10", 922),
        ("room-64-64-8", 3_232),
        ("warehouse-10-20-10-2-1", 5_699),
        ("warehouse-20-40-10-2-2", 38_756),
    ] {
        let Some(map) = real_map(&format!("movingai/{name}.map")) else { return };
        let scen = map.with_file_name(format!("{name}-random-1.scen"));
        let found = result(command("map").arg(map).arg("--scen").arg(&scen));
        let (text, lengths) = (std::fs::read_to_string(scen).unwrap(), &found["lengths"]);
        assert_eq!(found["free"], free);
        assert_eq!(lengths.as_array().unwrap().len(), text.lines().count() - 1);
        for (row, line) in text.lines().skip(1).enumerate() {
            let stated: f64 = line.split_whitespace().last().unwrap().parse().unwrap();
            assert!((lengths[row].as_f64().unwrap() - stated).abs() < 1e-6, "{name}: {line}");
        }
    }
}
