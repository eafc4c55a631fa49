//! The manual stays in step with the code.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

fn pages() -> impl Iterator<Item = PathBuf> {
    let docs = Path::new("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    docs.filter(|path| path.extension().is_some_and(|it| it == "md")).chain(["README.md".into()])
}

#[test]
fn every_page_with_rust_in_it_is_compiled() {
    let compiled = read_to_string("src/lib.rs").unwrap();
    for page in pages().filter(|page| read_to_string(page).unwrap().contains("```rust")) {
        assert!(compiled.contains(&format!("{page:?}")), "add {page:?} to `pages!` in src/lib.rs");
        assert!(!read_to_string(&page).unwrap().contains("```rust,ignore"), "{page:?}");
    }
}

#[test]
fn the_tutorials_excerpts_are_from_its_example() {
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    let example = squeezed(&read_to_string("examples/drones.rs").unwrap());
    let tutorial = read_to_string("docs/tutorial.md").unwrap();
    let excerpts: Vec<_> =
        tutorial.split("```rs").skip(1).flat_map(|it| it.split("```").next()).collect();
    assert!(!excerpts.is_empty());
    excerpts.iter().for_each(|it| assert!(example.contains(&squeezed(it)), "{it}"));
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let kept = |it: &char| it.is_alphanumeric() || " -_".contains(*it);
        heading.chars().filter(kept).collect::<String>().trim().to_lowercase().replace(' ', "-")
    };
    for page in pages() {
        let text = read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.starts_with("http")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{link} in {page:?}");
            let has_heading = || {
                let text = read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            assert!(heading.is_empty() || has_heading(), "{link} in {page:?}");
        }
    }
}
