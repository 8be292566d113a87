//! The YAML front matter of a `SKILL.md`. Only its top-level texts are read, and no alias is expanded.

use yaml_rust2::parser::{Event, Parser};

use crate::{Error, names};

const MOST_BYTES: usize = 16 << 10;
const SHAPE: &str = "begin the file with the lines `---`, `name: review`, `description: When to use it`, `---`";

pub(crate) struct Front {
    pub name: String,
    /// One line.
    pub description: String,
}

pub(crate) fn read(text: &str, place: &str) -> Result<Front, Error> {
    let is_fence = |line: &str| line.trim_end() == "---";
    let mut lines = text.lines();
    if !lines.next().is_some_and(is_fence) || !lines.clone().any(is_fence) {
        return Err(Error::invalid(place, "it has no front matter between two lines of `---`", SHAPE));
    }
    let yaml: String = lines.take_while(|line| !is_fence(line)).flat_map(|line| [line, "\n"]).collect();
    if yaml.len() > MOST_BYTES {
        return Err(Error::invalid(place, "its front matter is over the limit of 16 KiB", "move the rest below it"));
    }
    let pairs = top_level(&yaml).map_err(|error| {
        let (place, problem) = (format!("{place}:{}", error.marker().line() + 1), error.info());
        Error::invalid(
            place,
            format!("this is not valid YAML: {problem}"),
            "put a text with `: ` or `#` in quotes, and use plain spaces",
        )
    })?;
    let text_of = |key: &str| {
        let found = pairs.iter().find(|(name, _)| name.eq_ignore_ascii_case(key));
        let words = found.map(|(_, value)| value.split_whitespace().collect::<Vec<_>>().join(" "));
        let missing = || Error::invalid(place, format!("its front matter has no `{key}`"), SHAPE);
        words.filter(|text| !text.is_empty()).ok_or_else(missing)
    };
    let (name, description) = (text_of("name")?, text_of("description")?);
    if !names::is_identifier(&name) {
        return Err(Error::invalid(place, "its `name` cannot be a skill's", names::IDENTIFIER));
    }
    Ok(Front { name, description })
}

/// Keys with their values. Whatever is not a text is empty.
fn top_level(yaml: &str) -> Result<Vec<(String, String)>, yaml_rust2::ScanError> {
    let (mut parser, mut depth, mut nodes) = (Parser::new_from_str(yaml), 0, Vec::new());
    loop {
        match parser.next_token()?.0 {
            Event::StreamEnd => break,
            Event::SequenceStart(..) if depth == 0 => break,
            Event::MappingStart(..) | Event::SequenceStart(..) => {
                nodes.extend((depth == 1).then(String::new));
                depth += 1;
            }
            Event::MappingEnd | Event::SequenceEnd => depth -= 1,
            Event::Scalar(text, ..) if depth == 1 => nodes.push(text),
            Event::Alias(_) if depth == 1 => nodes.push(String::new()),
            _ => {}
        }
    }
    Ok(nodes.chunks_exact(2).map(|pair| (pair[0].clone(), pair[1].clone())).collect())
}
