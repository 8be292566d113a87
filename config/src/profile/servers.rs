//! Reads a profile's MCP servers, in our spelling or that of the harnesses' own files.
//!
//! A value that looks like a secret is refused and never repeated. The test goes by the names of keys and flags and by
//! the shapes of well-known tokens, so it catches slips and proves nothing.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Server, Transport};
use crate::ConfigError;
use crate::document::Field;
use crate::home::expand_tilde;
use crate::runtimes::secrets::looks_secret;

const MOST: usize = 32;
const KEYS: [&str; 6] = ["command", "args", "env", "pass", "url", "bearer"];
const COMMAND: &str = "[\"program\", \"--flag\"]";
const NOT_FILLED_IN: &str = "a variable is not filled in here";
const NAME_IT: &str = "put the secret in a variable, and name that: pass = [\"NAME\"], or for a URL bearer = \"NAME\"";

pub(super) fn add(table: &Field<'_>, servers: &mut Vec<Server>) -> Result<(), ConfigError> {
    for field in table.table("[servers.tickets]")? {
        let name = field.key.to_ascii_lowercase();
        let is_name =
            (1..=32).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        if !is_name {
            return Err(field.error("this cannot be a server's name", "use up to 32 letters, digits, `-` and `_`"));
        }
        if name == "apiary" || servers.iter().any(|server| server.name == name) {
            return Err(field.error("another server has this name", "rename it"));
        }
        if servers.len() == MOST {
            return Err(field.error(format!("a profile has at most {MOST} servers"), "split the profile"));
        }
        servers.push(Server { name, transport: transport(&field)? });
    }
    Ok(())
}

fn transport(table: &Field<'_>) -> Result<Transport, ConfigError> {
    let (mut program, mut args, mut env, mut pass) = (Vec::new(), Vec::new(), BTreeMap::new(), Vec::new());
    let (mut url, mut bearer) = (None, None);
    for field in table.table("[servers.tickets]")? {
        match field.key {
            "command" => program = command(&field)?,
            "args" => args = words(&field)?,
            "env" => variables(&field.table("{ LEVEL = \"warn\" }")?, &mut env, &mut pass)?,
            "pass" | "env_vars" => {
                for name in field.texts("[\"TICKETS_TOKEN\"]")? {
                    pass.push(variable(&field, name)?);
                }
            }
            "url" => url = Some(address(&field)?),
            "bearer" | "bearer_token_env_var" => bearer = Some(variable(&field, field.text("\"WIKI_TOKEN\"")?)?),
            "headers" => bearer = authorization(&field)?.or(bearer),
            // The other keys say the same.
            "type" => drop(field.choice(&["stdio", "http"])?),
            key if looks_secret(key) => return Err(secret(&field)),
            _ => return Err(field.unknown(&KEYS)),
        }
    }
    match url {
        Some(url) if program.is_empty() && args.is_empty() && env.is_empty() && pass.is_empty() => {
            Ok(Transport::Http { url, bearer })
        }
        None if !program.is_empty() && bearer.is_none() => {
            Ok(Transport::Stdio { command: [program, args].concat(), env, pass })
        }
        _ => Err(table.error(
            "a server is either a program or a URL",
            "give it a `command`, with any `env` and `pass`, or else a `url`, with any `bearer`",
        )),
    }
}

fn command(field: &Field<'_>) -> Result<Vec<String>, ConfigError> {
    let mut command = words(field)?;
    let is_line = |program: &str| field.item.is_str() && program.contains(' ') && !Path::new(program).exists();
    match command.first_mut() {
        Some(program) if !program.is_empty() && !is_line(program) => {
            if let Some(path) = expand_tilde(Path::new(program)) {
                *program = path.to_string_lossy().into();
            }
            Ok(command)
        }
        _ => Err(field.error("this is not a program and its arguments", format!("write it like {COMMAND}"))),
    }
}

fn words(field: &Field<'_>) -> Result<Vec<String>, ConfigError> {
    let words = field.texts(COMMAND)?;
    let is_secret_flag = |pair: &[&str]| {
        pair[0].starts_with('-') && !pair[0].contains('=') && !pair[1].starts_with('-') && is_secret(pair[0], pair[1])
    };
    if words.iter().any(|word| holds_secret(word)) || words.windows(2).any(is_secret_flag) {
        return Err(secret(field));
    }
    // One with a space may be a script for a shell, which fills them in itself.
    if words.iter().any(|word| word.contains("${") && !word.contains(' ')) {
        let hint = "write the value; or name it in `pass`, and use command = [\"sh\", \"-c\", \"exec program $NAME\"]";
        return Err(field.error(NOT_FILLED_IN, hint));
    }
    Ok(words.into_iter().map(String::from).collect())
}

/// `NAME = "${NAME}"` is how the harnesses' files pass a variable on.
fn variables(all: &[Field<'_>], env: &mut BTreeMap<String, String>, pass: &mut Vec<String>) -> Result<(), ConfigError> {
    for field in all {
        let name = variable(field, field.key)?;
        let value = field.text("\"text\"")?;
        match reference(value) {
            Some(same) if same == name => pass.push(name),
            Some(_) => {
                let hint = format!("export it as {name}, and write pass = [\"{name}\"]");
                return Err(field.error("a variable cannot be passed on under another name", hint));
            }
            None if is_secret(&name, value) || holds_secret(value) => return Err(secret(field)),
            None => drop(env.insert(name, value.into())),
        }
    }
    Ok(())
}

fn authorization(headers: &Field<'_>) -> Result<Option<String>, ConfigError> {
    let mut bearer = None;
    for header in headers.table("{ Authorization = \"Bearer ${NAME}\" }")? {
        let name = header.item.as_str().and_then(|value| reference(value.strip_prefix("Bearer ")?));
        match name.filter(|_| header.key.eq_ignore_ascii_case("authorization")) {
            Some(name) => bearer = Some(variable(&header, name)?),
            None => return Err(header.error("the only header is Authorization, as \"Bearer ${NAME}\"", NAME_IT)),
        }
    }
    Ok(bearer)
}

fn address(field: &Field<'_>) -> Result<String, ConfigError> {
    const EXAMPLE: &str = "\"https://wiki.example.com/mcp\"";
    let url = field.text(EXAMPLE)?;
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let (scheme, host) = (scheme.to_ascii_lowercase(), rest.split('/').next().unwrap_or_default());
    if host.contains('@') || holds_secret(url) {
        Err(secret(field))
    } else if url.contains("${") {
        Err(field.error(NOT_FILLED_IN, "write the address in full, and name a token with bearer = \"NAME\""))
    } else if !matches!(&*scheme, "http" | "https") || host.is_empty() || rest.contains(char::is_whitespace) {
        Err(field.error("this is not an http or https URL", format!("write it like {EXAMPLE}")))
    } else {
        Ok(format!("{scheme}://{rest}"))
    }
}

/// The name in `$NAME` or `${NAME}`.
fn reference(value: &str) -> Option<&str> {
    let name = value.strip_prefix('$')?;
    Some(name.strip_prefix('{').and_then(|name| name.strip_suffix('}')).unwrap_or(name))
}

/// Whether this can be the name of a variable, and is not rather the secret itself. Names are shown; secrets never are.
pub fn is_variable(name: &str) -> bool {
    let has = |class: fn(&char) -> bool| name.chars().any(|c| class(&c));
    let is_random = name.len() >= 24 && has(char::is_ascii_lowercase) && has(char::is_ascii_digit);
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !is_random
        && !is_token(name)
}

fn variable(field: &Field<'_>, name: &str) -> Result<String, ConfigError> {
    let name = reference(name).unwrap_or(name);
    if is_variable(name) { Ok(name.into()) } else { Err(field.error("this is not the name of a variable", NAME_IT)) }
}

fn secret(field: &Field<'_>) -> ConfigError {
    field.error("this looks like a secret, and a profile must hold none", NAME_IT)
}

/// A path or a switch is no secret, whatever it is called.
fn is_secret(key: &str, value: &str) -> bool {
    let is_switch = ["", "true", "false", "none", "on", "off"].iter().any(|word| word.eq_ignore_ascii_case(value));
    let is_count = key.to_ascii_lowercase().ends_with("tokens") && value.parse::<u64>().is_ok();
    looks_secret(key) && !is_switch && !is_count && !value.starts_with(['/', '~', '.', '$'])
}

/// Looks at each part of an argument, a header or a URL.
fn holds_secret(text: &str) -> bool {
    let has_password = text.split_once("://").and_then(|(_, rest)| rest.split('/').next()?.rsplit_once('@'));
    let mut pairs = text.split(['?', '&', ';', ' ']).filter_map(|part| part.split_once('='));
    has_password.is_some_and(|(user, _)| user.contains(':'))
        || pairs.any(|(key, value)| is_secret(key, value))
        || text.split_once("Bearer ").is_some_and(|(_, token)| !token.starts_with('$'))
        || text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c)).any(is_token)
}

fn is_token(word: &str) -> bool {
    const STARTS: [&str; 14] = [
        "sk-",
        "sk_live_",
        "ghp_",
        "gho_",
        "ghs_",
        "ghu_",
        "github_pat_",
        "glpat-",
        "xoxb-",
        "xoxp-",
        "AKIA",
        "AIza",
        "hf_",
        "eyJ",
    ];
    word.len() >= 20 && STARTS.iter().any(|start| word.starts_with(start))
}
