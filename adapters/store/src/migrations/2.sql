CREATE TABLE hives (
    number  INTEGER PRIMARY KEY,
    name    TEXT NOT NULL UNIQUE COLLATE NOCASE,
    record  TEXT NOT NULL,  -- JSON: where it is, and whether it is to work
    version TEXT NOT NULL   -- JSON: the rules in force
) STRICT;

-- Each board's log of operations.
CREATE TABLE board (
    hive      INTEGER NOT NULL,
    seq       INTEGER NOT NULL,
    operation TEXT NOT NULL,  -- JSON
    PRIMARY KEY (hive, seq)
) STRICT, WITHOUT ROWID;
