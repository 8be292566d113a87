//! Refuses a file with a secret in it, anywhere, and never repeats the value.

use crate::ConfigError;
use crate::document::Field;

pub(super) const USE_A_VARIABLE: &str =
    "put the secret in a variable, and name that: credential = { source = \"env-name\", name = \"WORK_KEY\" }";

/// Looks at `field` and all below it.
pub(crate) fn refuse_secrets(field: &Field<'_>) -> Result<(), ConfigError> {
    // A count of tokens is not a token.
    if looks_secret(field.key) && !(field.item.is_integer() && field.key.to_lowercase().ends_with("tokens")) {
        return Err(field.error("this looks like a secret, and the file must hold none", USE_A_VARIABLE));
    }
    for inner in field.inner() {
        // The keys of these tables are names that a person chose, such as a runtime called `api-key`.
        if matches!(field.key, "runtimes" | "models" | "engines") && inner.item.is_table_like() {
            inner.inner().iter().try_for_each(refuse_secrets)?;
        } else {
            refuse_secrets(&inner)?;
        }
    }
    Ok(())
}

pub(crate) fn looks_secret(key: &str) -> bool {
    const ANYWHERE: [&str; 8] =
        ["apikey", "accesskey", "privatekey", "password", "passwd", "passphrase", "secret", "authorization"];
    const WORD_ENDINGS: [&str; 6] = ["token", "tokens", "auth", "bearer", "cookie", "key"];
    let key = key.to_lowercase();
    let words: Vec<&str> = key.split(|c: char| !c.is_alphanumeric()).collect();
    let joined = words.concat();
    ANYWHERE.iter().any(|part| joined.contains(part))
        || words.iter().any(|word| WORD_ENDINGS.iter().any(|ending| word.ends_with(ending)))
}
