//! A file that a person writes, as text or as a table, and errors that point at a line of it.
//!
//! An error made here never quotes the file, since a line that is wrong may hold a secret.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use toml_edit::{DocumentMut, ImDocument, Item, Key, TableLike, Value};

use crate::ConfigError;
use crate::error::suggest;

const SIZE_LIMIT: u64 = 1 << 20;

pub(crate) struct Document {
    path: PathBuf,
    toml: ImDocument<String>,
    /// Whether the lines of `toml` are those of the file.
    has_lines: bool,
}

impl Document {
    /// `None` if there is no such file.
    pub(crate) fn read(path: PathBuf) -> Result<Option<Document>, ConfigError> {
        read_exact(&path)?.map(|text| Document::parse(path, text, true)).transpose()
    }

    /// A JSON object, read as the table that it would be in TOML.
    pub(crate) fn read_json(path: PathBuf) -> Result<Option<Document>, ConfigError> {
        let Some(text) = read_text(&path)? else { return Ok(None) };
        let json: serde_json::Value = serde_json::from_str(&text).map_err(|error| ConfigError::Invalid {
            place: path.display().to_string(),
            problem: format!("this is not valid JSON: {error}"),
            hint: "JSON has no comments and no comma after the last item, and its quotes are straight".into(),
        })?;
        let table = match as_toml(&json) {
            Some(Value::InlineTable(table)) => DocumentMut::from(table.into_table()),
            _ => {
                let (problem, hint) = ("this is not a JSON object".into(), "begin it with `{`".into());
                return Err(ConfigError::Invalid { place: path.display().to_string(), problem, hint });
            }
        };
        Document::parse(path, table.to_string(), false).map(Some)
    }

    pub(crate) fn parse(path: PathBuf, text: String, has_lines: bool) -> Result<Document, ConfigError> {
        let toml = ImDocument::parse(text.clone()).map_err(|error| {
            let problem = format!("this is not valid TOML: {}", error.message().trim().replace('\n', ", "));
            let offset = error.span().map(|span| span.start);
            ConfigError::Invalid {
                place: place(&path, text.as_bytes(), offset),
                problem: problem.trim_end_matches(": ").into(),
                hint: syntax_hint(&text, offset.unwrap_or(0)).into(),
            }
        })?;
        let document = Document { path, toml, has_lines };
        document.check_version()?;
        Ok(document)
    }

    fn check_version(&self) -> Result<(), ConfigError> {
        match self.all_fields().find(|field| field.key == "schema_version") {
            Some(field) if field.item.as_integer() != Some(1) => {
                Err(field.error("this Apiary reads only version 1", "write `schema_version = 1`, or upgrade Apiary"))
            }
            _ => Ok(()),
        }
    }

    fn all_fields(&self) -> impl Iterator<Item = Field<'_>> {
        fields_of(self, self.toml.as_table(), String::new())
    }

    /// The top-level keys in the order of the file, without the version.
    pub(crate) fn fields(&self) -> impl Iterator<Item = Field<'_>> {
        self.all_fields().filter(|field| field.key != "schema_version")
    }
}

/// A null is left out.
fn as_toml(json: &serde_json::Value) -> Option<Value> {
    use serde_json::Value as Json;
    Some(match json {
        Json::Null => return None,
        Json::Bool(value) => (*value).into(),
        Json::Number(number) => number.as_i64().map(Value::from).or(number.as_f64().map(Value::from))?,
        Json::String(text) => text.into(),
        Json::Array(items) => items.iter().filter_map(as_toml).collect(),
        Json::Object(map) => map.iter().filter_map(|(key, value)| Some((key.as_str(), as_toml(value)?))).collect(),
    })
}

/// The nearest folder, from `dir` upwards, that has this file. The search ends at the top of a repository.
pub fn folder_with<'a>(file: &str, dir: &'a Path) -> Option<&'a Path> {
    let has = |dir: &Path, name: &str| dir.join(name).symlink_metadata().is_ok();
    dir.ancestors().find(|dir| has(dir, file) || has(dir, ".git")).filter(|dir| has(dir, file))
}

/// A person's file of up to 1 MiB, as [`decode`] gives it. `None` if there is no such file.
pub fn read_text(path: &Path) -> Result<Option<String>, ConfigError> {
    Ok(read_exact(path)?.as_deref().map(plain))
}

/// UTF-8 text, without a byte order mark and with LF at the ends of its lines. `path` is for an error.
pub fn decode(bytes: &[u8], path: &Path) -> Result<String, ConfigError> {
    utf8(bytes, path).map(plain)
}

fn plain(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

fn utf8<'a>(bytes: &'a [u8], path: &Path) -> Result<&'a str, ConfigError> {
    let not_utf8 = |offset| ConfigError::Invalid {
        place: place(path, bytes, Some(offset)),
        problem: "this is not UTF-8 text".into(),
        hint: "save the file as UTF-8".into(),
    };
    let text = str::from_utf8(bytes).map_err(|error| not_utf8(error.valid_up_to()))?;
    text.find('\0').map_or(Ok(text), |offset| Err(not_utf8(offset)))
}

fn read_exact(path: &Path) -> Result<Option<String>, ConfigError> {
    match read_bytes(path) {
        Ok(bytes) => Ok(Some(utf8(&bytes, path)?.into())),
        // A link to nowhere is a file that was meant to be there.
        Err(cause) if cause.kind() == io::ErrorKind::NotFound && !path.is_symlink() => Ok(None),
        Err(cause) => Err(ConfigError::Unreadable { path: path.into(), cause }),
    }
}

/// Names the faults that an editor does not show.
fn syntax_hint(text: &str, offset: usize) -> &'static str {
    let rest_of_line = text.get(offset..).and_then(|rest| rest.lines().next()).unwrap_or_default();
    if text.contains('\r') && !text.contains('\n') {
        "its lines end in CR alone; save it with LF or CRLF"
    } else if rest_of_line.contains(|c: char| !c.is_ascii() && !c.is_alphanumeric()) {
        "it has a special character, such as a no-break space or a curly quote; type a plain one"
    } else {
        "a line is `key = value` or `[table]`, and text goes in quotes: \"90s\", 'ctrl-\\'"
    }
}

fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    // Checked before opening, which would wait for ever on a pipe.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    if File::open(path)?.take(SIZE_LIMIT + 1).read_to_end(&mut bytes)? as u64 > SIZE_LIMIT {
        return Err(io::Error::other("it is larger than the limit of 1 MiB"));
    }
    Ok(bytes)
}

fn place(path: &Path, text: &[u8], offset: Option<usize>) -> String {
    match offset {
        Some(offset) => format!("{}:{}", path.display(), 1 + text.iter().take(offset).filter(|&&b| b == b'\n').count()),
        None => path.display().to_string(),
    }
}

fn fields_of<'a>(document: &'a Document, table: &'a dyn TableLike, prefix: String) -> impl Iterator<Item = Field<'a>> {
    table.iter().map(move |(key, item)| Field {
        document,
        name: format!("{prefix}{key}"),
        span: table.key(key).and_then(Key::span).or_else(|| item.span()),
        key,
        item,
    })
}

/// One key of a document, with its value.
pub(crate) struct Field<'a> {
    document: &'a Document,
    /// The key, with the tables that it is in.
    name: String,
    span: Option<Range<usize>>,
    pub(crate) key: &'a str,
    pub(crate) item: &'a Item,
}

impl<'a> Field<'a> {
    pub(crate) fn error(&self, problem: impl AsRef<str>, hint: impl Into<String>) -> ConfigError {
        let Document { path, toml, has_lines } = self.document;
        ConfigError::Invalid {
            place: place(path, toml.raw().as_bytes(), self.span.as_ref().filter(|_| *has_lines).map(|span| span.start)),
            problem: format!("{}: {}", self.name, problem.as_ref()),
            hint: hint.into(),
        }
    }

    pub(crate) fn unknown(&self, known: &[&str]) -> ConfigError {
        self.error("there is no such key", suggest(self.key, known))
    }

    /// An error for a value of the wrong type. `example` shows the right one.
    pub(crate) fn mistyped(&self, example: &str) -> ConfigError {
        self.error(format!("it cannot be this {}", self.item.type_name()), format!("write it like {example}"))
    }

    pub(crate) fn text(&self, example: &str) -> Result<&'a str, ConfigError> {
        self.item.as_str().map(str::trim).ok_or_else(|| self.mistyped(example))
    }

    /// A list of texts. One text alone is a list of one.
    pub(crate) fn texts(&self, example: &str) -> Result<Vec<&'a str>, ConfigError> {
        let listed = self.item.as_array().and_then(|items| items.iter().map(Value::as_str).collect());
        let texts: Option<Vec<_>> = listed.or_else(|| Some(vec![self.item.as_str()?]));
        texts.filter(|texts| !texts.iter().any(|text| text.contains('\0'))).ok_or_else(|| self.mistyped(example))
    }

    /// The value among `choices` that the text names, in any letter case.
    pub(crate) fn choice(&self, choices: &[&'static str]) -> Result<&'static str, ConfigError> {
        let word = self.text(&format!("one of \"{}\"", choices.join("\", \"")))?;
        let found = choices.iter().find(|choice| choice.eq_ignore_ascii_case(word));
        found.copied().ok_or_else(|| self.error("this is not a value that it takes", suggest(word, choices)))
    }

    pub(crate) fn table(&self, example: &str) -> Result<Vec<Field<'a>>, ConfigError> {
        if self.item.is_table_like() { Ok(self.inner()) } else { Err(self.mistyped(example)) }
    }

    /// The keys one level down: of a table, or of each table in an array.
    pub(crate) fn inner(&self) -> Vec<Field<'a>> {
        let mut tables: Vec<&dyn TableLike> = Vec::from_iter(self.item.as_table_like());
        tables.extend(self.item.as_array_of_tables().into_iter().flatten().map(|table| table as &dyn TableLike));
        let mut values = Vec::from_iter(self.item.as_array().into_iter().flatten());
        while let Some(value) = values.pop() {
            values.extend(value.as_array().into_iter().flatten());
            tables.extend(value.as_inline_table().map(|table| table as &dyn TableLike));
        }
        tables.into_iter().flat_map(|table| fields_of(self.document, table, format!("{}.", self.name))).collect()
    }
}
