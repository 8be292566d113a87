//! How many decisions the minds of each tree of sessions have taken.

use apiary_protocol::Id;
use rusqlite::params;

use crate::Tx;
use crate::tx::Result;

impl Tx<'_> {
    /// Counts one against this revision of the goal of `top`, unless `most`, which is at least 1, are taken.
    pub fn take_decision(&mut self, top: Id, revision: u32, most: u32) -> Result<bool> {
        let sql =
            "INSERT INTO decisions VALUES (?1, ?2, 1) ON CONFLICT DO UPDATE SET taken = taken + 1 WHERE taken < ?3";
        Ok(self.execute(sql, params![top.to_string(), revision, most])? == 1)
    }
}
