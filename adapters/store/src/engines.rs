//! The one record of the engines and their leases. What is in its JSON is their actor's business.

use crate::Tx;
use crate::tx::Result;

impl Tx<'_> {
    pub fn engines(&self) -> Result<Option<String>> {
        self.first("SELECT record FROM engines", [], |row| Ok(row.get(0)?))
    }

    pub fn set_engines(&mut self, record: &str) -> Result<()> {
        self.execute("INSERT OR REPLACE INTO engines VALUES (1, ?)", [record]).map(drop)
    }
}
