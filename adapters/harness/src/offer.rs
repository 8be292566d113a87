//! What a harness offers on a person's own login: whether there is one, how it is billed, and which models it lists.
//!
//! The caller reads the files and runs the commands. Only the kind of a login is kept, never a token. A login that is
//! not known to be a subscription counts as metered.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use apiary_config::Billing::{self, Metered, Subscription};
use apiary_config::runtimes::Facts;
use serde_json::Value;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Login {
    Present(Billing),
    /// With the command that signs in.
    Missing(&'static str),
    /// A file could not be read, for this reason.
    Unreadable(String),
    /// The harness may keep it where Apiary cannot look.
    Unchecked,
}

/// A harness's logins. One that serves several providers has a login for each.
#[derive(Debug, Clone)]
pub struct Logins {
    providers: BTreeMap<String, Billing>,
    otherwise: Login,
}

/// The providers whose OAuth login is a subscription in any harness. Anthropic's may be billed as extra usage.
const SUBSCRIPTIONS: [&str; 3] = ["openai", "openai-codex", "github-copilot"];

impl Logins {
    pub fn read(system: &str, env: &BTreeMap<String, String>, read: &dyn Fn(&Path) -> io::Result<Vec<u8>>) -> Logins {
        let (files, mut providers) = (Files { env, read }, BTreeMap::new());
        let mut by_provider = |file: Result<Value, String>| {
            for (name, login) in file?.as_object().into_iter().flatten() {
                let is_subscription = login["type"] == "oauth" && SUBSCRIPTIONS.contains(&name.as_str());
                providers.insert(name.clone(), if is_subscription { Subscription } else { Metered });
            }
            Ok(Login::Unchecked)
        };
        let found = match system {
            "claude" => claude(&files),
            "codex" => codex(&files),
            "gemini" => gemini(&files),
            "qwen" => files.json(&["QWEN_HOME"], ".qwen", "settings.json").map(|settings| {
                let is_set = settings["security"]["auth"]["selectedType"].is_string();
                if is_set { Login::Present(Metered) } else { Login::Missing("qwen -i /auth") }
            }),
            "pi" => by_provider(files.json(&["PI_CODING_AGENT_DIR"], ".pi/agent", "auth.json")),
            "opencode" => by_provider(files.json(&["XDG_DATA_HOME"], ".local/share", "opencode/auth.json")),
            _ => Ok(Login::Unchecked),
        };
        Logins { providers, otherwise: found.unwrap_or_else(Login::Unreadable) }
    }

    /// The login that this model runs on. `None` is the model that the harness chooses.
    pub fn of(&self, model: Option<&str>) -> Login {
        let provider = model.and_then(|model| self.providers.get(model.split_once('/')?.0));
        provider.map_or_else(|| self.otherwise.clone(), |billing| Login::Present(*billing))
    }
}

struct Files<'a> {
    env: &'a BTreeMap<String, String>,
    read: &'a dyn Fn(&Path) -> io::Result<Vec<u8>>,
}

impl Files<'_> {
    /// A file in the folder that one of `variables` names, or else in `usual` under `HOME`. Empty if there is none.
    fn text(&self, variables: &[&str], usual: &str, name: &str) -> Result<String, String> {
        let folder = |variable: &str| self.env.get(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
        let chosen = variables.iter().find_map(|variable| folder(variable));
        let path = chosen.or_else(|| Some(folder("HOME")?.join(usual))).ok_or("HOME is not set")?.join(name);
        match (self.read)(&path) {
            Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into()),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(String::new()),
            Err(cause) => Err(format!("{}: {cause}", path.display())),
        }
    }

    /// Null if there is none. Some harnesses allow lines of comment in their settings.
    fn json(&self, variables: &[&str], usual: &str, name: &str) -> Result<Value, String> {
        let text = self.text(variables, usual, name)?;
        let text: String = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
        if text.trim().is_empty() {
            return Ok(Value::Null);
        }
        serde_json::from_str(&text).map_err(|_| format!("its {name} is not valid JSON"))
    }
}

fn claude(files: &Files) -> Result<Login, String> {
    const FOLDER: &str = "CLAUDE_CONFIG_DIR";
    // Each of these takes the place of a subscription that is also there.
    const PAID: [&str; 5] = [
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "CLAUDE_CODE_USE_BEDROCK",
        "CLAUDE_CODE_USE_VERTEX",
        "CLAUDE_CODE_USE_FOUNDRY",
    ];
    let settings = files.json(&[FOLDER], ".claude", "settings.json")?;
    if settings["apiKeyHelper"].is_string() || PAID.iter().any(|name| !settings["env"][name].is_null()) {
        return Ok(Login::Present(Metered));
    }
    let stored = files.json(&["CLAUDE_SECURESTORAGE_CONFIG_DIR", FOLDER], ".claude", ".credentials.json")?;
    let oauth = &stored["claudeAiOauth"];
    Ok(if oauth["accessToken"].is_string() {
        Login::Present(Subscription)
    } else if files.text(&[FOLDER], "", ".claude.json")?.contains("\"primaryApiKey\"") {
        Login::Present(Metered)
    } else {
        Login::Missing("claude auth login")
    })
}

fn codex(files: &Files) -> Result<Login, String> {
    let auth = files.json(&["CODEX_HOME"], ".codex", "auth.json")?;
    let config = files.text(&["CODEX_HOME"], ".codex", "config.toml")?;
    let sets = |key: &str, usual: &str| {
        let mut lines = config.lines().filter_map(|line| line.split_once('='));
        lines.any(|(name, value)| name.trim() == key && value.split(['"', '\'']).nth(1) != Some(usual))
    };
    let by_key = auth["OPENAI_API_KEY"].is_string() && auth["auth_mode"] != "chatgpt";
    Ok(if by_key {
        Login::Present(Metered)
    } else if sets("model_provider", "openai") || sets("cli_auth_credentials_store", "file") {
        Login::Unchecked
    } else if auth["tokens"].is_object() {
        Login::Present(Subscription)
    } else {
        Login::Missing("codex login")
    })
}

fn gemini(files: &Files) -> Result<Login, String> {
    let read = |name| files.json(&["GEMINI_CLI_HOME"], "", name);
    Ok(match read(".gemini/settings.json")?["security"]["auth"]["selectedType"].as_str() {
        Some("oauth-personal") if read(".gemini/oauth_creds.json")?.is_object() => Login::Present(Subscription),
        Some("oauth-personal") => Login::Unchecked,
        Some(_) => Login::Present(Metered),
        None => Login::Missing("gemini"),
    })
}

/// What holds for every model that a system runs, whatever else is said of the model.
pub fn imposed(system: &str) -> Facts {
    Facts { efforts: (system == "gemini").then(Vec::new), ..Facts::default() }
}

/// Who made the model that a harness chooses by itself on its own login, if it has one vendor.
pub fn vendor(system: &str) -> Option<&'static str> {
    match system {
        "claude" => Some("anthropic"),
        "codex" => Some("openai"),
        "gemini" => Some("google"),
        _ => None,
    }
}

/// How to ask a harness for its models. It starts no turn.
pub struct Listing {
    pub args: &'static [&'static str],
    pub input: &'static str,
    /// From what it printed, in its order. Empty if that was not understood.
    pub parse: fn(&str) -> Vec<(String, Facts)>,
}

pub fn listing(system: &str) -> Option<Listing> {
    Some(match system {
        "claude" => Listing {
            args: &[
                "--print",
                "--verbose",
                "--input-format=stream-json",
                "--output-format=stream-json",
                "--strict-mcp-config",
                "--setting-sources=user",
            ],
            input: "{\"type\":\"control_request\",\"request_id\":\"1\",\"request\":{\"subtype\":\"initialize\"}}\n",
            parse: claudes,
        },
        "codex" => Listing { args: &["debug", "models"], input: "", parse: codexs },
        "pi" => Listing { args: &["--offline", "--list-models"], input: "", parse: pis },
        "opencode" => Listing { args: &["models"], input: "", parse: opencodes },
        _ => return None,
    })
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Levels beyond `max` are left out.
fn with_efforts<'a>(levels: impl Iterator<Item = &'a Value>) -> Facts {
    let mut efforts: Vec<_> = levels.filter_map(|level| level.as_str()?.parse().ok()).collect();
    efforts.sort();
    Facts { efforts: Some(efforts), ..Facts::default() }
}

fn capabilities(sees: bool) -> Option<Vec<String>> {
    Some(["tool-use"].into_iter().chain(sees.then_some("vision")).map(Into::into).collect())
}

fn claudes(output: &str) -> Vec<(String, Facts)> {
    let mut models: Vec<(String, Facts)> = Vec::new();
    for line in output.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
        for model in each(&line["response"]["response"]["models"]) {
            // Several aliases lead to one model.
            let name = model["resolvedModel"].as_str().or(model["value"].as_str());
            if let Some(name) = name.filter(|name| models.iter().all(|(known, _)| known != name)) {
                models.push((name.into(), with_efforts(each(&model["supportedEffortLevels"]))));
            }
        }
    }
    models
}

fn codexs(output: &str) -> Vec<(String, Facts)> {
    let catalogue: Value = serde_json::from_str(output).unwrap_or_default();
    let mut models: Vec<_> = each(&catalogue["models"]).filter(|model| model["visibility"] == "list").collect();
    models.sort_by_key(|model| model["priority"].as_i64());
    let describe = |model: &Value| {
        let facts = Facts {
            context_window: model["context_window"].as_u64(),
            capabilities: capabilities(each(&model["input_modalities"]).any(|kind| kind == "image")),
            ..with_efforts(each(&model["supported_reasoning_levels"]).map(|level| &level["effort"]))
        };
        Some((model["slug"].as_str()?.into(), facts))
    };
    models.into_iter().filter_map(describe).collect()
}

fn pis(output: &str) -> Vec<(String, Facts)> {
    let row = |line: &str| {
        let words: Vec<_> = line.split_whitespace().collect();
        let [provider, model, context, _, thinks @ ("yes" | "no"), sees] = words[..] else { return None };
        let facts = Facts {
            context_window: apiary_config::parse_count(context).ok(),
            reasoning: Some(thinks == "yes"),
            efforts: (thinks == "no").then(Vec::new),
            capabilities: capabilities(sees == "yes"),
            ..Facts::default()
        };
        Some((format!("{provider}/{model}"), facts))
    };
    output.lines().filter_map(row).collect()
}

fn opencodes(output: &str) -> Vec<(String, Facts)> {
    let names = output.lines().filter(|line| line.contains('/') && !line.contains(char::is_whitespace));
    names.map(|name| (name.into(), Facts::default())).collect()
}
