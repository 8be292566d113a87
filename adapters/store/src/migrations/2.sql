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

-- How many decisions the minds under a top-most headless session have taken, for each revision of its goal.
CREATE TABLE decisions (
    session  TEXT NOT NULL,
    revision INTEGER NOT NULL,
    taken    INTEGER NOT NULL,
    PRIMARY KEY (session, revision)
) STRICT, WITHOUT ROWID;

CREATE TABLE routes (
    session  TEXT PRIMARY KEY,
    name     TEXT NOT NULL COLLATE NOCASE,
    decision TEXT NOT NULL,  -- JSON: the whole record, which replays
    shadow   TEXT            -- JSON: what ran, and what the router would have chosen
) STRICT;
CREATE INDEX routes_by_name ON routes (name);

CREATE TABLE engines (
    one    INTEGER PRIMARY KEY CHECK (one = 1),
    record TEXT NOT NULL  -- JSON: each engine's phase and leases
) STRICT;
