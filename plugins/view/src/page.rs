//! Puts a page together as one file.
//!
//! Its data is compressed and in base64, and its scripts put text on the page only as text. So
//! nothing that a model names can become markup.

use std::io::Write;
use std::sync::Arc;

use base64::prelude::*;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;

macro_rules! modules {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../page/", $name, ".js")))),*] };
}

pub(crate) struct Page {
    body: &'static str,
    /// The first is the one that runs.
    modules: &'static [(&'static str, &'static str)],
}

impl Page {
    pub const RUN: Self = Self {
        body: include_str!("../page/run.html"),
        modules: modules![
            "run", "about", "dom", "film", "format", "lanes", "live", "marks", "metrics", "packed",
            "stage", "timeline"
        ],
    };
    pub const STUDY: Self = Self {
        body: include_str!("../page/study.html"),
        modules: modules!["study", "dom", "format", "packed"],
    };

    /// The page with these [`pack`]ed bytes in it.
    pub fn holding(&self, packed: &[u8]) -> String {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::new(2));
        let gzipped = gzip.write_all(packed).and_then(|()| gzip.finish());
        self.html(&BASE64_STANDARD.encode(gzipped.expect("it writes to memory")))
    }

    /// With no data, the page asks its server.
    pub fn html(&self, data: &str) -> String {
        let url = |code| format!("data:text/javascript;base64,{}", BASE64_STANDARD.encode(code));
        let modules = self.modules.iter().map(|&(name, code)| (name.to_owned(), url(code).into()));
        format!(
            include_str!("../page/frame.html"),
            style = include_str!("../page/style.css"),
            body = self.body,
            licences = include_str!("../page/vendor/LICENSES"),
            d3 = include_str!("../page/vendor/d3.min.js"),
            plot = include_str!("../page/vendor/plot.umd.min.js"),
            imports = serde_json::json!({"imports": modules.collect::<serde_json::Map<_, _>>()}),
            main = self.modules[0].0,
            data = data,
        )
    }
}

/// JSON and some runs of bytes, as `page/packed.js` reads them.
pub(crate) fn pack(json: &impl Serialize, blobs: &[Arc<[u8]>]) -> Vec<u8> {
    let json = serde_json::to_vec(json).expect("a page's data has text for keys");
    let parts = || [&*json].into_iter().chain(blobs.iter().map(|blob| &**blob));
    let lengths: Vec<_> = parts().map(<[u8]>::len).collect();
    let mut packed = postcard::to_stdvec(&lengths).expect("lengths are plain data");
    parts().for_each(|part| packed.extend_from_slice(part));
    packed
}
