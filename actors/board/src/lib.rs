//! A hive's board: a pure fold of its operation log.
