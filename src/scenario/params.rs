use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{Debug, Display};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tickwright_record::Setup;

use super::{BadInput, Value};

/// The settings that a user gave, for a scenario to read.
///
/// Reading a parameter declares it: its key in `snake_case`, its default as a user would type it, and
/// what it means. A setting that the scenario never reads is an error.
#[derive(Clone, Default)]
pub struct Params {
    given: BTreeMap<String, Setting>,
    files: BTreeMap<String, Vec<u8>>,
    declared: Vec<ParamInfo>,
    /// The files that have been read, which no output may replace.
    pub(super) sources: BTreeSet<PathBuf>,
}

#[derive(Clone)]
struct Setting {
    text: String,
    /// What a relative path in it starts from.
    folder: PathBuf,
}

/// What `tickwright list` says of a parameter.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ParamInfo {
    /// The name to set it by.
    pub key: &'static str,
    /// Its value unless it is set.
    pub default: String,
    /// The kind of value that it takes.
    pub kind: String,
    /// What it means, with its unit.
    pub about: &'static str,
}

impl Params {
    /// Reads a parameter.
    pub fn get<T: Value>(
        &mut self,
        key: &'static str,
        default: &str,
        about: &'static str,
    ) -> Result<T, BadInput> {
        self.declare(key, default, T::kind(), about);
        let text = self.given.get(key).map_or(default, |setting| &setting.text);
        T::parse(text).map_err(|help| refusal(key, text).help(help))
    }

    /// Reads a parameter that must lie in a range.
    pub fn within<T: Value + PartialOrd + Debug>(
        &mut self,
        key: &'static str,
        default: &str,
        range: RangeInclusive<T>,
        about: &'static str,
    ) -> Result<T, BadInput> {
        let value = self.get(key, default, about)?;
        if range.contains(&value) {
            return Ok(value);
        }
        let help = format!("give a value from {:?} to {:?}", range.start(), range.end());
        Err(refusal(key, self.given.get(key).map_or(default, |it| &it.text)).help(help))
    }

    /// Reads a parameter that is `None` unless it is set to something other than the word
    /// `otherwise`, which says what happens then: "generated", say.
    pub fn optional<T: Value>(
        &mut self,
        key: &'static str,
        otherwise: &str,
        about: &'static str,
    ) -> Result<Option<T>, BadInput> {
        self.declare(key, otherwise, T::kind(), about);
        self.is_set_other_than(key, otherwise).then(|| self.get(key, otherwise, about)).transpose()
    }

    /// Like [`Self::optional`], for a file, which `load` reads. In a scenario file, the path starts
    /// from that file's folder. Journals and snapshots carry what `load` returns, so they do not
    /// need the file.
    pub fn file<T: Serialize + DeserializeOwned, E: Display>(
        &mut self,
        key: &'static str,
        otherwise: &str,
        about: &'static str,
        load: impl FnOnce(&Path) -> Result<T, E>,
    ) -> Result<Option<T>, BadInput> {
        self.declare(key, otherwise, "file".into(), about);
        let misfit = |fault| {
            BadInput::new(format!("the file of `{key}` cannot be recorded or recalled: {fault}"))
        };
        if let Some(recorded) = self.files.get(key) {
            return postcard::from_bytes(recorded).map(Some).map_err(misfit);
        }
        let Some(setting) = self.given.get(key).filter(|_| self.is_set_other_than(key, otherwise))
        else {
            return Ok(None);
        };
        let path = setting.folder.join(&setting.text);
        let contents = load(&path).map_err(BadInput::new)?;
        self.sources.extend(path.canonicalize());
        self.files.insert(key.to_owned(), postcard::to_stdvec(&contents).map_err(misfit)?);
        Ok(Some(contents))
    }

    /// Reads a parameter that is one of some words, the first by default. Returns its index.
    pub fn choice(
        &mut self,
        key: &'static str,
        words: &[&str],
        about: &'static str,
    ) -> Result<usize, BadInput> {
        self.declare(key, words.first().unwrap_or(&""), words.join(" or "), about);
        let Some(Setting { text, .. }) = self.given.get(key) else { return Ok(0) };
        let index = words.iter().position(|word| word.eq_ignore_ascii_case(text));
        index.ok_or_else(|| refusal(key, text).help(format!("give {}", words.join(" or "))))
    }

    fn is_set_other_than(&self, key: &str, otherwise: &str) -> bool {
        self.given.get(key).is_some_and(|setting| !setting.text.eq_ignore_ascii_case(otherwise))
    }

    fn declare(&mut self, key: &'static str, default: &str, kind: String, about: &'static str) {
        if self.declared.iter().all(|param| param.key != key) {
            self.declared.push(ParamInfo { key, default: default.to_owned(), kind, about });
        }
    }

    /// Takes a setting of the form `key=value`, in place of any earlier one for that key.
    pub(crate) fn set(&mut self, setting: &str) -> Result<(), BadInput> {
        let (key, text) = setting.split_once('=').ok_or_else(|| {
            BadInput::new(format!("the setting `{setting}` has no value")).help("write KEY=VALUE")
        })?;
        self.set_from(Path::new(""), key, text);
        Ok(())
    }

    pub(crate) fn set_from(&mut self, folder: &Path, key: &str, text: &str) {
        let setting = Setting { text: text.trim().to_owned(), folder: folder.to_owned() };
        self.given.insert(normal_key(key), setting);
    }

    pub(super) fn recalled(setup: &Setup) -> Self {
        let mut params = Self { files: setup.files.clone(), ..Self::default() };
        setup.settings.iter().for_each(|(key, text)| params.set_from(Path::new(""), key, text));
        params
    }

    /// Returns what was declared and what was given, or refuses a setting that nothing read.
    pub(super) fn finish(self, scenario: &str) -> Result<(Vec<ParamInfo>, Setup), BadInput> {
        let known = || self.declared.iter().map(|param| param.key);
        if let Some(key) = known().find(|&key| key != normal_key(key)) {
            let cause = format!("the key `{key}` could never be set: case and `-` are ignored");
            return Err(BadInput::new(cause).help(format!("declare it as `{}`", normal_key(key))));
        }
        if let Some(key) = self.given.keys().find(|&key| known().all(|known| known != key)) {
            return Err(BadInput::unknown("parameter", key, known()));
        }
        // With the defaults, since a later release may have others.
        let text = |it: &ParamInfo| {
            self.given.get(it.key).map_or(&it.default, |given| &given.text).clone()
        };
        let settings =
            self.declared.iter().map(|param| (param.key.to_owned(), text(param))).collect();
        Ok((self.declared, Setup { scenario: scenario.to_owned(), settings, files: self.files }))
    }
}

/// A key as it is declared, however it was typed.
pub(crate) fn normal_key(key: &str) -> String {
    key.trim().to_lowercase().replace('-', "_")
}

fn refusal(key: &str, text: &str) -> BadInput {
    BadInput::new(format!("the parameter `{key}` cannot be `{text}`"))
}
