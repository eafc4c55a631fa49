use std::io::Read;
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;

use super::{BadInput, Params, Value};

/// Far more than any list of settings.
const MAX_BYTES: u64 = 1 << 20;

/// A scenario and its settings, as saved in a TOML file.
pub(crate) struct ScenarioFile {
    pub scenario: String,
    pub duration: Option<Duration>,
    pub seed: Option<u64>,
    pub params: Params,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Contents {
    scenario: String,
    r#for: Option<toml::Value>,
    seed: Option<u64>,
    #[serde(default)]
    set: toml::Table,
}

impl ScenarioFile {
    pub fn read(path: &Path) -> Result<Self, BadInput> {
        let refuse =
            |fault: String| BadInput::new(format!("{}: {}", path.display(), fault.trim_end()));
        let mut text = String::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text))
            .map_err(|error| refuse(error.to_string()).help("name a TOML file, saved as UTF-8"))?;
        if text.len() as u64 > MAX_BYTES {
            return Err(
                refuse(format!("it is larger than {MAX_BYTES} bytes")).help("name a scenario file")
            );
        }
        let contents: Contents = toml::from_str(&text).map_err(|error| {
            refuse(error.to_string()).help(
                "give `scenario`, `for` and `seed`, then parameters under `[set]`; quote durations",
            )
        })?;

        let mut params = Params::default();
        params.sources.extend(path.canonicalize());
        let folder = path.parent().unwrap_or(Path::new(""));
        contents.set.iter().for_each(|(key, value)| params.set_from(folder, key, &as_typed(value)));
        let duration = contents.r#for.as_ref().map(as_typed).map(|text| {
            Duration::parse(text.trim())
                .map_err(|help| refuse(format!("`for` cannot be `{text}`")).help(help))
        });
        Ok(Self {
            scenario: contents.scenario,
            duration: duration.transpose()?,
            seed: contents.seed,
            params,
        })
    }
}

/// The value as it would be typed on the command line.
fn as_typed(value: &toml::Value) -> String {
    match value {
        toml::Value::String(text) => text.clone(),
        toml::Value::Array(items) => items.iter().map(as_typed).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}
