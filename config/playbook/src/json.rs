//! JSON that remembers where each part of it was written.
//!
//! A byte order mark, any line ending, comments and trailing commas make no difference. Any other encoding, a repeated
//! key, more than 1 MiB, more than 32 levels and more than 500 members in one object or list are errors.

use std::fmt;

use serde::de::{DeserializeOwned, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

pub(crate) const SIZE_LIMIT: usize = 1 << 20;
const DEPTH_LIMIT: usize = 32;
/// Some checks compare every member of an object or a list with every other.
const WIDTH_LIMIT: usize = 500;

/// A byte of one of the files of a [`Report`](crate::finding::Report).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub(crate) file: usize,
    pub(crate) offset: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) at: Place,
    /// Where its key is, or else the same as `at`.
    pub(crate) key_at: Place,
    pub(crate) json: Json,
}

#[derive(Clone, Debug)]
pub(crate) enum Json {
    Scalar(Value),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

pub(crate) struct Fault {
    pub(crate) offset: usize,
    pub(crate) problem: String,
    pub(crate) suggestion: &'static str,
}

fn fault(offset: usize, problem: impl Into<String>, suggestion: &'static str) -> Fault {
    Fault { offset, problem: problem.into(), suggestion }
}

/// The bytes that offsets count: no byte order mark, and every line ended by LF.
pub(crate) fn normalize(bytes: &[u8]) -> Vec<u8> {
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    let kept = bytes.iter().enumerate().filter(|&(at, &byte)| byte != b'\r' || bytes.get(at + 1) != Some(&b'\n'));
    kept.map(|(_, &byte)| if byte == b'\r' { b'\n' } else { byte }).collect()
}

pub(crate) fn parse(normalized: &[u8], file: usize) -> Result<Node, Fault> {
    const AS_UTF8: &str = "save the file as UTF-8";
    if normalized.len() > SIZE_LIMIT {
        return Err(fault(0, "the file is larger than the limit of 1 MiB", "split it, with `extends` or `uses`"));
    }
    if normalized.starts_with(b"\xff\xfe") || normalized.starts_with(b"\xfe\xff") || normalized.contains(&0) {
        return Err(fault(0, "the file is UTF-16 or binary, not UTF-8 text", AS_UTF8));
    }
    let plain = blank_extras(normalized)?;
    let text = str::from_utf8(&plain).map_err(|error| fault(error.valid_up_to(), "this is not UTF-8 text", AS_UTF8))?;
    if text.trim().is_empty() {
        return Err(fault(0, "the file is empty", "`keeper playbook list` shows the playbooks to start from"));
    }
    let reader = Reader { text, file };
    reader.node(serde_json::from_str(text).map_err(|error| reader.invalid(text, &error))?, 0)
}

/// Turns comments and trailing commas into spaces, so that all else stays where it is.
fn blank_extras(bytes: &[u8]) -> Result<Vec<u8>, Fault> {
    let mut out = bytes.to_vec();
    let (mut at, mut last, mut comma) = (0, b'[', None);
    while let Some(&byte) = bytes.get(at) {
        let rest = &bytes[at..];
        let comment = if rest.starts_with(b"//") {
            rest.iter().position(|&byte| byte == b'\n').unwrap_or(rest.len())
        } else if rest.starts_with(b"/*") {
            let end = rest[2..].windows(2).position(|pair| pair == b"*/");
            4 + end.ok_or_else(|| fault(at, "this comment never ends", "close it with */"))?
        } else {
            0
        };
        if comment > 0 {
            out[at..at + comment].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
            at += comment;
            continue;
        }
        if !byte.is_ascii_whitespace() {
            if let (Some(comma), b']' | b'}') = (comma, byte) {
                out[comma] = b' ';
            }
            comma = (byte == b',' && !b"[{,:".contains(&last)).then_some(at);
            last = byte;
        }
        at += 1;
        if byte == b'"' {
            while let Some(&inner) = bytes.get(at) {
                at += if inner == b'\\' { 2 } else { 1 };
                if inner == b'"' {
                    break;
                }
            }
        }
    }
    Ok(out)
}

struct Reader<'a> {
    text: &'a str,
    file: usize,
}

impl<'a> Reader<'a> {
    /// `part` is a slice of the text.
    fn place(&self, part: &str) -> Place {
        Place { file: self.file, offset: part.as_ptr().addr() - self.text.as_ptr().addr() }
    }

    fn node(&self, raw: &'a RawValue, depth: usize) -> Result<Node, Fault> {
        let (text, at) = (raw.get(), self.place(raw.get()));
        if depth > DEPTH_LIMIT {
            return Err(fault(at.offset, "this is nested deeper than the limit of 32 levels", "flatten it"));
        }
        let invalid = |error| self.invalid(text, &error);
        let json = if text.starts_with('{') {
            let mut members = Vec::new();
            let mut seen = std::collections::BTreeSet::new();
            for (key, value) in serde_json::Deserializer::from_str(text).deserialize_map(Pairs).map_err(invalid)? {
                let key_at = self.place(key.get());
                let key: String = serde_json::from_str(key.get()).map_err(|error| self.invalid(key.get(), &error))?;
                if !seen.insert(key.clone()) {
                    return Err(fault(key_at.offset, format!("duplicate key `{key}`"), "keep one of the two"));
                }
                members.push((key, Node { key_at, ..self.node(value, depth + 1)? }));
            }
            Json::Map(members)
        } else if text.starts_with('[') {
            let items: Vec<&RawValue> = serde_json::from_str(text).map_err(invalid)?;
            Json::List(items.into_iter().map(|item| self.node(item, depth + 1)).collect::<Result<_, _>>()?)
        } else {
            Json::Scalar(serde_json::from_str(text).map_err(invalid)?)
        };
        let node = Node { at, key_at: at, json };
        if node.members().len().max(node.items().len()) > WIDTH_LIMIT {
            return Err(fault(at.offset, "this has more than the limit of 500 members", "split it"));
        }
        Ok(node)
    }

    fn invalid(&self, part: &str, error: &serde_json::Error) -> Fault {
        let line: usize = part.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
        let offset = self.text.floor_char_boundary((self.place(part).offset + line + error.column()).saturating_sub(1));
        let suggestion = match self.text[offset..].chars().next() {
            _ if error.is_eof() => "the file ends early: close each quote, [ and {",
            Some(c) if !c.is_ascii() => {
                "this is a special character, such as a curly quote or a no-break space; type a plain one"
            }
            Some('#') => "a comment starts with //",
            Some('<' | '=') => "finish the merge, if this is a conflict marker",
            _ => "keys and text go in double quotes, with a comma between one member and the next",
        };
        let said = error.to_string();
        fault(
            offset,
            format!("this is not valid JSON: {}", said.split(" at line ").next().unwrap_or(&said)),
            suggestion,
        )
    }
}

struct Pairs;

impl<'de> Visitor<'de> for Pairs {
    type Value = Vec<(&'de RawValue, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}

static ABSENT: Node =
    Node { at: Place { file: 0, offset: 0 }, key_at: Place { file: 0, offset: 0 }, json: Json::Scalar(Value::Null) };

/// A missing key reads as null, and null as nothing, since the shape of a file is checked before it is read.
impl std::ops::Index<&str> for Node {
    type Output = Node;

    fn index(&self, key: &str) -> &Node {
        self.get(key).unwrap_or(&ABSENT)
    }
}

impl Node {
    pub(crate) fn empty(at: Place) -> Node {
        Node { at, key_at: at, json: Json::Map(Vec::new()) }
    }

    pub(crate) fn members(&self) -> &[(String, Node)] {
        if let Json::Map(members) = &self.json { members } else { &[] }
    }

    /// The items of a list. Text counts as a list of one.
    pub(crate) fn items(&self) -> &[Node] {
        match &self.json {
            Json::List(items) => items,
            Json::Scalar(Value::String(_)) => std::slice::from_ref(self),
            Json::Scalar(_) | Json::Map(_) => &[],
        }
    }

    pub(crate) fn is_map(&self) -> bool {
        matches!(self.json, Json::Map(_))
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Node> {
        self.members().iter().find(|(name, _)| name == key).map(|(_, node)| node)
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// The member, made as an empty map if there is none. What is not a map becomes one.
    pub(crate) fn entry(&mut self, key: &str, at: Place) -> &mut Node {
        if !self.is_map() {
            self.json = Json::Map(Vec::new());
        }
        let Json::Map(members) = &mut self.json else { unreachable!("it was just made a map") };
        let index = members.iter().position(|(name, _)| name == key).unwrap_or(members.len());
        if index == members.len() {
            members.push((key.into(), Node::empty(at)));
        }
        &mut members[index].1
    }

    pub(crate) fn take(&mut self, key: &str) -> Option<Node> {
        let Json::Map(members) = &mut self.json else { return None };
        Some(members.remove(members.iter().position(|(name, _)| name == key)?).1)
    }

    pub(crate) fn into_members(self) -> Vec<(String, Node)> {
        if let Json::Map(members) = self.json { members } else { Vec::new() }
    }

    pub(crate) fn as_str(&self) -> Option<&str> {
        if let Json::Scalar(value) = &self.json { value.as_str() } else { None }
    }

    pub(crate) fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    pub(crate) fn string(&self) -> Option<String> {
        self.as_str().map(String::from)
    }

    pub(crate) fn strings(&self) -> Vec<String> {
        self.items().iter().filter_map(Node::string).collect()
    }

    pub(crate) fn is_true(&self) -> bool {
        matches!(self.json, Json::Scalar(Value::Bool(true)))
    }

    pub(crate) fn read<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_value(self.value()).ok()
    }

    pub(crate) fn value(&self) -> Value {
        match &self.json {
            Json::Scalar(value) => value.clone(),
            Json::List(items) => items.iter().map(Node::value).collect(),
            Json::Map(members) => members.iter().map(|(key, node)| (key.clone(), node.value())).collect(),
        }
    }
}
