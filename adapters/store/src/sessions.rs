//! Sessions' rows. What is in their JSON is the session actor's business.

use apiary_protocol::{Id, Principal};
use rusqlite::params;

use crate::tx::{Result, int, number};
use crate::{Subject, Tx};

pub struct Row {
    pub spec: String,
    pub record: String,
    /// Tokens, its descendants' included.
    pub charged: u64,
}

impl Tx<'_> {
    pub fn insert_session(&mut self, session: Subject, spec: &str, record: &str) -> Result<()> {
        let sql = "INSERT INTO sessions (id, name, spec, record) VALUES (?, ?, ?, ?)";
        self.execute(sql, params![session.id.to_string(), session.name, spec, record]).map(drop)
    }

    pub fn update_session(&mut self, id: Id, record: &str) -> Result<()> {
        self.execute("UPDATE sessions SET record = ? WHERE id = ?", params![record, id.to_string()]).map(drop)
    }

    /// Removes the session and its mail. Its events stay.
    pub fn delete_session(&mut self, id: Id) -> Result<()> {
        self.execute("DELETE FROM sessions WHERE id = ?", [id.to_string()])?;
        self.execute("DELETE FROM charges WHERE session = ?", [id.to_string()])?;
        self.execute("DELETE FROM decisions WHERE session = ?", [id.to_string()])?;
        self.delete_mail(Principal::Session(id))
    }

    pub fn session_record(&self, id: Id) -> Result<Option<String>> {
        self.first("SELECT record FROM sessions WHERE id = ?", [id.to_string()], |row| Ok(row.get(0)?))
    }

    /// Every session, parents first.
    pub fn sessions(&self) -> Result<Vec<Row>> {
        self.all(
            "SELECT spec, record, ifnull(tokens, 0) FROM sessions LEFT JOIN charges ON session = id
             ORDER BY sessions.rowid",
            [],
            |row| Ok(Row { spec: row.get(0)?, record: row.get(1)?, charged: number(row, 2)? }),
        )
    }

    /// Adds to a session's tokens, and gives the new total.
    pub fn charge(&mut self, id: Id, tokens: u64) -> Result<u64> {
        // A harness can report any number; the sum must stay an integer.
        let total = self.first(
            "INSERT INTO charges VALUES (?1, ?2) ON CONFLICT DO UPDATE SET tokens = min(tokens + ?2, 1 << 61)
             RETURNING tokens",
            params![id.to_string(), int(tokens.min(1 << 61))],
            |row| number(row, 0),
        )?;
        Ok(total.unwrap_or(tokens))
    }
}
