//! For each harness, a person who is logged in.

use serde_json::json;

/// Files under HOME. They hold the token `own-login`, and settings that lead to the scripted model at `url`.
pub(crate) fn made_up(harness: &str, url: &str) -> Vec<(&'static str, String)> {
    match harness {
        "claude" => {
            let login = json!({ "claudeAiOauth": {
                "accessToken": "own-login", "refreshToken": "none", "expiresAt": 4_102_444_800_000_u64,
                "scopes": ["user:inference"], "subscriptionType": "max" } });
            let env = json!({ "env": { "ANTHROPIC_BASE_URL": url, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1" } });
            vec![(".claude/.credentials.json", login.to_string()), (".claude/settings.json", env.to_string())]
        }
        "codex" => {
            let config = format!(
                "model = 'scripted'\nmodel_provider = 'own'\ncheck_for_update_on_startup = false\nanalytics.enabled = false\n\
                 features = {{ plugins = false, apps = false }}\n\
                 model_providers.own = {{ name = 'own', base_url = '{url}/v1', requires_openai_auth = true }}\n"
            );
            vec![
                (".codex/auth.json", json!({ "OPENAI_API_KEY": "own-login" }).to_string()),
                (".codex/config.toml", config),
            ]
        }
        "pi" => {
            let provider = json!({ "baseUrl": url, "api": "openai-completions", "models": [{ "id": "scripted" }] });
            vec![
                (".pi/agent/auth.json", json!({ "own": { "type": "api_key", "key": "own-login" } }).to_string()),
                (".pi/agent/models.json", json!({ "providers": { "own": provider } }).to_string()),
                (
                    ".pi/agent/settings.json",
                    json!({ "defaultProvider": "own", "defaultModel": "scripted" }).to_string(),
                ),
            ]
        }
        "qwen" => {
            let settings = json!({
                "model": { "name": "scripted" }, "privacy": { "usageStatisticsEnabled": false },
                "security": { "auth": { "selectedType": "openai", "apiKey": "own-login", "baseUrl": url } } });
            vec![(".qwen/settings.json", settings.to_string())]
        }
        "gemini" => {
            let settings = json!({
                "model": { "name": "scripted" }, "privacy": { "usageStatisticsEnabled": false },
                "security": { "auth": { "selectedType": "gemini-api-key" } } });
            vec![
                (".gemini/.env", format!("GEMINI_API_KEY=own-login\nGOOGLE_GEMINI_BASE_URL={url}\n")),
                (".gemini/settings.json", settings.to_string()),
            ]
        }
        "opencode" => {
            let provider = json!({ "npm": "@ai-sdk/openai-compatible", "options": { "baseURL": url }, "models": { "scripted": {} } });
            let config = json!({
                "$schema": "https://opencode.ai/config.json", "model": "own/scripted", "provider": { "own": provider } });
            // As after its first start, so that it fetches neither a package nor the list of models.
            let packages = json!({ "packages": { "": { "dependencies": { "@opencode-ai/plugin": "*" } } } });
            vec![
                (
                    ".local/share/opencode/auth.json",
                    json!({ "own": { "type": "api", "key": "own-login" } }).to_string(),
                ),
                (".config/opencode/opencode.json", config.to_string()),
                (".config/opencode/package-lock.json", packages.to_string()),
                (".config/opencode/node_modules/.keep", String::new()),
                (".cache/opencode/models.json", "{}".to_owned()),
            ]
        }
        other => panic!("no made-up login for {other}"),
    }
}
